//! A kernel's mistakes end the job with a message, and debug mode on `sim` finds those that do not show.

use std::process::Command;

use beamfence::prelude::*;

use crate::{CHECKED, Launch, assert_says, support};

const FAULTS: &str = include_str!("faults.cu");

fn launch(kernel: &str, grid: Grid) -> Launch {
    Launch::new("gpu/my faults.cu", FAULTS, kernel, grid, 64)
}

/// Each `{comment}` in `parts` stands for the file and line that has the kernel's name and that comment.
#[track_caller]
fn expect_in(mode: &str, launch: &Launch, parts: &[&str]) {
    let kernel = &launch.kernel;
    let error = launch.run(mode).expect_err(kernel);
    let place = |piece: &str| {
        let Some((comment, rest)) = piece.split_once('}') else { return piece.to_owned() };
        let comment = format!("// {kernel} {comment}");
        let line =
            FAULTS.lines().position(|line| line.ends_with(comment.trim_end())).expect(&comment);
        format!("gpu/my faults.cu:{}{rest}", line + 1)
    };
    assert_says(&error, &["device fault", &format!("kernel `{kernel}`: ")]);
    parts
        .iter()
        .for_each(|part| assert_says(&error, &[&part.split('{').map(place).collect::<String>()]));
}

#[track_caller]
fn expect(kernel: &str, blocks: u32, threads: u32, parts: &[&str]) {
    expect_in(CHECKED, &launch(kernel, Grid::new(blocks, threads).shared_bytes(256)), parts);
}

#[test]
fn races_in_shared_memory_are_found() {
    let message = "a race in shared memory: thread 32 of block 0 writes a `__shared__` variable at {writes}, \
        which thread 0 of block 0 reads at {reads}, and no __syncthreads() lies between";
    expect("next_warp", 1, 64, &[message]);
    expect(
        "next_lane",
        1,
        32,
        &[
            "thread 1 of block 0 reads",
            "at {reads}, which thread 0",
            "{writes}, and no __syncwarp()",
        ],
    );
    expect("half_synced", 1, 32, &["a race in shared memory", "{}"]);
    expect("second_barrier_missing", 1, 64, &["a race in shared memory", "{reads}", "{writes}"]);
    expect("shuffle_orders_nothing", 1, 32, &["a race in shared memory", "{}"]);
    expect("volatile_lanes", 1, 32, &["a race in shared memory", "{}"]);
}

#[test]
fn races_in_global_memory_are_found() {
    expect(
        "no_atomic",
        1,
        2,
        &["a race in global memory: thread 1 of block 0 reads argument 2 at {}"],
    );
    expect(
        "no_atomic",
        2,
        1,
        &["thread 0 of block 1", "thread 0 of block 0", "nothing orders the two blocks"],
    );
    expect("last_wins", 1, 2, &["thread 1 of block 0 writes argument 2 at {}, which thread 0"]);
    expect(
        "cleared_late",
        1,
        64,
        &["atomically updates argument 2 at {adds}", "writes at {clears}"],
    );
    expect("no_fence", 2, 1, &["thread 0 of block 1 reads argument 2 at {}"]);
    expect("variable_race", 1, 2, &["a `__device__` variable at {}"]);
    let in_3d = launch("blocks_overlap", Grid::new_3d([1, 2, 1], [4, 1, 1]));
    expect_in(CHECKED, &in_3d, &["thread 0 of block (0, 1, 0) writes", "{}"]);
}

#[test]
fn accesses_outside_the_arguments_are_found() {
    let message = "thread 64 of block 0 writes 4 bytes outside its arguments at {}: byte 256 of argument 2, which has 256 bytes";
    expect("past_the_end", 1, 128, &[message]);
    expect(
        "before_the_start",
        1,
        1,
        &["reads 4 bytes outside its arguments at {}: byte -4 of argument 1"],
    );
    expect("atomic_outside", 1, 1, &["outside its arguments at {}"]);
    expect("copy_outside", 1, 1, &["reads 257 bytes outside its arguments at {}"]);
    expect("variable_outside", 1, 5, &["thread 4 ", "{}: byte 16 of a `__device__` variable"]);
    expect(
        "shared_outside",
        1,
        32,
        &["thread 31 of block 0 writes 4 bytes outside its shared memory at {}"],
    );
    expect(
        "second_barrier_missing",
        1,
        65,
        &["thread 64 of block 0 writes 4 bytes outside its shared memory at {writes}"],
    );
    expect("input_written", 1, 1, &["writes argument 1 at {}, which it may only read"]);
    expect("misaligned", 1, 1, &["a misaligned address", "{}"]);
}

#[test]
fn overruns_of_constants_and_local_arrays_are_found() {
    let compiler = std::env::var("CXX").unwrap_or("c++".into());
    let version = Command::new("sh").args(["-c", &format!("{compiler} --version")]).output();
    if String::from_utf8_lossy(&version.unwrap().stdout).contains("clang") {
        return support::skip("GCC as the C++ compiler");
    }
    expect("constant_outside", 1, 5, &["thread 4 of block 0 reads outside an array at {}"]);
    expect("static_outside", 1, 5, &["thread 4 of block 0 reads", "{}: byte 16 of"]);
    expect("local_outside", 1, 5, &["thread 4 of block 0 writes outside an array at {}"]);
}

#[test]
fn reads_of_unwritten_memory_are_found() {
    let fresh = |kernel| Launch { is_cleared: false, ..launch(kernel, Grid::new(1, 64)) };
    let message = "thread 0 of block 0 reads global memory that was never written at {}: byte 20 of argument 2";
    expect_in(CHECKED, &fresh("global_unwritten"), &[message]);
    expect_in(CHECKED, &fresh("sum_unwritten"), &["never written at {}"]);
    expect(
        "shared_unwritten",
        2,
        32,
        &["thread 0 of block 1 reads shared memory that was never written at {}"],
    );
}

#[test]
fn barriers_that_not_all_threads_reach_are_found() {
    let message = "not all threads reach the barrier at {}: thread 0 of block 0 waits there, but thread 40 of block 0 has ended";
    expect("some_end", 1, 64, &[message]);
    expect(
        "two_barriers",
        1,
        64,
        &["the barrier at {first}", "thread 32 of block 0 waits at {second}"],
    );
    for mode in ["", CHECKED] {
        let of_warp = |kernel| launch(kernel, Grid::new(1, 32));
        expect_in(
            mode,
            &of_warp("barrier_or_vote"),
            &["the barrier at {barrier}: thread 3 ", "waits at {vote}"],
        );
        expect_in(mode, &of_warp("other_masks"), &["the same mask at {}", "thread 16 "]);
        expect_in(
            mode,
            &of_warp("other_primitives"),
            &["at {shuffle}: thread 0 ", "thread 16 of block 0 waits at {vote}"],
        );
        expect_in(
            mode,
            &of_warp("not_in_mask"),
            &["thread 16 of block 0 is not in the mask 0x0000ffff that it gives at {}"],
        );
    }
}

#[test]
fn what_would_crash_or_differ_from_a_gpu_is_an_error() {
    for mode in ["", CHECKED] {
        let expect =
            |kernel, parts: &[&str]| expect_in(mode, &launch(kernel, Grid::new(3, 32)), parts);
        expect("traps", &["of block 2 traps at {}"]);
        expect("divides", &["divides an integer by zero at {}"]);
        expect("casts", &["converts -96 to 'unsigned int', which cannot hold it, at {}"]);
        expect("shifts", &["by 32 bits at {}"]);
        expect("null_pointer", &["at {}"]);
        expect("recurses", &["overflows its stack"]);
    }
    expect_in("", &launch("waits_for_later_block", Grid::new(2, 2)), &["of block 0 spins at {}"]);
}

#[test]
fn assertions_are_on_in_debug_mode() {
    launch("asserts", Grid::new(1, 32)).run("").unwrap();
    expect("asserts", 1, 32, &["thread 7 of block 0 fails the assertion `in[T] < 7` at {}"]);
}
