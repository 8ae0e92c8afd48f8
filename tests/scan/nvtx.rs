//! NVTX ranges, as a tool receives them.

use crate::{Folder, WORK, assert_has, exits};

const RUN: &str = "run job.toml --backend cpu -t 2 -s 3 -n 50";

#[test]
fn a_tool_gets_a_range_for_each_module_and_event() {
    let folder = Folder::with(&format!("{WORK}[modules.wait]\ntype = 'Sleep'\nmicros = 10"));
    let Some(tool) = folder.library("nvtx.c", "tool.so") else { return };
    let log = exits(0, folder.command(RUN).env("NVTX_INJECTION64_PATH", tool)).err;
    let calls: Vec<&str> = log.lines().filter_map(|line| line.strip_prefix("nvtx ")).collect();
    let count = |call: &str| calls.iter().filter(|other| **other == call).count();
    assert_eq!(count("domain beamfence"), 1);
    for event in 1..=50 {
        for name in ["work", "wait (acquire)", "wait"] {
            assert_eq!(
                count(&format!("push {event} {name}")),
                1,
                "{name} in event {event}:\n{log}"
            );
        }
        assert_eq!(
            [count(&format!("start {event} event")), count(&format!("end {event}"))],
            [1, 1]
        );
    }
    assert_eq!(count("pop to 0"), calls.iter().filter(|call| call.starts_with("push")).count());
}

#[test]
fn a_missing_tool_costs_only_a_warning() {
    let folder = Folder::with(WORK);
    let printed =
        exits(0, folder.command(RUN).env("NVTX_INJECTION64_PATH", folder.path("gone.so")));
    assert_has(&printed.err, "no NVTX ranges");
}
