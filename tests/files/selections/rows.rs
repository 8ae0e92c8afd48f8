//! The types that take rows one by one.

use super::{job, made, written};

#[test]
fn select_filters_sorts_and_truncates_each_event() {
    let select = |keys: &str| made(&format!("type = 'Select', src = 'objects', {keys}"), "event,x");
    assert_eq!(select("where = 'pt >= 30'"), "1,0 1,0.25 1,2 3,0");
    assert_eq!(select("where = false"), "");
    assert_eq!(select("first = 2"), "1,0 1,0.25 2,1 3,0 3,0");
    // The two rows with a pt of 30 keep their order either way.
    assert_eq!(select("where = 'pt > 20', sort.descending = 'pt'"), "1,0.25 1,0 1,2 3,0");
    assert_eq!(select("where = 'pt > 20', sort.ascending = 'pt'"), "1,0 1,2 1,0.25 3,0");
    assert_eq!(select("where = 'layer == 1', sort.descending = 'pt', first = 1"), "1,0 2,1");
    for (order, rest) in [("ascending", "1,0.25 1,2"), ("descending", "1,2 1,0.25")] {
        let keys = format!("where = 'event == 1 && pt > 10', sort.{order} = 'x * x / x'");
        assert_eq!(select(&keys), format!("{rest} 1,0"), "NaN comes last");
    }
}

#[test]
fn a_selections_columns_are_there_for_its_condition_and_for_aggregates() {
    let columns = "row = 'index()', w = '2 * pt', share = 'w / sum(objects.w)'";
    let keys = format!("type = 'Select', src = 'objects', columns = {{ {columns} }}");
    let all = "row,w,share";
    assert_eq!(made(&format!("{keys}, where = 'event == 1 && x == 2 && y > 0'"), all), "2,60,0.25");
    assert_eq!(made(&format!("{keys}, where = 'share == 1'"), all), "0,10,1");
}

#[test]
fn a_selections_condition_guards_its_columns() {
    // This fails in an event with several `twos`.
    let job = job("it = { type = 'Select', src = 'ones', where = 'count(twos) < 2', \
        columns = { other = 'default(twos.pt, 0)', sum = 'pt + other' } }");
    assert_eq!(written(&job, "event,sum"), "2,5");
    job.fails("run job.toml --force --set modules.it.where=true", 1, &["`columns.other`"]);
}

#[test]
fn defined_columns_follow_their_order_and_keep_plain_types() {
    let columns =
        "old = 'pt', before = 'this.px', pt = '2 * pt', after = 'this.px', hard = 'pt > 50'";
    let keys = format!("type = 'Define', src = 'twos', columns = {{ {columns} }}");
    let found = made(&keys, "old,before,pt,after,hard");
    assert!(found.starts_with("50,50,100,100,1 10,"), "{found}");

    let columns = "n = 'count(twos)', ht = 'sum(twos.pt)', mean = 'ht / n', id = 'event', one = 1";
    let keys = format!("type = 'Define', columns = {{ {columns} }}");
    assert_eq!(made(&keys, "n,ht,mean,id,one"), "2,60,30,1,1 0,0,NaN,2,1 2,60,30,3,1");

    let job = job("it = { type = 'Define', columns.id = 'event' }");
    job.write("in.csv", "event,x,y,weight\n9007199254740993,0,0,1\n");
    assert_eq!(written(&job, "id"), "9007199254740993");
}

#[test]
fn join_needs_equal_lengths() {
    let keys = "type = 'Join', src = ['ones', 'twos'], prefixes = ['', 'other_']";
    let job = job(&format!("it = {{ {keys} }}"));
    job.fails("run job.toml -t 1 -s 1", 1, &["event 2", "`ones` has 1 rows, but `twos` has 0"]);
    job.write("job.toml", format!("process.on_error = 'skip'\n{}", job.text("job.toml")));
    assert_eq!(written(&job, "event,pt,other_pt"), "1,30,50 1,30,10");
}

#[test]
fn concat_has_the_common_columns_in_a_type_that_holds_them() {
    let job = job("a = { type = 'Define', src = 'twos', columns = { n = 'layer', own = 1 } }
        b = { type = 'Define', src = 'ones', columns.n = 'x + 0.5' }
        it = { type = 'Concat', src = ['a', 'b'] }");
    let expected = "1,2,0,0 1,2,0,1 1,0.5,1,0 1,2.5,1,1 2,1.5,1,0 3,2,0,0 3,2,0,1";
    assert_eq!(written(&job, "event,n,origin,origin_index"), expected);
    assert!(!job.text("out.csv").contains("own"));

    let rounds = "--set modules.a.columns.n=event";
    job.write("in.csv", "event,x,y,weight,layer\n9007199254740993,0,0,1,2\n");
    job.fails(&format!("run job.toml --force {rounds}"), 1, &["`n`", "9007199254740993"]);
}

#[test]
fn cut_takes_expressions_beside_its_ranges() {
    let passing = |keys: &str| {
        let job = job(&format!(
            "cut = {{ type = 'Cut', {keys} }}\nit = {{ type = 'Define', columns.one = 1 }}"
        ));
        let config = job.text("job.toml").replace("products =", "select = ['p'], products =");
        job.write("job.toml", format!("paths.p = ['cut']\n{config}"));
        written(&job, "event")
    };
    for (keys, events) in [
        ("when = 'count(ones) > 0 && twos.pt[0] > 40'", "1"),
        ("src = 'ones', when = 'sum(pt) < 10'", "2 3"),
        ("src = 'objects', where = 'pt > 20'", "1 3"),
        ("src = 'objects', where = 'pt > 20', max_rows = 1", "2 3"),
        ("src = 'objects', where = 'pt > 20', sum = { column = 'pt', max = 40 }", "2 3"),
        ("src = 'objects', where = 'pt > 20', when = 'count(ones) == 0'", "3"),
        ("src = 'objects', where = [{ column = 'pt', min = 40 }], when = 'event > 1'", "3"),
    ] {
        assert_eq!(passing(keys), events, "{keys}");
    }
}

#[test]
fn a_variations_clone_names_the_clones_tables() {
    let job = job("it = { type = 'Define', columns.ht = 'sum(twos.pt)' }
        [variations.up]
        'modules.objects.columns.pt' = '2 * weight'");
    assert_eq!(written(&job, "ht"), "60 0 60");
    assert_eq!(Vec::from_iter(job.numbers("out.up.csv").iter().map(|it| it[3])), [120., 0., 120.]);
}
