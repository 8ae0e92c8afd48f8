//! Only the columns that are consumed at the end of a chain are read, computed or downloaded.

use super::written;
use crate::scratch::Scratch;

/// Whoever reads `Jet_bad` fails, since it has nulls.
const FILE: &str = r#"
import pyarrow as pa, pyarrow.parquet as pq
pq.write_table(pa.table({
    "Jet_bad": [[None, 1.0], [None]], "Jet_pt": [[40.0, 10.0], [50.0]],
    "Jet_eta": [[0.0, 0.1], [1.0]], "Jet_phi": [[0.0, 0.0], [2.0]],
}), "in.parquet")
"#;

#[test]
fn the_source_reads_a_column_only_if_the_end_of_a_chain_needs_it() {
    let job = Scratch::new(
        "source = { type = 'Parquet', files = ['in.parquet'] }
        outputs.out = { type = 'Csv', file = 'out.csv', products = ['it'] }
        paths.p = ['it']
        variations.up = { 'modules.a.where' = 'pt > 45' }
        [modules]
        a = { type = 'Select', src = 'source:Jet', where = 'pt > 5', columns.worse = '2 * bad' }
        b = { type = 'Concat', src = ['a', 'a'] }
        c = { type = 'Match', src = 'b', to = 'a', within = 1 }
        d = { type = 'Clean', src = 'c', against = ['a'], within = 1, where = false }
        e = { type = 'Join', src = ['d', 'b'], prefixes = ['', 'b_'] }
        f = { type = 'Combine', src = { x = 'e', y = 'e' }, columns = { s = 'x.pt + y.b_pt', w = 'x.worse' } }
        unused = { type = 'Cut', src = 'e', where = 'bad > 0' }
        it = { type = 'Define', columns.most = 'max(f.s)' }",
    );
    if !job.python("pyarrow", FILE) {
        return;
    }
    assert_eq!(written(&job, "most"), "80 100");
    assert!(job.text("out.up.csv").ends_with(",2,100.0\n"));
    for reads_it in [
        "modules.it.columns.most=max(f.w)",
        "paths.q=['unused']",
        "outputs.out.products=['d']",
        "variations.up.'modules.a.where'=bad>0",
    ] {
        job.fails(&format!("run job.toml --force --set {reads_it}"), 1, &["Jet_bad"]);
    }
}

#[test]
fn only_the_needed_columns_leave_the_device_and_return_to_it() {
    let job = Scratch::new(
        "source = { type = 'ToyHits', showers = 0, noise = 1000 }
        process.events = 2
        outputs.out = { type = 'Csv', file = 'out.csv', products = ['it'] }
        [modules]
        hits = { type = 'ZeroSuppress', src = 'source', threshold = 0 }
        some = { type = 'Select', src = 'hits', where = 'x > 0', columns.extra = 'y * y' }
        again = { type = 'ZeroSuppress', src = 'some', threshold = 0 }
        it = { type = 'Define', columns.n = 'count(some)' }",
    );
    let run = |settings: &str| {
        job.succeeds(&format!("run job.toml --force --backend sim --summary s.json {settings}"));
        (job.text("out.csv"), job.json("s.json")["device"]["downloaded_bytes"].as_u64().unwrap())
    };
    let (counts, few) = run("--set paths.p=['it']");
    let (same, more) = run("--set modules.it.columns.n=count(again)");
    assert_eq!(counts, same);
    assert!(few > 0 && more > 3 * few, "{few} and {more} bytes");
}
