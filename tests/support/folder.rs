//! Running the command line in a folder of its own.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

/// An empty working directory.
pub struct Folder(pub tempfile::TempDir);

/// What a command printed.
pub struct Printed {
    pub out: String,
    pub log: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With a space in its path.
    pub fn with_space() -> Self {
        Self(tempfile::Builder::new().prefix("with space").tempdir().unwrap())
    }

    /// With `text` in job.toml.
    pub fn with(text: &str) -> Self {
        let folder = Self::new();
        folder.write("job.toml", text);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// A binary file can be searched for text too.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap()).into_owned()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// The files that jobs have not finished.
    pub fn hidden(&self) -> Vec<String> {
        let names = fs::read_dir(&self.0).unwrap().map(|it| it.unwrap().file_name());
        names.map(|name| name.into_string().unwrap()).filter(|name| name.starts_with('.')).collect()
    }

    /// `line` is split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = super::beamfence();
        command.current_dir(&self.0).args(line.split_whitespace());
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Printed {
        expect(0, &mut self.command(line))
    }

    #[track_caller]
    pub fn fails(&self, status: i32, line: &str, message: &str) -> Printed {
        let printed = expect(status, &mut self.command(line));
        assert!(printed.log.contains(message), "no `{message}` for `{line}` in:\n{}", printed.log);
        printed
    }
}

#[track_caller]
pub fn expect(status: i32, command: &mut Command) -> Printed {
    let Output { status: found, stdout, stderr } = command.output().unwrap();
    let [out, log] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(found.code(), Some(status), "{command:?}\n{out}{log}");
    Printed { out, log }
}
