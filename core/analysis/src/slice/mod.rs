//! Which calls of a capture a failure depends on, and which others those cannot do without.
//!
//! One pass makes an [`Outline`]: each call that does something, with its [`Kind`] and the earlier
//! calls that made what it uses. [`Outline::slice`] picks the work that can have led to a failure.
//! [`Outline::complete`] adds to any choice of calls all that a replay of them needs, and
//! [`Outline::write`] makes a capture of the result.
//!
//! Unlike the ledger, an outline forgets nothing, and it keeps every call that it does not know.

mod apis;
mod complete;
mod dependence;
mod read;
mod write;

use foldhash::HashMap;
use hrr_pipe_archive::{Numbering, Process};
use hrr_pipe_sdk::{FaultClass, Finding, Owner};
use serde::{Deserialize, Serialize};

pub use self::write::Cut;
use crate::{Error, Queue};

type Interned<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;

/// Whether a finding is of a failure that the program's own calls can be blamed for.
pub fn is_of_the_program(finding: &Finding) -> bool {
    match finding.owner {
        Owner::Workload => finding.outcome.is_failure(),
        Owner::Unknown => {
            finding.is_gpu_fault() || finding.fault_class == FaultClass::NAN_INF_DIVERGENCE
        }
        _ => false,
    }
}

/// A call's place in its outline. They sort as the calls were made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallId(u32);

impl CallId {
    /// Stands for the maker of all memory that the capture does not record, and for no parent.
    const NONE: Self = Self(u32::MAX);

    fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a call is to a cut.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    /// A kernel launch, or a graph's kernel node.
    Launch,
    /// A graph launch.
    GraphLaunch,
    /// A copy of stored data to the device.
    Upload,
    /// A copy to the host, which a replay compares with the stored result.
    Download,
    /// Any other copy, or a memset.
    Copy,
    /// The host waits for a device.
    DeviceWait,
    /// The host waits for a stream.
    StreamWait,
    /// The host or a stream waits for an event.
    EventWait,
    /// Marks a point in a stream.
    EventRecord,
    /// Makes memory.
    Allocation,
    /// Loads code.
    Module,
    /// Makes a handle, or chooses a device.
    Setup,
    /// Frees, maps or ends what an earlier call made, and stays or goes with that call.
    Follower,
    /// A call whose effect is not known. It always stays.
    #[default]
    Unknown,
}

impl Kind {
    /// Whether it gives the GPU something to do.
    pub fn is_work(self) -> bool {
        self <= Self::Copy
    }
}

/// What a call does with the thing that an earlier call made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Access {
    /// It only has to exist.
    Name,
    Read,
    /// It may read it too.
    Write,
    /// It replaces every byte.
    Overwrite,
}

/// All but the place of a call. A program repeats few of them many times, so each is stored once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Shape {
    kind: Kind,
    kernel: Option<u32>,
    queue: Option<Queue>,
    /// It is work whose record does not say which memory it touches.
    is_opaque: bool,
    needs: Vec<(CallId, Access)>,
}

#[derive(Clone, Copy, Debug)]
struct Call {
    offset: u64,
    shape: u32,
    /// What a follower follows. For a graph launch or a node, the call that began the graph.
    parent: CallId,
}

/// The calls of one process that do something, and what each needs.
#[derive(Debug)]
pub struct Outline {
    process: Process,
    numbering: &'static Numbering,
    calls: Vec<Call>,
    shapes: Interned<Shape>,
    /// The nodes of each graph, by the call that began it.
    nodes: HashMap<CallId, Vec<CallId>>,
    /// Where playback may find each kernel whose launches do not name stored code.
    modules: HashMap<u32, Vec<CallId>>,
}

impl Outline {
    /// The table of ids that its records are read with.
    pub fn numbering(&self) -> &'static Numbering {
        self.numbering
    }

    /// Every call, in order.
    pub fn calls(&self) -> impl DoubleEndedIterator<Item = CallId> + use<> {
        (0..self.calls.len() as u32).map(CallId)
    }

    /// Whether an id, perhaps from a file, is one of its calls.
    pub fn has(&self, call: CallId) -> bool {
        call.index() < self.calls.len()
    }

    /// What a call is.
    pub fn kind(&self, call: CallId) -> Kind {
        self.shape(call).kind
    }

    /// A number that all launches of one kernel share.
    pub fn kernel(&self, call: CallId) -> Option<u32> {
        self.shape(call).kernel
    }

    /// The call with a sequence id. `None` if there is none, or it does nothing.
    pub fn find(&self, seq: u64) -> Result<Option<CallId>, Error> {
        let (mut file, mut error) = (self.process.events()?, None);
        let found = self.calls.binary_search_by_key(&seq, |call| {
            let record = file.record_at(call.offset).map_err(|why| error = Some(why));
            record.map_or(seq, |record| record.seq)
        });
        error.map_or(Ok(found.ok().map(|at| CallId(at as u32))), |error| Err(error.into()))
    }

    fn shape(&self, call: CallId) -> &Shape {
        &self.shapes[self.calls[call.index()].shape as usize]
    }

    fn parent(&self, call: CallId) -> Option<CallId> {
        Some(self.calls[call.index()].parent).filter(|&parent| parent != CallId::NONE)
    }

    /// For work that went into a graph and did not run, the call that began the graph.
    fn graph_holding(&self, call: CallId) -> Option<CallId> {
        let kind = self.kind(call);
        self.parent(call).filter(|_| kind.is_work() && kind != Kind::GraphLaunch)
    }
}
