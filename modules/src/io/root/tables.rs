//! The products that a set of ROOT files offers, and why it lacks others.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use beamfence::{Context, Error, InputNames, Result, bail};

use super::file::{Trees, piece_ends};
use super::names::{Contents, Unsupported};
use super::rules::Rules;
use super::runs::{RUNS, Sums};
use crate::io::columnar::{Dataset, EVENT, matches};
use crate::io::distinct::Distinct;
use crate::io::input::excerpt;
use crate::io::root_output::written_as;

/// What a job keeps of each of its files.
pub(super) struct Header {
    contents: Arc<Contents>,
    /// The entry at which each piece ends. There is at least one.
    ends: Box<[u64]>,
    pub has_runs: bool,
}

impl Header {
    pub fn read(
        path: &Path,
        tree: Option<&str>,
        rules: &Rules,
        distinct: &Distinct<Contents>,
    ) -> Result<Self> {
        let trees = Trees::find(path, tree)?;
        let events = trees.events.open()?;
        let written = written_as(path, &trees.events)?;
        let contents = Contents::new(events.schema(), events.entries() > 0, &written, rules)?;
        let contents = distinct.share(contents);
        let ends = piece_ends(&events.clusters(), events.entries());
        Ok(Self { contents, ends, has_runs: trees.runs.is_some() })
    }

    pub fn pieces(&self) -> impl Iterator<Item = Range<u64>> {
        [&0].into_iter().chain(&self.ends).zip(&self.ends).map(|(start, end)| *start..*end)
    }

    pub fn entries(&self) -> u64 {
        self.ends[self.ends.len() - 1]
    }
}

pub(super) type Files = Arc<[(PathBuf, Header)]>;

pub(super) struct Products {
    pub dataset: Dataset,
    pub sums: Vec<Sums>,
    /// What a module might ask for in vain, with the reason.
    pub left_out: Vec<(String, String)>,
}

impl Products {
    /// `tree` and `patterns` are the parameters `tree` and `columns`.
    pub fn new(files: &Files, tree: Option<&str>, patterns: Option<&[String]>) -> Result<Self> {
        let (path, first) = by_preference(files).next().expect("a source has files");
        let mut products = Self::of_events(&first.contents, path, files, patterns)?;
        let is_free = |sums: &Sums| products.dataset.table(sums.instance()).is_none();
        match find_sums(files, tree) {
            Ok(sums) => products.sums = sums.into_iter().filter(is_free).collect(),
            Err(reason) => products.left_out.push((RUNS.to_owned(), reason.to_string())),
        }
        Ok(products)
    }

    pub fn input_names(&self, files: &Files) -> InputNames {
        let mut names = self.dataset.input_names();
        // Recorded data has no weights, so nobody misses their sums.
        let should_have_sums = |header: &Header| {
            header.has_runs
                && header.contents.listing.columns.iter().any(|column| column.name == "genWeight")
        };
        if self.sums.is_empty() && files.iter().any(|(_, header)| should_have_sums(header)) {
            let left_out = self.left_out.iter().rfind(|(name, _)| name == RUNS);
            names.why_no_tallies = left_out.map(|(_, reason)| reason.clone());
        }
        names
    }

    fn of_events(
        first: &Contents,
        path: &Path,
        files: &Files,
        patterns: Option<&[String]>,
    ) -> Result<Self> {
        refuse_unsupported(first, patterns.unwrap_or_default()).context(|| path.display())?;
        let listings = files.iter().map(|(path, header)| (&**path, &header.contents.listing));
        let mut dataset = Dataset::new(listings, patterns)?;
        if !has_unnamed_table(&dataset, first) {
            dataset.tables.retain(|table| !table.instance.is_empty());
        }
        let (mut left_out, mut by_table) = (Vec::new(), HashMap::<&str, Vec<_>>::new());
        for Unsupported { spelling, name, home: (table, member), reason } in &first.unsupported {
            let reason =
                format!("{} in {}: {reason}", excerpt(spelling.as_bytes()), path.display());
            for (table, column) in [(&**table, member), (EVENT, name), ("", name)] {
                by_table.entry(table).or_default().push((column.clone(), reason.clone()));
            }
            left_out.extend([table, name].map(|it| (it.clone(), reason.clone())));
        }
        for table in &mut dataset.tables {
            let columns = by_table.remove(&*table.instance).unwrap_or_default();
            table.schema = table.schema.clone().with_left_out(columns);
        }
        Ok(Self { dataset, sums: Vec::new(), left_out })
    }
}

/// The files with events, and then the others, whose columns and sums may be missing.
fn by_preference(files: &Files) -> impl Iterator<Item = &(PathBuf, Header)> {
    let having = |events| files.iter().filter(move |(_, it)| (it.entries() > 0) == events);
    having(true).chain(having(false))
}

/// Those of the first `Runs` that can be read. Damage to one matters only to a job that consumes it.
fn find_sums(files: &Files, tree: Option<&str>) -> Result<Vec<Sums>> {
    let mut first_error = None;
    for (path, _) in by_preference(files).filter(|(_, header)| header.has_runs) {
        let runs = Trees::find(path, tree).map(|trees| trees.runs);
        match runs.and_then(|runs| runs.as_ref().map_or(Ok(Vec::new()), Sums::find)) {
            Ok(sums) if sums.is_empty() => {
                bail!("the tree `{RUNS}` of {} has no sums of weights", path.display())
            }
            Ok(sums) => return Ok(sums),
            Err(error) => drop(first_error.get_or_insert(error.context(path.display()))),
        }
    }
    let Some(error) = first_error else { bail!("no file has a tree `{RUNS}`") };
    tracing::warn!("not using the tree `{RUNS}`: {error}");
    Err(error)
}

/// A pattern asks for what is not supported if it matches nothing else.
fn refuse_unsupported(contents: &Contents, patterns: &[String]) -> Result {
    let is_met = |pattern: &&String| contents.listing.columns.iter().any(|it| it.matches(pattern));
    for pattern in patterns.iter().filter(|pattern| !is_met(pattern)) {
        let is_meant = |it: &&Unsupported| {
            [&it.spelling, &it.name, &it.home.0].iter().any(|name| matches(pattern, name))
        };
        if let Some(Unsupported { spelling, reason, .. }) =
            contents.unsupported.iter().find(is_meant)
        {
            let name = excerpt(spelling.as_bytes());
            let problem = format_args!("has `{pattern}`, but {name} cannot be read: {reason}");
            return Err(Error::parameter("columns", problem));
        }
    }
    Ok(())
}

/// The lists without a prefix are a table together only if they could be all of one collection, or if
/// one of them is in no other table. Those of a NanoAOD differ in length, and would fail `source:*`.
fn has_unnamed_table(dataset: &Dataset, contents: &Contents) -> bool {
    let Some(unnamed) = dataset.table("") else { return false };
    let own: HashSet<&str> = unnamed.columns.iter().map(|it| &*it.name).collect();
    let named = dataset.tables.iter().filter(|table| !table.instance.is_empty());
    let lists = named.flat_map(|table| &table.columns).filter(|column| column.is_list);
    let lists: HashSet<&str> = lists.map(|it| &*it.name).collect();
    let columns = &contents.listing.columns;
    let places = columns.iter().zip(&contents.places).filter(|(it, _)| own.contains(&*it.name));
    let shapes: HashSet<_> = places.map(|(_, place)| place.rows).collect();
    !own.is_subset(&lists) || (own == lists && shapes.len() == 1)
}
