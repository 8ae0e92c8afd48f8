//! Correct kernels give the right values, and debug mode has nothing to say about them.

use std::sync::{Arc, OnceLock};

use beamfence::device::{Accumulator, Atomic, Cuda};
use beamfence::prelude::*;

use crate::pipeline::{Log, Pipeline, given};
use crate::{CHECKED, Launch, support};

const BATCHED: &str =
    "device.backend=sim device.submit=graph device.batch=2 process.streams=2 process.events=2";

fn launch(kernel: &str, grid: Grid, n: u32) -> Launch {
    Launch::new("results.cu", include_str!("results.cu"), kernel, grid, n)
}

#[track_caller]
fn expect_in(modes: &[&str], launch: &Launch, expected: impl Fn(u32) -> u32) {
    let expected: Vec<u32> = (0..launch.n).map(expected).collect();
    for mode in modes {
        let outs = launch.run(mode).unwrap_or_else(|error| panic!("{mode}: {error}"));
        assert!(!outs.is_empty());
        outs.iter().for_each(|out| assert_eq!(*out, expected, "`{}` with {mode}", launch.kernel));
    }
}

#[track_caller]
fn expect(kernel: &str, grid: Grid, n: u32, expected: impl Fn(u32) -> u32) {
    expect_in(&["", CHECKED], &launch(kernel, grid, n), expected);
}

fn listed(values: &[u32]) -> impl Fn(u32) -> u32 {
    |index| values[index as usize]
}

#[test]
fn grids_have_three_dimensions_and_blocks_shared_memory() {
    let grid = Grid::new_3d([2, 3, 2], [5, 4, 3]);
    expect("coordinates", grid, 720, |i| {
        let (block, thread) = (i / 60, i % 60);
        let of_block = block % 2 + 10 * (block / 2 % 3) + 100 * (block / 6);
        thread % 5 + 10 * (thread / 5 % 4) + 100 * (thread / 20) + 1000 * of_block
    });
    let reverse = launch("reverse", grid.shared_bytes(240), 720);
    expect_in(&["", CHECKED, BATCHED], &reverse, |i| i / 60 * 60 + 59 - i % 60);
    let far = launch("far_block", Grid::new((1 << 20) + 1, 1024), 1024);
    expect_in(&[""], &far, |t| (1 << 30) + t);
    expect("structs", Grid::new(1, 32), 32, |t| 31 - t + 100 * (t | 1) + 97 + t % 3);
    expect("tile_as_vectors", Grid::new(1, 32), 32, |t| 31 - t + 200 * (t % 3));
    expect("aligned", Grid::new(1, 1), 1, |_| 128_016);
    expect("large_frame", Grid::new(1, 64), 64, |t| t * 64 + t);
}

#[test]
fn barriers_count_votes() {
    expect("votes", Grid::new(1, 1024), 1024, |_| 342 * 100 + 10 + 1);
    expect_in(&[""], &launch("early_exit", Grid::new(1, 70), 70), |t| 35 * (1 - t % 2));
}

#[test]
fn warps_pass_values() {
    let sum = |t: u32| (t / 32 * 32..=t).sum::<u32>() + 10_000 * (t | 31).min(74);
    expect("warp_sums", Grid::new_3d([1; 3], [25, 3, 1]), 75, sum);
    expect("sides", Grid::new(1, 64), 64, |t| match t % 4 {
        0 => 0,
        2 => 0x4444 << (t & 16),
        _ => 0xaaaa_aaaa ^ (t / 32 * 32 + 3),
    });
    expect("nested_masks", Grid::new(1, 4), 4, listed(&[60, 61, 62, 0]));
    expect("sync_warp", Grid::new(1, 64), 64, |t| t ^ 1);
    expect("lanes", Grid::new(1, 40), 40, |t| t % 32 + 4);
    let below = |rank| if rank < 6 { rank + 2 } else { rank };
    expect("groups", Grid::new(2, 64), 128, |i| (7 - i % 64 / 8) * 64 + 28 + 1000 * below(i % 8));
    expect_in(&[""], &launch("in_step", Grid::new(1, 64), 64), |i| if i == 0 { 2016 } else { 0 });
}

#[test]
fn lanes_in_other_calls_or_turns_of_a_loop_are_not_active_together() {
    expect("together", Grid::new(1, 64), 8, listed(&[22, 42, 16, 48, 32, 32, 32, 32 * 32]));
}

#[test]
fn threads_and_blocks_talk_through_atomics_and_flags() {
    expect("histogram", Grid::new(3, 64), 192, |i| [48, 48, 48, 48, 7, 0][i.min(5) as usize]);
    expect("last_block", Grid::new(4, 32), 5, listed(&[16, 3, 5, 3, 5]));
    expect("lock", Grid::new(2, 8), 2, listed(&[0, 16]));
    expect("swap_loop", Grid::new(2, 64), 1, |_| 2 * 2016);
    expect("flags", Grid::new(1, 96), 4, listed(&[1, 41, 42, 1]));
}

#[test]
fn a_shift_by_the_width_or_more_leaves_no_bits() {
    expect("wide_shifts", Grid::new(1, 40), 40, |t| {
        let mask = 1u32.unbounded_shl(t).wrapping_sub(1);
        mask.wrapping_add((-8i32).unbounded_shr(t) as u32)
    });
    for own in [
        "struct A { __device__ A operator<<(int n) { return {x + n}; } int x; };\nKERNEL(k) { *out = (A{4} << n).x; }",
        "enum A { a = 4 };\n__device__ int operator<<(A x, unsigned n) { return x + n; }\nKERNEL(k) { *out = a << n; }",
    ] {
        expect_in(&[""], &Launch::new("own.cu", own, "k", Grid::new(1, 1), 1), |_| 5);
    }
}

#[test]
fn a_template_is_named_as_for_nvrtc() {
    expect_in(&[""], &launch("physics::scaled<3, unsigned>", Grid::new(1, 9), 9), |t| 3 * t);
}

/// Every thread of every event adds 1 to the one accumulator of the job.
struct Counting {
    kernel: Kernel<(Atomic,)>,
    sum: Arc<OnceLock<Accumulator>>,
    totals: Arc<Log<u64>>,
}

impl Module for Counting {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        let text = "__global__ void count(unsigned long long* sum) { atomicAdd(sum, 1); }";
        // SAFETY: it touches one element, with an atomic.
        let kernel = unsafe { setup.cuda_kernel(Cuda::new("count.cu", text), "count") };
        Ok(Self { kernel, sum: setup.shared(|| Ok(OnceLock::new()))?, totals: given(setup) })
    }

    fn begin_job(&mut self, hook: &mut Hook<'_>) -> Result {
        let _ = self.sum.set(hook.accumulator(1)?);
        Ok(())
    }

    fn end_job(&mut self, hook: &mut Hook<'_>) -> Result {
        self.totals.note(hook.totals(self.sum.get().unwrap())?[0])
    }
}

impl Producer for Counting {
    fn produce(&mut self, event: &mut Event<'_>) -> Result {
        event.queue().launch(&self.kernel, Grid::new(1000, 1000), (self.sum.get().unwrap(),))
    }
}

#[test]
fn events_that_run_at_once_lose_nothing_of_an_accumulator() {
    let (mut pipeline, totals) = (Pipeline::new("cpu"), Log::<u64>::new());
    pipeline.registry.producer::<Counting>("Counting");
    pipeline
        .add("modules.m", "Counting", totals.clone())
        .set("process.events=40 paths.p=['m']")
        .run();
    assert_eq!(totals.take().into_iter().max(), Some(40_000_000));
}

const INTRINSICS: &str = include_str!("intrinsics.cu");
const THREADS: usize = 80;

/// For each line of intrinsics.cu from 1, what the threads put.
fn intrinsics(settings: &str) -> Vec<Vec<u64>> {
    let n = 2 * THREADS * (INTRINSICS.lines().count() + 1);
    let grid = Grid::new(1, THREADS as u32);
    let out = Launch::new("intrinsics.cu", INTRINSICS, "intrinsics", grid, n as u32).run(settings);
    let words: Vec<u64> = bytemuck::pod_collect_to_vec(&out.unwrap_or_else(|it| panic!("{it}"))[0]);
    words.chunks(THREADS).skip(1).map(<[u64]>::to_vec).collect()
}

fn assert_same_intrinsics(ours: &str, theirs: &str) {
    let mut differences = String::new();
    for ((ours, theirs), line) in
        intrinsics(ours).iter().zip(intrinsics(theirs)).zip(INTRINSICS.lines())
    {
        let threads: Vec<_> = (0..THREADS).filter(|&t| ours[t] != theirs[t]).collect();
        if !threads.is_empty() {
            differences += &format!("\n{} differs in {} threads:", line.trim(), threads.len());
        }
        for &t in threads.iter().take(6) {
            differences += &format!("\n  thread {t}: {:#x} against {:#x}", ours[t], theirs[t]);
        }
    }
    assert!(differences.is_empty(), "{ours} against {theirs}:{differences}");
}

#[test]
fn intrinsics_give_the_same_bits_when_they_are_checked() {
    assert_same_intrinsics("device.backend=cpu", CHECKED);
}

#[test]
fn gpu_intrinsics_give_the_same_bits_as_on_the_cpu() {
    if support::gpu() {
        assert_same_intrinsics("device.backend=cpu", "device.backend=cuda");
    }
}
