//! The program's buffers, and recorded addresses as places in them.

use rangemap::RangeMap;

/// The runtime keeps freed blocks of this size mapped, and packs smaller allocations into them.
const BLOCK: u64 = 2 << 20;

/// How a buffer is allocated.
#[derive(Clone)]
pub(super) enum Allocator {
    Device,
    Managed,
    Host,
    /// On the stream with this name.
    Pool(String),
}

struct Buffer {
    base: u64,
    size: u64,
    allocator: Allocator,
    /// Playback zeroes new memory, and the search relies on it. A stream capture forbids it.
    is_zeroed: bool,
    is_freed: bool,
    is_used_after_free: bool,
}

#[derive(Default)]
pub(super) struct Buffers {
    all: Vec<Buffer>,
    /// A freed buffer stays until its addresses are reused.
    by_address: RangeMap<u64, usize>,
}

impl Buffers {
    /// Returns its index.
    pub fn add(&mut self, base: u64, size: u64, allocator: Allocator, is_zeroed: bool) -> usize {
        let (range, index) = (base..base.saturating_add(size.max(1)), self.all.len());
        if base != 0 && !range.is_empty() {
            self.by_address.insert(range, index);
        }
        let (is_freed, is_used_after_free) = (false, false);
        self.all.push(Buffer { base, size, allocator, is_zeroed, is_freed, is_used_after_free });
        index
    }

    /// The statement that frees it, on a stream if one is named.
    pub fn free(&mut self, address: u64, stream: Option<String>) -> Option<String> {
        let index = *self.by_address.get(&address)?;
        let (buffer, name) = (&mut self.all[index], name(index));
        buffer.is_freed = true;
        Some(match (stream, &buffer.allocator) {
            (Some(stream), _) => format!("CHECK(hipFreeAsync({name}, {stream}));"),
            (None, Allocator::Host) => format!("CHECK(hipHostFree({name}));"),
            (None, _) => format!("CHECK(hipFree({name}));"),
        })
    }

    /// Such as `buffer2 + 512`. A pointer to one past the end counts.
    pub fn pointer(&mut self, address: u64) -> Option<String> {
        let index = self.by_address.get(&address);
        let index = *index.or_else(|| self.by_address.get(&address.checked_sub(1)?))?;
        let buffer = &mut self.all[index];
        buffer.is_used_after_free |= buffer.is_freed;
        Some(match address - buffer.base {
            0 => name(index),
            offset => format!("{} + {offset}", name(index)),
        })
    }

    /// The statements that make a buffer. They depend on its later uses, so ask last.
    pub fn allocation(&self, index: usize) -> String {
        let (buffer, name) = (&self.all[index], name(index));
        let (size, mut lines) = (buffer.size, vec![format!("char* {name};")]);
        let room = if buffer.is_used_after_free && size <= BLOCK { 2 * BLOCK } else { size };
        if room > size {
            lines.push(format!(
                "// {size} bytes were asked for. So few would stay mapped once freed."
            ));
        }
        let place = format!("(void**)&{name}, {room}");
        lines.push(match &buffer.allocator {
            Allocator::Device => format!("CHECK(hipMalloc({place}));"),
            Allocator::Managed => format!("CHECK(hipMallocManaged({place}, hipMemAttachGlobal));"),
            Allocator::Host => format!("CHECK(hipHostMalloc({place}, hipHostMallocDefault));"),
            Allocator::Pool(stream) => format!("CHECK(hipMallocAsync({place}, {stream}));"),
        });
        lines.extend(buffer.is_zeroed.then(|| match &buffer.allocator {
            Allocator::Pool(stream) => {
                format!("CHECK(hipMemsetAsync({name}, 0, {size}, {stream}));")
            }
            Allocator::Host => format!("std::memset({name}, 0, {size});"),
            _ => format!(
                "CHECK(hipMemset({name}, 0, {size}));\nCHECK(hipStreamSynchronize(nullptr));"
            ),
        }));
        lines.join("\n")
    }
}

fn name(index: usize) -> String {
    format!("buffer{}", index + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_that_is_used_after_its_free_is_too_large_to_stay_mapped() {
        for (size, room) in [(1024, 4 << 20), (2 << 20, 4 << 20), (3 << 20, 3 << 20)] {
            let mut buffers = Buffers::default();
            let index = buffers.add(0x1000, size, Allocator::Device, false);
            buffers.free(0x1000, None);
            assert!(buffers.allocation(index).contains(&format!("&buffer1, {size})")));
            buffers.pointer(0x1000);
            assert!(buffers.allocation(index).contains(&format!("&buffer1, {room})")));
        }
    }
}
