//! The columns that a tree offers to a job, and where their numbers are.

use std::collections::HashSet;
use std::sync::Arc;

use beamfence::table::ColumnType;
use beamfence::{Error, Result};
use beamfence_root::{Kind, Schema};

use super::homes::{Home, Named, Neighbours, home_by_prefix, plain_path, shown_columns};
use super::rules::Rules;
use crate::io::column_output::WrittenAs;
use crate::io::columnar::{EVENT, FileColumn, Listing, matches};
use crate::io::input::excerpt;

/// Each number of an array in a list is a column. These bound that, for one array and for a tree.
const WIDEST_ARRAY: usize = 1024;
const MOST_COLUMNS: usize = 1 << 17;

/// For the run, the block and the event: NanoAOD's name, the `Parquet` output's, PHYSLITE's, EDM4hep's.
const IDS: [&[&str]; 3] = [
    &["run", "EventInfo_runNumber", "EventHeader_runNumber"],
    &["luminosityBlock", "lumi", "EventInfo_lumiBlock"],
    &["event", "EventInfo_eventNumber", "EventHeader_eventNumber"],
];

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
    /// `written` has the tables that a `Root` output made the file from.
    pub fn new(
        schema: &Schema,
        has_events: bool,
        written: &WrittenAs,
        rules: &Rules,
    ) -> Result<Self> {
        let (mut found, shown) = (Found::default(), shown_columns(schema));
        let neighbours = Neighbours::new(&shown);
        for named in shown.iter().filter(|it| !written.is_position(&it.column.name)) {
            let names = [&named.column.name, &named.name, &named.path[0]];
            let is_meant = |pattern: &String| names.iter().any(|name| matches(pattern, name));
            let home = if named.is_list() && rules.separate.iter().any(is_meant) {
                Some((named.name.clone(), named.name.clone()))
            } else {
                written.home(&named.column.name).or_else(|| neighbours.home(named))
            };
            found.add(named, home);
        }
        for left_out in &schema.left_out {
            found.leave_out(&left_out.name, &left_out.path, left_out.reason.clone());
        }
        let mut ids = IDS.map(|names| found.find_id(names));
        if let Some(chosen) = rules.ids.as_ref().filter(|_| has_events) {
            for (id, name) in ids.iter_mut().zip(chosen.names()) {
                *id = name.map(|name| found.chosen_id(name)).transpose()?;
            }
        }
        let stated_ids = Some(ids);
        let Found { columns, places, unsupported, .. } = found;
        let left_out = unsupported.iter().map(|it| (it.name.clone(), Some(it.reason.clone())));
        let listing = Listing { columns, left_out: left_out.collect(), stated_ids, has_events };
        Ok(Self { listing: listing.into(), places, unsupported })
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
        let mut home = home.or_else(|| (!sizes.is_empty()).then(|| home_by_prefix(name)));
        // The single values have that table.
        if let Some((table, _)) = home.as_mut().filter(|it| it.0 == EVENT && named.is_list()) {
            table.push('_');
        }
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

    fn chosen_id(&self, name: &str) -> Result<usize> {
        let index = self.columns.iter().position(|it| [it.spelling(), &it.name].contains(&name));
        index.ok_or_else(|| {
            let name = excerpt(name.as_bytes());
            Error::parameter("ids", format_args!("has {name}, but the file has no such numbers"))
        })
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

/// `_1_2` for the last number of an array of these `sizes`: `[2, 3]`.
fn member_suffix(mut member: usize, sizes: &[usize]) -> String {
    let mut suffix = String::new();
    for size in sizes.iter().rev() {
        suffix = format!("_{}{suffix}", member % size);
        member /= size;
    }
    suffix
}

fn column_type(kind: Kind) -> ColumnType {
    super::part::column_data(beamfence_root::Values::new(kind)).as_column().kind()
}
