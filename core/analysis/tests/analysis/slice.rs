//! Slices, and the captures that are written from them.

use std::collections::BTreeSet;

use doubles::{Call, Region, bytes};
use hrr_pipe_analysis::slice::{CallId, Cut, Outline};
use hrr_pipe_archive::{Original, Writer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

impl Written {
    fn outline(&self) -> Outline {
        Outline::read(&self.process(), self.summary().numbering.unwrap().0).unwrap()
    }

    fn cut(&self, outline: &Outline, chosen: &[CallId], zeroed: BTreeSet<CallId>) -> Self {
        let (root, original) = (TempDir::new().unwrap(), Original::open(&self.process()).unwrap());
        let cache = root.path().join("cache");
        let writer = Writer::create(&original, &root.path().join("cut.hrr"), &cache).unwrap();
        let cut = Cut { calls: outline.complete(chosen.iter().copied()), zeroed };
        Self { path: outline.write(&cut, writer).unwrap().process.path().into(), _root: root }
    }

    fn calls(&self) -> Vec<Call> {
        doubles::read(&self.path).1
    }
}

/// The slice for the event that `calls` returns.
fn slice(calls: impl FnOnce(&mut doubles::Process) -> u64) -> Written {
    let mut failing = 0;
    let written = Written::new(8, End::Crashed, |p| failing = calls(p));
    let outline = written.outline();
    let failing = outline.find(failing).unwrap().unwrap();
    written.cut(&outline, &outline.slice(&[failing]), BTreeSet::new())
}

/// Each call's kernel or API, without `hip`.
fn names(capture: &Written) -> String {
    let name = |call: &Call| match call.api {
        "hipModuleLaunchKernel" => call.kernel().0,
        api => api.trim_start_matches("hip").to_owned(),
    };
    Vec::from_iter(capture.calls().iter().map(name)).join(" ")
}

fn kernel(name: &str, buffers: &[u64]) -> Kernel {
    Kernel::new(name).args(buffers.iter().map(|&buffer| Arg::pointer(buffer)))
}

#[test]
fn a_slice_follows_writes_and_stops_at_readers_and_full_overwrites() {
    let cut = slice(|p| {
        let [a, b, c, other] = [(); 4].map(|()| p.malloc(4));
        p.launch(kernel("overwritten", &[a]));
        p.upload(a, b"data", None);
        p.upload(other, b"else", None);
        p.launch(kernel("_Z6readerPKiPi", &[a, other]));
        p.copy(b, a, 4, None);
        p.get_device();
        p.launch(Kernel::new("writer").args([Arg::holding(16, &[(8, c + 2)])]));
        let failing = p.launch(kernel("fails", &[b, c]));
        p.launch(kernel("later", &[b]));
        failing
    });
    assert_eq!(names(&cut), "Malloc Malloc Malloc Memcpy Memcpy writer fails");
    assert_eq!(Original::open(&cut.process()).unwrap().bytes(), cut.bytes().len() as u64 + 4);
}

#[test]
fn a_dangling_pointer_keeps_its_free_and_a_reused_address_only_its_new_owner() {
    let cut = slice(|p| {
        let (freed, reused) = (p.malloc(64), p.malloc(64));
        p.launch(kernel("first_owner", &[reused]));
        p.free(reused, None);
        p.malloc_at(reused, 64, None);
        p.free(freed, None);
        p.launch(kernel("fails", &[freed, reused]))
    });
    assert_eq!(names(&cut), "Malloc Malloc Free fails");
}

#[test]
fn work_of_another_thread_comes_with_its_device_stream_and_waits() {
    let cut = slice(|p| {
        let (buffer, main) = (p.malloc(64), p.thread);
        p.sync_device();
        p.thread += 1;
        p.set_device(1);
        let (stream, idle) = (p.stream(), p.stream());
        p.launch(kernel("writer", &[buffer]).on(stream));
        let event = p.record_event(stream);
        p.sync_stream(idle);
        p.thread = main;
        p.wait_event(0, event);
        p.launch(kernel("fails", &[buffer]))
    });
    let names = names(&cut).replace("WithFlags", "");
    let expected =
        "Malloc SetDevice StreamCreate writer EventCreate EventRecord StreamWaitEvent fails";
    assert_eq!(names, expected);
}

#[test]
fn a_graph_keeps_the_nodes_that_write_and_an_unrelated_one_goes() {
    let cut = slice(|p| {
        let (stream, buffer, other) = (p.stream(), p.malloc(64), p.malloc(64));
        let unrelated = p.graph(stream, |p| p.launch(kernel("noise", &[other]).on(stream)));
        let graph = p.graph(stream, |p| {
            p.launch(kernel("noise", &[other]).on(stream));
            p.launch(kernel("writer", &[buffer]).on(stream));
        });
        [graph, unrelated, graph].into_iter().for_each(|it| _ = p.launch_graph(it, stream));
        p.launch(kernel("fails", &[buffer]))
    });
    let expected = "StreamCreate Malloc StreamBeginCapture writer StreamEndCapture \
                    GraphInstantiateWithFlags GraphLaunch GraphLaunch fails";
    assert_eq!(names(&cut).replace("CreateWithFlags", "Create"), expected);
}

#[test]
fn an_unknown_call_stays_with_the_memory_that_it_names_and_only_needed_code_and_regions_do() {
    let cut = slice(|p| {
        let (named, other) = (p.malloc(64), p.malloc(64));
        let block = |base| Region { base, size: 8, time_ns: 0, segment: false, delete: false };
        p.regions(&[block(other), block(named)]);
        p.load_module(b"other code");
        let code = p.load_module(b"its code");
        p.raw(60_000, &bytes![0u32, 7u8, named]);
        p.launch(Kernel::new("fails").code_object(code))
    });
    assert_eq!(names(&cut), "Malloc ModuleLoadData fails");
    assert_eq!(cut.summary().unknown_ids, [(60_000, 1)].into());
    assert_eq!(cut.path.join("code_objects").read_dir().unwrap().count(), 1);
    assert_eq!(cut.path.join("regions/pytorch.hrrr").metadata().unwrap().len(), 8 + 40 + 32);
}

#[test]
fn a_zeroed_upload_names_the_blob_that_capture_would_have_stored() {
    let upload = |content: [u8; 300]| Written::clean(|p| p.upload(0x7000_0000, &content, None));
    let (original, zeros) = (upload([7; 300]), upload([0; 300]));
    let outline = original.outline();
    let cut = original.cut(&outline, &Vec::from_iter(outline.calls()), outline.calls().collect());
    assert_eq!(cut.calls()[0].unnumbered(), zeros.calls()[0].unnumbered());
    assert_eq!(cut.calls()[0].blob(&cut.path), [0; 300]);
}

fn random_calls(p: &mut doubles::Process, steps: &[(u8, usize, usize)]) {
    let (mut buffers, streams) = (vec![p.malloc(64)], [p.stream(), p.stream()]);
    let mut graphs = Vec::new();
    p.launch("first");
    for (&(step, a, b), n) in steps.iter().zip(0u8..) {
        let ([a, b], stream) = ([a, b].map(|it| buffers[it % buffers.len()]), streams[a % 2]);
        match step {
            0 => buffers.push(p.malloc(64)),
            1 => _ = p.free(a, None),
            2 => _ = p.upload(a, &[n; 64], None),
            3 => _ = p.memset(a, 32, Some(stream)),
            4 => graphs.push(p.graph(stream, |p| p.launch(kernel("node", &[a]).on(stream)))),
            5 => graphs.iter().for_each(|&graph| _ = p.launch_graph(graph, stream)),
            6 => {
                let event = p.record_event(stream);
                p.wait_event(streams[0], event);
            }
            7 => p.thread ^= 1,
            _ => _ = p.launch(kernel("kernel", &[a, b]).on(stream)),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 96, ..ProptestConfig::default() })]

    #[test]
    fn every_cut_reads_back_whole(
        format in 3..=16_u16,
        steps in prop::collection::vec((0..10_u8, 0..8_usize, 0..8_usize), 0..40),
        picks in prop::collection::vec(prop::bool::weighted(0.3), 200),
    ) {
        let original = Written::new(format, End::Torn, |p| random_calls(p, &steps));
        let outline = original.outline();
        let is_work = |call: &CallId| outline.kind(*call).is_work();
        let first = outline.calls().find(is_work);
        let picked = outline.calls().filter(is_work).zip(picks).filter_map(|(call, pick)| pick.then_some(call));
        let cut = original.cut(&outline, &Vec::from_iter(first.into_iter().chain(picked)), BTreeSet::new());

        let (opened, calls) = (cut.opened(), cut.calls());
        prop_assert_eq!((opened.summary.version, opened.summary.events), (Some(format), calls.len() as u64));
        prop_assert!(opened.summary.gap.is_none() && (format == 3 || opened.is_complete()));
        let mut records = original.calls().into_iter().map(|call| call.unnumbered());
        let (mut made, mut open_captures) = (BTreeSet::new(), 0);
        for (call, seq) in calls.iter().zip(0..) {
            prop_assert!(call.seq == seq && records.any(|record| record == call.unnumbered()));
            let used = match call.api {
                "hipModuleLaunchKernel" => {
                    let (name, pointers) = call.kernel();
                    prop_assert_eq!(open_captures, i32::from(name == "node"));
                    pointers.iter().map(|it| it.address).chain([call.number(32, 8)]).collect()
                }
                "hipMemcpy" => {
                    prop_assert_eq!(call.blob(&cut.path), call.blob(&original.path));
                    vec![call.number(36, 8)]
                }
                "hipFree" | "hipMemsetAsync" => vec![call.number(36, 8)],
                "hipGraphLaunch" => vec![call.number(36, 8), call.number(44, 8)],
                api => {
                    open_captures += i32::from(api.contains("Begin")) - i32::from(api.contains("End"));
                    made.insert(call.number(36, 8));
                    Vec::new()
                }
            };
            prop_assert!(used.iter().all(|it| *it == 0 || made.contains(it)), "{call:?}");
        }
        prop_assert_eq!(open_captures, 0);
    }
}
