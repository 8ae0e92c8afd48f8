//! Looks at the start of every file at load, so that a job is refused then, and not hours into it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use beamfence::table::{ColumnType, Schema};
use beamfence::{Context, Result, bail};

use super::line::Format;
use super::names::{check_total, names_in};
use super::split::Splitter;
use crate::io::input::Text;

/// What [`first_names`] has found in one file.
pub(super) type FirstNames = Option<Arc<Vec<String>>>;

/// The names of the weights with which a job's files start.
#[derive(Default)]
pub(super) struct Survey {
    /// Each name once, with the first file that lacks it.
    names: Vec<(String, Option<PathBuf>)>,
    known: HashSet<String>,
    first_file: Option<PathBuf>,
}

impl Survey {
    /// `listed` are names that the configuration adds.
    pub fn new(files: &[(PathBuf, FirstNames)], listed: &[String]) -> Result<Self> {
        let mut survey = Self::default();
        for (path, names) in files {
            let Some(names) = names else { continue };
            let present: HashSet<&String> = names.iter().collect();
            for (name, lacking) in &mut survey.names {
                if lacking.is_none() && !present.contains(&*name) {
                    *lacking = Some(path.clone());
                }
            }
            survey.add(names).context(|| path.display())?;
            survey.first_file.get_or_insert_with(|| path.clone());
        }
        survey.add(listed)?;
        Ok(survey)
    }

    fn add(&mut self, names: &[String]) -> Result {
        for name in names {
            if self.known.insert(name.clone()) {
                self.names.push((name.clone(), self.first_file.clone()));
            }
        }
        check_total(self.names.len())
    }

    /// The columns of `source:named_weights`.
    pub fn schema(&self) -> Schema {
        self.names.iter().map(|(name, _)| (name, ColumnType::F64)).collect()
    }

    pub fn check_every_file_has(&self, consumed: &Schema) -> Result {
        for (name, lacking) in &self.names {
            if let Some(path) = lacking
                && consumed.contains(name)
            {
                bail!("the job needs the weight `{name}`, but {} does not have it", path.display());
            }
        }
        Ok(())
    }
}

/// `None` if there is no event to tell by.
pub(super) fn first_names(path: &Path, accept_unfinished: bool) -> Result<Option<Vec<String>>> {
    // What is read from a pipe now would be lost to the job.
    if !path.is_file() {
        return Ok(None);
    }
    let mut splitter = Splitter::new(Text::open(path)?, accept_unfinished).without_warnings();
    let Some(first) = splitter.next_event()? else { return Ok(None) };
    let mut names = names_in(&first);
    // Damage to the first event must fail that alone, so the second has a say too.
    let may_be_damaged = first.format == Format::GenEvent || first.number.is_none();
    if may_be_damaged && !names.as_ref().is_ok_and(|names| !names.is_empty()) {
        match splitter.next_event().ok().flatten().map(|second| names_in(&second)) {
            Some(Ok(second)) => names = Ok(second),
            _ if names.is_err() => return Ok(None),
            _ => {}
        }
    }
    Ok(Some(names?.into_iter().map(|name| name.text).collect()))
}
