//! Whatever cannot be read costs only itself, and is reported.

use std::fs;

use super::*;

const SIDECAR: &str = "regions/pytorch.hrrr";

/// A use of a released block, then one of freed memory.
fn two_hazards(p: &mut Process, clock: u64) -> u64 {
    let (segment, gone, stream) = (p.malloc(20 * MIB), freed(p, MIB), p.stream());
    let block = Region { base: segment, size: 4096, ..Region::default() };
    p.regions(&[block, Region { time_ns: p.now_ns + clock, delete: true, ..block }]);
    p.launch(kernel("block", &[segment]));
    poll(p);
    let graph = p.graph(stream, |p| p.launch(kernel("_Z5freedPf", &[gone]).on(stream)));
    p.launch_graph(graph, stream);
    p.map(8 * MIB, 2, 2 * MIB);
    p.copy(segment + MIB, segment + 2 * MIB, 64, Some(stream));
    poll(p);
    gone
}

fn outcome(written: &Written) -> (usize, String) {
    let mut analysis = written.analysis();
    (analysis.hazards().unwrap().len(), analysis.notes().concat())
}

#[test]
fn a_sidecar_on_another_clock_is_left_out() {
    assert_eq!(outcome(&crashed(|p| two_hazards(p, 1)).0), (2, String::new()));
    let (hazards, notes) = outcome(&crashed(|p| two_hazards(p, 1 << 60)).0);
    assert!(hazards == 1 && notes.contains("another clock"), "{notes}");
}

#[test]
fn a_torn_sidecar_counts_as_far_as_it_goes_and_a_foreign_one_not_at_all() {
    let (written, _) = crashed(|p| two_hazards(p, 1));
    let whole = fs::read(written.path.join(SIDECAR)).unwrap();
    let (hazards, notes) = outcome(written.replace(SIDECAR, &whole[..whole.len() - 5]));
    assert!(hazards == 2 && notes.contains("is torn"), "{notes}");
    let (hazards, notes) = outcome(written.replace(SIDECAR, "not a sidecar"));
    assert!(hazards == 1 && notes.contains("is not a region sidecar"), "{notes}");
}

#[test]
fn a_sidecar_longer_than_the_sorting_window_is_read_in_order() {
    let found = hazards(|p| {
        let base = p.malloc(MIB);
        let entry = |n: u64| Region {
            base,
            size: 512,
            time_ns: p.now_ns + 1 + n,
            delete: n % 2 == 1,
            segment: false,
        };
        let entries: Vec<_> = (0..50_000).map(entry).collect();
        p.now_ns += 50_000;
        entries.chunks(10_000).for_each(|batch| p.regions(batch));
        p.launch(kernel("k", &[base]));
        poll(p);
    });
    assert_eq!(found.len(), 1);
}

#[test]
fn a_missing_code_object_costs_only_its_details() {
    let (written, _) = crashed(|p| p.launch(kernel("_Z1kPf", &[0]).code_object(7)));
    let mut analysis = written.analysis();
    let suspects = analysis.explain(&Question::default()).unwrap().suspects;
    assert_eq!(suspects[0].arguments[0].type_name.as_deref(), Some("float*"));
    assert!(analysis.notes()[0].contains("was not stored"));
}
