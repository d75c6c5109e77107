//! The work that speaks for one reading of an address, ranked.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use hrr_pipe_sdk::{PointerState, Suspect, text};

use super::arguments::{Moment, Reader, declared_count};
use super::readings::{REACH, Reading, Support};
use super::timeline::{Deed, Mark, keep};
use super::{overlap, words};
use crate::ledger::{Flight, MemoryMap, NEAR_NULL, Role, Span, Use};
use crate::{Kernel, Memory, Queue};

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
    pub mark: Mark,
    /// Of its own record.
    pub offset: u64,
    /// The kernel's symbol, or else the API.
    pub name: &'a [u8],
    pub flight: Flight,
    /// A log ties this kernel to the failure.
    pub named: bool,
}

/// What speaks against a use, weightiest first. The least is the likeliest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    evidence: Evidence,
    /// Among equals: the first use of freed memory, and otherwise the latest launch and node.
    order: (u64, u64),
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
    pub mark: Mark,
    pub flight: Flight,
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
            && (self.link != Link::Stale || self.mark.queue != other.mark.queue)
    }
}

/// The earlier launches in which an argument of a kernel was null.
struct Null {
    first_seq: u64,
    finished: bool,
}

/// A reading, and all that the second pass finds for it.
pub struct Lead {
    pub reading: Reading,
    /// The bytes in question.
    bytes: Range<u64>,
    /// They were read back wrong, rather than faulted on.
    wrong_data: bool,
    /// No pointer outside this range has to do with it.
    pub territory: Range<u64>,
    pub candidates: Vec<Candidate>,
    /// Its allocation and its free.
    pub changes: Vec<Mark>,
    /// If that free is stream-ordered: how far each stream must have got before it happens.
    pub ahead_of_free: HashMap<Queue, u64>,
    /// Its last uses, in flight or not, and the first after its free.
    pub uses: VecDeque<Mark>,
    pub first_stale_use: Option<Mark>,
    /// By a hash of the kernel's name, and the argument.
    nulls: HashMap<(u64, u16), Null>,
}

impl Lead {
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
            territory: own.start.min(bytes.start)..own.end.max(bytes.end),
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
        let lead = Self::new(Reading::Live(buffer), bytes, memory);
        Self { wrong_data: true, territory: buffer.base..end, ..lead }
    }

    /// `memory` is as it stood when the work was sent.
    fn link(&self, memory: &MemoryMap, work: &Work<'_>, used: &Use) -> Option<Link> {
        // A transfer's reach is recorded, so one that misses the bytes is cleared.
        let reaches = !used.is_transfer() || overlap(&used.range(), &self.bytes);
        if !reaches
            || !overlap(&used.range(), &self.territory)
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
            _ if work.mark.seq < span.born => None,
            Some(owner) if owner.is(&span) => Some(Link::Direct),
            Some(owner) if owner.memory == Memory::Mapped => Some(Link::Arena),
            Some(_) => None,
            None if !span.range().contains(&used.address) => {
                matches!(self.reading, Reading::Outside(_)).then_some(Link::Direct)
            }
            None if is_block && !memory.knows_blocks_at(work.mark.seq) => None,
            None if is_block && span.of_graph && work.mark.deed == Deed::GraphLaunch => None,
            None => span.is_dead_at(work.mark.seq).then_some(Link::Stale),
        }
    }

    /// Takes in a use, which may have nothing to do with it.
    #[inline(never)]
    pub fn see(&mut self, memory: &MemoryMap, work: &Work<'_>, used: Use) {
        let Some(link) = self.link(memory, work, &used) else { return };
        let Work { mark, offset, name, flight, named } = *work;
        if used.role != Role::Guessed && self.uses.back().is_none_or(|last| last.seq != mark.seq) {
            let mut step = mark;
            (step.offset, step.address) = (offset, Some(used.address));
            step.size = Some(used.size).filter(|_| used.is_transfer());
            keep(&mut self.uses, USES, step);
            self.first_stale_use = self.first_stale_use.or((link == Link::Stale).then_some(step));
        }
        let (null_before, null_survived) = self.see_null(work, &used);
        if flight == Flight::Done {
            return;
        }
        // The first use of freed memory is the one that faults. Otherwise the process dies soon
        // after its fault, and data is as its last writer left it.
        let order = if link == Link::Stale { (mark.seq, offset) } else { (!mark.seq, !offset) };
        let evidence = Evidence {
            unnamed: !named,
            waited_for: flight != Flight::Running,
            guessed: used.role == Role::Guessed,
            link,
            null_survived,
            distance: self.distance(&used),
        };
        let rank = Rank { evidence, order, null_before };
        // A kernel may read a buffer through one argument now, having written it through another.
        let (by_argument, room) =
            if self.wrong_data { (true, MAX_USERS) } else { (false, MAX_SUSPECTS) };
        let is_same = |known: &&mut Candidate| {
            (known.mark.queue, &*known.name) == (mark.queue, name)
                && (!by_argument || known.used.argument == used.argument)
        };
        if let Some(known) = self.candidates.iter_mut().find(is_same) {
            if link == known.link {
                known.launches += u64::from(known.last_seq != mark.seq);
                known.last_seq = mark.seq;
            } else if rank < known.rank {
                (known.launches, known.last_seq) = (1, mark.seq);
            }
            if rank < known.rank {
                (known.mark, known.flight, known.offset) = (mark, flight, offset);
                (known.used, known.link, known.rank) = (used, link, rank);
            }
        } else if self.candidates.get(room - 1).is_none_or(|worst| rank < worst.rank) {
            let (name, launches, last_seq) = (name.into(), 1, mark.seq);
            self.candidates.truncate(room - 1);
            let new =
                Candidate { mark, flight, offset, name, used, link, rank, launches, last_seq };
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
        let new = Null { first_seq: work.mark.seq, finished: false };
        let null = self.nulls.entry(key()).or_insert(new);
        let earlier = (null.first_seq < work.mark.seq, null.finished);
        null.finished |= work.flight != Flight::Running;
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
            _ if candidate.flight != Flight::Running && !candidate.is_named() => Support::None,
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
    pub fn ordered_free(&self) -> Option<&Mark> {
        self.changes.iter().find(|mark| mark.deed == Deed::Free && mark.queue.is_some())
    }

    /// Whether the free waits its turn behind this work.
    pub fn precedes_free(&self, candidate: &Candidate) -> bool {
        let work = candidate.mark;
        work.queue.is_some_and(|queue| self.ahead_of_free.get(&queue) > Some(&work.seq))
    }

    /// Puts work that races with the free first, which only the last event can tell.
    pub fn settle(&mut self) {
        if let Reading::Freed(_) = self.reading {
            let mut candidates = std::mem::take(&mut self.candidates);
            candidates.sort_by_key(|it| {
                (!it.is_named(), it.flight != Flight::Running, self.precedes_free(it))
            });
            self.candidates = candidates;
        }
    }

    /// `memory` is as it stood at the failure.
    pub fn suspect(
        &self,
        found: &Candidate,
        memory: &MemoryMap,
        reader: &mut Reader,
    ) -> Option<Suspect> {
        let Candidate { mark, used, .. } = found;
        let freed = self.reading.span();
        let moment =
            Moment { memory, seq: mark.seq, in_graph: mark.deed == Deed::GraphLaunch, freed };
        let wanted = Some((used.argument, used.field));
        reader.record(found.offset, |reader, recorded, api, kernel| {
            let mut suspect = describe(reader, mark, (recorded, api, kernel), moment, wanted);
            let signature = kernel.map(|kernel| reader.signature(&kernel)).unwrap_or_default();
            let count = kernel.as_ref().map_or(0, declared_count);
            let subject = words::subject(used, signature.type_of(used.argument, count));
            suspect.argument = used.argument();
            suspect.reason = self.reason(found, &subject) + &self.twins(found, &suspect);
            if found.launches > 1 && !self.wrong_data {
                suspect.reason += &format!("; {} such calls were in flight", found.launches);
                if found.link != Link::Stale && !self.is_first_null(found, used.argument) {
                    suspect.reason += ", a tie of which this is the latest";
                }
            }
            if let Flight::Implied(seq) = found.flight {
                suspect.reason += &implied(seq);
            }
            suspect
        })
    }

    fn reason(&self, found: &Candidate, subject: &str) -> String {
        let address = found.used.address;
        let below = words::amount(self.bytes.start.saturating_sub(address));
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
        let position = format!("{subject} {}", words::position(address, &span));
        match self.reading {
            _ if found.link == Link::Stale => format!("{position}, already {}", words::fate(&span)),
            _ if self.wrong_data => format!("{position} that was read back"),
            Reading::Freed(_) if self.precedes_free(found) => {
                format!("{position}, whose stream-ordered free waits for it")
            }
            Reading::Freed(_) => format!("{position}, which was then {}", words::fate(&span)),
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
        self.nulls.get(&key).is_some_and(|null| null.first_seq == found.mark.seq)
    }

    /// The other arguments with the same pointer.
    fn twins(&self, found: &Candidate, suspect: &Suspect) -> String {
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
pub fn bystander(
    (mark, flight): (&Mark, Flight),
    reason: &str,
    memory: &MemoryMap,
    reader: &mut Reader,
) -> Option<Suspect> {
    let moment =
        Moment { memory, seq: mark.seq, in_graph: mark.deed == Deed::GraphLaunch, freed: None };
    reader.record(mark.offset, |reader, recorded, api, kernel| {
        let mut suspect = describe(reader, mark, (recorded, api, kernel), moment, None);
        suspect.reason = reason.to_owned();
        let pointers =
            suspect.arguments.iter().flat_map(|it| it.pointers.iter().map(|p| (it.index, p)));
        let mut declared = pointers.filter(|(_, pointer)| pointer.field_offset.is_none());
        if let Some((index, freed)) = declared.find(|(_, it)| it.state == PointerState::FREED) {
            suspect.reason += &format!("; argument {index} points {}", freed.target);
            suspect.argument = Some(index);
        }
        if let (Deed::GraphLaunch, Some(nodes)) = (mark.deed, mark.size) {
            suspect.reason += &format!("; its graph has {}", text::counted(nodes, "node", "nodes"));
        }
        if let Flight::Implied(seq) = flight {
            suspect.reason += &implied(seq);
        }
        suspect
    })
}

fn describe(
    reader: &mut Reader,
    mark: &Mark,
    (recorded, api, kernel): (u64, &crate::Api, Option<Kernel<'_>>),
    moment: Moment<'_>,
    wanted: Option<(u16, u16)>,
) -> Suspect {
    let mut suspect = Suspect::default();
    (suspect.seq, suspect.api) = (Some(mark.seq), Some(api.name().to_owned()));
    suspect.captured_seq = Some(recorded).filter(|&recorded| recorded != mark.seq);
    (suspect.device, suspect.stream) = (mark.queue.map(|queue| queue.device), mark.stream());
    if let Some(kernel) = kernel {
        suspect.kernel = Some(kernel.name().into_owned());
        suspect.kernel_demangled.clone_from(&reader.signature(&kernel).demangled);
        (suspect.grid, suspect.workgroup) = (Some(api.blocks(&kernel)), Some(kernel.block()));
        suspect.resources = reader.resources(&kernel);
        suspect.arguments = reader.arguments(&kernel, moment, wanted);
    }
    suspect
}
