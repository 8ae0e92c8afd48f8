//! Events that follow each other, as views of the decoded parts that they lie in.

use std::ops::Range;
use std::sync::Arc;

use beamfence::bulk::Events;
use beamfence::table::{ColumnData, ColumnType, DynTable, Element, SharedTable};
use beamfence::{Context, Error, Event, PutToken, Result, ensure};

use super::layout::{Layout, Located};
use super::part::{Decoded, Rows};
use crate::io::columnar::{NeededTable, converted, in_column};

const UNEVEN_LISTS: &str =
    "the lists of one table differ in length; part them with `separate`, or choose with `columns`";

pub(super) struct Batch {
    layout: Arc<Layout>,
    /// The entry of its first event.
    first: u64,
    /// Only a batch of one event has an error.
    tables: Result<Vec<BatchTable>>,
}

struct BatchTable {
    /// Its position among the source's tables.
    index: usize,
    whole: SharedTable,
    /// Those of one of its columns' part, in which the batch begins at this entry and this row.
    rows: Rows,
    entry: usize,
    row: usize,
}

/// The numbers of a batch's events, as far as the file has them. Only one event's can be an error.
#[derive(Default)]
pub(super) struct Numbers {
    pub events: usize,
    pub run: Option<Result<Vec<u32>>>,
    pub lumi: Option<Result<Vec<u32>>>,
    pub event: Option<Result<Vec<u64>>>,
}

/// Each branch's part, with the position in it of the batch's first entry.
type Parts<'p> = [(&'p Decoded, usize)];

impl Batch {
    /// Of at least one and at most `events` events, from the entry `first` on.
    pub fn new(layout: &Arc<Layout>, parts: &Parts, first: u64, events: u64) -> (Self, Numbers) {
        let mut events = events as usize;
        loop {
            let cut = Cut { parts, events };
            let needed = layout.needs.tables.iter().zip(&layout.tables);
            let tables: Result<_> = needed.map(|(it, columns)| cut.table(it, columns)).collect();
            let [run, lumi, event] = layout.ids.each_ref().map(Option::as_ref);
            let (run, lumi, event) = (cut.ids(run), cut.ids(lumi), cut.ids(event));
            let has_bad_id = matches!(run, Some(Err(_)))
                || matches!(lumi, Some(Err(_)))
                || matches!(event, Some(Err(_)));
            // What is wrong fails only its own event, so that one gets a batch to itself.
            if events == 1 || (tables.is_ok() && !has_bad_id) {
                let batch = Self { layout: layout.clone(), first, tables };
                return (batch, Numbers { events, run, lumi, event });
            }
            events /= 2;
        }
    }

    /// Puts the needed tables of the event at `index`. `tokens` are those of all the source's tables.
    #[inline]
    pub fn put(&self, index: usize, tokens: &[PutToken<DynTable>], event: &mut Event) -> Result {
        for table in self.tables.as_ref().map_err(|error| self.blame(index, error))? {
            let rows = table.rows.of(table.entry + index..table.entry + index + 1);
            let rows = rows.start - table.row..rows.end - table.row;
            event.put_rows(&tokens[table.index], &table.whole, rows)?;
        }
        Ok(())
    }

    /// Like [`put`](Self::put), for the events that come so many `later` than the one at `first`.
    pub fn put_many(
        &self,
        (first, later): (usize, &[u32]),
        tokens: &[PutToken<DynTable>],
        events: &mut Events,
    ) -> Result {
        for table in self.tables.as_ref().map_err(Error::clone)? {
            let (token, entry, row) = (&tokens[table.index], table.entry + first, table.row);
            let entries = later.iter().map(move |&later| entry + later as usize);
            // The choice is outside the loops, which then take a few instructions for an event.
            match &table.rows {
                &Rows::Each(count) => {
                    let rows = entries.map(move |at| count * at - row..count * (at + 1) - row);
                    events.put_rows(token, &table.whole, rows)?;
                }
                Rows::From(starts) => {
                    let starts = &starts[..];
                    let start = move |at: usize| starts[at] as usize - row;
                    let rows = entries.map(move |at| start(at)..start(at + 1));
                    events.put_rows(token, &table.whole, rows)?;
                }
            }
        }
        Ok(())
    }

    /// The same events, which all fail with `error`.
    #[cold]
    pub fn failing(&self, error: Error) -> Self {
        Self { layout: self.layout.clone(), first: self.first, tables: Err(error) }
    }

    #[cold]
    fn blame(&self, event: usize, error: &Error) -> Error {
        let (path, entry) = (self.layout.path.display(), self.first + event as u64);
        error.clone().context(format_args!("{path}: entry {entry}"))
    }
}

/// So many events of each branch's part.
struct Cut<'p> {
    parts: &'p Parts<'p>,
    events: usize,
}

impl Cut<'_> {
    fn table(&self, table: &NeededTable, columns: &[Located]) -> Result<BatchTable> {
        let (first, entry) = self.parts[columns[0].branch];
        let rows = first.rows.of(entry..entry + self.events);
        let whole = if table.schema.is_empty() {
            SharedTable::without_columns(rows.len())
        } else {
            let kinds = columns.iter().zip(table.schema.iter());
            let stretches = kinds.map(|(column, (_, kind))| self.stretch(column, kind));
            let whole = SharedTable::new(&table.schema, stretches.collect::<Result<_>>()?);
            whole.context(|| UNEVEN_LISTS)?
        };
        // The check above is enough for one event.
        for column in &columns[1..] {
            let (part, at) = self.parts[column.branch];
            ensure!(part.rows.agrees(at..at + self.events, &first.rows, entry), "{UNEVEN_LISTS}");
        }
        Ok(BatchTable {
            index: table.index,
            whole,
            rows: first.rows.clone(),
            entry,
            row: rows.start,
        })
    }

    /// It is a copy only if another file has given the column another type.
    fn stretch(
        &self,
        column: &Located,
        kind: ColumnType,
    ) -> Result<(Arc<ColumnData>, Range<usize>)> {
        let (values, rows) = self.values(column);
        if values.as_column().kind() == kind {
            return Ok((values.clone(), rows));
        }
        let copy = converted(values.slice(rows.clone()), kind);
        Ok((Arc::new(copy.map_err(|error| in_column(error, &column.name))?), 0..rows.len()))
    }

    /// `None` too for empty lists, which EDM4hep has in a file without headers.
    fn ids<T: Element>(&self, column: Option<&Located>) -> Option<Result<Vec<T>>> {
        let column = column?;
        let ((values, rows), (part, at)) = (self.values(column), self.parts[column.branch]);
        let convert = || {
            let has_one_each = part.rows.agrees(at..at + self.events, &Rows::Each(1), 0);
            ensure!(has_one_each, "it must hold one number for each event");
            values.slice(rows.clone()).convert()
        };
        (!rows.is_empty()).then(|| convert().map_err(|error| in_column(error, &column.name)))
    }

    fn values(&self, column: &Located) -> (&Arc<ColumnData>, Range<usize>) {
        let (part, at) = self.parts[column.branch];
        (&part.columns[column.member], part.rows.of(at..at + self.events))
    }
}
