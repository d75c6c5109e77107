//! Puts the suspects of all readings in one list, with the work that was merely in flight.
//!
//! The kernel that a log names leads. Work that HIP had waited for comes last.

use hrr_pipe_gpu_code::demangle;
use hrr_pipe_sdk::Suspect;

use super::arguments::CallReader;
use super::suspects::{self, Candidate, Hypothesis, MAX_SUSPECTS};
use super::timeline::CallRef;
use super::{Explanation, Question, Subject};
use crate::ledger::{MemoryMap, WorkState};

/// How many launches are listed only for being in flight, when others have a pointer.
const MAX_UNLINKED: usize = 2;

pub struct Ranking<'a> {
    pub question: &'a Question,
    /// Likeliest first.
    pub hypotheses: &'a [Hypothesis],
    pub named_launch: Option<(CallRef, WorkState)>,
    /// The latest of each stream first.
    pub in_flight: Vec<(CallRef, WorkState)>,
    /// How much work nothing had waited for.
    pub running: u64,
    pub memory: &'a MemoryMap,
}

struct Ranked<'a> {
    suspect: Suspect,
    named: bool,
    waited_for: bool,
    /// What links it to the address, if anything does.
    link: Option<(&'a Hypothesis, &'a Candidate)>,
}

impl Ranked<'_> {
    fn ties_with(&self, other: &Self) -> bool {
        let alike = match (self.link, other.link) {
            (Some((hypothesis, ours)), Some((other_hypothesis, theirs))) => {
                hypothesis.reading == other_hypothesis.reading
                    && hypothesis.precedes_free(ours) == hypothesis.precedes_free(theirs)
                    && ours.ties_with(theirs)
            }
            (None, None) => self.suspect.argument.is_some() == other.suspect.argument.is_some(),
            _ => false,
        };
        alike && (self.named, self.waited_for) == (other.named, other.waited_for)
    }
}

impl<'a> Ranking<'a> {
    pub fn present(&self, reader: &mut CallReader, answer: &mut Explanation) {
        let mut entries = self.linked(reader);
        if self.question.subject != Subject::WrongData {
            self.add_named(&mut entries, reader);
            // With no bound on when it failed, all of the archive was in flight.
            if !self.question.any_time || self.question.finished.is_some() {
                self.add_unlinked(&mut entries, reader, &mut answer.notes);
            }
            entries.sort_by_key(|entry| (!entry.named, entry.waited_for));
            entries.truncate(MAX_SUSPECTS);
            if let [first, others @ ..] = &entries[..] {
                answer.tied = others.iter().take_while(|other| first.ties_with(other)).count();
            }
            entries.iter_mut().skip(1).take(answer.tied).for_each(|it| it.suspect.tied = true);
            answer.notes.extend((answer.tied > 0).then(|| {
                format!(
                    "The first {} suspects are a tie: the evidence does not choose among them.",
                    answer.tied + 1
                )
            }));
        }
        answer.suspects = entries.into_iter().take(MAX_SUSPECTS).map(|it| it.suspect).collect();
    }

    /// The work with a pointer to the memory concerned, each launch once.
    fn linked(&self, reader: &mut CallReader) -> Vec<Ranked<'a>> {
        let mut found: Vec<_> = (self.hypotheses.iter())
            .flat_map(|hypothesis| {
                hypothesis.candidates.iter().map(move |candidate| (hypothesis, candidate))
            })
            .collect();
        if found.iter().any(|(_, it)| it.state == WorkState::Running) {
            found.retain(|(_, it)| it.state == WorkState::Running || it.is_named());
        }
        let describe = |(hypothesis, candidate): (&'a Hypothesis, &'a Candidate)| {
            let mut suspect = hypothesis.suspect(candidate, self.memory, reader)?;
            if self.hypotheses.first().is_some_and(|first| first.reading != hypothesis.reading) {
                suspect.reason = format!("on another reading of the address, {}", suspect.reason);
            }
            let (named, waited_for) = (candidate.is_named(), candidate.state != WorkState::Running);
            Some(Ranked { suspect, named, waited_for, link: Some((hypothesis, candidate)) })
        };
        let mut entries: Vec<_> = found.into_iter().filter_map(describe).collect();
        if self.question.subject == Subject::WrongData {
            entries.sort_by_key(|entry| only_reads(&entry.suspect));
        }
        let mut seen = foldhash::HashSet::default();
        entries.retain(|entry| seen.insert((entry.suspect.seq, entry.suspect.captured_seq)));
        entries
    }

    fn add_named(&self, entries: &mut Vec<Ranked<'a>>, reader: &mut CallReader) {
        let Some(kernel) = self.question.kernel.as_ref() else { return };
        if self.question.names_a_transfer() || entries.iter().any(|entry| entry.named) {
            return;
        }
        let reason = match self.question.subject {
            Subject::Access(..) => {
                "the log names its kernel, though no argument leads to the address"
            }
            _ => "the log names its kernel",
        };
        let recorded = self.named_launch.and_then(|(call_ref, state)| {
            suspects::unlinked_suspect((&call_ref, state), reason, self.memory, reader)
        });
        let suspect = recorded.unwrap_or_else(|| {
            let mut suspect = Suspect::default();
            suspect.kernel = Some(kernel.clone());
            suspect.kernel_demangled = demangle(kernel);
            suspect.reason =
                "the log names it, though no launch of it is recorded as in flight".to_owned();
            suspect
        });
        entries.push(Ranked { suspect, named: true, waited_for: false, link: None });
    }

    fn add_unlinked(
        &self,
        entries: &mut Vec<Ranked<'a>>,
        reader: &mut CallReader,
        notes: &mut Vec<String>,
    ) {
        let related = !entries.is_empty();
        let room = if related { MAX_UNLINKED } else { MAX_SUSPECTS };
        let reason = match self.question.subject {
            Subject::Access(..) => {
                "it can still have been running, though no argument leads to the address"
            }
            _ => "it can still have been running",
        };
        let only_running = self.running > 0 || related;
        let call_refs = self
            .in_flight
            .iter()
            .filter(|(_, state)| !only_running || *state == WorkState::Running);
        let describe = |(call_ref, state): &(CallRef, WorkState)| {
            let suspect =
                suspects::unlinked_suspect((call_ref, *state), reason, self.memory, reader)?;
            Some(Ranked {
                suspect,
                named: false,
                waited_for: *state != WorkState::Running,
                link: None,
            })
        };
        let mut unlinked: Vec<_> = call_refs.filter_map(describe).collect();
        // A suspect stands for the other launches of its kernel or graph on its stream.
        let covers = |Ranked { suspect, waited_for, .. }: &Ranked<'_>, other: &Suspect| {
            let same_graph = suspect.captured_seq.is_some() && other.kernel.is_none();
            suspect.stream == other.stream
                && (suspect.kernel == other.kernel || same_graph)
                && (!waited_for || suspect.seq == other.seq)
        };
        unlinked.retain(|other| !entries.iter().any(|entry| covers(entry, &other.suspect)));
        unlinked.sort_by_key(|entry| entry.suspect.argument.is_none());
        entries.extend(unlinked.into_iter().take(room));
        if !related && !entries.is_empty() && self.running > room as u64 {
            notes.push(format!(
                "Nothing had waited for {} launches and copies. The suspects are the latest of \
                 each stream, and an earlier one may be the cause.",
                self.running
            ));
        }
    }
}

/// Whether every argument with the pointer concerned is declared, or was compiled, to be only read.
fn only_reads(suspect: &Suspect) -> bool {
    let concerned = suspect.arguments.iter().find(|it| Some(it.index) == suspect.argument);
    concerned.is_some_and(|concerned| {
        let mut same = suspect.arguments.iter().filter(|it| it.pointers == concerned.pointers);
        same.all(|argument| {
            argument.access.as_deref() == Some("read_only")
                || argument.type_name.as_ref().is_some_and(|name| name.ends_with(" const*"))
        })
    })
}
