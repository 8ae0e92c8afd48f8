//! The host's C++ compiler.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::error::{Context, Error, Result};

/// A compiler's later errors mostly follow from its first.
const MOST_LINES: usize = 24;

#[derive(Clone, Debug)]
pub(super) struct Compiler {
    /// The program and its first arguments, as in `ccache g++`.
    words: Vec<OsString>,
    /// What it says of its version and its target.
    identity: String,
}

impl Compiler {
    /// `$CXX`, or else `c++`.
    pub fn find() -> Result<Self> {
        crate::ensure!(
            cfg!(any(target_arch = "x86_64", target_arch = "aarch64")),
            "that needs an x86-64 or aarch64 processor"
        );
        let named = std::env::var_os("CXX").filter(|it| !it.to_string_lossy().trim().is_empty());
        let mut words: Vec<OsString> = match &named {
            None => vec!["c++".into()],
            Some(path) if Path::new(path).is_file() => vec![path.clone()],
            Some(line) => line.to_string_lossy().split_whitespace().map(Into::into).collect(),
        };
        // It runs in another folder.
        if words[0].as_encoded_bytes().contains(&b'/') {
            words[0] = std::path::absolute(&words[0])?.into();
        }
        let mut compiler = Self { words, identity: String::new() };
        let ask = |flag| compiler.run(Path::new("."), [flag]);
        let identity = ask("--version").and_then(|version| Ok(version + &ask("-dumpmachine")?));
        compiler.identity = identity.map_err(|why| {
            let which = if named.is_some() { ", which CXX names," } else { "" };
            Error::new(format_args!(
                "that needs a C++ compiler, and `{}`{which} does not run: {why}. Install g++ or \
                 clang++, or set CXX to one",
                compiler.words[0].display()
            ))
        })?;
        Ok(compiler)
    }

    pub fn is_clang(&self) -> bool {
        self.identity.contains("clang")
    }

    /// Returns what it prints. The error is its diagnostics.
    pub fn run(
        &self,
        folder: &Path,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<String> {
        output(
            Command::new(&self.words[0]).args(&self.words[1..]).args(arguments).current_dir(folder),
        )
    }

    /// The program that finds the source line of an address. It comes with the linker.
    pub fn line_finder(&self) -> PathBuf {
        let named = self.run(Path::new("."), ["-print-prog-name=addr2line"]);
        named.map_or("addr2line".into(), |path| path.trim().into())
    }
}

pub(super) fn output(command: &mut Command) -> Result<String> {
    let output = command.env("LC_ALL", "C").stdin(Stdio::null()).output()?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let is_of_use = |line: &&str| {
        let noise = ["In file included from", "from ", "compilation terminated"];
        !noise.iter().any(|start| line.trim_start().starts_with(start))
    };
    let lines: Vec<&str> = said.lines().filter(is_of_use).take(MOST_LINES).collect();
    crate::ensure!(!lines.is_empty(), "it ended with {}", output.status);
    Err(Error::new(lines.join("\n")))
}

/// A temporary folder for the compiler to work in.
pub(super) struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("beamfence-").tempdir();
        folder.map(Self).context(|| "cannot make a temporary folder; set TMPDIR to a writable one")
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        let written = std::fs::create_dir_all(path.parent().expect("it is in the folder"))
            .and_then(|()| std::fs::write(&path, contents));
        written.context(|| format!("cannot write {}", path.display())).map(|()| path)
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        std::fs::read(self.path().join(name)).context(|| format!("the compiler left no {name}"))
    }
}
