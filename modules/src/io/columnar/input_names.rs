//! What the tables' columns are called in the files, for the outputs that keep their names.

use std::collections::HashMap;

use beamfence::{InputNames, TableNames, Tag};

use super::dataset::Table;
use super::{Dataset, FileColumn, IDS};

impl Dataset {
    pub fn input_names(&self) -> InputNames {
        let (_, first) = &self.listings[0];
        // With a type that holds every file's values.
        let typed = |column: &FileColumn| {
            let same = self.listings.iter().flat_map(|(_, listing)| &listing.columns);
            let kinds = same.filter(|it| it.name == column.name).filter_map(|it| it.kind);
            Some((column.spelling().to_owned(), kinds.reduce(crate::numbers::common_type)?))
        };
        let tag = |table: &Table| Tag::from("source").with_instance(&table.instance);
        let mut singles = HashMap::new();
        for table in self.tables.iter().filter(|table| !table.columns[0].is_list) {
            singles.extend(table.columns.iter().zip(0..).map(|(it, at)| (&*it.name, (table, at))));
        }
        let mut names = InputNames::default();
        // Numbers that come from an event's header stay columns of that table.
        let id = |index: Option<usize>| Some(&first.columns[index?]).filter(|it| it.home.is_none());
        names.ids = first.ids().map(|index| id(index).and_then(typed));
        for table in &self.tables {
            let mut own = TableNames::default();
            own.columns = table.columns.iter().map(kept_name).collect();
            own.is_one_row = !table.columns[0].is_list;
            if !own.is_one_row && !table.instance.is_empty() {
                let counter = singles.get(&*format!("n{}", table.instance));
                own.counter = counter.map(|(table, at)| (tag(table), *at));
            }
            names.tables.insert(tag(table), own);
        }
        names
    }
}

/// A class's member `run` can be a branch of just that name, and must not pass for the event's run.
fn kept_name(column: &FileColumn) -> String {
    let is_like_id = IDS.iter().any(|names| names.contains(&column.spelling()));
    if is_like_id { &column.name } else { column.spelling() }.to_owned()
}
