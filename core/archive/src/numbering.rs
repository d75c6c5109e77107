//! Which API an id stands for. Ids move between formats and between builds of one format, and a
//! file does not say which table it used, so the table is found by the sizes of the records.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use crate::api::Shape;
use crate::tables::{self, COMMON, usual};
use crate::{Api, Error, EventFile, Kernel};

/// Enough to get past the thousands of fat binaries that a framework registers first.
const SAMPLE: usize = 20_000;

// What one kind of record adds to a table's score. Many APIs share a size, but only a launch parses
// as one to the last byte. A longer record may merely be of a later build.
const LAUNCH: i64 = 8;
const SIZE: i64 = 2;
const LONGER: i64 = -1;

static TABLES: LazyLock<Vec<Numbering>> = LazyLock::new(|| {
    tables::all().into_iter().map(|(name, apis)| Numbering::new(name, apis)).collect()
});

/// A table of API ids.
pub struct Numbering {
    name: &'static str,
    apis: Vec<&'static Api>,
}

/// Why a numbering is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The records fit it best.
    Detected,
    /// It is the usual one for the format, and no record speaks for or against it.
    Assumed,
    /// The user chose it.
    Forced,
}

impl Numbering {
    pub(crate) fn new(name: &'static str, apis: Vec<&'static Api>) -> Self {
        Self { name, apis }
    }

    /// The table of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        TABLES.iter().find(|table| table.name == name)
    }

    /// The name of every table, oldest first.
    pub fn names() -> Vec<&'static str> {
        tables::names().collect()
    }

    /// Such as `v4a` or `v8`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// `None` for an id that is not in the table.
    #[inline]
    pub fn api(&self, id: u16) -> Option<&'static Api> {
        self.apis.get(usize::from(id)).copied()
    }

    /// Its APIs, by id.
    pub fn apis(&self) -> &[&'static Api] {
        &self.apis
    }

    /// The table that fits the file's first records best. `None` if none fits. It leaves the file
    /// at its start.
    pub fn detect(file: &mut EventFile) -> Result<Option<(&'static Self, Basis)>, Error> {
        let Some(expected) = file.version().map(usual) else { return Ok(None) };
        let sample = sample(file)?;
        let best = TABLES.iter().max_by_key(|table| {
            let score: i64 = sample.iter().map(|seen| table.score(seen)).sum();
            (score, table.name == expected, table.name == COMMON)
        });
        Ok(best.and_then(|table| {
            let mut scores = sample.iter().map(|seen| table.score(seen));
            if scores.clone().sum::<i64>() > 0 {
                return Some((table, Basis::Detected));
            }
            (table.name == expected && scores.all(|score| score == 0))
                .then_some((table, Basis::Assumed))
        }))
    }

    fn score(&self, &Seen { id, size }: &Seen) -> i64 {
        let (shape, sizes) =
            self.api(id).map_or((Shape::Other, &[][..]), |api| (api.shape, api.sizes));
        match (size, shape) {
            (None, Shape::Launch | Shape::LaunchOrFixed) => LAUNCH,
            (None, _) => -LAUNCH,
            (Some(_), Shape::Launch) => -SIZE,
            (Some(_), _) if sizes.is_empty() => 0,
            (Some(size), _) if sizes.contains(&size) => SIZE,
            // From format 13, snapshots follow.
            (Some(size), Shape::LaunchGraph) if sizes.iter().all(|&known| size > known) => 0,
            (Some(size), _) if sizes.iter().any(|&known| size > known) => LONGER,
            (Some(_), _) => -SIZE,
        }
    }
}

impl fmt::Debug for Numbering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// A kind of record. Each counts once, so that one chatty API cannot outvote the rest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Seen {
    id: u16,
    /// `None` if it parses as a launch.
    size: Option<usize>,
}

fn sample(file: &mut EventFile) -> Result<BTreeSet<Seen>, Error> {
    let mut seen = BTreeSet::new();
    file.seek(EventFile::START);
    for _ in 0..SAMPLE {
        let Some(record) = file.next_record()? else { break };
        let is_launch = Kernel::parse(record.bytes).is_some_and(|kernel| kernel.is_whole());
        // An API with records of many sizes gets only a few votes.
        let same_id =
            Seen { id: record.id, size: None }..=Seen { id: record.id, size: Some(usize::MAX) };
        let kind = Seen { id: record.id, size: (!is_launch).then_some(record.bytes.len()) };
        if !seen.contains(&kind) && (is_launch || seen.range(same_id).count() < 3) {
            seen.insert(kind);
        }
    }
    file.seek(EventFile::START);
    Ok(seen)
}
