//! What is amiss with a capture, in plain words.

use hrr_pipe_archive::{Basis, Ending, Manifest, NEWEST_FORMAT};

use crate::playback::{Handling, Playback};
use crate::{Arguments, Gap, Summary};

/// How many items of a list are spelled out.
const LISTED: usize = 8;

impl Summary {
    /// Whatever weakens a conclusion drawn from this capture, a sentence or two each. They may
    /// quote the manifest, so escape them before showing them.
    pub fn caveats(&self, manifest: Option<&Manifest>) -> Vec<String> {
        let caveats = [
            self.ending_caveat(manifest),
            self.gap.map(|gap| {
                let flaw = if matches!(gap, Gap::Missing(_)) { "missing" } else { "repeated" };
                format!(
                    "The capture has a gap in its sequence ids: {} is {flaw}. No capture is \
                     written so; the file was altered or damaged afterwards.",
                    gap.seq()
                )
            }),
            self.version.filter(|&version| version > NEWEST_FORMAT).map(|version| {
                format!(
                    "Archive format {version} is newer than {NEWEST_FORMAT}, the newest known. It \
                     was read as if its layouts had not changed."
                )
            }),
            self.numbering_caveat(),
            (self.is_decoded() && !self.unknown_ids.is_empty()).then(|| {
                let ids = listed(self.unknown_ids.keys().map(u16::to_string));
                format!("Events with unknown API ids were counted but not decoded: {ids}.")
            }),
            (self.malformed > 0).then(|| {
                format!("Records too short for their API were not decoded: {}.", self.malformed)
            }),
            (self.unnamed_launches > 0).then(|| {
                format!("Launches recorded with no kernel name: {}.", self.unnamed_launches)
            }),
            manifest.and_then(|manifest| self.count_caveat(manifest)),
            (self.arguments != Arguments::Recorded).then(|| {
                "The capture holds no bytes of its kernels' arguments, as when it is metadata-only. \
                 No argument can be traced, and a replay cannot repeat its launches."
                    .to_owned()
            }),
        ];
        caveats.into_iter().flatten().chain(self.replay_caveats(manifest)).collect()
    }

    /// Those of the [caveats](Self::caveats) that say what a replay cannot repeat.
    pub fn replay_caveats(&self, manifest: Option<&Manifest>) -> Vec<String> {
        let playback = Playback::of(self.version.map(u32::from));
        let calls = |wanted: fn(Handling) -> bool| {
            let apis = self.apis.iter().filter(|(api, _)| wanted(playback.handling(api)));
            let apis: Vec<_> = apis.map(|(api, _)| format!("`{api}`")).collect();
            (!apis.is_empty()).then(|| listed(apis.into_iter()))
        };
        let caveats = [
            calls(|it| matches!(it, Handling::Skipped(_))).map(|apis| {
                format!(
                    "Playback skips {apis}, which the program called. A replay runs without their \
                     pointers and data, so it can fail or pass where the program did not."
                )
            }),
            calls(|it| it == Handling::Refused).map(|apis| {
                format!("Playback can fail in {apis}, which the program called, and stop there.")
            }),
            (self.default_copies > 0).then(|| {
                format!(
                    "Copies with `hipMemcpyDefault`, which store no data and which playback skips \
                     in silence: {}.",
                    self.default_copies
                )
            }),
            manifest.and_then(unreplayable_caveat),
        ];
        caveats.into_iter().flatten().collect()
    }

    fn ending_caveat(&self, manifest: Option<&Manifest>) -> Option<String> {
        let found = self.events;
        let said = manifest.map(|manifest| manifest.complete);
        Some(match self.ending {
            Ending::Trailer { events, .. } if events != found => format!(
                "The capture is incomplete: its trailer counts {events} events, but events.bin \
                 holds {found}."
            ),
            Ending::Trailer { ignored: 1.., .. } => {
                "events.bin goes on after its trailer; that part was ignored.".to_owned()
            }
            _ if self.is_complete(manifest) => return None,
            Ending::Damaged { offset, unread, oversized: true, .. } => format!(
                "events.bin is damaged at byte offset {offset}, or has a record there that is over \
                 the limit of 64 MiB. Events before it: {found}; bytes not read: {unread}. This \
                 says nothing of how the program ended. Copy the capture again if you can."
            ),
            Ending::Damaged { offset, unread, .. } => format!(
                "events.bin is damaged at byte offset {offset}. Events before it: {found}; bytes \
                 not read: {unread}. This is a flaw of the file, and says nothing of how the \
                 program ended. Copy the capture again if you can."
            ),
            _ if self.version.is_none() => {
                "The capture is empty: the process was stopped before it wrote anything.".to_owned()
            }
            Ending::Torn { offset } => format!(
                "The capture is incomplete: events.bin has a torn tail at byte offset {offset}, \
                 so the process was stopped while writing or the file was cut short. The events \
                 before it were recovered; its last calls are missing."
            ),
            _ => {
                let cause = match said {
                    None => "and no readable manifest, as when a process is killed",
                    Some(Some(true)) => "although the manifest calls it complete",
                    Some(_) => "as after a fatal signal, a dropped event or a full disk",
                };
                format!(
                    "The capture is incomplete: it has no trailer, {cause}. Its last calls may be \
                     missing, and a call that never returned is not recorded."
                )
            }
        })
    }

    fn numbering_caveat(&self) -> Option<String> {
        match self.numbering {
            _ if self.events == 0 => None,
            None => Some(
                "No known numbering of API ids fits this capture, so its events were only \
                 counted. Launches, devices and memory are unknown."
                    .to_owned(),
            ),
            Some((numbering, Basis::Assumed)) => Some(format!(
                "The numbering of API ids is a guess: {} is usual for this format, but no record \
                 confirms it.",
                numbering.name()
            )),
            Some((numbering, Basis::Forced)) => Some(format!(
                "The numbering of API ids was set to {}, and not checked against the records.",
                numbering.name()
            )),
            Some((_, Basis::Detected)) => None,
        }
    }

    fn count_caveat(&self, manifest: &Manifest) -> Option<String> {
        let (said, found) = (manifest.event_count?, self.events);
        (said != found && !matches!(self.ending, Ending::Damaged { .. })).then(|| {
            format!(
                "The manifest counts {said} events, but events.bin holds {found}, which is used."
            )
        })
    }
}

fn unreplayable_caveat(manifest: &Manifest) -> Option<String> {
    let apis = manifest.unreplayable_apis.iter().map(|(api, reasons)| match reasons.first() {
        Some(reason) => format!("{api:.80} ({reason:.160})"),
        None => format!("{api:.80}"),
    });
    (apis.len() > 0).then(|| {
        format!(
            "The program called APIs that are unreplayable, so a replay may behave otherwise: {}.",
            listed(apis)
        )
    })
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(LISTED);
    let shown = items.take(LISTED).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}
