//! The keys that belong to the framework, with their limits and meanings. The checks, the JSON Schema
//! and the test of the manual all come from these tables.

use std::fmt;
use std::time::Duration;

use super::tree::{Node, Table};
use crate::error::{Error, Result, suggest};
use crate::id::EventId;

pub(crate) const MAX_THREADS: u64 = 1024;
pub(crate) const MAX_STREAMS: u64 = 16_384;
const MAX_SHARDS: u32 = 1_000_000;
/// Ten years, which keeps every deadline within what an `Instant` can hold.
const MAX_DURATION: Duration = Duration::from_secs(10 * 365 * 86_400);
const ANY: u64 = i64::MAX as u64;
const U32: u64 = u32::MAX as u64;

pub(crate) struct Key {
    pub name: &'static str,
    pub kind: Kind,
    pub help: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// The least and the greatest.
    Integer(u64, u64),
    IntegerOrAuto(u64, u64),
    /// A count, or -1 for no limit.
    Limit,
    Flag,
    Choice(&'static [&'static str]),
    /// Whether it may be zero.
    Time(bool),
    Bytes,
    File,
    Files,
    Shard,
    EventIds,
    Devices,
    Section(&'static [Key]),
}
use Kind::*;

const fn key(name: &'static str, kind: Kind, help: &'static str) -> Key {
    Key { name, kind, help }
}

#[rustfmt::skip]
pub(crate) const PROCESS: &[Key] = &[
    key("threads", Integer(1, MAX_THREADS), "Worker threads. Default: the cores this process may use."),
    key("streams", Integer(1, MAX_STREAMS), "Events in flight. Default: chosen while the job runs."),
    key("max_latency", Time(false), "Choose streams and the batch so that 99% of events take no longer."),
    key("events", Limit, "Stop after this many events. Default: -1, which is all."),
    key("warmup", Integer(0, ANY), "Events to run first and leave out of every figure. Default: 0."),
    key("duration", Time(false), "Stop reading events after this time."),
    key("settle", Time(true), "Time after warm-up that the steady rate leaves out. Default: 0."),
    key("seed", Integer(0, ANY), "Keys all random numbers. Default: 1."),
    key("on_error", Choice(&["stop", "skip"]), "Whether a failed event ends the job. Default: stop."),
    key("timeout", Time(false), "The longest that one module may take over one event. Default: 60s."),
    key("shard", Shard, "Run only part I of N of the input, with I counted from 0."),
    key("force", Flag, "Overwrite existing output files."),
    key("discard_outputs", Flag, "Let outputs do their work, but touch no file."),
    key("timing", Flag, "Measure every module in every event, on the device too."),
    key("trace", File, "Write a timeline that Perfetto opens."),
    key("plugins", Files, "Libraries of C++ modules, whose types the job may use."),
];

#[rustfmt::skip]
pub(crate) const DEVICE: &[Key] = &[
    key("backend", Choice(&["auto", "cuda", "cpu", "sim"]), "Where kernels run. Default: auto."),
    key("submit", Choice(&["auto", "eager", "graph"]), "How commands reach the device. Default: auto."),
    key("batch", IntegerOrAuto(1, 1024), "The most events merged into one launch. Default: auto."),
    key("batch_wait", Time(true), "The longest that a part-filled batch waits. Default: 500us."),
    key("completion", Choice(&["auto", "callback", "poll", "block"]), "How the host learns that device work has ended. Default: auto."),
    key("fence", Choice(&["async", "blocking"]), "Whether a thread waits for the device at an event's end. Default: async."),
    key("devices", Devices, "The GPUs to use, by index. Default: all."),
    key("memory_limit", Bytes, "The most memory to use on each device."),
    key("debug", Flag, "Turn on device asserts and line information, and wait after each launch. On sim, check inside kernels."),
    key("kernels", Choice(&["auto", "twin", "source"]), "What cpu and sim run for a kernel that has a twin. Default: auto."),
    key("sim", Section(SIM), "The simulated device."),
];

#[rustfmt::skip]
pub(crate) const SIM: &[Key] = &[
    key("seed", Integer(0, ANY), "Orders the simulated streams. Default: process.seed."),
    key("fail", Choice(&["allocation", "copy", "launch", "completion"]), "The kind of operation to make fail."),
    key("fail_at", Integer(1, ANY), "Which operation of that kind fails. Default: 1, the first."),
    key("ignore_fences", Flag, "Recycle memory without waiting, to show what the fences prevent."),
];

/// In `[source]`, beside the source's own parameters.
#[rustfmt::skip]
pub(crate) const INPUT: &[Key] = &[
    key("replay", Flag, "Load the input once, then cycle through it with fresh event numbers."),
    key("replay_events", Integer(1, ANY), "The most events that a replay keeps. Default: all, or 1000 of an endless source."),
    key("first_run", Integer(0, U32), "The number of the first run. Default: 1."),
    key("events_per_lumi", Integer(1, ANY), "Events in a luminosity block. Default: all."),
    key("lumis_per_run", Integer(1, U32), "Luminosity blocks in a run. Default: all."),
];

/// `[input]`, which applies to every source.
#[rustfmt::skip]
pub(crate) const INPUT_TABLE: &[Key] = &[
    key("renumber", Flag, "Count events from 1, whatever the files say."),
    key("skip", Integer(0, ANY), "Events to pass over. The others keep their numbers. Default: 0."),
    key("only", EventIds, "Run just these events, each as \"run:lumi:event\"."),
    key("lumi_mask", File, "Run just the luminosity blocks that this JSON file lists."),
    key("bad_files", Choice(&["stop", "skip"]), "Whether a missing or damaged file ends the job. Default: stop."),
    key("split", Choice(&["ranges", "interleaved"]), "Whether a shard takes one stretch of the input, or every Nth event. Default: the source's own."),
];

/// In `[modules.LABEL]`, beside the module's own parameters.
pub(crate) const MODULE: &[Key] =
    &[key("concurrency", Integer(1, MAX_STREAMS), "The most events inside the module at once.")];

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Integer(least, ANY) => write!(f, "a whole number, {least} or more"),
            Integer(least, most) => write!(f, "a whole number from {least} to {most}"),
            IntegerOrAuto(least, most) => write!(f, "{}, or \"auto\"", Integer(*least, *most)),
            Limit => write!(f, "a whole number, 0 or more, or -1 for no limit"),
            Flag => write!(f, "true or false"),
            Choice(names) => write!(f, "one of `{}`", names.join("`, `")),
            Time(true) => write!(f, "a time such as \"500us\" or \"2s\", of at most ten years"),
            Time(false) => {
                write!(f, "a time such as \"30s\" or \"5min\", above zero and at most ten years")
            }
            Bytes => write!(f, "a size above zero, such as \"8 GiB\""),
            File => write!(f, "the name of a file"),
            Files => write!(f, "a list of names of files"),
            Shard => write!(f, "\"I/N\", with I from 0 to N - 1 and N at most {MAX_SHARDS}"),
            EventIds => {
                write!(f, "a list of events, each as \"run:lumi:event\", such as \"1:5:1234\"")
            }
            Devices => write!(f, "a list of different device indices from 0 to 63, such as [0, 1]"),
            Section(_) => write!(f, "a table"),
        }
    }
}

/// Checks the keys of `table` that are among `keys`. Unless it is `shared`, it may hold no others.
pub(super) fn check(section: &str, table: &Table, keys: &[Key], shared: bool) -> Result {
    for (name, node) in table {
        let full = || format!("{section}.{name}");
        let Some(key) = keys.iter().find(|key| key.name == name) else {
            if shared {
                continue;
            }
            let hint = suggest(name, keys.iter().map(|key| key.name));
            return Err(Error::config(format_args!("unknown key `{}`{hint}", full())).at(&node.key));
        };
        let valid = match key.kind {
            Integer(least, most) => integer(node).is_some_and(|n| (least..=most).contains(&n)),
            IntegerOrAuto(least, most) => {
                text(node) == Some("auto")
                    || integer(node).is_some_and(|n| (least..=most).contains(&n))
            }
            Limit => integer(node).is_some() || node.leaf() == Some(&toml::Value::Integer(-1)),
            Flag => flag(node).is_some(),
            Choice(names) => text(node).is_some_and(|text| names.contains(&text)),
            Time(zero) => time(node).is_some_and(|time| zero || !time.is_zero()),
            Bytes => bytes(node).is_some_and(|bytes| bytes > 0),
            File => is_file(node),
            Files => match node.items().iter().find(|item| !is_file(item)) {
                Some(item) => return Err(item.mismatch(&full(), key.kind)),
                None => true,
            },
            EventIds => match node.items().iter().find(|item| event_id(item).is_none()) {
                Some(item) => return Err(item.mismatch(&full(), key.kind)),
                None => !node.items().is_empty(),
            },
            Shard => shard(node).is_some(),
            Devices => devices(node).is_some(),
            Section(keys) => check(&full(), node.table(&full())?, keys, false).map(|()| true)?,
        };
        if !valid {
            return Err(node.mismatch(&full(), key.kind));
        }
    }
    Ok(())
}

pub(super) fn text(node: &Node) -> Option<&str> {
    node.leaf()?.as_str()
}

fn is_file(node: &Node) -> bool {
    text(node).is_some_and(|text| !text.is_empty())
}

pub(super) fn flag(node: &Node) -> Option<bool> {
    node.leaf()?.as_bool()
}

/// TOML makes `1e6` a float, so one that is a whole number counts.
pub(super) fn integer(node: &Node) -> Option<u64> {
    match *node.leaf()? {
        toml::Value::Float(x) if x.fract() == 0.0 && (0.0..9e15).contains(&x) => Some(x as u64),
        toml::Value::Integer(n) => n.try_into().ok(),
        _ => None,
    }
}

pub(super) fn time(node: &Node) -> Option<Duration> {
    let leaf = node.leaf()?;
    parse_time(&leaf.as_str().map_or_else(|| leaf.to_string(), Into::into))
}

/// A time with a unit, or a number of seconds.
pub(crate) fn parse_time(text: &str) -> Option<Duration> {
    let time = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // A month is `M`, which is more often a slip for minutes.
        Err(_) if text.contains('M') => None,
        Err(_) => parse_term(text.trim()).or_else(|| add_terms(text.trim())),
    };
    time.filter(|time| *time <= MAX_DURATION)
}

/// A number and its unit. humantime only gets the unit, since it refuses what programs print, such
/// as `0.6000000000000001s` and `1e-05s`, and panics on some huge sums.
fn parse_term(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let number: f64 = number.replace(char::is_whitespace, "").parse().ok()?;
    let unit = humantime::parse_duration(&format!("1{unit}")).ok()?;
    Duration::try_from_secs_f64(number * unit.as_secs_f64()).ok()
}

/// A time such as `1h 30min`.
fn add_terms(text: &str) -> Option<Duration> {
    let terms =
        text.as_bytes().chunk_by(|a, b| !a.is_ascii_alphabetic() || b.is_ascii_alphabetic());
    let mut total = None::<Duration>;
    for term in terms {
        let time = parse_term(str::from_utf8(term).ok()?)?;
        total = Some(total.unwrap_or_default().checked_add(time)?);
    }
    total
}

pub(super) fn bytes(node: &Node) -> Option<u64> {
    integer(node).or_else(|| Some(text(node)?.trim().parse::<bytesize::ByteSize>().ok()?.as_u64()))
}

pub(super) fn shard(node: &Node) -> Option<(u32, u32)> {
    let (index, count) = text(node)?.split_once('/')?;
    let (index, count) = (index.trim().parse().ok()?, count.trim().parse().ok()?);
    (index < count && count <= MAX_SHARDS).then_some((index, count))
}

pub(super) fn event_id(node: &Node) -> Option<EventId> {
    let parts: Vec<&str> = text(node)?.split(':').map(str::trim).collect();
    let [run, lumi, event] = parts[..] else { return None };
    Some(EventId { run: run.parse().ok()?, lumi: lumi.parse().ok()?, event: event.parse().ok()? })
}

pub(super) fn devices(node: &Node) -> Option<Vec<usize>> {
    let mut indices = Vec::new();
    for item in node.items() {
        let index = integer(item).filter(|index| *index < 64)? as usize;
        indices.push(Some(index).filter(|index| !indices.contains(index))?);
    }
    Some(indices).filter(|indices| !indices.is_empty())
}
