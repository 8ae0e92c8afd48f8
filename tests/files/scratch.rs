//! A folder to run jobs in.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

use crate::support;

/// Copies the hits in `in.csv` to `out.csv`.
pub const COPY_HITS: &str = "source = { type = 'Csv', files = ['in.csv'] }
outputs.out = { type = 'Csv', file = 'out.csv', products = ['source'] }";

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    /// With `config` as job.toml.
    pub fn new(config: &str) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        scratch.write("job.toml", config);
        scratch
    }

    /// With a bundled pipeline as job.toml, and its data.
    pub fn bundled(name: &str) -> Self {
        let configs = support::root().join("configs");
        let scratch = Self::new(&fs::read_to_string(configs.join(name)).unwrap());
        std::os::unix::fs::symlink(configs.join("data"), scratch.path("data")).unwrap();
        scratch
    }

    /// With the files of a folder in tests/cases.
    pub fn case(name: &str) -> Self {
        let scratch = Self::new("");
        for file in fs::read_dir(support::root().join("tests/cases").join(name)).unwrap() {
            let file = file.unwrap();
            fs::copy(file.path(), scratch.0.path().join(file.file_name())).unwrap();
        }
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&self.bytes(name)).unwrap()
    }

    /// A CSV file's rows, below the header.
    pub fn numbers(&self, name: &str) -> Vec<Vec<f64>> {
        let row = |line: &str| line.split(',').map(|field| field.parse().unwrap()).collect();
        self.text(name).lines().skip(1).map(row).collect()
    }

    /// Hidden files too.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path());
        command
    }

    /// beamfence, with `line` cut at its spaces. A run is on `cpu` unless it says otherwise.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(support::binary());
        command.args(line.split(' '));
        if line.starts_with("run") && !line.contains("--backend") {
            command.args(["--backend", "cpu"]);
        }
        command
    }

    #[track_caller]
    pub fn succeeds(&self, line: &str) {
        succeeded(&mut self.command(line));
    }

    /// Checks the status, and that the message has all of `words`.
    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, words: &[&str]) {
        failed(&self.command(line).output().unwrap(), status, words);
    }

    /// A product of a Parquet file as text, by way of dump.toml and dump.csv.
    #[track_caller]
    pub fn dump(&self, file: &str, product: &str) -> String {
        let config = format!(
            "source = {{ type = 'Parquet', files = ['{file}'] }}
            outputs.out = {{ type = 'Csv', file = 'dump.csv', products = ['{product}'] }}"
        );
        self.write("dump.toml", config);
        self.succeeds("run dump.toml --force");
        self.text("dump.csv")
    }

    /// Runs a script here. False, after saying so, if Python or one of `needs` is not there.
    #[track_caller]
    pub fn python(&self, needs: &str, script: &str) -> bool {
        let python = std::env::var_os("BEAMFENCE_PYTHON").unwrap_or("python3".into());
        // Importing them would take as long as most scripts do.
        let look = "import sys, importlib.util as u; assert all(map(u.find_spec, sys.argv[1:]))";
        let found = self.program(&python).args(["-c", look]).args(needs.split(", ")).output();
        if !found.is_ok_and(|found| found.status.success()) {
            support::skip(&format!("Python with {needs}"));
            return false;
        }
        succeeded(self.program(&python).args(["-c", script]));
        true
    }
}

#[track_caller]
pub fn succeeded(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

#[track_caller]
pub fn failed(output: &Output, status: i32, words: &[&str]) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{words:?}: {message}");
    assert!(words.iter().all(|word| message.contains(word)), "no {words:?} in: {message}");
    assert!(!message.contains("panicked"), "{message}");
}
