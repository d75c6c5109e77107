//! Answers from the ledger, in the types of a finding, so that every front end says the same.
//!
//! An [`Analysis`] first surveys a process: one pass gives the ledger and the hazards. For a
//! [`Question`], the ledger gives the ways to read an address, and a second pass finds the work that
//! speaks for each. The readings are then ranked, and the close seconds are given too.
//!
//! ```no_run
//! # fn main() -> Result<(), hrr_pipe_archive::Error> {
//! use hrr_pipe_archive::Lookup;
//! use hrr_pipe_archive::explain::{Analysis, Question};
//!
//! let mut analysis = Analysis::new(Lookup::new("crash.hrr/pid-7".as_ref(), "v8", &[])?, None)?;
//! let answer = analysis.explain(&Question::address(0x7f91_da00_0000))?;
//! println!("{:?}, given to {:?}", answer.diagnosis, answer.suspects.first());
//! # Ok(()) }
//! ```

mod arguments;
mod hazards;
mod lineup;
mod listings;
pub(crate) mod readings;
mod suspects;
mod timeline;
mod trace;
pub(crate) mod words;

use std::ops::ControlFlow::Continue;
use std::ops::Range;

use hrr_pipe_sdk::{AddressSource, Diagnosis, Hazard, Step, Suspect};
use serde::Serialize;

use self::arguments::Reader;
pub use self::arguments::{MAX_ARGUMENTS, MAX_POINTERS};
use self::hazards::Hazards;
pub use self::listings::{Allocations, Launched};
use self::trace::Trace;
pub use crate::ledger::NEAR_NULL;
use crate::ledger::{Ledger, Sidecars};
use crate::{Error, Event, Extent, Lookup};

/// A GPU fault names a page of this size, not a byte.
pub const PAGE: u64 = 4096;

/// What to explain.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Subject {
    /// A failure with no address, such as a hang.
    #[default]
    Failure,
    /// An access to one of these bytes, in the archive's own addresses.
    Access(Range<u64>, AddressSource),
    /// Wrong data in the device-to-host copy at event [`Question::at`].
    WrongData,
}

/// A failure, and what is known of when it happened.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Question {
    /// What went wrong.
    pub subject: Subject,
    /// The event that failed, and so took no effect. `None` is the end of the capture.
    pub at: Option<u64>,
    /// The work up to this event is known to have finished.
    pub finished: Option<u64>,
    /// The failure may have come at any event, so the archive's own waits clear no work.
    pub any_time: bool,
    /// The kernel that a log ties to the failure, mangled or not.
    pub kernel: Option<String>,
    /// The address may be another process's, so only a close fit counts.
    pub close_fit: bool,
    /// The address was [translated](Analysis::translate) through this recorded pointer, so it says
    /// nothing of any other allocation.
    pub anchor: Option<u64>,
}

impl Question {
    /// Whether its kernel is one of the runtime's own, which carry out copies and fills.
    pub(crate) fn names_a_transfer(&self) -> bool {
        self.kernel.as_ref().is_some_and(|kernel| kernel.starts_with("__amd_rocclr_"))
    }

    /// Of an address at the end of the capture. One that starts a page stands for all of it.
    pub fn address(address: u64) -> Self {
        let subject = Subject::Access(page_or_byte(address), AddressSource::QUESTION);
        Self { subject, ..Self::default() }
    }
}

/// The bytes that a reported address stands for.
pub fn page_or_byte(address: u64) -> Range<u64> {
    address..address.saturating_add(if address.is_multiple_of(PAGE) { PAGE } else { 1 })
}

/// The answer to a [`Question`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Explanation {
    /// Given for an address.
    pub diagnosis: Option<Diagnosis>,
    /// Likeliest first.
    pub suspects: Vec<Suspect>,
    /// How many suspects after the first are as likely as it is. A note says so too.
    #[serde(skip)]
    pub tied: usize,
    /// The last calls on each stream, oldest first.
    pub timeline: Vec<Step>,
    /// Whatever weakens the answer.
    pub notes: Vec<String>,
}

/// The questions that the ledger of one process can answer. It keeps what a later one can use.
pub struct Analysis {
    lookup: Lookup,
    sidecars: Sidecars,
    reader: Reader,
    survey: Option<Survey>,
    hazards: Option<Hazards>,
}

/// The ledger as it stood at an event.
struct Survey {
    ledger: Ledger,
    at: Option<u64>,
    /// What that event read, if it was a copy.
    source: Option<Extent>,
}

impl Analysis {
    /// `architecture`, such as `gfx942`, chooses among the builds of a kernel.
    pub fn new(lookup: Lookup, architecture: Option<&str>) -> Result<Self, Error> {
        let (sidecars, reader) = (Sidecars::find(&lookup)?, Reader::new(&lookup, architecture)?);
        Ok(Self { lookup, sidecars, reader, survey: None, hazards: None })
    }

    /// The risky calls of the whole capture, surest first and then oldest first.
    pub fn hazards(&mut self) -> Result<Vec<Hazard>, Error> {
        if self.hazards.is_none() {
            self.survey = None;
            self.survey = Some(self.survey(None, 0..0)?);
        }
        Ok(self.hazards.as_ref().map(|found| found.list(&mut self.reader)).unwrap_or_default())
    }

    /// A sentence for each thing that the queries so far could not read, or had to leave out.
    pub fn notes(&self) -> Vec<String> {
        let unlisted = self.hazards.as_ref().and_then(Hazards::note);
        self.sidecars.notes.iter().cloned().chain(self.reader.note()).chain(unlisted).collect()
    }

    /// Reads the events once, or twice if they have not been surveyed as far as the question asks.
    pub fn explain(&mut self, question: &Question) -> Result<Explanation, Error> {
        let bytes = match &question.subject {
            Subject::Access(bytes, _) => bytes.clone(),
            _ => 0..0,
        };
        let survey = self.take_survey(question.at, &bytes)?;
        let (at, source) = (survey.at, survey.source);
        // The second pass ends with the same ledger, so two need never be held at once.
        let mut trace = Trace::new(question, survey);
        let mut ledger = watching(bytes);
        ledger.play(&self.lookup, &self.sidecars, question.at, |ledger, call| {
            trace.see(ledger, call);
            Continue(())
        })?;
        let explanation = trace.conclude(&ledger, &mut self.reader);
        self.survey = Some(Survey { ledger, at, source });
        Ok(explanation)
    }

    /// The ways in which bytes of a replay may be the archive's, nearest first: each with the
    /// recorded pointer that it goes through. `pointers` are `(recorded, live)`, oldest first.
    pub fn translate(
        &mut self,
        bytes: &Range<u64>,
        pointers: &[(u64, u64)],
        at: Option<u64>,
    ) -> Result<Vec<(Range<u64>, u64)>, Error> {
        let survey = self.take_survey(at, &(0..0))?;
        let found = readings::translations(&survey.ledger.memory, bytes, pointers);
        self.survey = Some(survey);
        Ok(found)
    }

    /// The one that was kept, if it is of this event and forgot no free of these bytes.
    fn take_survey(&mut self, at: Option<u64>, bytes: &Range<u64>) -> Result<Survey, Error> {
        let serves = |survey: &Survey| {
            let spans = &survey.ledger.memory.allocations;
            survey.at == at && (bytes.is_empty() || !spans.forgot || spans.watched == *bytes)
        };
        self.survey.take().filter(serves).map_or_else(|| self.survey(at, bytes.clone()), Ok)
    }

    fn survey(&mut self, at: Option<u64>, watched: Range<u64>) -> Result<Survey, Error> {
        let (mut ledger, mut source) = (watching(watched), None);
        let mut hazards = (at.is_none() && self.hazards.is_none()).then(Hazards::default);
        ledger.play(&self.lookup, &self.sidecars, at, |ledger, call| {
            if let Some(hazards) = &mut hazards {
                hazards.see(ledger, call);
            } else if let Event::Transfer(copy) = &call.event
                && Some(call.record.seq) == at
            {
                source = copy.source;
            }
            Continue(())
        })?;
        self.hazards = self.hazards.take().or(hazards);
        Ok(Survey { ledger, at, source })
    }
}

fn watching(bytes: Range<u64>) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.memory.allocations.watched = bytes;
    ledger
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}
