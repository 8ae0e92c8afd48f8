//! Kernels that run on the CPU from their CUDA source, and what debug mode finds in them.

mod bundled;
mod faults;
mod loading;
#[path = "../support/pipeline.rs"]
mod pipeline;
mod results;
#[path = "../support/mod.rs"]
mod support;

use beamfence::device::Cuda;
use beamfence::prelude::*;

use self::pipeline::{Log, Pipeline, then};

const CHECKED: &str = "device.backend=sim device.debug=true";

/// One launch of a kernel `(const unsigned* in, unsigned* out, unsigned n)`, where `in[i]` is `i`.
#[derive(Clone)]
struct Launch {
    source: Cuda,
    /// All that are declared, so that the launches of one source share its compilation.
    kernels: Vec<String>,
    kernel: String,
    grid: Grid,
    /// Of `in` and `out`.
    n: u32,
    is_cleared: bool,
}

impl Launch {
    /// Declares each kernel whose line in `text` begins with `KERNEL(name)`.
    fn new(file: &'static str, text: &'static str, kernel: &str, grid: Grid, n: u32) -> Self {
        let declared =
            text.lines().filter_map(|line| line.strip_prefix("KERNEL(")?.split_once(')'));
        let mut kernels: Vec<String> = declared.map(|(name, _)| name.to_owned()).collect();
        if !kernels.iter().any(|known| known == kernel) {
            kernels = vec![kernel.to_owned()];
        }
        let source = Cuda::new(file, text).define(
            "KERNEL(name)",
            "__global__ void name(const unsigned* in, unsigned* out, unsigned n)",
        );
        Self { source, kernels, kernel: kernel.to_owned(), grid, n, is_cleared: true }
    }

    /// Each event's `out`, or the job's error.
    fn run(&self, settings: &str) -> Result<Vec<Vec<u32>>, String> {
        let (mut pipeline, log) = (Pipeline::new("cpu"), Log::new());
        let (this, outs) = (self.clone(), log.clone());
        pipeline.set("process.events=1 process.streams=1").set(settings).external(
            "m",
            move |setup| {
                let mut declare = |name: &String| -> Kernel<(In<u32>, Out<u32>, u32)> {
                    // SAFETY: the kernels that break the promise run only where that is caught.
                    unsafe { setup.cuda_kernel(this.source.clone(), name) }
                };
                let all: Vec<_> = this.kernels.iter().map(|name| (name, declare(name))).collect();
                let kernel = all.into_iter().find(|(name, _)| **name == this.kernel).unwrap().1;
                let (Self { grid, n, is_cleared, .. }, outs) = (this.clone(), outs.clone());
                move |event| {
                    let queue = event.queue();
                    let input = queue.upload(&Vec::from_iter(0..n))?;
                    let start =
                        if is_cleared { queue.zeros(n as usize) } else { queue.alloc(n as usize) }?;
                    // What was never written stays so through a copy.
                    let mut out = queue.zeros(n as usize)?;
                    queue.copy(&start, &mut out)?;
                    queue.launch(&kernel, grid, (&input, &mut out, n))?;
                    let (copy, outs) = (queue.download(&out)?, outs.clone());
                    then(move |_, done| outs.note(done.take(copy)?.to_vec()))
                }
            },
        );
        let job =
            pipeline.set("paths.p=['m']").job().map_err(|error| format!("at load: {error}"))?;
        pipeline.execute_job(job).1.map(|()| log.take()).map_err(|error| error.to_string())
    }
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
