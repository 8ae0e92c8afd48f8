//! Who reads and writes which file, so that nothing a job writes replaces another of its files.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::extensions::warn_if_misnamed;
use crate::config::Process;
use crate::error::{Error, ErrorKind, Result};
use crate::module::OutputFile;
use crate::plan::Plan;
use crate::run::observe::trace_file;

/// For each file that is in use, by its name with links resolved: what to tell anyone who wants to
/// write it.
pub struct Claims(HashMap<PathBuf, String>);

/// A file that the job writes.
struct Written {
    file: OutputFile,
    writer: String,
    /// The type of the module that writes it, or `trace`.
    kind: String,
}

fn written(plan: &Plan, process: &Process) -> Vec<Written> {
    let mut all = Vec::new();
    for module in plan.modules.iter().filter(|module| module.node.is_some()) {
        for file in &module.common.files {
            let (writer, kind) = (format!("`{}`", module.full_label()), module.type_name.clone());
            all.push(Written { file: file.clone(), writer, kind });
        }
    }
    let trace = |file| Written { file, writer: "the trace".into(), kind: "trace".into() };
    all.extend(trace_file(process).map(trace));
    all
}

impl Claims {
    /// Refuses the files that the job could not or should not write, and warns of unwise names.
    pub fn check(plan: &Plan, process: &Process, overwrite: bool) -> Result {
        Self::of(plan, process)?;
        let mut streams = HashMap::new();
        for Written { file, writer, kind } in written(plan, process) {
            file.check(overwrite).map_err(|error| refusal(error, &file, &writer))?;
            if file.is_renamed() {
                warn_if_misnamed(file.path(), &writer, &kind);
            } else if !file.is_discarded()
                && let Some(other) = streams.insert(file.target(), writer.clone())
            {
                let name = file.path().display();
                tracing::warn!(
                    "{other} and {writer} both write to {name}, so their bytes will mix"
                );
            }
        }
        Ok(())
    }

    /// Refuses a job that would write over one of its own files.
    pub fn of(plan: &Plan, process: &Process) -> Result<Self> {
        let mut claims = Self::of_inputs(plan);
        let written = written(plan, process);
        let inputs = &plan.modules[0].common.input_files;
        if let Some(shard) = process.shard
            && inputs.is_indirect
        {
            claims.read_merged(&inputs.paths, shard, &written);
        }
        for Written { file, writer, .. } in written {
            claims.write(&file, &writer)?;
        }
        Ok(claims)
    }

    /// Only the files that the job reads.
    pub fn of_inputs(plan: &Plan) -> Self {
        let mut claims = Self(HashMap::new());
        for path in &plan.configuration_files {
            claims.read(path, "is part of the configuration".to_owned());
        }
        for path in &plan.plugins {
            claims.read(path, "is a plug-in of the job".to_owned());
        }
        for module in &plan.modules {
            for path in &module.reads {
                claims.read(path, format!("is an input of `{}`", module.full_label()));
            }
        }
        claims
    }

    /// A wildcard that finds the merged file of an earlier job would give its events a second time.
    fn read_merged(&mut self, inputs: &[PathBuf], shard: (u32, u32), written: &[Written]) {
        let names: HashSet<_> = written.iter().map(|it| it.file.path().file_name()).collect();
        for input in inputs {
            let part = OutputFile::part_name(input, shard);
            if names.contains(&part.file_name()) {
                self.read(&part, format!("is a part of {}, which is an input", input.display()));
            }
        }
    }

    fn read(&mut self, path: &Path, claim: String) {
        self.0.insert(OutputFile::new(path.to_owned(), false).target(), claim);
    }

    pub fn write(&mut self, file: &OutputFile, writer: &str) -> Result {
        if file.is_renamed()
            && let Some(claim) = self.0.insert(file.target(), format!("is written by {writer} too"))
        {
            let problem = format!("`{}` {claim}; choose another name", file.path().display());
            return Err(refusal(Error::new(problem), file, writer));
        }
        Ok(())
    }
}

fn refusal(error: Error, file: &OutputFile, writer: &str) -> Error {
    error.context(writer).with_kind(ErrorKind::Config).at(file.place())
}
