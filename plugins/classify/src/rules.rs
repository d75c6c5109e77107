//! Rule files, and what is read from them. `docs/rules.md` explains each key.

use std::collections::BTreeMap;

use hrr_pipe_sdk::document::{Document, Table};
use hrr_pipe_sdk::{
    Capture, Fact, FaultClass, Finding, Outcome, Owner, Problem, Result, Stop, text,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::condition::{self, Condition, Guard, Kinds, Test, Tests};
use crate::fields::Field;
use crate::keys::KEYS;

/// The files in `rules/`, as `build.rs` packs them. A test checks them, so that a run need not.
const BUILT_IN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/built-in"));

/// Above every built-in rank, so that a site's rule wins unless it says otherwise.
const DEFAULT_RANK: u32 = 100;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Class {
    pub name: FaultClass,
    pub outcome: Option<Outcome>,
    #[serde(default)]
    pub owner: Owner,
    pub summary: String,
    #[serde(default)]
    pub next_steps: Vec<String>,
}

/// Which kernel a verdict may name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Blame {
    #[default]
    None,
    /// The one in the fact's field `kernel`.
    Named,
    /// That one, or else the one that the log shows to have been running.
    Running,
}

/// Declares a kind of rule with the keys that say when it applies. Serde cannot both flatten a
/// struct and refuse unknown keys.
macro_rules! guarded {
    ($name:ident { $($fields:tt)* }) => {
        #[derive(Debug, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        pub(crate) struct $name {
            pub fact: Option<Kinds>,
            #[serde(default, rename = "where")]
            tests: Tests,
            #[serde(default)]
            when: Vec<Condition>,
            #[serde(default)]
            unless: Vec<Condition>,
            $($fields)*
        }

        impl $name {
            pub fn guard(&self) -> Guard<'_> {
                let Self { fact, tests, when, unless, .. } = self;
                Guard { kinds: fact.as_ref(), tests, when, unless }
            }
        }
    };
}

guarded!(Verdict {
    pub class: FaultClass,
    rank: Option<u32>,
    #[serde(default)]
    pub gpu_fault: bool,
    #[serde(default)]
    pub blame: Blame,
    pub owner: Option<Owner>,
    pub summary: Option<String>,
    pub cause: Option<String>,
    pub next_steps: Option<Vec<String>>,
});

guarded!(Copying {
    #[serde(default)]
    pub any_log: bool,
    #[serde(default)]
    pub last: bool,
    #[serde(default)]
    pub set: BTreeMap<String, String>,
    #[serde(default)]
    pub details: BTreeMap<String, String>,
});

guarded!(Caveat {
    pub note: Option<String>,
    #[serde(default)]
    pub next_steps: Vec<String>,
    pub owner: Option<Owner>,
    #[serde(default)]
    pub cite: bool,
    /// Next steps that hold one of these texts are left out, whichever rule gives them.
    #[serde(default)]
    pub withdraws: Vec<String>,
});

/// What a fact says of its process's part in a job's failure.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Meaning {
    /// It lost or waited for another process.
    Followed,
    /// It ended, by itself unless it had followed.
    Ended,
    /// Its launcher ended it.
    Stopped,
    /// The line is the driver's, and may be about any process on the machine.
    Driver,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Sign {
    means: Meaning,
    pub fact: Kinds,
    #[serde(default, rename = "where")]
    pub tests: Tests,
}

impl Verdict {
    pub fn rank(&self) -> u32 {
        self.rank.unwrap_or(DEFAULT_RANK)
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Family {
    pub name: String,
    pub kernel: Test,
    /// Patterns, each with what it adds to the name. `$1` is its first group.
    #[serde(default)]
    pub variants: Vec<(String, String)>,
}

/// In each list, a site's entries come first.
#[derive(Default, Deserialize)]
pub(crate) struct Rules {
    #[serde(rename = "class")]
    classes: Vec<Class>,
    #[serde(rename = "field")]
    pub fields: Vec<Field>,
    #[serde(rename = "verdict")]
    pub verdicts: Vec<Verdict>,
    #[serde(rename = "sign")]
    signs: Vec<Sign>,
    #[serde(rename = "copy")]
    pub copies: Vec<Copying>,
    #[serde(rename = "caveat")]
    pub caveats: Vec<Caveat>,
    #[serde(rename = "family")]
    pub families: Vec<Family>,
}

impl Rules {
    pub fn load(own: Vec<Result<Document, Problem>>, built_in: bool) -> Result<Self> {
        let (mut rules, mut problems) = (Self::default(), Vec::new());
        let mut class_places = Vec::new();
        for document in own {
            let read = document.and_then(|document| {
                let file =
                    File { table: document.table()?, document: &document, problems: &mut problems };
                class_places.extend(rules.read(file));
                Ok(())
            });
            problems.extend(read.err());
        }
        if built_in {
            rules.append(rmp_serde::from_slice(BUILT_IN)?);
        }
        for (verdict, place) in rules.verdicts.iter().zip(class_places) {
            if rules.class(&verdict.class).is_none() {
                let name = verdict.class.as_str();
                let hint =
                    text::suggest(name, rules.classes.iter().map(|class| class.name.as_str()));
                problems
                    .push(Problem::at(place, format!("no `[[class]]` is named `{name}`; {hint}")));
            }
        }
        Stop::unless_empty(problems).map(|()| rules)
    }

    pub fn class(&self, name: &FaultClass) -> Option<&Class> {
        self.classes.iter().find(|class| class.name == *name)
    }

    pub fn meaning(&self, fact: &Fact) -> Option<Meaning> {
        let fits = |sign: &&Sign| sign.fact.admit(fact) && sign.tests.pass(&fact.fields);
        self.signs.iter().find(fits).map(|sign| sign.means)
    }

    fn append(&mut self, later: Self) {
        self.signs.extend(later.signs);
        self.classes.extend(later.classes);
        self.fields.extend(later.fields);
        self.verdicts.extend(later.verdicts);
        self.copies.extend(later.copies);
        self.caveats.extend(later.caveats);
        self.families.extend(later.families);
    }

    /// Returns the place of each verdict, whose class may be in a later file.
    fn read(&mut self, mut file: File<'_>) -> Vec<String> {
        file.read("class", &mut self.classes, |class| {
            match (class.name.outcome(), class.outcome) {
                (None, None) => Some("a class of your own needs an `outcome`".to_owned()),
                (Some(fixed), Some(given)) if fixed != given => {
                    Some(format!("the outcome of `{}` is always {fixed}", class.name))
                }
                _ => None,
            }
        });
        file.read("field", &mut self.fields, Field::mistake);
        let places = file.read("verdict", &mut self.verdicts, |verdict| {
            let no_fact =
                verdict.fact.is_none().then(|| "a verdict needs a `fact` to cite".to_owned());
            no_fact.or_else(|| unknown_name(&verdict.guard()))
        });
        file.read("sign", &mut self.signs, |_| None);
        file.read("copy", &mut self.copies, |copy| {
            let unknown = copy.set.keys().find_map(|key| unknown_key(key, KEYS));
            unknown.or_else(|| unknown_name(&copy.guard()))
        });
        file.read("caveat", &mut self.caveats, |caveat| unknown_name(&caveat.guard()));
        file.read("family", &mut self.families, |family| {
            family.variants.iter().find_map(|(pattern, _)| condition::regex(pattern).err())
        });
        file.table.finish(file.problems);
        places
    }
}

struct File<'a> {
    document: &'a Document,
    table: Table<'a>,
    problems: &'a mut Vec<Problem>,
}

impl File<'_> {
    fn read<T: DeserializeOwned>(
        &mut self,
        key: &'static str,
        into: &mut Vec<T>,
        mistake: impl Fn(&T) -> Option<String>,
    ) -> Vec<String> {
        let mut places = Vec::new();
        for entry in self.table.list::<T>(key, self.problems) {
            let place = self.document.place(entry.span());
            let mistake = mistake(entry.get_ref());
            self.problems.extend(mistake.map(|message| Problem::at(&place, message)));
            places.push(place);
            into.push(entry.into_inner());
        }
        places
    }
}

/// A key of the finding or the capture that a condition misspells.
fn unknown_name(guard: &Guard<'_>) -> Option<String> {
    fn among(tests: &Tests, example: &impl Serialize) -> Option<String> {
        let example = serde_json::to_value(example).ok()?;
        let known: Vec<_> = example.as_object()?.keys().map(String::as_str).collect();
        tests.names().find_map(|name| unknown_key(name, &known))
    }
    guard.when.iter().chain(guard.unless).find_map(|condition| {
        among(&condition.finding, &Finding::default())
            .or(among(&condition.capture, &Capture::default()))
    })
}

fn unknown_key(key: &str, known: &[&str]) -> Option<String> {
    let hint = || text::suggest(key, known.iter().copied());
    (!known.contains(&key)).then(|| format!("unknown key `{key}`; {}", hint()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_file_is_sound_and_built_in() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/rules")).unwrap();
        let documents = files.map(|file| Document::read(&file.unwrap().path())).collect();
        let entries = |rules: Rules| {
            let Rules { classes, fields, verdicts, signs, copies, caveats, families } = rules;
            (
                classes.len(),
                fields.len(),
                verdicts.len(),
                signs.len(),
                copies.len(),
                caveats.len(),
                families.len(),
            )
        };
        let from_files = entries(Rules::load(documents, false).unwrap());
        assert_eq!(entries(Rules::load(Vec::new(), true).unwrap()), from_files);
    }

    #[test]
    fn the_built_in_rules_word_every_class_that_they_give() {
        let rules = Rules::load(Vec::new(), true).unwrap();
        for class in &rules.classes {
            assert!(class.summary.ends_with('.'), "{}", class.name);
        }
        assert!(rules.verdicts.iter().all(|verdict| verdict.rank() < DEFAULT_RANK));
    }
}
