//! Which of several failures came first, as far as their times can be compared.

use std::collections::BTreeMap;

use hrr_pipe_analysis::labels::{CLOCK, HOST, TIME};

use super::failure::Failure;

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// Those that no other is known to precede.
pub(super) fn earliest<'a, 'b>(mut failures: Vec<&'b Failure<'a>>) -> Vec<&'b Failure<'a>> {
    // A monotonic clock means nothing on another host.
    keep_least(&mut failures, |it| Some((it.label(HOST)?, it.label(CLOCK)?.parse::<u64>().ok()?)));
    keep_least(&mut failures, |it| instant(it.label(TIME)?));
    // Merged lines are only roughly in order, so this comes last.
    keep_least(&mut failures, |it| Some((&it.fact.source, it.fact.line)));
    failures
}

/// `measure` gives a scale and a value on it. Of those on one scale, only the least stay.
fn keep_least<'a, 'b, Scale: Ord, Value: Ord>(
    failures: &mut Vec<&'b Failure<'a>>,
    measure: impl Fn(&'b Failure<'a>) -> Option<(Scale, Value)>,
) {
    let mut measured: Vec<_> = failures.iter().filter_map(|it| measure(it)).collect();
    measured.sort_by(|a, b| b.cmp(a));
    let least: BTreeMap<_, _> = measured.into_iter().collect();
    failures
        .retain(|it| measure(it).is_none_or(|(scale, value)| least.get(&scale) == Some(&value)));
}

/// Times of two forms may be of two zones.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Form<'a> {
    numbers: usize,
    names_month: bool,
    zone: &'a str,
}

/// A time's form, and its numbers from the largest unit down.
fn instant(text: &str) -> Option<(Form<'_>, Vec<u64>)> {
    let (start, rest) = text.split_at_checked(text.find(':')? + ":MM:SS".len())?;
    let rest = rest.trim_start_matches(['.', ',']);
    let zone = rest.trim_start_matches(|it: char| it.is_ascii_digit());
    let fraction = rest.strip_suffix(zone)?;
    let month = MONTHS.iter().position(|name| start.starts_with(name)).map(|at| at as u64);
    let numbers = start.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse().ok());
    let nanoseconds = format!("{fraction:0<9.9}").parse().ok();
    let numbers: Vec<_> = month.into_iter().chain(numbers).chain(nanoseconds).collect();
    Some((Form { numbers: numbers.len(), names_month: month.is_some(), zone }, numbers))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_of_one_form_are_ordered_and_others_are_not_compared() {
        for (earlier, later) in [
            ("Nov 30 23:59:59", "Dec  1 00:00:00"),
            ("2026-12-25 16:04:40,69", "2026-12-25 16:04:40,701"),
            ("E602 11:17:52.4", "W1225 01:00:00.1"),
        ] {
            let [earlier, later] = [earlier, later].map(|text| instant(text).unwrap());
            assert!(earlier.0 == later.0 && earlier.1 < later.1);
        }
        let zones = ["2026-12-25T15:00:00Z", "2026-12-25T15:00:00+02:00"];
        assert_ne!(instant(zones[0]).unwrap().0, instant(zones[1]).unwrap().0);
    }
}
