//! What resuming needs to know of a planned job.

use std::path::PathBuf;
use std::sync::Arc;

use super::record::{KeptFile, Record};
use super::stamp::file_name;
use crate::OutputFile;
use crate::module::Role;
use crate::module::tally::Book;
use crate::plan::PlannedModule;
use crate::run::{Blueprint, is_pipe};

/// A file of a module that gets its name when the job ends.
pub(super) struct Written {
    pub writer: String,
    pub file: OutputFile,
}

impl Written {
    pub fn is(&self, kept: &KeptFile) -> bool {
        self.writer == kept.writer && file_name(self.file.path()) == kept.name
    }
}

pub(super) struct Facts {
    pub fingerprint: String,
    pub input_digest: Option<String>,
    pub range_digest: Option<String>,
    pub shard: Option<(u32, u32)>,
    /// By name.
    pub files: Vec<Written>,
    /// That of `--summary`, unless it is written in place.
    pub summary: Option<OutputFile>,
    /// The tallies that something reads.
    pub books: Vec<Arc<Book>>,
    /// Why the job cannot be carried on, if it cannot.
    pub obstacle: Option<String>,
}

impl Facts {
    pub fn of(job: &Blueprint, summary: Option<&OutputFile>) -> Self {
        let modules = || job.plan.modules.iter().filter(|module| module.node.is_some());
        let mut files = Vec::new();
        for module in modules() {
            let renamed = module.common.files.iter().filter(|file| file.is_renamed()).cloned();
            files.extend(renamed.map(|file| Written { writer: module.full_label(), file }));
        }
        files.sort_by_cached_key(|it| (file_name(it.file.path()), it.writer.clone()));
        let books = modules().flat_map(|module| &module.common.books);
        Self {
            fingerprint: job.info.fingerprint.clone(),
            input_digest: job.plan.inputs.digest.clone(),
            range_digest: job.plan.inputs.range_digest.clone(),
            shard: job.info.shard,
            files,
            summary: summary.filter(|file| file.is_renamed()).cloned(),
            books: books.filter(|book| book.is_consumed()).cloned().collect(),
            obstacle: match job.input.replay {
                true => Some("it replays its input".to_owned()),
                false => modules().find_map(obstacle),
            },
        }
    }

    /// Beside the first of its files, or else beside its summary.
    pub fn record_path(&self) -> Option<PathBuf> {
        let first = self.files.first().map(|it| &it.file).or(self.summary.as_ref());
        first.map(|file| Record::beside(file.path()))
    }

    /// Whether these digests are the job's own.
    pub fn has_inputs(&self, inputs: &Option<String>, ranges: &Option<String>) -> bool {
        *inputs == self.input_digest && *ranges == self.range_digest
    }

    pub fn has_some_file(&self) -> bool {
        self.files.iter().any(|it| it.file.path().exists())
    }

    /// A record that says no more than that the job has begun.
    pub fn begun(&self) -> Record {
        Record { fingerprint: self.fingerprint.clone(), progress: None }
    }
}

fn obstacle(module: &PlannedModule) -> Option<String> {
    let (common, title) = (&module.common, || module.title());
    if let Some(pipe) = module.reads.iter().find(|path| is_pipe(path)) {
        return Some(format!("{} reads {}, which is no ordinary file", title(), pipe.display()));
    }
    if let Some(pipe) = common.files.iter().find(|it| !it.is_renamed() && !it.is_discarded()) {
        let pipe = pipe.path().display();
        return Some(format!("{} writes {pipe}, which is no ordinary file", title()));
    }
    let problem = if common.can_resume {
        return None;
    } else if common.has_total.contains(&true) {
        "has a `per_lumi`, `per_run` or `per_job` total, which is not kept"
    } else if module.role == Some(Role::Output) || !common.files.is_empty() {
        "does not declare that it can carry on"
    } else {
        return None;
    };
    Some(format!("{} ({}) {problem}", title(), module.type_name))
}
