//! What the checker asks its caller.

use std::sync::Arc;

use crate::Type;

/// Says what names mean. Tables and columns are numbers of the scope's choosing, by which the
/// evaluator later asks the [`Input`](crate::Input). Tables' numbers should be small.
///
/// The checker derives the NanoAOD spellings itself. For `MET_pt` it asks for the tables `MET_pt`
/// and `MET`; for `genWeight` and `nMuon` it looks for a column of the table `event`, and then for
/// the table `Muon`. Any question may be repeated, and must get the same answer.
pub trait Scope {
    /// Looks a table up, which does not yet mean that it is used. A table with two names has one
    /// number. An error says why a table of this name cannot be used.
    fn table(&mut self, name: &str) -> Result<Option<usize>, String>;

    /// The names of the tables, to suggest one.
    fn table_names(&self) -> Vec<String>;

    /// What is known of the number of a table's rows.
    fn length(&self, table: usize) -> Length;

    /// The names of all of a table's columns.
    fn column_names(&self, table: usize) -> Vec<String>;

    /// Notes that an expression needs the table's rows, though perhaps none of its columns. It is not
    /// called for the rows that the [`Context`] binds.
    fn use_table(&mut self, table: usize) -> Result<(), String>;

    /// Notes that an expression reads one of [`column_names`](Self::column_names), and gives its
    /// number and type. An error says why it cannot be read, as for a column of lists.
    fn use_column(&mut self, table: usize, name: &str) -> Result<(usize, Type), String>;

    /// Why a name is not among the [`column_names`](Self::column_names), if more can be said than
    /// that it is unknown.
    fn why_no_column(&self, _table: usize, _name: &str) -> Option<String> {
        None
    }

    /// Why `index` cannot give the position of one of this table's rows, if it cannot.
    fn why_no_index(&self, _table: usize) -> Option<String> {
        None
    }

    /// Binds one call of a function that is not built in, or gives `None` for an unknown name.
    /// An error may have several lines.
    fn function(
        &mut self,
        _name: &str,
        _arguments: &[Argument],
    ) -> Result<Option<Arc<dyn Function>>, String> {
        Ok(None)
    }

    /// The names of those functions, to suggest one.
    fn function_names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What is known at load of the number of a table's rows in an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// One row, or none if the table is missing. Aggregates repeat it beside each row of a list.
    One,
    /// Any number. It needs an aggregate or an index.
    List,
    /// Not known. Aggregates take it as a list; elsewhere, several rows fail the event.
    Unknown,
}

/// The rows that an expression is about. The default is for an expression about the whole event.
#[derive(Clone, Copy, Debug, Default)]
pub struct Context<'a> {
    /// The name and the table of each bound row, as in `[("a", muons), ("b", muons)]`. A name may be
    /// empty. The caller has noted the use of these tables.
    pub rows: &'a [(&'a str, usize)],
    /// Whose columns need no prefix.
    pub bare: Bare,
}

/// What a column's name means with no prefix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Bare {
    /// Nothing.
    #[default]
    None,
    /// A column of this one of [`Context::rows`], the current row. `this` names that row too, and so
    /// does its table's name outside aggregates.
    Row(usize),
    /// A column of this table, as if its name came first: `sum(pt)`, `pt[0]`.
    Table(usize),
}

/// An argument of an external function, as it is known at load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument<'a> {
    /// A number, or a condition as 0 or 1.
    Number,
    /// A text in quotes, without them.
    Text(&'a str),
}

/// One call of an external function, with its texts already bound.
pub trait Function: Send + Sync {
    /// Fills `out`. `numbers` has a slice as long as `out` for each [`Argument::Number`], in order.
    /// Each result must depend on its own arguments alone. Rows that a guard excludes are not here.
    fn call(&self, numbers: &[&[f64]], out: &mut [f64]) -> Result<(), String>;
}
