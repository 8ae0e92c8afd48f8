//! Combine, Match and Clean.

use super::{job, made, written};
use crate::scratch::Scratch;

#[test]
fn rows_of_one_table_come_once_and_those_of_two_in_every_way() {
    let combine = |keys: &str, columns| made(&format!("type = 'Combine', {keys}"), columns);
    let (pairs, triples) = ("event,a_index,b_index", "a_index,b_index,c_index");
    let same = "src = { a = 'objects', b = 'objects' }";
    assert_eq!(combine(same, pairs), "1,0,1 1,0,2 1,0,3 1,1,2 1,1,3 1,2,3 3,0,1");
    assert_eq!(combine("src = { b = 'ones', a = 'twos' }", pairs), "1,0,0 1,1,0 1,0,1 1,1,1");
    assert_eq!(combine("src = { a = 'ones', b = 'ones:' }", pairs), "1,0,1", "one table");
    let three = "src = { a = 'objects', b = 'objects', c = 'objects' }";
    assert_eq!(combine(three, triples), "0,1,2 0,1,3 0,2,3 1,2,3");
    assert_eq!(combine("src = { a = 'ones', b = 'twos', c = 'ones' }", triples), "0,0,1 0,1,1");

    let best = |keys: &str| combine(&format!("{same}, {keys}"), pairs);
    assert_eq!(best("columns.s = 'a.pt + b.pt', best = '-s'"), "1,0,1 3,0,1", "the first wins");
    assert_eq!(best("columns.s = 'a.pt + b.pt', where = 's < 60', best = '-s'"), "1,0,3");
    assert_eq!(best("best = 'b.x / a.x'"), "1,2,3 3,0,1", "NaN loses, unless it is alone");
}

#[test]
fn a_combination_is_a_four_vector() {
    let job = job("pairs = { type = 'Combine', src = { a = 'ones', b = 'ones' } }
        twice = { type = 'Combine', src = { p = 'pairs', t = 'twos' } }
        once = { type = 'Combine', src = { a = 'ones', b = 'ones', t = 'twos' } }
        both = { type = 'Join', src = ['once', 'twice'], prefixes = ['', 'again_'] }
        it = { type = 'Select', src = 'both', where = '''mass > 10 && abs(mass - again_mass) < 1e-9
            && abs(pt - again_pt) + abs(eta - again_eta) + abs(phi - again_phi) < 1e-9''' }");
    assert_eq!(written(&job, "t_index"), "0 1");
}

#[test]
fn a_combination_has_a_whole_charge_if_its_members_do() {
    let charges = |column: &str| {
        let job = job(&format!(
            "charged = {{ type = 'Define', src = 'twos', columns.{column} }}
            pairs = {{ type = 'Combine', src = {{ a = 'charged', b = 'charged' }} }}
            it = {{ type = 'Combine', src = {{ p = 'pairs', c = 'charged' }}, best = 'charge' }}"
        ));
        job.succeeds("run job.toml");
        let text = job.text("out.csv");
        let at = text.split(',').position(|name| name == "charge").unwrap();
        Vec::from_iter(text.lines().skip(1).map(|it| it.split(',').nth(at).unwrap())).join(" ")
    };
    assert_eq!(charges("charge = 'layer'"), "6 6");
    assert_eq!(charges("Charge = 'layer'"), "6 6");
    assert_eq!(charges("charge = 'layer / -8'"), "-0.75 -0.75");
}

/// 90 rows have 117,480 triples, which is several chunks.
#[test]
fn a_large_event_gives_what_plain_loops_do_up_to_the_limit() {
    let weights = Vec::from_iter((0..90).map(|row| row * 37 % 101));
    let (mut triples, rows) = (Vec::new(), weights.len());
    for a in 0..rows {
        for b in a + 1..rows {
            triples
                .extend((b + 1..rows).map(|c| (weights[a] + weights[b] * weights[c], [a, b, c])));
        }
    }
    let text = |[a, b, c]: [usize; 3]| format!("{a},{b},{c}");
    let run = |keys: &str| {
        let job = job(&format!(
            "it = {{ type = 'Combine', src = {{ a = 'source', b = 'source', c = 'source' }}, \
             columns.s = 'a.weight + b.weight * c.weight', {keys} }}"
        ));
        let lines = weights.iter().map(|weight| format!("0,0,{weight}\n"));
        job.write("in.csv", format!("x,y,weight\n{}", String::from_iter(lines)));
        job
    };
    let columns = "a_index,b_index,c_index";
    let kept = Vec::from_iter(triples.iter().filter(|it| it.0 % 97 == 5).map(|it| text(it.1)));
    assert_eq!(written(&run("where = 's % 97 == 5'"), columns), kept.join(" "));
    for goal in [2000, 9950] {
        let best = triples.iter().min_by_key(|it| i32::abs_diff(it.0, goal)).unwrap();
        let keys = format!("best = 'abs(s - {goal})', max_combinations = 117480");
        assert_eq!(written(&run(&keys), columns), text(best.1));
    }
    let words = ["90 × 90 × 90 rows make 117480 combinations", "117479", "`max_combinations`"];
    run("max_combinations = 117479").fails("run job.toml", 1, &words);
}

#[test]
fn match_finds_the_nearest_within_the_cone() {
    let matches = |keys: &str| {
        made(&format!("type = 'Match', src = 'ones', to = 'twos', {keys}"), "match_index")
    };
    // The second pair is close across φ = ±π.
    assert_eq!(matches("within = 0.4"), "0 1 -1");
    assert_eq!(matches("within = 0.25"), "-1 -1 -1");
    assert_eq!(matches("within = inf, where = 'b.pt > a.pt'"), "0 0 -1");
    assert_eq!(matches("within = inf, where = 'b.pt < a.pt'"), "1 1 -1");
    assert_eq!(matches("within = inf, where = 'b.pt < a.pt', unique = true"), "-1 1 -1");
    let own = "type = 'Match', src = 'twos', to = 'twos', within = 1, name = 'near'";
    assert_eq!(made(own, "near_index,near_dr"), "-1,inf -1,inf 1,0.5 0,0.5");
}

#[test]
fn clean_drops_the_rows_that_any_other_table_is_close_to() {
    let clean = |keys: &str| made(&format!("type = 'Clean', src = 'twos', {keys}"), "event,pt");
    assert_eq!(clean("against = 'ones', within = 0.26"), "1,10 3,20 3,40");
    assert_eq!(clean("against = ['ones', 'twos'], within = 0.6"), "");
    assert_eq!(clean("against = ['ones', 'twos'], within = 0.6, where = 'b.pt > pt'"), "1,50 3,40");
}

/// Behind a filter, the events of a call are some of those that were read together.
#[test]
fn many_events_in_one_call_give_what_single_ones_do() {
    let job = Scratch::bundled("adl.toml");
    let mut config = "source = { type = 'Root', files = ['data/toy-nanoaod.root'] }
        [paths]
        p = ['some', 'others', 'jets', 'leptons', 'matched', 'lone', 'triples', 'joined', 'sums', 'last']
        met = ['met']
        odd = ['!even']
        [modules]
        some = { type = 'Cut', src = 'source:Jet', where = 'pt > 20', when = 'event % 3 != 0' }
        jets = { type = 'Select', src = 'source:Jet', columns.f = 'pt / sum(Jet.pt)', where = 'f > 0.1', sort.ascending = 'eta', first = 4 }
        leptons = { type = 'Concat', src = ['source:Muon', 'source:Electron'] }
        matched = { type = 'Match', src = 'source:Jet', to = 'leptons', within = 3, unique = true }
        lone = { type = 'Clean', src = 'source:Jet', against = ['leptons', 'jets'], within = 1 }
        triples = { type = 'Combine', src = { a = 'source:Jet', b = 'leptons', c = 'source:Jet' }, where = 'mass > 90' }
        joined = { type = 'Join', src = ['source:Jet', 'matched'], prefixes = ['', 'm_'] }
        sums = { type = 'Define', columns = { n = 'count(triples)', s = 'n + sum(lone.pt)' } }
        met = { type = 'Cut', when = 'MET.pt > 20' }
        even = { type = 'Prescale', every = 2 }
        others = { type = 'Paths', when = 'm* or not odd' }
        last = { type = 'Prescale', every = 2, independent = true }
        [outputs.plots]
        type = 'Histogram'
        file = 'plots.json'
        select = ['p']\n"
        .to_owned();
    for (src, value) in [
        ("jets", "f * (index() + 1)"),
        ("leptons", "pt + origin + origin_index"),
        ("lone", "pt"),
        ("triples", "mass + a_index + b_index * c_index"),
        ("joined", "pt + m_match_index + min(m_match_dr, 9)"),
        ("sums", "s"),
    ] {
        config += &format!(
            "histograms.{src} = {{ src = '{src}', weight = 'event * ({value})', \
             axes = [{{ value = 'index()', bins = 3, range = [0, 3] }}] }}\n"
        );
    }
    job.write("job.toml", &config);
    job.succeeds("run job.toml -t 2");
    let many = job.json("plots.json");
    job.succeeds("run job.toml --force --set modules.some.concurrency=1");
    for (name, single) in job.json("plots.json").as_object().unwrap() {
        assert!(single["storage"]["values"][1].as_f64() > Some(0.0), "{name}");
        assert_eq!(single["storage"], many[name]["storage"], "{name}");
    }
}
