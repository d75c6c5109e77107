//! The fields that say whose a fact's line is, and when it was printed. A grammar's prefixes give them.

/// The rank within the whole job.
pub const RANK: &str = "rank";
/// The rank among the processes that one launcher started on one node.
pub const LOCAL_RANK: &str = "local_rank";
/// A scheduler's task, which is a rank or else a launcher.
pub const TASK: &str = "task";
/// The process id.
pub const PID: &str = "pid";
/// The host's name or address.
pub const HOST: &str = "host";
/// Whatever tells one node's launcher from another's, such as its folder of logs.
pub const AGENT: &str = "agent";
/// The HIP ordinal of a GPU.
pub const GPU_INDEX: &str = "gpu_index";
/// A date and a time of day.
pub const TIME: &str = "time";
/// Microseconds on the host's monotonic clock.
pub const CLOCK: &str = "clock";

/// Those that tell processes apart.
pub const OF_A_PROCESS: [&str; 5] = [RANK, LOCAL_RANK, TASK, PID, HOST];
/// All of them.
pub const ALL: [&str; 9] = [RANK, LOCAL_RANK, TASK, PID, HOST, AGENT, GPU_INDEX, TIME, CLOCK];
