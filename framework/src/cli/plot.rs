//! `plot`: draws files of histograms on one page.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::formats::{Identified, Kind};
use super::resume::Unfinished;
use super::write::write_together;
use crate::config::wildcards::Matcher;
use crate::error::{Context, Error, ErrorKind, Result, suggest};
use crate::markup::printable;
use crate::plot::Page;
use crate::run::warn_if_misnamed;
use crate::{OutputFile, Part, Registry};

#[derive(clap::Args)]
pub(super) struct Plot {
    /// The page to write, such as plots.html
    #[arg(short, long, value_name = "PAGE")]
    out: PathBuf,
    /// Replaces that file if it exists
    #[arg(long)]
    force: bool,
    /// Draws only these histograms, such as mass or 'jet_*'; may be repeated
    #[arg(long = "histogram", value_name = "PATTERN")]
    histograms: Vec<String>,
    /// Files of histograms. Those of one name are drawn over the first file's
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Plot {
    pub(super) fn run(self, registry: &Registry) -> Result {
        let as_refusal = |error: Error| error.with_kind(ErrorKind::Config);
        let out = OutputFile::new(self.out.clone(), false);
        if self.files.iter().any(|path| path.canonicalize().is_ok_and(|path| path == out.target()))
        {
            return Err(Error::config("--out is one of the files"));
        }
        out.check(self.force).map_err(as_refusal)?;
        warn_if_misnamed(&self.out, "plot", "plot");
        let (mut page, mut unfinished) = (Page::new(&self.title()), Unfinished::default());
        for path in &self.files {
            add_file(path, registry, &mut unfinished, &mut page)?;
        }
        if !self.histograms.is_empty() {
            let chosen = self.chosen(&page).map_err(as_refusal)?;
            page.retain(|name| chosen.contains(name));
        }
        write_together(&[(self.out.clone(), page.html().as_bytes())], self.force)?;
        tracing::info!("wrote {}", self.out.display());
        Ok(())
    }

    fn title(&self) -> String {
        let first = self.files[0].file_name().unwrap_or_default().to_string_lossy();
        match self.files.len() {
            1 => first.into_owned(),
            count => format!("{first} and {} more", count - 1),
        }
    }

    fn chosen(&self, page: &Page) -> Result<BTreeSet<String>> {
        let (mut matcher, mut chosen) = (Matcher::default(), BTreeSet::new());
        for pattern in &self.histograms {
            let found = matcher.matching(pattern, page.names())?;
            if found.is_empty() {
                let hint = printable(&suggest(pattern, page.names()));
                crate::bail!("no histogram matches `{pattern}`{hint}");
            }
            chosen.extend(found.into_iter().map(String::from));
        }
        Ok(chosen)
    }
}

fn add_file(
    path: &Path,
    registry: &Registry,
    unfinished: &mut Unfinished,
    page: &mut Page,
) -> Result {
    let name = path.display().to_string();
    let unknown =
        || Error::config(format_args!("{name}: not a file of histograms that a job wrote"));
    let Identified { format, kind, .. } = Identified::of(path, registry)?.ok_or_else(unknown)?;
    Error::catch(|| (format.plot)(path, &name, page)).context(|| &name)?;
    let caveat = match kind {
        Kind::Part(Part { index, count, .. }) => {
            format!(
                "{name} holds only shard {index} of {count}; merge the parts for the whole job."
            )
        }
        Kind::Whole(origin) if origin.interrupted => {
            format!("{name} is from a job that was interrupted, and holds only its first events.")
        }
        Kind::Whole(_) if unfinished.record_of(path).is_some() => {
            format!(
                "{name} is from a job that `duration` stopped, and holds only its first events."
            )
        }
        Kind::Whole(_) => return Ok(()),
    };
    tracing::warn!("{caveat}");
    page.warn(&caveat);
    Ok(())
}
