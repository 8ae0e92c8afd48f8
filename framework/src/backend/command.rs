//! What a device can be asked to do.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use bytemuck::{Pod, Zeroable};

use super::Fence;
use crate::error::Result;

/// Packed kernel arguments. The padding of a struct stays uninitialized.
pub(crate) type Args = [MaybeUninit<u8>];

/// The byte that `sim` puts in memory that holds no value: NaN as a float, -1 as an integer.
pub(crate) const POISON: u8 = 0xff;

/// The blocks, threads and dynamic shared memory of a launch.
///
/// A grid with no blocks is allowed, and runs nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub(crate) blocks: [u32; 3],
    pub(crate) threads: [u32; 3],
    pub(crate) shared_bytes: u32,
}

impl Grid {
    /// At least one thread for each of `elements`, in blocks of 256.
    pub fn covering(elements: usize) -> Self {
        Self::covering_by(elements, 256)
    }

    /// At least one thread for each of `elements`, in blocks of `threads`.
    pub fn covering_by(elements: usize, threads: u32) -> Self {
        // A count that does not fit is refused at the launch.
        let blocks = elements.div_ceil(threads.max(1) as usize);
        Self::new(blocks.try_into().unwrap_or(u32::MAX), threads)
    }

    /// A one-dimensional grid: `<<<blocks, threads>>>`.
    pub fn new(blocks: u32, threads: u32) -> Self {
        Self::new_3d([blocks, 1, 1], [threads, 1, 1])
    }

    /// A grid of up to three dimensions.
    pub fn new_3d(blocks: [u32; 3], threads: [u32; 3]) -> Self {
        Self { blocks, threads, shared_bytes: 0 }
    }

    /// Keeps to at most `blocks` along x, for a kernel that strides over the grid.
    #[must_use]
    pub fn at_most(mut self, blocks: u32) -> Self {
        self.blocks[0] = self.blocks[0].min(blocks);
        self
    }

    /// Gives each block this many bytes of dynamic shared memory.
    #[must_use]
    pub fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }

    pub(crate) fn block_count(&self) -> u64 {
        self.blocks.iter().fold(1, |count: u64, &n| count.saturating_mul(n.into()))
    }

    #[inline]
    pub(crate) fn threads_per_block(&self) -> u64 {
        self.threads.iter().fold(1, |count: u64, &n| count.saturating_mul(n.into()))
    }
}

/// A copy or a fill. `cuda/moves.cu` reads the same layout; all zeros do nothing.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Move {
    pub to: u64,
    /// The source, or for a fill eight bytes that repeat from every multiple of eight.
    pub from: u64,
    pub bytes: u64,
    /// If not zero, the address of a `u32`: only that many elements are copied, and the number
    /// itself is written [`Move::HEADER`] bytes before `to`.
    pub count: u64,
    pub element_bytes: u64,
    pub kind: u64,
}

impl Move {
    pub const COPY: u64 = 0;
    pub const FILL: u64 = 1;
    pub const UPLOAD: u64 = 2;
    pub const DOWNLOAD: u64 = 3;
    pub const HEADER: u64 = 16;

    pub fn new(kind: u64, to: u64, from: u64, bytes: u64) -> Self {
        Self { to, from, bytes, kind, ..Self::default() }
    }

    /// A fill with [`POISON`], after which the memory still holds no value.
    pub fn poison(to: u64, bytes: u64) -> Self {
        let pattern = u64::from_ne_bytes([POISON; 8]);
        Self { element_bytes: 1, ..Self::new(Self::FILL, to, pattern, bytes) }
    }

    /// No other fill has elements.
    pub fn is_poison(&self) -> bool {
        self.kind == Self::FILL && self.element_bytes != 0
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0 && self.count == 0
    }

    pub fn accesses(&self) -> [Access; 3] {
        let (header, count) = if self.count == 0 { (0, 0) } else { (Self::HEADER, 4) };
        let read = if self.kind == Self::FILL { 0 } else { self.bytes };
        [
            Access { address: self.to - header, bytes: self.bytes + header, write: true },
            Access { address: self.from, bytes: read, write: false },
            Access { address: self.count, bytes: count, write: false },
        ]
    }

    /// The blocks that keep the copy kernel busy without crowding out others.
    pub fn blocks(&self) -> u32 {
        if self.is_empty() { 0 } else { self.bytes.div_ceil(8192).clamp(1, 256) as u32 }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub address: u64,
    pub bytes: u64,
    pub write: bool,
}

impl Access {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        (self.write || other.write)
            && self.bytes > 0
            && other.bytes > 0
            && self.address < other.address + other.bytes
            && other.address < self.address + self.bytes
    }
}

/// The bytes before a kernel's arguments in a table row: its grid, and one unused word.
pub(crate) const ROW_HEADER: usize = 16;

/// A node of a graph that reads everything that changes between events from a table.
#[derive(Clone, Copy, Debug)]
pub(crate) enum GraphNode {
    Kernel {
        kernel: u32,
        threads: [u32; 3],
        shared_bytes: u32,
        table: RowTable,
    },
    /// Rows of [`Move`]s that do not depend on each other.
    Moves(RowTable),
    Route(Route),
    /// Records a timing fence.
    Stamp(Fence),
}

/// A change of course in a sequence of commands that is dealt to *tracks*. Those of one track run in
/// order, and tracks side by side. The sequence begins and ends on track 0, which all others have joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// What follows is on this track.
    On(u8),
    /// Gives a number to the point that the track has got to.
    Signal(u8),
    /// What follows on the track comes after the last point with this number.
    Await(u8),
    /// What follows on the track comes after all that this other one has been given.
    Join(u8),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RowTable {
    pub address: u64,
    pub stride: u32,
    pub rows: u32,
    /// The blocks launched for each row.
    pub blocks: u32,
}

/// A stream lent to the closure of [`Queue::raw`](crate::device::Queue::raw).
#[derive(Debug)]
pub struct RawStream<'a> {
    stream: Option<*mut c_void>,
    loan: PhantomData<&'a ()>,
}

impl RawStream<'_> {
    pub(crate) fn new(stream: Option<*mut c_void>) -> Self {
        Self { stream, loan: PhantomData }
    }

    /// The `CUstream`, whose primary context is current. On `cpu` and `sim` it is `None`: addresses
    /// are host addresses there, and the closure does the work itself.
    pub fn cuda(&self) -> Option<*mut c_void> {
        self.stream
    }
}

pub(crate) type RawWork = Box<dyn FnOnce(RawStream<'_>) -> Result + Send>;
