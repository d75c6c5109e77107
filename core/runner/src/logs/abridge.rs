//! Bounds the log of a replay, however long the replay is.
//!
//! The start passes straight through. What is kept of the rest waits in memory until the replay
//! ends, because only then is it known which lines are the last.

use std::collections::{HashMap, VecDeque};

use regex::bytes::{CaptureLocations, Regex};

/// Bytes at the start that are kept whole, unless the plan says.
const START: usize = 4 << 20;
/// The same where no line is routine, so that any line which is left out may be a fault.
const LONG_START: usize = 64 << 20;
/// A pattern that matches no line.
const NOTHING: &str = r"(?-u)^\b\B";
/// Bytes at the end that are kept, of routine lines and again of the others. They are counted
/// apart, so that a long dump after a fault does not push out the lines that led to the fault.
const END: usize = 1 << 20;
/// Bytes of the middle that are kept of the lines that are not routine.
const OTHERS: usize = 16 << 20;
/// Bytes of the middle for routine lines that precede another line, and again for closing lines.
const CONTEXT: usize = 2 << 20;
/// How many routine lines are kept before a line that is not routine.
const LINES_BEFORE: usize = 64;
/// How many distinct values of the group `latest`, or of `opens`, are remembered at least.
const KEYS: usize = 4096;
/// A longer line is not routine, and is handled in pieces. Kernel names reach several KiB.
const LONGEST_LINE: usize = 32 << 10;
/// A shorter line counts as this long, since it takes that much memory.
const LEAST_COST: usize = 64;

struct Line {
    /// Its position among the lines after the start.
    index: u64,
    bytes: Box<[u8]>,
}

impl Line {
    fn cost(&self) -> usize {
        self.bytes.len().max(LEAST_COST)
    }

    /// Without its line end, if it has one.
    fn text(&self) -> Option<&[u8]> {
        let text = self.bytes.strip_suffix(b"\n")?;
        Some(text.strip_suffix(b"\r").unwrap_or(text))
    }
}

/// The most recent lines of one kind.
#[derive(Default)]
struct Recent {
    lines: VecDeque<Line>,
    cost: usize,
}

impl Recent {
    fn push(&mut self, line: Line) {
        self.cost += line.cost();
        self.lines.push_back(line);
    }

    fn pop_excess(&mut self) -> Option<Line> {
        let line = self.lines.pop_front_if(|_| self.cost > END)?;
        self.cost -= line.cost();
        Some(line)
    }
}

/// The first lines of one kind, until their room is used up.
struct Earliest {
    lines: Vec<Line>,
    room: usize,
}

impl Earliest {
    fn within(room: usize) -> Self {
        Self { lines: Vec::new(), room }
    }

    /// Gives the line back if there is no room for it.
    fn push(&mut self, line: Line) -> Option<Line> {
        if self.room == 0 {
            return Some(line);
        }
        self.room = self.room.saturating_sub(line.cost());
        self.lines.push(line);
        None
    }
}

/// The latest line for each key.
#[derive(Default)]
struct Latest(HashMap<Box<[u8]>, Line>);

impl Latest {
    fn insert(&mut self, key: Box<[u8]>, line: Line) {
        self.0.insert(key, line);
        if self.0.len() > 2 * KEYS {
            let mut indices: Vec<_> = self.0.values().map(|line| line.index).collect();
            let (_, &mut oldest_kept, _) = indices.select_nth_unstable(KEYS);
            self.0.retain(|_, line| line.index >= oldest_kept);
        }
    }
}

/// What is left of a log after its start.
pub(crate) struct Remainder {
    pub bytes: Vec<u8>,
    /// How many of the lines that were left out were not routine.
    pub lost: u64,
}

/// Takes a replay's output, and gives the bytes of its log. See `Plan::routine`.
pub(crate) struct Abridger {
    routine: Regex,
    groups: CaptureLocations,
    /// None once the start has ended.
    start_room: Option<usize>,
    unfinished: Vec<u8>,
    count: u64,
    lost: u64,
    recent_routine: Recent,
    recent_others: Recent,
    others: Earliest,
    context: Earliest,
    /// The indices of recent routine lines that precede a line that is not routine.
    context_ranges: VecDeque<std::ops::Range<u64>>,
    closers: Earliest,
    latest: Latest,
    open: Latest,
}

impl Abridger {
    pub fn new(routine: Option<&str>, keep_whole: Option<u64>) -> Result<Self, regex::Error> {
        let usual = if routine.is_some() { START } else { LONG_START };
        let start = keep_whole.map_or(usual, |bytes| bytes.try_into().unwrap_or(usize::MAX));
        let routine = Regex::new(routine.unwrap_or(NOTHING))?;
        Ok(Self {
            groups: routine.capture_locations(),
            routine,
            start_room: Some(start),
            unfinished: Vec::new(),
            count: 0,
            lost: 0,
            recent_routine: Recent::default(),
            recent_others: Recent::default(),
            others: Earliest::within(OTHERS),
            context: Earliest::within(CONTEXT),
            context_ranges: VecDeque::new(),
            closers: Earliest::within(CONTEXT),
            latest: Latest::default(),
            open: Latest::default(),
        })
    }

    /// Returns the part of `chunk` that belongs to the start, and takes in the rest.
    pub fn feed<'a>(&mut self, chunk: &'a [u8]) -> &'a [u8] {
        let (start, mut rest) = chunk.split_at(self.length_of_start(chunk));
        while !rest.is_empty() {
            let most = rest.len().min(LONGEST_LINE - self.unfinished.len());
            let end = memchr::memchr(b'\n', &rest[..most]).map_or(most, |at| at + 1);
            self.unfinished.extend_from_slice(&rest[..end]);
            rest = &rest[end..];
            if self.unfinished.ends_with(b"\n") || self.unfinished.len() == LONGEST_LINE {
                self.end_line();
            }
        }
        start
    }

    /// The start ends with the line that reaches into its last `LONGEST_LINE` bytes.
    fn length_of_start(&mut self, chunk: &[u8]) -> usize {
        let Some(room) = self.start_room else { return 0 };
        let most = chunk.len().min(room);
        let least = room.saturating_sub(LONGEST_LINE).min(most);
        let line_end = memchr::memchr(b'\n', &chunk[least..most]).map(|at| least + at + 1);
        self.start_room = Some(room - most).filter(|&room| room > 0 && line_end.is_none());
        line_end.unwrap_or(most)
    }

    fn end_line(&mut self) {
        let line = Line { index: self.count, bytes: self.unfinished[..].into() };
        self.unfinished.clear();
        self.count += 1;
        if line.text().is_some_and(|text| self.routine.is_match(text)) {
            self.recent_routine.push(line);
            while let Some(old) = self.recent_routine.pop_excess() {
                self.retire(old);
            }
        } else {
            self.mark_context(line.index);
            self.recent_others.push(line);
            while let Some(old) = self.recent_others.pop_excess() {
                self.lost += u64::from(self.others.push(old).is_some());
            }
        }
    }

    /// The line at `index` may be a fault, and then the routine lines before it say where.
    fn mark_context(&mut self, index: u64) {
        let before = self.recent_routine.lines.iter().rev().take(LINES_BEFORE).next_back();
        let Some(first) = before.map(|line| line.index) else { return };
        match self.context_ranges.back_mut() {
            Some(last) if first <= last.end => last.end = index,
            _ => self.context_ranges.push_back(first..index),
        }
    }

    /// Drops a routine line that is no longer recent, unless there is a reason to keep it.
    fn retire(&mut self, line: Line) {
        while self.context_ranges.pop_front_if(|range| range.end <= line.index).is_some() {}
        let is_context =
            self.context_ranges.front().is_some_and(|range| range.contains(&line.index));
        let Some(line) = (if is_context { self.context.push(line) } else { Some(line) }) else {
            return;
        };
        match self.first_group(&line) {
            Some(("latest", key)) => self.latest.insert(key, line),
            Some(("opens", key)) => self.open.insert(key, line),
            // Its opener is in the log, and would look unfinished without it.
            Some(("closes", key)) if self.open.0.remove(&key).is_none() => {
                self.lost += u64::from(self.closers.push(line).is_some());
            }
            _ => {}
        }
    }

    fn first_group(&mut self, line: &Line) -> Option<(&'static str, Box<[u8]>)> {
        let text = self.routine.captures_read(&mut self.groups, line.text()?).and(line.text())?;
        self.routine.capture_names().enumerate().find_map(|(number, name)| {
            let (start, end) = self.groups.get(number)?;
            let name = ["latest", "opens", "closes"].into_iter().find(|it| name == Some(it))?;
            Some((name, text[start..end].into()))
        })
    }

    /// The lines that were kept, in their order, with a marker where the first one is missing.
    pub fn finish(&mut self) -> Remainder {
        if !self.unfinished.is_empty() {
            self.end_line();
        }
        let latest = [&mut self.latest, &mut self.open].into_iter().flat_map(|it| it.0.drain());
        let recent = [&mut self.recent_routine, &mut self.recent_others];
        let mut lines: Vec<_> = [&mut self.others, &mut self.context, &mut self.closers]
            .into_iter()
            .flat_map(|kept| kept.lines.drain(..))
            .chain(latest.map(|(_, line)| line))
            .chain(recent.into_iter().flat_map(|kept| kept.lines.drain(..)))
            .collect();
        lines.sort_unstable_by_key(|line| line.index);

        let routine = self.count - lines.len() as u64 - self.lost;
        let mut marker = Some(format!(
            "[hrr-pipe] abridged: from here on, {routine} routine lines and {} other lines are \
             left out\n",
            self.lost
        ));
        let (mut bytes, mut next) = (Vec::new(), 0);
        for line in lines {
            if line.index != next {
                if bytes.last().is_some_and(|&last| last != b'\n') {
                    bytes.push(b'\n');
                }
                bytes.extend(marker.take().unwrap_or_default().bytes());
            }
            bytes.extend_from_slice(&line.bytes);
            next = line.index + 1;
        }
        Remainder { bytes, lost: self.lost }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROUTINE: &str = r"^(?:step [0-9 ]+|map (?<latest>[a-z0-9]+) [0-9]+|begin (?<opens>[0-9]+)|end (?<closes>[0-9]+))$";

    /// Routine lines that fill this many bytes.
    fn steps(bytes: usize) -> String {
        format!("step {}\n", "0".repeat(994)).repeat(bytes.div_ceil(1000))
    }

    fn abridge(output: &str, chunk: usize) -> (String, u64) {
        let (mut abridger, mut log) = (Abridger::new(Some(ROUTINE), None).unwrap(), Vec::new());
        output.as_bytes().chunks(chunk).for_each(|chunk| log.extend(abridger.feed(chunk)));
        let Remainder { bytes, lost } = abridger.finish();
        (String::from_utf8([log, bytes].concat()).unwrap(), lost)
    }

    /// The lines of the log that are not steps, when `middle` is far from both ends.
    fn kept(start: &str, middle: &str) -> Vec<String> {
        let output = [start, &steps(START), middle, &steps(2 * END)].concat();
        let (log, lost) = abridge(&output, 1 << 16);
        assert!(lost == 0 && log.len() < output.len());
        let is_told = |line: &&str| !line.starts_with("step 0") && !line.starts_with("[hrr-pipe]");
        log.lines().filter(is_told).map(str::to_owned).collect()
    }

    #[test]
    fn a_log_that_fits_is_kept_byte_for_byte() {
        let output =
            [&steps(START + END / 2), "odd\r\n", &"#".repeat(3 * LONGEST_LINE), "\nno end"]
                .concat();
        assert!(abridge(&output, 777) == (output, 0));
    }

    #[test]
    fn the_marker_counts_what_is_missing_however_the_output_is_cut() {
        let output = steps(START + 2 * END);
        let (log, _) = abridge(&output, 1 << 16);
        let missing = output.lines().count() - (log.lines().count() - 1);
        assert!(log.contains(&format!("from here on, {missing} routine lines and 0 other lines")));
        assert!(log.len() < START + END + 100 && log == abridge(&output, 333).0);
    }

    #[test]
    fn a_pair_is_dropped_only_as_a_whole() {
        let middle = "begin 2\nbegin 3\nend 1\nend 2\n";
        assert_eq!(kept("begin 1\n", middle), ["begin 1", "begin 3", "end 1"]);
    }

    #[test]
    fn the_latest_line_of_each_key_stays() {
        assert_eq!(kept("", "map a 1\nmap b 2\nmap a 3\n"), ["map b 2", "map a 3"]);
        let many: String = (0..3 * KEYS).map(|key| format!("map {key} 0\n")).collect();
        let survivors = kept("", &many);
        assert!((KEYS..=2 * KEYS).contains(&survivors.len()));
        assert!(many.ends_with(&(survivors.join("\n") + "\n")));
    }

    #[test]
    fn another_line_stays_with_the_lines_before_it() {
        let middle = ["step 1\n", &steps(1000 * LINES_BEFORE), "begin 2\nfault\nend 2\n"].concat();
        assert_eq!(kept("", &middle), ["begin 2", "fault", "end 2"]);
    }

    #[test]
    fn a_flood_meets_the_cap_with_no_pattern_too() {
        let mut abridger = Abridger::new(None, Some(1 << 20)).unwrap();
        let output = ["first\n", &steps(OTHERS + 4 * END), "last\n"].concat();
        assert!(abridger.feed(output.as_bytes()).starts_with(b"first\n"));
        let Remainder { bytes, lost } = abridger.finish();
        assert!(lost > 0 && bytes.len() < OTHERS + 2 * END && bytes.ends_with(b"last\n"));
    }

    #[test]
    fn a_flood_meets_the_cap_and_spares_the_last_routine_lines() {
        let flood = "#".repeat(OTHERS + 3 * END);
        let output = [&steps(START + 2 * END), "step 7\nfault\n", &flood, "\nlast\n"].concat();
        let (log, lost) = abridge(&output, 1 << 16);
        assert!(lost > 0 && log.len() < START + OTHERS + 3 * END);
        assert!(log.contains("step 7\nfault\n") && log.ends_with("#\nlast\n"));
    }
}
