//! Corrections in expressions: the manual's examples against correctionlib, and mistakes.

use serde_json::json;

use crate::scratch::{Scratch, failed};
use crate::support;

const NEEDS: &str = "awkward, correctionlib, uproot";

/// `check` compares a histogram's sums of weights, flow bins included.
const PACKAGE: &str = r#"
import json, awkward as ak, correctionlib, numpy as np, uproot
events = uproot.open("nano.root")["Events"].arrays(filter_name=["Jet_*", "Muon_*", "Electron_*", "MET_pt", "fixed*", "genWeight"])
def column(name):
    return ak.values_astype(events[name], np.float64)
def correction(file, name):
    found = correctionlib.CorrectionSet.from_file(file)
    return (found.compound if name in list(found.compound) else found)[name].evaluate
def check(file, name, values, weights, bins, high):
    edges = [-np.inf, *np.linspace(0, high, bins + 1), np.inf]
    expected, _ = np.histogram(np.array(values), edges, weights=weights and np.array(weights))
    found = json.load(open(file))[name]["storage"]["values"]
    assert np.count_nonzero(expected) > 3 and np.allclose(found, expected, 1e-12, 0), (file, found, expected)
"#;

/// With the inputs of the muon group's files.
const MUON_SF: &str = r#"{"schema_version": 2, "corrections": [{
    "name": "NUM_TightID_DEN_TrackerMuons", "version": 1, "output": {"name": "weight", "type": "real"},
    "inputs": [{"name": "abseta", "type": "real", "description": "Probe\u001b abseta"},
               {"name": "pt", "type": "real"}, {"name": "scale_factors", "type": "string"}],
    "data": {"nodetype": "multibinning", "inputs": ["abseta", "pt"], "flow": "error",
             "edges": [[0.0, 1.2, 2.4], [15.0, "inf"]], "content": [
        {"nodetype": "category", "input": "scale_factors",
         "content": [{"key": "nominal", "value": 0.98}, {"key": "systup", "value": 0.99}]},
        {"nodetype": "category", "input": "scale_factors",
         "content": [{"key": "nominal", "value": 0.93}, {"key": "systup", "value": 0.97}]}]}}]}"#;

/// One of the manual's jobs, with `more` after it, beside the reference files.
fn example(index: usize, more: &str) -> Option<Scratch> {
    let page = std::fs::read_to_string(support::root().join("docs/corrections.md")).unwrap();
    let job =
        Scratch::new(&format!("{}{more}", support::blocks(&page, "toml").nth(index).unwrap()));
    let data = support::shared()?.join("data/root");
    for (name, link) in [
        ("nano_dy.root", "nano.root"),
        ("jet_jerc_Summer22_V3.json.gz", "jet_jerc.json.gz"),
        ("testSF2d.corr.json.gz", "electron.json.gz"),
    ] {
        std::os::unix::fs::symlink(data.join(name), job.path(link)).unwrap();
    }
    Some(job)
}

#[test]
fn scale_factors_weigh_histograms_as_in_the_package() {
    let electrons = "[outputs.electrons]
        type = 'Histogram'
        file = 'electrons.json'
        corrections.sf.file = 'electron.json.gz'
        [outputs.electrons.histograms.pt]
        src = 'source:Electron'
        weight = 'pt >= 10 && abs(eta) < 2.5 ? sf(eta, pt) : 1'
        axes = [{ value = 'pt', bins = 8, range = [0, 80] }]";
    let Some(job) = example(0, electrons) else { return };
    let pack = format!("import gzip; gzip.open('muon_Z.json.gz', 'wt').write(r'''{MUON_SF}''')");
    if !job.python(NEEDS, &pack) {
        return;
    }
    job.succeeds("run job.toml");
    let script = r#"
pt, eta = column("Muon_pt"), abs(column("Muon_eta"))
good = events.Muon_tightId & (pt > 20) & (eta < 2.4)
sf = correction("muon_Z.json.gz", "NUM_TightID_DEN_TrackerMuons")
for file, key in [("plots.json", "nominal"), ("plots.muon_up.json", "systup")]:
    weights = column("genWeight") * ak.prod(sf(eta[good], pt[good], key), axis=1)
    check(file, "met", column("MET_pt"), weights.to_list(), 20, 100)
sf = correction("electron.json.gz", "scalefactors_Tight_Electron")
pt, eta = (ak.flatten(column(f"Electron_{name}")).to_list() for name in ["pt", "eta"])
weights = [sf(e, p) if p >= 10 and abs(e) < 2.5 else 1.0 for e, p in zip(eta, pt)]
check("electrons.json", "pt", pt, weights, 8, 80)
"#;
    job.python(NEEDS, &format!("{PACKAGE}{script}"));
}

#[test]
fn jets_are_corrected_and_shifted_as_in_the_package() {
    let rows = "[outputs.rows]\ntype = 'Csv'\nfile = 'jets.csv'\nproducts = ['jets']";
    let Some(job) = example(1, rows) else { return };
    job.succeeds("run job.toml --threads 2 --streams 3");
    let script = r#"
import csv
jec, jes = (correction("jet_jerc.json.gz", f"Summer22_22Sep2023_V3_MC_{name}_AK4PFPuppi") for name in ["L1L2L3Res", "Total"])
pt, eta = column("Jet_pt"), column("Jet_eta")
raw = pt * (1 - column("Jet_rawFactor"))
nominal = raw * jec(column("Jet_area"), eta, raw, column("fixedGridRhoFastjetAll"))
for name, sign in [("", 0), (".jes_up", 1), (".jes_down", -1)]:
    shifted = pt * (nominal * (1 + sign * jes(eta, nominal)) / pt)
    expected = ak.flatten(ak.sort(shifted[shifted > 30], ascending=False)).to_list()
    assert [float(row["pt"]) for row in csv.DictReader(open(f"jets{name}.csv"))] == expected, name
    check(f"plots{name}.json", "jet_pt", expected, None, 30, 150)
"#;
    job.python(NEEDS, &format!("{PACKAGE}{script}"));
}

/// A job that writes the value of `call` in its one event.
fn calling(call: &str) -> Scratch {
    let job = Scratch::new(&format!(
        "source.type = 'Empty'
        process.events = 1
        outputs.out = {{ type = 'Csv', file = 'out.csv', products = ['weight'] }}
        [modules.weight]
        type = 'Define'
        corrections.sf.file = 'my sf.json'
        columns.value = \"{call}\""
    ));
    job.write("my sf.json", MUON_SF);
    job
}

/// One event, whose rows have the scale factors 0.98, 0.93 and none.
fn on_three_rows(keys: &str) -> Scratch {
    let keys = keys.replace("SF", "corrections.sf.file = 'sf.json'");
    let job = Scratch::new(&format!("source = {{ type = 'Csv', files = ['in.csv'] }}\n{keys}"));
    job.write("in.csv", "event,x,y,weight\n1,0.5,0,20\n1,1.5,0,30\n1,3,0,40\n");
    job.write("sf.json", MUON_SF);
    job
}

#[test]
fn pairs_matches_and_cuts_call_corrections() {
    let job = on_three_rows(
        r#"paths = { low = ["low"], high = ["high"] }
        outputs.out = { type = "Csv", file = "out.csv", products = ["found"] }
        [modules]
        all = { type = "Define", src = "source", columns = { pt = "weight", eta = "x", phi = "y", mass = "0" } }
        inner = { type = "Select", src = "all", where = "eta < 2.4" }
        pair = { type = "Combine", SF, src = { a = "inner", b = "inner" }, columns.sf = "sf(a.eta, a.pt, 'nominal') * sf(b.eta, b.pt, 'systup')" }
        matched = { type = "Match", SF, src = "all", to = "inner", within = 9, where = "sf(b.eta, b.pt, 'nominal') < 0.95" }
        clean = { type = "Clean", SF, src = "all", against = ["inner"], within = 1.1, where = "sf(b.eta, b.pt, 'nominal') > 0.95" }
        low = { type = "Cut", SF, src = "inner", where = "sf(eta, pt, 'nominal') < 0.95", max_rows = 1, min_rows = 1 }
        high = { type = "Cut", SF, when = "all(sf(inner.eta, inner.pt, 'nominal') > 0.95)" }
        [modules.found]
        type = "Define"
        columns = { sf = "sum(pair.sf)", index = "sum(matched.match_index)", pt = "sum(clean.pt)", low = "1 * paths.low", high = "1 * paths.high" }"#,
    );
    job.succeeds("run job.toml");
    assert_eq!(job.numbers("out.csv"), [[1.0, 1.0, 1.0, 0.98 * 0.97, 3.0, 40.0, 1.0, 0.0]]);
}

#[test]
fn a_category_guards_the_later_ones() {
    let job = on_three_rows(
        r#"[outputs.h]
        type = "Histogram"
        file = "h.json"
        SF
        [outputs.h.histograms.a]
        src = "source"
        weight = "weight"
        axes = [{ categories = { outside = "x >= 2.4", good = "sf(x, weight, 'nominal') > 0.95", none = "x < 1" } }]"#,
    );
    job.succeeds("run job.toml");
    assert_eq!(job.json("h.json")["a"]["storage"]["values"], json!([40.0, 20.0, 0.0, 30.0]));
}

#[test]
fn a_wrong_call_shows_the_inputs_or_the_keys() {
    let inputs = "\n  1. abseta (number): Probe\\u{1b} abseta\n";
    for (call, words) in [
        ("sf(1, 30)", ["`sf` takes 3 arguments, and this call has 2", inputs, "^^^^^^^^^"]),
        ("sf(1, 30, 0)", ["argument 3 must be text in quotes", "3. scale_factors (text)", "^^"]),
        ("sf('a', 30, 'nominal')", ["argument 1 must be a number", inputs, "job.toml:7"]),
        ("sf(1, 30, 'up')", ["my sf.json", "no key `up`; it has `nominal`, `systup`", "^^"]),
    ] {
        calling(call).fails("check job.toml", 2, &words);
    }
    let outside = ["NUM_TightID_DEN_TrackerMuons", "`pt` is 14.5, outside its bins from 15"];
    calling("sf(1, 14.5, 'nominal')").fails("run job.toml", 1, &outside);
    calling("event > 1 ? sf(1, 14.5, 'nominal') : 1").succeeds("run job.toml");
}

#[test]
fn a_wrong_file_or_name_is_refused_at_its_key() {
    let job = calling("sf(1, 30, 'nominal')");
    let set = "check job.toml --set modules.weight.corrections";
    job.fails(&format!("{set}.sf.file=absent"), 2, &["corrections.sf.file", "cannot open"]);
    job.fails(&format!("{set}.sf.file=job.toml"), 2, &["job.toml: not JSON", "line 1"]);
    job.fails(&format!("{set}.sf.name=Tight"), 2, &["no correction `Tight`, only `NUM_"]);
    job.write("my sf.json", MUON_SF.replace("1.2", "2.5"));
    job.fails("check job.toml", 2, &["my sf.json", "must rise", "data.edges[0][2] (line 6"]);
}

#[test]
fn a_file_as_windows_saves_it_is_read_and_never_replaced() {
    let job = calling("sf(2, 30, 'systup')");
    let text = format!("\u{feff}{}", MUON_SF.replace('\n', "\r\n"));
    job.write("my sf.json", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    job.succeeds("run job.toml");
    assert_eq!(job.numbers("out.csv"), [[1.0, 1.0, 1.0, 0.97]]);
    let mut replace = job.command("run job.toml --force");
    failed(
        &replace.args(["--set", "outputs.out.file=my sf.json"]).output().unwrap(),
        2,
        &["my sf.json"],
    );
}

#[test]
fn inspect_lists_the_inputs() {
    let job = calling("1");
    let listed = job.command("inspect").arg("my sf.json").output().unwrap().stdout;
    let listed = String::from_utf8(listed).unwrap();
    let expected = r"my sf.json

NUM_TightID_DEN_TrackerMuons
  1. abseta (number): Probe\u{1b} abseta
  2. pt (number)
  3. scale_factors (text)
";
    assert_eq!(listed, expected);
}
