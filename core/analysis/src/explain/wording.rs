//! Memory, in words and in the types of a finding.

use hrr_pipe_archive::Memory;
use hrr_pipe_sdk::{Address, Allocation, MemoryKind, text};

use crate::ledger::{Role, Span, Use};

fn kind(memory: Memory) -> (MemoryKind, &'static str) {
    match memory {
        Memory::Device => (MemoryKind::DEVICE, "device buffer"),
        Memory::Pitched => (MemoryKind::PITCHED, "pitched buffer"),
        Memory::Pool => (MemoryKind::POOL, "pool buffer"),
        Memory::Managed => (MemoryKind::MANAGED, "managed buffer"),
        Memory::Pinned => (MemoryKind::PINNED, "pinned host buffer"),
        Memory::Registered => (MemoryKind::REGISTERED, "registered host buffer"),
        Memory::Reserved => (MemoryKind::RESERVED, "address reservation"),
        Memory::Mapped => (MemoryKind::MAPPED, "mapping"),
        Memory::Global => (MemoryKind::GLOBAL, "device variable"),
        Memory::Imported => (MemoryKind::IMPORTED, "imported buffer"),
        Memory::Segment => (MemoryKind::SEGMENT, "segment"),
        Memory::Block => (MemoryKind::BLOCK, "tensor block"),
    }
}

pub fn allocation(span: Span) -> Allocation {
    let mut allocation = Allocation::default();
    allocation.base = Address(span.base);
    allocation.size = span.size;
    allocation.allocated_seq = Some(span.allocated_seq);
    allocation.freed_seq = span.freed_seq;
    allocation.memory = kind(span.memory).0;
    allocation.device = span.device;
    allocation
}

/// Exact while it is small, since a few bytes too many are the usual defect.
pub fn amount(bytes: u64) -> String {
    if bytes < 1 << 20 && !bytes.is_multiple_of(1024) {
        format!("{bytes} B")
    } else {
        text::bytes(bytes)
    }
}

/// `the 1 MiB device buffer`
pub fn the(span: &Span) -> String {
    match span.size {
        0 => format!("the {}", kind(span.memory).1),
        size => format!("the {} {}", amount(size), kind(span.memory).1),
    }
}

/// `freed at event 12`, or else `allocated at event 3`.
pub fn lifetime(span: &Span) -> String {
    match (span.freed_seq, span.memory) {
        (Some(freed_seq), Memory::Block | Memory::Segment) => {
            format!("released before event {freed_seq}")
        }
        (Some(freed_seq), Memory::Mapped) => format!("unmapped at event {freed_seq}"),
        (Some(freed_seq), Memory::Registered) => format!("unregistered at event {freed_seq}"),
        (Some(freed_seq), Memory::Imported) => format!("closed at event {freed_seq}"),
        (Some(freed_seq), _) => format!("freed at event {freed_seq}"),
        (None, Memory::Block | Memory::Segment) => {
            format!("handed out before event {}", span.allocated_seq)
        }
        (None, Memory::Device | Memory::Pitched | Memory::Pool | Memory::Managed) => {
            format!("allocated at event {}", span.allocated_seq)
        }
        (None, _) => format!("made at event {}", span.allocated_seq),
    }
}

/// `8 KiB into the 1 MiB device buffer`, and likewise before it or past its end.
pub fn position(address: u64, span: &Span) -> String {
    let the = the(span);
    match address.checked_sub(span.base) {
        None => format!("{} before {the}", amount(span.base - address)),
        Some(0) => format!("at the start of {the}"),
        Some(into) if into < span.size => format!("{} into {the}", amount(into)),
        Some(into) if into == span.size => format!("just past the end of {the}"),
        Some(into) => format!("{} past the end of {the}", amount(into - span.size)),
    }
}

/// `8 KiB into the 1 MiB device buffer freed at event 12`
pub fn place(address: u64, span: &Span) -> String {
    format!("{} {}", position(address, span), lifetime(span))
}

/// How a sentence about a use begins, such as ``argument 2 (`float const*`) points``.
pub fn subject(used: &Use, type_name: Option<&str>) -> String {
    let type_name = type_name.map(|name| format!(" (`{}`)", text::clip(name, 60)));
    let argument = format!("argument {}{}", used.argument, type_name.unwrap_or_default());
    match used.role {
        Role::Destination => format!("it writes {} starting", amount(used.size)),
        Role::Source => format!("it reads {} starting", amount(used.size)),
        Role::Declared => format!("{argument} points"),
        Role::Flagged => format!("the field at +{} of {argument} points", used.field),
        Role::Guessed => {
            format!("the word at +{} of {argument}, if it is a pointer, points", used.field)
        }
    }
}
