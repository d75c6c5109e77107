//! Attempts, their logs, and the facts read from them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Ending, Fact, Slots};

/// Where an attempt's logs come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Origin {
    /// A replay that this run made.
    Replay,
    /// A replay that this run gave up for a fresh one. It is kept, and decides nothing.
    Relaunched,
    /// Logs given with `--log`, in place of a replay.
    Saved,
    /// What the captured run itself printed. Its addresses are the archive's own.
    Workload,
    /// There is no log.
    #[default]
    #[serde(other)]
    Nothing,
}

/// One thing to be judged: a replay, a set of saved logs, or the lack of any.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Attempt {
    /// Where the logs come from.
    pub origin: Origin,
    /// One log for a replay; any number for saved logs.
    pub logs: Vec<Log>,
    /// The slots of the case.
    pub slots: Slots,
    /// The logs may be of another process of the archive, so their event numbers cannot be
    /// looked up in this one.
    pub shared: bool,
    /// A stored run is being judged again, and its input is gone or has changed. Do not read it:
    /// [`Finding::looked_up`](crate::Finding::looked_up) has what was learnt from it at the time.
    pub input_gone: bool,
}

impl Attempt {
    /// The facts of one kind, log by log and in line order.
    pub fn facts<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Fact> {
        self.logs.iter().flat_map(|log| &log.facts).filter(move |fact| fact.kind == kind)
    }
}

/// What the parsers made of one log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Log {
    /// The file, or `<stdin>`.
    pub source: String,
    /// In line order.
    pub facts: Vec<Fact>,
    /// Known for a replay of ours, live or saved. `facts` then ends with a fact of the kind
    /// [`Ending::FACT`], which can be cited.
    pub ending: Option<Ending>,
    /// A parser failed, so the lack of a fact proves nothing. There is then no ending to judge by.
    pub unread: bool,
    /// Some of it could not be read, as in a cut-off gzip file. It then supports no `PASS`.
    pub partial: bool,
}

/// What a parser is told before the first byte of a log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LogStart {
    /// The file, or `<stdin>`.
    pub source: String,
    /// Text from the input that spans lines and that the log may echo, such as a kernel name with
    /// a line break in it. It is data, whatever it looks like.
    pub quoted: Vec<String>,
}
