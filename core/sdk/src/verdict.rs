//! The vocabulary of a verdict.

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How a run ended, in upstream's words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Outcome {
    /// The replay ran to its end and its checks passed.
    Pass,
    /// A GPU memory access fault.
    Maf,
    /// Something stopped the run.
    Abort,
    /// The GPU or the replay stopped advancing.
    Hang,
    /// The replay ran, but its checks failed.
    Fail,
    /// The evidence supports no verdict.
    #[default]
    Unknown,
}

impl Outcome {
    /// Whether something is known to have gone wrong.
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Pass | Self::Unknown)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Whose problem a failure is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Owner {
    /// The captured program or a library that it uses.
    Workload,
    /// The capture or the replay tool.
    Replay,
    /// The machine or the software installed on it.
    Environment,
    /// The GPU itself.
    Hardware,
    /// The evidence does not say.
    #[default]
    Unknown,
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How a kernel came to be named.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Attribution {
    /// The log ties the kernel to the failure.
    Observed,
    /// The archive holds no other launch.
    Inferred,
}

impl fmt::Display for Attribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The kind of failure. The set is open: sites, vendors and later releases add classes.
#[derive(
    Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
pub struct FaultClass(Cow<'static, str>);

macro_rules! standard_classes {
    ($($(#[$doc:meta])+ $constant:ident = $name:literal, $outcome:ident;)+) => {
        impl FaultClass {
            $($(#[$doc])+ pub const $constant: Self = Self(Cow::Borrowed($name));)+

            /// Every class that hrr-pipe itself gives, with its one outcome.
            const STANDARD: &[(Self, Outcome)] = &[$((Self::$constant, Outcome::$outcome)),+];
        }
    };
}

standard_classes! {
    /// The GPU touched an address that it may not.
    ILLEGAL_MEMORY_ACCESS = "illegal_memory_access", Maf;
    /// The GPU wrote to a read-only page.
    READ_ONLY_PAGE_FAULT = "read_only_page_fault", Maf;
    /// A GPU queue was aborted: a trap, a failed assertion, a bad instruction or packet.
    REPLAY_ABORTED = "replay_aborted", Abort;
    /// An ECC or RAS error, or a lost device.
    HARDWARE_ERROR = "hardware_error", Abort;
    /// The GPU or the replay stopped advancing.
    HANG = "hang", Hang;
    /// A rank gave up waiting for the others.
    COLLECTIVE_TIMEOUT = "collective_timeout", Hang;
    /// A kernel could not be compiled while the program ran.
    KERNEL_COMPILE_ERROR = "kernel_compile_error", Abort;
    /// A kernel needs more shared memory, registers or threads than the GPU has.
    LAUNCH_RESOURCES_EXCEEDED = "launch_resources_exceeded", Abort;
    /// The code was not built for this GPU.
    ARCH_MISMATCH = "arch_mismatch", Abort;
    /// Memory ran out.
    REPLAY_OOM = "replay_oom", Abort;
    /// A call of HIP or of a ROCm library failed and ended the run.
    REPLAY_FATAL_API = "replay_fatal_api", Abort;
    /// The program could not start: its loader, its container or the GPU runtime refused.
    PLAYBACK_UNUSABLE = "playback_unusable", Abort;
    /// The emulator could not start, or met an instruction that it cannot run.
    EMULATOR_FAILED = "emulator_failed", Abort;
    /// The host process died of a signal that nothing in the log explains.
    REPLAY_CRASHED = "replay_crashed", Abort;
    /// The replay tool reads another archive format.
    VERSION_MISMATCH = "version_mismatch", Abort;
    /// The replay ran out of time, and was not shown to be stuck.
    REPLAY_TIMEOUT = "replay_timeout", Abort;
    /// The replay exited with an error that nothing in the log explains.
    REPLAY_FAILED = "replay_failed", Abort;
    /// The archive cannot be replayed as it is.
    ARCHIVE_UNUSABLE = "archive_unusable", Abort;
    /// Preflight found that this machine cannot replay the capture.
    REPLAY_BLOCKED = "replay_blocked", Abort;
    /// Results differ from the recorded ones.
    NAN_INF_DIVERGENCE = "nan_inf_divergence", Fail;
    /// The replay failed for a reason other than differing results.
    REPLAY_INCOMPLETE = "replay_incomplete", Fail;
    /// The replay passed.
    REPLAY_PASS = "replay_pass", Pass;
    /// No verdict.
    UNKNOWN = "unknown", Unknown;
}

impl FaultClass {
    /// A class by its name, such as `acme_workspace_overrun`.
    pub fn new(name: impl Into<Cow<'static, str>>) -> Self {
        Self(name.into())
    }

    /// The name, as reports spell it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The outcome of a standard class.
    pub fn outcome(&self) -> Option<Outcome> {
        Self::STANDARD.iter().find(|(class, _)| class == self).map(|(_, outcome)| *outcome)
    }

    /// Whether the class says that the host process failed, so that no kernel can be blamed.
    #[doc(hidden)]
    pub fn names_no_kernel(&self) -> bool {
        [Self::REPLAY_CRASHED, Self::REPLAY_TIMEOUT].contains(self)
    }
}

impl Default for FaultClass {
    fn default() -> Self {
        Self::UNKNOWN
    }
}

impl fmt::Display for FaultClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
