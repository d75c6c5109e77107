//! The reader and the queries, on synthetic archives.

#![allow(clippy::unwrap_used, clippy::panic, reason = "the helpers are test code too")]

mod code;
mod directory;
mod explain;
mod framing;
mod lookup;
mod numbering;
mod slice;
mod source;
mod totals;

use std::path::{Path, PathBuf};

use hrr_pipe_analysis::{OpenedArchive, OpenedCapture, Summary};
use hrr_pipe_archive::{Archive, Process};
use hrr_pipe_doubles::{self as doubles, Arg, End, Kernel};
use tempfile::TempDir;

/// One process's directory, removed when dropped.
struct Written {
    path: PathBuf,
    _root: TempDir,
}

impl Written {
    fn new<T>(format: u16, end: End, calls: impl FnOnce(&mut doubles::Process) -> T) -> Self {
        let root = TempDir::new().unwrap();
        let mut process = doubles::Archive::new(root.path(), format).process(7);
        calls(&mut process);
        Self { path: process.finish(end), _root: root }
    }

    fn clean<T>(calls: impl FnOnce(&mut doubles::Process) -> T) -> Self {
        Self::new(8, End::Clean, calls)
    }

    fn process(&self) -> Process {
        process(&self.path)
    }

    fn opened(&self) -> OpenedCapture {
        OpenedArchive::new(&self.path, None).unwrap().read(&self.process()).unwrap()
    }

    fn summary(&self) -> Summary {
        Summary::read(&self.process(), None).unwrap()
    }

    fn bytes(&self) -> Vec<u8> {
        std::fs::read(self.path.join("events.bin")).unwrap()
    }

    fn replace(&self, file: &str, bytes: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path.join(file), bytes).unwrap();
        self
    }
}

fn process(path: &Path) -> Process {
    Archive::open(path).unwrap().processes()[0].clone()
}

/// 16 events, of which 3 are launches.
fn varied(p: &mut doubles::Process) {
    p.fat_binary(b"CCOB");
    p.set_device(0);
    let (stream, buffer) = (p.stream(), p.malloc(4096));
    p.upload(buffer, b"input", Some(stream));
    p.launch(Kernel::new("first").args([Arg::pointer(buffer), Arg::holding(16, &[(8, buffer)])]));
    let graph = p.graph(stream, |p| p.launch(Kernel::new("second").on(stream)));
    p.launch_graph(graph, stream);
    p.memset(buffer, 64, None);
    p.launch("first");
    p.sync_stream(stream);
    p.download(buffer, b"output", None);
    p.free(buffer, None);
}
