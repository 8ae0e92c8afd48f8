//! Which columns of a file make which table.

use std::collections::{BTreeMap, HashSet};

use super::FileColumn;

/// The table of the single values that belong to no other.
pub const EVENT: &str = "event";

/// For each table, by what follows `source:` in its tag: each column's name there, and the column.
/// A column may be in several, which costs nothing unless they are consumed.
pub(super) type Tables<'c> = BTreeMap<&'c str, Vec<(&'c str, &'c FileColumn)>>;

pub(super) fn tables<'c>(columns: &[&'c FileColumn]) -> Tables<'c> {
    let (lists, singles): (Vec<&FileColumn>, Vec<&FileColumn>) =
        columns.iter().partition(|column| column.is_list);
    let mut tables = Tables::new();
    for &column in &lists {
        let (table, name) = home(column).unwrap_or((&column.name, &column.name));
        tables.entry(table).or_default().push((name, column));
    }
    let unnamed = unnamed_table(&lists, &tables);
    let prefixes: HashSet<&str> = lists.iter().filter_map(|list| Some(home(list)?.0)).collect();
    // A list that is a table only by its own name gives that name up to a table of single values.
    let mut of_singles = Tables::new();
    for column in singles {
        let own = home(column).filter(|(table, _)| !prefixes.contains(table));
        let (table, name) = own.unwrap_or((EVENT, &column.name));
        of_singles.entry(table).or_default().push((name, column));
    }
    for (table, columns) in &mut tables {
        if prefixes.contains(table) {
            columns.retain(|(_, column)| home(column).is_some());
        }
    }
    tables.extend(of_singles);
    if !unnamed.is_empty() {
        tables.insert("", unnamed);
    }
    tables
}

/// The table and the name that the file gives a column, or else its prefix does: `Jet_pt` is `pt`
/// in `Jet`, as in NanoAOD.
fn home(column: &FileColumn) -> Option<(&str, &str)> {
    if let Some((table, name)) = &column.home {
        return Some((table, name));
    }
    split_prefix(&column.name).filter(|(table, _)| *table != EVENT)
}

pub fn split_prefix(name: &str) -> Option<(&str, &str)> {
    name.split_once('_').filter(|(prefix, rest)| !prefix.is_empty() && !rest.is_empty())
}

/// The table `source`: the lists that belong to no table, or else the file's only table of lists.
fn unnamed_table<'c>(
    lists: &[&'c FileColumn],
    tables: &Tables<'c>,
) -> Vec<(&'c str, &'c FileColumn)> {
    let all_have_prefixes = lists.iter().all(|list| split_prefix(&list.name).is_some());
    let name_in_source = |list: &'c FileColumn| match home(list) {
        Some(("", name)) => Some(name),
        Some(_) if list.home.is_some() || all_have_prefixes => None,
        // Beside `x` and `y`, `is_seed` is one of their columns.
        Some((table, _)) if tables[table].len() > 1 => None,
        _ => Some(list.name.as_str()),
    };
    let loose: Vec<_> =
        lists.iter().filter_map(|&list| Some((name_in_source(list)?, list))).collect();
    match tables.first_key_value() {
        Some((_, only)) if loose.is_empty() && tables.len() == 1 => only.clone(),
        _ => loose,
    }
}

#[cfg(test)]
mod tests {
    use beamfence::table::ColumnType;

    use super::{FileColumn, tables};

    /// Lists are written with `[]`.
    fn grouped(names: &str) -> String {
        let column = |word: &str| {
            let name = word.trim_end_matches("[]").to_owned();
            let is_list = word.ends_with("[]");
            let kind = Some(ColumnType::F32);
            FileColumn { field: name.clone(), name, spelling: None, home: None, kind, is_list }
        };
        let columns: Vec<FileColumn> = names.split(' ').map(column).collect();
        let tables = tables(&columns.iter().collect::<Vec<_>>());
        let table = |(table, columns): (&&str, &Vec<(&str, &FileColumn)>)| {
            format!("{table}({})", columns.iter().map(|it| it.0).collect::<Vec<_>>().join(" "))
        };
        tables.iter().map(table).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn every_list_is_in_a_table_of_its_prefix_or_its_name() {
        assert_eq!(grouped("Jet_pt[] Jet_eta[]"), "(pt eta) Jet(pt eta)");
        assert_eq!(grouped("Jet_pt[] Muon_pt[]"), "Jet(pt) Muon(pt)");
        assert_eq!(grouped("x[] is_seed[]"), "(x is_seed) is(seed) x(x)");
        assert_eq!(grouped("Jet_pt[] Jet_eta[] W[]"), "(W) Jet(pt eta) W(W)");
        assert_eq!(grouped("Jet[] Jet_pt[] Jet_eta[]"), "(Jet) Jet(pt eta)");
    }

    #[test]
    fn single_values_never_join_a_table_of_lists() {
        assert_eq!(grouped("MET_pt nJet"), "MET(pt) event(nJet)");
        assert_eq!(grouped("Jet_pt[] Jet_n event_w"), "(pt) Jet(pt) event(Jet_n event_w)");
        assert_eq!(grouped("MET[] MET_pt"), "(MET) MET(pt)");
    }
}
