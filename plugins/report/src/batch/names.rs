//! Shortens kernels' names so that they can still be told apart.

use std::collections::{BTreeSet, HashMap};

use hrr_pipe_sdk::{digest, text};

/// How many characters before a difference are shown with it.
const LEAD: usize = 8;
const DIGEST: usize = 6;

/// The short form of each name of a report.
pub struct ShortNames<'a>(HashMap<&'a str, String>);

impl<'a> ShortNames<'a> {
    pub fn new(names: impl Iterator<Item = &'a str>, limit: usize) -> Self {
        let sorted = Vec::from_iter(BTreeSet::from_iter(names));
        let shared =
            |a: &str, b: &str| a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
        let short: Vec<_> = (0..sorted.len())
            .map(|at| {
                let neighbours =
                    [at.wrapping_sub(1), at + 1].into_iter().filter_map(|it| sorted.get(it));
                let difference = neighbours.map(|other| shared(sorted[at], other)).max();
                shorten(sorted[at], difference.unwrap_or(0), limit)
            })
            .collect();
        let mut uses = HashMap::<_, u32>::new();
        short.iter().for_each(|name| *uses.entry(name).or_default() += 1);
        // Names that differ in several places need more than one window.
        let unique = |(name, short): (&'a str, &String)| match uses.get(short) {
            Some(2..) => (name, format!("{short} #{}", &digest([name])[..DIGEST])),
            _ => (name, short.clone()),
        };
        Self(sorted.iter().copied().zip(&short).map(unique).collect())
    }

    pub fn of<'b>(&'b self, name: &'b str) -> &'b str {
        self.0.get(name).map_or(name, String::as_str)
    }
}

/// The start of the name, and the part at `difference` if the start does not reach it.
fn shorten(name: &str, difference: usize, limit: usize) -> String {
    let length = name.chars().count();
    if length <= limit || difference + LEAD < limit {
        return text::clip(name, limit);
    }
    let from = (difference - LEAD).min(length - limit / 2);
    let rest: String = name.chars().skip(from).collect();
    text::clip(name, limit / 2) + &text::clip(&rest, limit / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_show_where_they_differ() {
        let filler = "x".repeat(100);
        let name =
            |first, second| format!("reduce<{filler}, {first}, {filler}, {second}, {filler}>");
        let names = [("half", "Sum"), ("half", "Max"), ("float", "Sum"), ("float", "Max")]
            .map(|(a, b)| name(a, b));
        let pair = ShortNames::new(names[..2].iter().map(String::as_str), 48);
        assert!(pair.of(&names[0]).starts_with("reduce<") && pair.of(&names[0]).contains("Sum"));
        assert!(pair.of(&names[1]).contains("Max") && pair.of(&names[1]).chars().count() <= 48);
        let all = ShortNames::new(names.iter().map(String::as_str), 48);
        assert_eq!(BTreeSet::from_iter(names.iter().map(|name| all.of(name))).len(), 4);
    }
}
