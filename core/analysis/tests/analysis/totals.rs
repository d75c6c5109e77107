use hrr_pipe_doubles::{Kernel, Process, bytes};

use crate::Written;

fn devices<T>(calls: impl FnOnce(&mut Process) -> T) -> Vec<(u32, u64)> {
    Written::clean(calls).summary().devices.into_iter().collect()
}

#[test]
fn every_kind_of_launch_is_counted() {
    let summary = Written::clean(|p| {
        p.launch("plain");
        p.launch(Kernel::new("cooperative").through("hipLaunchCooperativeKernel"));
        p.call("hipLaunchCooperativeKernel", &[0; 60]);
        p.launch_unnamed(0);
        p.ipc_open();
    })
    .summary();
    assert_eq!((summary.launches, summary.unnamed_launches, summary.kernels.len()), (4, 2, 2));
    assert_eq!((summary.apis[0], summary.ipc_imports), (("hipLaunchCooperativeKernel", 2), 1));
}

#[test]
fn setting_a_device_or_pinning_memory_is_not_work_on_it() {
    let used = devices(|p| {
        p.set_device(3);
        p.get_device();
        p.stream();
        p.host_malloc(64);
        p.sync_device();
        (p.set_device(1), p.launch("k"))
    });
    assert_eq!(used, [(1, 0)]);
}

#[test]
fn each_thread_has_its_own_device_and_a_stream_keeps_its_own() {
    let written = Written::clean(|p| {
        p.set_device(2);
        let stream = p.stream();
        p.set_device(5);
        p.thread += 1;
        p.malloc(10);
        p.launch(Kernel::new("k").on(stream));
        p.thread -= 1;
        p.malloc(20);
    });
    let summary = written.summary();
    assert_eq!(summary.threads, 2);
    assert_eq!(Vec::from_iter(summary.devices), [(0, 10), (2, 0), (5, 20)]);
}

#[test]
fn the_peak_is_what_was_held_at_once() {
    let used = devices(|p| {
        let first = p.malloc(100);
        p.malloc(10);
        p.free(first, None);
        p.free(first, None);
        p.free(0, None);
        for address in [0x1000u64, 0x1028] {
            p.call("hipMemMap", &bytes![address, 40u64, 0u64, 1u64, 0u64]);
        }
        p.call("hipMemUnmap", &bytes![0x1000u64, 80u64]);
        p.malloc_at(first, 105, Some(0));
        p.call("hipMallocManaged", &bytes![0x9000u64, 1u64 << 40, 0u32]);
        // A hipMalloc that ran out of memory.
        p.raw(215, &bytes![2u32, 0x5000u64, 1u64 << 40]);
    });
    assert_eq!(used, [(0, 115)]);
}

#[test]
fn a_reset_frees_the_memory_of_its_own_device_alone() {
    let used = devices(|p| {
        p.malloc(100);
        p.set_device(1);
        p.malloc(7);
        p.set_device(0);
        p.call("hipDeviceReset", &[]);
        (p.malloc(60), p.set_device(1), p.malloc(7))
    });
    assert_eq!(used, [(0, 100), (1, 14)]);
}

#[test]
fn a_context_chooses_the_device_that_it_was_seen_on() {
    let used = devices(|p| {
        p.set_device(2);
        p.call("hipCtxGetCurrent", &bytes![0x77u64]);
        p.set_device(0);
        p.call("hipCtxSetCurrent", &bytes![0x77u64]);
        p.malloc(8)
    });
    assert_eq!(used, [(2, 8)]);
}

#[test]
fn the_highest_ordinal_leaves_out_set_device_and_the_cpu() {
    let written =
        Written::clean(|p| (p.set_device(7), p.describe_device(3), p.describe_device(u32::MAX)));
    assert_eq!(written.summary().highest_ordinal, Some(3));
}
