//! Turns the bytes of a record into an event.

use crate::api::{Api, Form, Shape, StreamAt};
use crate::{
    Direction, Event, Extent, Fields, Hash, Kernel, Launch, Memory, NULL_STREAM, PER_THREAD_STREAM,
    Transfer,
};

/// HIP pads the rows of a pitched allocation to a multiple of this.
const PITCH_ALIGNMENT: u64 = 256;

impl Api {
    /// Decodes the [bytes](crate::Record::bytes) of one of this API's records. Any beyond the known
    /// fields are ignored.
    #[inline(always)]
    pub fn decode<'a>(&self, record: &'a [u8]) -> Event<'a> {
        match self.shape {
            Shape::Other => Event::Other,
            Shape::Launch | Shape::LaunchOrFixed | Shape::FixedLaunch(_) => {
                Event::Launch(self.launch(record))
            }
            _ => self.call(record).unwrap_or(Event::Malformed),
        }
    }

    /// The device that a successful `hipSetDevice` chose. A quarter of a framework's calls are
    /// such, and this is much cheaper than [`decode`](Self::decode).
    #[inline]
    pub fn chosen_device(&self, record: &[u8]) -> Option<u32> {
        let succeeded = matches!(self.shape, Shape::SetDevice) && record.u32_at(32) == Some(0);
        succeeded.then(|| record.u32_at(36))?
    }

    /// The width in bytes of the rows of a pitched allocation.
    pub fn row_bytes(&self, record: &[u8]) -> Option<u64> {
        record.u64_at(52).filter(|_| self.shape == Shape::AllocatePitched)
    }

    /// Whether it is a copy or a memset of one run of bytes, with no gaps between rows.
    pub fn is_linear(&self) -> bool {
        let is_linear = |form| matches!(form, Form::Copy(_) | Form::CopyPeer | Form::Fill { .. });
        matches!(self.shape, Shape::Transfer { form, .. } if is_linear(form))
    }

    /// What a linear memset repeats: one, two or four bytes.
    pub fn fill_pattern<'a>(&self, record: &'a [u8]) -> Option<&'a [u8]> {
        let Shape::Transfer { form: Form::Fill { element, .. }, .. } = self.shape else {
            return None;
        };
        record.get(44..44 + usize::from(element))
    }

    /// A launch counts even if nothing else can be told of it.
    #[inline]
    fn launch<'a>(&self, record: &'a [u8]) -> Launch<'a> {
        let (kernel, stream_at) = match self.shape {
            Shape::FixedLaunch(stream_at) => (None, stream_at),
            Shape::Launch => (Kernel::parse(record), None),
            _ => (Kernel::parse(record).filter(Kernel::is_whole), None),
        };
        let stream_at = if kernel.is_some() { Some(32) } else { stream_at };
        Launch { kernel, stream: stream_at.and_then(|at| self.stream(record, at.into())) }
    }

    #[inline]
    fn stream(&self, record: &[u8], at: usize) -> Option<u64> {
        let stream = record.u64_at(at)?;
        Some(if self.per_thread && stream == NULL_STREAM { PER_THREAD_STREAM } else { stream })
    }

    /// Nearly every record is a status at 32, then the parameters in order.
    fn call<'a>(&self, record: &'a [u8]) -> Option<Event<'a>> {
        let word = |at| record.u64_at(at);
        let stream = |at| self.stream(record, at);
        let ordered = |at: StreamAt| at.map_or(Some(None), |at| stream(at.into()).map(Some));
        let status = record.u32_at(32)?;
        Some(match self.shape {
            Shape::RegisterFatBinary => {
                Event::RegisterFatBinary { blob: Hash::at(record, 40), size: word(56)? }
            }
            // Before format 6 the address is missing, and it is 0 where it was not resolved.
            Shape::RegisterVariable => match (word(68)?, word(341)) {
                (size, Some(address @ 1..)) => {
                    Event::Allocate { address, size, memory: Memory::Global, stream: None }
                }
                _ => Event::Other,
            },
            // A capture ends even if it fails.
            Shape::EndCapture => {
                Event::EndCapture { stream: stream(36)?, graph: (status == 0).then_some(word(44)?) }
            }
            _ if status != 0 => Event::Failed { status },
            Shape::LaunchGraph => Event::LaunchGraph { executable: word(36)?, stream: stream(44)? },
            Shape::Allocate(memory, at) => Event::Allocate {
                address: word(36)?,
                size: word(44)?,
                memory,
                stream: ordered(at)?,
            },
            Shape::AllocatePitched => {
                let pitch = word(52)?.checked_next_multiple_of(PITCH_ALIGNMENT)?;
                let size = pitch.saturating_mul(word(60)?);
                Event::Allocate { address: word(36)?, size, memory: Memory::Pitched, stream: None }
            }
            Shape::AllocateUnseen => Event::AllocateUnseen,
            Shape::LocateVariable => Event::LocateVariable { address: word(36)? },
            Shape::ImportIpc => Event::ImportIpc { address: word(36)? },
            Shape::Free(at) => Event::Free { address: word(36)?, stream: ordered(at)? },
            Shape::Map => Event::Map { address: word(36)?, size: word(44)?, handle: word(60)? },
            Shape::Unmap => Event::Unmap { address: word(36)?, size: word(44)? },
            Shape::Alias => Event::Alias { device_address: word(36)?, host_address: word(44)? },
            Shape::Transfer { form, stream: at, asynchronous } => {
                let default = if self.per_thread { PER_THREAD_STREAM } else { NULL_STREAM };
                let stream = ordered(at)?.or((!asynchronous).then_some(default));
                Event::Transfer(Transfer { stream, asynchronous, ..transfer(record, form, at)? })
            }
            Shape::SetDevice => Event::SetDevice { device: record.u32_at(36)? },
            Shape::NameContext(at) => {
                let device = at.map_or(Some(None), |at| record.u32_at(at.into()).map(Some))?;
                Event::NameContext { context: word(36)?, device }
            }
            Shape::SetContext => Event::SetContext { context: word(36)? },
            Shape::ResetDevice => Event::ResetDevice,
            Shape::SyncDevice => Event::SyncDevice,
            Shape::CreateStream { has_flags } => {
                let non_blocking = has_flags && record.u32_at(44)? & 1 == 1;
                Event::CreateStream { stream: word(36)?, non_blocking }
            }
            Shape::DestroyStream => Event::DestroyStream { stream: word(36)? },
            Shape::SyncStream => Event::SyncStream { stream: stream(36)? },
            Shape::QueryStream => Event::QueryStream { stream: stream(36)? },
            Shape::RecordEvent => Event::RecordEvent { event: word(36)?, stream: stream(44)? },
            Shape::WaitEvent => Event::WaitEvent { stream: stream(36)?, event: word(44)? },
            Shape::SyncEvent => Event::SyncEvent { event: word(36)? },
            Shape::QueryEvent => Event::QueryEvent { event: word(36)? },
            Shape::DestroyEvent => Event::DestroyEvent { event: word(36)? },
            Shape::BeginCapture => Event::BeginCapture { stream: stream(36)? },
            Shape::Instantiate => Event::Instantiate { executable: word(36)?, graph: word(44)? },
            Shape::AddKernelNode => {
                Event::AddKernelNode { graph: word(44)?, kernel: Kernel::parse_node(record) }
            }
            Shape::ForgetGraph => Event::ForgetGraph { handle: Some(word(36)?) },
            Shape::EditNode => Event::ForgetGraph { handle: None },
            Shape::LoadModule { hash } => {
                Event::LoadModule { module: word(36)?, code_object: Hash::at(record, hash.into()) }
            }
            Shape::Other | Shape::Launch | Shape::LaunchOrFixed | Shape::FixedLaunch(_) => {
                Event::Other
            }
        })
    }
}

fn transfer(record: &[u8], form: Form, stream_at: StreamAt) -> Option<Transfer> {
    use Direction::*;
    let word = |at| record.u64_at(at);
    let extent = |at, size| Some(Extent { address: word(at)?, size });
    // The pitch follows its pointer, and the height follows the width.
    let rows = |at: usize, width_at: usize| {
        let (pitch, width, height) = (word(at + 8)?, word(width_at)?, word(width_at + 8)?);
        let span = pitch.saturating_mul(height.saturating_sub(1)).saturating_add(width);
        extent(at, if width == 0 || height == 0 { 0 } else { span })
    };
    let kind = |at| {
        let known = [HostToHost, HostToDevice, DeviceToHost, DeviceToDevice];
        record.u32_at(at).map(|kind| known.get(kind as usize).copied())
    };
    let mut blob = None;
    let (destination, source, direction) = match form {
        Form::Copy(named) => {
            let (direction, end) = if named.is_some() { (named, 60) } else { (kind(60)?, 64) };
            blob = Hash::at(record, stream_at.map_or(end, |_| end + 8));
            (extent(36, word(52)?)?, extent(44, word(52)?), direction)
        }
        Form::Copy2d => (rows(36, 68)?, rows(52, 68), kind(84)?),
        Form::CopyPeer => (extent(36, word(60)?)?, extent(48, word(60)?), Some(DeviceToDevice)),
        Form::Fill { count, element } => {
            (extent(36, word(count.into())?.saturating_mul(element.into()))?, None, None)
        }
        Form::Fill2d => (rows(36, 56)?, None, None),
        Form::Opaque => return Some(Transfer::default()),
    };
    Some(Transfer {
        destination: Some(destination),
        source,
        direction,
        blob,
        ..Transfer::default()
    })
}
