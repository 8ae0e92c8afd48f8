use serde_json::json;

use crate::scratch::Scratch;

const SOURCE: &str = "source = { type = 'Csv', files = ['in.csv'] }\n";
const HITS: &str = "event,x,y,weight\n1,-3,0,10\n1,1,1,20\n2,2,0,30\n3,0,0,5\n3,0,1,5\n3,4,1,5\n";

fn with_hits(rest: &str) -> Scratch {
    let job = Scratch::new(&format!("{SOURCE}{rest}"));
    job.write("in.csv", HITS);
    job
}

fn cut(keys: &str) -> Scratch {
    with_hits(&format!(
        "modules.cut = {{ type = 'Cut', src = 'source', {keys} }}
        paths.main = ['cut']
        outputs.out = {{ type = 'Csv', file = 'out.csv', products = ['source'], select = ['main'] }}"
    ))
}

#[test]
fn cuts_pass_the_events_that_they_describe() {
    for (keys, expected) in [
        ("where = [{ column = 'weight', min = 20 }]", &[1.0, 2.0][..]),
        ("where = [{ column = 'x', abs = true, min = 3 }]", &[1.0, 3.0]),
        ("where = [{ column = 'x', max = 0 }, { column = 'y', min = 1 }]", &[3.0]),
        ("min_rows = 2", &[1.0, 3.0]),
        ("where = [{ column = 'y', min = 1 }], max_rows = 0", &[2.0]),
        ("sum = { column = 'weight', min = 30 }", &[1.0, 2.0]),
        ("where = [{ column = 'y', min = 1 }], sum = { column = 'weight', max = 10 }", &[2.0, 3.0]),
    ] {
        let job = cut(keys);
        job.succeeds("run job.toml");
        let mut events: Vec<f64> = job.numbers("out.csv").iter().map(|row| row[2]).collect();
        events.dedup();
        assert_eq!(events, expected, "{keys}");
    }
}

#[test]
fn mistakes_are_refused_at_load_with_their_place() {
    for (keys, cause) in [
        ("where = [{ column = 'wieght', min = 1 }]", "did you mean `weight`?"),
        ("where = [{ column = 'x', min = 2, max = 1 }]", "`min` <= `max`"),
        ("where = [{ column = 'x', min = nan }]", "`min` <= `max`"),
        ("where = [{ column = 'x', mni = 2 }]", "did you mean `min`?"),
        ("min_rows = 2, max_rows = 1", "nothing can pass"),
    ] {
        cut(keys).fails("check job.toml", 2, &[cause, "job.toml:2:"]);
    }
    for (axis, cause) in [
        ("column = 'x', bins = 0, range = [0, 1]", "1 or more `bins`"),
        ("column = 'x', edges = [0, 2, 1]", "rising `edges`"),
        ("column = 'x', bins = 4000000000, range = [0, 1]", "at most 4194304 bins"),
        ("bins = 1, range = [0, 1]", "one of `column`, `sum` and `count`"),
    ] {
        let job = with_hits(&format!(
            "[outputs.h]\ntype = 'Histogram'\nfile = 'h.json'
            histograms.a = {{ src = 'source', axes = [{{ {axis} }}] }}"
        ));
        job.fails("check job.toml", 2, &[cause, "job.toml:5:"]);
    }
    let jets = with_hits("modules.jets = { type = 'Jets', src = 'source' }");
    jets.fails("check job.toml", 2, &["no column `px`", "job.toml:2:"]);
}

#[test]
fn histograms_hold_what_was_counted() {
    let job = with_hits(
        "[outputs.h]\ntype = 'Histogram'\nfile = 'h.json'\n[outputs.h.histograms]
        x = { src = 'source', axes = [{ column = 'x', bins = 2, range = [0, 4] }] }
        lead = { src = 'source', first = 1, axes = [{ column = 'x', abs = true, edges = [0, 1, 3] }] }
        sum = { src = 'source', axes = [{ sum = 'weight', edges = [15, 30] }] }
        mixed = { src = 'source', axes = [{ count = true, edges = [2, 3] }, { column = 'y', edges = [0, 1] }] }",
    );
    job.succeeds("run job.toml");
    let values = |name: &str| job.json("h.json")[name]["storage"]["values"].clone();
    assert_eq!(values("x"), json!([1, 3, 1, 1]));
    assert_eq!(values("lead"), json!([0, 1, 1, 1]));
    assert_eq!(values("sum"), json!([0, 1, 2]));
    assert_eq!(values("mixed"), json!([[0, 1, 0], [0, 1, 1], [0, 1, 2]]));
}

#[test]
fn uhi_validates_the_histograms_and_hist_would_fill_the_same() {
    let job = Scratch::new(
        "source.type = 'Empty'
        modules = { v.type = 'Random', w.type = 'Random' }
        outputs.all = { type = 'Parquet', file = 'all.parquet', products = ['v', 'w'] }
        [outputs.h]\ntype = 'Histogram'\nfile = 'h.json'\nweight = { src = 'w', column = 'value' }
        [outputs.h.histograms.v]\nsrc = 'v'
        axes = [{ column = 'value', bins = 7, range = [0.1, 0.8], label = 'A \"label\"' },
                { column = 'value', edges = [0.2, 0.3, 0.9] }]",
    );
    job.succeeds("run job.toml -n 500");
    job.succeeds("run job.toml -n 500 --shard 0/2");
    let script = r#"
import json, boost_histogram, hist, numpy as np, pyarrow.parquet as pq, uhi.io.json, uhi.schema
for name in ["h.0-of-2.json", "h.json"]:
    uhi.schema.validate(json.load(open(name)))
stored = json.load(open("h.json"), object_hook=uhi.io.json.object_hook)["v"]
found = hist.Hist(stored)
assert found.axes[0].label == 'A "label"' and found.axes[0].name == "value"
assert boost_histogram.Histogram(stored).sum(flow=True).value > 200
table = pq.read_table("all.parquet")
v, w = (np.concatenate(table[name].to_numpy()) for name in ["v_value", "w_value"])
expected = hist.Hist.new.Reg(7, 0.1, 0.8).Var([0.2, 0.3, 0.9]).Weight().fill(v, v, weight=w)
np.testing.assert_allclose(found.values(flow=True), expected.values(flow=True), rtol=1e-12)
np.testing.assert_allclose(found.variances(flow=True), expected.variances(flow=True), rtol=1e-12)
"#;
    job.python("uhi, fastjsonschema, hist, pyarrow", script);
}
