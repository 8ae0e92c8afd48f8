//! A module whose kernel nvcc compiles at build time, and its tests.
#![cfg(test)]

use std::io::Write;

use beamfence::prelude::*;
use beamfence::{Config, Job, Summary};

#[derive(Deserialize, JsonSchema)]
struct Params {
    src: Tag,
}

/// Puts from none to a few thousand numbers, so that grids differ from event to event.
struct Numbers(PutToken<Vec<f32>>);

fn numbers(event: u64) -> Vec<f32> {
    (0..(event - 1) * 997 % 3000).map(|i| ((i * i + event) % 101) as f32).collect()
}

impl Module for Numbers {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.produces()))
    }
}

impl Source for Numbers {
    type Item = ();
    const ENDLESS: bool = true;

    fn read(&mut self) -> Result<Option<Record<()>>> {
        Ok(Some(Record::new(())))
    }

    fn produce(&mut self, (): &(), event: &mut Event) -> Result {
        event.put(&self.0, numbers(event.id().event))
    }
}

/// Runs the kernel, and fails the event unless it gave what the twin gives.
struct Spread {
    src: Token<Buffer<f32>>,
    kernel: Kernel<(In<f32>, Out<f32>, u32)>,
    checked: beamfence::Counter,
}

fn spread(input: &[f32], output: &mut [f32], n: u32) {
    for (i, out) in output.iter_mut().enumerate() {
        let window = || (i..i + 4).map(|k| input[k % n as usize]);
        *out = window().fold(f32::MIN, f32::max) - window().fold(f32::MAX, f32::min);
    }
}

impl Module for Spread {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        // SAFETY: the kernel indexes two buffers of length `n` below `n`, and writes each element once.
        let kernel = unsafe {
            setup.kernel(beamfence::prebuilt!("window"), "filters::spread<4, float>", spread)
        };
        Ok(Self { src: setup.consumes(&params.src), kernel, checked: setup.counter("checked") })
    }
}

impl ExternalWork for Spread {
    type State = Pending<HostBuffer<f32>>;

    fn acquire(&mut self, event: &mut Acquire) -> Result<Self::State> {
        let input = event.get(&self.src)?;
        let mut output = event.queue().alloc(input.len())?;
        // Half the threads that the input needs, so that the kernel's loop relies on `gridDim`.
        let grid = Grid::covering(input.len().div_ceil(2));
        event.queue().launch(&self.kernel, grid, (input, &mut output, input.len() as u32))?;
        event.download(&output)
    }

    fn produce(&mut self, event: &mut Event, copy: Self::State, done: &Done) -> Result {
        let input = numbers(event.id().event);
        let mut expected = vec![0.0; input.len()];
        spread(&input, &mut expected, input.len() as u32);
        ensure!(done.take(copy)?[..] == expected[..], "the kernel and its twin differ");
        self.checked.add(1);
        Ok(())
    }
}

fn run(backend: &str, batch: usize, submit: &str) -> Summary {
    let mut registry = Registry::new();
    registry.source::<Numbers>("Numbers").external_work::<Spread>("Spread");
    let text = format!(
        "process = {{ events = 200, threads = 2, streams = 8 }}
         device = {{ backend = '{backend}', submit = '{submit}', batch = {batch} }}
         source.type = 'Numbers'
         modules.spread = {{ type = 'Spread', src = 'source' }}"
    );
    let summary = Job::new(&registry, &Config::parse(&text).unwrap()).unwrap().run().unwrap();
    assert_eq!(summary.modules["spread"].counters["checked"], 200);
    summary
}

#[test]
fn the_module_runs_with_or_without_nvcc() {
    run("cpu", 1, "auto");
    assert_eq!(run("sim", 4, "graph").device.eager_commands, 0);
}

#[test]
fn the_kernel_is_replayed_on_a_gpu() {
    if std::env::var_os("BEAMFENCE_REQUIRE_GPU").is_none()
        && !std::path::Path::new("/dev/nvidiactl").exists()
    {
        // This goes past the test runner's capture, so that the skip is seen.
        return std::io::stderr()
            .write_all(b"SKIPPED the_kernel_is_replayed_on_a_gpu: needs a GPU\n")
            .unwrap();
    }
    assert_eq!(run("cuda", 1, "eager").device.graph_launches, 0);
    for batch in [1, 4] {
        let device = run("cuda", batch, "graph").device;
        assert!(device.graph_launches > 0 && device.eager_commands == 0, "{device:?}");
    }
}
