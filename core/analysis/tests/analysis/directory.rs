use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use hrr_pipe_analysis::Summary;
use hrr_pipe_archive::Archive;
use hrr_pipe_doubles::{self as doubles, End};

use crate::{Written, process, varied};

fn refusal(path: &Path) -> String {
    let read = Archive::open(path).and_then(|archive| archive.processes()[0].events());
    read.unwrap_err().to_string()
}

#[test]
fn only_pid_folders_with_events_are_processes() {
    let root = tempfile::tempdir().unwrap();
    for name in ["pid-10", "pid-9", "pid-9.prev-1", "pid-+3", "pid-", "other"] {
        doubles::Archive::new(root.path().join(name), 8).flat().finish(End::Killed);
    }
    fs::create_dir(root.path().join("pid-4")).unwrap();
    let archive = Archive::open(root.path()).unwrap();
    assert_eq!(Vec::from_iter(archive.processes().iter().map(|it| it.name())), ["pid-9", "pid-10"]);
}

#[test]
fn each_wrong_input_has_its_own_message() {
    let written = Written::clean(varied);
    assert!(refusal(&written.path.join("absent")).contains("no such file"));
    assert!(refusal(&written.path.join("blobs")).contains("no events.bin"));
    assert!(refusal(&written.path.join("manifest.json")).contains("a file, not"));
    assert!(refusal(&written.replace("events.bin", "HRRE....").path).contains("magic"));
    assert!(refusal(&written.replace("events.bin", "EHRR\x01\0\0\0").path).contains("format 1 "));
}

#[test]
fn a_link_is_followed_only_within_the_archive_and_only_to_a_file() {
    let (written, outside) = (Written::clean(varied), Written::clean(varied));
    let events = written.path.join("events.bin");
    fs::rename(&events, written.path.join("moved")).unwrap();
    let link = |target: &Path| {
        let _ = fs::remove_file(&events);
        symlink(target, &events).unwrap();
    };
    link("moved".as_ref());
    assert_eq!(written.summary().events, 16);
    link(&outside.path.join("events.bin"));
    assert!(refusal(&written.path).contains("leads out of the archive"));
    let fifo = written.path.join("fifo");
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    link(&fifo);
    assert!(refusal(&written.path).contains("not a regular file"));
}

#[test]
fn early_format_3_is_complete_by_its_manifest() {
    for (end, complete) in [(End::Clean, true), (End::Killed, false)] {
        let root = tempfile::tempdir().unwrap();
        let mut writer = doubles::Archive::new(root.path(), 3).flat();
        varied(&mut writer);
        let flat = process(&writer.finish(end));
        let manifest = flat.manifest().unwrap();
        assert_eq!(Summary::read(&flat, None).unwrap().is_complete(manifest.as_ref()), complete);
        assert_eq!(flat.pid(), None);
    }
    let later = Written::new(4, End::Killed, varied);
    let manifest = later.replace("manifest.json", r#"{"complete":true}"#).process().manifest();
    assert!(!later.summary().is_complete(manifest.unwrap().as_ref()));
}

#[test]
fn a_manifest_keeps_its_good_keys_in_any_encoding() {
    let text = r#"{"pid": "x", "complete": false, "event_count": -1, "unreplayable_apis": {"a": 3},
        "metadata": {"runtime": [], "devices": [7, {"properties": {"gcn_arch_name": "gfx942"}}]}}"#;
    let marked = format!("\u{feff}{text}");
    let utf16: Vec<_> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let written = Written::clean(varied);
    for bytes in [text.as_bytes(), marked.as_bytes(), &utf16] {
        let manifest =
            written.replace("manifest.json", bytes).process().manifest().unwrap().unwrap();
        assert_eq!(
            (manifest.pid, manifest.complete, manifest.event_count),
            (None, Some(false), None)
        );
        assert!(written.summary().caveats(Some(&manifest))[0].contains("unreplayable"));
        assert_eq!(manifest.metadata.unwrap().architectures[&1], "gfx942");
    }
}

#[test]
fn a_manifest_that_is_no_object_is_refused() {
    let error = Written::clean(varied).replace("manifest.json", "[1]").process().manifest();
    assert!(error.unwrap_err().to_string().contains("not a JSON object"));
}
