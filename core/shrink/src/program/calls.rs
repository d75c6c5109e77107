//! Turns records into statements. The calls of all threads become one sequence, as they returned.

use std::collections::{BTreeMap, BTreeSet};

use hrr_pipe_analysis::{Source as _, code};
use hrr_pipe_archive::{
    Api, ArgumentKind, Direction, Event, Hash, Kernel, Launch, Memory, PER_THREAD_STREAM, Record,
    Stored, Transfer, Written,
};
use hrr_pipe_gpu_code::{demangle, function_of, parameter_types};

use super::buffers::{Allocator, Buffers};
use super::source::{Blame, FILES, Helper, Source};
use super::{arguments, text};

/// Calls that the program does in its own way: it loads kernels first, and makes events as needed.
const IMPLIED: [&str; 5] = [
    "hipEventCreate",
    "hipEventCreateWithFlags",
    "hipModuleGetFunction",
    "hipModuleUnload",
    "__hipRegisterVar",
];
/// What the program loads if the capture lacks a kernel's code.
const MISSING_CODE: &str = "kernels.hsaco";

enum Statement {
    Text(String),
    /// Of the buffer with this index.
    Allocation(usize),
}

pub(super) struct Translator<'a> {
    capture: &'a Written,
    blame: Blame<'a>,
    waits_after_launch: bool,
    source: Source,
    declarations: Vec<String>,
    statements: Vec<Statement>,
    buffers: Buffers,
    /// The variable of each stream, event, graph and executable.
    handles: BTreeMap<u64, String>,
    /// How many variables there are of each kind.
    counts: BTreeMap<&'static str, u32>,
    /// The variable of each kernel, by symbol, code and device.
    kernels: BTreeMap<(Vec<u8>, Option<Hash>, usize), String>,
    /// The streams that began a capture which is still open.
    capturing: BTreeSet<u64>,
    device_of_thread: BTreeMap<u64, u32>,
    device_of_stream: BTreeMap<u64, usize>,
    /// The recorded ordinals, by first use. The program numbers them from 0, to need fewer GPUs.
    devices: Vec<u32>,
    device: usize,
}

impl<'a> Translator<'a> {
    pub fn new(capture: &'a Written, blame: Blame<'a>, waits_after_launch: bool) -> Self {
        Self {
            capture,
            blame,
            waits_after_launch,
            source: Source::default(),
            declarations: Vec::new(),
            statements: Vec::new(),
            buffers: Buffers::default(),
            handles: BTreeMap::new(),
            counts: BTreeMap::new(),
            kernels: BTreeMap::new(),
            capturing: BTreeSet::new(),
            device_of_thread: BTreeMap::new(),
            device_of_stream: BTreeMap::new(),
            devices: Vec::new(),
            device: 0,
        }
    }

    pub fn take(&mut self, record: Record<'_>, api: Option<&Api>) {
        if api.and_then(|api| self.express(record, api)).is_none() {
            let name =
                api.map_or_else(|| format!("API {}", record.id), |api| api.name().to_owned());
            self.add(text::comment(&format!("Not expressed: {name}, event {}", record.seq)));
            self.source.not_expressed.insert(name);
        }
    }

    /// The source without its text, the statements that load kernels, and all the others.
    pub fn finish(self) -> (Source, Vec<String>, Vec<String>) {
        let statements = self.statements.into_iter().map(|statement| match statement {
            Statement::Text(text) => text,
            Statement::Allocation(index) => self.buffers.allocation(index),
        });
        (self.source, self.declarations, statements.collect())
    }

    /// `None` if the program cannot make this call.
    fn express(&mut self, record: Record<'_>, api: &Api) -> Option<()> {
        let event = api.decode(record.bytes);
        match event {
            Event::SetDevice { device } => _ = self.device_of_thread.insert(record.thread, device),
            Event::DestroyEvent { event } => _ = self.handles.remove(&event),
            Event::LoadModule { .. } | Event::RegisterFatBinary { .. } | Event::Failed { .. } => {}
            Event::ForgetGraph { .. } if api.name().ends_with("Destroy") => {}
            Event::Other if IMPLIED.contains(&api.name()) => {}
            Event::Allocate { address, size, memory, stream } => {
                let allocator = match memory {
                    Memory::Device | Memory::Pitched => Allocator::Device,
                    Memory::Managed => Allocator::Managed,
                    Memory::Pinned => Allocator::Host,
                    Memory::Pool => Allocator::Pool(self.stream(stream?)),
                    _ => return None,
                };
                self.enter_device(record.thread);
                let index = self.buffers.add(address, size, allocator, self.capturing.is_empty());
                self.statements.push(Statement::Allocation(index));
            }
            _ => {
                self.enter_device(record.thread);
                let statement = self.statement(record, api, event)?;
                self.add(statement);
            }
        }
        Some(())
    }

    fn statement(&mut self, record: Record<'_>, api: &Api, event: Event<'_>) -> Option<String> {
        Some(match event {
            Event::Launch(Launch { kernel, stream }) if !api.name().contains("Cooperative") => {
                self.launch(record.seq, api, kernel?, stream?) + self.wait()
            }
            Event::LaunchGraph { executable, stream } => {
                let (executable, stream) = (self.handles.get(&executable)?, self.stream(stream));
                format!("CHECK(hipGraphLaunch({executable}, {stream}));{}", self.wait())
            }
            Event::Transfer(transfer) if api.is_linear() => {
                self.transfer(transfer, api.fill_pattern(record.bytes))?
            }
            Event::Free { address, stream } => {
                self.buffers.free(address, stream.map(|stream| self.stream(stream)))?
            }
            Event::SyncDevice => "CHECK(hipDeviceSynchronize());".to_owned(),
            Event::CreateStream { stream, non_blocking } => {
                self.device_of_stream.insert(stream, self.device);
                let name = self.declare(stream, "stream");
                let flags = if non_blocking { "hipStreamNonBlocking" } else { "hipStreamDefault" };
                format!("hipStream_t {name};\nCHECK(hipStreamCreateWithFlags(&{name}, {flags}));")
            }
            Event::DestroyStream { stream } => {
                format!("CHECK(hipStreamDestroy({}));", self.handles.remove(&stream)?)
            }
            // A query that was recorded had found the work done.
            Event::SyncStream { stream } | Event::QueryStream { stream } => {
                format!("CHECK(hipStreamSynchronize({}));", self.stream(stream))
            }
            Event::RecordEvent { event, stream } => {
                if !self.handles.contains_key(&event) {
                    let name = self.declare(event, "event");
                    self.add(format!("hipEvent_t {name};\nCHECK(hipEventCreate(&{name}));"));
                }
                let (event, stream) = (self.handles.get(&event)?, self.stream(stream));
                format!("CHECK(hipEventRecord({event}, {stream}));")
            }
            Event::WaitEvent { stream, event } => {
                let (event, stream) = (self.handles.get(&event)?, self.stream(stream));
                format!("CHECK(hipStreamWaitEvent({stream}, {event}, 0));")
            }
            Event::SyncEvent { event } | Event::QueryEvent { event } => {
                format!("CHECK(hipEventSynchronize({}));", self.handles.get(&event)?)
            }
            Event::BeginCapture { stream } => {
                self.capturing.insert(stream);
                let stream = self.stream(stream);
                format!("CHECK(hipStreamBeginCapture({stream}, hipStreamCaptureModeRelaxed));")
            }
            Event::EndCapture { stream, graph } => {
                self.capturing.remove(&stream);
                let (name, stream) = (self.declare(graph?, "graph"), self.stream(stream));
                format!("hipGraph_t {name};\nCHECK(hipStreamEndCapture({stream}, &{name}));")
            }
            Event::Instantiate { executable, graph } if api.name() != "hipGraphExecUpdate" => {
                let graph = self.handles.get(&graph)?.clone();
                let name = self.declare(executable, "executable");
                let call = format!("hipGraphInstantiate(&{name}, {graph}, nullptr, nullptr, 0)");
                format!("hipGraphExec_t {name};\nCHECK({call});")
            }
            _ => return None,
        })
    }

    fn launch(&mut self, seq: u64, api: &Api, kernel: Kernel<'_>, stream: u64) -> String {
        if kernel.has_snapshots() {
            self.source.not_expressed.insert("what the host wrote to pinned memory".to_owned());
        }
        let device = self.device_of_stream.get(&stream).copied().unwrap_or(self.device);
        let dim3 = |[x, y, z]: [u32; 3]| format!("dim3({x}, {y}, {z})");
        let (name, stream) = (self.kernel(kernel, device), self.stream(stream));
        let (grid, block) = (dim3(api.blocks(&kernel)), dim3(kernel.block()));
        let head =
            format!("CHECK(launch({name}, {grid}, {block}, {}, {stream}", kernel.shared_bytes());

        let given = Vec::from_iter(kernel.arguments().filter(|it| it.kind != ArgumentKind::Hidden));
        let types = parameter_types(&kernel.name()).filter(|types| types.len() == given.len());
        let type_of = |index: usize| types.as_ref().map(|types| types[index].as_str());
        let values = given.iter().enumerate().map(|(index, &argument)| {
            arguments::expression(argument, type_of(index), &mut self.buffers, &mut self.source)
        });
        let values = Vec::from_iter(values);
        let Blame { failure, launch } = self.blame;
        if launch != Some(seq) {
            return format!("{}));", [vec![head], values].concat().join(", "));
        }

        let mut lines = vec![text::comment(&format!("The failure: {failure}."))];
        lines.push(head + if values.is_empty() { "" } else { "," });
        for (index, value) in values.iter().enumerate() {
            let is_guilty = failure.argument == Some(index as u32);
            let remark = [type_of(index), is_guilty.then_some("<-- the failure's argument")];
            let remark = Vec::from_iter(remark.into_iter().flatten()).join("  ");
            let comma = if index + 1 < values.len() { "," } else { "" };
            lines.push(format!(
                "    {value}{comma}  {}",
                text::comment(&format!("{index}: {remark}"))
            ));
        }
        lines.join("\n") + "\n));"
    }

    /// The variable of a kernel. All are loaded first, so that no code lands in freed memory.
    fn kernel(&mut self, kernel: Kernel<'_>, device: usize) -> String {
        let key = (kernel.symbol().to_vec(), kernel.code_object(), device);
        if let Some(name) = self.kernels.get(&key) {
            return name.clone();
        }
        let symbol = kernel.name();
        let readable = demangle(&symbol).unwrap_or_else(|| symbol.to_string());
        let ending = text::identifier(&function_of(&readable));
        let name = format!("kernel{}_{ending}", self.kernels.len() + 1);
        let code = self.code_of(kernel).and_then(|hash| self.file(hash, "hsaco"));
        let code = code.unwrap_or_else(|| {
            let what = format!("code that the capture lacks, which is read from {MISSING_CODE}");
            self.source.not_expressed.insert(what);
            text::literal(MISSING_CODE.as_bytes())
        });
        let (symbol, comment) = (text::literal(kernel.symbol()), text::comment(&readable));
        let device = if device == 0 { String::new() } else { format!(", {device}") };
        self.declarations.push(format!(
            "{comment}\nhipFunction_t {name} =\n    load_kernel({code}, {symbol}{device});"
        ));
        self.source.helpers.extend([Helper::File, Helper::Launch]);
        self.kernels.insert(key, name.clone());
        name
    }

    /// The code that a launch names, or else the first that has its kernel.
    fn code_of(&self, kernel: Kernel<'_>) -> Option<Hash> {
        let process = &self.capture.process;
        kernel.code_object().filter(|&hash| Stored::find(process, hash).is_some()).or_else(|| {
            let has_it = |hash: &Hash| {
                let code = process.code(*hash).ok().flatten();
                code.is_some_and(|code| code.kernel(&kernel.name(), None).is_some())
            };
            code::list(process).ok()?.iter().map(|file| file.hash).find(has_it)
        })
    }

    fn transfer(&mut self, transfer: Transfer, pattern: Option<&[u8]>) -> Option<String> {
        let (destination, stream) = (transfer.destination?, self.stream(transfer.stream?));
        let size = destination.size;
        let is_zeros = transfer.blob == Some(Hash::of_zeros(size));
        if transfer.direction == Some(Direction::DeviceToHost) {
            let from = self.buffers.pointer(transfer.source?.address)?;
            let expected =
                self.file(transfer.blob.filter(|_| self.capturing.is_empty())?, "bin")?;
            self.source.helpers.extend([Helper::File, Helper::Compare]);
            return Some(format!("compare({from}, {expected}, {size});"));
        }
        let to = self.buffers.pointer(destination.address)?;
        let (call, parameters) = match (pattern, transfer.direction) {
            (Some(&[byte]), _) => ("hipMemset", format!("{byte}, {size}")),
            (Some(&[a, b]), _) => {
                ("hipMemsetD16", format!("{:#x}, {}", u16::from_le_bytes([a, b]), size / 2))
            }
            (Some(&[a, b, c, d]), _) => {
                ("hipMemsetD32", format!("{:#x}, {}", u32::from_le_bytes([a, b, c, d]), size / 4))
            }
            (_, Some(Direction::HostToDevice)) if is_zeros => ("hipMemset", format!("0, {size}")),
            (_, Some(Direction::HostToDevice)) => {
                let data = self.file(transfer.blob?, "bin")?;
                self.source.helpers.insert(Helper::File);
                ("hipMemcpy", format!("file({data}, {size}), {size}, hipMemcpyHostToDevice"))
            }
            (_, Some(Direction::DeviceToDevice)) => {
                let from = self.buffers.pointer(transfer.source?.address)?;
                ("hipMemcpy", format!("{from}, {size}, hipMemcpyDeviceToDevice"))
            }
            _ => return None,
        };
        let on_stream = format!("CHECK({call}Async({to}, {parameters}, {stream}));");
        Some(match (transfer.asynchronous, transfer.stream) {
            (true, _) => on_stream,
            (false, Some(0)) => format!("CHECK({call}({to}, {parameters}));"),
            (false, _) => format!("{on_stream}\nCHECK(hipStreamSynchronize({stream}));"),
        })
    }

    /// The literal of a stored file's path. `None` if the capture lacks it.
    fn file(&mut self, hash: Hash, ending: &str) -> Option<String> {
        let (name, stored) =
            (format!("{hash}.{ending}"), Stored::find(&self.capture.process, hash)?);
        let literal = text::literal(format!("{FILES}/{name}").as_bytes());
        self.source.files.insert(name, stored.path);
        Some(literal)
    }

    /// HIP refuses a sync during a stream capture.
    fn wait(&self) -> &'static str {
        let waits = self.waits_after_launch && self.capturing.is_empty();
        if waits { "\nCHECK(hipDeviceSynchronize());" } else { "" }
    }

    fn enter_device(&mut self, thread: u64) {
        let ordinal = self.device_of_thread.get(&thread).copied().unwrap_or(0);
        let device = self.devices.iter().position(|&it| it == ordinal).unwrap_or_else(|| {
            self.devices.push(ordinal);
            self.devices.len() - 1
        });
        if std::mem::replace(&mut self.device, device) != device {
            self.add(format!("CHECK(hipSetDevice({device}));"));
        }
    }

    /// Like playback, it takes a stream whose creation is not recorded for the null stream.
    fn stream(&self, handle: u64) -> String {
        let other = if handle == PER_THREAD_STREAM { "hipStreamPerThread" } else { "nullptr" };
        self.handles.get(&handle).map_or(other, String::as_str).to_owned()
    }

    fn declare(&mut self, handle: u64, kind: &'static str) -> String {
        let count = self.counts.entry(kind).or_default();
        *count += 1;
        let name = format!("{kind}{count}");
        self.handles.insert(handle, name.clone());
        name
    }

    fn add(&mut self, statement: String) {
        self.statements.push(Statement::Text(statement));
    }
}
