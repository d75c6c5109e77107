//! Synthetic logs and archives of any size. Each is written as a stream, because a child's peak
//! memory starts at its parent's.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use hrr_pipe_doubles::{Archive, Arg, End, Kernel, Process};

pub const FAULT: &str = "Memory access fault by GPU node-2 (Agent handle: 0x5500) on address 0x7f2040200000. Reason: Unknown.\n";

const KERNELS: [&str; 3] = [
    "_ZN4acme15rms_norm_kernelIN3c108BFloat16ELi8ELi3EEEvPT_PKS3_lllllS6_fii",
    "_ZN4acme23rotary_embedding_kernelIN3c108BFloat16ELb1EEEvPKlPT_S6_PKS5_illliii",
    "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_11FillFunctorIfEESt5arrayIPcLm1EEEEviT0_T1_",
];

/// About `bytes` of `piece(0)`, `piece(1)` and so on, and then a fault.
pub fn log(folder: &Path, bytes: u64, piece: fn(u64) -> String) -> PathBuf {
    let path = folder.join("input.log");
    let (mut out, mut written) = (BufWriter::new(File::create(&path).unwrap()), 0);
    for text in (0..).map(piece) {
        if written >= bytes {
            break;
        }
        out.write_all(text.as_bytes()).unwrap();
        written += text.len() as u64;
    }
    out.write_all(FAULT.as_bytes()).unwrap();
    path
}

pub fn traced(n: u64) -> String {
    let (place, name) = (format!("seq={} kernel={}", n * 13 + 12, n + 1), KERNELS[n as usize % 3]);
    format!(
        "[HRR launch] {place} launch=MOD grid=[64,1,1] block=[256,1,1] shared=0 args=4 snapshots=0 name=\"{name}\"\n\
         [HRR sync begin] {place} name=\"{name}\"\n[HRR sync done] {place} status=success\n"
    )
}

pub fn verbose(n: u64) -> String {
    let api = |at| {
        ["hipGetDevice", "hipSetDevice", "hipModuleLaunchKernel"]
            [if at == 12 { 2 } else { at as usize % 2 }]
    };
    (0..13)
        .map(|at| format!("[HRR] Event {}: {}\n", n * 13 + at, api(at)))
        .chain((0..3).map(|at| {
            let offset = (n % 100 * 3 + at) << 21;
            format!(
                "[HRR]   arg[{at}]: ptr {:#x} -> {:#x}\n",
                0x7f << 40 | offset,
                0x7e << 40 | offset
            )
        }))
        .chain([traced(n)])
        .collect()
}

pub fn progress_bar(n: u64) -> String {
    format!("\x1b[32m {0}%|#####     | {0}/100 [00:10<00:14]\x1b[0m", n % 100)
}

/// Adds a grammar for [`site_lines`] to the built-in ones. It names no literal.
pub const SITE_PIPELINE: &str = r"
extends = 'offline.toml'
[[stage]]
id = 'parse'
with.inline = '''
[[rule]]
fact = 'step'
pattern = 'acme: training step (?P<step>\d+) loss=(?P<loss>\S+)'
keep = { last-before-fault = 8 }
[[rule]]
fact = 'collective'
pattern = 'acme: entering collective \d+ over (?P<ranks>\d+)'
opens = 'collective'
[[rule]]
pattern = 'acme: leaving collective '
closes = 'collective'
[[rule]]
fact = 'workspace_overrun'
pattern = 'acme: workspace of (?P<bytes>\d+) bytes overrun'
'''";

pub fn site_lines(n: u64) -> String {
    let stamp = format!("2025-01-01 00:{:02}:{:02}.{:03} INFO rank0", n / 60 % 60, n % 60, n % 997);
    format!(
        "{stamp} acme: training step {n} loss=0.{n} lr=3e-4 tokens=524288 grad_norm=1.{n}\n\
         {stamp} acme: entering collective {n} over 8 ranks, all_reduce of 67108864 bytes\n\
         {stamp} acme: leaving collective {n} after 412 us\n"
    )
}

/// A process that crashed after `work`.
pub fn archive(folder: &Path, work: impl FnOnce(&mut Process)) -> PathBuf {
    let mut process = Archive::new(folder.join("input.hrr"), 8).process(1);
    work(&mut process);
    process.finish(End::Crashed)
}

/// About `events` events in the proportions of an inference run: one in 14 is a launch, and most of
/// the rest ask for or set the device.
pub fn inference(process: &mut Process, events: u64) {
    let stream = process.stream();
    let segments: Vec<_> = (0..100).map(|_| process.malloc(20 << 20)).collect();
    for n in 0..events / 14 {
        let tensor = |k: u64| segments[((n * 31 + k * 7) % 100) as usize] + 512 * (n % 4096);
        for at in 0..12 {
            if at % 3 == 0 {
                process.set_device(0)
            } else {
                process.get_device()
            };
        }
        if n % 32 == 0 {
            process.sync_stream(stream)
        } else {
            process.get_device()
        };
        let args = (0..4).map(|k| Arg::pointer(tensor(k))).chain((0..5).map(Arg::int));
        process.launch(Kernel::new(KERNELS[n as usize % 3]).on(stream).args(args));
    }
}

pub fn small_job(folder: &Path, _: u64) {
    archive(folder, |process| inference(process, 100));
}

/// A capture and the log of its fault, with work in flight on 8 streams. Each kernel has 40
/// arguments and a name of 300 characters. A night has 50 such bugs.
pub fn crashed_job(folder: &Path, number: u64) {
    let name =
        |stream: u64| format!("fused_{}_{stream}_{:x<300}", number % 50, "")[..300].to_owned();
    let mut address = 0;
    archive(folder, |process| {
        let buffers: Vec<_> = (0..40).map(|_| process.malloc(1 << 20)).collect();
        for kernel in (0..8).map(name) {
            let (stream, args) = (process.stream(), buffers.iter().copied().map(Arg::pointer));
            process.launch(Kernel::new(&kernel).on(stream).args(args));
        }
        address = buffers[39] + (1 << 20);
    });
    let (host, kernel) = (number % 64, name(0));
    let log = format!(
        ":0:rocdevice.cpp :3587: 1 us: Memory Fault Error [host: n{host}, GPU index: 3, faulting addr: {address:#x}, kernel: {kernel}]\n"
    );
    std::fs::write(folder.join("job.log"), log).unwrap();
}

pub fn live_allocations(process: &mut Process, count: u64) {
    let last = (0..count).map(|_| process.malloc(4096)).last();
    process.launch(Kernel::new("k").args(last.map(Arg::pointer)));
}

pub fn freed_allocations(process: &mut Process, count: u64) {
    for _ in 0..count {
        let buffer = process.malloc(4096);
        process.free(buffer, None);
    }
    process.launch("k");
}

/// Nothing waits for the launches, so each is a suspect, and each life of the address a reading.
pub fn reused_address(process: &mut Process, count: u64) {
    let (stream, buffer) = (process.stream(), process.malloc(4096));
    for _ in 0..count {
        process.launch(Kernel::new("k").on(stream).args([Arg::pointer(buffer)]));
        process.free(buffer, Some(stream));
        process.malloc_at(buffer, 4096, Some(stream));
    }
}

/// Each stream waits for the one before it.
pub fn chained_streams(process: &mut Process, count: u64) {
    let (mut stream, buffer) = (process.stream(), process.malloc(4096));
    for _ in 0..count {
        let event = process.record_event(stream);
        stream = process.stream();
        process.wait_event(stream, event);
        process.launch(Kernel::new("k").on(stream).args([Arg::pointer(buffer)]));
    }
    process.free(buffer, Some(stream));
}

pub fn distinct_kernels(process: &mut Process, count: u64) {
    for n in 0..count {
        process.launch(format!("triton_poi_fused_add_{n}").as_str());
    }
}

pub fn graph_launches(process: &mut Process, count: u64) {
    let (stream, buffer) = (process.stream(), process.malloc(1 << 20));
    let graph = process.graph(stream, |process| {
        for _ in 0..100 {
            process.launch(Kernel::new("captured").on(stream).args([Arg::pointer(buffer)]));
        }
    });
    for _ in 0..count {
        process.launch_graph(graph, stream);
    }
}

/// One serialised launch as `AMD_LOG_LEVEL=4` prints it, and now and then a buffer's whole life.
pub fn runtime_trace(number: u64, prefix: &str) -> String {
    let buffer = 0x7f30_0000_0000 + (number % 64) * (4 << 20);
    let mut messages = vec![
        "\x1b[32m hipLaunchKernel ( 0x55eb80575d88, {8,1,1}, {64,1,1}, 0x7ffe2ad34fe0, 0, stream:<null> ) \x1b[0m".to_owned(),
        format!("Arg0:   = ptr:{buffer:#x} "),
        format!("Arg1:   = ptr:{:#x} ", buffer + 4096),
        format!("Arg2:   = val:{number:#x} (size:0x4)"),
        format!("ShaderName : void scale_rows<{}>(float*, float const*, int)", number % 20),
        "Host wait on completion_signal=0x7f38315fee00".to_owned(),
        "hipLaunchKernel: Returned hipSuccess : : duration: 41 us".to_owned(),
    ];
    if number.is_multiple_of(100) {
        messages.insert(0, "\x1b[32m hipMalloc ( 0x7ffd8e6f94d0, 4194304 ) \x1b[0m".to_owned());
        messages.insert(1, format!("hipMalloc: Returned hipSuccess : {buffer:#x}"));
        messages.push(format!("\x1b[32m hipFree ( {buffer:#x} ) \x1b[0m"));
        messages.push("hipFree: Returned hipSuccess : ".to_owned());
    }
    let header = format!(":3:hip_module.cpp           :909 : {} us:", 3_208_254_027 + number);
    messages
        .iter()
        .map(|text| format!("{prefix}{header} [pid:17598 tid: 0x751f1] {text}\n"))
        .collect()
}

pub fn merged_traces(number: u64) -> String {
    runtime_trace(number, &format!("2026-12-25T15:00:00.{:09}Z {}: ", number, number % 8))
}

/// A job whose last rank faults while the others time out, in the folder `logs`. Returns a file that
/// holds all its lines.
pub fn job(folder: &Path, ranks: u64, logs: u64) -> PathBuf {
    let mut texts = vec![String::new(); logs.min(ranks) as usize];
    for (rank, log) in (0..ranks).zip((0..texts.len()).cycle()) {
        let timeout = "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)\n";
        let end = if rank + 1 == ranks { FAULT } else { timeout };
        texts[log] += &format!("[rank{rank}]: step 1 loss 2.95\n[rank{rank}]: {end}");
    }
    std::fs::create_dir(folder.join("logs")).unwrap();
    for (number, text) in texts.iter().enumerate() {
        std::fs::write(folder.join(format!("logs/{number}.log")), text).unwrap();
    }
    std::fs::write(folder.join("all.log"), texts.concat()).unwrap();
    folder.join("all.log")
}

/// Replays with no selector, and so on any machine.
pub const PIPELINE_WITHOUT_GPU: &str = "extends = 'offline.toml'
[[stage]]\nid = 'discover'\nuse = 'hrr/discover'
[[stage]]\nid = 'replay'\nuse = 'hrr/replay'\n";

/// For the stand-in of playback: three launches raise an index, and the last one overruns with it.
/// If they do so through a global, no argument tells them from the other launches of their kernel.
pub fn three_that_matter(process: &mut Process, launches: u64, by_global: bool) {
    let [table, index, other] = [1 << 20, 64, 64].map(|size| process.malloc(size));
    for n in 1..launches {
        let matters = [launches / 7, launches / 3, launches * 4 / 5].contains(&n);
        let buffer = match (matters, by_global) {
            (false, _) => other,
            (true, false) => index,
            (true, true) => 0,
        };
        process.launch(Kernel::new("counts").args([Arg::pointer(buffer), Arg::int(n as i32)]));
    }
    process.launch(Kernel::new("indexes").args([table, index].map(Arg::pointer)));
}
