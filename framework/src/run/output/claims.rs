//! Who reads and writes which file, so that nothing a job writes replaces another of its files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::config::Process;
use crate::error::{Error, ErrorKind, Result};
use crate::module::OutputFile;
use crate::plan::Plan;
use crate::run::observe::trace_file;

/// For each file that is in use, by its name with links resolved: what to tell anyone who wants to
/// write it.
pub struct Claims(HashMap<PathBuf, String>);

impl Claims {
    /// Refuses the files that the job could not or should not write.
    pub fn check(plan: &Plan, process: &Process, overwrite: bool) -> Result<Self> {
        let mut claims = Self(HashMap::new());
        for path in &plan.configuration_files {
            claims.read(path, "is part of the configuration".to_owned());
        }
        for module in &plan.modules {
            for path in &module.reads {
                claims.read(path, format!("is an input of `{}`", module.full_label()));
            }
        }
        for module in plan.modules.iter().filter(|module| module.node.is_some()) {
            let writer = format!("`{}`", module.full_label());
            for file in &module.common.files {
                claims.write(file, &writer)?;
                file.check(overwrite).map_err(|error| refusal(error, file, &writer))?;
            }
        }
        if let Some(file) = trace_file(process) {
            claims.write(&file, "the trace")?;
            file.check(overwrite).map_err(|error| refusal(error, &file, "the trace"))?;
        }
        Ok(claims)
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
