//! Histograms with expressions, categories, and weights and paths of their own.

use serde_json::{Value, json};

use crate::scratch::Scratch;
use crate::support;

const HITS: &str = "event,x,y,weight\n1,-3,0,10\n1,1,1,20\n2,2,0,30\n3,0,0,5\n3,0,1,5\n3,4,1,5\n";

/// Event 1 passes `many` and `left`, event 2 nothing, and event 3 `many`. `later` is behind `left`.
const JOB: &str = "source = { type = 'Csv', files = ['in.csv'] }
modules.two = { type = 'Cut', src = 'source', min_rows = 2 }
modules.negative = { type = 'Cut', src = 'source', where = [{ column = 'x', max = -1 }] }
modules.later = { type = 'Random' }
paths = { many = ['two'], left = ['negative', 'later'] }
[outputs.h]\ntype = 'Histogram'\nfile = 'h.json'\n";

fn job(keys: &str) -> Scratch {
    let job = Scratch::new(&format!("{JOB}{keys}"));
    job.write("in.csv", HITS);
    job
}

fn values(job: &Scratch, file: &str, name: &str) -> Value {
    job.json(file)[name]["storage"]["values"].clone()
}

#[test]
fn each_kind_of_histogram_holds_what_was_counted_by_hand() {
    let by_event = "axes = [{ value = 'event', categories = [1, 2, 3] }]";
    let cases = [
        ("axes = [{ value = 'sum(source.x)', edges = [0, 3] }]".into(), json!([1, 1, 1])),
        ("src = 'source', axes = [{ value = 'x + y', abs = true, bins = 2, range = [0, 4] }]".into(), json!([0, 2, 3, 1])),
        ("src = 'source', axes = [{ value = 'x / y', edges = [-9, 9] }]".into(), json!([1, 3, 2])),
        ("src = 'source', axes = [{ value = 'x > y' }]".into(), json!([4, 2])),
        ("src = 'source', axes = [{ value = 'x / 2', categories = [2, 0, -1] }]".into(), json!([1, 2, 0, 3])),
        ("src = 'source', axes = [{ categories = { z = 'y > 0', a = 'x >= 0' } }]".into(), json!([3, 2, 1])),
        ("src = 'source', where = 'x >= 0', first = 1, axes = [{ column = 'x', categories = [0, 1, 2] }]".into(), json!([1, 1, 1, 0])),
        ("src = 'source', where = 'y > 0', axes = [{ count = true, categories = [0, 1, 2] }]".into(), json!([1, 1, 1, 0])),
        ("src = 'source', axes = [{ sum = 'x', edges = [0, 3] }, { value = 'y == 1' }]".into(), json!([[1, 1], [1, 0], [1, 2]])),
        ("src = 'source', weight = 'max(weight)', axes = [{ count = true, edges = [2, 3] }]".into(), json!([30.0, 20.0, 5.0])),
        (format!("src = 'source', where = [{{ column = 'y', min = 1 }}], weight = '-x', {by_event}"), json!([-1.0, 0.0, -4.0, 0.0])),
        (format!("where = 'any(source.y > 0)', {by_event}"), json!([1, 0, 1, 0])),
        (format!("select = ['*', '!many'], {by_event}"), json!([1, 0, 0, 0])),
        (format!("select = ['left', 'm*'], src = 'source', {by_event}"), json!([2, 0, 3, 0])),
        (format!("src = 'later', {by_event}"), json!([1, 0, 0, 0])),
        (format!("where = 'count(later) < 9', {by_event}"), json!([1, 0, 0, 0])),
    ];
    let lines =
        cases.iter().zip(0..).map(|((keys, _), at)| format!("histograms.h{at} = {{ {keys} }}\n"));
    let job = job(&String::from_iter(lines));
    job.succeeds("run job.toml");
    for (at, (keys, expected)) in cases.iter().enumerate() {
        assert_eq!(values(&job, "h.json", &format!("h{at}")), *expected, "{keys}");
    }
    assert_eq!(job.json("h.json")["h5"]["axes"][0]["categories"], json!(["z", "a"]));
    job.succeeds("run job.toml --set outputs.h.file=again.json");
    job.succeeds("merge --add --out sum.json h.json again.json");
    assert_eq!(values(&job, "sum.json", "h8"), json!([[2, 2], [2, 0], [2, 4]]));
    job.write("job.toml", job.text("job.toml").replace("[2, 0, -1]", "[0, 2, -1]"));
    job.succeeds("run job.toml --set outputs.h.file=other.json");
    job.fails("merge --add --out no.json h.json other.json", 1, &["`h4`", "categories"]);
}

#[test]
fn a_bad_weight_fails_its_whole_event_if_it_is_needed() {
    let job = job("weight = '1 / (event - 2)'
        histograms.a = { where = 'event != 2', axes = [{ value = 'event > 2' }] }
        histograms.b = { src = 'source', where = 'y > 0 && x != 0', weight = '8 / x', axes = [{ value = 'x > 2' }] }");
    let both = || ["a", "b"].map(|name| values(&job, "h.json", name));
    job.succeeds("run job.toml");
    assert_eq!(both(), [json!([-1.0, 1.0]), json!([-8.0, 2.0])]);
    assert_eq!(job.json("h.json")["b"]["storage"]["variances"], json!([64.0, 4.0]));
    let with = |set: &str| format!("run job.toml --force --set outputs.h.{set}");
    job.fails(&with("histograms.a.where=event>0"), 1, &["event 2", "the weight is inf"]);
    job.fails(&with("weight=later.value"), 1, &["event 3", "`weight`", "later"]);
    job.fails(
        &with("histograms.b.where=y>0"),
        1,
        &["event 3", "histogram `b`", "the weight is inf"],
    );
    job.succeeds(&with("histograms.b.where=y>0 --set process.on_error=skip"));
    assert_eq!(both(), [json!([-1.0, 0.0]), json!([-8.0, 0.0])]);
}

#[test]
fn an_error_on_one_histograms_path_leaves_the_event_out_of_all() {
    let job = job("histograms.a = { select = 'left', axes = [{ value = 'event > 2' }] }
        histograms.b = { axes = [{ value = 'event', categories = [1, 2, 3] }] }
        [modules.bad]\ntype = 'Fail'\nevent = 2");
    job.succeeds("run job.toml --set paths.left=['bad'] --set process.on_error=skip");
    let both = ["a", "b"].map(|name| values(&job, "h.json", name));
    assert_eq!(both, [json!([1, 1]), json!([1, 0, 1, 0])]);
}

#[test]
fn a_variation_selects_by_its_own_paths() {
    let job = job("page = 'h.html'
        histograms.a = { select = 'many', axes = [{ value = 'event > 2' }] }
        [variations.three]\nmodules.two.min_rows = 3");
    job.succeeds("run job.toml");
    assert_eq!(
        ["h.json", "h.three.json"].map(|it| values(&job, it, "a")),
        [json!([1, 1]), json!([0, 1])]
    );
    assert!(job.text("h.html").contains("<title>false: 1; 0</title>"));
    assert_eq!(job.names(), ["h.html", "h.json", "h.three.json", "in.csv", "job.toml"]);
    job.succeeds("run job.toml --force --set outputs.h.histograms.a.select=many@three");
    assert_eq!(values(&job, "h.json", "a"), json!([0, 1]));
}

#[test]
fn mistakes_are_refused_at_load_with_their_place() {
    for (keys, cause) in [
        (
            "src = 'source', axes = [{ value = 'x + wieght', edges = [0, 1] }]",
            "did you mean `weight`?",
        ),
        ("axes = [{ value = 'event' }]", "`bins`"),
        ("axes = [{ column = 'x', edges = [0, 1] }]", "give the histogram a `src`"),
        ("first = 1, axes = [{ value = 'run > 1' }]", "give the histogram a `src`"),
        (
            "src = 'source', axes = [{ value = 'x', column = 'x', edges = [0, 1] }]",
            "needs a `value`, or",
        ),
        ("axes = [{ value = 'run', categories = [1, 2, 1] }]", "has 1 twice"),
        ("axes = [{ value = 'run', categories = [] }]", "one or more"),
        ("axes = [{ value = 'run', categories = [0.5] }]", "categories.0"),
        ("axes = [{ value = 'run', categories = [1], bins = 2 }]", "takes no `bins`"),
        ("axes = [{ value = 'run', categories = { a = 'run > 1' } }]", "takes no `value`"),
        ("axes = [{ categories = { a = 'run >' } }]", "categories.a"),
        ("axes = [{ valeu = 'run > 1' }]", "did you mean `value`?"),
        (
            "src = 'source', where = [{ column = 'x', mni = 1 }], axes = [{ value = 'x > 1' }]",
            "did you mean `min`?",
        ),
        ("select = ['mnay'], axes = [{ value = 'run > 1' }]", "did you mean `many`?"),
        ("select = ['many', '!left'], axes = [{ value = 'run > 1' }]", "takes nothing out"),
    ] {
        job(&format!("histograms.a = {{ {keys} }}")).fails(
            "check job.toml",
            2,
            &[cause, "job.toml:9:"],
        );
    }
}

/// A job on events that come many at a time. `big` is shared between the threads.
fn nanoaod() -> Scratch {
    let job = Scratch::new(
        "source = { type = 'Root', files = ['in.root'] }
        modules.two = { type = 'Cut', src = 'source:Muon', min_rows = 2 }
        paths.muons = ['two']
        [outputs.h]\ntype = 'Histogram'\nfile = 'h.json'
        [outputs.h.histograms]
        met = { select = ['muons'], weight = 'genWeight', axes = [{ value = 'MET.pt', bins = 16, range = [0, 128] }, { value = 'HLT.IsoMu24' }] }
        muons = { src = 'source:Muon', where = 'tightId', first = 2, weight = 'genWeight * pt', axes = [{ column = 'charge', categories = [1, -1] }, { categories = { inner = 'abs(eta) < 1', barrel = 'abs(eta) < 1.5' } }] }
        big = { src = 'source:Jet', axes = [{ value = 'pt', bins = 512, range = [0, 256] }, { column = 'eta', bins = 128, range = [-4, 4] }] }
        [outputs.plain]\ntype = 'Histogram'\nfile = 'plain.json'\nweight = { src = 'source:event', column = 'genWeight' }
        histograms.jets = { src = 'source:Jet', where = [{ column = 'pt', min = 30 }], first = 3, axes = [{ sum = 'pt', edges = [50, 100, 200] }, { count = true, bins = 2, range = [1, 3] }, { column = 'eta', abs = true, edges = [0, 1, 2] }] }",
    );
    std::fs::copy(support::root().join("configs/data/toy-nanoaod.root"), job.path("in.root"))
        .unwrap();
    job
}

#[test]
fn hist_loads_the_categories_and_would_fill_the_same() {
    let job = nanoaod();
    job.succeeds("run job.toml");
    let script = r#"
import json, awkward as ak, hist, numpy as np, uhi.io.json, uhi.schema, uproot
uhi.schema.validate(json.load(open("h.json")))
stored = json.load(open("h.json"), object_hook=uhi.io.json.object_hook)
e = uproot.open("in.root")["Events"].arrays()
flat = lambda array: ak.to_numpy(ak.flatten(array, axis=None)).astype(float)
two = e[e.nMuon >= 2]
met = hist.Hist.new.Reg(16, 0, 128).Bool().Weight().fill(flat(two.MET_pt), flat(two.HLT_IsoMu24) > 0, weight=flat(two.genWeight))
tight = lambda array: flat(ak.broadcast_arrays(array, e.Muon_pt)[0][e.Muon_tightId][:, :2])
region = np.select([abs(tight(e.Muon_eta)) < 1, abs(tight(e.Muon_eta)) < 1.5], ["inner", "barrel"], "none")
muons = hist.Hist.new.IntCat([1, -1]).StrCat(["inner", "barrel"]).Weight()
muons.fill(tight(e.Muon_charge).astype(int), region, weight=tight(e.genWeight) * tight(e.Muon_pt))
big = hist.Hist.new.Reg(512, 0, 256).Reg(128, -4, 4).Int64().fill(flat(e.Jet_pt), flat(e.Jet_eta))
for name, expected in dict(met=met, muons=muons, big=big).items():
    found = hist.Hist(stored[name])
    assert [list(axis) for axis in found.axes] == [list(axis) for axis in expected.axes], name
    assert np.count_nonzero(expected.values()) >= 4, name
    np.testing.assert_allclose(found.values(flow=True), expected.values(flow=True), rtol=1e-11)
    np.testing.assert_allclose(found.variances(flow=True), expected.variances(flow=True), rtol=1e-11)
"#;
    job.python("uhi, fastjsonschema, hist, uproot, awkward", script);
}

#[test]
fn the_files_do_not_depend_on_threads_shards_or_how_events_come() {
    let job = nanoaod();
    let files = || ["h.json", "plain.json"].map(|name| job.bytes(name));
    let bins = || {
        [("h.json", "met"), ("h.json", "muons"), ("plain.json", "jets")]
            .map(|(file, name)| values(&job, file, name))
    };
    job.succeeds("run job.toml -t 1 -s 1");
    let (expected_files, expected_bins) = (files(), bins());
    job.succeeds("run job.toml --force -t 3 -s 5");
    assert!(files() == expected_files);
    (0..2).for_each(|shard| job.succeeds(&format!("run job.toml --shard {shard}/2")));
    for name in ["h", "plain"] {
        job.succeeds(&format!(
            "merge --force -o {name}.json {name}.0-of-2.json {name}.1-of-2.json"
        ));
    }
    assert!(files() == expected_files);
    // This module takes one event at a time, and so then do all.
    job.succeeds(
        "run job.toml --force --set modules.one={type='Busy',micros=0} --set paths.single=[one]",
    );
    assert_eq!(bins(), expected_bins);
}

#[test]
fn a_bad_event_among_many_is_left_out_and_the_others_count_once() {
    let job = nanoaod();
    let output = |label: &str, keys: &str| {
        format!(
            "\n[outputs.{label}]\ntype = 'Histogram'\nfile = '{label}.json'
            histograms.n = {{ {keys}, axes = [{{ value = 'nJet', bins = 9, range = [0, 9] }}] }}"
        )
    };
    let bad = output("bad", "weight = 'nJet == 7 ? 1 / 0 : 1'");
    let good = output("good", "weight = 1, where = 'nJet != 7'");
    job.write("job.toml", job.text("job.toml") + &bad + &good);
    job.succeeds("run job.toml --set process.on_error=skip --summary s.json");
    let found = values(&job, "bad.json", "n");
    assert_eq!(found, values(&job, "good.json", "n"));
    let filled: f64 = found.as_array().unwrap().iter().flat_map(Value::as_f64).sum();
    let failed = job.json("s.json")["events"]["failed"].as_f64().unwrap();
    assert!(failed > 0.0 && filled + failed == 2000.0, "{filled} and {failed}");
}

#[test]
fn categories_in_another_order_do_not_resume_a_job() {
    let config = |categories: &str| {
        format!(
            "source.type = 'Empty'\nprocess.events = 200
            modules.nap = {{ type = 'Sleep', micros = 500 }}
            [outputs.h]\ntype = 'Histogram'\nfile = 'h.json'\npage = 'h.html'
            histograms.a = {{ axes = [{{ categories = {{ {categories} }} }}] }}
            histograms.b = {{ weight = 'event', axes = [{{ value = 'event > 100' }}] }}"
        )
    };
    let job = Scratch::new(&config("low = 'event <= 50', all = 'event > 0'"));
    job.write("swapped.toml", config("all = 'event > 0', low = 'event <= 50'"));
    job.succeeds("run job.toml --duration 2ms -t 1 -s 1");
    assert!(job.text("h.html").contains("stopped before its end"));
    job.fails("plot h.json --out early.html", 0, &["h.json is from a job that `duration` stopped"]);
    assert!(job.text("early.html").contains("holds only its first events"));
    job.fails("run swapped.toml --resume", 2, &["another configuration"]);
    job.succeeds("run job.toml --resume");
    assert_eq!(
        ["a", "b"].map(|it| values(&job, "h.json", it)),
        [json!([50, 150, 0]), json!([5050.0, 15050.0])]
    );
    let page = job.text("h.html");
    assert!(page.contains("<title>all: 150</title>") && !page.contains("stopped before its end"));
}
