mod oracle;
mod weights;

use std::fs;

use crate::scratch::Scratch;
use crate::support;

fn sample() -> Vec<u8> {
    fs::read(support::root().join("configs/data/ttbar.hepmc3.zst")).unwrap()
}

#[test]
fn every_case_gives_fastjets_jets() {
    let Some(shared) = support::shared() else { return };
    let job = Scratch::bundled("jets.toml");
    std::os::unix::fs::symlink(shared.join("data/hepmc"), job.path("hepmc")).unwrap();
    let cases = job.text("hepmc/cases.csv");
    assert!(cases.lines().count() > 7);
    for case in cases.lines().skip(1) {
        let [input, algorithm, r, min_pt, expected] = case.split(',').collect::<Vec<_>>()[..]
        else {
            panic!("{case}")
        };
        job.succeeds(&format!(
            "run job.toml -t 2 -s 5 --force --set source.files=['hepmc/{input}'] \
             --set modules.jets.algorithm={algorithm} --set modules.jets.r={r} \
             --set modules.jets.min_pt={min_pt}"
        ));
        let (found, expected) =
            (job.numbers("jets.csv"), job.numbers(&format!("hepmc/{expected}")));
        assert_eq!(found.len(), expected.len(), "{case}");
        for (found, expected) in found.iter().zip(&expected) {
            // A light jet's mass is a small difference of large numbers.
            let tolerances = [0.0, 1e-8 * expected[1], 1e-8, 1e-8, 1e-5 * expected[1]];
            let near = |at: usize| (found[2 + at] - expected[at]).abs() <= tolerances[at];
            assert!((0..5).all(near), "{case}: {found:?} is not {expected:?}");
        }
    }
}

#[test]
fn compression_is_told_by_content_and_replay_gives_the_same_jets() {
    let job = Scratch::bundled("jets.toml");
    job.succeeds("run job.toml");
    let (text, jets) = (job.text("jets.csv"), job.numbers("jets.csv"));
    assert!(text.starts_with("run,lumi,event,pt,rapidity,phi,mass\n1,1,1,"));
    job.write("plain.gz", zstd::decode_all(&sample()[..]).unwrap());
    job.succeeds("run job.toml --force --set source.files=['plain.gz']");
    assert_eq!(job.text("jets.csv"), text);
    job.succeeds("run job.toml --force --set source.replay=true -n 40");
    let replayed = job.numbers("jets.csv");
    assert!(replayed.iter().map(|row| row[3]).eq(jets.iter().chain(&jets).map(|row| row[3])));
}

#[test]
fn a_damaged_file_is_an_error_and_leaves_no_output() {
    let (packed, job) = (sample(), Scratch::bundled("jets.toml"));
    let plain = String::from_utf8(zstd::decode_all(&packed[..]).unwrap()).unwrap();
    let between_events = plain.find("\nE 3 ").unwrap() + 1;
    let line = format!("in:{}:", plain[..between_events].lines().count() + 1);
    let mut flipped = packed.clone();
    flipped[packed.len() / 2] ^= 4;
    for (bytes, words) in [
        (&plain.as_bytes()[..between_events], &[&*line, "truncated"][..]),
        (&packed[..packed.len() / 2], &["in:", "truncated"]),
        (&packed[..packed.len() - 1], &["in:", "truncated"]),
        (&flipped, &["in:"]),
        (plain.replacen("1.8016683e+01", "1.80x", 1).as_bytes(), &["in:8:", "px is `1.80x`"]),
    ] {
        job.write("in", bytes);
        job.fails("run job.toml --set source.files=['in']", 1, words);
        assert_eq!(job.names(), ["data", "in", "job.toml"]);
    }
}

#[test]
fn a_later_file_that_is_no_hepmc_is_refused_at_load() {
    let job = Scratch::bundled("jets.toml");
    for (bytes, cause) in [
        (&b"<LesHouchesEvents>\n"[..], "in:1: expected a HepMC listing"),
        (b"", "in:1: the file ends before its listing starts"),
        (b"root\0\0\0\0", "in is a ROOT file"),
        (&sample()[..100], "in:1: the file is truncated"),
    ] {
        job.write("in", bytes);
        for command in ["check", "run"] {
            let files = "--set source.files=['data/ttbar.hepmc3.zst','in']";
            job.fails(&format!("{command} job.toml {files}"), 2, &[cause]);
        }
    }
}

#[test]
fn under_skip_a_bad_line_fails_its_event_alone() {
    let job = Scratch::bundled("jets.toml");
    job.succeeds("run job.toml");
    let jets = job.numbers("jets.csv");
    let plain = String::from_utf8(zstd::decode_all(&sample()[..]).unwrap()).unwrap();
    for (victim, letter, new) in
        [(1, "E", "E x"), (2, "U", "U KEV"), (7, "E", "?"), (20, "P", "P x")]
    {
        let event = plain.find(&format!("\nE {victim} ")).unwrap();
        let at = event + plain[event..].find(&format!("\n{letter} ")).unwrap() + 1;
        job.write("in", [&plain[..at], new, &plain[at + 1..]].concat());
        for replay in [false, true] {
            job.succeeds(&format!(
                "run job.toml -n 20 --force --summary s.json --set source.files=['in'] \
                 --set process.on_error=skip --set source.replay={replay}"
            ));
            let events = &job.json("s.json")["events"];
            assert_eq!((&events["completed"], &events["failed"]), (&19.into(), &1.into()), "{new}");
            let others = jets.iter().filter(|row| row[2] != f64::from(victim));
            assert!(others.eq(&job.numbers("jets.csv")), "{new}");
        }
    }
}

#[test]
fn a_listing_may_lack_its_end_line_if_compressed_or_on_request_but_no_more() {
    let job = Scratch::bundled("jets.toml");
    job.succeeds("run job.toml");
    let (jets, run) = (job.text("jets.csv"), "run job.toml --force --set source.files=['in']");
    let plain = String::from_utf8(zstd::decode_all(&sample()[..]).unwrap()).unwrap();
    let unfinished = &plain[..plain.rfind("HepMC::").unwrap()];
    job.write("in", unfinished);
    job.fails(run, 1, &["truncated", "accept_unfinished"]);
    job.succeeds(&format!("{run} --set source.accept_unfinished=true"));
    assert_eq!(job.text("jets.csv"), jets);
    job.write("in", zstd::encode_all(unfinished.as_bytes(), 1).unwrap());
    job.succeeds(run);
    assert_eq!(job.text("jets.csv"), jets);
    for end in [unfinished.len() - 1, unfinished.rfind("P ").unwrap()] {
        job.write("in", zstd::encode_all(&unfinished.as_bytes()[..end], 1).unwrap());
        job.fails(&format!("{run} --set process.on_error=skip"), 1, &["ends inside event 20"]);
    }
}

#[test]
fn memory_does_not_grow_with_the_input() {
    let job = Scratch::new(
        "source.type = 'HepMC'
        outputs.out = { type = 'Csv', file = '/dev/null', products = ['source:weights'] }",
    );
    let peak = |copies: usize| {
        job.write("in", sample().repeat(copies));
        job.succeeds("run job.toml -t 2 --set source.files=['in'] --summary summary.json");
        let summary = job.json("summary.json");
        assert_eq!(summary["events"]["completed"], 20 * copies);
        summary["peak_host_bytes"].as_u64().unwrap()
    };
    // The longer input has 60 MB more text, and 16 MB more particles. Both are longer than what is
    // decompressed ahead.
    let (short, long) = (peak(15), peak(90));
    assert!(short > 0 && long < short + (6 << 20), "{short} bytes, then {long}");
}
