//! The file `NAME.resume`, which says how far a job has come. Later releases must go on reading it.
//!
//! It is two lines of JSON: the format with a checksum of the second line, and a [`Record`].

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::stamp::{InputStamp, OUTPUT_BUDGET, Stamp, file_name};
use crate::Summary;
use crate::config::Bookmark;
use crate::error::{Context, Error, Result};
use crate::module::folder_of;
use crate::module::tally::SavedBook;

const FORMAT: u32 = 1;
const EXTENSION: &str = "resume";

#[derive(Serialize, Deserialize)]
struct Head {
    /// The format, under a key that tells this file from all others.
    beamfence_resume: u32,
    crc32: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub fingerprint: String,
    /// `None` if the job has only begun. Whatever has the names of its files is then its own, and void.
    pub progress: Option<Progress>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Progress {
    /// Of all attempts so far. It is `cut_short` unless the job is finished.
    pub summary: Summary,
    pub inputs: Vec<InputStamp>,
    pub files: Vec<KeptFile>,
    /// `None` if the job is finished, or cannot be carried on.
    pub rest: Option<Rest>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct KeptFile {
    /// The label of its module, and its name without the folder.
    pub writer: String,
    pub name: String,
    pub stamp: Stamp,
    pub state: Option<String>,
}

/// What the framework itself needs to go on.
#[derive(Serialize, Deserialize)]
pub(super) struct Rest {
    pub bookmark: Bookmark,
    /// The warm-up events that are still to come.
    pub warmup: u64,
    /// By tag.
    pub tallies: BTreeMap<String, SavedBook>,
}

impl Record {
    /// The name of the record that goes with a job's file.
    pub fn beside(file: &Path) -> PathBuf {
        let mut name = file.as_os_str().to_owned();
        name.extend([".", EXTENSION].map(std::ffi::OsStr::new));
        name.into()
    }

    pub fn text(&self) -> Result<String> {
        let body = serde_json::to_string(self)?;
        let head = Head { beamfence_resume: FORMAT, crc32: crc32fast::hash(body.as_bytes()) };
        Ok(format!("{}\n{body}\n", serde_json::to_string(&head)?))
    }

    /// Whether `text` is meant to be a record, sound or not.
    pub fn is_one(text: &[u8]) -> bool {
        text.starts_with(b"{\"beamfence_resume\":")
    }

    pub fn parse(text: &[u8]) -> Result<Self> {
        let damaged = || Error::new("its record is truncated or damaged");
        let (head, body) = text.split_at(text.iter().position(|&it| it == b'\n').unwrap_or(0));
        let Head { beamfence_resume: format, crc32 } =
            serde_json::from_slice(head).map_err(|_| damaged())?;
        crate::ensure!(format == FORMAT, "its record has format {format}; update beamfence");
        if crc32fast::hash(body.trim_ascii()) != crc32 {
            return Err(damaged());
        }
        serde_json::from_slice(body).context(damaged)
    }
}

/// A record that counts a file among those of an unfinished job.
#[derive(Clone)]
pub(in crate::cli) struct Mention {
    pub record: PathBuf,
    /// By a signal, and not by `duration`.
    pub was_interrupted: bool,
    stamp: Stamp,
}

/// Finds the files of unfinished jobs by the records in their folders, since not every format has a
/// mark of its own.
#[derive(Default)]
pub(in crate::cli) struct Unfinished(HashMap<PathBuf, HashMap<String, Vec<Mention>>>);

impl Unfinished {
    pub fn record_of(&mut self, file: &Path) -> Option<&Mention> {
        let folder = folder_of(file);
        let mentions = self.0.entry(folder.to_owned()).or_insert_with(|| mentions_in(folder));
        let mentions = mentions.get(&file_name(file))?;
        let stamp = Stamp::at(file, OUTPUT_BUDGET)?;
        mentions.iter().find(|mention| mention.stamp == stamp)
    }
}

/// By the files' names.
fn mentions_in(folder: &Path) -> HashMap<String, Vec<Mention>> {
    let mut mentions: HashMap<_, Vec<_>> = HashMap::new();
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for path in paths.filter(|it| it.extension() == Some(EXTENSION.as_ref()) && it.is_file()) {
        let record = fs::read(&path).ok().and_then(|text| Record::parse(&text).ok());
        let progress = record.and_then(|record| record.progress);
        let Some(progress) = progress.filter(|it| it.summary.cut_short) else { continue };
        for KeptFile { name, stamp, .. } in progress.files {
            let (record, was_interrupted) = (path.clone(), progress.summary.interrupted);
            mentions.entry(name).or_default().push(Mention { record, was_interrupted, stamp });
        }
    }
    mentions
}
