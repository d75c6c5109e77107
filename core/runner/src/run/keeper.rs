//! Holds on to the given logs of a run that is not stored.

use std::path::Path;
use std::sync::Arc;

use hrr_pipe_sdk::{Log, Origin};

use crate::files::WorkDir;
use crate::listener::Listener;
use crate::logs::kept::{self, KeptLog, LogCopy, LogText};

/// Its copies have no name, so nothing is left behind however the process ends.
pub(crate) struct LogKeeper<'a> {
    work_dir: &'a WorkDir,
    copy: LogCopy,
    pub logs: Vec<KeptLog>,
}

impl<'a> LogKeeper<'a> {
    pub fn new(work_dir: &'a WorkDir) -> Self {
        Self { work_dir, copy: LogCopy::default(), logs: Vec::new() }
    }
}

impl Listener for LogKeeper<'_> {
    fn given_log_began(&mut self, path: &Path, _: Origin) {
        let create = || tempfile::tempfile_in(self.work_dir.path().ok()?).ok();
        self.copy = LogCopy::begin(path, self.work_dir.copy_limit, create);
    }

    fn given_log_text(&mut self, chunk: &[u8]) {
        self.copy.feed(chunk);
    }

    fn given_log_ended(&mut self, path: &Path, origin: Origin, log: &Log) {
        let copy = self.copy.finish().map(|file| LogText::Temporary(Arc::new(file)));
        self.logs.push(KeptLog {
            source: log.source.clone(),
            origin,
            facts: (!log.unread).then(|| log.facts.clone()),
            text: copy.or_else(|| kept::reopenable(path).map(LogText::Original)),
        });
    }
}
