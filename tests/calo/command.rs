//! Runs the binary in a folder of its own.

use std::path::PathBuf;

use serde_json::Value;

use crate::support;

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn expect(&self, status: i32, args: &[&str]) -> [String; 2] {
        let output = support::beamfence().current_dir(&self.0).args(args).output().unwrap();
        let texts = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        assert_eq!(output.status.code(), Some(status), "{args:?}\n{}", texts[1]);
        texts
    }

    /// The standard output of a command that must succeed.
    pub fn stdout(&self, args: &[&str]) -> String {
        let [stdout, _] = self.expect(0, args);
        stdout
    }

    /// Checks a command's exit status, and that its log holds each of `parts`.
    pub fn logs(&self, status: i32, args: &[&str], parts: &[&str]) {
        let [_, log] = self.expect(status, args);
        assert!(
            parts.iter().all(|part| log.contains(part)),
            "{args:?}: expected {parts:?} in\n{log}"
        );
    }

    /// Runs a job that must succeed, and returns its summary. `options` are split at spaces.
    pub fn run(&self, config: &str, options: &str) -> Value {
        let mut args = vec!["run", config, "--force", "--summary", "summary.json"];
        args.extend(options.split_whitespace());
        self.expect(0, &args);
        serde_json::from_str(&self.read("summary.json")).unwrap()
    }
}

/// A file of the repository.
pub fn bundled(name: &str) -> String {
    support::root().join(name).display().to_string()
}

/// The numbers of CSV text, below its header.
pub fn rows(text: &str) -> Vec<Vec<f64>> {
    let row = |line: &str| line.split(',').map(|field| field.parse().unwrap()).collect();
    text.lines().skip(1).map(row).collect()
}
