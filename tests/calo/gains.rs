use crate::command::{Folder, rows};
use crate::support;

/// Each event has hits of weight 2 in layers 0, 3 and 4. A run has two blocks of four events.
const JOB: &str = r#"
source = { type = "Csv", files = ["hits.csv"], replay = true, first_run = 5, events_per_lumi = 4, lumis_per_run = 2 }
conditions.gains = { type = "GainTable", file = "gains.csv" }
modules.calibrated = { type = "ApplyGains", src = "source", gains = "gains" }
outputs.hits = { type = "Csv", file = "out.csv", products = ["calibrated"] }
"#;

fn folder(gains: &str) -> Folder {
    let folder = Folder::new();
    folder.write("job.toml", JOB).write("gains.csv", gains);
    folder.write("hits.csv", "x,y,weight,layer\n1,2,2,0\n3,4,2,3\n5,6,2,4\n");
    folder
}

fn gains_follow_their_intervals(options: &str) {
    let folder =
        folder("run,lumi,layer,gain\n8,1,3,7\n8,1,0,6\n1,1,0,2\n1,1,3,3\n6,2,0,4\n6,2,3,5\n");
    folder.run("job.toml", &format!("-n 40 {options}"));
    let rows = rows(&folder.read("out.csv"));
    assert_eq!(rows.len(), 120);
    for (index, hits) in rows.chunks(3).enumerate() {
        let (run, lumi, event) = ((5 + index / 8) as f64, (1 + index / 4 % 2) as f64, hits[0][2]);
        let gain = [2.0, 4.0, 6.0][usize::from(index >= 12) + usize::from(index >= 24)];
        assert_eq!(hits[0], [run, lumi, event, 1.0, 2.0, 2.0 * gain, 0.0], "{options}");
        assert_eq!(hits[1], [run, lumi, event, 3.0, 4.0, 2.0 * (gain + 1.0), 3.0], "{options}");
        assert_eq!(hits[2], [run, lumi, event, 5.0, 6.0, 2.0, 4.0], "{options}");
    }
}

#[test]
fn gains_change_with_runs_and_blocks() {
    for backend in support::backends() {
        for options in
            ["-t 1 -s 1", "-t 2 -s 8 --set device.submit=eager", "-t 4 -s 16 --set device.batch=4"]
        {
            gains_follow_their_intervals(&format!("--backend {backend} {options}"));
        }
    }
}

#[test]
fn gains_change_with_runs_and_blocks_on_a_gpu() {
    if support::gpu() {
        gains_follow_their_intervals("--backend cuda -t 2 -s 8 --set device.submit=eager");
        gains_follow_their_intervals("--backend cuda -t 4 -s 16 --set device.batch=4");
    }
}

#[test]
fn a_spreadsheets_table_without_blocks_is_read() {
    let folder = folder("\u{feff}Run;Layer;Gain\r\n5;0;1,5\r\n\r\n6;0;2,5\r\n");
    folder.run("job.toml", "-n 9 --backend cpu");
    let weights: Vec<f64> =
        rows(&folder.read("out.csv")).chunks(3).map(|hits| hits[0][5]).collect();
    assert_eq!(weights, [3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 5.0]);
}

#[test]
fn bad_tables_are_refused_with_the_cause() {
    for (status, text, parts) in [
        (2, "run,layer,gain\n", ["gains.csv", "no gains"]),
        (2, "run,layer\n1,0\n", ["gains.csv", "gain`"]),
        (2, "run,layer,gain\n1,0,nan\n", ["gains.csv:2", "nan"]),
        (2, "run,layer,gain\n-1,0,1\n", ["gains.csv:2", "-1"]),
        (2, "run,layer,gain\n1,0,1\n1,0,2\n", ["gains.csv:3", "second gain for layer 0"]),
        (2, "run,layer,gain\n1,0,1\n1,1,1\n2,0,2\n", ["gains.csv", "layer 1 in run 2"]),
        (1, "run,layer,gain\n6,0,1\n", ["no gains for run 5", "begins at run 6"]),
    ] {
        folder(text).logs(status, &["run", "job.toml", "-n", "1", "--backend", "cpu"], &parts);
    }
}
