//! One row of a file, on its way there.

use std::ops::Range;

use beamfence::table::Column;
use bytemuck::NoUninit;
use parquet::schema::types::TypePtr;

/// Entries of a column that have the same levels.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub definition: i16,
    pub repetition: i16,
    pub entries: usize,
}

/// Where one column ends among a row's runs and bytes.
#[derive(Clone, Copy, Default)]
struct End {
    runs: usize,
    bytes: usize,
}

/// All columns, one after the other, so that a row takes three allocations however wide it is.
#[derive(Default)]
pub(crate) struct Row {
    runs: Vec<Run>,
    /// The values as Parquet stores them, with a byte for each boolean.
    bytes: Vec<u8>,
    ends: Vec<End>,
}

impl Row {
    /// With these `values` of `fields`.
    pub(super) fn new(fields: &[TypePtr], values: &[Column]) -> Self {
        let mut row = Self::with_room(fields.len(), values);
        for (field, &values) in fields.iter().zip(values) {
            if field.is_primitive() { row.push_value(values) } else { row.push_list(values) }
        }
        row
    }

    /// With room for so many columns, and for `lists` among them.
    pub fn with_room(columns: usize, lists: &[Column]) -> Self {
        let bytes = |list: &Column| match list {
            Column::Jagged(_) => 0,
            Column::Bool(values) => values.len(),
            Column::U64(_) | Column::I64(_) | Column::F64(_) => 8 * list.len(),
            _ => 4 * list.len(),
        };
        Self {
            runs: Vec::with_capacity(2 * columns),
            bytes: Vec::with_capacity(8 * columns + lists.iter().map(bytes).sum::<usize>()),
            ends: Vec::with_capacity(columns),
        }
    }

    /// Adds a column of single values.
    fn push_value(&mut self, value: Column) {
        self.extend(value, 0..1);
        self.end_column();
    }

    /// Adds a column of lists.
    pub fn push_list(&mut self, values: Column) {
        self.push_nested(values, 0..values.len(), 0, 0);
        self.end_column();
    }

    /// Adds a column as a file has it. It has no levels if it is of single values.
    pub(super) fn push_stored<T: NoUninit>(&mut self, levels: [&[i16]; 2], values: &[T]) {
        for (&definition, &repetition) in levels[0].iter().zip(levels[1]) {
            self.push_run(definition, repetition, 1);
        }
        self.store(values);
        self.end_column();
    }

    /// The levels and the values of a column.
    pub(super) fn column(&self, index: usize) -> (&[Run], &[u8]) {
        let start = index.checked_sub(1).map_or(End::default(), |before| self.ends[before]);
        let end = self.ends[index];
        (&self.runs[start.runs..end.runs], &self.bytes[start.bytes..end.bytes])
    }

    /// About how much memory it needs. Equal rows give the same, however they were made.
    pub(super) fn size(&self) -> usize {
        const ALLOCATIONS: usize = 3 * 16;
        let lists = size_of_val(&self.runs[..]) + size_of_val(&self.ends[..]);
        size_of::<Self>() + ALLOCATIONS + self.bytes.len() + lists
    }

    fn end_column(&mut self) {
        self.ends.push(End { runs: self.runs.len(), bytes: self.bytes.len() });
    }

    fn push_run(&mut self, definition: i16, repetition: i16, entries: usize) {
        let start = self.ends.last().map_or(0, |end| end.runs);
        match self.runs[start..].last_mut() {
            Some(run) if (run.definition, run.repetition) == (definition, repetition) => {
                run.entries += entries;
            }
            _ if entries > 0 => self.runs.push(Run { definition, repetition, entries }),
            _ => {}
        }
    }

    /// Adds a list that is inside `depth` others. Its first entry has the repetition level `first`.
    fn push_nested(&mut self, values: Column, range: Range<usize>, depth: i16, first: i16) {
        match values {
            _ if range.is_empty() => self.push_run(depth, first, 1),
            Column::Jagged(lists) => {
                for row in range.clone() {
                    let inner = lists.offsets()[row] as usize..lists.offsets()[row + 1] as usize;
                    let first = if row == range.start { first } else { depth + 1 };
                    self.push_nested(lists.flat(), inner, depth + 1, first);
                }
            }
            _ => {
                self.push_run(depth + 1, first, 1);
                self.push_run(depth + 1, depth + 1, range.len() - 1);
                self.extend(values, range);
            }
        }
    }

    /// Unsigned integers are stored as the signed ones with the same bits.
    fn extend(&mut self, values: Column, range: Range<usize>) {
        match values {
            Column::Bool(values) => self.store(&values[range]),
            Column::U8(values) => self.widen(&values[range]),
            Column::U16(values) => self.widen(&values[range]),
            Column::U32(values) => self.store(&values[range]),
            Column::U64(values) => self.store(&values[range]),
            Column::I8(values) => self.widen(&values[range]),
            Column::I16(values) => self.widen(&values[range]),
            Column::I32(values) => self.store(&values[range]),
            Column::I64(values) => self.store(&values[range]),
            Column::F32(values) => self.store(&values[range]),
            Column::F64(values) => self.store(&values[range]),
            _ => unreachable!("`field` refuses other types"),
        }
    }

    fn store<T: NoUninit>(&mut self, values: &[T]) {
        self.bytes.extend_from_slice(bytemuck::cast_slice(values));
    }

    fn widen<T: Copy + Into<i32>>(&mut self, values: &[T]) {
        self.bytes.extend(values.iter().flat_map(|&value| value.into().to_ne_bytes()));
    }
}
