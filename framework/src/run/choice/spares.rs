//! Calling `begin_job` for the streams that a job starts with, and for the spare ones that it can afford.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::device::Memory;
use crate::plan::{Allowance, StreamCount, Supply};
use crate::run::event::{Schedule, Services};

/// Spare streams' lasting buffers may take one part in so many of a device's free memory.
const DEVICE_PARTS: u64 = 32;
/// What a device is taken to have free if it cannot tell yet.
const SMALL_DEVICE: u64 = 2 << 30;

/// Returns how many streams have begun, which is at least the `first`. It is no more if the
/// program that runs the job `is_told` that number.
///
/// # Safety
/// No stream has been posted yet.
pub unsafe fn begin_streams(schedule: &Schedule, first: usize, is_told: bool) -> StreamCount {
    let Services { plan, devices, hooks, status, .. } = &schedule.services;
    let has_spares = plan.streams.streams > first;
    let mut allowance = has_spares.then(|| Allowance::new(devices.memories().map(device_supply)));
    let mut quickest = Duration::MAX;
    for stream in 0..first as u32 {
        let started = Instant::now();
        // SAFETY: no worker has the stream, or can get it while this runs.
        hooks.call_stream_for_job(stream, &mut unsafe { schedule.instances(stream) }, true);
        quickest = quickest.min(started.elapsed());
        // The first may load a library or upload a model for all, so the others tell more.
        if let Some(allowance) = allowance.as_mut().filter(|_| stream == 0) {
            allowance.note_first(1, quickest);
        }
    }
    let Some(mut allowance) = allowance.filter(|_| !status.has_failed()) else {
        return StreamCount { streams: first, ..plan.streams.clone() };
    };
    if is_told {
        let why = "the program has called `Job::info`, and so may rely on the number of streams";
        return StreamCount { streams: first, shortage: Some(why.to_owned()) };
    }
    if first > 1 {
        allowance.note_first(first - 1, quickest);
    }
    let mut streams = first;
    let wanted = (plan.streams.streams - first, "`begin_job` on more streams");
    let begun = allowance.spend(wanted, |count| {
        for stream in streams as u32..(streams + count) as u32 {
            // SAFETY: no worker has the stream, or can get it while this runs.
            let begun =
                hooks.begin_spare_stream(stream, &mut unsafe { schedule.instances(stream) });
            begun.map_err(|error| format!("on one more stream, {error}"))?;
            streams += 1;
        }
        Ok(())
    });
    StreamCount { streams, shortage: begun.err().or_else(|| plan.streams.shortage.clone()) }
}

fn device_supply(memory: &Memory) -> Supply<'_> {
    let lasting = || memory.lasting.load(Relaxed);
    // An event may need all that a limit leaves it, and fails if it cannot have that.
    if memory.device.limit.is_some() {
        return Supply::new("`device.memory_limit`", || 0, lasting);
    }
    let Some(free) = memory.free_bytes() else {
        return Supply::new("device memory", || SMALL_DEVICE / DEVICE_PARTS, lasting);
    };
    // A library's memory is in no pool, and the pool's comes in slabs.
    let in_use = move || lasting().max(free.saturating_sub(memory.free_bytes().unwrap_or(0)));
    Supply::new("device memory", || memory.free_bytes().unwrap_or(0) / DEVICE_PARTS, in_use)
}
