//! Finds the facts and fields that a site's rules ask for and that no grammar gives.
//!
//! Such a rule never applies, or loses its text. That stops no run, so only `validate` looks.

use std::collections::BTreeSet;
use std::ops::Range;

use hrr_pipe_sdk::document::{Document, Spanned, Table};
use hrr_pipe_sdk::{Finding, Problem, Vocabulary, text};
use serde::de::DeserializeOwned;

use crate::condition::{Guard, Kinds, Tests};
use crate::fields::Field;
use crate::rules::{Caveat, Class, Copying, Rules, Sign, Verdict};
use crate::template;

/// The fields that this stage adds to facts.
const ADDED: [&str; 7] = [
    "playback",
    "handling",
    "whose",
    "followed",
    "kernel",
    "silent_graph_launches",
    "silent_copies",
];

type Names<'a> = BTreeSet<&'a str>;

pub(crate) fn check(documents: &[Document], rules: &Rules, parsed: &Vocabulary) -> Vec<Problem> {
    let mut known = parsed.clone();
    for field in &rules.fields {
        let kinds = field.fact.all().iter().filter(|kind| parsed.kinds().any(|it| it == *kind));
        kinds.for_each(|kind| known.add(kind, field.names()));
    }
    let finding = serde_json::to_value(Finding::default()).unwrap_or_default();
    let keys = finding.as_object().into_iter().flat_map(|keys| keys.keys().map(String::as_str));
    let keys = keys.chain(["function"]).collect();
    let mut problems = Vec::new();
    for document in documents {
        let Ok(table) = document.table() else { continue };
        let mut file =
            File { document, known: &known, keys: &keys, entry: 0..0, problems: Vec::new() };
        file.check(table);
        problems.extend(file.problems);
    }
    problems
}

struct File<'a> {
    document: &'a Document,
    known: &'a Vocabulary,
    /// What a sentence may quote besides fields.
    keys: &'a Names<'a>,
    /// Where the entry in hand starts.
    entry: Range<usize>,
    problems: Vec<Problem>,
}

impl<'a> File<'a> {
    fn check(&mut self, mut table: Table<'_>) {
        self.each(&mut table, "class", |file, class: Class| {
            let fields = file.any_fields();
            file.sentences([&class.summary].into_iter().chain(&class.next_steps), &fields);
        });
        self.each(&mut table, "field", |file, field: Field| {
            let fields = file.facts(&field.fact, &field.tests);
            file.texts(field.set.values(), &fields);
        });
        self.each(&mut table, "sign", |file, sign: Sign| drop(file.facts(&sign.fact, &sign.tests)));
        self.each(&mut table, "verdict", |file, verdict: Verdict| {
            let fields = file.guard(&verdict.guard(), verdict.gpu_fault);
            let steps = verdict.next_steps.iter().flatten();
            file.sentences(verdict.summary.iter().chain(&verdict.cause).chain(steps), &fields);
        });
        self.each(&mut table, "copy", |file, copy: Copying| {
            let fields = file.guard(&copy.guard(), false);
            file.texts(copy.set.values().chain(copy.details.values()), &fields);
        });
        self.each(&mut table, "caveat", |file, caveat: Caveat| {
            let fields = file.guard(&caveat.guard(), false);
            file.sentences(caveat.note.iter().chain(&caveat.next_steps), &fields);
        });
    }

    fn each<T: DeserializeOwned>(
        &mut self,
        table: &mut Table<'_>,
        key: &'static str,
        check: impl Fn(&mut Self, T),
    ) {
        // Loading has reported any other mistake.
        for entry in table.list::<T>(key, &mut Vec::new()) {
            self.entry = entry.span();
            check(self, Spanned::into_inner(entry));
        }
    }

    /// Returns the fields of the rule's own fact. A `joined` one has those of a fault's other lines.
    fn guard(&mut self, guard: &Guard<'_>, joined: bool) -> Names<'a> {
        let own = guard.kinds.map(|kinds| self.facts(kinds, &Tests::default()));
        let own = own.filter(|_| !joined).unwrap_or_else(|| self.any_fields());
        self.tests(guard.tests, &own);
        for condition in guard.when.iter().chain(guard.unless) {
            match &condition.fact {
                Some(kinds) => drop(self.facts(kinds, &condition.tests)),
                None => self.tests(&condition.tests, &own),
            }
        }
        own
    }

    /// Returns the fields that facts of these kinds may have.
    fn facts(&mut self, kinds: &Kinds, tests: &Tests) -> Names<'a> {
        let (known, mut fields) = (self.known, Names::from(ADDED));
        for kind in kinds.all() {
            if !known.kinds().any(|it| it == kind) {
                self.report(kind, format!("no grammar gives the fact `{kind}`"), known.kinds());
                // One mistake is enough.
                fields.insert(Vocabulary::ANY_FIELD);
            }
            fields.extend(known.fields(kind));
        }
        self.tests(tests, &fields);
        fields
    }

    /// The fields of whichever fact decides.
    fn any_fields(&self) -> Names<'a> {
        let known = self.known;
        known.kinds().flat_map(|kind| known.fields(kind)).chain(ADDED).collect()
    }

    fn tests(&mut self, tests: &Tests, fields: &Names<'_>) {
        for name in tests.names().filter(|name| !admits(fields, name)) {
            self.report(name, format!("the fact has no field `{name}`"), fields.iter().copied());
        }
    }

    fn sentences<'t>(&mut self, texts: impl Iterator<Item = &'t String>, fields: &Names<'_>) {
        self.texts(texts, &fields.iter().chain(self.keys).copied().collect());
    }

    fn texts<'t>(&mut self, texts: impl Iterator<Item = &'t String>, values: &Names<'_>) {
        let is_known = |name: &str| admits(values, name);
        for name in texts.flat_map(|text| template::unknown_names(text, is_known)) {
            self.report(name, format!("there is no value `{{{name}}}`"), values.iter().copied());
        }
    }

    /// At the first line from the entry's start on that has the word.
    fn report<'n>(&mut self, word: &str, mistake: String, known: impl Iterator<Item = &'n str>) {
        let rest = self.document.text().get(self.entry.start..).unwrap_or_default();
        let is_letter = |c: char| c.is_alphanumeric() || c == '_';
        let is_whole = |at: &usize| {
            !rest[..*at].ends_with(is_letter) && !rest[at + word.len()..].starts_with(is_letter)
        };
        let offset = rest.match_indices(word).map(|(at, _)| at).find(is_whole);
        let at = self.entry.start + offset.unwrap_or(0);
        let fix = match text::nearest(word, known) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "correct the name, or add it to a grammar".to_owned(),
        };
        self.problems.push(self.document.problem(at..at, format!("{mistake}; {fix}")));
    }
}

fn admits(names: &Names<'_>, name: &str) -> bool {
    names.contains(name) || names.contains(Vocabulary::ANY_FIELD)
}
