//! What the test suites share.
#![allow(dead_code)]

pub mod folder;
pub mod plugin;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// The product of every stage of pixel tracking, in the order of the chain.
pub const PIXEL_STAGES: [&str; 8] = [
    "clusters:digis",
    "clusters",
    "hits",
    "doublets",
    "quadruplets",
    "tracks",
    "vertices",
    "vertices:assignment",
];

/// The repository, or `BEAMFENCE_ROOT` where the tests run on another machine than they were built on.
pub fn root() -> PathBuf {
    std::env::var_os("BEAMFENCE_ROOT").map_or(env!("CARGO_MANIFEST_DIR").into(), PathBuf::from)
}

/// The binary under test, or `BEAMFENCE_BINARY`.
pub fn binary() -> PathBuf {
    std::env::var_os("BEAMFENCE_BINARY")
        .map_or(env!("CARGO_BIN_EXE_beamfence").into(), PathBuf::from)
}

pub fn beamfence() -> Command {
    Command::new(binary())
}

/// Writes past the test runner's capture, so that a skip is seen.
fn announce(missing: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: needs {missing}");
}

/// Says that the calling test is skipped for want of `missing`. In CI that is a failure.
pub fn skip(missing: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI must provide {missing}");
    announce(missing);
}

/// The folder with the reference data, or `None` after saying that the test is skipped.
pub fn shared() -> Option<PathBuf> {
    let folder =
        std::env::var_os("BEAMFENCE_SHARED").map_or(root().join("../shared"), PathBuf::from);
    if !folder.join("data").is_dir() {
        skip("the reference data in ../shared");
        return None;
    }
    Some(folder)
}

/// Whether there is a GPU. If not, says that the test is skipped, or fails it under
/// `BEAMFENCE_REQUIRE_GPU`.
pub fn gpu() -> bool {
    static FOUND: OnceLock<bool> = OnceLock::new();
    let required = std::env::var_os("BEAMFENCE_REQUIRE_GPU").is_some();
    let found = required || *FOUND.get_or_init(|| Path::new("/dev/nvidiactl").exists());
    if !found {
        announce("a GPU");
    }
    found
}

/// Whether the binary finds NVRTC. If not, says that the test is skipped.
pub fn nvrtc() -> bool {
    let devices = beamfence().arg("devices").output().unwrap().stdout;
    let found = String::from_utf8(devices).unwrap().contains("Compiler: NVRTC");
    if !found {
        skip("NVRTC");
    }
    found
}

/// The blocks of code in a page of the manual that begin with `language`, without that.
pub fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

/// The back ends that need no GPU.
pub fn backends() -> [&'static str; 2] {
    ["cpu", "sim"]
}

pub fn send(child: &std::process::Child, signal: i32) {
    // SAFETY: `kill` touches no memory. Callers have not waited for the child, so the id is its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

/// Returns once all of the child's threads stand still, or it has ended.
pub fn suspend(child: &std::process::Child) {
    send(child, libc::SIGSTOP);
    // SAFETY: the struct is plain data, which the call only fills. WNOWAIT leaves the child unreaped.
    let waited = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(
            libc::P_PID,
            child.id(),
            &mut info,
            libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT,
        )
    };
    assert_eq!(waited, 0);
}
