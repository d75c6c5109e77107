//! The work that speaks for one reading of an address, ranked.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use hrr_pipe_archive::{Api, Kernel, Memory};
use hrr_pipe_sdk::{PointerState, Suspect, text};

use super::arguments::{CallReader, PointInTime, declared_count};
use super::readings::{REACH, Reading, Support};
use super::timeline::{CallKind, CallRef, keep};
use super::{overlap, wording};
use crate::Queue;
use crate::ledger::{MemoryMap, NEAR_NULL, Role, Span, Use, WorkState};

pub const MAX_SUSPECTS: usize = 8;
/// For wrong data, many launches that only read it may come after its last writer.
const MAX_USERS: usize = 64;
/// How many arguments are remembered to have been null.
const MAX_NULLS: usize = 4096;
/// How many of the last uses of some memory its history shows.
const USES: usize = 4;

/// How a pointer relates to a reading, most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    /// Into memory that was already freed.
    Stale,
    Direct,
    /// Into another mapping of the same reservation.
    Arena,
}

/// Work that ran: a launch or a transfer, by itself or as a node of a graph.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    /// The call that set it running.
    pub call_ref: CallRef,
    /// Of its own record.
    pub offset: u64,
    /// The kernel's symbol, or else the API.
    pub name: &'a [u8],
    pub state: WorkState,
    /// A log ties this kernel to the failure.
    pub named: bool,
}

/// The order of suspects, by its fields from the first down. The least is the likeliest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    evidence: Evidence,
    /// Among equals: the first use of freed memory, and otherwise the latest launch.
    launch_order: u64,
    /// The same among the nodes of a graph.
    node_order: u64,
    /// The same argument was null in an earlier launch too, so it may be an optional one.
    null_before: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Evidence {
    /// No log names its kernel.
    unnamed: bool,
    waited_for: bool,
    /// The word only looks like a pointer.
    guessed: bool,
    link: Link,
    /// An earlier launch of its kernel finished with the same argument null.
    null_survived: bool,
    distance: u64,
}

/// The likeliest use by one kernel on one stream, and how many of its launches had its like.
pub struct Candidate {
    pub call_ref: CallRef,
    pub state: WorkState,
    offset: u64,
    name: Box<[u8]>,
    used: Use,
    link: Link,
    rank: Rank,
    launches: u64,
    last_seq: u64,
}

impl Candidate {
    pub fn is_named(&self) -> bool {
        !self.rank.evidence.unnamed
    }

    /// Whether only their order sets the two apart. In one stream, the first stale use faults.
    pub fn ties_with(&self, other: &Self) -> bool {
        self.rank.evidence == other.rank.evidence
            && (self.link != Link::Stale || self.call_ref.queue != other.call_ref.queue)
    }
}

/// The earlier launches in which an argument of a kernel was null.
struct Null {
    first_seq: u64,
    finished: bool,
}

/// One reading of the address, with the work that supports it.
pub struct Hypothesis {
    pub reading: Reading,
    /// The bytes in question.
    bytes: Range<u64>,
    /// They were read back wrong, rather than faulted on.
    wrong_data: bool,
    /// No pointer outside this range has to do with it.
    pub relevant: Range<u64>,
    pub candidates: Vec<Candidate>,
    /// Its allocation and its free.
    pub changes: Vec<CallRef>,
    /// If that free is stream-ordered: how far each stream must have got before it happens.
    pub ahead_of_free: HashMap<Queue, u64>,
    /// Its last uses, in flight or not, and the first after its free.
    pub uses: VecDeque<CallRef>,
    pub first_stale_use: Option<CallRef>,
    /// By a hash of the kernel's name, and the argument.
    nulls: HashMap<(u64, u16), Null>,
}

impl Hypothesis {
    pub fn new(reading: Reading, bytes: Range<u64>, memory: &MemoryMap) -> Self {
        let own = match reading {
            Reading::Null => 0..0,
            Reading::Unknown(None) => bytes.start.saturating_sub(REACH)..bytes.end,
            Reading::Unknown(Some(span)) => span.range(),
            Reading::Live(span) | Reading::Freed(span) | Reading::Outside(span) => {
                let is_mapped = |_: &Span| span.memory == Memory::Mapped;
                memory.reservations.live_at(span.base).filter(is_mapped).unwrap_or(span).range()
            }
        };
        Self {
            reading,
            relevant: own.start.min(bytes.start)..own.end.max(bytes.end),
            bytes,
            wrong_data: false,
            candidates: Vec::new(),
            changes: Vec::new(),
            ahead_of_free: HashMap::default(),
            uses: VecDeque::new(),
            first_stale_use: None,
            nulls: HashMap::default(),
        }
    }

    /// For the work that may have written these bytes of a buffer.
    pub fn of_wrong_data(buffer: Span, bytes: Range<u64>, memory: &MemoryMap) -> Self {
        let end = if buffer.memory == Memory::Block { buffer.end() } else { bytes.end };
        let hypothesis = Self::new(Reading::Live(buffer), bytes, memory);
        Self { wrong_data: true, relevant: buffer.base..end, ..hypothesis }
    }

    /// `memory` is as it stood when the work was sent.
    fn link(&self, memory: &MemoryMap, work: &Work<'_>, used: &Use) -> Option<Link> {
        // A transfer's reach is recorded, so one that misses the bytes is cleared.
        let reaches = !used.is_transfer() || overlap(&used.range(), &self.bytes);
        if !reaches
            || !overlap(&used.range(), &self.relevant)
            || (self.wrong_data && used.role == Role::Source)
        {
            return None;
        }
        let owner = memory.allocations.live_at(used.address);
        let (Reading::Live(span) | Reading::Freed(span) | Reading::Outside(span)) = self.reading
        else {
            let is_arena = |owner: Span| {
                self.reading.span().is_some_and(|arena| arena.range().contains(&owner.base))
            };
            return match owner {
                None if used.address < NEAR_NULL && used.role == Role::Guessed => None,
                None => Some(Link::Direct),
                Some(_) if used.is_transfer() => Some(Link::Direct),
                Some(owner) => is_arena(owner).then_some(Link::Arena),
            };
        };
        let is_block = span.memory == Memory::Block;
        let owner = if is_block { memory.blocks.live_at(used.address) } else { owner };
        match owner {
            _ if work.call_ref.seq < span.allocated_seq => None,
            Some(owner) if owner.is(&span) => Some(Link::Direct),
            Some(owner) if owner.memory == Memory::Mapped => Some(Link::Arena),
            Some(_) => None,
            None if !span.range().contains(&used.address) => {
                matches!(self.reading, Reading::Outside(_)).then_some(Link::Direct)
            }
            None if is_block && !memory.knows_blocks_at(work.call_ref.seq) => None,
            None if is_block && span.of_graph && work.call_ref.kind == CallKind::GraphLaunch => {
                None
            }
            None => span.is_freed_at(work.call_ref.seq).then_some(Link::Stale),
        }
    }

    /// Takes in a use, which may have nothing to do with it.
    #[inline(never)]
    pub fn see(&mut self, memory: &MemoryMap, work: &Work<'_>, used: Use) {
        let Some(link) = self.link(memory, work, &used) else { return };
        let Work { call_ref, offset, name, state, named } = *work;
        if used.role != Role::Guessed
            && self.uses.back().is_none_or(|last| last.seq != call_ref.seq)
        {
            let mut step = call_ref;
            step.offset = offset;
            step.address = Some(used.address);
            step.size = Some(used.size).filter(|_| used.is_transfer());
            keep(&mut self.uses, USES, step);
            self.first_stale_use = self.first_stale_use.or((link == Link::Stale).then_some(step));
        }
        let (null_before, null_survived) = self.see_null(work, &used);
        if state == WorkState::Done {
            return;
        }
        // The first use of freed memory is the one that faults. Otherwise the process dies soon
        // after its fault, and data is as its last writer left it.
        let (launch_order, node_order) =
            if link == Link::Stale { (call_ref.seq, offset) } else { (!call_ref.seq, !offset) };
        let evidence = Evidence {
            unnamed: !named,
            waited_for: state != WorkState::Running,
            guessed: used.role == Role::Guessed,
            link,
            null_survived,
            distance: self.distance(&used),
        };
        let rank = Rank { evidence, launch_order, node_order, null_before };
        // A kernel may read a buffer through one argument now, having written it through another.
        let (by_argument, room) =
            if self.wrong_data { (true, MAX_USERS) } else { (false, MAX_SUSPECTS) };
        let is_same = |known: &&mut Candidate| {
            (known.call_ref.queue, &*known.name) == (call_ref.queue, name)
                && (!by_argument || known.used.argument == used.argument)
        };
        if let Some(known) = self.candidates.iter_mut().find(is_same) {
            if link == known.link {
                known.launches += u64::from(known.last_seq != call_ref.seq);
                known.last_seq = call_ref.seq;
            } else if rank < known.rank {
                known.launches = 1;
                known.last_seq = call_ref.seq;
            }
            if rank < known.rank {
                known.call_ref = call_ref;
                known.state = state;
                known.offset = offset;
                known.used = used;
                known.link = link;
                known.rank = rank;
            }
        } else if self.candidates.get(room - 1).is_none_or(|worst| rank < worst.rank) {
            let (name, launches, last_seq) = (name.into(), 1, call_ref.seq);
            self.candidates.truncate(room - 1);
            let new =
                Candidate { call_ref, state, offset, name, used, link, rank, launches, last_seq };
            self.candidates.push(new);
        }
        self.candidates.sort_by_key(|candidate| candidate.rank);
    }

    /// Whether this argument was null in an earlier launch too, and in one that finished.
    fn see_null(&mut self, work: &Work<'_>, used: &Use) -> (bool, bool) {
        let key = || (FixedState::default().hash_one(work.name), used.argument);
        if self.reading != Reading::Null
            || (self.nulls.len() == MAX_NULLS && !self.nulls.contains_key(&key()))
        {
            return (false, false);
        }
        let new = Null { first_seq: work.call_ref.seq, finished: false };
        let null = self.nulls.entry(key()).or_insert(new);
        let earlier = (null.first_seq < work.call_ref.seq, null.finished);
        null.finished |= work.state != WorkState::Running;
        earlier
    }

    /// Kernels index upwards, so any pointer below the bytes is nearer than one above them.
    fn distance(&self, used: &Use) -> u64 {
        match self.bytes.start.saturating_sub(used.address) {
            _ if used.is_transfer() || self.wrong_data => 0,
            _ if used.address >= self.bytes.end => (used.address - self.bytes.end) | 1 << 63,
            below => below,
        }
    }

    /// Once a log has named the kernel that failed, `only_named` leaves other work out.
    pub fn support(&self, only_named: bool) -> Support {
        let starts_inside = |candidate: &Candidate| {
            self.reading.span().is_some_and(|span| span.range().contains(&candidate.used.address))
        };
        let support = |candidate: &Candidate| match candidate.link {
            _ if only_named && !candidate.is_named() => Support::None,
            _ if candidate.state != WorkState::Running && !candidate.is_named() => Support::None,
            Link::Stale if candidate.used.role != Role::Guessed => Support::StalePointer,
            _ if matches!(self.reading, Reading::Freed(_)) && self.precedes_free(candidate) => {
                Support::None
            }
            _ if candidate.used.is_transfer() && starts_inside(candidate) => Support::Reach,
            _ => Support::Pointer,
        };
        self.candidates.iter().map(support).max().unwrap_or(Support::None)
    }

    /// The stream-ordered free of its memory.
    pub fn ordered_free(&self) -> Option<&CallRef> {
        self.changes
            .iter()
            .find(|call_ref| call_ref.kind == CallKind::Free && call_ref.queue.is_some())
    }

    /// Whether the free waits its turn behind this work.
    pub fn precedes_free(&self, candidate: &Candidate) -> bool {
        let work = candidate.call_ref;
        work.queue.is_some_and(|queue| self.ahead_of_free.get(&queue) > Some(&work.seq))
    }

    /// Puts work that races with the free first, which only the last event can tell.
    pub fn put_races_first(&mut self) {
        if let Reading::Freed(_) = self.reading {
            let mut candidates = std::mem::take(&mut self.candidates);
            candidates.sort_by_key(|it| {
                (!it.is_named(), it.state != WorkState::Running, self.precedes_free(it))
            });
            self.candidates = candidates;
        }
    }

    /// `memory` is as it stood at the failure.
    pub fn suspect(
        &self,
        found: &Candidate,
        memory: &MemoryMap,
        reader: &mut CallReader,
    ) -> Option<Suspect> {
        let Candidate { call_ref, used, .. } = found;
        let freed = self.reading.span();
        let when = PointInTime {
            memory,
            seq: call_ref.seq,
            in_graph: call_ref.kind == CallKind::GraphLaunch,
            freed,
        };
        let wanted = Some((used.argument, used.field));
        reader.record(found.offset, |reader, recorded, api, kernel| {
            let mut suspect = describe(reader, call_ref, (recorded, api, kernel), when, wanted);
            let signature = kernel.map(|kernel| reader.signature(&kernel)).unwrap_or_default();
            let count = kernel.as_ref().map_or(0, declared_count);
            let subject = wording::subject(used, signature.type_of(used.argument, count));
            suspect.argument = used.argument();
            suspect.reason = self.reason(found, &subject) + &self.same_pointer(found, &suspect);
            if found.launches > 1 && !self.wrong_data {
                suspect.reason += &format!("; {} such calls were in flight", found.launches);
                if found.link != Link::Stale && !self.is_first_null(found, used.argument) {
                    suspect.reason += ", a tie of which this is the latest";
                }
            }
            if let WorkState::Implied(seq) = found.state {
                suspect.reason += &implied(seq);
            }
            suspect
        })
    }

    fn reason(&self, found: &Candidate, subject: &str) -> String {
        let address = found.used.address;
        let below = wording::amount(self.bytes.start.saturating_sub(address));
        let span = match self.reading {
            Reading::Null if address == 0 => return format!("{subject} at null"),
            Reading::Null => return format!("{subject} at {address:#x}, which is near null"),
            _ if found.link == Link::Arena => {
                return format!("{subject} at {address:#x}, in the same address reservation");
            }
            Reading::Unknown(_) if address >= self.bytes.start => {
                return format!("{subject} at {address:#x}, where nothing is allocated");
            }
            Reading::Unknown(_) => return format!("{subject} {below} before the address"),
            Reading::Live(span) | Reading::Freed(span) | Reading::Outside(span) => span,
        };
        let position = format!("{subject} {}", wording::position(address, &span));
        match self.reading {
            _ if found.link == Link::Stale => {
                format!("{position}, already {}", wording::lifetime(&span))
            }
            _ if self.wrong_data => format!("{position} that was read back"),
            Reading::Freed(_) if self.precedes_free(found) => {
                format!("{position}, whose stream-ordered free waits for it")
            }
            Reading::Freed(_) => format!("{position}, which was then {}", wording::lifetime(&span)),
            Reading::Outside(_) if found.used.is_transfer() => {
                format!("{position}, and so reaches the address")
            }
            _ if address < self.bytes.start => format!("{position}, {below} before the address"),
            _ => position,
        }
    }

    /// Whether no earlier launch of this kernel had this argument null.
    fn is_first_null(&self, found: &Candidate, argument: u16) -> bool {
        let key = (FixedState::default().hash_one(&*found.name), argument);
        self.nulls.get(&key).is_some_and(|null| null.first_seq == found.call_ref.seq)
    }

    /// The other arguments with the same pointer.
    fn same_pointer(&self, found: &Candidate, suspect: &Suspect) -> String {
        let others = suspect.arguments.iter().filter(|other| {
            Some(other.index) != suspect.argument
                && other.pointers.iter().any(|pointer| pointer.address.0 == found.used.address)
        });
        let others: Vec<_> = others.map(|other| other.index as u16).collect();
        let listed = others.iter().map(u16::to_string).collect::<Vec<_>>().join(", ");
        let is_new = |&argument: &u16| self.is_first_null(found, argument);
        let stands_out = is_new(&found.used.argument) && !others.iter().any(is_new);
        let verdict = if stands_out { "as in an earlier launch" } else { "a tie" };
        match others.len() {
            0 => String::new(),
            1 => format!("; so does argument {listed}, {verdict}"),
            _ => format!("; so do arguments {listed}, {verdict}"),
        }
    }
}

fn implied(seq: u64) -> String {
    format!("; but event {seq} should have waited for it")
}

/// Work in flight that nothing else ties to the failure.
pub fn unlinked_suspect(
    (call_ref, state): (&CallRef, WorkState),
    reason: &str,
    memory: &MemoryMap,
    reader: &mut CallReader,
) -> Option<Suspect> {
    let when = PointInTime {
        memory,
        seq: call_ref.seq,
        in_graph: call_ref.kind == CallKind::GraphLaunch,
        freed: None,
    };
    reader.record(call_ref.offset, |reader, recorded, api, kernel| {
        let mut suspect = describe(reader, call_ref, (recorded, api, kernel), when, None);
        suspect.reason = reason.to_owned();
        let pointers =
            suspect.arguments.iter().flat_map(|it| it.pointers.iter().map(|p| (it.index, p)));
        let mut declared = pointers.filter(|(_, pointer)| pointer.field_offset.is_none());
        if let Some((index, freed)) = declared.find(|(_, it)| it.state == PointerState::FREED) {
            suspect.reason += &format!("; argument {index} points {}", freed.target);
            suspect.argument = Some(index);
        }
        if let (CallKind::GraphLaunch, Some(nodes)) = (call_ref.kind, call_ref.size) {
            suspect.reason += &format!("; its graph has {}", text::counted(nodes, "node", "nodes"));
        }
        if let WorkState::Implied(seq) = state {
            suspect.reason += &implied(seq);
        }
        suspect
    })
}

fn describe(
    reader: &mut CallReader,
    call_ref: &CallRef,
    (recorded, api, kernel): (u64, &Api, Option<Kernel<'_>>),
    when: PointInTime<'_>,
    wanted: Option<(u16, u16)>,
) -> Suspect {
    let mut suspect = Suspect::default();
    suspect.seq = Some(call_ref.seq);
    suspect.api = Some(api.name().to_owned());
    suspect.captured_seq = Some(recorded).filter(|&recorded| recorded != call_ref.seq);
    suspect.device = call_ref.queue.map(|queue| queue.device);
    suspect.stream = call_ref.stream();
    if let Some(kernel) = kernel {
        suspect.kernel = Some(kernel.name().into_owned());
        suspect.kernel_demangled.clone_from(&reader.signature(&kernel).demangled);
        // A trace does not give the shape of every launch.
        suspect.workgroup = Some(kernel.block()).filter(|block| *block != [0; 3]);
        suspect.grid = suspect.workgroup.map(|_| api.blocks(&kernel));
        suspect.resources = reader.resources(&kernel);
        suspect.arguments = reader.arguments(&kernel, when, wanted);
    }
    suspect
}
