use beamfence::embed::Pipeline;
use beamfence::testing::Harness;
use beamfence::{Backend, Config, ErrorKind, Job};

use super::folder;
use super::modules::{Cells, Energies, registry};
use crate::support;

fn own_pipeline_runs(backend: Backend) {
    let scratch = tempfile::tempdir().unwrap();
    let log = scratch.path().join("log.txt");
    let mut config = Config::load(folder().join("own.toml")).unwrap();
    config.set("device.backend", backend).unwrap().set("outputs.log.file", &log).unwrap();
    let summary = Job::new(&registry(), &config).unwrap().run().unwrap();

    assert_eq!(std::fs::read_to_string(log).unwrap(), "5:2:104=56 6:1:106=84 6:2:108=128 ");
    assert_eq!((summary.events.read, summary.events.completed, summary.events.failed), (8, 8, 0));
    assert_eq!((summary.paths["large_even"].passed, summary.paths["all"].passed), (3, 8));
    assert_eq!((summary.modules["energies"].runs, summary.modules["energies"].counters["cells"]), (4, 20));
    let census = &summary.modules["census"].counters;
    assert_eq!((census["run 5"], census["run 6"]), (10, 26));
}

#[test]
fn modules_run() {
    own_pipeline_runs(Backend::Cpu);
    own_pipeline_runs(Backend::Sim);
}

#[test]
fn modules_run_on_a_gpu() {
    if support::gpu() {
        own_pipeline_runs(Backend::Cuda);
    }
}

#[test]
fn the_harness_runs() {
    let mut cells = Cells { adc: vec![3], noisy: vec![true], ..Cells::default() };
    cells.neighbours.push([1, 2]);
    let harness = Harness::new(&registry(), "Calibrate", "src = 'cells'\npedestal = 'base'\ngain = 5").unwrap();
    let harness = harness.input("cells", [cells]).input("base", [vec![1i32]]);
    assert_eq!(harness.agree::<Energies>("").unwrap(), [Energies(vec![(3, 11)])]);
    let refused = harness.set("modules.module.gain", 0).unwrap().run::<Energies>(Backend::Cpu, "");
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Config);
}

#[test]
fn a_pipeline_embeds() {
    let mut pipeline = Pipeline::new(&registry(), Config::parse("[device]\nbackend = 'cpu'").unwrap());
    let (input, output) = (pipeline.feed::<String>().unwrap(), pipeline.collect::<String>("source").unwrap());
    let running = pipeline.start().unwrap();
    input.send("one".to_owned()).unwrap();
    assert_eq!(running.finish().unwrap().events.completed, 1);
    assert_eq!(output.map(|(id, text)| (id.event, text)).collect::<Vec<_>>(), [(1, "one".to_owned())]);
}
