//! `Root` outputs, and `Parquet` ones that keep their input's names. uproot and pyarrow read them.

use beamfence::prelude::*;
use beamfence::{Config, Job};

use crate::scratch::{Scratch, failed};
use crate::support;

/// `read` gives a file's columns by name, and `same` compares names, types and values.
const READERS: &str = r#"
import json, re, awkward as ak, pyarrow.parquet as pq, uproot
def read(name, tree="Events"):
    if name.endswith(".parquet"):
        rows = ak.from_arrow(pq.read_table(name))
    else:
        rows = uproot.open(name)[tree].arrays()
    return {field: rows[field] for field in rows.fields}
def kind(column):
    return re.sub(r"option\[|]|\?", "", str(column.type.content))
def same(found, expected):
    assert sorted(found) == sorted(expected), set(found) ^ set(expected)
    for name, column in expected.items():
        assert kind(found[name]) == kind(column), (name, found[name].type, column.type)
        assert repr(found[name].to_list()) == repr(column.to_list()), name
def stored(name, key):
    if name.endswith(".parquet"):
        value = pq.read_metadata(name).metadata.get(key.encode())
        return value and value.decode()
    return uproot.open(name).get(key)
"#;

#[track_caller]
fn check(job: &Scratch, script: &str) -> bool {
    job.python("awkward, pyarrow, uproot", &format!("{READERS}{script}"))
}

fn manual() -> String {
    std::fs::read_to_string(support::root().join("docs/root-output.md")).unwrap()
}

/// The manual's job on a real NanoAOD, which it writes whole to skim.root and skim.parquet.
fn nano() -> Option<Scratch> {
    let page = manual();
    let config = support::blocks(&page, "toml").next().unwrap().replace(", \"!source:HLT\"", "");
    let job = Scratch::new(&format!(
        "{config}
        [outputs.columns]
        type = 'Parquet'
        file = 'skim.parquet'
        keep_names = true
        products = ['source:*']
        select = ['dimuon']"
    ));
    let input = support::shared()?.join("data/root/nano_dy.root");
    std::fs::copy(input, job.path("nano.root")).unwrap();
    Some(job)
}

#[test]
fn a_skim_of_nanoaod_has_the_inputs_selected_rows_and_its_sum_of_weights() {
    let Some(job) = nano() else { return };
    job.succeeds("run job.toml");
    let again = "run job.toml --set outputs.skim.file=again.root --force \
                 --set outputs.columns.file=again.parquet --set source.files=['skim.root']";
    job.succeeds(again);
    let script = r#"
given = read("nano.root")
chosen = given["nMuon"] >= 2
rows = ak.Array(given)[chosen]
expected = {field: rows[field] for field in given}
assert len(given) == 1499 and 0 < ak.sum(chosen) < 40
for name in ["skim.root", "skim.parquet", "again.parquet"]:
    same(read(name), expected)
runs = read("nano.root", "Runs")
for name in ["skim.root", "again.root"]:
    kept = read(name, "Runs")
    for field in ["run", "genEventCount_", "genEventSumw_", "genEventSumw2_"]:
        assert kept[field.rstrip("_")].to_list() == runs[field].to_list(), field
assert stored("skim.root", "beamfence.format") == "1"
assert stored("skim.root", "beamfence.fingerprint") == stored("skim.parquet", "beamfence.fingerprint")
assert stored("skim.root", "beamfence.interrupted") is None
"#;
    let page = manual();
    check(&job, &support::blocks(&page, "python").fold(script.to_owned(), |all, it| all + it));
}

#[test]
fn a_skim_of_all_the_input_warns_if_it_has_weights_and_no_sums() {
    let job = Scratch::new(
        "source = { type = 'Root', files = ['data.root'] }
        outputs.skim = { type = 'Root', file = 'skim.root', products = ['source:*'] }",
    );
    let script = r#"
for path, of_events in [("data.root", ["x"]), ("mc.root", ["x", "genWeight"])]:
    with uproot.recreate(path) as file:
        for name, columns in [("Events", of_events), ("Runs", ["run"])]:
            file.mktree(name, dict.fromkeys(columns, "uint32")).extend(dict.fromkeys(columns, [1]))
"#;
    if check(&job, script) {
        let of_data = job.command("run job.toml").output().unwrap();
        assert!(of_data.status.success());
        assert!(!String::from_utf8_lossy(&of_data.stderr).contains("warning"), "{of_data:?}");
        let words = ["`source:*` brings no sums of weights", "data.root has no sums"];
        let line = "run job.toml --force --set source.files=['data.root','mc.root']";
        failed(&job.command(line).output().unwrap(), 0, &words);
    }
}

#[test]
fn one_table_comes_with_its_counter_in_merged_ranges_and_with_no_events() {
    let Some(job) = nano() else { return };
    job.write("job.toml", job.text("job.toml").replace("source:*", "source:Muon"));
    (0..3).for_each(|index| job.succeeds(&format!("run job.toml --shard {index}/3")));
    for format in ["root", "parquet"] {
        let parts = [2, 0, 1].map(|index| format!("skim.{index}-of-3.{format}")).join(" ");
        job.succeeds(&format!("merge --out merged.{format} {parts}"));
    }
    job.succeeds("run job.toml --set modules.two_muons.min_rows=99");
    let script = r#"
ids = ["run", "luminosityBlock", "event", "nMuon"]
given = uproot.open("nano.root")["Events"].arrays(filter_name=ids + ["Muon_*"])
for name, least in [("merged", 2), ("skim", 99)]:
    for format in [".root", ".parquet"]:
        same(read(name + format), {it: given[it][given.nMuon >= least] for it in given.fields})
"#;
    check(&job, script);
}

/// Every type with its extremes, and enough values for several pages and clusters.
const EVERY_TYPE: &str = r#"
import numpy as np, pyarrow as pa
random, rows = np.random.default_rng(1), 40
counts = random.integers(0, 2, rows) * random.integers(0, 30_000, rows)
columns = {"lumi": np.arange(rows, dtype="i2") // 9, "event": np.arange(rows, dtype="i8") + 2**40}
for code in "? u1 u2 u4 u8 i1 i2 i4 i8 f4 f8".split():
    dtype = np.dtype(code)
    limits = np.iinfo(dtype) if dtype.kind in "ui" else None
    special = [limits.min, limits.max] if limits else [np.nan, -0.0]
    values = random.integers(0, 100, counts.sum()).astype(dtype)
    values[:2] = special
    columns[f"hit_{dtype}"] = pa.ListArray.from_arrays(np.r_[0, counts.cumsum()], values)
    columns[f"one_{dtype}"] = values[:rows]
columns["nhit"] = counts.astype("i4")
# Loose lists of different lengths, which the table `source` could not hold.
columns["x"], columns["y"] = [[1.5]] * rows, [[2, 3]] * rows
columns["a.b c"] = np.arange(rows)
pq.write_table(pa.table(columns), "in.parquet")
"#;

#[test]
fn every_type_survives_threads_shards_and_the_source() {
    let job = Scratch::new(
        "source = { type = 'Parquet', files = ['in.parquet'] }
        outputs.a = { type = 'Root', file = 'out.root', products = ['source:*'] }
        outputs.b = { type = 'Parquet', file = 'out.parquet', products = ['*'], keep_names = true }",
    );
    if !check(&job, EVERY_TYPE) {
        return;
    }
    job.succeeds("run job.toml -t 4 -s 9");
    (0..2).for_each(|index| job.succeeds(&format!("run job.toml -t 1 --shard {index}/2")));
    for format in ["root", "parquet"] {
        let parts = format!("out.1-of-2.{format} out.0-of-2.{format}");
        job.succeeds(&format!("merge --out merged.{format} {parts}"));
    }
    job.succeeds(
        "run job.toml --set source.type=Root --set source.files=['merged.root'] \
         --set outputs.a.file=again.root --set outputs.b.file=again.parquet",
    );
    let script = r#"
import numpy as np
def exact(column):
    lengths = ak.num(column).to_list() if column.ndim > 1 else None
    return kind(column), lengths, np.asarray(ak.ravel(column)).tobytes()
given = {name: exact(column) for name, column in read("in.parquet").items()}
given["run"] = exact(ak.Array(np.ones(40, "u4")))
for name in ["out.parquet", "merged.parquet", "out.root", "merged.root", "again.root", "again.parquet"]:
    found = {field: exact(column) for field, column in read(name).items()}
    if name not in ["out.parquet", "merged.parquet"]:
        found["a.b c"] = found.pop("a_b_c")
    assert found == given, (name, [it for it in given if given[it] != found.get(it)])
assert len(uproot.open("out.root")["Events"].cluster_summaries) > 1
"#;
    check(&job, script);
}

/// Weights with all their digits, whose rounded sum would depend on the split.
const DICE: &str = "source = { type = 'Empty', events_per_lumi = 7 }
process.events = 300
paths.main = ['!third']
outputs.rolls = { type = 'Csv', file = 'out.csv', products = ['my_dice'], select = ['main'] }
outputs.root = { type = 'Root', file = 'out.root', products = ['*'], select = ['main'] }
outputs.sums = { type = 'Root', file = 'sums.root', products = ['runs'] }
outputs.columns = { type = 'Parquet', file = 'out.parquet', products = ['my_dice'] }
outputs.blocks = { type = 'Parquet', file = 'blocks.parquet', products = ['blocks'] }
[modules]
my_dice.type = 'Random'
third = { type = 'Prescale', every = 3 }
blocks = { type = 'Tally', per = 'lumi', src = 'my_dice', sum = ['value'], min = ['value'] }
[modules.runs]
type = 'Tally'
per = 'run'
src = 'my_dice'
sum = ['value']
axis = { column = 'value', bins = 2, range = [0, 1] }";

/// `everything` reads all that the job above writes, with `prefix` before each file's name.
const DICE_READER: &str = r#"
def everything(prefix):
    trees = [("out.root", it) for it in ["Events", "Runs", "LuminosityBlocks"]]
    trees += [("sums.root", "Runs"), ("out.parquet", ""), ("blocks.parquet", "")]
    return [read(prefix + name, tree) for name, tree in trees]
"#;
const DICE_FILES: [&str; 4] = ["out.root", "sums.root", "out.parquet", "blocks.parquet"];

#[test]
fn events_and_tallies_share_a_file_and_merge_to_the_single_jobs() {
    for split in ["interleaved", "ranges"] {
        let job = Scratch::new(&format!("input.split = '{split}'\n{DICE}"));
        job.succeeds("run job.toml");
        (0..3).for_each(|index| job.succeeds(&format!("run job.toml --shard {index}/3")));
        for name in DICE_FILES {
            let parts = [1, 2, 0].map(|index| name.replace('.', &format!(".{index}-of-3.")));
            job.succeeds(&format!("merge --out merged-{name} {}", parts.join(" ")));
        }
        job.write(
            "back.toml",
            "source = { type = 'Root', files = ['merged-out.root'] }
            outputs.rolls = { type = 'Csv', file = 'back.csv', products = ['source:my_dice'] }",
        );
        job.succeeds("run back.toml");
        assert_eq!(job.text("back.csv"), job.text("out.csv"));
        let script = r#"
events, runs, blocks, sums, _, in_parquet = single = everything("")
for found, expected in zip(everything("merged-"), single):
    same(found, expected)
assert len(events["event"]) == 200 and kind(events["my_dice_value"]) == "var * float64"
assert runs["runs_rows"].to_list()[0][::3] == [0, 0] and ak.sum(runs["runs_rows"]) == 300
same(sums, runs)
in_parquet["luminosityBlock"] = in_parquet.pop("lumi")
same(blocks, in_parquet)
assert "Events" not in uproot.open("sums.root")
assert sorted(uproot.open("merged-out.root")) == sorted(uproot.open("out.root"))
"#;
        check(&job, &format!("{DICE_READER}{script}"));
    }
}

#[test]
fn unrelated_jobs_are_added() {
    let job = Scratch::new(DICE);
    for (name, events) in [("a", 300), ("b", 10), ("c", 1)] {
        job.succeeds(&format!("run job.toml --force -n {events} --set process.seed={events}"));
        for file in DICE_FILES {
            std::fs::rename(job.path(file), job.path(&format!("{name}-{file}"))).unwrap();
        }
    }
    for file in DICE_FILES {
        job.succeeds(&format!("merge --add --out ab-{file} a-{file} b-{file}"));
        job.succeeds(&format!("merge --add --out all-{file} ab-{file} c-{file}"));
    }
    let script = r#"
import math
jobs, added = [everything(it + "-") for it in "abc"], everything("all-")
for events in [0, 4]:
    same(added[events], {it: ak.concatenate([job[events][it] for job in jobs]) for it in added[events]})
rolls = added[4]
first = ak.ravel(rolls["my_dice_value"][rolls["lumi"] == 1]).to_list()
for blocks in [added[2], added[5]]:
    assert len(blocks["run"]) == 43 and blocks["blocks_events"][0] == len(first) == 15
    assert blocks["blocks_sum_value"][0] == math.fsum(first) and blocks["blocks_min_value"][0] == min(first)
assert ak.sum(added[3]["runs_rows"]) == 311
for name in ["all-out.root", "all-out.parquet"]:
    added = json.loads(stored(name, "beamfence.added"))
    assert [it["configuration"]["process"]["seed"] for it in added] == [300, 10, 1]
"#;
    check(&job, &format!("{DICE_READER}{script}"));
    job.succeeds("run job.toml --force --set outputs.columns.products=['paths']");
    let lacks = ["out.parquet: ", "lacks the column `my_dice_value`"];
    job.fails("merge --add --out no.parquet a-out.parquet out.parquet", 1, &lacks);
    job.fails("merge --add --out no.root sums.root out.root", 1, &["out.root: `Events`: it has"]);
}

#[test]
fn a_resumed_job_writes_the_uninterrupted_jobs_rows() {
    let dice = DICE.replace("['!third']", "['nap', '!third']");
    let job = Scratch::new(&format!("{dice}\n[modules.nap]\ntype = 'Sleep'\nmicros = 20000"));
    job.succeeds("run job.toml -t 32");
    for file in DICE_FILES {
        std::fs::rename(job.path(file), job.path(&format!("whole-{file}"))).unwrap();
    }
    // On one stream the job takes 6 s, so each of these attempts is cut short.
    for attempt in ["--force", "--resume", "--resume"] {
        job.succeeds(&format!("run job.toml {attempt} -t 1 -s 1 --duration 20ms"));
    }
    let last = job.command("run job.toml --resume -t 32").output().unwrap();
    failed(&last, 0, &["resuming after"]);
    let script = r#"
for found, expected in zip(everything(""), everything("whole-")):
    same(found, expected)
copied = pq.read_metadata("out.parquet").row_group(0).column(2)
assert copied.statistics.min == 1 and copied.statistics.max == copied.num_values < 300
"#;
    check(&job, &format!("{DICE_READER}{script}"));
}

beamfence::table! {
    struct Tracks / DeviceTracks {
        hits: [i16],
    }
}

/// Event `n` has `n % 3` tracks, and track `i` has `i` hits, each `-n`.
struct MakeTracks(PutToken<Tracks>);

impl Module for MakeTracks {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.produces()))
    }
}

impl Producer for MakeTracks {
    fn produce(&mut self, event: &mut Event) -> Result {
        let (number, mut tracks) = (event.id().event as i16, Tracks::default());
        (0..number % 3).for_each(|hits| tracks.hits.push((0..hits).map(|_| -number)));
        event.put(&self.0, tracks)
    }
}

#[test]
fn a_column_of_lists_is_a_list_of_lists_and_empty_where_its_module_did_not_run() {
    let (job, mut registry) = (Scratch::new(""), Registry::new());
    beamfence_modules::register(&mut registry);
    registry.producer::<MakeTracks>("Tracks");
    let config = format!(
        "source.type = 'Empty'
        process.events = 8
        device.backend = 'cpu'
        modules = {{ tracks.type = 'Tracks', fourth = {{ type = 'Prescale', every = 4 }} }}
        paths.most = ['!fourth', 'tracks']
        outputs.out = {{ type = 'Root', file = '{}', products = ['tracks'] }}",
        job.path("out.root").display()
    );
    Job::new(&registry, &Config::parse(&config).unwrap()).unwrap().run().unwrap();
    let script = r#"
hits = read("out.root")["tracks_hits"]
assert hits.to_list() == [[[]], [[], [-2]], [], [], [[], [-5]], [], [[]], []], hits
"#;
    check(&job, script);
}

#[test]
fn a_damaged_part_is_refused_or_changes_nothing() {
    let job = Scratch::new(DICE);
    (0..2).for_each(|index| job.succeeds(&format!("run job.toml --shard {index}/2")));
    let line = "merge --force --out merged.root out.0-of-2.root out.1-of-2.root";
    job.succeeds(line);
    let (part, merged) = (job.bytes("out.1-of-2.root"), job.bytes("merged.root"));
    job.write("out.1-of-2.root", &part[..part.len() / 2]);
    job.fails(line, 1, &["out.1-of-2.root", "truncated"]);
    let mut refused = 0;
    for place in (0..part.len()).step_by(part.len() / 60) {
        let mut changed = part.clone();
        changed[place] ^= 4;
        job.write("out.1-of-2.root", changed);
        let output = job.command(line).output().unwrap();
        if let Some(status @ (1 | 2)) = output.status.code() {
            failed(&output, status, &["out.1-of-2.root"]);
            refused += 1;
        } else {
            failed(&output, 0, &[]);
        }
        assert!(job.bytes("merged.root") == merged, "byte {place}");
    }
    assert!(refused > 20, "{refused}");
}

#[test]
fn clashes_and_pipes_are_refused_at_load() {
    let job = Scratch::new(DICE);
    job.succeeds("run job.toml");
    let pipe = "run job.toml --force --set outputs.root.file=/dev/stdout";
    job.fails(pipe, 2, &["`file` is a pipe", "outputs.root.file"]);
    job.succeeds(&format!("{pipe} --set process.discard_outputs=true"));
    job.succeeds("run job.toml --force --set outputs.root.file=/dev/null");
    let misnamed = job.command("run job.toml --force --set outputs.root.file=a.csv").output();
    failed(&misnamed.unwrap(), 0, &["writes ROOT to a.csv"]);
    job.write(
        "next.toml",
        "source = { type = 'Parquet', files = ['out.parquet'] }
        modules.my_dice.type = 'Random'
        outputs.next = { type = 'Root', file = 'next.root', products = ['*'] }",
    );
    let owners = ["`my_dice_value`", "`value` of `my_dice`", "`value` of `source:my_dice`"];
    job.fails("run next.toml", 2, &owners);
}
