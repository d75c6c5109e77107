//! Puts the suspects of all readings in one list, with the work that was merely in flight.
//!
//! The kernel that a log names leads. Work that HIP had waited for comes last.

use hrr_pipe_sdk::Suspect;

use super::arguments::Reader;
use super::suspects::{self, Candidate, Lead, MAX_SUSPECTS};
use super::timeline::Mark;
use super::{Explanation, Question, Subject};
use crate::demangle;
use crate::ledger::{Flight, MemoryMap};

/// How many launches are listed only for being in flight, when others have a pointer.
const BYSTANDERS: usize = 2;

pub struct Lineup<'a> {
    pub question: &'a Question,
    /// Likeliest first.
    pub leads: &'a [Lead],
    pub named_launch: Option<(Mark, Flight)>,
    /// The latest of each stream first.
    pub in_flight: Vec<(Mark, Flight)>,
    /// How much work nothing had waited for.
    pub running: u64,
    pub memory: &'a MemoryMap,
}

struct Entry<'a> {
    suspect: Suspect,
    named: bool,
    waited_for: bool,
    /// What links it to the address, if anything does.
    link: Option<(&'a Lead, &'a Candidate)>,
}

impl Entry<'_> {
    fn ties_with(&self, other: &Self) -> bool {
        let alike = match (self.link, other.link) {
            (Some((lead, ours)), Some((other_lead, theirs))) => {
                lead.reading == other_lead.reading
                    && lead.precedes_free(ours) == lead.precedes_free(theirs)
                    && ours.ties_with(theirs)
            }
            (None, None) => self.suspect.argument.is_some() == other.suspect.argument.is_some(),
            _ => false,
        };
        alike && (self.named, self.waited_for) == (other.named, other.waited_for)
    }
}

impl<'a> Lineup<'a> {
    pub fn present(&self, reader: &mut Reader, answer: &mut Explanation) {
        let mut entries = self.linked(reader);
        if self.question.subject != Subject::WrongData {
            self.add_named(&mut entries, reader);
            // With no bound on when it failed, all of the archive was in flight.
            if !self.question.any_time || self.question.finished.is_some() {
                self.add_bystanders(&mut entries, reader, &mut answer.notes);
            }
            entries.sort_by_key(|entry| (!entry.named, entry.waited_for));
            entries.truncate(MAX_SUSPECTS);
            if let [first, others @ ..] = &entries[..] {
                answer.tied = others.iter().take_while(|other| first.ties_with(other)).count();
            }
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
    fn linked(&self, reader: &mut Reader) -> Vec<Entry<'a>> {
        let mut found: Vec<_> = (self.leads.iter())
            .flat_map(|lead| lead.candidates.iter().map(move |candidate| (lead, candidate)))
            .collect();
        if found.iter().any(|(_, it)| it.flight == Flight::Running) {
            found.retain(|(_, it)| it.flight == Flight::Running || it.is_named());
        }
        let describe = |(lead, candidate): (&'a Lead, &'a Candidate)| {
            let mut suspect = lead.suspect(candidate, self.memory, reader)?;
            if self.leads.first().is_some_and(|first| first.reading != lead.reading) {
                suspect.reason = format!("on another reading of the address, {}", suspect.reason);
            }
            let (named, waited_for) = (candidate.is_named(), candidate.flight != Flight::Running);
            Some(Entry { suspect, named, waited_for, link: Some((lead, candidate)) })
        };
        let mut entries: Vec<_> = found.into_iter().filter_map(describe).collect();
        if self.question.subject == Subject::WrongData {
            entries.sort_by_key(|entry| only_reads(&entry.suspect));
        }
        let mut seen = foldhash::HashSet::default();
        entries.retain(|entry| seen.insert((entry.suspect.seq, entry.suspect.captured_seq)));
        entries
    }

    fn add_named(&self, entries: &mut Vec<Entry<'a>>, reader: &mut Reader) {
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
        let recorded = self.named_launch.and_then(|(mark, flight)| {
            suspects::bystander((&mark, flight), reason, self.memory, reader)
        });
        let suspect = recorded.unwrap_or_else(|| {
            let mut suspect = Suspect::default();
            suspect.kernel = Some(kernel.clone());
            suspect.kernel_demangled = demangle(kernel);
            suspect.reason =
                "the log names it, though the capture has no launch of it in flight".to_owned();
            suspect
        });
        entries.push(Entry { suspect, named: true, waited_for: false, link: None });
    }

    fn add_bystanders(
        &self,
        entries: &mut Vec<Entry<'a>>,
        reader: &mut Reader,
        notes: &mut Vec<String>,
    ) {
        let related = !entries.is_empty();
        let room = if related { BYSTANDERS } else { MAX_SUSPECTS };
        let reason = match self.question.subject {
            Subject::Access(..) => {
                "it can still have been running, though no argument leads to the address"
            }
            _ => "it can still have been running",
        };
        let only_running = self.running > 0 || related;
        let marks =
            self.in_flight.iter().filter(|(_, flight)| !only_running || *flight == Flight::Running);
        let describe = |(mark, flight): &(Mark, Flight)| {
            let suspect = suspects::bystander((mark, *flight), reason, self.memory, reader)?;
            Some(Entry {
                suspect,
                named: false,
                waited_for: *flight != Flight::Running,
                link: None,
            })
        };
        let mut bystanders: Vec<_> = marks.filter_map(describe).collect();
        // A suspect stands for the other launches of its kernel or graph on its stream.
        let covers = |Entry { suspect, waited_for, .. }: &Entry<'_>, other: &Suspect| {
            let same_graph = suspect.captured_seq.is_some() && other.kernel.is_none();
            suspect.stream == other.stream
                && (suspect.kernel == other.kernel || same_graph)
                && (!waited_for || suspect.seq == other.seq)
        };
        bystanders.retain(|other| !entries.iter().any(|entry| covers(entry, &other.suspect)));
        bystanders.sort_by_key(|entry| entry.suspect.argument.is_none());
        entries.extend(bystanders.into_iter().take(room));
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
