//! Jobs that differ only in the order of some keys.

use super::job;

/// Whether the job has another fingerprint once the two `entries` in it have changed places.
fn order_counts(config: &str, [first, second]: [&str; 2]) -> bool {
    let fingerprint = |entries: String| {
        let job = job(&config.replace("ENTRIES", &entries));
        job.succeeds("run job.toml --summary s.json");
        job.json("s.json")["fingerprint"].clone()
    };
    fingerprint(format!("{first}, {second}")) != fingerprint(format!("{second}, {first}"))
}

#[test]
fn the_order_of_keys_counts_just_where_it_changes_results() {
    let (columns, members) = (["x = 'y'", "y = 'x'"], ["a = 'ones'", "b = 'ones'"]);
    for (config, entries) in [
        ("it = { type = 'Define', src = 'ones', columns = { ENTRIES } }", columns),
        ("it = { type = 'Select', src = 'ones', columns = { ENTRIES } }", columns),
        ("it = { type = 'Combine', src = { ENTRIES } }", members),
        (
            "base = { type = 'Combine', src = { a = 'ones', b = 'twos' } }
            it = { like = 'base', columns = { ENTRIES } }",
            ["pt = 'eta'", "eta = 'pt'"],
        ),
        (
            "it = { type = 'Select', src = 'ones' }
            [variations]
            other.modules.it.columns = { ENTRIES }",
            columns,
        ),
    ] {
        assert!(order_counts(config, entries), "{config}");
    }
    assert!(!order_counts("it = { type = 'Select', ENTRIES }", ["src = 'ones'", "first = 1"]));

    let plots = |histograms: &str| {
        format!(
            "it = {{ type = 'Select', src = 'ones' }}
            [outputs.plots]
            type = 'Histogram'
            file = 'plots.json'
            histograms = {{ {histograms} }}"
        )
    };
    let categories = plots("h = { src = 'it', axes = [{ categories = { ENTRIES } }] }");
    assert!(order_counts(&categories, ["hard = 'pt > 20'", "central = 'eta < 1'"]));
    let axes = "{ src = 'it', axes = [{ categories = { a = 'x > 1', b = 'y > 1' } }] }";
    let histograms = [format!("one = {axes}"), format!("categories = {axes}")];
    assert!(!order_counts(&plots("ENTRIES"), [&histograms[0], &histograms[1]]));
}
