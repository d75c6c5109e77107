//! Prints hrr-pipe's CPU time as a ratio to `wc -l` on the same bytes, its peak memory, and how
//! both grow from an input a tenth as large.
//!
//! `cargo bench --bench speed -- [WORD] [SCALE]` runs the rows whose name holds the word, with the
//! inputs SCALE times as large. It makes its own inputs, one at a time, under `TMPDIR`.

#![allow(clippy::unwrap_used, reason = "a benchmark that cannot run should stop")]

mod inputs;
mod measure;

use std::path::{Path, PathBuf};
use std::process::Command;

use hrr_pipe_doubles::Process;

use crate::measure::{Cost, Figures, ROUNDS, cost, in_turns, median};

const MB: u64 = 1_000_000;

struct Bench {
    only: String,
    scale: u64,
}

fn main() {
    let (numbers, words): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .partition(|arg| arg.parse::<u64>().is_ok());
    let bench =
        Bench { only: words.join(" "), scale: numbers.first().map_or(1, |n| n.parse().unwrap()) };
    let title = format!("At scale {}", bench.scale);
    println!("{title:56}   CPU, s    ratio  peak, MiB | from a tenth: time  peak, MiB");

    let fault_lines = MB * inputs::FAULT.len() as u64;
    bench.log("analyze: 200 MB traced log", 200 * MB, inputs::traced);
    bench.log("analyze: 200 MB verbose log", 200 * MB, inputs::verbose);
    bench.log("analyze: 200 MB runtime trace", 200 * MB, |n| inputs::runtime_trace(n, ""));
    bench.log("analyze: the same from 8 ranks, with times", 200 * MB, inputs::merged_traces);
    bench.ranks("job: 16,384 ranks in one log", 1);
    bench.ranks("job: 16,384 ranks, a log each", 16_384);
    bench.log("analyze: one 100 MB line of progress bars", 100 * MB, inputs::progress_bar);
    bench.log("analyze: a million fault lines", fault_lines, |_| inputs::FAULT.to_owned());
    bench.site_log("analyze: 200 MB log, with a site's own grammar", 200 * MB);
    bench.archive("inspect: 10 million events", "inspect", 10 * MB, inputs::inference);
    bench.runs("10 million events", 10 * MB, inputs::inference);
    bench.runs("a million live allocations", MB, inputs::live_allocations);
    bench.runs("a million allocate-and-free pairs", MB, inputs::freed_allocations);
    bench.runs("one address reused a million times", MB, inputs::reused_address);
    bench.runs("100,000 distinct kernels", 100_000, inputs::distinct_kernels);
    bench.runs("100,000 streams in a chain", 100_000, inputs::chained_streams);
    bench.runs("a graph launched a million times", MB, inputs::graph_launches);
    let slice = "shrink default.toml --no-replay --workload-log input.log --out small";
    bench.archive("shrink: a slice of 10 million events", slice, 10 * MB, inputs::inference);
    for launches in [200, 2000, 20_000] {
        bench.replays(&format!("shrink: 3 of {launches} launches"), launches, false);
        bench.replays(&format!("shrink: the same by a global, {launches}"), launches, true);
    }
    bench.start_up("analyze: 2 KB log, against a bare Python");
    bench.plugin("plugin: a classifier adds to a 2 KB log", 2000, "classify");
    bench.plugin("plugin: a parser adds to a 200 MB log", 200 * MB, "parse");
    bench.batch("batch: 1,000 small archives", 1000, inputs::small_job);
    bench.batch("batch: 10,000 small archives", 10_000, inputs::small_job);
    bench.batch("batch: 1,000 realistic findings", 1000, inputs::crashed_job);
    bench.batch("batch: 10,000 realistic findings", 10_000, inputs::crashed_job);
}

impl Bench {
    fn folder(&self, row: &str) -> Option<tempfile::TempDir> {
        row.contains(&self.only).then(|| tempfile::tempdir().unwrap())
    }

    /// Measures a row on a tenth of its size, and then on all of it. `write` makes an input of a
    /// size in a folder, and returns the arguments for it and the file that holds its bulk.
    fn growth(&self, row: &str, size: u64, write: impl Fn(&Path, u64) -> (String, PathBuf)) {
        let measure = |size| {
            let folder = self.folder(row)?;
            let (words, bulk) = write(folder.path(), size);
            let mut ours = hrr_pipe(folder.path(), &words);
            Some(Figures::of(&mut ours, Command::new("wc").arg("-l").arg(bulk)))
        };
        let size = size * self.scale;
        if let (Some(tenth), Some(whole)) = (measure(size / 10), measure(size)) {
            let growth = whole.cpu_seconds / tenth.cpu_seconds;
            println!("{row:56} {whole} | {growth:17.1}x {:10.0}", tenth.peak_mib);
        }
    }

    fn log(&self, row: &str, bytes: u64, piece: fn(u64) -> String) {
        self.growth(row, bytes, |folder, bytes| {
            ("analyze --log input.log".to_owned(), inputs::log(folder, bytes, piece))
        });
    }

    fn ranks(&self, row: &str, logs: u64) {
        self.growth(row, 16_384, |folder, ranks| {
            ("logs".to_owned(), inputs::job(folder, ranks, logs))
        });
    }

    fn site_log(&self, row: &str, bytes: u64) {
        self.growth(row, bytes, |folder, bytes| {
            std::fs::write(folder.join("site.toml"), inputs::SITE_PIPELINE).unwrap();
            let words = "analyze --pipeline site.toml --log input.log".to_owned();
            (words, inputs::log(folder, bytes, inputs::site_lines))
        });
    }

    fn archive(&self, row: &str, words: &str, count: u64, work: fn(&mut Process, u64)) {
        self.growth(row, count, |folder, count| {
            inputs::log(folder, 0, inputs::traced);
            let process = inputs::archive(folder, |process| work(process, count));
            (format!("{words} input.hrr"), process.join("events.bin"))
        });
    }

    /// Without and with a fault in the first allocation.
    fn runs(&self, shape: &str, count: u64, work: fn(&mut Process, u64)) {
        let words = "run default.toml --no-replay";
        self.archive(&format!("run: {shape}"), words, count, work);
        let words = format!("{words} --workload-log input.log");
        self.archive(&format!("run with an address: {shape}"), &words, count, work);
    }

    fn start_up(&self, row: &str) {
        let Some(folder) = self.folder(row) else { return };
        // `python3` may be a version manager's shell script, which would flatter us.
        let Ok(found) =
            Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output()
        else {
            return println!("{row:56} needs python3");
        };
        let log = inputs::log(folder.path(), 2000, inputs::traced);
        let mut python = Command::new(String::from_utf8(found.stdout).unwrap().trim());
        let mut ours = hrr_pipe(folder.path(), "analyze --log");
        println!("{row:56} {}", Figures::of(ours.arg(log), python.args(["-IS", "-c", "pass"])));
    }

    /// One run, since a second would find its work done.
    fn batch(&self, row: &str, count: u64, job: fn(&Path, u64)) {
        let Some(folder) = self.folder(row) else { return };
        for number in 0..count * self.scale {
            job(&folder.path().join(format!("night/{number}")), number);
        }
        let words = "batch default.toml night --out out --logs *.log --no-replay --format json";
        let Cost { cpu_seconds, wall_seconds, peak_mib } =
            cost(&mut hrr_pipe(folder.path(), words));
        println!(
            "{row:56} {cpu_seconds:8.3} {:>8} {peak_mib:10.0}  ({wall_seconds:.1} s of wall time)",
            ""
        );
    }

    /// How many replays a search takes, with the stand-in for playback.
    fn replays(&self, row: &str, launches: u64, by_global: bool) {
        let Some(folder) = self.folder(row) else { return };
        let folder = folder.path();
        inputs::archive(folder, |process| inputs::three_that_matter(process, launches, by_global));
        std::fs::write(folder.join("no-gpu.toml"), inputs::PIPELINE_WITHOUT_GPU).unwrap();
        let mut shrink = hrr_pipe(folder, "shrink no-gpu.toml input.hrr --out small --format json");
        shrink.env("HRR_PLAYBACK", stand_in()).env("STAND_IN_RECORDS", folder.join("records"));
        let report: serde_json::Value =
            serde_json::from_slice(&shrink.output().unwrap().stdout).unwrap();
        println!("{row:56} {} replays leave {}", report["replays"], report["after"]["launches"]);
    }

    /// The wall time that one more stage, from a library, adds to a run.
    fn plugin(&self, row: &str, bytes: u64, role: &str) {
        let Some(folder) = self.folder(row) else { return };
        let folder = folder.path();
        inputs::log(folder, bytes * self.scale, inputs::traced);
        std::fs::copy(site_plugin(), folder.join("site.so")).unwrap();
        let pipeline = format!(
            "extends = 'offline.toml'\nplugin-dirs = ['.']\n[[stage]]\nid = 'site'\nuse = 'site/{role}'\n"
        );
        std::fs::write(folder.join("site.toml"), pipeline).unwrap();
        let [mut with, mut without] = ["site", "offline"]
            .map(|name| hrr_pipe(folder, &format!("run {name}.toml --log input.log")));
        let pairs = in_turns(&mut with, &mut without, 3 * ROUNDS);
        let added =
            median(pairs.iter().map(|(with, without)| with.wall_seconds - without.wall_seconds));
        println!("{row:56} {:.1} ms of wall time", added * 1000.0);
    }
}

fn hrr_pipe(folder: &Path, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hrr-pipe"));
    command
        .args(words.split(' '))
        .current_dir(folder)
        .env_clear()
        .env("HRR_TRIAGE_WORKDIR", folder.join("work"));
    command
}

fn site_plugin() -> PathBuf {
    built(&["--package", "hrr-pipe-test-site"], "libhrr_pipe_test_site.so")
}

fn stand_in() -> PathBuf {
    built(&["--package", "hrr-pipe-doubles", "--example", "playback"], "examples/playback")
}

fn built(target: &[&str], file: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--release"]).args(target);
    assert!(cargo.current_dir(env!("CARGO_MANIFEST_DIR")).status().unwrap().success());
    Path::new(env!("CARGO_BIN_EXE_hrr-pipe")).with_file_name(file)
}
