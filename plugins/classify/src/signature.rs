//! A name for a failure that is equal across runs, such as `hang:at::native::reduce_kernel#1f0a33c2`.

use hrr_pipe_gpu_code::instance_of;
use hrr_pipe_sdk::FaultClass;

pub(crate) fn of(class: &FaultClass, cause: Option<String>, kernel: Option<&str>) -> String {
    let cause = cause.filter(|cause| !cause.is_empty());
    let parts = [Some(class.to_string()), cause, kernel.map(instance_of)];
    parts.into_iter().flatten().collect::<Vec<_>>().join(":")
}
