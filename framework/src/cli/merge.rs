//! `merge`: joins the parts that the shards of one job wrote.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{cut_flow, signals, terminal};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::module::AnyPartFormat;
use crate::run::warn_if_misnamed;
use crate::{OutputFile, Part, PartFormat, Registry, Summary};

#[derive(clap::Args)]
pub(super) struct Merge {
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    out: PathBuf,
    /// Replaces that file if it exists
    #[arg(long)]
    force: bool,
    /// Every shard's part of one output, or every shard's summary, in any order
    #[arg(required = true, value_name = "PART")]
    parts: Vec<PathBuf>,
}

struct Found<'a> {
    path: &'a Path,
    format: (&'a str, AnyPartFormat),
    part: Part,
}

impl Merge {
    pub(super) fn run(self, registry: &Registry) -> Result {
        let out = OutputFile::new(self.out.clone(), false);
        out.check(self.force).map_err(|error| error.with_kind(ErrorKind::Config))?;
        let found = self.parts.iter().map(|path| identify(path, registry));
        let mut found: Vec<Found> = found.collect::<Result<_>>()?;
        found.sort_by_key(|found| found.part.index);
        check_set(&found).map_err(|error| error.with_kind(ErrorKind::Config))?;
        if found.iter().any(|it| it.path.canonicalize().is_ok_and(|path| path == out.target())) {
            return Err(Error::config("--out is one of the parts"));
        }
        warn_if_misnamed(&self.out, "merge", found[0].format.0);
        allow_many_open_files();
        let is_committed = Arc::new(Mutex::new(false));
        exit_at_signal(&out, &is_committed)?;
        let paths: Vec<PathBuf> = found.iter().map(|found| found.path.into()).collect();
        let merged = Error::catch(|| (found[0].format.1.merge)(&paths, out.create()?))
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
        merged?;
        tracing::info!("merged {} parts into {}", paths.len(), self.out.display());
        Ok(())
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

fn identify<'a>(path: &'a Path, registry: &'a Registry) -> Result<Found<'a>> {
    let refuse =
        |why: &dyn std::fmt::Display| Error::config(format_args!("{}: {why}", path.display()));
    if !path.metadata().map_err(|error| refuse(&error))?.is_file() {
        return Err(refuse(&"not a file"));
    }
    let registered = registry.part_formats.iter().map(|(name, format)| (name.as_str(), *format));
    let summaries = AnyPartFormat::of::<Summaries>();
    for format in registered.chain([("summary", summaries)]) {
        if let Some(part) = Error::catch(|| (format.1.part)(path)).context(|| path.display())? {
            return Ok(Found { path, format, part });
        }
    }
    Err(refuse(&"not a part that a job with --shard wrote"))
}

/// `found` is sorted by index.
fn check_set(found: &[Found]) -> Result {
    let count = found[0].part.count;
    for pair in found.windows(2) {
        let (a, b) = (&pair[0].part, &pair[1].part);
        let problem = if pair[0].format.0 != pair[1].format.0 || a.output != b.output {
            "are parts of different outputs; merge one output at a time".to_owned()
        } else if a.fingerprint != b.fingerprint {
            "come from different configurations".to_owned()
        } else if a.inputs != b.inputs {
            "come from different inputs: their wildcards or lists gave other files, one skipped a file \
             that the other could read, or their masks, ranges or `input.split` differ"
                .to_owned()
        } else if a.count != b.count {
            format!("come from jobs of {} and of {} shards", a.count, b.count)
        } else if a.index == b.index {
            format!("are both shard {}; a part is repeated", a.index)
        } else {
            continue;
        };
        crate::bail!("{} and {} {problem}", pair[0].path.display(), pair[1].path.display());
    }
    for Found { path, part: Part { index, whole, .. }, .. } in found {
        let path = path.display();
        crate::ensure!(*index < count, "{path} claims to be shard {index} of {count}");
        crate::ensure!(
            *whole,
            "{path} is incomplete: its job failed, was interrupted or ran out of `duration`; \
             run it again with --shard {index}/{count} --force"
        );
    }
    let is_missing = |index: &u32| found.binary_search_by_key(index, |it| it.part.index).is_err();
    let listed: Vec<String> =
        (0..count).filter(is_missing).take(50).map(|it| it.to_string()).collect();
    let missing = count as usize - found.len();
    crate::ensure!(
        missing == 0,
        "missing {missing} of {count} parts: shard {}{}; run each alone, as with --shard {}/{count}",
        listed.join(", "),
        if missing > listed.len() { " and more" } else { "" },
        listed[0]
    );
    Ok(())
}

/// All parts are open at once, and the usual soft limit is 1,024 files.
fn allow_many_open_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a pointer to a live `rlimit`.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

struct Summaries;

fn read_summary(path: &Path) -> Result<Summary> {
    let summary: Summary = serde_json::from_slice(&crate::scan::stored::read(path)?)
        .context(|| "the summary is truncated or corrupt")?;
    crate::ensure!(summary.format <= 1, "it has format {}; update beamfence", summary.format);
    Ok(summary)
}

impl PartFormat for Summaries {
    fn part(path: &Path) -> Result<Option<Part>> {
        let mut start = Vec::new();
        File::open(path)?.take(64).read_to_end(&mut start)?;
        start.retain(|byte| !byte.is_ascii_whitespace());
        if !start.starts_with(b"{\"format\":") {
            return Ok(None);
        }
        let Summary { shard, fingerprint, input_digest, error, cut_short, .. } =
            read_summary(path)?;
        let whole = error.is_none() && !cut_short;
        // A job that could not start has no fingerprint, which is no sign of another configuration.
        if let Some(error) = error.filter(|_| fingerprint.is_empty()) {
            return Err(Error::config(format_args!("its job did not start: {error}")));
        }
        Ok(shard.map(|(index, count)| Part {
            index,
            count,
            fingerprint,
            inputs: input_digest,
            output: String::new(),
            whole,
        }))
    }

    fn merge(parts: &[PathBuf], mut out: File) -> Result {
        let read = |path: &PathBuf| read_summary(path).context(|| path.display());
        let mut total = read(&parts[0])?;
        for path in &parts[1..] {
            let added = add(&mut total, read(path)?);
            crate::ensure!(
                added.is_some(),
                "a count overflows at {}: a summary is damaged",
                path.display()
            );
        }
        (total.shard, total.steady, total.timeline) = (None, None, Vec::new());
        if total.seconds > 0.0 {
            total.throughput = total.events.completed as f64 / total.seconds;
        }
        Ok(out.write_all((serde_json::to_string_pretty(&total)? + "\n").as_bytes())?)
    }
}

/// Counts and CPU times add up. The shards are taken to have run side by side, so wall time is the
/// longest one's. Percentiles cannot be joined, and the largest is an upper bound.
/// `None` if a count overflows.
fn add(total: &mut Summary, part: Summary) -> Option<()> {
    macro_rules! sum {
        ($to:expr, $from:expr; $($field:ident)*) => {$($to.$field += $from.$field;)*};
    }
    macro_rules! count {
        ($to:expr, $from:expr; $($field:ident)*) => {$($to.$field = $to.$field.checked_add($from.$field)?;)*};
    }
    macro_rules! largest {
        ($to:expr, $from:expr; $($field:ident)*) => {$($to.$field = $to.$field.max($from.$field);)*};
    }
    if !total.backend.split('+').any(|backend| backend == part.backend) {
        total.backend = format!("{}+{}", total.backend, part.backend);
    }
    count!(total, part; threads streams peak_events_in_flight);
    for file in part.skipped_files {
        if total.skipped_files.iter().all(|known| known.file != file.file) {
            total.skipped_files.push(file);
        }
    }
    // Each shard has made its own.
    total.choice = None;
    sum!(total, part; cpu_seconds);
    largest!(total, part; batch seconds peak_host_bytes critical_path_seconds);
    count!(total.events, part.events; read completed failed);
    largest!(total.latency_us, part.latency_us; p50 p99 max);
    for (name, from) in part.paths {
        let to = total.paths.entry(name).or_default();
        count!(to, from; passed failed errors);
    }
    cut_flow::add(total, part.cut_flows)?;
    for (label, from) in part.modules {
        let to = total.modules.entry(label).or_default();
        count!(to, from; runs);
        sum!(to, from; cpu_seconds serial_seconds wait_seconds);
        let both = |a: Option<f64>, b: Option<f64>| Some(a? + b?);
        to.queued_seconds = both(to.queued_seconds, from.queued_seconds);
        to.kernel_seconds = both(to.kernel_seconds, from.kernel_seconds);
        to.copy_seconds = both(to.copy_seconds, from.copy_seconds);
        add_counts(&mut to.counters, from.counters)?;
    }
    let (to, from) = (&mut total.device, part.device);
    count!(to, from; submissions event_submissions kernels replayed_commands eager_commands);
    count!(to, from; graph_launches graphs_built uploaded_bytes downloaded_bytes);
    sum!(to, from; submit_seconds);
    count!(to, from; synchronizing_calls spilled_allocations);
    largest!(to, from; peak_bytes peak_pinned_bytes);
    to.names.extend(from.names);
    add_counts(&mut to.eager_reasons, from.eager_reasons)
}

fn add_counts(totals: &mut BTreeMap<String, u64>, counts: BTreeMap<String, u64>) -> Option<()> {
    for (name, count) in counts {
        let total = totals.entry(name).or_default();
        *total = total.checked_add(count)?;
    }
    Some(())
}
