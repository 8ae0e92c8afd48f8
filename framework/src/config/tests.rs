use std::fs;
use std::time::Duration;

use serde_json::json;

use super::*;
use crate::backend::{Backend, Completion, FenceMode, Operation, Submit};
use crate::error::ErrorKind;

const EMPTY: &str = "[source]\ntype = 'Empty'\n";

fn with(assignments: &[&str]) -> Result<Description> {
    let mut config = Config::parse(EMPTY)?;
    assignments.iter().try_for_each(|assignment| config.set_text(assignment).map(drop))?;
    config.describe()
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("accepted; expected {parts:?}") };
    assert_eq!(error.kind(), ErrorKind::Config);
    assert!(
        parts.iter().all(|part| error.to_string().contains(part)),
        "expected {parts:?} in: {error}"
    );
}

#[test]
fn every_setting_reaches_the_description() {
    let text = r#"
        process = { threads = 3, events = 1e6, warmup = 0x10, duration = "1s 499ms1000 us", settle = 0.25, seed = 7, on_error = "skip", timeout = "2min", shard = "1/3", force = true }
        source = { type = "Csv", files = ["a", "b"], replay = true, first_run = 5, events_per_lumi = 1_000 }
        paths.p = ["a", "!b", "-c"]
        modules.z = { type = "Z", concurrency = 2, cut = { low = 1.5 } }
        modules.a.type = "A"
        outputs.a = { type = "Csv", select = "p", file = "x" }
        [device]
        backend = "sim"
        submit = "graph"
        batch = 8
        batch_wait = "50us"
        completion = "poll"
        fence = "blocking"
        devices = [1, 0]
        memory_limit = "8 GiB"
        sim.fail = "copy""#;
    let Description { process: p, device: d, source, input, modules, paths, outputs, .. } =
        Config::parse(text).unwrap().describe().unwrap();
    assert_eq!((p.threads, p.streams, p.events, p.warmup, p.seed), (3, 48, Some(1_000_000), 16, 7));
    assert_eq!(
        [p.duration.unwrap(), p.settle, p.timeout],
        [1500, 250, 120_000].map(Duration::from_millis)
    );
    assert_eq!((p.skip_errors, p.shard, p.force, p.timing), (true, Some((1, 3)), true, false));
    assert_eq!((d.backend, d.submit, d.batch), (Some(Backend::Sim), Submit::Graph, Some(8)));
    assert_eq!(
        (d.completion, d.fence, d.batch_wait.as_micros()),
        (Completion::Poll, FenceMode::Blocking, 50)
    );
    assert_eq!((d.devices, d.memory_limit), (Some(vec![1, 0]), Some(8 << 30)));
    assert_eq!((d.sim.seed, d.sim.fail), (7, Some((Operation::Copy, 1))));
    assert_eq!((input.replay, input.first_run, input.events_per_lumi), (true, Some(5), Some(1000)));
    let keys = |spec: &ModuleSpec| spec.keys.iter().map(|key| key.0.clone()).collect::<Vec<_>>();
    assert_eq!(keys(&source), ["files", "files.0", "files.1"]);
    assert_eq!((&*modules[0].label.text, modules[0].concurrency), ("z", Some(2)));
    assert_eq!(keys(&modules[0]), ["cut", "cut.low"]);
    let paths = paths.unwrap();
    let entries: Vec<_> =
        paths[0].entries.iter().map(|(label, how)| (&*label.text, *how)).collect();
    assert_eq!(
        entries,
        [("a", Decision::Follow), ("b", Decision::Invert), ("c", Decision::Ignore)]
    );
    assert_eq!(outputs[0].select.as_ref().unwrap()[0].text, "p");
    assert_eq!(keys(&outputs[0].module), ["file"]);
}

#[test]
fn overrides_take_toml_or_bare_words() {
    for (text, value) in [
        ("3", json!(3)),
        (" 2.5 ", json!(2.5)),
        ("'3'", json!("3")),
        ("out/a=b.csv", json!("out/a=b.csv")),
        ("2024-01-02", json!("2024-01-02")),
        ("[a.csv, 2]", json!(["a.csv", 2])),
        ("['a,b']", json!(["a,b"])),
        ("{ x = true }", json!({"x": true})),
        ("", json!("")),
    ] {
        let resolved = with(&[&format!("source.\"a.b\".c={text}")]).unwrap().resolved;
        assert_eq!(resolved["source"]["a.b"]["c"], value);
    }
    let mut config = Config::new();
    config.set("source", std::collections::BTreeMap::from([("type", "Empty")])).unwrap();
    assert_eq!(config.describe().unwrap().source.type_name.text, "Empty");
}

#[test]
fn a_time_can_be_written_as_a_program_prints_it() {
    for (text, nanoseconds) in [
        ("0.6000000000000001s", 600_000_000),
        ("0.3333333333333333 min", 20_000_000_000),
        ("1e-05s", 10_000),
        ("1.5E3 µs", 1_500_000),
        ("0.1h 0.30000000000000004s", 360_300_000_000),
        ("1minute30s", 90_000_000_000),
        ("1 000 ms", 1_000_000_000),
        ("3650days", 315_360_000_000_000_000),
    ] {
        assert_eq!(keys::parse_time(text), Some(Duration::from_nanos(nanoseconds)), "{text}");
    }
    for text in ["", "s", "-1s", "1s -1ms", "1m s", "1,5s", "1.2.3s", "nans", "1e400s", "1h 30"] {
        assert_eq!(keys::parse_time(text), None, "{text}");
    }
}

#[test]
fn bad_values_are_refused_with_their_origin() {
    for (assignment, message) in [
        ("process.thread=2", "did you mean `threads`?"),
        ("threads=2", "did you mean `process.threads`?"),
        ("module.a.type=A", "did you mean `modules`?"),
        ("process.threads=0", "from 1 to 1024, not 0"),
        ("process.streams=1000000", "from 1 to 16384"),
        ("process.events=-2", "0 or more"),
        ("process.events=1.5", "whole number"),
        ("process.timeout=0s", "above zero"),
        ("process.duration=1e300", "ten years"),
        ("process.duration=5M", "5min"),
        ("process.shard=3/3", "N - 1"),
        ("process=3", "must be a table"),
        ("device.backend=gpu", "`auto`, `cuda`"),
        ("device.devices=[0,0]", "different"),
        ("device.memory_limit=lots", "8 GiB"),
        ("device.sim.fail_at=2", "needs"),
        ("device.sim.sed=2", "`device.sim.sed`"),
        ("source.type.x=1", "not a table"),
        ("source.files=[\"a", "not valid TOML"),
        ("source..x=1", "not a dotted key"),
        ("source.first_run=5000000000", "4294967295"),
        ("modules.a.src=b", "has no `type`"),
        ("modules.a.Type=A", "did you mean `type`?"),
        ("modules.a:b.type=A", "holds `:`"),
        ("modules.paths.type=A", "reserved"),
        ("paths.p=['!-a']", "at most one"),
        ("paths.p=[1]", "list of strings"),
        ("include=a", "only in a file"),
        ("process.threads", "KEY=VALUE"),
    ] {
        assert_refused(with(&[assignment]), &[message, &format!("--set {assignment}")]);
    }
    assert_refused(with(&["modules.a.type=A", "conditions.a.type=A"]), &["both"]);
    assert_refused(Config::new().describe(), &["no `[source]`"]);
}

#[test]
fn errors_in_a_text_have_a_line_and_a_hint() {
    let deep = format!("x = {}", "[".repeat(90));
    for (line, message) in [
        ("x = “a”", "curly quotes"),
        ("x = 3,5", "decimal point"),
        (r#"x = "C:\Users\me""#, "single quotes"),
        ("x = 99999999999999999999", "too large"),
        ("type = 'Twice'", "duplicate"),
        ("[Process]", "did you mean `process`?"),
        (&deep, "brackets may nest 80 deep"),
    ] {
        let described =
            Config::parse(&format!("{EMPTY}{line}\n")).and_then(|config| config.describe());
        assert_refused(described, &[message, "<configuration>:3:"]);
    }
}

#[test]
fn files_as_people_save_them_mean_the_same() {
    let clean = "# caf\u{e9}'s\n[source]\ntype = \"Empty\"\nname = '''\n\u{e9}\u{a0}\n#'''\nq = \"\\\"\u{a0}\"\n";
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let marked = format!("\u{feff}{clean}").replace('\n', "\r\n");
    let forms: [Vec<u8>; 8] = [
        marked.clone().into(),
        clean.replace('\n', "\r").into(),
        clean.replace(" = ", "\u{a0}=\u{a0}").into(),
        format!("{clean}\u{1a}").into(),
        clean.chars().map(|c| c as u8).collect(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(clean, u16::to_le_bytes),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    let expected = json!({"source": {"type": "Empty", "name": "\u{e9}\u{a0}\n#", "q": "\"\u{a0}"}});
    for bytes in forms {
        fs::write(&file, bytes).unwrap();
        assert_eq!(Config::load(&file).unwrap().describe().unwrap().resolved, expected);
    }
    fs::write(&file, b"PAR1\0\0\x15").unwrap();
    assert_refused(Config::load(&file), &["not a text file"]);
    fs::File::create(&file).unwrap().set_len(65 << 20).unwrap();
    assert_refused(Config::load(&file), &["at most 64 MiB"]);
}

#[test]
fn includes_lie_under_the_file_and_keep_their_own_folder() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let load = |name: &str| Config::load(folder.path().join(name));
    fs::create_dir(folder.path().join("sub")).unwrap();
    write("sub/base.toml", "source = { type = 'Csv', files = ['a'], n = 1 }\nprocess.seed = 2");
    write("seed.toml", "process.seed = 3");
    write("main.toml", "include = ['sub/base.toml', 'seed.toml']\nsource.n = 2");
    let Description { source, process, .. } = load("main.toml").unwrap().describe().unwrap();
    assert_eq!((source.params["n"].as_integer(), process.seed), (Some(2), 3));
    assert_eq!(source.strings[0].place.directory(), folder.path().join("sub"));

    write("seed.toml", "include = 'sub/../main.toml'");
    assert_refused(load("main.toml"), &["cycle", "main.toml -> ", "seed.toml:1:11"]);
    write("seed.toml", "\ninclude = ['gone.toml']");
    assert_refused(load("main.toml"), &["cannot read", "gone.toml", "seed.toml:2:12"]);
    (0..40).for_each(|i| write(&format!("{i}"), &format!("include = ['{0}', '{0}']", i + 1)));
    write("40", "");
    assert_refused(load("0"), &["more than 32 deep"]);
    assert_refused(load("10"), &["more than 1000 files"]);
}

#[test]
fn ten_thousand_modules_keep_their_order() {
    let modules: String = (0..10_000).map(|i| format!("[modules.m{i}]\ntype = 'Busy'\n")).collect();
    let modules = Config::parse(&format!("{EMPTY}{modules}")).unwrap().describe().unwrap().modules;
    assert!(
        modules
            .iter()
            .map(|module| module.label.text.clone())
            .eq((0..10_000).map(|i| format!("m{i}")))
    );
}

#[test]
fn a_string_that_ends_in_a_quote_leaves_later_strings_as_they_are() {
    let text = format!("{EMPTY}a = '''it's''''\nb =\u{a0}'\u{a0}'");
    let resolved = Config::parse(&text).unwrap().describe().unwrap().resolved;
    assert_eq!(resolved["source"], json!({"type": "Empty", "a": "it's'", "b": "\u{a0}"}));
}

/// `levels` inline tables, each under a key of `parts` parts.
fn nested(levels: usize, parts: usize) -> String {
    let open = format!("{{{}=", vec!["a"; parts].join("."));
    format!("{}1{}", open.repeat(levels), "}".repeat(levels))
}

#[test]
fn values_nest_a_hundred_deep_by_whatever_means() {
    let in_file = |line: String| Config::parse(&format!("{EMPTY}{line}"))?.describe();
    let in_lists = |levels, inner| format!("{}{inner}{}", "[".repeat(levels), "]".repeat(levels));
    let too_deep = ["nested more than 100 deep"];
    // `source.x` is two deep.
    for (value, is_allowed) in [
        (nested(49, 2), true),
        (nested(33, 3), false),
        (in_lists(48, nested(1, 50)), true),
        (in_lists(49, nested(1, 50)), false),
        (nested(79, 79), false),
        (nested(79, 79).replace('}', ""), false),
        (nested(100_000, 1), false),
        (in_lists(100_000, String::new()), false),
    ] {
        for result in [in_file(format!("x = {value}")), with(&[&format!("source.x={value}")])] {
            if is_allowed { drop(result.unwrap()) } else { assert_refused(result, &too_deep) }
        }
    }
    let key = |parts| format!("source{}", ".a".repeat(parts));
    assert_refused(in_file(format!("[{}]\nx = {}", key(60), nested(1, 60))), &too_deep);
    let lists_of_tables: String = (1..79).map(|parts| format!("[[{}]]\n", key(parts))).collect();
    assert_refused(in_file(lists_of_tables), &too_deep);
    assert_refused(in_file(format!("{} = 1", key(100_000))), &["80 parts"]);
    with(&[&format!("{}=1", key(99))]).unwrap();
    assert_refused(with(&[&format!("{}=1", key(100_000))]), &too_deep);
    assert_refused(with(&[&format!("{}={}", key(60), nested(1, 60))]), &too_deep);
}

#[test]
fn dots_and_brackets_that_nest_nothing_are_not_counted() {
    let (marks, floats) = ("[{.".repeat(200), "[0.5], 0.5, ".repeat(200));
    let dotted: String = (0..200).map(|i| format!("[source.t{i}]\na.b.c = 0.5\n")).collect();
    let text = format!("{EMPTY}'{marks}' = \"{marks}\" # {marks}\nx = [{floats}]\n{dotted}");
    Config::parse(&text).unwrap().describe().unwrap();
    let unclosed = format!("{EMPTY}x = [1\n{dotted}");
    assert_refused(Config::parse(&unclosed), &["invalid TOML"]);
}

#[test]
fn a_short_text_cannot_claim_much_memory() {
    let name = "n".repeat(65_535);
    with(&[&format!("source.{name}=1")]).unwrap();
    assert_refused(with(&[&format!("source.{name}n=1")]), &["65536 bytes", "limit is 65535"]);
    assert_refused(with(&[&format!("source.{name}=[{}]", "0,".repeat(5000))]), &["256 MiB"]);

    let origin = Arc::new(Origin { text: "x = [1, 2]\n".into(), ..Origin::default() });
    limits::check_text(&origin, &mut 4_999_992).unwrap();
    assert_refused(limits::check_text(&origin, &mut 4_999_993), &["at most 5000000"]);

    let modules: String = (0..2000).map(|i| format!("modules.m{i}.type = 'Random'\n")).collect();
    let mut config = Config::parse(&format!("{modules}{EMPTY}")).unwrap();
    config.set_text("process.streams=10000").unwrap().describe().unwrap();
    let refused = config.set_text("process.streams=10001").unwrap().describe();
    assert_refused(refused, &["10000 or less", "--set process.streams=10001"]);
}
