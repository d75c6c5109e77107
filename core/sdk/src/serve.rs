//! Serves a typed stage as method names and bytes.

use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use crate::document::with_suggestion;
use crate::message::Sent;
use crate::wire::{self, StageInfo};
use crate::{Problem, Result, Role, Stage, Stop};

/// Announces a stage to hrr-pipe: `register!(MyStage as classify);`.
///
/// The last word is the role: `open`, `discover`, `select`, `preflight`, `replay`, `parse`,
/// `classify`, `diagnose`, `merge` or `report`.
#[macro_export]
macro_rules! register {
    ($stage:ty as $role:ident) => {
        $crate::internal::inventory::submit! { $crate::internal::handlers::$role::<$stage>() }
    };
}

/// The reply to a call, or `None` if the method is unknown.
pub(crate) type Answer = Option<Result<Vec<u8>>>;

/// A running stage.
pub(crate) type Handler = Box<dyn FnMut(&str, &[u8]) -> Answer + Send>;

/// A stage that this library offers.
pub struct Registration {
    pub(crate) name: &'static str,
    pub(crate) describe: fn() -> StageInfo,
    pub(crate) create: fn(&str) -> Result<Handler>,
}

inventory::collect!(Registration);

fn describe<S: Stage>(role: Role) -> StageInfo {
    let owned = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
    let inline = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    StageInfo {
        name: S::NAME.to_owned(),
        role,
        about: S::ABOUT.to_owned(),
        needs: owned(S::NEEDS),
        uses: owned(S::USES),
        gives: [owned(role.gives().as_slice()), owned(S::GIVES)].concat(),
        env: S::ENV.iter().map(|&(name, setting)| (name.to_owned(), setting.to_owned())).collect(),
        settings: inline.into_generator().into_root_schema_for::<S::Settings>().to_value(),
    }
}

fn create<S: Stage>(settings: &str, answer: fn(&mut S, &str, &[u8]) -> Answer) -> Result<Handler> {
    let (settings, mut problems) = read_settings(serde_json::from_str(settings)?);
    let mut stage = match settings.map(S::new) {
        Some(made) if problems.is_empty() => made?,
        Some(Err(Stop::Invalid { problems: more })) => {
            problems.extend(more);
            return Err(Stop::Invalid { problems });
        }
        _ => return Err(Stop::Invalid { problems }),
    };
    Ok(Box::new(move |method, data| match method {
        wire::VALIDATE => Some(stage.validate().and_then(|()| ().encode())),
        wire::DOCTOR => Some(stage.doctor().encode()),
        _ => answer(&mut stage, method, data),
    }))
}

/// Serde stops at the first bad key, so each one is noted and dropped until the rest can be read.
fn read_settings<T: DeserializeOwned>(mut table: Map<String, Value>) -> (Option<T>, Vec<Problem>) {
    let mut problems = Vec::new();
    loop {
        let error = match serde_path_to_error::deserialize(Value::Object(table.clone())) {
            Ok(settings) => return (Some(settings), problems),
            Err(error) => error,
        };
        let message = error.inner().to_string();
        match error.path().iter().next() {
            Some(Segment::Map { key }) if table.remove(key).is_some() => {
                problems.push(Problem::in_setting(key, plain_words(&message)));
            }
            _ => {
                if problems.is_empty() {
                    problems.push(Problem { message, ..Problem::default() });
                }
                return (None, problems);
            }
        }
    }
}

fn plain_words(message: &str) -> String {
    ["u64", "u32", "u16", "u8", "usize"].iter().fold(with_suggestion(message), |message, name| {
        message.replace(&format!("expected {name}"), "expected a whole number, 0 or more")
    })
}

/// A [`Registration`] maker for each role, named as [`register!`] spells it.
#[allow(missing_docs)]
pub mod handlers {
    use super::{Answer, Registration, create, describe};
    use crate::message::{Received, Sent};
    use crate::wire::{self, Grouping, Judge, Prepared, Render, RenderBatch};
    use crate::{Attempt, Case, Finding, Result, Role, Slot};

    fn call<In: Received, Out: Sent>(
        data: &[u8],
        method: impl FnOnce(In) -> Result<Out>,
    ) -> Answer {
        Some(In::decode(data).and_then(method).and_then(|reply| reply.encode()))
    }

    fn prepare(data: &[u8], method: impl FnOnce(&mut Case) -> Result<()>) -> Answer {
        call(data, |mut case| Ok(Prepared { stop: method(&mut case).err(), case }))
    }

    fn give<T: Slot>(data: &[u8], method: impl FnOnce(&mut Case) -> Result<T>) -> Answer {
        prepare(data, |case| method(case).and_then(|slot| case.slots.put(&slot)))
    }

    fn judge(data: &[u8], method: impl FnOnce(&Attempt, &mut Finding) -> Result<()>) -> Answer {
        call(data, |Judge { attempt, mut finding }| {
            method(&attempt, &mut finding).map(|()| finding)
        })
    }

    macro_rules! roles {
        ($($name:ident: $role:ident |$stage:ident, $data:ident| { $($arms:tt)+ })+) => {$(
            pub const fn $name<S: crate::$role>() -> Registration {
                Registration {
                    name: S::NAME,
                    describe: || describe::<S>(Role::$role),
                    create: |settings| {
                        create::<S>(settings, |$stage, method, $data| match method {
                            $($arms)+
                            _ => None,
                        })
                    },
                }
            }
        )+};
    }

    roles! {
        open: Open |stage, data| {
            wire::OPEN => call(data, |input| stage.open(&input)),
            wire::PROTECTED => call(data, |input| stage.protected(&input)),
            wire::LIST => call(data, |path: crate::OsText| stage.list(&path)),
            wire::IDENTIFY => call(data, |input| stage.identify(&input)),
            wire::IS_PACKED => call(data, |input| stage.is_packed(&input)),
            wire::UNPACK => call(data, |order| stage.unpack(&order)),
        }
        discover: Discover |stage, data| {
            wire::PREPARE => give(data, |case| stage.discover(case)),
        }
        select: Select |stage, data| {
            wire::PREPARE => give(data, |case| stage.select(case)),
        }
        preflight: Preflight |stage, data| {
            wire::PREPARE => prepare(data, |case| stage.check(case)),
        }
        replay: Replay |stage, data| {
            wire::PREPARE => give(data, |case| stage.plan(case)),
        }
        parse: Parse |stage, data| {
            wire::BEGIN => call(data, |log| stage.begin(&log)),
            wire::FEED => Some(stage.feed(data).map(|()| Vec::new())),
            wire::FINISH => call(data, |()| stage.finish()),
            wire::VOCABULARY => call(data, |()| Ok(stage.vocabulary())),
        }
        classify: Classify |stage, data| {
            wire::JUDGE => judge(data, |attempt, finding| stage.classify(attempt, finding)),
            wire::VALIDATE_FACTS => call(data, |known| stage.validate_facts(&known)),
        }
        diagnose: Diagnose |stage, data| {
            wire::JUDGE => judge(data, |attempt, finding| stage.diagnose(attempt, finding)),
        }
        merge: Merge |stage, data| {
            wire::MERGE => call(data, |results| stage.merge(results)),
            wire::GROUP => call(data, |ask: Grouping| {
                stage.group(&ask.entries, ask.baseline.as_deref())
            }),
        }
        report: Report |stage, data| {
            wire::FORMATS => call(data, |()| Ok(stage.formats())),
            wire::RENDER => call(data, |ask: Render| stage.render(&ask.finding, &ask.format)),
            wire::BATCH_FORMATS => call(data, |()| Ok(stage.batch_formats())),
            wire::RENDER_BATCH => call(data, |ask: RenderBatch| {
                stage.render_batch(&ask.batch, &ask.format)
            }),
        }
    }
}
