//! Columns with a list in each row.

use std::fmt::Debug;

use super::{Column, ColumnType, Element, Field};
use crate::device::{Buffer, Pending, Queue, Rows};
use crate::error::Result;
use crate::product::{Download, Forms, Product, Upload, spare};

/// A list of values in each row, stored end to end. `[T]` in a [`table!`](crate::table!).
#[derive(Clone, Debug, PartialEq)]
pub struct Jagged<T> {
    offsets: Vec<u32>,
    values: Vec<T>,
}

/// The device form of a [`Jagged`].
#[derive(Debug)]
pub struct DeviceJagged<T: Element> {
    /// Row `i` is `values[offsets[i]..offsets[i + 1]]`. It starts at 0, and is one longer than the rows.
    pub offsets: Buffer<u32>,
    /// The lists, end to end.
    pub values: Buffer<T::Stored>,
    /// How many of `values` a copy to the host has to bring.
    pub total: Rows,
}

/// A [`Jagged`] of any element type.
pub trait JaggedColumn: Debug + Sync + sealed::Sealed {
    /// Row `i` is `values[offsets[i]..offsets[i + 1]]`.
    fn offsets(&self) -> &[u32];
    /// The lists, end to end.
    fn flat(&self) -> Column<'_>;
    /// The column's type.
    fn kind(&self) -> ColumnType;
}

mod sealed {
    pub trait Sealed {
        fn discard_boxed(self: Box<Self>);
    }

    impl<T: super::Element> Sealed for super::Jagged<T> {
        fn discard_boxed(self: Box<Self>) {
            super::Product::discard(*self);
        }
    }
}

impl<T> Default for Jagged<T> {
    fn default() -> Self {
        Self { offsets: vec![0], values: Vec::new() }
    }
}

impl<T: Element> Jagged<T> {
    /// Row `i` is `values[offsets[i]..offsets[i + 1]]`; values past the last offset are dropped.
    pub fn from_parts(offsets: Vec<u32>, mut values: Vec<T>) -> Result<Self> {
        let end = offsets.last().map_or(0, |&end| end as usize);
        crate::ensure!(
            offsets.first() == Some(&0) && offsets.is_sorted() && end <= values.len(),
            "the offsets of a jagged column must rise from 0 to at most its {} values",
            values.len()
        );
        values.truncate(end);
        Ok(Self { offsets, values })
    }

    /// Appends a row. Panics beyond 2^32 values in all.
    pub fn push(&mut self, row: impl IntoIterator<Item = T>) {
        self.values.extend(row);
        self.offsets.push(self.values.len().try_into().expect("fewer than 2^32 values"));
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> {
        (0..self.len()).map(|row| &self[row])
    }

    /// The lists, end to end.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Leaves it fit only to be dropped.
    pub(super) fn recycle(&mut self) {
        spare::give(std::mem::take(&mut self.offsets));
        spare::give(std::mem::take(&mut self.values));
    }
}

impl<T> std::ops::Index<usize> for Jagged<T> {
    type Output = [T];

    fn index(&self, row: usize) -> &[T] {
        &self.values[self.offsets[row] as usize..self.offsets[row + 1] as usize]
    }
}

impl<T: Element> JaggedColumn for Jagged<T> {
    fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    fn flat(&self) -> Column<'_> {
        T::column(&self.values)
    }

    fn kind(&self) -> ColumnType {
        <[T] as Field>::TYPE
    }
}

impl<T: Element> Product for Jagged<T> {
    fn discard(mut lists: Self) {
        lists.recycle();
    }
}

/// The offsets of lists that end at `ends`.
pub(super) fn offsets_from(ends: &[u32]) -> Vec<u32> {
    let mut offsets = spare::take(ends.len() + 1);
    offsets.push(0);
    offsets.extend_from_slice(ends);
    offsets
}

impl<T: Element> Product for DeviceJagged<T> {
    fn forms(forms: &mut Forms<Self>) {
        forms.download().upload::<Jagged<T>>();
    }
}

impl<T: Element> Upload<Jagged<T>> for DeviceJagged<T> {
    fn upload(host: &Jagged<T>, queue: &mut Queue<'_>) -> Result<Self> {
        let (offsets, values) =
            (queue.upload(&host.offsets)?, queue.upload(T::stored(&host.values))?);
        Ok(Self { offsets, values, total: Rows::exactly(host.values.len()) })
    }
}

impl<T: Element> Download for DeviceJagged<T> {
    type Host = Jagged<T>;

    fn download(&self, queue: &mut Queue<'_>) -> Result<Pending<Jagged<T>>> {
        self.download_rows(&Rows::exactly(self.offsets.len().saturating_sub(1)), queue)
    }
}

impl<T: Element> DeviceJagged<T> {
    /// Copies the valid rows to the host.
    pub fn download_rows(&self, rows: &Rows, queue: &mut Queue<'_>) -> Result<Pending<Jagged<T>>> {
        crate::ensure!(!self.offsets.is_empty(), "a jagged column needs at least the offset 0");
        let ends = queue.download_rows(self.offsets.slice(1..), rows)?;
        let values = queue.download_rows(&self.values, &self.total)?;
        Ok(queue.later(|done| {
            let offsets = offsets_from(&done.take(ends)?);
            Jagged::from_parts(offsets, T::loaded(&done.take(values)?))
        }))
    }
}
