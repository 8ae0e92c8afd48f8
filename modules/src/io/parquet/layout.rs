//! Which columns of a file make which table.

use std::collections::BTreeMap;

use arrow_schema::{DataType, Field};
use beamfence::table::{ColumnType, Schema};
use beamfence::{Error, Result};

use super::arrays::column_type;
use super::reader::Reader;
use super::{column_name, key};
use crate::io::input::excerpt;
use crate::io::parts::POSITION;

/// The names that the run, the block and the event number may have.
pub(super) const IDS: [&[&str]; 3] = [&["run"], &["lumi", "luminosityBlock"], &["event"]];

/// Where a table's column is in the file.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Origin {
    pub field: String,
    /// Its name in each element, if `field` is a list of records.
    pub member: Option<String>,
    pub kind: ColumnType,
    /// Otherwise it has one value for each event.
    pub is_list: bool,
}

pub(super) struct Table {
    /// The product is `source:instance`.
    pub instance: String,
    pub schema: Schema,
    pub origins: Vec<Origin>,
}

/// The columns of numbers in `field`.
pub(super) fn origins(field: &Field) -> Vec<Origin> {
    let origin = |member: Option<&String>, kind: &DataType, is_list| {
        let (field, member) = (field.name().clone(), member.cloned());
        Some(Origin { field, member, kind: column_type(kind)?, is_list })
    };
    let DataType::List(element) = field.data_type() else {
        return origin(None, field.data_type(), false).into_iter().collect();
    };
    let DataType::Struct(members) = element.data_type() else {
        return origin(None, element.data_type(), true).into_iter().collect();
    };
    members.iter().filter_map(|it| origin(Some(it.name()), it.data_type(), true)).collect()
}

/// The tables in the columns that `patterns` select.
pub(super) fn tables(file: &Reader, patterns: Option<&[String]>) -> Result<Vec<Table>> {
    let fields = file.schema().fields();
    let matches = |pattern: &str, name: &str| {
        pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start))
    };
    let is_unused = |pattern: &&String| !fields.iter().any(|field| matches(pattern, field.name()));
    if let Some(unused) = patterns.and_then(|patterns| patterns.iter().find(is_unused)) {
        return Err(Error::parameter(
            "columns",
            format_args!("has `{unused}`, but the file does not"),
        ));
    }
    let is_part = file.metadata(key::PART).is_some();
    let mut all = Vec::new();
    for field in fields {
        let name = field.name().as_str();
        let is_id = IDS.iter().any(|id| id.contains(&name)) || (is_part && name == POSITION);
        if !is_id && patterns.is_none_or(|all| all.iter().any(|pattern| matches(pattern, name))) {
            let found = origins(field);
            if found.is_empty() {
                let name = excerpt(name.as_bytes());
                tracing::info!("not using the column {name}: it is no number or list of numbers");
            }
            all.extend(found);
        }
    }
    let products: BTreeMap<String, Vec<String>> = file.json(key::PRODUCTS)?.unwrap_or_default();
    let mut grouped: BTreeMap<String, Vec<(String, Origin)>> = BTreeMap::new();
    for origin in &all {
        let (instance, name) =
            as_written(origin, &products).unwrap_or_else(|| by_name(origin, &all));
        grouped.entry(instance).or_default().push((name, origin.clone()));
    }
    // A file's only table of lists is `source` too.
    let mut lists = grouped.values().filter(|columns| columns[0].1.is_list);
    if let (Some(only), None) = (lists.next().cloned(), lists.next()) {
        grouped.insert(String::new(), only);
    }
    let table = |(instance, columns): (String, Vec<(String, Origin)>)| Table {
        instance,
        schema: columns.iter().map(|(name, origin)| (name.as_str(), origin.kind)).collect(),
        origins: columns.into_iter().map(|(_, origin)| origin).collect(),
    };
    Ok(grouped.into_iter().map(table).collect())
}

/// The table and the name of a column that a `Parquet` output wrote.
fn as_written(
    origin: &Origin,
    products: &BTreeMap<String, Vec<String>>,
) -> Option<(String, String)> {
    products.iter().filter(|_| origin.is_list && origin.member.is_none()).find_map(
        |(tag, columns)| {
            let column = columns.iter().find(|column| column_name(tag, column) == origin.field)?;
            let instance =
                if tag == "source" { "" } else { tag.strip_prefix("source:").unwrap_or(tag) };
            // `source:jets` yields to a newer `jets`.
            let instance = if products.contains_key(instance) { tag } else { instance };
            Some((instance.replace(':', "_"), column.clone()))
        },
    )
}

/// The table and the name of any other column: `Jet_pt` is `pt` in `Jet`, as in NanoAOD.
fn by_name(origin: &Origin, all: &[Origin]) -> (String, String) {
    fn prefix(origin: &Origin) -> Option<&str> {
        let named = origin.field.split_once('_').map(|(prefix, _)| prefix);
        let named =
            named.filter(|prefix| !prefix.is_empty() && prefix.len() + 1 < origin.field.len());
        if origin.member.is_some() { Some(&origin.field) } else { named }
    }
    if let Some(member) = &origin.member {
        return (origin.field.clone(), member.clone());
    }
    let lists = || all.iter().filter(|other| other.is_list);
    let sharing = lists().filter(|other| prefix(other) == prefix(origin)).count();
    let is_table = match origin.is_list {
        // Beside `x` and `y`, `is_seed` is no table of its own.
        true => sharing > 1 || lists().all(|other| prefix(other).is_some()),
        false => sharing == 0,
    };
    match prefix(origin).filter(|&prefix| is_table && prefix != "event") {
        Some(prefix) => (prefix.to_owned(), origin.field[prefix.len() + 1..].to_owned()),
        None => (if origin.is_list { "" } else { "event" }.to_owned(), origin.field.clone()),
    }
}
