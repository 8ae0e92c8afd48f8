//! `scan`, `compare`, traces and NVTX ranges, through the command line.

mod browser;
mod compare;
mod isolation;
mod limits;
mod measuring;
mod nvtx;
mod report;
mod search;
mod sites;
mod starved;
#[path = "../support/mod.rs"]
mod support;
mod trace;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

/// One module that takes a moment.
const WORK: &str = "source.type = 'Empty'\n[modules.work]\ntype = 'Busy'\nmicros = 50\n";
/// An upload and a kernel.
const DEVICE_WORK: &str = "source.type = 'Empty'\nmodules.words.type = 'ChainInput'\n\
    modules.steps = { type = 'ChainSteps', src = 'words', kernels = 1 }\n";
/// A label that is markup, unless it is escaped.
const MARKUP: &str = "<b>&\"";

/// A working directory with the pipeline `job.toml`.
struct Folder(tempfile::TempDir);

/// What a command printed.
struct Printed {
    out: String,
    err: String,
}

impl Folder {
    fn with(pipeline: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("job.toml", pipeline);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// `beamfence` with the words of `line`.
    fn command(&self, line: &str) -> Command {
        let mut command = support::beamfence();
        command.args(line.split_whitespace()).current_dir(self.0.path());
        command
    }

    /// A brief scan of `job.toml` into `out`. Later options win.
    fn scan(&self, options: &str) -> Command {
        self.command(&format!(
            "scan job.toml --backend cpu --out out -t 1 --repeat 1 --events 20 {options}"
        ))
    }

    fn record(&self) -> Value {
        self.json("out/scan.json")
    }

    fn rows(&self) -> Vec<BTreeMap<String, String>> {
        let mut reader = csv::Reader::from_path(self.path("out/scan.csv")).unwrap();
        reader.deserialize().map(Result::unwrap).collect()
    }

    /// Builds a shared library from a C file of this suite, or says that the test is skipped.
    fn library(&self, source: &str, name: &str) -> Option<PathBuf> {
        self.library_with(source, name, "")
    }

    /// Likewise, with the words of `options` for the compiler.
    fn library_with(&self, source: &str, name: &str, options: &str) -> Option<PathBuf> {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(options.split_whitespace());
        compiler.args(["-shared", "-fPIC", "-o"]).arg(self.path(name));
        let Ok(status) = compiler.arg(support::root().join("tests/scan").join(source)).status()
        else {
            support::skip("a C compiler");
            return None;
        };
        assert!(status.success());
        Some(self.path(name))
    }
}

#[track_caller]
fn exits(status: i32, mut command: impl std::borrow::BorrowMut<Command>) -> Printed {
    let output = command.borrow_mut().stdin(Stdio::null()).output().unwrap();
    let [out, err] =
        [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
    assert_eq!(output.status.code(), Some(status), "{out}{err}");
    Printed { out, err }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
