//! From the framework's columns to an RNTuple's fields and entries.

use std::ops::Range;

use beamfence::table::{Column, ColumnType};
use beamfence::{Result, bail};
use beamfence_root::Kind;
use beamfence_root::write::{self, Entry, Layout, NtupleWriter, Pages};

use crate::io::column_output::{Encoder, Field};

macro_rules! for_each_type {
    ($($variant:ident)*) => {
        /// The type of the numbers, and how many levels of lists are around them.
        fn nested(kind: ColumnType) -> Result<(Kind, usize)> {
            match kind {
                $(ColumnType::$variant => Ok((Kind::$variant, 0)),)*
                ColumnType::Jagged(element) => nested(*element).map(|(kind, depth)| (kind, depth + 1)),
                other => bail!("a column of {other} cannot be written"),
            }
        }

        /// Those of all its numbers.
        fn bytes(column: Column<'_>) -> &[u8] {
            match column {
                $(Column::$variant(values) => bytemuck::cast_slice(values),)*
                Column::Jagged(lists) => bytes(lists.flat()),
                _ => unreachable!("`nested` refuses other types"),
            }
        }
    };
}

for_each_type!(Bool U8 U16 U32 U64 I8 I16 I32 I64 F32 F64);

pub(super) fn layout(fields: &[Field]) -> Result<Layout> {
    let field = |field: &Field| {
        let (kind, depth) = nested(field.kind)?;
        let (name, depth) = (field.name.clone(), depth + usize::from(field.is_list));
        Ok(write::Field { name, kind, depth })
    };
    Ok(Layout::new(fields.iter().map(field).collect::<Result<_>>()?)?)
}

/// With these `values` of the layout's fields.
pub(super) fn entry(layout: &Layout, values: &[Column]) -> Entry {
    let size = values.iter().map(|&column| bytes(column).len()).sum();
    let mut entry = Entry::with_capacity(values.len(), size);
    for (field, &column) in layout.fields().iter().zip(values) {
        match column {
            Column::Jagged(lists) => entry.push(bytemuck::cast_slice(&lists.offsets()[1..])),
            _ if field.depth == 2 => entry.push(&[]),
            _ => {}
        }
        entry.push(bytes(column));
    }
    entry
}

/// Makes a cluster of each batch.
pub(super) struct Clusters(pub Layout);

impl Encoder for Clusters {
    type Row = Entry;
    type Pages = Pages;
    type File = NtupleWriter;

    /// Readers pay for each cluster.
    const LEAST_BATCH_BYTES: usize = 8 << 20;

    fn columns(&self) -> usize {
        self.0.fields().len()
    }

    fn size(entry: &Entry) -> usize {
        entry.size()
    }

    fn encode(&self, entries: &[Entry], fields: Range<usize>) -> Result<Pages> {
        Ok(self.0.encode(entries, fields)?)
    }

    fn append(ntuple: &mut NtupleWriter, _: usize, pages: Pages) -> Result {
        Ok(ntuple.append(pages)?)
    }
}
