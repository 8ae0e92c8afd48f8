//! Runs a bundled pixel pipeline, and reads what it wrote.

use std::collections::BTreeMap;
use std::process::Command;
use std::str::FromStr;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{beamfence, root};

pub const DEVICE: &str = "pixeltrack-device.toml";

/// A list's name in parameters and counters, its module, and a capacity that every event exceeds.
pub const SMALL_LISTS: [(&str, &str, usize); 4] = [
    ("doublets", "doublets", 17_001),
    ("links", "quadruplets", 799),
    ("quadruplets", "quadruplets", 61),
    ("tracks", "tracks", 30),
];

pub struct Job {
    command: Command,
    folder: TempDir,
}

pub struct Outcome {
    pub summary: Value,
    pub log: String,
    folder: TempDir,
}

fn file_of(tag: &str) -> String {
    format!("{}.csv", tag.replace(':', "_"))
}

impl Job {
    pub fn new(config: &str, backend: &str, events: u32) -> Self {
        let (mut command, folder) = (beamfence(), TempDir::new().unwrap());
        command.current_dir(&folder).arg("run").arg(root().join("configs").join(config));
        command.args([
            "--backend",
            backend,
            "--events",
            &events.to_string(),
            "--summary",
            "summary.json",
        ]);
        Self { command, folder }.set([
            "process.threads=2".to_owned(),
            format!("source.replay_events={}", events.min(12)),
        ])
    }

    pub fn set(mut self, settings: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for setting in settings {
            self.command.args(["--set", setting.as_ref()]);
        }
        self
    }

    /// Adds a Csv output for each of these products.
    pub fn write(self, tags: &[&str]) -> Self {
        self.set(tags.iter().flat_map(|tag| {
            let output = format!("outputs.{}_file", tag.replace(':', "_"));
            let file = file_of(tag);
            [
                format!("{output}.type=Csv"),
                format!("{output}.file='{file}'"),
                format!("{output}.products=['{tag}']"),
            ]
        }))
    }

    fn finish(&mut self, status: i32) -> String {
        let output = self.command.output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_eq!(output.status.code(), Some(status), "{:?}\n{log}", self.command);
        log
    }

    pub fn run(mut self) -> Outcome {
        let log = self.finish(0);
        let summary = std::fs::read(self.folder.path().join("summary.json")).unwrap();
        Outcome { summary: serde_json::from_slice(&summary).unwrap(), log, folder: self.folder }
    }

    /// The message of a job that must be refused at load.
    pub fn refusal(mut self) -> String {
        self.finish(2)
    }
}

/// A row of a Csv output, by column.
pub struct Row(BTreeMap<String, String>);

impl Row {
    pub fn get<T: FromStr<Err: std::fmt::Debug>>(&self, column: &str) -> T {
        self.0[column].parse().unwrap()
    }
}

impl Outcome {
    pub fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }

    pub fn text(&self, tag: &str) -> String {
        self.file(&file_of(tag))
    }

    /// A product's rows in one event.
    pub fn rows(&self, tag: &str, event: u64) -> Vec<Row> {
        let (text, prefix) = (self.text(tag), format!("1,1,{event},"));
        let header: Vec<_> = text.lines().next().unwrap().split(',').map(String::from).collect();
        let row = |line: &str| {
            Row(header.iter().cloned().zip(line.split(',').map(String::from)).collect())
        };
        text.lines().filter(|line| line.starts_with(&prefix)).map(row).collect()
    }

    pub fn counter(&self, module: &str, name: &str) -> u64 {
        self.summary["modules"][module]["counters"][name].as_u64().unwrap()
    }

    /// Fails with the first of `tags` that differs from the reference, and shows how.
    pub fn assert_same(&self, reference: &Self, tags: &[&str], what: &str) {
        for tag in tags {
            let (found, expected) = (self.text(tag), reference.text(tag));
            let pairs = expected.lines().zip(found.lines()).enumerate();
            let different: Vec<_> =
                pairs.filter(|(_, (expected, found))| expected != found).collect();
            let shown = different
                .iter()
                .take(6)
                .map(|(line, (a, b))| format!("line {line}\n- {a}\n+ {b}\n"));
            assert!(
                found == expected,
                "{what}: `{tag}` is the first product to differ, in {} lines; it has {} where {} are expected\n{}\n{}",
                different.len(),
                found.lines().count(),
                expected.lines().count(),
                expected.lines().next().unwrap_or_default(),
                shown.collect::<String>()
            );
        }
        for (label, module) in reference.summary["modules"].as_object().unwrap() {
            if module["counters"].as_object().is_some_and(|counters| !counters.is_empty()) {
                assert_eq!(
                    self.summary["modules"][label]["counters"], module["counters"],
                    "{what}: `{label}`"
                );
            }
        }
    }
}
