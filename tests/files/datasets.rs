//! Wildcards, lists and `[input]`, for each source of files.

use std::fs;
use std::ops::RangeInclusive;

use serde_json::json;

use crate::scratch::{Scratch, failed};

/// Each event's id and its random number go to o.csv, and their histogram to h.json.
const JOB: &str = "source = { type = 'Csv', files = 'in/*.csv' }
modules.dice.type = 'Random'
outputs.o = { type = 'Csv', file = 'o.csv', products = 'dice' }
[outputs.h]
type = 'Histogram'
file = 'h.json'
histograms.dice = { src = 'dice', axes = [{ column = 'value', bins = 4, range = [0, 1] }] }";

const FORMATS: [(&str, &str); 3] = [("Csv", "csv"), ("HepMC", "hepmc"), ("Parquet", "parquet")];
/// The events of in/a to in/e.
#[expect(clippy::reversed_empty_ranges, reason = "one file has no events")]
const FILES: [RangeInclusive<u64>; 5] = [101..=110, 111..=113, 1..=0, 114..=125, 126..=130];

/// Event 101 and the next four are in block 1 of run 7, and so on. HepMC has no runs or blocks.
fn dataset() -> Scratch {
    let job = Scratch::new(JOB);
    fs::create_dir(job.path("in")).unwrap();
    job.write(
        "copy.toml",
        "outputs.o = { type = 'Parquet', products = 'source' }\nsource.type = 'Csv'",
    );
    for (events, name) in FILES.into_iter().zip('a'..) {
        let rows = events.clone().map(|it| format!("7,{},{it},0,0,1\n", (it - 96) / 5));
        let rows: String = rows.collect();
        job.write(&format!("in/{name}.csv"), format!("run,lumi,event,x,y,weight\n{rows}"));
        let text: String = events.map(|it| format!("E {it} 0 1\nP 1 0 22 3 4 0 5 0 1\n")).collect();
        let [start, end] = ["START", "END"].map(|it| format!("HepMC::Asciiv3-{it}_EVENT_LISTING"));
        job.write(&format!("in/{name}.hepmc"), format!("{start}\n{text}{end}\n"));
        job.succeeds(&format!(
            "run copy.toml --set source.files=in/{name}.csv --set outputs.o.file=in/{name}.parquet"
        ));
    }
    job
}

/// Each format's options.
fn sources() -> [String; 3] {
    FORMATS.map(|(kind, ending)| format!(" --set source={{type='{kind}',files='in/*.{ending}'}}"))
}

/// The job's log.
#[track_caller]
fn run(job: &Scratch, options: &str) -> String {
    let output = job.command(&format!("run job.toml --force --summary s.json{options}")).output();
    let output = output.unwrap();
    failed(&output, 0, &[]);
    String::from_utf8(output.stderr).unwrap()
}

#[track_caller]
fn events(job: &Scratch, options: &str) -> Vec<u64> {
    run(job, options);
    job.numbers("o.csv").iter().map(|row| row[2] as u64).collect()
}

fn span(events: RangeInclusive<u64>) -> Vec<u64> {
    events.collect()
}

/// Runs all shards, and checks that their merged files are the single job's. Gives each one's events.
#[track_caller]
fn shards(job: &Scratch, options: &str, count: u32) -> Vec<Vec<u64>> {
    run(job, options);
    let mut events = Vec::new();
    for index in 0..count {
        run(job, &format!("{options} --set input.split=ranges --shard {index}/{count}"));
        let part = job.text(&format!("o.{index}-of-{count}.csv"));
        let rows = part.lines().skip(1).filter(|line| !line.starts_with('#'));
        events.push(rows.map(|row| row.split(',').nth(3).unwrap().parse().unwrap()).collect());
    }
    for (name, ending) in [("o", "csv"), ("h", "json"), ("s", "json")] {
        let parts: String =
            (0..count).map(|it| format!(" {name}.{it}-of-{count}.{ending}")).collect();
        job.succeeds(&format!("merge --force --out merged-{name}.{ending}{parts}"));
    }
    assert_eq!(job.text("merged-o.csv"), job.text("o.csv"), "{options}");
    let bins = |name| job.json(name)["dice"]["storage"].clone();
    assert!(bins("h.json").is_object());
    assert_eq!(bins("merged-h.json"), bins("h.json"), "{options}");
    for key in ["events", "skipped_files"] {
        assert_eq!(job.json("merged-s.json")[key], job.json("s.json")[key], "{options}");
    }
    events
}

#[test]
fn wildcards_are_sorted_and_pass_over_hidden_files_and_folders() {
    let job = dataset();
    fs::create_dir(job.path("in/folder.csv")).unwrap();
    job.write("in/._a.csv", "not a table");
    for source in sources() {
        assert_eq!(events(&job, &source), span(101..=130));
    }
    assert_eq!(
        events(&job, " --set source.files=['**/[b-c].csv','in/a.cs?']")[..4],
        [111, 112, 113, 101]
    );
    assert!(
        run(&job, " --set source.files=['in/*.csv','in/b.csv']").contains("in the input twice")
    );
    job.fails("run job.toml --set source.files=in/*.cvs", 2, &["no file matches in/*.cvs"]);
    job.fails("run job.toml --set source.files=root://host//a.csv", 2, &["is a URL"]);
    job.fails(
        "run job.toml --force --set outputs.o.file=in/b.csv",
        2,
        &["is an input of `source`"],
    );
}

#[test]
fn a_name_that_exists_is_not_expanded_and_neither_is_the_folder_of_the_configuration() {
    let job = dataset();
    for name in ["in/[a].csv", "@b.csv"] {
        fs::copy(job.path("in/b.csv"), job.path(name)).unwrap();
        assert_eq!(events(&job, &format!(" --set source.files={name}")), span(111..=113));
    }
    fs::create_dir_all(job.path("[x]*/in")).unwrap();
    fs::copy(job.path("in/e.csv"), job.path("[x]*/in/e.csv")).unwrap();
    job.write("[x]*/job.toml", JOB);
    job.succeeds("run [x]*/job.toml");
    assert_eq!(job.numbers("[x]*/o.csv").len(), 5);
}

#[test]
fn a_list_names_files_from_its_own_folder_however_it_is_saved() {
    let job = dataset();
    fs::rename(job.path("in/e.csv"), job.path("in/e #1.csv")).unwrap();
    let list = "# the last first\n  e #1.csv \n\n\"b.csv\"\n[cd].csv";
    let utf16: Vec<u8> =
        format!("\u{feff}{list}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}\r\n", list.replace('\n', "\r\n"));
    for saved in [list.into(), windows.into(), list.replace('\n', "\r").into(), utf16] {
        job.write("in/list.txt", saved);
        let expected = [span(126..=130), span(111..=125)].concat();
        assert_eq!(events(&job, " --set source.files=@in/list.txt"), expected);
    }
    let listed = "run job.toml --force --set source.files=@in/list.txt";
    job.fails(&format!("{listed} --set outputs.o.file=in/list.txt"), 2, &["is an input"]);
    job.write("in/list.txt", "a.csv\nz*.csv\n");
    job.fails(listed, 2, &["in/list.txt:2: no file matches in/z*.csv"]);
    job.write("in/list.txt", "# nothing\n");
    job.fails(listed, 2, &["in/list.txt names no file"]);
    job.fails("run job.toml --set source.files=@in/a.parquet", 2, &["is not a text file"]);
    job.fails("run job.toml --set source.files=@lost.txt", 2, &["cannot read lost.txt"]);
}

#[test]
fn skipped_events_leave_the_others_their_numbers_and_their_random_numbers() {
    let job = dataset();
    for source in sources() {
        for (options, first) in [("", 101), (" --set input.renumber=true", 1)] {
            run(&job, &format!("{source}{options}"));
            let all = job.numbers("o.csv");
            let options = format!("{source}{options} --set input.skip=12 -n 5");
            assert_eq!(events(&job, &options), span(first + 12..=first + 16));
            assert_eq!(job.numbers("o.csv"), all[12..17]);
        }
        assert!(run(&job, &format!("{source} --set input.skip=31")).contains("all 30 events"));
    }
}

#[test]
fn only_and_the_mask_choose_events_before_they_are_counted() {
    let job = dataset();
    job.write(
        "mask.json",
        "\u{feff}{\"7\": [[6, 9], [2, 2]], \"8\": [[1, 9]],\r\n \"7\": [[2, 3], [7, 8]]}",
    );
    let (mask, only) =
        (" --set input.lumi_mask=mask.json", " --set input.only=[7:6:128,7:1:103,7:1:9]");
    let [csv, _, parquet] = sources();
    for source in [csv, parquet] {
        assert_eq!(
            events(&job, &format!("{source}{mask}")),
            [span(106..=115), span(126..=130)].concat()
        );
        assert_eq!(
            events(&job, &format!("{source}{mask} -n 3 --set input.skip=8")),
            span(109..=111)
        );
        assert_eq!(events(&job, &format!("{source}{mask}{only}")), [128]);
        assert_eq!(events(&job, &format!("{source}{only}")), [103, 128]);
        assert!(
            run(&job, &format!("{source}{only}")).contains("does not have 7:1:9 of `input.only`")
        );
    }
    assert_eq!(events(&job, &format!("{only} --set source.replay=true -n 3")), [1, 2, 3]);
    assert!(
        run(&job, &format!("{mask} --set source.first_run=3")).contains("no event is in a block")
    );
}

#[test]
fn a_filter_on_an_endless_source_ends() {
    let job = Scratch::new(JOB);
    let empty = " --set source={type='Empty',events_per_lumi=1000}";
    job.write("mask.json", r#"{"1": [[3, 3]]}"#);
    assert_eq!(
        events(&job, &format!("{empty} --set input.lumi_mask=mask.json -n 9000")),
        span(2001..=3000)
    );
    assert_eq!(events(&job, &format!("{empty} --set input.only=1:5:4321")), [4321]);
    // It is stopped, and not taken for stuck, while it passes over events.
    let far = " --set input.skip=1e15 --duration 0.3 --set process.timeout=100ms";
    assert_eq!(events(&job, &format!("{empty} --set source.events_per_lumi=1e15{far}")), [0; 0]);
}

#[test]
fn a_bad_mask_or_event_is_refused_with_its_place() {
    let job = dataset();
    for (mask, problem) in [
        ("{\"7\": [[1, 2],\n [5, 4]]}", "[5, 4] of run 7 is backwards at line 2"),
        ("{\"7\": [1, 2]}", "line 1 column 8"),
        ("{\"run\": []}", "line 1"),
        ("{\"7\": [[1, 2]]} {}", "trailing characters"),
        ("", "EOF"),
    ] {
        job.write("mask.json", mask);
        job.fails(
            "run job.toml --set input.lumi_mask=mask.json",
            2,
            &["mask.json is no mask", problem],
        );
    }
    for only in ["1:2", "[1:2:3,1:2:x]", "[]", "1:2:-3"] {
        job.fails(&format!("run job.toml --set input.only={only}"), 2, &["\"run:lumi:event\""]);
    }
}

#[test]
fn ranges_are_stretches_whose_merged_parts_are_the_single_job() {
    let job = dataset();
    job.write("mask.json", r#"{"1": [[1, 1]], "7": [[2, 5]]}"#);
    for source in sources() {
        for (options, count) in [
            ("", 3),
            ("", 7),
            (" --set input.renumber=true --set source.events_per_lumi=4", 3),
            (" --set input.skip=11", 2),
            (" --set input.skip=2 -n 15 --warmup 4", 2),
            (" --set input.lumi_mask=mask.json", 2),
        ] {
            let parts = shards(&job, &format!("{source}{options}"), count);
            assert!(parts.concat().is_sorted() && !parts[1].is_empty(), "{options}: {parts:?}");
        }
        // Which events these are is known only to one who reads from the start.
        let parts = shards(&job, &format!("{source} --set input.lumi_mask=mask.json -n 4"), 2);
        assert_eq!([parts[0].len(), parts[1].len()], [2, 2]);
    }
    assert_eq!(shards(&job, " --set source={type='Empty'} -n 5", 2), [span(1..=2), span(3..=5)]);
}

#[test]
fn a_range_reads_nothing_of_other_files_but_their_headers() {
    let job = dataset();
    // Each is damaged past its header, and keeps its length.
    job.write("in/a.csv", job.text("in/a.csv").replace(",110,", ",106,"));
    job.write(
        "in/a.hepmc",
        job.text("in/a.hepmc").replace("HepMC::Asciiv3-END", "\0epMC::Asciiv3-END"),
    );
    let mut parquet = job.bytes("in/a.parquet");
    parquet[20] ^= 1;
    job.write("in/a.parquet", parquet);
    for (source, (_, ending)) in sources().iter().zip(FORMATS) {
        let ranged = format!("run job.toml --force{source} --set input.split=ranges --shard");
        job.fails(&format!("{ranged} 0/2"), 1, &[&format!("in/a.{ending}")]);
        job.succeeds(&format!("{ranged} 1/2"));
    }
}

#[test]
fn bad_files_are_skipped_listed_and_the_same_for_shards() {
    let job = dataset();
    let mut parquet = job.bytes("in/d.parquet");
    parquet[20] ^= 1;
    job.write("in/d.parquet", parquet);
    job.write("in/d.csv", job.text("in/d.csv").replace(",118,", ",116,"));
    job.write("in/d.hepmc", job.text("in/d.hepmc").split("E 118").next().unwrap());
    for (source, (_, ending)) in sources().iter().zip(FORMATS) {
        job.write(&format!("in/b.{ending}"), b"\0\x01 lost");
        job.fails(&format!("run job.toml --force{source}"), 2, &[&format!("in/b.{ending}")]);
        let files = format!(" --set source.files=['in/*.{ending}','lost']");
        let options = format!("{source}{files} --set input.bad_files=skip");
        assert!(run(&job, &options).contains("skipping a bad file"));
        let found = shards(&job, &options, 3).concat();
        assert!(found.starts_with(&span(101..=110)) && found.ends_with(&span(126..=130)));
        assert!(found[10..found.len() - 5].iter().all(|it| (114..=117).contains(it)), "{found:?}");
        let skipped = job.json("s.json")["skipped_files"].clone();
        let brief = skipped.as_array().unwrap().iter().map(|it| json!([it["file"], it["in_part"]]));
        let [b, d] = ["b", "d"].map(|name| format!("in/{name}.{ending}"));
        assert_eq!(
            Vec::from_iter(brief),
            [json!([b, false]), json!(["lost", false]), json!([d, true])]
        );
    }
    let skipping = "run job.toml --force --set input.bad_files=skip --set source.files";
    job.fails(&format!("{skipping}=[in/b.csv,lost]"), 2, &["every file is bad", "in/b.csv"]);
}

#[test]
fn parts_of_other_files_masks_or_splits_are_not_merged() {
    let job = dataset();
    job.write("mask.json", r#"{"7": [[1, 9]]}"#);
    let refuses = |first: &str, change: &dyn Fn(), second: &str| {
        run(&job, &format!("{first} --shard 0/2"));
        change();
        run(&job, &format!("{second} --shard 1/2"));
        for name in ["o.N-of-2.csv", "h.N-of-2.json", "s.N-of-2.json"] {
            let parts = ["0", "1"].map(|index| name.replace('N', index)).join(" ");
            job.fails(&format!("merge --out all {parts}"), 2, &["come from different inputs"]);
        }
    };
    let (mask, ranges) = (" --set input.lumi_mask=mask.json", " --set input.split=ranges");
    refuses("", &|| (), ranges);
    refuses(mask, &|| job.write("mask.json", r#"{"7": [[2, 9]]}"#), mask);
    refuses(ranges, &|| job.write("in/c.csv", job.text("in/a.csv")), ranges);
    refuses("", &|| fs::remove_file(job.path("in/c.csv")).unwrap(), "");
}

#[test]
fn a_shard_does_not_read_the_merged_file_of_its_own_output() {
    let job = dataset();
    let line = "run job.toml --shard 0/2 --set outputs.o.file=in/e.csv";
    job.fails(line, 2, &["is a part of in/e.csv, which is an input"]);
    job.succeeds(&line.replace("in/e.csv", "e.csv"));
}

#[test]
fn a_range_may_skip_past_an_empty_last_file() {
    let job = dataset();
    let options = " --set source={type='Parquet',files='in/[a-c].parquet'} --set input.skip=99";
    assert_eq!(shards(&job, options, 2), [[0; 0]; 2]);
    job.succeeds(&format!("run job.toml{options} --set input.split=ranges --shard 0/3 --resume"));
}
