//! Writes a job's spans in the Trace Event Format, which Perfetto opens.
//!
//! The format knows only processes and threads. So the workers, the EDM streams and each device are
//! a "process", and each track is a "thread" of one. Slices on a track must nest, and those that
//! overlap otherwise go on further tracks.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, Write};
use std::time::Instant;

use serde_json::json;

use super::observer::Observer;
use super::timeline::{Call, MOST_SPANS, OnDevice, Phase, Span};
use crate::config::Process;
use crate::error::{Context, Result};
use crate::module::{JobInfo, OutputFile};

const START: &str = r#"{"displayTimeUnit":"ns","otherData":"#;

/// Where the trace goes, if one was asked for.
pub fn trace_file(process: &Process) -> Option<OutputFile> {
    let path = process.trace.as_ref()?;
    let path = process.shard.map_or(path.clone(), |shard| OutputFile::part_name(path, shard));
    Some(OutputFile::new(path, false))
}

/// Refuses a name that any file but an earlier trace has.
#[cfg(feature = "cli")]
pub fn check_trace_name(process: &Process) -> Result {
    use std::io::Read;

    let Some(file) = trace_file(process).filter(OutputFile::is_renamed) else { return Ok(()) };
    let mut start = [0; START.len()];
    let read = std::fs::File::open(file.path()).and_then(|mut it| it.read_exact(&mut start));
    let checked = file.check(read.is_ok() && start == START.as_bytes());
    checked.map_err(|error| error.context("the trace").with_kind(crate::ErrorKind::Config))
}

/// What a span is shown on. The order is that of the tracks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Track {
    Worker(usize),
    Stream { stream: u32, waits: bool },
    Device { device: usize, lane: u32, branch: u8, graphs: bool },
}

impl Track {
    fn process(self) -> usize {
        match self {
            Self::Worker(_) => 1,
            Self::Stream { .. } => 2,
            Self::Device { device, .. } => 3 + device,
        }
    }

    fn name(self) -> String {
        match self {
            Self::Worker(thread) => format!("worker {thread}"),
            Self::Stream { stream, waits: false } => format!("stream {stream}"),
            Self::Stream { stream, waits: true } => format!("stream {stream} waits"),
            Self::Device { lane, branch, graphs, .. } => {
                let branch = if branch > 0 { format!(" branch {branch}") } else { String::new() };
                format!("CUDA stream {lane}{branch}{}", if graphs { " graphs" } else { "" })
            }
        }
    }
}

/// A span with its place in the trace. Times are nanoseconds from the first span's start.
struct Slice<'a> {
    span: &'a Span,
    track: Track,
    /// Which of the track's rows it is on.
    row: usize,
    start: u64,
    end: u64,
}

/// Leaves `file` to be committed. `device_of` gives a stream's device.
pub fn write_trace(
    file: &OutputFile,
    observer: &Observer,
    info: &JobInfo,
    interrupted: bool,
    device_of: impl Fn(u32) -> usize,
) -> Result {
    let spans = observer.timeline.as_ref().map(|it| it.take_spans()).unwrap_or_default();
    if spans.len() == MOST_SPANS {
        tracing::warn!("the trace holds only the first {MOST_SPANS} spans after warm-up");
    }
    let mut out = BufWriter::with_capacity(1 << 16, file.create()?);
    let slices = arrange(&spans, device_of);
    let about = json!({
        "format": 1,
        "version": info.version,
        "backend": info.backend,
        "truncated": slices.len() == MOST_SPANS,
        "interrupted": interrupted,
    });
    let written = write_slices(&slices, observer, &about, &mut out).and_then(|()| out.flush());
    written.context(|| format!("cannot write {}", file.path().display()))
}

fn write_slices(
    slices: &[Slice<'_>],
    observer: &Observer,
    about: &serde_json::Value,
    out: &mut impl Write,
) -> io::Result<()> {
    write!(out, r#"{START}{about},"traceEvents":["#)?;
    let mut separator = "\n";
    let mut entry = |entry: std::fmt::Arguments| {
        write!(out, "{}{entry}", std::mem::replace(&mut separator, ",\n"))
    };

    let mut threads: BTreeMap<_, usize> = slices.iter().map(|it| ((it.track, it.row), 0)).collect();
    let mut last_process = 0;
    // A thread with its process's number would be taken for the main one, so these lie above.
    for (tid, (&(track, row), place)) in (100..).zip(&mut threads) {
        *place = tid;
        let pid = track.process();
        let mut describe = |name: &str, args: serde_json::Value| {
            entry(format_args!(
                r#"{{"ph":"M","name":"{name}","pid":{pid},"tid":{tid},"args":{args}}}"#
            ))
        };
        if std::mem::replace(&mut last_process, pid) != pid {
            describe("process_name", json!({"name": process_name(track, observer)}))?;
            describe("process_sort_index", json!({"sort_index": pid}))?;
        }
        let name = if row == 0 { track.name() } else { format!("{} (+{row})", track.name()) };
        describe("thread_name", json!({"name": name}))?;
        describe("thread_sort_index", json!({"sort_index": tid}))?;
    }

    let names: Vec<String> =
        observer.plan.modules.iter().map(|it| json!(it.full_label()).to_string()).collect();
    let place = |slice: &Slice| {
        let tid = threads[&(slice.track, slice.row)];
        format!(r#""pid":{},"tid":{tid},"ts":{}"#, slice.track.process(), Micros(slice.start))
    };
    let mut acquired = HashMap::new();
    for (index, slice) in slices.iter().enumerate() {
        let Call { phase, module, stream, event: id, .. } = slice.span.call;
        let events = slice.span.on_device.map(|it| it.events);
        let name = match (phase, events) {
            (Phase::Event, _) => &format!("\"event {}\"", id.event),
            (Phase::Graph, Some(events @ 2..)) => &format!("\"batch of {events}\""),
            (Phase::Graph, _) => "\"graph\"",
            _ => &names[module as usize],
        };
        let events = events.map_or(String::new(), |events| format!(r#","events":{events}"#));
        entry(format_args!(
            r#"{{"ph":"X","name":{name},"cat":"{}",{},"dur":{},"args":{{"run":{},"event":{},"stream":{stream}{events}}}}}"#,
            category(phase),
            place(slice),
            Micros(slice.end - slice.start),
            id.run,
            id.event
        ))?;
        if phase == Phase::Acquire {
            acquired.insert((stream, module), slice);
        } else if phase == Phase::Resume
            && let Some(acquire) = acquired.remove(&(stream, module))
        {
            // An async module may be resumed again.
            acquired.insert((stream, module), slice);
            let link = format!(r#""name":"external work","cat":"link","id":{index}"#);
            entry(format_args!(r#"{{"ph":"s",{link},{}}}"#, place(acquire)))?;
            entry(format_args!(r#"{{"ph":"f","bp":"e",{link},{}}}"#, place(slice)))?;
        }
    }
    writeln!(out, "\n]}}")
}

fn process_name(track: Track, observer: &Observer) -> String {
    match track {
        Track::Worker(_) => "Threads".to_owned(),
        Track::Stream { .. } => "EDM streams".to_owned(),
        Track::Device { device, .. } => {
            format!("Device {device}: {}", observer.submitters[device].device.driver.name())
        }
    }
}

fn category(phase: Phase) -> &'static str {
    match phase {
        Phase::Event => "event",
        Phase::Read => "read",
        Phase::Produce | Phase::Resume => "produce",
        Phase::Acquire => "acquire",
        Phase::Wait => "wait",
        Phase::Write => "write",
        Phase::Kernels => "kernels",
        Phase::Copies => "copies",
        Phase::Graph => "graph",
    }
}

/// Puts the spans in the order of their starts, each on a track and a row of it.
fn arrange(spans: &[Span], device_of: impl Fn(u32) -> usize) -> Vec<Slice<'_>> {
    let zero = spans.iter().map(|span| span.start).min().unwrap_or_else(Instant::now);
    let slice = |span| {
        let &Span { call: Call { phase, stream, thread, .. }, start, duration, on_device } = span;
        let track = match (thread, on_device) {
            (Some(thread), _) => Track::Worker(thread),
            (_, Some(OnDevice { lane, branch, .. })) => Track::Device {
                device: device_of(stream),
                lane,
                branch,
                graphs: phase == Phase::Graph,
            },
            _ => Track::Stream { stream, waits: phase == Phase::Wait },
        };
        let start = (start - zero).as_nanos() as u64;
        Slice { span, track, row: 0, start, end: start + (duration.as_nanos() as u64).max(1) }
    };
    let mut slices: Vec<Slice> = spans.iter().map(slice).collect();
    slices.sort_by_key(|slice| (slice.start, std::cmp::Reverse(slice.end)));
    let mut rows: BTreeMap<Track, Vec<u64>> = BTreeMap::new();
    for slice in &mut slices {
        let ends = rows.entry(slice.track).or_default();
        match slice.track {
            // A worker's calls nest by themselves.
            Track::Worker(_) => continue,
            Track::Stream { .. } => {
                slice.row = ends.iter().position(|end| *end <= slice.start).unwrap_or(ends.len());
            }
            // A track of a CUDA stream is in order. Its times overlap only by the driver's rounding.
            Track::Device { .. } => {
                slice.start = slice.start.max(ends.first().copied().unwrap_or(0));
                slice.end = slice.end.max(slice.start + 1);
            }
        }
        ends.resize(ends.len().max(slice.row + 1), 0);
        ends[slice.row] = slice.end;
    }
    slices
}

/// Nanoseconds, written exactly in the format's unit.
struct Micros(u64);

impl std::fmt::Display for Micros {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}
