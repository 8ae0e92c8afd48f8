//! The `Onnx` module, and batches. The scripts beside this file make models, and ask ONNX Runtime what
//! they should give.

mod batches;
#[path = "../support/pipeline.rs"]
mod pipeline;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;
use std::sync::OnceLock;

fn python() -> Command {
    let mut command =
        Command::new(std::env::var_os("BEAMFENCE_PYTHON").unwrap_or("python3".into()));
    command.env("ORT_DISABLE_TELEMETRY", "1");
    command
}

/// Runs a function of a script in an empty folder.
fn script(name: &str, function: &str) {
    let Some(shared) = support::shared() else { return };
    static HAS_PACKAGES: OnceLock<bool> = OnceLock::new();
    let imports = || python().args(["-c", "import onnx, onnxruntime, pyarrow"]).output();
    if !HAS_PACKAGES.get_or_init(|| imports().is_ok_and(|found| found.status.success())) {
        return support::skip("Python with onnx, onnxruntime and pyarrow");
    }
    let folder = tempfile::tempdir().unwrap();
    let mut command = python();
    command.current_dir(&folder).args(["-B", "-c", &format!("import {name}; {name}.{function}()")]);
    command.env("PYTHONPATH", support::root().join("tests/networks"));
    command.env("ROOT", support::root()).env("BINARY", support::binary());
    let output =
        command.env("MODELS", shared.canonicalize().unwrap().join("data/onnx")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

macro_rules! scripts {
    ($($name:ident: [$($test:ident $(if $needs:ident)?,)*])*) => {$($(
        #[test]
        fn $test() {
            $(if !support::$needs() {
                return;
            })?
            script(stringify!($name), stringify!($test));
        }
    )*)*};
}

fn compiler() -> bool {
    let found = Command::new("c++").arg("--version").output().is_ok();
    if !found {
        support::skip("a C++ compiler");
    }
    found
}

#[test]
fn the_kernels_source_gives_the_same_bits_and_has_no_race() {
    if compiler() {
        script("agreement", "from_source");
    }
}

scripts! {
    agreement: [
        models_equal_onnx_runtime_and_give_the_same_bits_in_every_mode,
        gpu_gives_the_same_bits_in_every_mode if gpu,
        a_row_gives_the_same_bits_in_any_event,
        many_events_at_once_give_what_single_ones_do,
        columns_of_every_type_and_lengths_on_the_device,
        gpu_takes_columns_of_every_type_and_lengths_on_the_device if gpu,
        weights_go_to_each_device_once,
        the_kernels_compile_and_can_be_replayed if nvrtc,
        the_bundled_network_tells_fake_tracks,
    ]
    operators: [
        each_operator_equals_onnx_runtimes,
        the_specifications_own_cases_are_right_or_left_to_onnx_runtime,
    ]
    runtime: [
        other_models_run_in_onnx_runtime_and_never_mix_events,
        an_event_that_the_model_refuses_fails_alone,
    ]
    refusals: [
        wrong_columns_are_named_at_load,
        damaged_and_absurd_models_are_refused_at_load,
        weights_in_other_files_are_read_and_kept_safe,
    ]
}
