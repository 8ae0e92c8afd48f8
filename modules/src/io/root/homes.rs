//! Which table each column of a tree belongs to, and what it is called there.
//!
//! It follows from names and shapes alone, so a TTree and an RNTuple of the same data agree.

use std::collections::{HashMap, HashSet};

use beamfence_root::{Column, Schema};

use crate::io::columnar::{EVENT, split_prefix};

/// A table, and a column's name in it.
pub(super) type Home = (String, String);

/// A column of the tree, with names that tags can hold.
pub(super) struct Named<'s> {
    pub index: usize,
    pub column: &'s Column,
    /// It is never empty.
    pub path: Vec<String>,
    /// The path, joined by `_`.
    pub name: String,
}

impl Named<'_> {
    pub fn rows(&self) -> Option<usize> {
        (!self.column.shape.is_list).then(|| self.column.shape.width())
    }

    pub fn is_list(&self) -> bool {
        self.column.shape.is_list || !self.column.shape.dimensions.is_empty()
    }
}

/// All but those that ROOT's importer has put in `_collection0` and shows again under their own names.
pub(super) fn shown_columns(schema: &Schema) -> Vec<Named<'_>> {
    let names: HashSet<&str> = schema.columns.iter().map(|it| it.name.as_str()).collect();
    let is_shown_again = |column: &Column| match &column.path[..] {
        [record, member] => record.starts_with("_collection") && names.contains(&**member),
        _ => false,
    };
    let shown = schema.columns.iter().enumerate().filter(|(_, column)| !is_shown_again(column));
    let named = shown.map(|(index, column)| {
        let path = plain_path(&column.path);
        Named { index, column, name: path.join("_"), path }
    });
    named.collect()
}

/// Without what has a meaning in a tag, and without the suffix of an ATLAS container's stores.
pub(super) fn plain_path(path: &[String]) -> Vec<String> {
    let is_special = |it: char| it.is_control() || "@*?!".contains(it);
    let parts = path.iter().flat_map(|part| part.split(['.', ':'])).filter(|part| !part.is_empty());
    let mut parts: Vec<String> = parts.map(|part| part.replace(is_special, "_")).collect();
    match &mut parts[..] {
        [] => parts.push("_".to_owned()),
        [_] => {}
        [store, ..] => {
            let container = store.strip_suffix("AuxDyn").or_else(|| store.strip_suffix("Aux"));
            store.truncate(container.filter(|it| !it.is_empty()).unwrap_or(store).len());
        }
    }
    parts
}

pub(super) fn home_by_prefix(name: &str) -> Home {
    let (table, member) = split_prefix(name).unwrap_or((name, name));
    (table.to_owned(), member.to_owned())
}

/// What a tree's other columns say of where a list belongs.
#[derive(Default)]
pub(super) struct Neighbours<'n> {
    /// Whether each outermost record has a single value.
    records: HashMap<&'n str, bool>,
    /// The single values that are in no record.
    singles: HashSet<&'n str>,
    /// `Jet` for the counter `nJet`, unless that counts a list `Jet`.
    counted: HashSet<&'n str>,
    /// For each prefix of lists, the rows that all of them have in every event, if they do.
    fixed_rows: HashMap<&'n str, Option<usize>>,
}

impl<'n> Neighbours<'n> {
    pub fn new(columns: &'n [Named]) -> Self {
        let mut found = Self::default();
        for named in columns {
            if named.path.len() > 1 {
                *found.records.entry(&named.path[0]).or_default() |= !named.is_list();
            } else if !named.is_list() {
                found.singles.insert(&named.name);
                found.counted.extend(named.name.strip_prefix('n'));
            } else if let Some((prefix, _)) = split_prefix(&named.name) {
                let rows = found.fixed_rows.entry(prefix).or_insert(named.rows());
                *rows = rows.filter(|_| *rows == named.rows());
            }
        }
        for list in columns.iter().filter(|it| it.is_list()) {
            found.counted.remove(list.name.as_str());
        }
        found
    }

    /// `None` leaves it to the rules for any format.
    pub fn home(&self, named: &Named) -> Option<Home> {
        let joined = |parts: &[String]| parts.join("_");
        match &named.path[..] {
            [name] if named.is_list() => self.home_of_list(name, named.rows()),
            [] | [_] => None,
            // In a record that is one object, such as an event, each list has a length of its own.
            path @ [record, ..] if named.is_list() && self.records[&**record] => {
                Some((joined(&path[..2]), joined(&path[2.min(path.len() - 1)..])))
            }
            [record, members @ ..] => {
                let member = joined(members);
                // A record `event` shares its table with the single values.
                let is_taken =
                    record == EVENT && !named.is_list() && self.singles.contains(&*member);
                (!is_taken).then(|| (record.clone(), member))
            }
        }
    }

    fn home_of_list(&self, name: &str, rows: Option<usize>) -> Option<Home> {
        let (prefix, _) = split_prefix(name)?;
        // `Proton_multiRP_xi` and `Proton_singleRP_xi` have a counter each.
        let splits = name.rmatch_indices('_').map(|(at, _)| (&name[..at], &name[at + 1..]));
        let mut longer = splits.filter(|(table, rest)| *table != prefix && !rest.is_empty());
        if let Some((table, member)) = longer.find(|(table, _)| self.counted.contains(table)) {
            return Some((table.to_owned(), member.to_owned()));
        }
        let is_apart = self.records.contains_key(prefix) || self.fixed_rows[prefix] != rows;
        is_apart.then(|| (name.to_owned(), name.to_owned()))
    }
}
