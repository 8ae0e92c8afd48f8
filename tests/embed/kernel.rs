use beamfence::embed::Pipeline;
use beamfence::table::DynTable;
use beamfence::{Backend, Config, Job};
use beamfence_modules::calo::Hits;

use crate::{registry, support};

fn example() -> std::path::PathBuf {
    support::root().join("examples/radius.toml")
}

fn error_of(setting: &str) -> String {
    let mut config = Config::load(example()).unwrap();
    config.set("device.backend", Backend::Cpu).unwrap();
    config.set_text(setting).unwrap();
    Job::new(&registry(), &config).err().unwrap().to_string()
}

#[test]
fn mistakes_are_named_at_load() {
    for (setting, expected) in [
        ("modules.radius.include=['absent']", "absent, which is not a folder"),
        ("modules.radius.args=[{in='wieght'}]", "did you mean `weight`"),
        ("modules.radius.args=[{out='r'}]", "radius:f32"),
        ("modules.radius.args=[{out='r:float'}]", "`float` is no column type"),
        ("modules.radius.args=[{out='r:f32'},{out='r:u8'}]", "two `out` columns"),
        ("modules.radius.file=missing.cu", "missing.cu"),
        ("modules.radius.threads=0", "from 1 to 1024"),
    ] {
        let error = error_of(setting);
        assert!(error.contains(expected), "{setting}: {error}");
    }
}

#[test]
fn the_arguments_are_checked_against_the_compiled_kernel() {
    if !support::nvrtc() {
        return;
    }
    let check = |settings: &[&str]| {
        let output = support::beamfence()
            .arg("check")
            .arg(example())
            .args(["--compile", "sm_90"])
            .args(settings)
            .output()
            .unwrap();
        (output.status.success(), String::from_utf8(output.stderr).unwrap())
    };
    let (compiled, said) = check(&[]);
    assert!(compiled, "{said}");
    let (compiled, said) = check(&[
        "--set",
        "modules.radius.args=[{in='x'},{in='y'},{out='r:f64'},'rows',{f64=0},{f64=0}]",
    ]);
    assert!(!compiled && said.contains("argument 3") && said.contains("4-byte elements"), "{said}");
}

#[test]
fn gpu_runs_the_kernel_over_a_table() {
    if !support::gpu() {
        return;
    }
    for (submit, batch) in [("eager", 1), ("graph", 1), ("graph", 4)] {
        let mut config = Config::load(example()).unwrap();
        config.set("device.submit", submit).unwrap().set("device.batch", batch).unwrap();
        let mut pipeline = Pipeline::new(&registry(), config);
        let (input, radii) =
            (pipeline.feed::<Hits>().unwrap(), pipeline.collect::<DynTable>("radius").unwrap());
        let running = pipeline.start().unwrap();
        let sizes = [0, 1, 700, 3, 20_000];
        for count in sizes {
            let along = |start: f64, step: f64| {
                (0..count).map(|index| start + step * index as f64).collect()
            };
            input
                .send(Hits {
                    x: along(3.0, 3.0),
                    y: along(4.0, 4.0),
                    weight: along(1.0, 0.0),
                    layer: vec![0; count],
                })
                .unwrap();
        }
        running.finish().unwrap();
        let found: Vec<Vec<f32>> = radii.map(|(_, table)| table.values("r").unwrap()).collect();
        assert_eq!(
            found,
            sizes.map(|count| (0..count).map(|index| 5.0 * index as f32).collect::<Vec<_>>())
        );
    }
}
