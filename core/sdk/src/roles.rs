//! A trait for each role.

use std::path::Path;

use crate::{
    Attempt, Batch, BatchEntry, Capture, Case, Devices, Fact, Finding, Group, Input, Listing,
    LogStart, Opened, OsText, Plan, Playback, Result, Results, Role, Slot, Stage, Stop, Unpack,
    Vocabulary,
};

impl Role {
    /// The slot that every stage of this role fills.
    pub(crate) fn gives(self) -> Option<&'static str> {
        match self {
            Self::Open => Some(Capture::NAME),
            Self::Discover => Some(Playback::NAME),
            Self::Select => Some(Devices::NAME),
            Self::Replay => Some(Plan::NAME),
            _ => None,
        }
    }
}

/// Turns an input into cases, each with a [`Capture`] in its slots.
pub trait Open: Stage {
    /// Reads the input.
    fn open(&mut self, input: &Input) -> Result<Opened>;

    /// The trees that belong to the input, with symbolic links resolved. Nothing is written there,
    /// and no pipeline or plugin is taken from there.
    fn protected(&mut self, input: &Input) -> Result<Vec<OsText>> {
        Ok(input.path.canonicalize().ok().map(OsText::new).into_iter().collect())
    }

    /// The inputs at or under a path, for a batch.
    fn list(&mut self, path: &Path) -> Result<Listing> {
        Listing::only(path)
    }

    /// Text that changes when the input does. It must be cheap, and the same on every host.
    fn identify(&mut self, input: &Input) -> Result<String> {
        Ok(crate::fingerprint(&input.path)?)
    }

    /// Whether the input has to be [unpacked](Self::unpack) first. Every run asks, so it must be
    /// cheap.
    fn is_packed(&mut self, _input: &Input) -> Result<bool> {
        Ok(false)
    }

    /// Unpacks the input to [`Unpack::place_of`] its path, which [`open`](Self::open) is then
    /// given. The other methods always get the input itself.
    fn unpack(&mut self, order: &Unpack) -> Result<()> {
        Err(Stop::fail(format!("it cannot unpack {}", order.input)))
    }
}

/// Finds the replay tool.
pub trait Discover: Stage {
    /// The tool to replay this case with.
    fn discover(&mut self, case: &mut Case) -> Result<Playback>;
}

/// Ranks GPUs.
pub trait Select: Stage {
    /// The candidates for this case. It is asked again after the runner has waited for a lock.
    fn select(&mut self, case: &mut Case) -> Result<Devices>;
}

/// Decides whether a replay here would mean anything.
pub trait Preflight: Stage {
    /// Adds notes to `case.finding`, or returns a [`Stop::Block`](crate::Stop::Block).
    fn check(&mut self, case: &mut Case) -> Result<()>;
}

/// Says how to replay. It starts nothing itself.
pub trait Replay: Stage {
    /// The plan for this case.
    fn plan(&mut self, case: &mut Case) -> Result<Plan>;
}

/// Turns a log into facts, one log at a time.
pub trait Parse: Stage {
    /// A new log begins. Forget the last one.
    fn begin(&mut self, log: &LogStart) -> Result<()>;

    /// The next bytes, already unpacked and converted from UTF-16. A chunk may end anywhere, and
    /// need not be valid UTF-8. LF, CRLF or a lone CR ends a line.
    fn feed(&mut self, chunk: &[u8]) -> Result<()>;

    /// The log has ended. Keep the number of facts bounded, however long it was.
    fn finish(&mut self) -> Result<Vec<Fact>>;

    /// Every fact that it can give. With none, `hrr-pipe validate` can find no misspelt fact in a
    /// pipeline that has this stage.
    fn vocabulary(&self) -> Option<Vocabulary> {
        None
    }
}

/// Turns facts into a verdict.
pub trait Classify: Stage {
    /// Amends the finding of the classifiers before it. To change its class, outcome, owner or
    /// kernel, the finding must [cite](Finding::cite) facts of this attempt.
    ///
    /// It sees the diagnosis if the pipeline puts it `after` a diagnose stage.
    fn classify(&mut self, attempt: &Attempt, finding: &mut Finding) -> Result<()>;

    /// Checks that it asks only for facts that the parsers can give, for `hrr-pipe validate`.
    fn validate_facts(&self, _known: &Vocabulary) -> Result<()> {
        Ok(())
    }
}

/// Explains a verdict from the archive.
pub trait Diagnose: Stage {
    /// Adds a diagnosis, suspects or hazards. It may change neither the verdict nor the kernel.
    fn diagnose(&mut self, attempt: &Attempt, finding: &mut Finding) -> Result<()>;
}

/// Makes one finding of many.
pub trait Merge: Stage {
    /// The finding of the whole input.
    fn merge(&mut self, results: Results) -> Result<Finding>;

    /// The groups of a batch's failures, set against an earlier batch if there is one.
    fn group(
        &mut self,
        entries: &[BatchEntry],
        baseline: Option<&[BatchEntry]>,
    ) -> Result<Vec<Group>> {
        Ok(Group::by_signature(entries, baseline))
    }
}

/// Renders a finding.
pub trait Report: Stage {
    /// The names that `--format` may take for this stage.
    fn formats(&self) -> Vec<String>;

    /// The whole report, in one of those formats.
    fn render(&mut self, finding: &Finding, format: &str) -> Result<String>;

    /// The names that `--format` may take for a batch.
    fn batch_formats(&self) -> Vec<String> {
        Vec::new()
    }

    /// The report of a whole batch, in one of those formats.
    fn render_batch(&mut self, _batch: &Batch, format: &str) -> Result<String> {
        Err(Stop::fail(format!("it cannot render a batch as `{format}`")))
    }
}
