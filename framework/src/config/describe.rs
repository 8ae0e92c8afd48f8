//! Checks the structure of a configuration, and fills in its defaults.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::description::*;
use super::input::Input;
use super::keys::{self, Key, flag, integer, time};
use super::like::Section;
use super::limits::Growth;
use super::outputs::Outputs;
use super::sequences::Sequences;
use super::spec::{module_spec, spec, walk};
use super::tree::{self, Node, Table, find};
use super::variations;
use super::wildcards::Matcher;
use crate::backend::{DeviceSettings, SimSettings};
use crate::error::{Error, Place, Result, suggest};

const SECTIONS: [&str; 11] = [
    "include",
    "process",
    "device",
    "source",
    "input",
    "conditions",
    "modules",
    "sequences",
    "paths",
    "variations",
    "outputs",
];
/// The tables that hold only the framework's keys.
const OWN_TABLES: [(&str, &[Key]); 3] =
    [("process", keys::PROCESS), ("device", keys::DEVICE), ("input", keys::INPUT_TABLE)];
/// The tags of the products that the framework itself provides.
const RESERVED: [&str; 2] = ["source", "paths"];

pub(super) fn describe(root: &Table, file: &Place) -> Result<Description> {
    if let Some((name, node)) = root.iter().find(|(name, _)| !SECTIONS.contains(&name.as_str())) {
        let home = OWN_TABLES.iter().find(|(_, keys)| keys.iter().any(|key| key.name == name));
        let hint = match home {
            Some((table, _)) => format!("; did you mean `{table}.{name}`?"),
            None => suggest(name, SECTIONS),
        };
        return Err(Error::config(format_args!("unknown key `{name}`{hint}")).at(&node.key));
    }
    let empty = Table::new();
    let section = |name| root.get(name).map_or(Ok(&empty), |node| node.table(name));
    for (name, keys) in OWN_TABLES {
        keys::check(name, section(name)?, keys, false)?;
    }
    let (process_keys, device_keys) = (section("process")?, section("device")?);
    let batch = device_keys.get("batch").and_then(integer).map(|batch| batch as usize);
    let process = process(process_keys, batch.unwrap_or(1));

    let source = root.get("source").ok_or_else(|| {
        Error::config("there is no `[source]`; add one, such as `source.type = \"Empty\"`").at(file)
    })?;
    let (conditions, modules) = (section("conditions")?, section("modules")?);
    for (label, node) in conditions.iter().chain(modules) {
        check_name("label", label, node)?;
        if RESERVED.contains(&label.as_str()) {
            return Err(
                Error::config(format_args!("the label `{label}` is reserved")).at(&node.key)
            );
        }
    }
    if let Some((label, node)) = modules.iter().find(|(label, _)| conditions.contains_key(*label)) {
        let problem = format_args!("the label `{label}` is in both `[conditions]` and `[modules]`");
        return Err(Error::config(problem).at(&node.key));
    }
    let (sequences, path_lists) = (section("sequences")?, section("paths")?);
    sequences.iter().try_for_each(|(name, node)| check_name("sequence name", name, node))?;
    path_lists.iter().try_for_each(|(name, node)| check_name("path name", name, node))?;
    section("outputs")?.iter().try_for_each(|(label, node)| check_name("label", label, node))?;

    let mut growth = Growth::default();
    let sequences = Sequences::new(sequences, modules, &mut growth)?;
    let paths = path_lists.iter().map(|(name, node)| sequences.path(name, node, &mut growth));
    let paths: Vec<_> = paths.collect::<Result<_>>()?;
    let conditions = Section::new("conditions", conditions, &mut growth)?;
    let modules = Section::new("modules", modules, &mut growth)?;
    let outputs = Section::new("outputs", section("outputs")?, &mut growth)?;
    let specs = |section: &Section<'_>| -> Result<Vec<_>> {
        section.tables().map(|(label, node)| module_spec(section.name, label, node)).collect()
    };
    let source = spec("source", "source", source, keys::INPUT, None)?;
    let (condition_specs, module_specs) = (specs(&conditions)?, specs(&modules)?);
    let variation_tables = section("variations")?;
    let mut variations = variations::declare(variation_tables)?;
    let (names, mut matcher) = (variations.clone(), Matcher::default());
    let chooser = Outputs { paths: path_lists, variation_tables, variations: &names };
    let mut output = |label: &str, node: &Node| chooser.describe(label, node, &mut matcher);
    let output_specs = outputs.tables().map(|(label, node)| output(label, node));
    let output_specs = output_specs.collect::<Result<_>>()?;
    for (variation, changes) in variations.iter_mut().zip(variation_tables.values()) {
        let sections = [&conditions, &modules, &outputs];
        variations::fill(variation, changes, sections, &mut output, &mut growth)?;
    }

    let mut device_places = Vec::new();
    device_keys
        .iter()
        .for_each(|(key, node)| walk(key.clone(), node, &mut device_places, &mut Vec::new()));
    let input = Input::new(section("source")?, section("input")?)?;
    let mut resolved = tree::to_json(root);
    // A table that asks for nothing must not change the job's fingerprint.
    for (name, is_idle) in [
        ("input", input.is_default()),
        ("sequences", section("sequences")?.is_empty()),
        ("variations", variations.is_empty()),
    ] {
        if let Some(tables) = resolved.as_object_mut().filter(|_| is_idle) {
            tables.shift_remove(name);
        }
    }
    Ok(Description {
        device: device(device_keys, batch, &process)?,
        process,
        source,
        input,
        conditions: condition_specs,
        modules: module_specs,
        paths: (!paths.is_empty()).then_some(paths),
        variations,
        outputs: output_specs,
        growth,
        resolved,
        device_places,
        files: Vec::new(),
    })
}

fn process(table: &Table, batch: usize) -> Process {
    let number = |key| table.get(key).and_then(integer);
    let is_on = |key| table.get(key).and_then(flag).unwrap_or(false);
    let span = |key| table.get(key).and_then(time);
    let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let threads = number("threads").unwrap_or_else(|| cores().min(keys::MAX_THREADS)) as usize;
    let enough = if batch == 1 { threads } else { threads.max(batch * batches_in_flight(threads)) };
    let (warmup, shard) = (number("warmup").unwrap_or(0), table.get("shard").and_then(keys::shard));
    Process {
        threads,
        streams: number("streams").map_or(enough, |streams| streams as usize),
        chooses_streams: number("streams").is_none(),
        max_latency: span("max_latency"),
        events: number("events"),
        warmup,
        own_warmup: super::share(warmup, shard),
        is_resumed: false,
        duration: span("duration"),
        settle: span("settle").unwrap_or_default(),
        seed: number("seed").unwrap_or(1),
        skip_errors: table.get("on_error").and_then(keys::text) == Some("skip"),
        timeout: span("timeout").unwrap_or(Duration::from_secs(60)),
        shard,
        force: is_on("force"),
        discard_outputs: is_on("discard_outputs"),
        timing: is_on("timing"),
        trace: table.get("trace").and_then(Node::located).map(|file| file.path()),
        plugins: table
            .get("plugins")
            .into_iter()
            .flat_map(Node::items)
            .filter_map(Node::located)
            .collect(),
    }
}

fn device(table: &Table, batch: Option<usize>, process: &Process) -> Result<DeviceSettings> {
    /// `None` for `backend = "auto"` too, which no variant stands for.
    fn choice<T: DeserializeOwned>(table: &Table, key: &str) -> Option<T> {
        find(table, key)?.to_toml().try_into().ok()
    }
    let is_on = |key| find(table, key).and_then(flag).unwrap_or(false);
    let fail_at = find(table, "sim.fail_at");
    let fail = choice(table, "sim.fail").map(|what| (what, fail_at.and_then(integer).unwrap_or(1)));
    if let (None, Some(node)) = (fail, fail_at) {
        return Err(Error::config("`device.sim.fail_at` needs `device.sim.fail`").at(&node.key));
    }
    let defaults = DeviceSettings::default();
    let batch_wait = defaults.batch_wait.min(process.max_latency.unwrap_or(Duration::MAX) / 4);
    Ok(DeviceSettings {
        backend: choice(table, "backend"),
        submit: choice(table, "submit").unwrap_or(defaults.submit),
        batch,
        batch_wait: table.get("batch_wait").and_then(time).unwrap_or(batch_wait),
        completion: choice(table, "completion").unwrap_or(defaults.completion),
        fence: choice(table, "fence").unwrap_or(defaults.fence),
        devices: table.get("devices").and_then(keys::devices),
        memory_limit: table.get("memory_limit").and_then(keys::bytes),
        debug: is_on("debug"),
        kernels: choice(table, "kernels").unwrap_or(defaults.kernels),
        sim: SimSettings {
            seed: find(table, "sim.seed").and_then(integer).unwrap_or(process.seed),
            fail,
            ignore_fences: is_on("sim.ignore_fences"),
        },
    })
}

fn check_name(what: &str, name: &str, node: &Node) -> Result {
    let problem = if name.trim().is_empty() {
        "is empty"
    } else if name.contains([':', '@']) {
        "holds `:` or `@`, which mark instances and copies in tags"
    } else if name.starts_with(['!', '-']) {
        "starts with `!` or `-`, which mark decisions on paths"
    } else if name.contains(char::is_control) {
        "holds a control character"
    } else {
        return Ok(());
    };
    Err(Error::config(format_args!("the {what} `{}` {problem}", name.escape_debug())).at(&node.key))
}
