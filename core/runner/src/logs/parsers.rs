//! Has the parse stages read a log.

use hrr_pipe_host::Pipeline;
use hrr_pipe_sdk::{Ending, Log, LogStart, Role, Stop};

use crate::troubles::Troubles;

/// The parse stages, reading one log. One that fails is left out of the rest of it.
pub(crate) struct Parsers<'a> {
    source: String,
    pub pipeline: &'a mut Pipeline,
    states: Vec<Result<(), Stop>>,
}

impl<'a> Parsers<'a> {
    pub fn begin(pipeline: &'a mut Pipeline, source: &str, quoted: &[String]) -> Self {
        let mut start = LogStart::default();
        start.source = source.to_owned();
        start.quoted = quoted.to_vec();
        let states = pipeline.of_role(Role::Parse).map(|stage| stage.begin(&start));
        Self { states: states.collect(), pipeline, source: start.source }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        let stages = self.pipeline.of_role(Role::Parse).zip(&mut self.states);
        for (stage, state) in stages.filter(|(_, state)| state.is_ok()) {
            *state = stage.feed(chunk);
        }
    }

    /// The log's facts. `known` is the ending of a replay that we watched, with its marker's line:
    /// it overrules any marker in the text.
    pub fn finish(self, known: Option<(Ending, u64)>, troubles: &mut Troubles) -> Log {
        let mut facts = Vec::new();
        let (mut any_failed, mut required_failed, mut any_finished) = (false, false, false);
        for (stage, state) in self.pipeline.of_role(Role::Parse).zip(self.states) {
            match state.and_then(|()| stage.finish()) {
                Ok(found) => {
                    facts.extend(found);
                    any_finished = true;
                }
                Err(stop) => {
                    troubles.stage_failed(stage, &stop);
                    any_failed = true;
                    required_failed |= !stage.optional;
                }
            }
        }
        facts.sort_by_key(|fact| fact.line);
        let markers: Vec<_> = facts.extract_if(.., |fact| fact.kind == Ending::FACT).collect();
        let saved =
            markers.last().and_then(|fact| Some((Ending::from_marker(&fact.text)?, fact.line)));

        let mut log = Log::default();
        log.unread = required_failed || (any_failed && !any_finished);
        // A signal or a stall is a verdict only where the log is known to show no fault.
        if let Some((ending, line)) = known.or(saved).filter(|_| !log.unread) {
            let mut marker = ending.fact(line);
            let parsed = markers.into_iter().rfind(|fact| fact.line == line);
            marker.context = parsed.map(|fact| fact.context).unwrap_or_default();
            facts.insert(facts.partition_point(|fact| fact.line <= line), marker);
            log.ending = Some(ending);
        }
        for fact in &mut facts {
            fact.source.clone_from(&self.source);
        }
        log.facts = facts;
        log.source = self.source;
        log
    }
}
