//! Copies of the tables of some events, laid out for Python. beamfence/_tables.py reads them.
//!
//! A table has a buffer with each event's number of rows, as `u32`s, and one with the values of each
//! column. None holds positions, so joining events is only joining their buffers.

use std::ops::Range;

use beamfence::table::{Column, ColumnType, Schema, TableView};
use beamfence::{EventId, Result};
use serde_json::{Value, json};

use crate::numbers::bytes_of;

/// All in one allocation, since a single event has its own.
pub struct Buffers {
    pub events: usize,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// What Python needs to know of a table in order to read it. No type in the wheel puts lists in rows.
pub fn describe(name: Option<&str>, schema: &Schema, is_one_row: bool) -> Value {
    let columns = Vec::from_iter(schema.iter().map(|(name, kind)| (name, kind.to_string())));
    json!({ "name": name, "columns": columns, "is_one_row": is_one_row })
}

/// That of the table which [`Buffers::add_ids`] adds.
pub fn id_schema() -> Schema {
    let columns = [("run", ColumnType::U32), ("lumi", ColumnType::U32), ("event", ColumnType::U64)];
    Schema::from_iter(columns)
}

impl Buffers {
    pub fn new(events: usize) -> Self {
        Self { events, bytes: Vec::with_capacity(256), ends: Vec::with_capacity(16) }
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.ends.len()).map(|index| self.get(index))
    }

    pub fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }

    pub fn add_numbers<T: bytemuck::Pod>(&mut self, numbers: impl Iterator<Item = T>) {
        self.bytes.reserve(numbers.size_hint().0 * size_of::<T>());
        numbers.for_each(|number| self.bytes.extend_from_slice(bytemuck::bytes_of(&number)));
        self.ends.push(self.bytes.len());
    }

    /// `rows` are each event's.
    pub fn add_table(&mut self, columns: &[Column], rows: &[Range<u32>]) {
        self.add_numbers(rows.iter().map(|rows| rows.end - rows.start));
        let neighbours = rows.chunk_by(|one, next| one.end == next.start);
        let joined = Vec::from_iter(neighbours.map(|all| all[0].start..all[all.len() - 1].end));
        columns.iter().for_each(|column| self.add_column(column, &joined));
    }

    /// For the one event, which has all the rows.
    pub fn add_whole_table(&mut self, table: TableView) -> Result {
        let rows = 0..table.len().try_into()?;
        self.add_numbers([rows.end].into_iter());
        let rows = std::slice::from_ref(&rows);
        table.columns().iter().for_each(|column| self.add_column(column, rows));
        Ok(())
    }

    fn add_column(&mut self, column: &Column, stretches: &[Range<u32>]) {
        for rows in stretches {
            self.bytes.extend_from_slice(bytes_of(column, rows.start as usize..rows.end as usize));
        }
        self.ends.push(self.bytes.len());
    }

    /// A table that the one event lacks has no rows.
    pub fn add_missing(&mut self, schema: &Schema) {
        self.add_numbers([0u32].into_iter());
        self.ends.extend(std::iter::repeat_n(self.bytes.len(), schema.len()));
    }

    pub fn add_ids(&mut self, ids: impl Iterator<Item = EventId> + Clone) {
        self.add_numbers(ids.clone().map(|_| 1u32));
        self.add_numbers(ids.clone().map(|id| id.run));
        self.add_numbers(ids.clone().map(|id| id.lumi));
        self.add_numbers(ids.map(|id| id.event));
    }
}
