//! A scan's folder: claiming it, resuming from it, and writing its files.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use super::analysis::Analysis;
use super::grid::distinct;
use super::record::{self, Header, Record};
use crate::error::{Context, Error, Result};
use crate::module::OutputFile;

const CSV: &str = "scan.csv";
const PLOT: &str = "throughput.svg";
pub(crate) const REPORT: &str = "report.html";

pub(super) struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// Makes the folder if need be, and keeps other scans out of it.
    pub fn claim(path: &Path) -> Result<Self> {
        let refuse = |problem: String| Error::config(problem).context(path.display());
        let lock = std::fs::create_dir_all(path)
            .and_then(|()| tempfile::tempfile_in(path))
            .and_then(|_| File::open(path))
            .map_err(|error| refuse(format!("cannot write a scan to this folder: {error}")))?;
        // SAFETY: `flock` takes no pointer, and the descriptor is open.
        let refused = unsafe { libc::flock(lock.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } != 0;
        // Some network file systems have no locks. That is no reason not to scan.
        if refused && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock {
            return Err(refuse("another scan is writing to this folder".into()));
        }
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    /// The scan that the folder holds already.
    pub fn earlier(&self) -> Result<Option<Record>> {
        if self.path.join(record::FILE).exists() {
            let advice = |error| Error::config(format!("{error}; {START_OVER}"));
            return Record::load(&self.path).map(Some).map_err(advice);
        }
        match [CSV, PLOT, REPORT].map(|name| self.path.join(name)).iter().find(|file| file.exists())
        {
            Some(file) => Err(Error::config(format!("{} exists; {START_OVER}", file.display()))),
            None => Ok(None),
        }
    }

    /// `earlier` with the points and repeats of `header` added, if it measured the same thing.
    pub fn resume(&self, mut earlier: Record, header: Header) -> Result<Record> {
        let old = &mut earlier.header;
        let differences = [
            (old.configuration != header.configuration, "of another configuration"),
            (old.machine.facts() != header.machine.facts(), "from another machine or set of CPUs"),
            (old.method != header.method, "with other options"),
            (old.build != header.build, "by another build of the program"),
            (!old.grid.iter().all(|point| header.grid.contains(point)), "with other points"),
            (old.repeats > header.repeats, "with more repeats"),
        ];
        if let Some((_, how)) = differences.iter().find(|(differs, _)| *differs) {
            let folder = self.path.display();
            return Err(Error::config(format!("{folder} holds a scan {how}; {START_OVER}")));
        }
        (old.grid, old.repeats) = (header.grid, header.repeats);
        Ok(earlier)
    }

    /// Writes `scan.json`, which is all that resuming needs.
    pub fn save(&self, record: &Record) -> Result {
        write_whole(&self.path.join(record::FILE), &serde_json::to_vec_pretty(record)?)
    }

    /// Removes the files of an earlier state, which would contradict `scan.json` after a crash.
    pub fn remove_reports(&self) {
        [CSV, PLOT, REPORT].iter().for_each(|name| _ = std::fs::remove_file(self.path.join(name)));
    }

    /// Writes every file.
    pub fn publish(&self, analysis: &Analysis, plot: &str, page: &str) -> Result {
        let mut json = serde_json::to_value(analysis.record)?;
        json["points"] = serde_json::to_value(&analysis.points)?;
        json["best"] = serde_json::to_value(analysis.best())?;
        json["recommended"] = serde_json::to_value(analysis.recommended())?;
        if let Some(is_enough) = analysis.needs_no_flags() {
            json["needs_no_flags"] = is_enough.into();
        }
        write_whole(&self.path.join(record::FILE), &serde_json::to_vec_pretty(&json)?)?;
        write_whole(&self.path.join(CSV), &table(analysis.record)?)?;
        write_whole(&self.path.join(PLOT), plot.as_bytes())?;
        write_whole(&self.path.join(REPORT), page.as_bytes())
    }
}

const START_OVER: &str = "choose another --out, or give --force to start over";

/// Writes a file so that it appears whole or not at all. A pipe or a device is written in place.
pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> Result {
    let file = OutputFile::new(path.into(), false);
    file.create()?.write_all(bytes).context(|| format!("cannot write {}", path.display()))?;
    file.sync()?;
    file.commit()
}

/// `scan.csv`: a row for each repeat. That of a failed one has an error and no figures.
fn table(record: &Record) -> Result<Vec<u8>> {
    const FIGURES: [&str; 16] = [
        "throughput",
        "events",
        "seconds",
        "cpueff",
        "latency_p50_us",
        "latency_p99_us",
        "latency_max_us",
        "peak_host_bytes",
        "peak_device_bytes",
        "warmup",
        "failed_events",
        "gpu_use_percent",
        "gpu_clock_mhz",
        "gpu_memory_clock_mhz",
        "gpu_power_watts",
        "gpu_celsius",
    ];
    let settings = record.settings();
    let keys = distinct(settings.iter().flat_map(|setting| setting.vary.keys()));
    let mut csv = csv::Writer::from_writer(Vec::new());
    let names =
        ["threads", "streams", "jobs"].into_iter().chain(keys.iter().map(|key| key.as_str()));
    csv.write_record(names.chain(["repeat"]).chain(FIGURES).chain(["error"]).map(as_text))?;

    let mut rows = Vec::new();
    for result in &record.results {
        let (details, gpu) = (&result.details, result.busiest_gpu().unwrap_or_default());
        let figures: [Option<f64>; FIGURES.len()] = [
            Some(result.throughput),
            Some(details.events as f64),
            Some(details.seconds),
            Some(details.cpueff),
            Some(result.worst(|job| job.latency_us.p50)),
            Some(result.worst(|job| job.latency_us.p99)),
            Some(result.worst(|job| job.latency_us.max)),
            Some(result.sum(|job| job.peak_host_bytes) as f64),
            Some(result.sum(|job| job.device.peak_bytes) as f64),
            Some(details.warmup as f64),
            Some(result.sum(|job| job.events.failed) as f64),
            gpu.use_percent,
            gpu.clock_mhz,
            gpu.memory_clock_mhz,
            gpu.power_watts,
            gpu.celsius,
        ];
        rows.push((&result.setting, details.repeat, figures, String::new()));
    }
    for failure in &record.failures {
        let error = failure.error.split_whitespace().collect::<Vec<_>>().join(" ");
        rows.push((&failure.setting, failure.repeat, [None; FIGURES.len()], error));
    }
    rows.sort_by_cached_key(|row| (settings.iter().position(|setting| *setting == row.0), row.1));
    for (setting, repeat, figures, error) in rows {
        let mut row =
            [setting.threads, setting.streams, setting.jobs].map(|n| n.to_string()).to_vec();
        row.extend(keys.iter().map(|key| as_text(setting.value(key).unwrap_or_default())));
        row.push(repeat.to_string());
        row.extend(figures.map(|figure| figure.map_or(String::new(), |figure| figure.to_string())));
        row.push(as_text(&error));
        csv.write_record(row)?;
    }
    Ok(csv.into_inner()?)
}

/// Marks a cell that a spreadsheet would take for a formula.
fn as_text(cell: &str) -> String {
    let formula = cell.starts_with(['=', '+', '-', '@']) && cell.parse::<f64>().is_err();
    format!("{}{cell}", if formula { "'" } else { "" })
}
