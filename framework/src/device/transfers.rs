//! The queue's copies and fills.

use std::sync::Arc;

use bytemuck::Pod;

use super::recording::Op;
use super::staging::Staging;
use super::stream_pool::OwnedRegion;
use super::{Buffer, HostBuffer, Lifetime, Pending, Queue, Rows, Scope, View, ViewMut};
use crate::backend::{ALIGNMENT, Move, Space};
use crate::error::Result;

impl Queue<'_> {
    /// Memory for `len` elements, cleared to zero.
    pub fn zeros<T: Pod>(&mut self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.reserve(len)?;
        self.fill(&mut buffer, T::zeroed())?;
        Ok(buffer)
    }

    /// Sets every element of a buffer or a view.
    pub fn fill<'a, T: Pod>(&mut self, to: impl Into<ViewMut<'a, T>>, value: T) -> Result {
        let (to, bytes) = (to.into(), bytemuck::bytes_of(&value));
        let byte_at = |at: usize| bytes.get(at % bytes.len().max(1)).copied().unwrap_or(0);
        let repeats = (0..bytes.len()).all(|at| byte_at(at) == byte_at(at + 8));
        if !repeats {
            return self.write(to.0.len(), to, |staging| staging.fill(value));
        }
        let phase = (to.0.address % 8) as usize;
        let pattern = u64::from_ne_bytes(std::array::from_fn(|at| byte_at((at + 8 - phase) % 8)));
        self.touch(to.0, true)?;
        self.push(Op::Move(Move::new(Move::FILL, to.0.address, pattern, to.0.bytes())));
        Ok(())
    }

    /// Copies between two buffers or views of equal length.
    pub fn copy<'a, 'b, T: Pod>(
        &mut self,
        from: impl Into<View<'a, T>>,
        to: impl Into<ViewMut<'b, T>>,
    ) -> Result {
        let (from, to) = (from.into(), to.into().0);
        same_length(from.len(), to.len())?;
        self.touch(from, false)?;
        self.touch(to, true)?;
        self.push(Op::Move(Move::new(Move::COPY, to.address, from.address, to.bytes())));
        Ok(())
    }

    /// A buffer with the elements of an input's view. It shares their memory, unless the view begins
    /// inside its buffer, which a handle cannot.
    pub(crate) fn pass_on<T: Pod>(&mut self, view: View<'_, T>) -> Result<Buffer<T>> {
        if let Some(handle) = view.handle.filter(|it| it.allocation.address == view.address) {
            return Ok(Buffer::new(handle.share(), view.len()));
        }
        let mut copy = self.reserve(view.len())?;
        self.copy(view, &mut copy)?;
        Ok(copy)
    }

    /// A buffer with these values. They are staged at once, so the slice is free afterwards.
    pub fn upload<T: Pod>(&mut self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.reserve(values.len())?;
        self.upload_to(values, &mut buffer)?;
        Ok(buffer)
    }

    /// Writes these values to a buffer or view of equal length.
    pub fn upload_to<'a, T: Pod>(&mut self, values: &[T], to: impl Into<ViewMut<'a, T>>) -> Result {
        self.write(values.len(), to.into(), |staging| staging.copy_from_slice(values))
    }

    fn write<T: Pod>(
        &mut self,
        len: usize,
        to: ViewMut<'_, T>,
        fill: impl FnOnce(&mut [T]),
    ) -> Result {
        same_length(len, to.len())?;
        let mut staging = self.host_alloc(len)?;
        fill(&mut staging);
        self.send(&staging, to)
    }

    /// Pinned memory for `len` elements, not cleared, to fill in place for
    /// [`upload_pinned`](Self::upload_pinned). It can be a product.
    pub fn host_alloc<T: Pod>(&mut self, len: usize) -> Result<HostBuffer<T>> {
        const { assert!(align_of::<T>() <= 16, "elements are aligned to 16 bytes at most") };
        let memory = pin(self.scope, (len as u64).saturating_mul(size_of::<T>() as u64))?;
        let address = memory.region.address;
        // SAFETY: the region is fresh, aligned and large enough, and any bytes are a valid `T`.
        Ok(unsafe { HostBuffer::new(memory, address, len) })
    }

    /// Records a download whose small copies share one region of pinned memory. `bytes` is what they
    /// took in the last event, and becomes what they take in this one.
    pub(crate) fn with_shared_staging<T>(
        &mut self,
        bytes: &mut u64,
        record: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        // A memory checker must know the bounds of each copy.
        let is_shared = self.scope.device.memory.is_plain();
        self.recording().staging = is_shared.then(|| Staging::new(*bytes));
        let recorded = record(self);
        *bytes = self.recording().staging.take().map_or(0, |staging| staging.asked);
        recorded
    }

    /// Pinned memory for a download, which the recording holds: its region and its address.
    fn stage(&mut self, bytes: u64) -> Result<(Arc<OwnedRegion>, u64)> {
        let (scope, recording) = (self.scope, self.recording());
        let piece = recording.staging.as_mut().map(|it| it.piece(bytes, |bytes| pin(scope, bytes)));
        let (memory, address) = match piece.transpose()?.flatten() {
            Some(piece) => piece,
            None => pin(scope, bytes).map(|memory| (memory.clone(), memory.region.address))?,
        };
        if !recording.pinned.last().is_some_and(|last| Arc::ptr_eq(last, &memory)) {
            recording.pinned.push(memory.clone());
        }
        Ok((memory, address))
    }

    /// A buffer with these values, copied straight from their pinned memory.
    pub fn upload_pinned<T: Pod>(&mut self, values: &HostBuffer<T>) -> Result<Buffer<T>> {
        let mut buffer = self.reserve(values.len())?;
        self.send(values, buffer.view_mut())?;
        Ok(buffer)
    }

    fn send<T: Pod>(&mut self, values: &HostBuffer<T>, to: ViewMut<'_, T>) -> Result {
        let ours = |(memory, _): &(&Arc<OwnedRegion>, u64)| {
            Arc::ptr_eq(memory.memory(), &self.scope.device.memory)
        };
        let Some((memory, address)) = values.pinned().filter(ours) else {
            return self.upload_to(values, to);
        };
        self.touch(to.0, true)?;
        self.recording().pinned.push(memory.clone());
        self.push(Op::Move(Move::new(Move::UPLOAD, to.0.address, address, to.0.bytes())));
        Ok(())
    }

    /// Copies a buffer or a view to the host.
    pub fn download<'a, T: Pod + Send>(
        &mut self,
        from: impl Into<View<'a, T>>,
    ) -> Result<Pending<HostBuffer<T>>> {
        let from = from.into();
        self.download_rows(from, &Rows::exactly(from.len()))
    }

    /// Copies the valid rows of a column to the host.
    pub fn download_rows<'a, T: Pod + Send>(
        &mut self,
        column: impl Into<View<'a, T>>,
        rows: &Rows,
    ) -> Result<Pending<HostBuffer<T>>> {
        let (column, capacity, count) = (column.into(), rows.capacity(), rows.count());
        crate::ensure!(
            column.len() >= capacity,
            "a column of {} elements is too short for {capacity} rows",
            column.len()
        );
        let from = column.slice(..capacity);
        self.touch(from, false)?;
        self.touch(count, false)?;
        let header = if count.is_empty() { 0 } else { Move::HEADER };
        // A cast can give a view any alignment, and the host's slice must have it too.
        let align = align_of::<T>() as u64;
        let padding = header.next_multiple_of(align) + align.saturating_sub(ALIGNMENT);
        let (memory, address) = self.stage(padding + from.bytes())?;
        let to = (address + header).next_multiple_of(align);
        self.push(Op::Move(Move {
            count: count.address,
            element_bytes: size_of::<T>() as u64,
            ..Move::new(Move::DOWNLOAD, to, from.address, from.bytes())
        }));
        Ok(self.later(move |_| {
            let counted = std::ptr::with_exposed_provenance::<u32>((to - header) as usize);
            // SAFETY: the copy has ended, and it wrote the count one header before `to`.
            let len = if header == 0 { capacity } else { (unsafe { counted.read() }) as usize };
            let len = Rows::check(len, capacity)?;
            // SAFETY: the copy has ended, and the region holds `capacity` aligned elements at `to`.
            Ok(unsafe { HostBuffer::new(memory, to, len) })
        }))
    }
}

fn pin(scope: &Scope<'_>, bytes: u64) -> Result<Arc<OwnedRegion>> {
    let memory = match scope.lifetime {
        Lifetime::Event(arena, _) => {
            OwnedRegion::from_pool(arena.pool.clone(), Space::Pinned, bytes)
        }
        _ => OwnedRegion::new(&scope.device.memory, Space::Pinned, bytes),
    };
    memory.map(Arc::new)
}

fn same_length(from: usize, to: usize) -> Result {
    crate::ensure!(from == to, "cannot copy {from} elements to a place for {to}");
    Ok(())
}
