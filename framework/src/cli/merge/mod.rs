//! `merge`: joins the parts that the shards of one job wrote, or with `--add` the files of any jobs.

pub(super) mod parts;
mod wholes;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::formats::Identified;
use super::{signals, terminal};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::run::warn_if_misnamed;
use crate::{OutputFile, Registry};

#[derive(clap::Args)]
pub(super) struct Merge {
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    /// Replaces that file if it exists
    #[arg(long)]
    force: bool,
    /// Joins the files of unrelated jobs, as hadd does: sums add, and rows follow in the order given
    #[arg(long)]
    add: bool,
    /// Every shard's part of one output, or every shard's summary, in any order
    #[arg(required = true, value_name = "PART")]
    parts: Vec<PathBuf>,
}

impl Merge {
    pub(super) fn run(self, registry: &Registry) -> Result {
        let as_refusal = |error: Error| error.with_kind(ErrorKind::Config);
        let out = OutputFile::new(self.out.clone(), false);
        out.check(self.force).map_err(as_refusal)?;
        let found = self.parts.iter().map(|path| self.identify(path, registry));
        let found: Vec<Identified> = found.collect::<Result<_>>()?;
        let (name, format) = (found[0].name, found[0].format);
        let (paths, join, noun) = match self.add {
            true => (wholes::checked(&found), format.add, "files"),
            false => (parts::checked(&found), format.merge, "parts"),
        };
        let paths = paths.map_err(as_refusal)?;
        if paths.iter().any(|path| path.canonicalize().is_ok_and(|path| path == out.target())) {
            return Err(Error::config(format_args!("--out is one of the {noun}")));
        }
        warn_if_misnamed(&self.out, "merge", name);
        allow_many_open_files();
        self.write(&out, |file| join(&paths, file))?;
        tracing::info!("merged {} {noun} into {}", paths.len(), self.out.display());
        Ok(())
    }

    fn identify<'a>(&self, path: &'a Path, registry: &'a Registry) -> Result<Identified<'a>> {
        let problem = match self.add {
            true => "not a file that an output or --summary wrote",
            false => "not a part that a job with --shard wrote",
        };
        let unknown = || {
            let path = path.display();
            Error::config(format_args!("{path}: {problem}, or one that was compressed since"))
        };
        Identified::of(path, registry)?.ok_or_else(unknown)
    }

    fn write(&self, out: &OutputFile, join: impl FnOnce(File) -> Result) -> Result {
        let is_committed = Arc::new(Mutex::new(false));
        exit_at_signal(out, &is_committed)?;
        let merged = Error::catch(|| join(out.create()?))
            .context(|| format!("cannot make {}", self.out.display()))
            .and_then(|()| out.sync())
            .and_then(|()| {
                let mut is_committed = is_committed.lock();
                if self.force { out.commit() } else { out.commit_if_new() }?;
                *is_committed = true;
                Ok(())
            });
        // The signals' thread holds the file too, so dropping it here would not remove it.
        out.abandon();
        merged
    }
}

/// The first rows of a merged file are of no use, so a signal leaves nothing of it. Once the file has
/// its name, the merge has succeeded whatever comes.
fn exit_at_signal(out: &OutputFile, is_committed: &Arc<Mutex<bool>>) -> Result {
    let (out, is_committed) = (out.clone(), is_committed.clone());
    signals::on_stop(move || {
        let is_committed = is_committed.lock();
        if *is_committed {
            return;
        }
        out.abandon_before_exit();
        terminal::say("error: interrupted");
        signals::exit_now(signals::INTERRUPTED)
    })
}

/// All parts are open at once, and the usual soft limit is 1,024 files.
pub(super) fn allow_many_open_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a live `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}
