//! Adding summaries up: those of shards, of unrelated jobs, and of the attempts at one job.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;

use crate::error::{Context, Error, Result};
use crate::run::CutCounts;
use crate::{Origin, Part, PartFormat, Summary};

const CORRUPT: &str = "the summary is truncated or corrupt";

pub(super) struct Summaries;

/// `None` if the file is no summary.
pub(super) fn read(path: &Path) -> Result<Option<Summary>> {
    let mut start = Vec::new();
    File::open(path)?.take(64).read_to_end(&mut start)?;
    let start: String = UTF_8.decode(&start).0.split_whitespace().collect();
    if !start.starts_with("{\"format\":") {
        return Ok(None);
    }
    let bytes = crate::scan::stored::read(path)?;
    let (text, _, is_malformed) = UTF_8.decode(&bytes);
    crate::ensure!(!is_malformed, "{CORRUPT}");
    let summary: Summary = serde_json::from_str(&text).context(|| CORRUPT)?;
    crate::ensure!(summary.format <= 1, "it has format {}; update beamfence", summary.format);
    Ok(Some(summary))
}

impl PartFormat for Summaries {
    fn part(path: &Path) -> Result<Option<Part>> {
        let Some(Summary {
            shard, fingerprint, input_digest, range_digest, error, cut_short, ..
        }) = read(path)?
        else {
            return Ok(None);
        };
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
            ranges: range_digest,
            output: String::new(),
            whole,
        }))
    }

    fn merge(parts: &[PathBuf], out: File) -> Result {
        write(&sum(parts)?, out)
    }

    fn origin(path: &Path) -> Result<Option<Origin>> {
        // Other JSON files have a `format` too, but every job has had a thread.
        let Some(summary) = read(path)?.filter(|it| it.threads > 0) else { return Ok(None) };
        if let Some(error) = summary.error.filter(|_| !summary.interrupted) {
            return Err(Error::config(format_args!("its job failed: {error}")));
        }
        let fingerprint = Some(summary.fingerprint).filter(|it| !it.is_empty());
        Ok(Some(Origin::new(fingerprint, summary.input_digest, summary.interrupted)))
    }

    fn add(files: &[PathBuf], out: File) -> Result {
        write(&Summary { fingerprint: String::new(), input_digest: None, ..sum(files)? }, out)
    }
}

fn write(summary: &Summary, mut out: File) -> Result {
    Ok(out.write_all((serde_json::to_string_pretty(summary)? + "\n").as_bytes())?)
}

fn sum(paths: &[PathBuf]) -> Result<Summary> {
    let read = |path: &PathBuf| {
        let summary = read(path).and_then(|it| it.ok_or_else(|| Error::new("it is no summary")));
        summary.context(|| path.display())
    };
    let mut total = read(&paths[0])?;
    for path in &paths[1..] {
        let added = add(&mut total, read(path)?);
        crate::ensure!(
            added.is_some(),
            "a count overflows at {}: a summary is damaged",
            path.display()
        );
    }
    (total.shard, total.range_digest) = (None, None);
    (total.steady, total.timeline) = (None, Vec::new());
    set_throughput(&mut total);
    Ok(total)
}

/// Makes `last` the summary of the whole job. Its setting, its steady rate and its timeline stay.
pub(super) fn add_earlier_attempts(last: &mut Summary, mut earlier: Summary) -> Result {
    let mut total = last.clone();
    // Every attempt finds the files that are bad from the start, perhaps in another folder.
    earlier.skipped_files.retain(|file| file.in_part);
    let seconds = last.seconds + earlier.seconds;
    let peak_events_in_flight = last.peak_events_in_flight.max(earlier.peak_events_in_flight);
    let added = add(&mut total, earlier);
    crate::ensure!(added.is_some(), "a count overflows: the earlier attempts' record is damaged");
    total.device.names = std::mem::take(&mut last.device.names);
    let Summary { threads, streams, batch, cut_short, .. } = *last;
    *last = Summary {
        threads,
        streams,
        batch,
        cut_short,
        seconds,
        peak_events_in_flight,
        choice: last.choice.take(),
        ..total
    };
    set_throughput(last);
    Ok(())
}

fn set_throughput(summary: &mut Summary) {
    if summary.seconds > 0.0 {
        summary.throughput = summary.events.completed as f64 / summary.seconds;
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
    for backend in part.backend.split('+') {
        if !total.backend.split('+').any(|known| known == backend) {
            total.backend = format!("{}+{backend}", total.backend);
        }
    }
    total.cut_short |= part.cut_short;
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
    add_cut_flows(total, part.cut_flows)?;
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

/// Adds one job's cut flows to `total`, whose `paths` count that job already. `None` if the counts
/// overflow or contradict each other.
fn add_cut_flows(total: &mut Summary, mut part: BTreeMap<String, Vec<CutCounts>>) -> Option<()> {
    // A summary of release 0.1.0 has none, and a sum of some shards would mislead.
    // So would a sum of paths that have one name and different filters.
    total.cut_flows.retain(|name, cuts| part.get(name).is_some_and(|it| are_alike(cuts, it)));
    for (name, cuts) in &mut total.cut_flows {
        // A module that is no filter has a row only in the shards in which it had errors.
        let mut rows: BTreeMap<usize, CutCounts> = BTreeMap::new();
        for mut cut in cuts.drain(..).chain(part.remove(name)?) {
            if let Some(other) = rows.get(&cut.position) {
                cut.failed = cut.failed.checked_add(other.failed)?;
                cut.errors = cut.errors.checked_add(other.errors)?;
            }
            rows.insert(cut.position, cut);
        }
        let path = total.paths.get(name)?;
        let mut passed = path.passed.checked_add(path.failed)?.checked_add(path.errors)?;
        for cut in rows.into_values() {
            passed = passed.checked_sub(cut.failed)?.checked_sub(cut.errors)?;
            cuts.push(CutCounts { passed, ..cut });
        }
    }
    Some(())
}

/// Whether two cut flows can be of one path. A row that has only stopped events by errors may be of a
/// module that is no filter.
fn are_alike(ours: &[CutCounts], theirs: &[CutCounts]) -> bool {
    let is_in = |others: &[CutCounts], cut: &CutCounts| match others
        .iter()
        .find(|other| other.position == cut.position)
    {
        Some(other) => (&other.module, other.inverted) == (&cut.module, cut.inverted),
        None => cut.failed == 0 && cut.errors > 0,
    };
    ours.iter().all(|cut| is_in(theirs, cut)) && theirs.iter().all(|cut| is_in(ours, cut))
}
