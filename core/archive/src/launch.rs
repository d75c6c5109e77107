//! The variable layout of a kernel launch.

use std::borrow::Cow;

use crate::Hash;
use crate::fields::Fields;

/// Between the name and the arguments: hash, grid, block, shared memory and two counts.
const FIXED: usize = 48;
/// The same in a graph's node: the hash and one count.
const NODE_FIXED: usize = 18;
const NODE_PARAMETERS: usize = 60;
const SNAPSHOT: usize = 41;

/// A kernel launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch<'a> {
    /// `None` for the few APIs that are recorded with no name or arguments.
    pub kernel: Option<Kernel<'a>>,
    /// `None` if the record's layout is unknown.
    pub stream: Option<u64>,
}

/// What was launched. Its fields are decoded only when asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel<'a> {
    symbol: &'a [u8],
    /// What lies between the name and the arguments. It starts with the hash.
    fixed: &'a [u8],
    tail: &'a [u8],
    /// A graph's node has its grid, block and shared memory here instead.
    node: Option<&'a [u8; NODE_PARAMETERS]>,
}

impl<'a> Kernel<'a> {
    #[inline]
    pub(crate) fn parse(record: &'a [u8]) -> Option<Self> {
        let (symbol, rest) = record.get(42..)?.split_at_checked(record.u16_at(40)?.into())?;
        let (fixed, tail) = rest.split_at_checked(FIXED)?;
        Some(Self { symbol, fixed, tail, node: None })
    }

    /// The same from `hipGraphAddKernelNode`, which holds these fields from format 6 on.
    pub(crate) fn parse_node(record: &'a [u8]) -> Option<Self> {
        let (symbol, rest) = record.get(276..)?.split_at_checked(record.u16_at(274)?.into())?;
        let (fixed, tail) = rest.split_at_checked(NODE_FIXED)?;
        Some(Self { symbol, fixed, tail, node: Some(record.get(209..)?.first_chunk()?) })
    }

    /// Whether it has a name and the layout accounts for every byte, which no other record does.
    pub(crate) fn is_whole(&self) -> bool {
        let after_arguments = (0..self.argument_count())
            .try_fold(self.tail, |rest, _| Some(Argument::parse(rest)?.1));
        let Some(rest) = after_arguments else { return false };
        let snapshots = usize::from(self.fixed.u16_at(46).unwrap_or_default()) * SNAPSHOT;
        let attributes =
            |bytes: &[u8]| Some(8 + u64::from(bytes.u32_at(0)?) * u64::from(bytes.u32_at(4)?));
        let is_tail =
            |bytes: &[u8]| bytes.is_empty() || attributes(bytes) == Some(bytes.len() as u64);
        // One branch of format 8 put the snapshots last.
        let snapshots_last = rest.len().checked_sub(snapshots).and_then(|end| rest.get(..end));
        self.symbol.first().is_some_and(|&byte| byte != 0)
            && [rest.get(snapshots..), snapshots_last].into_iter().flatten().any(is_tail)
    }

    /// The whole mangled name, as recorded.
    pub fn symbol(&self) -> &'a [u8] {
        self.symbol
    }

    /// The same as text.
    pub fn name(&self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.symbol)
    }

    /// The file in `code_objects` that holds it. One name can be in many.
    pub fn code_object(&self) -> Option<Hash> {
        Hash::at(self.fixed, 0)
    }

    /// In blocks, except under the id of `hipExtModuleLaunchKernel`, where it is in work-items.
    pub fn grid(&self) -> [u32; 3] {
        self.node.map_or(self.fixed.dim3_at(16), |node| node.dim3_at(32)).unwrap_or_default()
    }

    /// Work-items in a block.
    pub fn block(&self) -> [u32; 3] {
        self.node.map_or(self.fixed.dim3_at(28), |node| node.dim3_at(0)).unwrap_or_default()
    }

    /// Dynamic shared memory.
    pub fn shared_bytes(&self) -> u32 {
        self.node.map_or(self.fixed.u32_at(40), |node| node.u32_at(56)).unwrap_or_default()
    }

    /// Whether the record also holds what pinned host memory had in it, as from format 10.
    pub fn has_snapshots(&self) -> bool {
        self.fixed.u16_at(46).is_some_and(|count| count > 0)
    }

    /// In order, as far as the record goes. None also if capture could not reach them.
    pub fn arguments(&self) -> impl Iterator<Item = Argument<'a>> + use<'a> {
        let mut rest = self.tail;
        (0..self.argument_count()).map_while(move |_| {
            let argument;
            (argument, rest) = Argument::parse(rest)?;
            Some(argument)
        })
    }

    #[inline]
    fn argument_count(&self) -> u16 {
        self.fixed.u16_at(if self.node.is_some() { 16 } else { 44 }).unwrap_or_default()
    }
}

/// One argument of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Argument<'a> {
    /// What capture took it for.
    pub kind: ArgumentKind,
    /// Its value.
    pub bytes: &'a [u8],
    offsets: &'a [[u8; 2]],
}

/// What capture took an argument for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentKind {
    /// A scalar or struct in which it saw no pointer. A dangling one goes unseen.
    Plain,
    /// The signature declares a pointer.
    Pointer,
    /// Added by the compiler.
    Hidden,
    /// A scalar or struct with words that looked like device addresses.
    HoldsPointers,
}

impl<'a> Argument<'a> {
    #[inline]
    fn parse(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        use ArgumentKind::*;
        let kind = match bytes.first()? {
            0 => Plain,
            1 => Pointer,
            2 => Hidden,
            3 => HoldsPointers,
            _ => return None,
        };
        let (value, mut rest) = bytes.get(3..)?.split_at_checked(bytes.u16_at(1)?.into())?;
        let mut offsets: &[u8] = &[];
        if kind == HoldsPointers {
            (offsets, rest) = rest.get(2..)?.split_at_checked(2 * usize::from(rest.u16_at(0)?))?;
        }
        Some((Self { kind, bytes: value, offsets: offsets.as_chunks().0 }, rest))
    }

    /// `(offset in the argument, address)` of each word that is declared or flagged as a pointer.
    pub fn pointers(&self) -> impl Iterator<Item = (usize, u64)> + use<'a> {
        let bytes = self.bytes;
        let declared = (self.kind == ArgumentKind::Pointer).then_some(0);
        let flagged = self.offsets.iter().map(|&offset| u16::from_le_bytes(offset).into());
        declared.into_iter().chain(flagged).filter_map(|at| Some((at, bytes.u64_at(at)?)))
    }
}
