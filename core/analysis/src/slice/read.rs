//! Makes an outline, in one pass over the events.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use hrr_pipe_archive::{
    Api, Direction, Event, Fields, Hash, Kernel, Launch, Memory, Numbering, PER_THREAD_STREAM,
    Process, Record, Stored, Transfer,
};
use hrr_pipe_gpu_code::parameter_types;
use rangemap::RangeMap;

use super::apis::{Effect, effect};
use super::{Access, Call, CallId, Interned, Kind, Outline, Shape};
use crate::error::Cause;
use crate::ledger::{NEAR_NULL, Role, uses};
use crate::{Context, Error, Queue, Source};

/// Where a record's first parameter lies, and the one after a pointer or a handle there.
const FIRST: usize = 36;
const SECOND: usize = 44;

impl Outline {
    /// Reads all events of a process.
    pub fn read(process: &Process, numbering: &'static Numbering) -> Result<Self, Error> {
        let stored_code = Stored::code_objects(process)?.iter().map(|file| file.hash).collect();
        let mut reader = Reader { stored_code, ..Reader::default() };
        let apis = Vec::from_iter(numbering.apis().iter().map(|&api| (api, effect(api.name()))));
        let mut file = process.events()?;
        while let Some(record) = file.next_record()? {
            // Most of a framework's calls are queries, or choose the device that it is on already.
            match apis.get(usize::from(record.id)) {
                Some((api, Effect::None)) if !api.is_decoded() => {}
                Some((api, _)) if reader.stays_on_device(record, api) => {}
                _ if reader.next() == CallId::NONE => {
                    return Err(Error::at(&process.events_path(), Cause::TooLong));
                }
                api => reader.take(record, api.copied()),
            }
        }
        let modules = reader.search_modules(process);
        let Reader { calls, shapes, nodes, .. } = reader;
        Ok(Self { process: process.clone(), numbering, calls, shapes, nodes, modules })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Buffer {
    maker: CallId,
    /// A launch's record can bring the contents of such memory, even if the kernel only reads it.
    is_host: bool,
}

#[derive(Default)]
struct Reader {
    calls: Vec<Call>,
    shapes: Interned<Shape>,
    nodes: HashMap<CallId, Vec<CallId>>,
    /// The call in hand, and its parent.
    shape: Shape,
    parent: Option<CallId>,

    context: Context,
    /// Freed memory stays until its addresses are reused, since a dangling pointer needs it too.
    memory: RangeMap<u64, Buffer>,
    handles: HashMap<u64, CallId>,
    /// The call with which each thread last chose a device.
    device_choices: HashMap<u64, CallId>,
    /// Threads that chose by a context, so that their device is in doubt.
    on_context: HashSet<u64>,
    last_records: HashMap<u64, CallId>,
    open_captures: HashMap<Queue, CallId>,
    /// For the handle of a graph or an executable, the call that began the graph.
    graphs: HashMap<u64, CallId>,

    kernels: Interned<Box<[u8]>>,
    /// For each kernel, which of its arguments point to `const`.
    read_only: Vec<Vec<bool>>,
    stored_code: HashSet<Hash>,
    loads: HashMap<Hash, CallId>,
    without_code: HashSet<u32>,
}

impl Reader {
    fn next(&self) -> CallId {
        CallId(self.calls.len() as u32)
    }

    #[inline]
    fn stays_on_device(&mut self, record: Record<'_>, api: &Api) -> bool {
        api.chosen_device(record.bytes).is_some_and(|device| {
            self.context.enter(record.thread);
            device == self.context.device() && !self.on_context.contains(&record.thread)
        })
    }

    #[inline(never)]
    fn take(&mut self, record: Record<'_>, api: Option<(&Api, Effect)>) {
        self.context.enter(record.thread);
        let mut needs = std::mem::take(&mut self.shape.needs);
        needs.clear();
        (self.shape, self.parent) = (Shape { needs, ..Shape::default() }, None);
        let kind = match api {
            Some((api, effect)) => {
                let event = api.decode(record.bytes);
                let kind = self.understand(record, api, effect, &event);
                self.context.follow(&event);
                kind
            }
            None => Some(self.unknown(record)),
        };
        let (Some(kind), id) = (kind, self.next()) else { return };
        self.shape.kind = kind;
        self.need(self.device_choices.get(&record.thread).copied().filter(|&choice| choice != id));
        if let Some(graph) =
            self.parent.filter(|_| !matches!(kind, Kind::Follower | Kind::GraphLaunch))
        {
            self.nodes.entry(graph).or_default().push(id);
        }
        let known = self.shapes.get_index_of(&self.shape);
        let shape = known.unwrap_or_else(|| self.shapes.insert_full(self.shape.clone()).0) as u32;
        let parent = self.parent.unwrap_or(CallId::NONE);
        self.calls.push(Call { offset: record.offset, shape, parent });
    }

    /// Notes what a call needs and makes. `None` if it does nothing.
    fn understand(
        &mut self,
        record: Record<'_>,
        api: &Api,
        effect: Effect,
        event: &Event<'_>,
    ) -> Option<Kind> {
        let id = self.next();
        Some(match *event {
            Event::Launch(Launch { kernel, stream }) => {
                self.parent = stream.and_then(|stream| self.on_stream(stream));
                self.launch(record, kernel, event)
            }
            Event::AddKernelNode { graph, kernel } => {
                self.makes(record, FIRST);
                self.parent = self.graphs.get(&graph).copied();
                self.launch(record, kernel, event)
            }
            Event::LaunchGraph { executable, stream } => {
                if self.on_stream(stream).is_some() {
                    return Some(self.unknown(record));
                }
                self.need(self.handles.get(&executable).copied());
                self.parent = self.graphs.get(&executable).copied();
                self.shape.is_opaque = self.parent.is_none();
                Kind::GraphLaunch
            }
            Event::Transfer(transfer) => self.transfer(record, api, transfer, event),

            Event::Allocate { address, size, memory, stream } => {
                stream.and_then(|stream| self.on_stream(stream));
                if memory == Memory::Global {
                    self.need_handles(record, 32..FIRST + 4);
                    self.makes(record, FIRST + 4);
                } else {
                    // A pool's handle follows the size.
                    self.need_handles(record, SECOND + 8..record.bytes.len());
                }
                let is_host = matches!(memory, Memory::Pinned | Memory::Registered);
                self.place(address, size, Buffer { maker: id, is_host });
                Kind::Allocation
            }
            Event::Free { address, stream } => {
                stream.and_then(|stream| self.on_stream(stream));
                self.follow(self.maker_of(address)?)
            }
            Event::Map { address, handle, .. } => {
                self.need(self.handles.get(&handle).copied());
                self.configure(record, address)
            }
            Event::Unmap { address, .. } => self.configure(record, address),
            Event::Alias { device_address, host_address } => {
                if let Some((range, &buffer)) = self.memory.get_key_value(&host_address)
                    && let Some(base) = device_address.checked_sub(host_address - range.start)
                {
                    self.place(base, range.end - range.start, buffer);
                }
                self.configure(record, host_address)
            }

            Event::SetDevice { .. } => {
                self.device_choices.insert(record.thread, id);
                self.on_context.remove(&record.thread);
                Kind::Setup
            }
            Event::SetContext { context } => {
                self.need(self.handles.get(&context).copied());
                self.device_choices.insert(record.thread, id);
                self.on_context.insert(record.thread);
                Kind::Setup
            }
            Event::NameContext { .. } | Event::CreateStream { .. } => self.makes(record, FIRST),
            Event::DestroyStream { stream: handle } | Event::DestroyEvent { event: handle } => {
                self.end(handle)?
            }

            Event::SyncDevice => {
                self.shape.queue = Some(self.context.queue(0));
                Kind::DeviceWait
            }
            Event::SyncStream { stream } | Event::QueryStream { stream } => {
                self.on_stream(stream);
                Kind::StreamWait
            }
            Event::SyncEvent { event } | Event::QueryEvent { event } => {
                self.need(Some(*self.last_records.get(&event)?));
                Kind::EventWait
            }
            // In a capture these two are the graph's edges, without which it cannot end.
            Event::RecordEvent { event, stream } => {
                self.need(self.handles.get(&event).copied());
                self.last_records.insert(event, id);
                self.on_stream(stream).map_or(Kind::EventRecord, |graph| self.follow(graph))
            }
            Event::WaitEvent { stream, event: waited } => {
                self.need(Some(*self.last_records.get(&waited)?));
                self.context.follow(event);
                self.on_stream(stream).map_or(Kind::EventWait, |graph| self.follow(graph))
            }

            Event::BeginCapture { stream } => {
                self.need_handles(record, FIRST..record.bytes.len());
                self.open_captures.insert(self.context.queue(stream), id);
                Kind::Setup
            }
            Event::EndCapture { stream, graph } => {
                let Some(begin) = self.on_stream(stream) else { return Some(self.unknown(record)) };
                self.handles.extend(graph.map(|graph| (graph, id)));
                self.graphs.extend(graph.map(|graph| (graph, begin)));
                self.follow(begin)
            }
            Event::Instantiate { executable, graph } => {
                // An update needs the executable that it changes.
                let from = if api.name() == "hipGraphExecUpdate" { FIRST } else { SECOND };
                self.need_handles(record, from..SECOND + 8);
                self.handles.insert(executable, id);
                self.graphs.remove(&executable);
                self.graphs.extend(self.graphs.get(&graph).map(|&begin| (executable, begin)));
                Kind::Setup
            }
            Event::ForgetGraph { handle: Some(handle) } if api.name().ends_with("Destroy") => {
                self.end(handle)?
            }

            Event::LoadModule { module, code_object } => self.load(module, code_object),
            Event::RegisterFatBinary { blob, .. } => self.load(record.bytes.u64_at(32)?, blob),
            Event::Failed { .. } => return None,
            Event::Other => self.undecoded(record, api, effect)?,
            _ => self.unknown(record),
        })
    }

    fn undecoded(&mut self, record: Record<'_>, api: &Api, effect: Effect) -> Option<Kind> {
        Some(match (effect, record.bytes.u64_at(FIRST)) {
            (Effect::None, _) => return None,
            (Effect::Makes(at), Some(handle)) => {
                self.need_handles(record, 32..at);
                if api.name() == "hipGraphCreate" {
                    self.graphs.insert(handle, self.next());
                }
                self.makes(record, at)
            }
            (Effect::Ends, Some(handle)) => self.end(handle)?,
            (Effect::Configures, Some(address)) => {
                self.need_handles(record, SECOND..record.bytes.len());
                self.configure(record, address)
            }
            _ => self.unknown(record),
        })
    }

    fn launch(
        &mut self,
        record: Record<'_>,
        kernel: Option<Kernel<'_>>,
        event: &Event<'_>,
    ) -> Kind {
        let number = self.number_of(kernel.map_or(&[], |kernel| kernel.symbol()));
        self.shape.kernel = Some(number);
        let code = kernel.and_then(|kernel| kernel.code_object());
        let load = code.and_then(|code| self.loads.get(&code)).copied();
        self.need(load);
        if load.is_none() && !code.is_some_and(|code| self.stored_code.contains(&code)) {
            self.without_code.insert(number);
        }
        if kernel.is_none() {
            self.opaque(record);
        }
        let read_only = &self.read_only[number as usize];
        uses(event, true, |used| {
            let buffer = self.memory.get(&used.address);
            let is_const = used.role == Role::Declared
                && read_only.get(usize::from(used.argument)) == Some(&true)
                && !buffer.is_some_and(|buffer| buffer.is_host);
            let is_unrecorded = used.role != Role::Guessed && used.address >= NEAR_NULL;
            let maker = buffer.map(|it| it.maker).or(is_unrecorded.then_some(CallId::NONE));
            let access = if is_const { Access::Read } else { Access::Write };
            self.shape.needs.extend(maker.map(|maker| (maker, access)));
        });
        Kind::Launch
    }

    fn number_of(&mut self, symbol: &[u8]) -> u32 {
        self.kernels.get_index_of(symbol).unwrap_or_else(|| {
            let types = parameter_types(&String::from_utf8_lossy(symbol)).unwrap_or_default();
            let is_const = |name: &String| name.trim_end_matches(" restrict").ends_with(" const*");
            self.read_only.push(types.iter().map(is_const).collect());
            self.kernels.insert_full(symbol.into()).0
        }) as u32
    }

    fn transfer(
        &mut self,
        record: Record<'_>,
        api: &Api,
        transfer: Transfer,
        event: &Event<'_>,
    ) -> Kind {
        self.parent = transfer.stream.and_then(|stream| self.on_stream(stream));
        if transfer.destination.is_none() {
            self.opaque(record);
        }
        let kind = match transfer.direction {
            Some(Direction::HostToDevice) => Kind::Upload,
            Some(Direction::DeviceToHost) => Kind::Download,
            _ => Kind::Copy,
        };
        uses(event, false, |used| {
            let found = self.memory.get_key_value(&used.address);
            let access = match used.role {
                // A replay takes an upload's bytes from its blob.
                Role::Source if kind == Kind::Upload && transfer.blob.is_some() => return,
                Role::Source => Access::Read,
                _ if api.is_linear()
                    && !used.host
                    && found.is_some_and(|(range, _)| *range == used.range()) =>
                {
                    Access::Overwrite
                }
                _ => Access::Write,
            };
            let maker = found.map(|(_, it)| it.maker).or((!used.host).then_some(CallId::NONE));
            self.shape.needs.extend(maker.map(|maker| (maker, access)));
        });
        kind
    }

    fn unknown(&mut self, record: Record<'_>) -> Kind {
        self.opaque(record);
        for word in words(record, 32..record.bytes.len(), 4) {
            let capture = self.handles.get(&word).and_then(|_| self.capture_on(word));
            self.need(capture);
            self.parent = self.parent.or(capture).or(self.graphs.get(&word).copied());
        }
        Kind::Unknown
    }

    /// With no layout to go by, a call needs whatever any eight of its bytes could name.
    fn opaque(&mut self, record: Record<'_>) {
        self.shape.is_opaque = true;
        for word in words(record, 32..record.bytes.len(), 1) {
            self.need(self.handles.get(&word).copied());
            self.need(self.last_records.get(&word).copied());
            self.shape.needs.extend(self.maker_of(word).map(|maker| (maker, Access::Write)));
        }
    }

    /// The call goes to this stream. Returns the start of the capture that takes it, if one does.
    fn on_stream(&mut self, stream: u64) -> Option<CallId> {
        let capture = self.capture_on(stream);
        self.shape.queue = Some(self.context.queue(stream));
        self.need(self.handles.get(&stream).copied());
        self.need(capture);
        capture
    }

    fn capture_on(&self, stream: u64) -> Option<CallId> {
        let origin = self.context.capture_of(self.context.queue(stream))?;
        self.open_captures.get(&origin).copied()
    }

    fn need(&mut self, maker: Option<CallId>) {
        self.shape.needs.extend(maker.map(|maker| (maker, Access::Name)));
    }

    fn need_handles(&mut self, record: Record<'_>, within: Range<usize>) {
        words(record, within, 4).for_each(|word| self.need(self.handles.get(&word).copied()));
    }

    /// The call makes the handle at this offset, from those after it.
    fn makes(&mut self, record: Record<'_>, at: usize) -> Kind {
        self.need_handles(record, at + 8..record.bytes.len());
        let handle = record.bytes.u64_at(at).filter(|&handle| handle > PER_THREAD_STREAM);
        let id = self.next();
        self.handles.extend(handle.map(|handle| (handle, id)));
        Kind::Setup
    }

    fn load(&mut self, handle: u64, code: Option<Hash>) -> Kind {
        let id = self.next();
        self.handles.extend((handle > PER_THREAD_STREAM).then_some((handle, id)));
        self.loads.extend(code.map(|code| (code, id)));
        Kind::Module
    }

    fn follow(&mut self, parent: CallId) -> Kind {
        self.parent = Some(parent);
        Kind::Follower
    }

    fn end(&mut self, handle: u64) -> Option<Kind> {
        self.graphs.remove(&handle);
        self.last_records.remove(&handle);
        self.handles.remove(&handle).map(|maker| self.follow(maker))
    }

    fn configure(&mut self, record: Record<'_>, address: u64) -> Kind {
        match self.maker_of(address) {
            Some(maker) => self.follow(maker),
            None => self.unknown(record),
        }
    }

    fn maker_of(&self, address: u64) -> Option<CallId> {
        self.memory.get(&address).map(|buffer| buffer.maker)
    }

    fn place(&mut self, base: u64, size: u64, buffer: Buffer) {
        let range = base..base.saturating_add(size.max(1));
        if base != 0 && !range.is_empty() {
            self.memory.insert(range, buffer);
        }
    }

    /// Playback looks for a kernel with no code of its own in every module. Code that cannot be read
    /// may hold any kernel, and a launch with no name may be of any code.
    fn search_modules(&self, process: &Process) -> HashMap<u32, Vec<CallId>> {
        let mut modules = HashMap::<u32, Vec<CallId>>::default();
        let nameless = self.kernels.get_index_of(&[][..]).map(|number| number as u32);
        for (&hash, &load) in self.loads.iter().filter(|_| !self.without_code.is_empty()) {
            let images = process.code(hash).ok().flatten().map(|code| code.images);
            let images = images.filter(|all| all.iter().any(|image| image.unreadable.is_none()));
            let held: HashSet<u32> = match images {
                Some(images) => {
                    let kernels = images.iter().flat_map(|image| &image.kernels);
                    let numbers =
                        kernels.filter_map(|it| self.kernels.get_index_of(it.symbol.as_bytes()));
                    numbers.map(|number| number as u32).chain(nameless).collect()
                }
                None => self.without_code.clone(),
            };
            for &number in held.intersection(&self.without_code) {
                modules.entry(number).or_default().push(load);
            }
        }
        modules
    }
}

/// The eight-byte words that lie within a range of a record, `step` bytes apart.
fn words(record: Record<'_>, within: Range<usize>, step: usize) -> impl Iterator<Item = u64> {
    let bytes = record.bytes.get(within).unwrap_or_default();
    (0..).step_by(step).map_while(|at| bytes.u64_at(at))
}
