//! Which table each column of a tree belongs to, and what it is called there.
//!
//! It follows from names and shapes alone, so a TTree and an RNTuple of the same data agree.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use beamfence::table::ColumnType;
use beamfence_root::{Column, Kind, Schema};

use crate::io::column_output::WrittenAs;
use crate::io::columnar::{FileColumn, Listing, split_prefix};

/// Each number of an array in a list is a column. These bound that, for one array and for a tree.
const WIDEST_ARRAY: usize = 1024;
const MOST_COLUMNS: usize = 1 << 17;

/// For the run, the block and the event: NanoAOD's name, the `Parquet` output's, PHYSLITE's, EDM4hep's.
const IDS: [&[&str]; 3] = [
    &["run", "EventInfo_runNumber", "EventHeader_runNumber"],
    &["luminosityBlock", "lumi", "EventInfo_lumiBlock"],
    &["event", "EventInfo_eventNumber", "EventHeader_eventNumber"],
];

/// A table, and a column's name in it.
type Home = (String, String);

/// What a tree offers to a job.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Contents {
    pub listing: Arc<Listing>,
    /// For each of the listing's columns.
    pub places: Vec<Place>,
    pub unsupported: Vec<Unsupported>,
}

/// Where a column's numbers are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    /// Its position in the tree's schema.
    pub stored: usize,
    /// In a list of arrays, which of an array's numbers it is.
    pub member: usize,
    /// The rows that it has in every event, unless that varies.
    pub rows: Option<usize>,
}

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Unsupported {
    pub spelling: String,
    /// The name and the home that it would have as a column.
    pub name: String,
    pub home: Home,
    pub reason: String,
}

impl Contents {
    pub fn new(schema: &Schema, has_events: bool) -> Self {
        Self::as_written(schema, has_events, &WrittenAs::default())
    }

    /// With the tables that a `Root` output made the file from.
    pub fn as_written(schema: &Schema, has_events: bool, written: &WrittenAs) -> Self {
        let (mut found, shown) = (Found::default(), shown_columns(schema));
        let neighbours = Neighbours::new(&shown);
        for named in shown.iter().filter(|it| !written.is_position(&it.column.name)) {
            found.add(named, written.home(&named.column.name).or_else(|| neighbours.home(named)));
        }
        for left_out in &schema.left_out {
            found.leave_out(&left_out.name, &left_out.path, left_out.reason.clone());
        }
        let stated_ids = Some(IDS.map(|names| found.find_id(names)));
        let Found { columns, places, unsupported, .. } = found;
        let left_out = unsupported.iter().map(|it| (it.name.clone(), Some(it.reason.clone())));
        let listing = Listing { columns, left_out: left_out.collect(), stated_ids, has_events };
        Self { listing: listing.into(), places, unsupported }
    }
}

#[derive(Default)]
struct Found {
    columns: Vec<FileColumn>,
    names: HashSet<String>,
    places: Vec<Place>,
    unsupported: Vec<Unsupported>,
}

impl Found {
    fn add(&mut self, named: &Named, home: Option<Home>) {
        let Named { column, name, .. } = named;
        let sizes = if column.shape.is_list { &column.shape.dimensions[..] } else { &[] };
        let width: usize = sizes.iter().product();
        if width > WIDEST_ARRAY || (width > 1 && self.places.len() > MOST_COLUMNS) {
            let reason = format!("a list of arrays of {width} numbers would be too many columns");
            return self.leave_out(&column.name, &column.path, reason);
        }
        let home = home.or_else(|| (!sizes.is_empty()).then(|| home_by_prefix(name)));
        for member in 0..width {
            let mut suffix = member_suffix(member, sizes);
            let spelling = format!("{}{suffix}", column.name);
            // `a.b` and `a_b` are different columns.
            while !self.names.insert(format!("{name}{suffix}")) {
                suffix.push('_');
            }
            self.columns.push(FileColumn {
                name: format!("{name}{suffix}"),
                spelling: Some(spelling),
                field: named.path[0].clone(),
                home: home.as_ref().map(|(table, name)| (table.clone(), format!("{name}{suffix}"))),
                kind: Some(column_type(column.kind)),
                is_list: named.is_list(),
            });
            self.places.push(Place { stored: named.index, member, rows: named.rows() });
        }
    }

    fn leave_out(&mut self, spelling: &str, path: &[String], reason: String) {
        let path = plain_path(path);
        let name = path.join("_");
        let home = match path.len() {
            1 => home_by_prefix(&name),
            _ => (path[0].clone(), path[1..].join("_")),
        };
        self.unsupported.push(Unsupported { spelling: spelling.to_owned(), name, home, reason });
    }

    fn find_id(&self, names: &[&str]) -> Option<usize> {
        let can_identify = |column: &FileColumn| match column.name.as_str() {
            // As a float it is a luminosity.
            "lumi" if matches!(column.kind, Some(ColumnType::F32 | ColumnType::F64)) => false,
            // EDM4hep has a list of one header.
            name => !column.is_list || name.starts_with("EventHeader"),
        };
        let columns = || self.columns.iter();
        names.iter().find_map(|name| columns().position(|it| it.name == *name && can_identify(it)))
    }
}

/// A column of the tree, with names that tags can hold.
struct Named<'s> {
    index: usize,
    column: &'s Column,
    /// It is never empty.
    path: Vec<String>,
    /// The path, joined by `_`.
    name: String,
}

impl Named<'_> {
    fn rows(&self) -> Option<usize> {
        (!self.column.shape.is_list).then(|| self.column.shape.width())
    }

    fn is_list(&self) -> bool {
        self.column.shape.is_list || !self.column.shape.dimensions.is_empty()
    }
}

/// All but those that ROOT's importer has put in `_collection0` and shows again under their own names.
fn shown_columns(schema: &Schema) -> Vec<Named<'_>> {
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
fn plain_path(path: &[String]) -> Vec<String> {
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

fn home_by_prefix(name: &str) -> Home {
    let (table, member) = split_prefix(name).unwrap_or((name, name));
    (table.to_owned(), member.to_owned())
}

/// `_1_2` for the last number of an array of these `sizes`: `[2, 3]`.
fn member_suffix(mut member: usize, sizes: &[usize]) -> String {
    let mut suffix = String::new();
    for size in sizes.iter().rev() {
        suffix = format!("_{}{suffix}", member % size);
        member /= size;
    }
    suffix
}

/// What a tree's other columns say of where a list belongs.
#[derive(Default)]
struct Neighbours<'n> {
    /// Whether each outermost record has a single value.
    records: HashMap<&'n str, bool>,
    /// `Jet` for the counter `nJet`, unless that counts a list `Jet`.
    counted: HashSet<&'n str>,
    /// For each prefix of lists, the rows that all of them have in every event, if they do.
    fixed_rows: HashMap<&'n str, Option<usize>>,
}

impl<'n> Neighbours<'n> {
    fn new(columns: &'n [Named]) -> Self {
        let mut found = Self::default();
        for named in columns {
            if named.path.len() > 1 {
                *found.records.entry(&named.path[0]).or_default() |= !named.is_list();
            } else if !named.is_list() {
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
    fn home(&self, named: &Named) -> Option<Home> {
        let joined = |parts: &[String]| parts.join("_");
        match &named.path[..] {
            [name] if named.is_list() => self.home_of_list(name, named.rows()),
            [] | [_] => None,
            // In a record that is one object, such as an event, each list has a length of its own.
            path @ [record, ..] if named.is_list() && self.records[&**record] => {
                Some((joined(&path[..2]), joined(&path[2.min(path.len() - 1)..])))
            }
            [record, members @ ..] => Some((record.clone(), joined(members))),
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

fn column_type(kind: Kind) -> ColumnType {
    super::part::column_data(beamfence_root::Values::new(kind)).as_column().kind()
}
