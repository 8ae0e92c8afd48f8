//! `run`: options, results and exit statuses.

use std::process::Stdio;

use serde_json::json;

use crate::{Folder, JOB, expect};

#[test]
fn a_run_prints_its_figures_and_writes_its_summary() {
    let folder = Folder::with(JOB);
    let printed = folder.run("job.toml -t 2 -s 3 --warmup 4 --timing --summary s.json");
    let has_row = |row: &str| {
        printed
            .out
            .lines()
            .any(|line| line.split_whitespace().collect::<Vec<_>>().join(" ").starts_with(row))
    };
    assert!(
        has_row("half 5 5 0 50%") && has_row("dice 5 ") && has_row("even 10 "),
        "{}",
        printed.out
    );
    assert!(printed.out.lines().last().unwrap().starts_with("Processed 10 events in "));
    let summary = folder.json("s.json");
    assert_eq!([&summary["format"], &summary["threads"], &summary["streams"]], [1, 2, 3]);
    assert_eq!(summary["events"], json!({"read": 10, "completed": 10, "failed": 0}));
    assert_eq!(summary["paths"]["half"], json!({"passed": 5, "failed": 5, "errors": 0}));
}

#[test]
fn options_may_come_first_and_be_those_of_pixeltrack() {
    let folder = Folder::with(JOB);
    for line in [
        "--numberOfThreads 2 --numberOfStreams 3 --maxEvents 7 --warmupEvents 1 job.toml",
        "--numberOfThreads 2 --numberOfStreams 3 --maxEvents 7 --runForMinutes -1 run job.toml",
        "-qt 2 -s3 --maxEvents -1 --runForMinutes 5 --set process.events=7 job.toml",
        "run job.toml -t 1 -t 2 --set process.threads=4 --set process.streams=3 -n 7",
    ] {
        folder.run(&format!("{line} --force --summary s.json"));
        let summary = folder.json("s.json");
        assert_eq!(
            [&summary["threads"], &summary["streams"], &summary["events"]["read"]],
            [2, 3, 7]
        );
    }
}

#[test]
fn bad_usage_exits_with_2_and_names_the_cause() {
    let folder = Folder::with(JOB);
    for (line, message) in [
        ("", "Usage"),
        ("chek job.toml", "'check'"),
        ("gone.toml", "cannot read gone.toml"),
        ("job.toml --threads 0", "--> --threads"),
        ("job.toml --streams 99999999", "16384"),
        ("job.toml --duration soon", "30s"),
        ("job.toml --shard 2/2", "I/N"),
        ("job.toml --maxEvents -5", "--> --maxEvents"),
        ("job.toml --set modules.even.evry=3", "did you mean `every`?"),
        ("job.toml --set source.repaly=true", "did you mean `replay`?"),
        ("job.toml --set outputs.rolls.selct=half", "did you mean `select`?"),
        ("job.toml --summary no/s.json", "no/s.json"),
        ("job.toml --summary job.toml", "--force"),
    ] {
        assert_eq!(folder.fails(2, line, message).out, "");
    }
    assert!(!folder.path("rolls.csv").exists() && folder.read("job.toml") == JOB);
}

#[test]
fn a_failed_run_exits_with_1_and_still_writes_its_summary() {
    let folder = Folder::with(
        "source.type = 'Empty'\nmodules.bad = { type = 'Fail', event = 3, how = 'error' }",
    );
    for how in ["error", "panic", "hang", "device"] {
        let options =
            format!("--set modules.bad.how={how} --set process.timeout=1s --summary {how}.json");
        folder.fails(1, &format!("job.toml -n 5 --backend sim {options}"), "bad");
        assert!(folder.json(&format!("{how}.json"))["error"].as_str().unwrap().contains("bad"));
    }
    let printed = folder.run("job.toml -n 5 --set process.on_error=skip");
    assert!(printed.out.contains("Failed: 1 of 5 events"), "{}", printed.out);
    folder.fails(2, "job.toml --set modules.bad.type=Fial --summary load.json", "`Fail`");
    assert!(folder.json("load.json")["error"].as_str().unwrap().contains("Fial"));
}

#[test]
fn paths_follow_the_file_or_the_working_directory() {
    let folder = Folder::new();
    folder.write("sub/job.toml", JOB);
    folder.run("sub/job.toml");
    folder.run("sub/job.toml --set outputs.rolls.file=here.csv --set outputs.rolls.products=dice");
    assert_eq!(folder.read("sub/rolls.csv"), folder.read("here.csv"));
    folder.fails(2, "sub/job.toml", "--force");
}

#[test]
fn an_output_on_standard_output_sends_the_report_to_the_log() {
    let folder = Folder::with(JOB);
    folder.run("job.toml");
    std::os::unix::fs::symlink("/dev/stdout", folder.path("link")).unwrap();
    for name in ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "link"] {
        let printed = folder.run(&format!("job.toml --set outputs.rolls.file={name}"));
        assert_eq!(printed.out, folder.read("rolls.csv"), "{name}");
        assert!(printed.log.lines().last().unwrap().starts_with("Processed 10 events"));
    }
    for option in ["--summary", "--trace"] {
        let printed = folder.run(&format!("job.toml --force {option} /dev/stdout"));
        assert!(serde_json::from_str::<serde_json::Value>(&printed.out).unwrap().is_object());
    }
    let printed = folder.run("job.toml --set outputs.rolls.file=/dev/stdout --trace /dev/stdout");
    assert!(printed.log.contains("`outputs.rolls` and the trace both write"), "{}", printed.log);
}

#[test]
fn outputs_may_go_to_a_redirected_stream() {
    let folder = Folder::with(JOB);
    folder.run("job.toml");
    for name in ["/dev/stdout", "/dev/fd/1"] {
        folder.write("all", "earlier\n");
        let all = std::fs::File::options().append(true).open(folder.path("all")).unwrap();
        expect(0, folder.command(&format!("job.toml --set outputs.rolls.file={name}")).stdout(all));
        assert_eq!(folder.read("all"), format!("earlier\n{}", folder.read("rolls.csv")));
    }
}

#[test]
fn a_report_that_cannot_be_printed_fails_only_a_job_without_files() {
    let folder = Folder::with(JOB);
    let full = || std::fs::File::options().write(true).open("/dev/full").unwrap();
    let log = expect(0, folder.command("job.toml").stdout(full())).log;
    assert!(
        log.contains("cannot write to standard output") && log.contains("Processed 10"),
        "{log}"
    );
    assert_eq!(folder.read("rolls.csv").lines().count(), 6);
    expect(1, folder.command("job.toml --set outputs={}").stdout(full()));
}

#[test]
fn minus_one_events_are_all_and_zero_minutes_are_a_short_run() {
    let folder = Folder::with("source = { type = 'Csv', files = 'in.csv' }");
    folder.write("in.csv", "event,x,y,weight\n1,0,0,1\n2,0,0,1\n3,0,0,1\n");
    let summary = |options: &str| {
        folder.run(&format!("{options} job.toml --summary s.json"));
        folder.json("s.json")
    };
    let plain = summary("");
    for options in ["-n -1", "--events=-1 --set process.events=1", "--set process.events=-1"] {
        let found = summary(options);
        assert_eq!(found["events"]["completed"], 3, "{options}");
        assert_eq!(found["fingerprint"], plain["fingerprint"]);
    }
    folder.fails(2, "job.toml -n -2", "-1 for no limit");
    let short = summary("--runForMinutes 0 --set source={type='Empty'}");
    assert!(short["events"]["completed"].as_u64() > Some(0));
    assert_eq!([&short["cut_short"], &short["interrupted"]], [true, false]);
}

#[test]
fn a_job_that_misses_its_bound_on_latency_gets_a_warning() {
    let folder =
        Folder::with("source.type = 'Empty'\nmodules.a = { type = 'Sleep', micros = 2000 }");
    let log = |options| folder.run(&format!("job.toml -n 10 {options}")).log;
    for options in ["--set process.max_latency=1ms", "--set process.max_latency=1ms -s 3"] {
        assert!(log(options).contains("above `process.max_latency`"), "{options}");
    }
    assert!(!log("--set process.max_latency=1h").contains("warning"));
}

#[test]
fn an_extension_of_another_format_gets_a_warning() {
    let folder = Folder::with(JOB);
    for (options, warning) in [
        (
            "--set outputs.rolls.file=a.parquet",
            "writes CSV to a.parquet, whose extension is that of Parquet",
        ),
        ("--set outputs.rolls.file=a.csv.GZ", "that of gzip"),
        ("--set outputs.rolls.type=Parquet", "`outputs.rolls` writes Parquet to rolls.csv"),
        ("--summary s.root", "--summary writes JSON"),
        ("--trace t.csv --summary s.json", "the trace writes JSON"),
    ] {
        let log = folder.run(&format!("job.toml --force {options}")).log;
        assert!(log.contains(warning) && log.matches("warning").count() == 1, "{options}: {log}");
    }
    folder.fails(0, "check job.toml --set outputs.rolls.file=a.root", "that of ROOT");
    for name in ["a.CSV", "a.txt", "a"] {
        assert_eq!(folder.run(&format!("job.toml -q --set outputs.rolls.file={name}")).log, "");
    }
    folder.run("job.toml --shard 0/1");
    folder.fails(0, "merge --out m.json rolls.0-of-1.csv", "merge writes CSV to m.json");
}

#[test]
fn a_launcher_chooses_the_shard() {
    let folder = Folder::with(JOB);
    let variables = [("PMI_RANK", "1"), ("PMI_SIZE", "2"), ("MPI_LOCALRANKID", "1")];
    let printed =
        expect(0, folder.command("job.toml --shard auto --summary s.json").envs(variables));
    assert!(printed.out.contains("\nShard: 1/2\nProcessed 5 events"), "{}", printed.out);
    assert_eq!(folder.json("s.1-of-2.json")["shard"], json!([1, 2]));
    assert!(folder.path("rolls.1-of-2.csv").exists() && !folder.path("rolls.csv").exists());
}

#[test]
fn a_slurm_script_without_srun_takes_all_events() {
    let folder = Folder::with(JOB);
    let variables = [("SLURM_PROCID", "0"), ("SLURM_NTASKS", "4"), ("SLURM_LOCALID", "0")];
    let printed = expect(0, folder.command("job.toml --shard auto").envs(variables));
    assert!(printed.log.contains("srun did not start"), "{}", printed.log);
    assert!(printed.out.contains("Shard: 0/1\nProcessed 10 events"), "{}", printed.out);
}

#[test]
fn closed_pipes_are_no_error() {
    let folder = Folder::with(JOB);
    for line in ["job.toml", "modules", "schema", "completions bash", "graph job.toml", "--help"] {
        let closed = || Stdio::from(std::io::pipe().unwrap().1);
        let status = folder.command(line).stdout(closed()).stderr(closed()).status().unwrap();
        assert_eq!(status.code(), Some(0), "{line}");
    }
    assert_eq!(folder.read("rolls.csv").lines().count(), 6);
}
