//! How a plug-in gets built: `beamfence nvcc`, the replay entries that it adds, and the CMake package.

mod entries;
mod launcher;
mod projects;
mod recording;
#[path = "../support/mod.rs"]
mod support;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use support::folder::Folder;

/// Says that the test is skipped, or fails it where the GPU tests must run.
fn missing(what: &str) {
    assert!(env::var_os("BEAMFENCE_REQUIRE_GPU").is_none(), "the GPU tests need {what}");
    support::skip(what);
}

/// A program in one of `folders` or on `PATH`, or `None` after saying that the test is skipped.
fn program(name: &str, folders: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = folders.into_iter().chain(env::split_paths(&path));
    let found = folders.map(|folder| folder.join(name)).find(|program| program.is_file());
    if found.is_none() {
        missing(name);
    }
    found
}

fn nvcc() -> Option<PathBuf> {
    let home = env::var_os("CUDA_HOME").map_or("/usr/local/cuda".into(), PathBuf::from);
    program("nvcc", [home.join("bin")])
}

/// The option that leads to the runtime in PyPI's toolkit, whose nvcc looks in lib64.
fn libraries(nvcc: &Path) -> String {
    format!("-L{}", nvcc.with_file_name("../lib").display())
}

/// A file beside this one.
fn fixture(name: &str) -> PathBuf {
    support::root().join("tests/toolchain").join(name)
}

impl Folder {
    /// `line` is split at spaces.
    fn program(&self, program: impl AsRef<Path>, line: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).args(line.split_whitespace());
        command
    }

    /// `beamfence nvcc` with that compiler.
    fn launcher(&self, nvcc: &Path, line: &str) -> Command {
        let mut command = self.program(support::binary(), "nvcc");
        command.arg(nvcc).args(line.split_whitespace());
        command
    }
}

/// All that a command printed. It must have ended with `status`.
#[track_caller]
fn expect(status: i32, command: &mut Command) -> String {
    let Output { status: found, stdout, stderr } = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[stdout, stderr].concat()).into_owned();
    assert_eq!(found.code(), Some(status), "{command:?}\n{printed}");
    printed
}
