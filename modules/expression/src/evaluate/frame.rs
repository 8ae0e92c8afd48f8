//! A chunk of entries, parts of it, and the buffers that hold them.

use super::Batch;
use super::lanes::Lane;
use crate::error::Result;
use crate::node::{Node, SLOTS};

/// The most entries in a frame. A few buffers of as many doubles fit the first cache.
pub const CHUNK: usize = 512;
/// Buffers are longer by this, so that short runs can be written with no regard to their length.
pub const SLACK: usize = 8;

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub events: &'a [u32],
    /// By slot. Those that nothing here reads may be empty.
    pub rows: [&'a [u32]; SLOTS],
    /// The entries do not repeat for the rows of the slots before this one.
    pub first_slot: usize,
}

impl<'a> Frame<'a> {
    pub fn of_events(events: &'a [u32], first_slot: usize) -> Self {
        Self { events, rows: [&[]; SLOTS], first_slot }
    }
}

/// px, py, pz and the energy. It is loaded in one piece, which must not cross a cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub struct Vector(pub [f64; 4]);

/// Spare buffers, all of one length. One that an error drops is made again.
#[derive(Default)]
pub struct Pool<T>(Vec<Box<[T]>>);

impl<T: Clone + Default> Pool<T> {
    /// The contents are left from the last use.
    #[inline]
    pub fn take(&mut self) -> Box<[T]> {
        self.0.pop().unwrap_or_else(|| vec![T::default(); CHUNK + SLACK].into())
    }

    #[inline]
    pub fn give(&mut self, buffer: Box<[T]>) {
        self.0.push(buffer);
    }
}

#[derive(Default)]
pub struct Pools {
    pub doubles: Pool<f64>,
    pub conditions: Pool<bool>,
    pub integers: Pool<i128>,
    pub positions: Pool<u32>,
    pub bytes: Pool<u8>,
    pub vectors: Pool<Vector>,
}

/// Writes the positions of the true ones, with no branch to mispredict, and counts them.
pub fn positions_of(wanted: impl Iterator<Item = bool>, positions: &mut [u32]) -> usize {
    let mut count = 0;
    for (position, is_wanted) in wanted.enumerate() {
        positions[count] = position as u32;
        count += usize::from(is_wanted);
    }
    count
}

impl Batch<'_> {
    /// Hands a node's values to `then`.
    #[inline]
    pub(super) fn with<T: Lane>(
        &mut self,
        node: &Node,
        frame: &Frame,
        then: impl FnOnce(&mut Self, &[T]) -> Result,
    ) -> Result {
        let mut buffer = T::pool(self.pools).take();
        let values = &mut buffer[..frame.events.len()];
        T::evaluate(self, node, frame, values)?;
        then(self, values)?;
        T::pool(self.pools).give(buffer);
        Ok(())
    }

    /// Hands `then` a frame of the `chosen` entries, with the rows of these `slots`.
    pub(super) fn part(
        &mut self,
        frame: &Frame,
        chosen: &[u32],
        slots: u8,
        then: &mut dyn FnMut(&mut Self, &Frame) -> Result,
    ) -> Result {
        let mut pick = |from: &[u32]| {
            let mut buffer = self.pools.positions.take();
            buffer.iter_mut().zip(chosen).for_each(|(to, &entry)| *to = from[entry as usize]);
            buffer
        };
        let events = pick(frame.events);
        let rows: [_; SLOTS] =
            std::array::from_fn(|slot| (slots >> slot & 1 == 1).then(|| pick(frame.rows[slot])));
        let mut part = Frame::of_events(&events[..chosen.len()], frame.first_slot);
        for (slot, rows) in part.rows.iter_mut().zip(&rows) {
            *slot = rows.as_ref().map_or(&[], |rows| &rows[..chosen.len()]);
        }
        then(self, &part)?;
        rows.into_iter().flatten().for_each(|buffer| self.pools.positions.give(buffer));
        self.pools.positions.give(events);
        Ok(())
    }

    /// Evaluates a node for the `chosen` entries alone, and leaves the rest of `out` as it is.
    pub(super) fn only<T: Lane>(
        &mut self,
        chosen: &[u32],
        node: &Node,
        frame: &Frame,
        out: &mut [T],
    ) -> Result {
        if chosen.len() == out.len() {
            return T::evaluate(self, node, frame, out);
        }
        if chosen.is_empty() {
            return Ok(());
        }
        self.part(frame, chosen, node.slots, &mut |batch, part| {
            batch.with(node, part, |_, values| {
                chosen.iter().zip(values).for_each(|(&entry, &value)| out[entry as usize] = value);
                Ok(())
            })
        })
    }

    /// Replaces with a node's values those of `out` that `is_wanted`, given the entry and its value.
    pub(super) fn replace<T: Lane>(
        &mut self,
        node: &Node,
        frame: &Frame,
        out: &mut [T],
        is_wanted: impl Fn(usize, T) -> bool,
    ) -> Result {
        if node.is_light() {
            return self.with(node, frame, |_, values| {
                for (entry, (old, &new)) in out.iter_mut().zip(values).enumerate() {
                    *old = std::hint::select_unpredictable(is_wanted(entry, *old), new, *old);
                }
                Ok(())
            });
        }
        let mut chosen = self.pools.positions.take();
        let wanted = out.iter().enumerate().map(|(entry, &old)| is_wanted(entry, old));
        let count = positions_of(wanted, &mut chosen);
        self.only(&chosen[..count], node, frame, out)?;
        self.pools.positions.give(chosen);
        Ok(())
    }
}
