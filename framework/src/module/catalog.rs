//! Finding products by wildcard, and what is known of them.

use super::{InputNames, Setup};
use crate::error::{Place, Result};
use crate::product::table::DynTable;
use crate::product::{PutToken, Tag};

/// What the plan knows of the job's other modules. The default is for a module outside any job.
pub(crate) trait Catalog {
    /// Where this module's table names `tag`, or else its label.
    fn place_in_job(&self, _tag: &Tag) -> Option<&Place> {
        None
    }

    fn tables_matching(&self, list: &[Tag]) -> Result<Vec<Tag>> {
        Ok(list.to_vec())
    }

    fn tallies_matching(&self, _list: &[Tag]) -> Result<Option<Vec<Tag>>> {
        Ok(None)
    }

    fn tables_and_tallies_matching(&self, list: &[Tag]) -> Result<(Vec<Tag>, Vec<Tag>)> {
        Ok((list.to_vec(), Vec::new()))
    }

    fn input_names(&self) -> Result<Option<&InputNames>> {
        Ok(None)
    }

    fn labels(&self) -> Vec<&str> {
        Vec::new()
    }

    fn knows_product(&self, _tag: &Tag) -> Result<bool> {
        Ok(false)
    }

    fn has_one_row(&self, _tag: &Tag) -> Result<Option<bool>> {
        Ok(None)
    }

    fn is_on_device(&self, _tag: &Tag) -> Result<bool> {
        Ok(false)
    }

    fn paths_matching(&self, _pattern: &str) -> Result<Vec<Tag>> {
        crate::bail!("it depends on the job's paths")
    }

    fn paths_selected(&self, _list: &[String]) -> Result<Vec<Tag>> {
        crate::bail!("it depends on the job's paths")
    }
}

impl Setup<'_> {
    /// The labels of the source, the conditions and the other modules, as the configuration has them.
    pub fn labels(&self) -> Vec<&str> {
        self.environment.labels()
    }

    /// Whether the source or another module puts `tag`, or can say why it
    /// [does not](Self::declare_left_out). That module is made first, as if this one consumed `tag`.
    pub fn knows_product(&self, tag: &Tag) -> Result<bool> {
        self.environment.knows_product(tag)
    }

    /// Says that a table has exactly one row in every event, or else that it is a list of any length.
    /// Its consumers can then refuse at load what would fail in an event.
    pub fn declare_one_row(&mut self, table: &PutToken<DynTable>, has_one_row: bool) {
        self.common.has_one_row.insert(table.0.index as usize, has_one_row);
    }

    /// What a table's module has [declared](Self::declare_one_row), or the source has said in its
    /// [`InputNames`]. `None` if it is not known.
    pub fn has_one_row(&self, tag: &Tag) -> Result<Option<bool>> {
        self.environment.has_one_row(tag)
    }

    /// Whether a table is put on the device. It can be consumed on either side, but only on its own
    /// does that need no copy.
    pub fn is_on_device(&self, table: &Tag) -> Result<bool> {
        self.environment.is_on_device(table)
    }

    /// The tags that a list such as `["source:*", "!source:HLT", "jets@*"]` stands for, to be
    /// consumed one by one. `*` and `?` match the tables of the source and of other modules, in the
    /// order of their names, and `!` takes out some of those before it. A list with none of these
    /// comes back as it is.
    ///
    /// It is an error if a pattern matches nothing, or if a `!` takes nothing out.
    pub fn tables_matching(&self, list: &[Tag]) -> Result<Vec<Tag>> {
        self.environment.tables_matching(list)
    }

    /// Like [`tables_matching`](Self::tables_matching), for an output that holds both: its patterns
    /// match tables and tallies alike. Returns the tables, and the tallies.
    pub fn tables_and_tallies_matching(&self, list: &[Tag]) -> Result<(Vec<Tag>, Vec<Tag>)> {
        self.environment.tables_and_tallies_matching(list)
    }

    /// The tags `paths:NAME` of the paths whose names match `pattern`, sorted. Each is a `bool`: that
    /// path's decision. `*` and `?` pass over the paths that this module is on, which wait for it.
    ///
    /// It is an error if no path matches.
    pub fn paths_matching(&self, pattern: &str) -> Result<Vec<Tag>> {
        self.environment.paths_matching(pattern)
    }

    /// For an output: the tags of the decisions of the paths that a list such as `["mu*", "!mu3"]`
    /// stands for, by the rules of its `select`.
    pub fn paths_selected(&self, list: &[String]) -> Result<Vec<Tag>> {
        self.environment.paths_selected(list)
    }
}
