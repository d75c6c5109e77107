use hrr_pipe_analysis::{Between, LaunchAt, Lookup};
use hrr_pipe_doubles::{Kernel, Process};

use crate::Written;

fn lookup(written: &Written) -> Lookup {
    written.opened().lookup().unwrap()
}

/// The APIs pending at the end. `calls` is given a stream.
fn pending<T>(calls: impl FnOnce(&mut Process, u64) -> T) -> Vec<&'static str> {
    let written = Written::clean(|p| {
        let stream = p.stream();
        calls(p, stream)
    });
    lookup(&written).pending_before(u64::MAX).unwrap().iter().map(|work| work.api).collect()
}

/// Whether a graph launch is still pending after `calls`.
fn graph_outlasts<T>(calls: impl FnOnce(&mut Process, u64) -> T) -> bool {
    pending(|p, stream| (p.launch_graph(1, stream), calls(p, stream))).contains(&"hipGraphLaunch")
}

#[test]
fn the_index_leads_to_every_launch() {
    let written = Written::clean(|p| {
        (0..9000).for_each(|n| _ = (p.get_device(), p.launch(format!("k{n}"))));
    });
    let index = written.summary().index;
    assert!(index.len() > 3);
    let lookup = lookup(&written);
    for seq in index.iter().flat_map(|entry| entry.0.saturating_sub(1)..entry.0 + 2) {
        let launch = (seq % 2 == 1).then(|| LaunchAt { seq, name: Some(format!("k{}", seq / 2)) });
        assert_eq!(lookup.launch(seq).unwrap(), launch);
    }
    assert_eq!(lookup.launch(18_001).unwrap(), None);
}

#[test]
fn a_wait_that_covers_the_graph_clears_it() {
    assert!(!graph_outlasts(|p, _| p.launch("synced")));
    assert!(!graph_outlasts(|p, _| p.sync_device()));
    assert!(!graph_outlasts(|p, stream| p.sync_stream(stream)));
    assert!(!graph_outlasts(|p, stream| {
        let event = p.record_event(stream);
        p.sync_event(event)
    }));
    assert_eq!(pending(|p, _| (p.launch_graph(1, 0), p.download(8, b"x", None))), [""; 0]);
}

#[test]
fn a_wait_for_something_else_does_not() {
    assert!(graph_outlasts(|p, _| p.sync_stream(0x999)));
    assert!(graph_outlasts(|p, _| (p.set_device(1), p.sync_device(), p.launch("elsewhere"))));
    assert!(graph_outlasts(|p, _| p.call("hipStreamQuery", &0x999u64.to_le_bytes())));
    assert!(graph_outlasts(|p, stream| p.download(8, b"x", Some(stream))));
    assert!(graph_outlasts(|p, stream| p.graph(stream, |p| p.launch(Kernel::new("k").on(stream)))));
    let after_the_event = pending(|p, stream| {
        p.memset(8, 8, Some(stream));
        let event = p.record_event(stream);
        (p.launch_graph(1, stream), p.sync_event(event))
    });
    assert_eq!(after_the_event, ["hipGraphLaunch"]);
}

#[test]
fn captured_work_does_not_run_but_its_neighbours_do() {
    let running = pending(|p, stream| {
        let (joined, apart) = (p.stream(), p.stream());
        p.graph(stream, |p| {
            let event = p.record_event(stream);
            p.wait_event(joined, event);
            p.copy(8, 16, 4, Some(stream));
            p.copy(8, 16, 4, Some(joined));
            p.launch(Kernel::new("unsynced").on(apart))
        });
        p.memset(8, 8, Some(joined))
    });
    assert_eq!(running, ["hipModuleLaunchKernel", "hipMemsetAsync"]);
}

#[test]
fn the_list_is_bounded_and_copies_cannot_push_a_graph_out() {
    let list = pending(|p, stream| {
        p.launch_graph(1, stream);
        (0..500).for_each(|_| _ = p.memset(8, 8, Some(stream)));
    });
    assert_eq!((list.len(), list[0]), (17, "hipGraphLaunch"));
}

#[test]
fn an_event_is_not_its_own_past_or_future() {
    let written = Written::clean(|p| {
        p.launch("a");
        p.launch_graph(1, 0);
        p.get_device();
        p.memset(8, 8, Some(0));
        (p.launch("b"), p.launch_graph(1, 0))
    });
    let lookup = lookup(&written);
    let pending: Vec<_> =
        lookup.pending_before(4).unwrap().iter().map(|w| (w.seq, w.graph)).collect();
    assert_eq!(pending, [(1, true), (3, false)]);
    let between = Between { graph_launches: 1, copies: 1, events: 3, next_launch: Some(4) };
    assert_eq!(lookup.after(0).unwrap(), between);
    assert_eq!(
        lookup.after(4).unwrap(),
        Between { graph_launches: 1, events: 1, ..<_>::default() }
    );
}

#[test]
fn a_launch_is_not_the_only_one_beside_an_unnamed_one() {
    let alone = Written::clean(|p| (p.malloc(8), p.launch("k")));
    assert_eq!(
        lookup(&alone).only_launch().unwrap(),
        Some(LaunchAt { seq: 1, name: Some("k".into()) })
    );
    let two = Written::clean(|p| (p.launch("k"), p.launch_unnamed(0)));
    assert_eq!(lookup(&two).only_launch().unwrap(), None);
}
