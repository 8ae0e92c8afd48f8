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
    folder.fails(2, "job.toml --set modules.bad.type=Fale --summary load.json", "`Fail`");
    assert!(folder.json("load.json")["error"].as_str().unwrap().contains("Fale"));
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
fn outputs_may_go_to_a_redirected_stream() {
    let folder = Folder::with(JOB);
    let mut command =
        folder.command("job.toml --set outputs.rolls.file=/dev/stdout --summary /dev/stdout");
    expect(0, command.stdout(std::fs::File::create(folder.path("all")).unwrap()));
    let all = folder.read("all");
    assert!(
        all.starts_with("run,lumi,event,value\n1,1,2,") && all.contains("\n{\n  \"format\": 1"),
        "{all}"
    );
    assert!(all.lines().last().unwrap().starts_with("Processed 10 events"));
}

#[test]
fn a_launcher_chooses_the_shard() {
    let folder = Folder::with(JOB);
    let variables = [("PMI_RANK", "1"), ("PMI_SIZE", "2"), ("MPI_LOCALRANKID", "1")];
    expect(0, folder.command("job.toml --shard auto --summary s.json").envs(variables));
    assert_eq!(folder.json("s.1-of-2.json")["shard"], json!([1, 2]));
    assert!(folder.path("rolls.1-of-2.csv").exists() && !folder.path("rolls.csv").exists());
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
