//! What the tables' columns are called in the files, for the outputs that keep their names.

use std::collections::HashMap;

use beamfence::{InputNames, TableNames, Tag};

use super::{Dataset, FileColumn};

impl Dataset {
    pub fn input_names(&self) -> InputNames {
        let (_, first) = &self.listings[0];
        // With a type that holds every file's values.
        let typed = |column: &FileColumn| {
            let same = self.listings.iter().flat_map(|(_, listing)| &listing.columns);
            let kinds = same.filter(|it| it.name == column.name).filter_map(|it| it.kind);
            Some((column.spelling().to_owned(), kinds.reduce(super::numbers::common_type)?))
        };
        let singles = first.columns.iter().filter(|column| !column.is_list);
        let singles: HashMap<&str, &FileColumn> = singles.map(|it| (&*it.name, it)).collect();
        let mut names = InputNames::default();
        // Numbers that come from an event's header stay columns of that table.
        let id = |index: Option<usize>| Some(&first.columns[index?]).filter(|it| it.home.is_none());
        names.ids = first.ids().map(|index| id(index).and_then(typed));
        for table in &self.tables {
            let mut own = TableNames::default();
            own.columns = table.columns.iter().map(|it| it.spelling().to_owned()).collect();
            own.is_one_row = !table.columns[0].is_list;
            if !own.is_one_row && !table.instance.is_empty() {
                own.counter =
                    singles.get(&*format!("n{}", table.instance)).copied().and_then(typed);
            }
            names.tables.insert(Tag::from("source").with_instance(&table.instance), own);
        }
        names
    }
}
