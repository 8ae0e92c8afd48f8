//! The crate that `new` writes.

use std::process::Command;

use beamfence::{Config, Job, Registry};

use crate::{Folder, expect, support};

#[path = "../../framework/src/cli/template/peak.rs"]
mod peak;
#[path = "../../framework/src/cli/template/ramp.rs"]
mod ramp;
#[path = "../../framework/src/cli/template/scale.rs"]
mod scale;

const FIRST_ROWS: &str = "run,lumi,event,value\n1,1,1,2500.0\n1,1,2,2502.5\n";

fn run_pipeline(backend: &str) {
    let mut registry = Registry::new();
    beamfence_modules::register(&mut registry);
    registry
        .producer::<ramp::Ramp>("Ramp")
        .producer::<scale::Scale>("Scale")
        .external_work::<peak::Peak>("Peak");
    let folder = Folder::with(include_str!("../../framework/src/cli/template/pipeline.toml"));
    let mut config = Config::load(folder.path("job.toml")).unwrap();
    config.set("device.backend", backend).unwrap().set("process.events", 2).unwrap();
    Job::new(&registry, &config).unwrap().run().unwrap();
    assert_eq!(folder.read("peaks.csv"), FIRST_ROWS);
}

#[test]
fn its_pipeline_finds_the_peaks() {
    support::backends().into_iter().for_each(run_pipeline);
}

#[test]
fn its_pipeline_finds_the_peaks_on_a_gpu() {
    if support::gpu() {
        run_pipeline("cuda");
    }
}

#[test]
fn it_depends_on_the_source_that_is_asked_for() {
    let folder = Folder::new();
    folder.run("new my-mods --source file:///src/beamfence");
    let manifest = folder.read("my-mods/Cargo.toml");
    assert!(
        manifest.contains(r#"beamfence = { git = "file:///src/beamfence" }"#)
            && !manifest.contains("{{")
    );
    assert!(folder.read("my-mods/src/main.rs").contains("my_mods::register"));
    folder.fails(2, "new my-mods", "not an empty folder");
    folder.fails(2, "new 3d", "cannot name a crate");
    folder.fails(2, "new test", "try `my-test`");
    folder.fails(2, "new other --source my-mods", "neither a URL");
    assert!(!folder.path("other").exists());
}

#[test]
#[ignore = "builds a whole crate, which takes minutes"]
fn it_builds_and_passes_its_tests() {
    let folder = Folder::new();
    folder.run("new my-mods");
    for arguments in [&["test"][..], &["run", "--", "pipeline.toml", "-n", "2"]] {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(arguments).current_dir(folder.path("my-mods"));
        // Many of its dependencies are built there already.
        cargo
            .env("CARGO_TARGET_DIR", support::root().join("target"))
            .env("CARGO_PROFILE_DEV_DEBUG", "false");
        let printed = expect(0, &mut cargo);
        assert!(!printed.log.contains("warning"), "{}", printed.log);
    }
    assert_eq!(folder.read("my-mods/peaks.csv"), FIRST_ROWS);
}
