//! Several files as one input: the tables that they offer, and what a job needs of each.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use beamfence::table::{ColumnType, Schema};
use beamfence::{Context, Error, Result, bail, ensure};

use super::{FileColumn, IDS, Listing, grouping, matches, some_of};
use crate::io::input::excerpt;
use crate::numbers::common_type;

/// The tables are those of the first file that has events, with types that hold every file's values.
pub struct Dataset {
    pub tables: Vec<Table>,
    /// Each set of columns that occurs, with the first file that has it. The first file's is first.
    pub(super) listings: Vec<(PathBuf, Arc<Listing>)>,
    patterns: Option<Vec<String>>,
}

pub struct Table {
    /// The product is `source:instance`.
    pub instance: String,
    pub schema: Schema,
    /// In the order of the schema.
    pub columns: Vec<FileColumn>,
}

impl Dataset {
    /// `files` come with what they hold, and equal listings are shared. `patterns` are the source's
    /// parameter `columns`.
    pub fn new<'f>(
        files: impl IntoIterator<Item = (&'f Path, &'f Arc<Listing>)>,
        patterns: Option<&[String]>,
    ) -> Result<Self> {
        let mut seen = HashSet::new();
        let firsts = files.into_iter().filter(|(_, listing)| seen.insert(Arc::as_ptr(listing)));
        let mut listings: Vec<_> = firsts.map(|(path, it)| (path.to_owned(), it.clone())).collect();
        if listings.iter().any(|(_, listing)| listing.has_events) {
            listings.retain(|(_, listing)| listing.has_events);
        }

        let mut kinds: HashMap<(&str, bool), ColumnType> = HashMap::new();
        for column in listings.iter().flat_map(|(_, listing)| &listing.columns) {
            let Some(own) = column.kind else { continue };
            let kind = kinds.entry((&column.name, column.is_list)).or_insert(own);
            *kind = common_type(*kind, own);
        }
        let (path, first) = &listings[0];
        check_patterns(first, patterns.unwrap_or_default()).context(|| path.display())?;
        let (chosen, untyped): (Vec<_>, Vec<_>) = (choose(first, patterns).into_iter())
            .partition(|column| kinds.contains_key(&(&*column.name, column.is_list)));
        log_unused(first, &untyped);
        let table = |(instance, columns): (&str, Vec<(&str, &FileColumn)>)| Table {
            instance: instance.to_owned(),
            schema: (columns.iter())
                .map(|(name, column)| (*name, kinds[&(&*column.name, column.is_list)]))
                .collect(),
            columns: columns.into_iter().map(|(_, column)| column.clone()).collect(),
        };
        let tables = grouping::tables(&chosen).into_iter().map(table).collect();
        Ok(Self { tables, listings, patterns: patterns.map(<[String]>::to_vec) })
    }

    #[cfg(feature = "root")]
    pub fn table(&self, instance: &str) -> Option<&Table> {
        self.tables.iter().find(|table| table.instance == instance)
    }

    /// `consumed` has the consumed columns of each table. Refuses files that lack one of them.
    pub fn needs(&self, consumed: Vec<Option<Schema>>) -> Result<Needs> {
        let mut needs = Needs::default();
        for (index, (table, schema)) in self.tables.iter().zip(consumed).enumerate() {
            let Some(schema) = schema else { continue };
            let names: HashSet<&str> = schema.iter().map(|(name, _)| name).collect();
            let is_needed = |name: &str| names.is_empty() || names.contains(name);
            let all = table.schema.iter().zip(&table.columns);
            let columns = all.filter(|((name, _), _)| is_needed(name)).map(|(_, it)| it.clone());
            needs.tables.push(NeededTable { index, columns: columns.collect(), schema });
        }
        for (path, listing) in &self.listings {
            needs.locate(listing).context(|| path.display())?;
        }
        self.warn_of_other_ids();
        self.warn_of_extra_columns(&needs);
        Ok(needs)
    }

    /// Events without a run are in run 1, and get that run's conditions.
    fn warn_of_other_ids(&self) {
        for (index, names) in IDS.iter().enumerate() {
            let record = self.listings.iter().find_map(|(path, listing)| {
                let mut members = listing.columns.iter().filter(|it| it.name != it.field);
                let member = members.find(|it| names.contains(&&*it.field))?;
                listing.ids()[index].is_none().then_some((path.display(), &member.field))
            });
            if let Some((path, name)) = record {
                tracing::warn!("{path}: `{name}` is a record, so it does not identify the events");
            }
            let file = |has| self.listings.iter().find(|(_, it)| it.ids()[index].is_some() == has);
            if let (Some((with, _)), Some((without, _))) = (file(true), file(false)) {
                let (with, without, name) = (with.display(), without.display(), names[0]);
                tracing::warn!("{with} has the column `{name}`, but {without} does not");
            }
        }
    }

    /// A module may have a default for a column that its table lacks, such as a mass of zero.
    fn warn_of_extra_columns(&self, needs: &Needs) {
        let (first_path, first) = &self.listings[0];
        let known: HashSet<&str> = first.columns.iter().map(|it| it.name.as_str()).collect();
        for (path, listing) in &self.listings[1..] {
            let tables = grouping::tables(&choose(listing, self.patterns.as_deref()));
            let of_lists = needs.tables.iter().filter(|table| table.columns[0].is_list);
            let there =
                of_lists.filter_map(|table| tables.get(&*self.tables[table.index].instance));
            let names = there.flatten().map(|(_, column)| column.name.as_str());
            let extra: Vec<&str> = names.filter(|name| !known.contains(name)).collect();
            if !extra.is_empty() {
                let (path, first, extra) = (path.display(), first_path.display(), some_of(extra));
                return tracing::warn!("{path}: not using {extra}, which {first} does not have");
            }
        }
    }
}

fn log_unused(listing: &Listing, untyped: &[&FileColumn]) {
    let with_numbers: HashSet<&str> = listing.columns.iter().map(|it| it.field.as_str()).collect();
    let (partly, wholly): (Vec<&str>, Vec<&str>) =
        listing.left_out_fields().partition(|it| with_numbers.contains(it));
    for (part, fields) in [("", wholly), ("some members of ", partly)] {
        if !fields.is_empty() {
            let fields = some_of(fields);
            tracing::info!("not using {part}{fields}: only numbers and lists of numbers are read");
        }
    }
    if !untyped.is_empty() {
        let names = some_of(untyped.iter().map(|column| column.name.as_str()));
        tracing::info!("not using {names}: no file gives these lists a type of number");
    }
}

fn check_patterns(listing: &Listing, patterns: &[String]) -> Result {
    for pattern in patterns {
        let is_left_out = listing.left_out_fields().any(|name| matches(pattern, name));
        if !is_left_out && !listing.columns.iter().any(|column| column.matches(pattern)) {
            let problem = format_args!("has `{pattern}`, but the file does not");
            return Err(Error::parameter("columns", problem));
        }
    }
    Ok(())
}

/// The columns that `patterns` select, without those that identify the event.
fn choose<'l>(listing: &'l Listing, patterns: Option<&[String]>) -> Vec<&'l FileColumn> {
    let is_id = |index: usize, name: &str| {
        IDS.iter().any(|names| names.contains(&name))
            && listing.stated_ids.is_none_or(|ids| ids.contains(&Some(index)))
    };
    let columns = listing.columns.iter().enumerate().filter(|(at, it)| !is_id(*at, &it.name));
    let is_chosen =
        |column: &&FileColumn| patterns.is_none_or(|all| all.iter().any(|it| column.matches(it)));
    columns.map(|(_, column)| column).filter(is_chosen).collect()
}

/// What a job consumes of its files.
#[derive(Default)]
pub struct Needs {
    pub tables: Vec<NeededTable>,
}

pub struct NeededTable {
    /// Its position in [`Dataset::tables`].
    pub index: usize,
    pub schema: Schema,
    /// In the order of the schema. If that is empty, all the table's: any one of them counts its rows.
    columns: Vec<FileColumn>,
}

impl Needs {
    /// For each table, where its columns are in `listing`, or the column that counts its rows.
    pub fn locate(&self, listing: &Listing) -> Result<Vec<Vec<usize>>> {
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, column) in listing.columns.iter().enumerate() {
            by_name.entry(&column.name).or_default().push(index);
        }
        let find = |wanted: &FileColumn| {
            let name = || excerpt(wanted.spelling().as_bytes());
            let is_it = |field: &String| [&wanted.field, &wanted.name].contains(&field);
            let left_out = || listing.left_out.iter().find(|(field, _)| is_it(field));
            // Empty lists of records do not even name their members.
            let untyped = || {
                let found = by_name.get(wanted.field.as_str());
                found.filter(|found| listing.columns[found[0]].kind.is_none())
            };
            let index = match by_name.get(wanted.name.as_str()).or_else(untyped).map(Vec::as_slice)
            {
                Some(&[index]) => index,
                Some(_) => bail!("several columns have the name {}", name()),
                None => {
                    let problem = left_out().map_or("this file does not have it", |(_, reason)| {
                        reason.as_deref().unwrap_or("holds no numbers in this file")
                    });
                    bail!("column {} is consumed, but {problem}", name())
                }
            };
            let shape = |is_list| if is_list { "a list" } else { "one value" };
            let (here, first) = (shape(listing.columns[index].is_list), shape(wanted.is_list));
            ensure!(
                here == first,
                "column {} is {here} here, and {first} in the first file",
                name()
            );
            Ok(index)
        };
        let locate = |table: &NeededTable| {
            if !table.schema.is_empty() {
                return table.columns.iter().map(find).collect();
            }
            let any = table.columns.iter().find_map(|column| find(column).ok());
            Ok(vec![any.map_or_else(|| find(&table.columns[0]), Ok)?])
        };
        for (names, index) in IDS.iter().zip(listing.ids()).filter(|_| listing.stated_ids.is_none())
        {
            let is_left_out = listing.left_out_fields().any(|field| names.contains(&field));
            let is_number = index.map_or(!is_left_out, |index| !listing.columns[index].is_list);
            ensure!(is_number, "column `{}` must hold one number for each event", names[0]);
        }
        self.tables.iter().map(locate).collect()
    }
}
