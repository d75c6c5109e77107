use std::fs::File;

use hrr_pipe_analysis::explain::{Analysis, Question};
use hrr_pipe_analysis::{Error, Lookup, OpenedArchive, Source, Summary};
use hrr_pipe_archive::EventFile;
use hrr_pipe_doubles::{Archive, Arg, End, Kernel};
use hrr_pipe_sdk::DiagnosisKind;

use crate::Written;

/// Calls in a file that has no name and no folder.
#[derive(Debug)]
struct Loose(File);

impl Source for Loose {
    fn events(&self) -> Result<EventFile, Error> {
        Ok(EventFile::new(self.0.try_clone().unwrap(), "loose".into())?)
    }
}

#[test]
fn calls_are_explained_with_no_archive_around_them() {
    let mut buffer = 0;
    let written = Written::new(8, End::Crashed, |p| {
        buffer = p.malloc(4096);
        p.free(buffer, None);
        p.launch(Kernel::new("stale").args([Arg::pointer(buffer)]))
    });
    let source = Loose(File::open(written.path.join("events.bin")).unwrap());
    drop(written);

    let (numbering, _) = Summary::read(&source, None).unwrap().numbering.unwrap();
    let mut analysis = Analysis::new(Lookup::new(source, numbering, &[]), None).unwrap();
    let answer = analysis.explain(&Question::address(buffer)).unwrap();
    assert_eq!(answer.diagnosis.unwrap().kind, DiagnosisKind::USE_AFTER_FREE);
    assert_eq!(answer.suspects[0].kernel.as_deref(), Some("stale"));
    assert_eq!(analysis.notes(), [""; 0]);
}

#[test]
fn a_killed_process_has_the_architecture_of_its_sibling() {
    let root = tempfile::tempdir().unwrap();
    let writer = Archive::new(root.path(), 8);
    writer.process(1).finish(End::Clean);
    let mut killed = writer.process(2);
    killed.launch("k");
    let archive = OpenedArchive::new(&killed.finish(End::Killed), None).unwrap();
    let capture = archive.read(&archive.processes()[0]).unwrap();
    assert_eq!(capture.architecture(), Some("gfx950:sramecc+:xnack-"));
    assert_eq!(capture.sibling.unwrap().name(), "pid-1");
}
