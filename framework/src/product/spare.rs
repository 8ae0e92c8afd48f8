//! Large vectors that go from one event to a later one.
//!
//! The system's allocator hands a large block back to the kernel when it is freed, and the next event
//! then pays a page fault for each 4 KiB that it fills. A vector from [`take`] has been filled before.
//!
//! ```
//! let mut energy: Vec<f32> = beamfence::spare::take(100_000);
//! energy.extend((0..100_000).map(|cell| cell as f32));
//! ```
//!
//! Put it into an event, alone or as a column of a table, and it comes back by itself. Hand any other
//! to [`give`]. It is an ordinary `Vec`, so dropping it is no mistake either.

use std::alloc::{Layout, dealloc};
use std::mem::ManuallyDrop;
use std::ops::RangeInclusive;
use std::ptr::NonNull;

use parking_lot::Mutex;

/// In bytes. The allocator is quick with smaller blocks, and larger ones are too much to keep idle.
const SIZES: RangeInclusive<usize> = (64 << 10)..=(64 << 20);
const MOST_BYTES: usize = 256 << 20;
/// A block that has lain unused during so many takes is freed.
const LONGEST_STAY: u32 = 1024;

/// One for all jobs, since a table's conversions and its destructor know nothing of their job.
static SPARES: Mutex<Spares> = Mutex::new(Spares::new());

/// An empty vector with room for at least `capacity` elements.
#[inline]
pub fn take<T>(capacity: usize) -> Vec<T> {
    let Some(layout) = size_class(capacity).and_then(kept_layout::<T>) else {
        return Vec::with_capacity(capacity);
    };
    let capacity = layout.size() / size_of::<T>();
    match take_block(layout) {
        // SAFETY: the global allocator made the block, with the layout of `capacity` elements.
        Some(start) => unsafe { Vec::from_raw_parts(start.as_ptr().cast(), 0, capacity) },
        None => Vec::with_capacity(capacity),
    }
}

/// Drops the elements, and keeps their memory if a later [`take`] is likely to want it.
#[inline]
pub fn give<T>(mut values: Vec<T>) {
    let Some(layout) = kept_layout::<T>(values.capacity()) else { return };
    values.clear();
    let start = NonNull::new(ManuallyDrop::new(values).as_mut_ptr()).expect("it is allocated");
    give_block(Block { start: start.cast(), layout });
}

/// A copy of `values`.
pub(crate) fn copy_of<T: Copy>(values: &[T]) -> Vec<T> {
    let mut copy = take(values.len());
    copy.extend_from_slice(values);
    copy
}

/// There are four for each doubling, so that rounding up wastes a fifth at most.
#[inline]
fn size_class(capacity: usize) -> Option<usize> {
    capacity.checked_next_multiple_of((capacity.checked_next_power_of_two()? / 8).max(1))
}

#[inline]
fn kept_layout<T>(capacity: usize) -> Option<Layout> {
    let layout = Layout::array::<T>(capacity).ok()?;
    (SIZES.contains(&layout.size()) && size_class(capacity) == Some(capacity)).then_some(layout)
}

fn take_block(layout: Layout) -> Option<NonNull<u8>> {
    let (block, _stale) = {
        let mut spares = SPARES.lock();
        (spares.take(layout), spares.take_stale())
    };
    block.map(|block| ManuallyDrop::new(block).start)
}

fn give_block(block: Block) {
    // Freeing takes long, so it comes after the lock.
    let _refused = SPARES.lock().give(block);
}

/// Vectors are kept only while one of these exists, so that a job leaves no memory behind.
pub(crate) struct Keeping(());

impl Keeping {
    pub fn new() -> Self {
        SPARES.lock().jobs += 1;
        Self(())
    }
}

impl Drop for Keeping {
    fn drop(&mut self) {
        let mut spares = SPARES.lock();
        spares.jobs -= 1;
        if spares.jobs == 0 {
            *spares = Spares::new();
        }
    }
}

/// Memory from the global allocator that nothing else points to.
struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it holds no values.
unsafe impl Send for Block {}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: it was a vector's, which had allocated it with this layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) };
    }
}

struct Spares {
    jobs: usize,
    classes: Vec<Class>,
    /// Of all free blocks.
    bytes: usize,
    /// Since the last look for stale blocks.
    takes: u32,
}

struct Class {
    layout: Layout,
    /// No more come in than have gone out. What nobody would take is better off with the allocator.
    taken: usize,
    /// The last is the latest, and the likeliest to be in a cache.
    free: Vec<Block>,
    /// The fewest that were free at any time since the last look for stale blocks.
    unused: usize,
}

impl Spares {
    const fn new() -> Self {
        Self { jobs: 0, classes: Vec::new(), bytes: 0, takes: 0 }
    }

    fn take(&mut self, layout: Layout) -> Option<Block> {
        if self.jobs == 0 {
            return None;
        }
        self.takes += 1;
        let Some(class) = self.classes.iter_mut().find(|class| class.layout == layout) else {
            self.classes.push(Class { layout, taken: 1, free: Vec::new(), unused: 0 });
            return None;
        };
        class.taken += 1;
        let block = class.free.pop()?;
        class.unused = class.unused.min(class.free.len());
        self.bytes -= layout.size();
        Some(block)
    }

    /// Returns the block if it is not kept.
    fn give(&mut self, block: Block) -> Option<Block> {
        let is_owed = |class: &&mut Class| class.layout == block.layout && class.taken > 0;
        let Some(class) = self.classes.iter_mut().find(is_owed) else { return Some(block) };
        class.taken -= 1;
        if self.bytes + block.layout.size() > MOST_BYTES {
            return Some(block);
        }
        self.bytes += block.layout.size();
        class.free.push(block);
        None
    }

    fn take_stale(&mut self) -> Vec<Block> {
        let mut stale = Vec::new();
        if self.takes >= LONGEST_STAY {
            self.takes = 0;
            for class in &mut self.classes {
                self.bytes -= class.unused * class.layout.size();
                stale.extend(class.free.drain(..class.unused));
                class.unused = class.free.len();
            }
        }
        stale
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(bytes: usize) -> Block {
        let start = ManuallyDrop::new(Vec::<u8>::with_capacity(bytes)).as_mut_ptr();
        Block { start: NonNull::new(start).unwrap(), layout: Layout::array::<u8>(bytes).unwrap() }
    }

    #[test]
    fn only_what_is_asked_for_is_kept_and_only_while_it_is() {
        let mut spares = Spares { jobs: 1, ..Spares::new() };
        let mut cycle = |bytes| {
            let new = block(bytes);
            let found = spares.take(new.layout);
            let was_kept = found.is_some();
            spares.take_stale();
            assert!(spares.give(found.unwrap_or(new)).is_none());
            assert!(spares.give(block(bytes)).is_some(), "nobody has asked for a second");
            was_kept
        };
        assert!(!cycle(1 << 20) && cycle(1 << 20) && !cycle(1 << 16));
        assert!((0..2 * LONGEST_STAY).all(|_| cycle(1 << 16)));
        assert_eq!(spares.bytes, 1 << 16);
    }

    #[test]
    fn the_free_blocks_have_a_limit() {
        let (mut spares, bytes) = (Spares { jobs: 1, ..Spares::new() }, *SIZES.end());
        (0..8).for_each(|_| assert!(spares.take(block(bytes).layout).is_none()));
        (0..8).for_each(|_| drop(spares.give(block(bytes))));
        assert_eq!(spares.bytes, MOST_BYTES);
    }
}
