//! Every table of API ids, derived from one list of names.
//!
//! `apis.txt` is the order of format 16, in three paragraphs: the runtime APIs whose ids have not
//! moved since format 5, those appended since, and the compiler APIs, which always come last.

use std::ops::Range;
use std::sync::LazyLock;

use crate::api::Api;

/// The table of only those ids that all formats from 5 on share.
pub(crate) const COMMON: &str = "common";
const COMMON_IDS: usize = 544;
const COMPILER_IDS: Range<usize> = 558..567;

/// From format 5: each table, and how many runtime APIs it has.
const APPENDED: [(&str, usize); 9] = [
    ("v5", 544),
    ("v6_v7", 545),
    ("v8", 547),
    ("v9_v10", 548),
    ("v11", 549),
    ("v12_v13", 550),
    ("v14", 553),
    ("v15", 557),
    ("v16", 558),
];

/// The last order of format 4, as runs of `apis.txt`.
#[rustfmt::skip]
const OLD_ORDER: &[Range<usize>] = &[
    558..567, 0..47, 542..543, 47..203, 543..544, 203..228, 494..495, 228..252, 493..494, 517..518,
    537..541, 252..304, 477..478, 304..312, 468..473, 312..317, 505..506, 317..320, 519..520,
    518..519, 320..334, 501..502, 334..343, 495..496, 343..353, 463..464, 353..387, 390..427,
    387..390, 427..445, 452..455, 445..452, 455..463, 464..468, 473..477, 478..484, 485..486,
    484..485, 486..493, 496..501, 535..537, 502..505, 506..507, 508..511, 514..517, 507..508,
    511..514, 520..535, 541..542,
];

/// Before format 5, newest first: each table, and the runs of `apis.txt` that it lacks besides
/// those that the newer ones lack.
const INSERTED: [(&str, &[Range<usize>]); 5] = [
    ("v4c", &[]),
    ("v4b", &[one(543)]),
    ("v4a", &[one(542)]),
    ("v3b", &[537..541, one(541)]),
    ("v3a", &[520..535, 535..537]),
];

const fn one(position: usize) -> Range<usize> {
    position..position + 1
}

static APIS: LazyLock<Vec<Api>> = LazyLock::new(|| names_of_apis().map(Api::named).collect());

pub(crate) fn names_of_apis() -> impl Iterator<Item = &'static str> {
    include_str!("apis.txt").split_whitespace()
}

/// Each table's name and its APIs by id, oldest first.
pub(crate) fn all() -> Vec<(&'static str, Vec<&'static Api>)> {
    let mut tables = Vec::new();
    let mut old: Vec<usize> = OLD_ORDER.iter().cloned().flatten().collect();
    for (name, lacking) in INSERTED {
        old.retain(|position| !lacking.iter().any(|run| run.contains(position)));
        tables.insert(0, table(name, old.iter().copied()));
    }
    tables.extend(APPENDED.map(|(name, runtime)| table(name, (0..runtime).chain(COMPILER_IDS))));
    tables.push(table(COMMON, 0..COMMON_IDS));
    tables
}

/// Those of [`all`], which every command line lists, without the cost of building them.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    let old = INSERTED.iter().rev().map(|&(name, _)| name);
    old.chain(APPENDED.map(|(name, _)| name)).chain([COMMON])
}

fn table(
    name: &'static str,
    positions: impl Iterator<Item = usize>,
) -> (&'static str, Vec<&'static Api>) {
    (name, positions.filter_map(|position| APIS.get(position)).collect())
}

/// The table that a format's own builds usually have.
pub(crate) fn usual(version: u16) -> &'static str {
    match version {
        ..=3 => "v3b",
        4 => "v4a",
        5 => "v5",
        6 | 7 => "v6_v7",
        8 => "v8",
        9 | 10 => "v9_v10",
        11 => "v11",
        12 | 13 => "v12_v13",
        14 => "v14",
        15 => "v15",
        16 => "v16",
        _ => COMMON,
    }
}
