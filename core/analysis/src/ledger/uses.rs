//! The addresses that a launch, copy or memset hands to the GPU.

use std::ops::Range;

use hrr_pipe_archive::{Argument, ArgumentKind, Direction, Event, Extent, Fields, Launch};

/// An address below this is null plus an offset. No GPU allocation lies so low.
pub const NEAR_NULL: u64 = 16 << 20;
/// The words of plain data that could be addresses.
const PLAUSIBLE: Range<u64> = 1 << 32..1 << 48;
/// A larger struct is a table, whose unused slots keep the pointers of earlier launches.
const MAX_STRUCT: usize = 1024;

/// How an address was handed over, surest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Destination,
    Source,
    /// The kernel's signature declares a pointer.
    Declared,
    /// A word of a struct that capture took for a pointer.
    Flagged,
    /// A word that only looks like one, or a slot of a table.
    Guessed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    pub address: u64,
    /// The bytes that a copy or memset touches. 0 for a kernel, whose reach is not recorded.
    pub size: u64,
    pub role: Role,
    pub argument: u16,
    /// Its offset within the argument.
    pub field: u16,
    /// This side of a copy is, or may be, host memory that HIP knows nothing of.
    pub host: bool,
}

impl Use {
    #[inline]
    fn in_argument(argument: u16, field: usize, address: u64, role: Role) -> Self {
        Self { address, size: 0, role, argument, field: field as u16, host: false }
    }

    pub fn is_transfer(&self) -> bool {
        self.role < Role::Declared
    }

    pub fn argument(&self) -> Option<u32> {
        (!self.is_transfer()).then_some(self.argument.into())
    }

    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size.max(1))
    }
}

/// Shows `visit` each address of an event, in order. Plain data is searched only if `guess`.
#[inline]
pub fn uses(event: &Event<'_>, guess: bool, mut visit: impl FnMut(Use)) {
    match event {
        Event::Launch(Launch { kernel: Some(kernel), .. })
        | Event::AddKernelNode { kernel: Some(kernel), .. } => {
            for (argument, index) in kernel.arguments().zip(0..=u16::MAX) {
                argument_uses(&argument, index, guess, &mut visit);
            }
        }
        Event::Transfer(transfer) => {
            let (to_host, from_host) = match transfer.direction {
                Some(Direction::HostToDevice) => (false, true),
                Some(Direction::DeviceToHost) => (true, false),
                Some(Direction::DeviceToDevice) => (false, false),
                None if transfer.source.is_none() => (false, false),
                Some(Direction::HostToHost) | None => (true, true),
            };
            let sides = [
                (transfer.destination, Role::Destination, to_host),
                (transfer.source, Role::Source, from_host),
            ];
            for (extent, role, host) in sides {
                if let Some(Extent { address, size: size @ 1.. }) = extent {
                    visit(Use { address, size, role, argument: 0, field: 0, host });
                }
            }
        }
        _ => {}
    }
}

/// Nearly every argument is a pointer or a small scalar, and this runs for millions of them.
#[inline(always)]
pub fn argument_uses(argument: &Argument<'_>, index: u16, guess: bool, mut visit: impl FnMut(Use)) {
    let Some(address) = argument.bytes.u64_at(0) else { return };
    if argument.kind == ArgumentKind::Pointer {
        visit(Use::in_argument(index, 0, address, Role::Declared));
    } else {
        fields(*argument, index, guess, &mut visit);
    }
}

#[inline(never)]
fn fields(argument: Argument<'_>, index: u16, guess: bool, visit: &mut impl FnMut(Use)) {
    if argument.kind == ArgumentKind::Hidden {
        return;
    }
    let mut show = |field, address, role| visit(Use::in_argument(index, field, address, role));
    let role = if argument.bytes.len() > MAX_STRUCT { Role::Guessed } else { Role::Flagged };
    if role == Role::Flagged || guess {
        argument.pointers().for_each(|(field, address)| show(field, address, role));
    }
    // Capture flags only what was allocated at the time, so a dangling pointer can go unflagged.
    if guess {
        let mut flagged = argument.pointers().map(|(field, _)| field).peekable();
        // A packed struct aligns its pointers to four bytes only.
        let words = (0..).step_by(4).map_while(|at| Some((at, argument.bytes.u64_at(at)?)));
        for (field, address) in words {
            if PLAUSIBLE.contains(&address) {
                while flagged.next_if(|&at| at < field).is_some() {}
                if flagged.peek() != Some(&field) {
                    show(field, address, Role::Guessed);
                }
            }
        }
    }
}
