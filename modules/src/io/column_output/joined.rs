//! What `merge` does with the files that it joins, apart from copying their rows.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use beamfence::{Result, bail, ensure};
use serde_json::{Value, json};

use super::metadata::{Metadata, Stored, key};
use super::tallies::Ledgers;
use crate::io::input::excerpt;

/// Whether the file begins with a format's `magic`.
pub fn starts_with(path: &Path, magic: &[u8]) -> Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(magic.len() as u64).read_to_end(&mut start)?;
    Ok(start == magic)
}

/// What the files that are joined say, put together.
pub struct Joined {
    metadata: Metadata,
    /// Those of all files so far, if they are not the parts of one.
    jobs: Option<Vec<Value>>,
    ledgers: Option<Ledgers>,
}

impl Joined {
    /// `first` has yet to be added.
    pub fn new(first: &impl Stored, are_parts: bool) -> Result<Self> {
        let copy = |key| Some((key, first.metadata(key)?.to_owned()));
        let keys = [key::FORMAT, key::VERSION, key::PRODUCTS, key::NAMES, key::TALLIES];
        let mut metadata = Vec::from_iter(keys.into_iter().filter_map(copy));
        if are_parts {
            let mut configuration: Value = first.json(key::CONFIGURATION)?.unwrap_or_default();
            if let Some(process) = configuration.get_mut("process").and_then(Value::as_object_mut) {
                process.shift_remove("shard");
            }
            metadata.extend([key::FINGERPRINT, key::INPUTS].into_iter().filter_map(copy));
            metadata.push((key::CONFIGURATION, configuration.to_string()));
        }
        Ok(Self { metadata, jobs: (!are_parts).then(Vec::new), ledgers: None })
    }

    pub fn add(&mut self, file: &impl Stored) -> Result {
        if let Some(jobs) = &mut self.jobs {
            let configuration: Option<Value> = file.json(key::CONFIGURATION)?;
            let fingerprint = file.metadata(key::FINGERPRINT);
            let own =
                || vec![json!({ "fingerprint": fingerprint, "configuration": configuration })];
            jobs.extend(file.json(key::ADDED)?.unwrap_or_else(own));
        }
        if file.metadata(key::TALLIES).is_some() {
            let Some(more) = file.json(key::EXACT)? else { bail!("it lacks its unrounded sums") };
            match &mut self.ledgers {
                Some(totals) => add_ledgers(totals, &more)?,
                None => self.ledgers = Some(more),
            }
        }
        Ok(())
    }

    /// The new file's metadata, and the sums of the tallies.
    pub fn finish(mut self) -> (Metadata, Ledgers) {
        self.metadata.extend(self.jobs.map(|jobs| (key::ADDED, Value::from(jobs).to_string())));
        (self.metadata, self.ledgers.unwrap_or_default())
    }
}

fn add_ledgers(totals: &mut Ledgers, more: &Ledgers) -> Result {
    let has_same_tags = totals.iter().map(|(tag, _)| tag).eq(more.iter().map(|(tag, _)| tag));
    ensure!(has_same_tags, "it has other tallies than the first file");
    totals.iter_mut().zip(more).try_for_each(|((_, total), (_, ledger))| total.merge(ledger))
}

/// Compares a file's columns with those of the first file. `name` gives a column's.
pub fn check_columns<C: PartialEq>(first: &[C], own: &[C], name: impl Fn(&C) -> &str) -> Result {
    let shown = |column| excerpt(name(column).as_bytes());
    if first == own {
        return Ok(());
    }
    for column in first {
        match own.iter().find(|other| name(other) == name(column)) {
            None => bail!("it lacks the column {}, which the first file has", shown(column)),
            Some(other) if other == column => {}
            Some(_) => bail!("its column {} has another type than the first file's", shown(column)),
        }
    }
    match own.iter().find(|column| !first.contains(column)) {
        Some(column) => bail!("it has the column {}, which the first file lacks", shown(column)),
        None => bail!("it has the first file's columns in another order"),
    }
}
