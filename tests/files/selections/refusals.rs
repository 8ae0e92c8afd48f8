//! Mistakes that are found at load.

use super::job;
use crate::scratch::Scratch;

#[test]
fn a_mistake_has_a_caret_in_the_users_line() {
    let shown = |line: &str, marks: &str| format!("  | {line}\n  | {marks}\n");
    let select = "[modules.it]\ntype = 'Select'\nsrc = 'ones'\n";
    let one_line = job(&format!("{select}where = \"pt > 20 && abs(etta) < 2\""));
    let caret = shown("where = \"pt > 20 && abs(etta) < 2\"", "                        ^^^^");
    let words = ["module `it`", "`where`", "did you mean `eta`?", "job.toml:10:25", &caret];
    one_line.fails("check job.toml", 2, &words);

    let lines = job(&format!("{select}where = '''\n  pt > 20\n  && twos[0].ptt > 1'''"));
    let words = ["job.toml:12:14", &shown("  && twos[0].ptt > 1'''", "             ^^^")];
    lines.fails("check job.toml", 2, &words);
    lines.write("job.toml", lines.text("job.toml").replace('\n', "\r\n"));
    lines.fails("check job.toml", 2, &words);

    let escaped = job(&format!("{select}where = \"\\u0070t > \\u001bx\""));
    escaped.fails("check job.toml", 2, &["job.toml:10:1", &shown("pt >  x", "     ^")]);
    let set = "check job.toml --set modules.it.where=pt>ptt";
    let place = format!("?\n --> --set modules.it.where=pt>ptt\n{}", shown("pt>ptt", "   ^^^"));
    one_line.fails(set, 2, &[&place]);
}

#[test]
fn wrong_keys_are_refused_with_their_names() {
    for (keys, message) in [
        ("'Select', src = 'ones', where = 'pt'", "expected a condition"),
        ("'Select', src = 'ones', where = 'count(it) > 0'", "`it` is unknown"),
        ("'Select', src = 'ones', where = 'count(twoss) > 0'", "did you mean `twos`?"),
        ("'Select', src = 'ones', sort = {}", "`ascending` or `descending`"),
        ("'Select', src = 'ones', sort = 'pt'", "descending"),
        ("'Select', src = 'ones', first = 0", "`first` must be 1 or more"),
        ("'Define', columns = { a = 'b', b = '1' }", "`columns.a` is wrong"),
        (
            "'Join', src = ['ones', 'twos']",
            "`prefixes` must be set so that only one column is called `x`",
        ),
        ("'Join', src = ['ones', 'twos'], prefixes = ['a']", "an entry for each"),
        ("'Concat', src = []", "`src` must name a table"),
        ("'Concat', src = ['ones'], name = 'pt'", "`name` must be set"),
        ("'Combine', src = { a = 'ones' }", "two or three members, not 1"),
        ("'Combine', src = { a = 'ones', 'b c' = 'ones' }", "must name its members"),
        ("'Combine', src = { a = 'source', b = 'ones' }, best = 'mass'", "is no four-vector"),
        ("'Combine', src = { a = 'ones', b = 'twos' }, where = 'index() > 2'", "has no position"),
        (
            "'Combine', src = { a = 'ones', b = 'twos' }, columns.i = 'index(this)'",
            "has no position",
        ),
        ("'Match', src = 'ones', to = 'source', within = 1", "`to` has no ΔR"),
        ("'Clean', src = 'ones', against = ['twos'], within = nan", "`within` must be above 0"),
        ("'Cut', where = 'pt > 1'", "give `src` too"),
        ("'Cut'", "`src` or `when`"),
    ] {
        job(&format!("it = {{ type = {keys} }}")).fails("check job.toml", 2, &[message]);
    }
}

#[test]
fn a_mass_with_capitals_is_not_lost_silently() {
    let job = job("heavy = { type = 'Define', src = 'ones', columns.Mass = 5 }
        all = { type = 'Concat', src = ['heavy', 'twos'] }
        it = { type = 'Define', columns.m = 'mass(sum(all))' }");
    job.fails("check job.toml", 2, &["has no mass", "column `Mass` is left out"]);
}

#[test]
fn a_column_that_is_left_out_is_never_taken_for_zero() {
    let job = job("heavy = { type = 'Define', src = 'ones', columns.mass = 5 }
        all = { type = 'Concat', src = ['heavy', 'twos'] }
        some = { type = 'Select', src = 'all' }
        it = { type = 'Combine', src = { a = 'some', b = 'some' }, best = 'mass' }");
    job.fails("check job.toml", 2, &["`mass` is left out", "`twos` has no such column"]);
}

#[test]
fn modules_that_name_each_other_are_a_cycle() {
    let job = job("a = { type = 'Select', src = 'ones', where = 'count(it) > 0' }
        it = { type = 'Select', src = 'twos', where = 'count(a) > 0' }");
    job.fails("check job.toml", 2, &["cycle", "a -> it"]);
}

#[test]
fn a_module_hides_the_sources_table_from_all_but_itself() {
    let job = Scratch::bundled("adl.toml");
    job.write(
        "job.toml",
        "source = { type = 'Root', files = ['data/toy-nanoaod.root'] }
        outputs.out = { type = 'Csv', file = 'out.csv', products = ['it'] }
        [modules]
        Jet = { type = 'Select', src = 'source:Jet', where = 'Jet_pt > 50 && count(Jet) > 0' }
        it = { type = 'Define', columns = { n = 'nJet', hard = 'count(`source:Jet`.pt > 50)' } }",
    );
    assert_eq!(super::written(&job, "n"), super::written(&job, "hard"));
    job.fails("check job.toml --set modules.it.columns.n=Jet.pt", 2, &["is a list"]);
}
