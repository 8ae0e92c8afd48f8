//! Running one test body on `sim` and on a GPU, in many modes, or in a process of its own.

use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

pub const SUBMIT_MODES: [&str; 4] =
    ["device.submit=eager", "device.submit=graph", "device.submit=auto", "device.batch=4"];

pub const COMPLETION_MODES: [&str; 4] = [
    "device.completion=auto",
    "device.completion=callback",
    "device.completion=poll",
    "device.completion=block",
];

const CASE: &str = "BEAMFENCE_TEST_CASE";

/// Makes the tests `sim::NAME` and `gpu::NAME` of each function that takes a back end.
macro_rules! on_sim_and_gpu {
    ($($name:ident),* $(,)?) => {
        mod sim {
            $(#[test]
            fn $name() {
                super::$name("sim");
            })*
        }

        mod gpu {
            $(#[test]
            fn $name() {
                if let Some(_turn) = crate::harness::gpu_turn() {
                    super::$name("cuda");
                }
            })*
        }
    };
}

/// The same, and `cpu::NAME` too.
macro_rules! on_every_back_end {
    ($($name:ident),* $(,)?) => {
        on_sim_and_gpu!($($name),*);

        mod cpu {
            $(#[test]
            fn $name() {
                super::$name("cpu");
            })*
        }
    };
}

/// Tests take turns, because a job that frees its memory waits for the kernels of all others.
pub fn gpu_turn() -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    crate::support::gpu().then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Every way to submit with every way to complete.
pub fn all_modes() -> Vec<String> {
    let pairs = SUBMIT_MODES.map(|submit| COMPLETION_MODES.map(|done| format!("{submit} {done}")));
    pairs.concat()
}

/// Runs `body` for each case in a process of its own, in which the calling test runs again.
pub fn isolated(cases: &[impl AsRef<str> + Sync], body: impl FnOnce(&str)) {
    if let Ok(case) = std::env::var(CASE) {
        return body(&case);
    }
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let run = |case: &str| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.args([&test, "--exact"]).env(CASE, case).output().unwrap();
        let (out, err) =
            (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        assert!(output.status.success() && out.contains(" 1 passed"), "case {case}:\n{out}\n{err}");
    };
    std::thread::scope(|scope| {
        for share in cases.chunks(cases.len().div_ceil(4)) {
            scope.spawn(|| share.iter().for_each(|case| run(case.as_ref())));
        }
    });
}

/// A fault on a real GPU poisons its process, so there each case gets its own.
pub fn each_fault(backend: &str, cases: &[impl AsRef<str> + Sync], body: impl Fn(&str)) {
    if backend == "cuda" {
        isolated(cases, body);
    } else {
        cases.iter().for_each(|case| body(case.as_ref()));
    }
}
