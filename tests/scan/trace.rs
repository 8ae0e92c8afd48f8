//! `run --trace`, against the rules of the Trace Event Format, and `run --timing`.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::{Folder, MARKUP, WORK, assert_has, exits, list, number, support};

/// A complete event of the format. Times are in nanoseconds.
#[derive(Debug)]
struct Slice {
    name: String,
    category: String,
    process: String,
    track: String,
    event: u64,
    /// Of device work: how many it was for.
    events: u64,
    start: u64,
    end: u64,
}

struct Trace {
    slices: Vec<Slice>,
    /// The indices of the slices that each flow binds to.
    links: Vec<[usize; 2]>,
}

impl Trace {
    /// Fails unless every track is named, its slices nest, and each flow leads from one to a later one.
    fn check(file: &Value) -> Self {
        let nanos = |micros: &Value| (number(micros) * 1e3).round() as u64;
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let of_kind = |kind: &'static str| {
            list(&file["traceEvents"]).iter().filter(move |entry| entry["ph"] == kind)
        };
        assert_eq!(
            ["M", "X", "s", "f"].map(|kind| of_kind(kind).count()).iter().sum::<usize>(),
            list(&file["traceEvents"]).len()
        );
        let names = |what: &str, key: &str| -> HashMap<u64, String> {
            let named = of_kind("M").filter(|entry| entry["name"] == what);
            named
                .map(|entry| (entry[key].as_u64().unwrap(), text(&entry["args"]["name"])))
                .collect()
        };
        let (processes, tracks) = (names("process_name", "pid"), names("thread_name", "tid"));
        let track = |entry: &Value| tracks[&entry["tid"].as_u64().unwrap()].clone();
        let slice = |entry: &Value| Slice {
            name: text(&entry["name"]),
            category: text(&entry["cat"]),
            process: processes[&entry["pid"].as_u64().unwrap()].clone(),
            track: track(entry),
            event: entry["args"]["event"].as_u64().unwrap(),
            events: entry["args"]["events"].as_u64().unwrap_or(1),
            start: nanos(&entry["ts"]),
            end: nanos(&entry["ts"]) + nanos(&entry["dur"]),
        };
        let mut slices: Vec<Slice> = of_kind("X").map(slice).collect();
        slices.sort_by_key(|slice| (slice.start, std::cmp::Reverse(slice.end)));
        let mut open: HashMap<&str, Vec<u64>> = HashMap::new();
        for slice in &slices {
            let ends = open.entry(&slice.track).or_default();
            ends.retain(|end| *end > slice.start);
            assert!(ends.iter().all(|end| slice.end <= *end), "{slice:?} overlaps another");
            ends.push(slice.end);
        }
        let enclosing = |entry: &Value| {
            let (track, at) = (track(entry), nanos(&entry["ts"]));
            slices
                .iter()
                .rposition(|slice| (slice.start..slice.end).contains(&at) && slice.track == track)
                .unwrap()
        };
        let mut starts: BTreeMap<_, _> =
            of_kind("s").map(|entry| (entry["id"].to_string(), entry)).collect();
        let link = |end: &Value| {
            let start = starts.remove(&end["id"].to_string()).unwrap();
            assert_eq!(
                [&start["name"], &start["cat"], &"e".into()],
                [&end["name"], &end["cat"], &end["bp"]]
            );
            assert!(number(&start["ts"]) < number(&end["ts"]));
            [enclosing(start), enclosing(end)]
        };
        let links = of_kind("f").map(link).collect();
        assert!(starts.is_empty());
        Self { slices, links }
    }

    fn of(&self, category: &str) -> Vec<&Slice> {
        self.slices.iter().filter(|slice| slice.category == category).collect()
    }
}

/// Two waits side by side, a copy, and a fill and a kernel that outlast their event's host work.
fn mixed() -> Folder {
    Folder::with(&format!(
        "source.type = 'Empty'\n[modules]\n'{MARKUP}' = {{ type = 'Sleep', micros = 300 }}\n\
         other = {{ type = 'Sleep', micros = 400 }}\ncopy = {{ type = 'Transfer', bytes = 4_000_000 }}\n\
         spin = {{ type = 'Spin', micros = 500 }}\ndice = {{ type = 'Random' }}\n\
         [outputs.rolls]\ntype = 'Csv'\nfile = 'rolls.csv'\nproducts = ['dice']"
    ))
}

#[test]
fn a_trace_has_every_call_on_its_track() {
    let folder = mixed();
    exits(0, folder.command("run job.toml --backend sim -t 2 -s 3 -n 12 --warmup 5 --trace t.json --set modules.copy.bytes=64"));
    let trace = Trace::check(&folder.json("t.json"));
    for (category, process, track, count) in [
        ("event", "EDM streams", "stream ", 12),
        ("wait", "EDM streams", "stream ", 36),
        ("acquire", "Threads", "worker ", 36),
        ("produce", "Threads", "worker ", 72),
        // Formatting an event, and writing its text.
        ("write", "Threads", "worker ", 24),
        ("kernels", "Device 0", "CUDA stream ", 12),
        ("copies", "Device 0", "CUDA stream ", 24),
    ] {
        let slices = trace.of(category);
        assert_eq!(slices.iter().map(|it| it.events).sum::<u64>(), count, "{category}");
        let in_place =
            |slice: &&Slice| slice.process.starts_with(process) && slice.track.starts_with(track);
        assert!(slices.iter().all(|slice| in_place(slice) && slice.event > 5), "{slices:?}");
    }
    assert_eq!(trace.links.len(), 36);
    for [from, to] in trace.links.iter().map(|link| link.map(|index| &trace.slices[index])) {
        assert_eq!((&*from.category, &*to.category), ("acquire", "produce"));
        assert_eq!((&from.name, from.event), (&to.name, to.event));
    }
    assert!(trace.slices.iter().any(|slice| slice.name == MARKUP));
}

#[test]
fn a_long_job_has_a_trace_of_bounded_size() {
    let folder = Folder::with("source.type = 'Empty'");
    let printed =
        exits(0, folder.command("run job.toml --backend cpu -t 1 -n 150000 --trace t.json"));
    assert_has(&printed.err, "only the first 200000 spans");
    let text = folder.read("t.json");
    assert_has(&text[..200], "\"truncated\":true");
    assert_eq!(text.matches("\"ph\":\"X\"").count(), 200_000);
}

#[test]
fn a_trace_is_kept_from_a_failed_job_and_from_the_next() {
    let folder =
        Folder::with(&format!("{WORK}[modules.trap]\ntype = 'Fail'\nevent = 3\nhow = 'error'"));
    let run = |options: &str| folder.command(&format!("run job.toml --backend cpu -t 1 {options}"));
    exits(1, run("--trace t.json"));
    assert!(
        Trace::check(&folder.json("t.json"))
            .slices
            .iter()
            .any(|slice| slice.name == "trap" && slice.event == 3)
    );
    assert_has(&exits(2, run("--trace t.json")).err, "--force");
    assert_has(&exits(2, run("--trace missing/t.json")).err, "missing/t.json");
    assert_has(&exits(1, run("-n 1 --trace /dev/full")).err, "/dev/full");
    exits(0, run("-n 0 --trace t.json --force"));
    assert!(Trace::check(&folder.json("t.json")).slices.is_empty());
    exits(0, run("-n 2 --trace t.json --shard 1/2"));
    assert_eq!(Trace::check(&folder.json("t.1-of-2.json")).of("event").len(), 1);
}

#[test]
fn timing_gives_each_kind_of_time_to_its_module() {
    let folder = mixed();
    let printed = exits(0, folder.command("run job.toml --backend sim -t 1 -s 2 -n 10 --timing --summary s.json --set modules.copy.bytes=64"));
    assert_has(&printed.out, "GPU kernels");
    let modules = &folder.json("s.json")["modules"];
    let has = |module: &str, time: &str| number(&modules[module][format!("{time}_seconds")]) > 0.0;
    let times = |module| ["cpu", "queued", "wait", "kernel", "copy"].map(|time| has(module, time));
    assert_eq!(times("other"), [true, true, true, false, false]);
    assert_eq!(times("spin")[..4], [true, true, false, true]);
    assert_eq!(times("copy"), [true, true, true, false, true]);
}

/// Three kernels of `micros` side by side, and a fourth after them.
fn fan_in(micros: u32) -> Folder {
    let spin = format!("type = 'Spin', micros = {micros}");
    Folder::with(&format!(
        "source.type = 'Empty'\n[modules]\na = {{ {spin} }}\nb = {{ {spin} }}\nc = {{ {spin} }}\n\
         last = {{ {spin}, inputs = ['a', 'b', 'c'] }}\nfetch = {{ type = 'Fetch', products = ['last'] }}"
    ))
}

fn a_trace_shows_graphs_batches_and_branches(backend: &str) {
    let folder = fan_in(5000);
    for (submit, batch) in [("auto", 1), ("graph", 4), ("eager", 1)] {
        let line = format!(
            "run job.toml --backend {backend} -t 1 -s {batch} -n 8 --warmup 8 --trace t.json --force \
             --set device.submit={submit} --set device.batch={batch} --set device.batch_wait=20s"
        );
        exits(0, folder.command(&line));
        let trace = Trace::check(&folder.json("t.json"));
        let (graphs, kernels) = (trace.of("graph"), trace.of("kernels"));
        assert_eq!(kernels.len(), 4 * 8 / batch, "{submit}");
        assert!(kernels.iter().all(|it| it.end - it.start > 4_900_000), "{kernels:?}");
        if submit == "graph" {
            let names: Vec<_> = graphs.iter().map(|it| (&*it.name, it.events)).collect();
            assert_eq!(names, [("batch of 4", 4); 2]);
        }
        let mut overlaps = 0;
        for last in kernels.iter().filter(|it| it.name == "last") {
            let [a, b, c] = ["a", "b", "c"].map(|name| {
                kernels.iter().find(|it| it.name == name && it.event == last.event).unwrap()
            });
            assert!(a.track != b.track && b.track != c.track && c.track.contains("branch"));
            assert!([a, b, c].iter().all(|it| it.end <= last.start + 2000), "{kernels:?}");
            overlaps += u32::from(a.start.max(b.start).max(c.start) < a.end.min(b.end).min(c.end));
        }
        assert!(overlaps > 0, "{submit}: {kernels:?}");
    }
}

/// Returns the times as multiples of what the kernels were told to last.
fn timing_leaves_the_job_as_it_is_and_counts_every_launch(backend: &str) -> Vec<f64> {
    let (folder, mut ratios) = (fan_in(60), Vec::new());
    for (events, batch) in [(1, 1), (600, 1), (1200, 4)] {
        let line = format!(
            "run job.toml --backend {backend} -t 1 -s {batch} -n {events} --timing --summary s.json \
             --force --set device.submit=graph --set device.batch={batch}"
        );
        exits(0, folder.command(&line));
        let summary = folder.json("s.json");
        let launches = number(&summary["device"]["submissions"]);
        assert_eq!(number(&summary["device"]["graph_launches"]), launches);
        assert!(launches < 2.0 * f64::from(events) / f64::from(batch));
        for module in ["a", "b", "c", "last"] {
            ratios.push(number(&summary["modules"][module]["kernel_seconds"]) / launches / 60e-6);
        }
        assert!(number(&summary["modules"]["last@host"]["copy_seconds"]) > 0.0);
    }
    assert!(ratios.iter().all(|ratio| *ratio > 0.97), "{ratios:?}");
    ratios
}

#[test]
fn sim_traces_the_job_that_runs() {
    a_trace_shows_graphs_batches_and_branches("sim");
}

#[test]
fn sim_times_the_job_that_runs() {
    timing_leaves_the_job_as_it_is_and_counts_every_launch("sim");
}

#[test]
fn gpu_traces_and_times_the_job_that_runs() {
    if support::gpu() {
        a_trace_shows_graphs_batches_and_branches("cuda");
        let ratios = timing_leaves_the_job_as_it_is_and_counts_every_launch("cuda");
        // A launch that was counted twice, or once for each event, would double them. The first four
        // are of a cold start.
        assert!(ratios[4..].iter().all(|ratio| *ratio < 1.9), "{ratios:?}");
    }
}

#[test]
fn gpu_copies_overlap_other_events_kernels() {
    if !support::gpu() {
        return;
    }
    let folder = mixed();
    exits(
        0,
        folder.command("run job.toml --backend cuda -t 2 -s 4 -n 40 --warmup 16 --trace t.json --set device.batch=1"),
    );
    if let Some(keep) = std::env::var_os("BEAMFENCE_RECORD") {
        std::fs::copy(folder.path("t.json"), std::path::Path::new(&keep).join("trace.json"))
            .unwrap();
    }
    let trace = Trace::check(&folder.json("t.json"));
    let (kernels, mut copies) = (trace.of("kernels"), trace.of("copies"));
    copies.retain(|slice| slice.name == "copy");
    // The upload and the download each go to a copy engine, and have a span of their own.
    assert_eq!((kernels.len(), copies.len()), (40, 80));
    assert!(kernels.iter().all(|kernel| kernel.end - kernel.start > 450_000), "{kernels:?}");
    // A tenth of the kernel is more than the edges of two spans could overlap by mistake.
    let overlap = |a: &Slice, b: &Slice| {
        a.event != b.event && a.end.min(b.end) > a.start.max(b.start) + 50_000
    };
    assert!(copies.iter().any(|copy| kernels.iter().any(|kernel| overlap(copy, kernel))));
}
