//! `--summary`: the one file that is written when a job fails too, and replaced without `--force`.

use std::io::Write;
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::summaries;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::run::warn_if_misnamed;
use crate::scan::stored;
use crate::{OutputFile, Summary};

pub(super) struct SummaryFile {
    pub file: OutputFile,
    force: bool,
}

impl SummaryFile {
    /// A place that cannot be written is refused now, and not after the job.
    pub fn new(path: &Path, shard: Option<(u32, u32)>, force: bool) -> Result<Self> {
        let path: PathBuf = shard.map_or(path.into(), |shard| OutputFile::part_name(path, shard));
        let summary = Self { file: OutputFile::new(path, false), force };
        let file = &summary.file;
        if file.is_renamed() {
            let writable =
                file.check(force || summary.is_replaceable()).and_then(|()| file.probe());
            writable.map_err(|error| error.context("--summary").with_kind(ErrorKind::Config))?;
            warn_if_misnamed(file.path(), "--summary", "summary");
        } else {
            file.probe().context(|| "--summary")?;
        }
        Ok(summary)
    }

    /// `outcome` is the job's.
    pub fn save(&self, summary: &Summary, outcome: &Result) -> Result {
        let failure = outcome.as_ref().err().filter(|error| error.kind() != ErrorKind::Interrupted);
        let text = serde_json::to_string_pretty(summary)? + "\n";
        let file = &self.file;
        let written = file.create()?.write_all(text.as_bytes());
        let saved = written
            .context(|| format!("cannot write {}", file.path().display()))
            .and_then(|()| file.sync())
            .and_then(|()| self.commit(failure));
        file.abandon();
        saved
    }

    /// Saves the summary of a finished job, if the job was killed before it could, or was not asked to.
    pub fn restore(&self, summary: Option<&Summary>) -> Result {
        let is_own = |it: &Summary| summary.is_none_or(|own| own.fingerprint == it.fingerprint);
        let is_whole = |it: Summary| it.error.is_none() && !it.cut_short && is_own(&it);
        let file = &self.file;
        if file.is_renamed() && summaries::read(file.path()).ok().flatten().is_some_and(is_whole) {
            return Ok(());
        }
        let Some(summary) = summary else {
            tracing::warn!("the job has left no record to write {} from", file.path().display());
            return Ok(());
        };
        self.save(summary, &Ok(()))
    }

    fn commit(&self, failure: Option<&Error>) -> Result {
        let may_replace = match failure {
            None => self.force || self.is_replaceable(),
            // Another job's outputs are in the way, and the summary that is there belongs with them.
            Some(error) if OutputFile::is_name_taken(error) => false,
            Some(_) => self.is_replaceable(),
        };
        if may_replace {
            return self.file.commit();
        }
        match self.file.commit_if_new() {
            Err(error) if failure.is_some() && OutputFile::is_name_taken(&error) => Ok(()),
            committed => committed,
        }
    }

    /// Whether the name is free, or is that of an empty file or a summary.
    fn is_replaceable(&self) -> bool {
        /// Keys that every summary has, and that no other JSON file of ours has together.
        #[derive(Deserialize)]
        #[expect(dead_code, reason = "only their presence matters")]
        struct Marks {
            format: u32,
            threads: u64,
            events: IgnoredAny,
            throughput: IgnoredAny,
        }
        let path = self.file.path();
        if !path.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
            return true;
        }
        let is_summary =
            |bytes: Vec<u8>| serde_json::from_str::<Marks>(&UTF_8.decode(&bytes).0).is_ok();
        stored::read(path).is_ok_and(is_summary)
    }
}
