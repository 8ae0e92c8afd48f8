//! Saying which columns of a table are needed, so that a source reads no others.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Setup;
use super::tally::{Book, PutTally};
use crate::error::Result;
use crate::product::table::{ColumnType, DynTable, Schema};
use crate::product::{Binding, PutToken, TableToken, Tag};

/// The columns that a module needs of one table, from
/// [`Setup::pick_columns`](crate::Setup::pick_columns).
#[derive(Clone, Debug)]
pub struct ColumnPicker {
    pub(super) tag: Tag,
    table: Schema,
    picked: Vec<(String, ColumnType)>,
}

impl ColumnPicker {
    pub(super) fn new(tag: Tag, table: Schema) -> Self {
        Self { tag, table, picked: Vec::new() }
    }

    /// All the columns that the table has.
    pub fn schema(&self) -> &Schema {
        &self.table
    }

    /// Adds a column, unless it is picked already. Returns its position among the columns that the
    /// module gets in each event, and its type.
    pub fn pick(&mut self, name: &str) -> Result<(usize, ColumnType)> {
        let (_, kind) = self.table.find(name)?;
        let position = self.picked.iter().position(|(other, _)| other == name);
        let position = position.unwrap_or_else(|| {
            self.picked.push((name.to_owned(), kind));
            self.picked.len() - 1
        });
        Ok((position, kind))
    }

    pub(super) fn picked(&self) -> Schema {
        self.picked.iter().cloned().collect()
    }
}

impl Setup<'_> {
    /// For a source: names the products that it lacks though a module might expect them of its files,
    /// each with the reason, which such a module is told. `list` runs for the first instance only.
    pub fn declare_left_out(&mut self, list: impl FnOnce() -> Vec<(String, String)>) {
        self.common.left_out.get_or_insert_with(list);
    }
}

/// What the job consumes of the tables of a source or a module: see
/// [`Source::prepare_input`](crate::Source::prepare_input).
pub struct Consumed<'p> {
    pub(crate) binding: &'p Binding,
    /// For each of its products, the columns that are consumed, if it is at all.
    pub(crate) columns: &'p [Option<Schema>],
    /// Its tallies.
    pub(crate) books: &'p [Arc<Book>],
    pub(crate) narrowed: Narrowed,
}

/// What a source or a module has said that it does without.
#[derive(Default, PartialEq)]
pub(crate) struct Narrowed {
    /// The products that it puts with the consumed columns alone.
    pub products: BTreeSet<usize>,
    /// The inputs of which it now takes these columns.
    pub inputs: BTreeMap<usize, Schema>,
}

impl Consumed<'_> {
    /// The consumed columns of a table, in the order in which they were declared. It must then be
    /// put with these columns and no others. If this is `None`, it need not be put at all.
    ///
    /// There may be no columns, if rows are only counted: see [`DynTable::without_columns`].
    pub fn narrow(&mut self, table: &PutToken<DynTable>) -> Result<Option<Schema>> {
        let index = self.binding.check(&table.0)?;
        self.narrowed.products.insert(index);
        Ok(self.columns[index].clone())
    }

    /// For a module that passes columns on: gives up those of an input that it does not `keep`, so
    /// that they are not made, read or downloaded for its sake. The others stay in their order.
    pub fn narrow_input(&mut self, input: &mut TableToken, keep: impl Fn(&str) -> bool) -> Result {
        let index = self.binding.check(&input.0)?;
        input.1 = input.1.iter().filter(|(name, _)| keep(name)).collect();
        self.narrowed.inputs.insert(index, input.1.clone());
        Ok(())
    }

    /// Whether anything reads this tally of the source's.
    pub fn has_tally(&self, tally: &PutTally) -> bool {
        self.books.iter().any(|book| book.tag == tally.tag && book.is_consumed())
    }
}
