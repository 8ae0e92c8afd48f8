//! Where to look from a point, given what limits it.

use super::trial::Size;
use crate::config::keys::MAX_STREAMS;
use crate::scan::diagnosis::Limit;

/// Batches need this many times their size in streams, to be full while others are on the device.
const STREAMS_PER_BATCH: usize = 16;
/// Small batches gain little, so the first one to try is well above 1.
const FIRST_BATCH: usize = 8;
const LARGEST_BATCH: usize = 256;
/// Threads that are busy and wait for no device gain nothing from more streams each than this.
const STREAMS_PER_BUSY_THREAD: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Space {
    pub cores: usize,
    pub on_device: bool,
    pub batches: bool,
}

/// The neighbours of `from`, the most promising first. The diagnosis adds a long stride and decides
/// the order, but rules little out: it names one limit, and the next may be close behind.
pub(super) fn moves(from: Size, limit: Limit, space: Space) -> Vec<Size> {
    let (Size { threads, streams, batch }, Space { cores, on_device, batches }) = (from, space);
    let with_threads = |threads| Size { threads, ..from };
    let with_streams = |streams| Size { streams, ..from };
    let with_batch = |batch, streams| Size { threads, streams, batch };

    let is_busy = !on_device && matches!(limit, Limit::Cpu | Limit::Source | Limit::SerialModule);
    let has_enough = is_busy && streams >= STREAMS_PER_BUSY_THREAD * threads;
    let more_streams = Vec::from_iter((!has_enough).then(|| with_streams(2 * streams)));
    let more_threads = (2 * threads).min(cores);
    let more_threads =
        vec![Size { threads: more_threads, streams: streams.max(more_threads), batch }];
    let larger_batch = match batch {
        _ if !batches => Vec::new(),
        1 => [FIRST_BATCH, 2]
            .map(|batch| with_batch(batch, streams.max(STREAMS_PER_BATCH * batch)))
            .to_vec(),
        _ => vec![with_batch(2 * batch, 2 * streams), with_batch(2 * batch, streams)],
    };
    let mut smaller = vec![with_threads(threads / 2), with_threads(threads * 3 / 4)];
    if batch > 1 {
        smaller.extend([with_batch(batch / 2, streams / 2), with_batch(batch / 2, streams)]);
    }
    smaller.push(with_streams(streams / 2));

    let stride = vec![with_streams(4 * streams)];
    let order = match limit {
        Limit::CriticalPath | Limit::Unknown => {
            vec![stride, more_streams, larger_batch, more_threads, smaller]
        }
        Limit::Launches if batches => vec![larger_batch, more_streams, more_threads, smaller],
        Limit::Launches => vec![stride, more_streams, more_threads, smaller],
        Limit::Cpu | Limit::Source => vec![more_threads, larger_batch, more_streams, smaller],
        Limit::SerialModule | Limit::Copies | Limit::Gpu => {
            vec![larger_batch, more_streams, smaller, more_threads]
        }
    };
    let is_sensible = |size: &Size| {
        size.threads > 0
            && (size.batch..=MAX_STREAMS as usize).contains(&size.streams)
            && size.batch <= LARGEST_BATCH
    };
    order.into_iter().flatten().filter(is_sensible).collect()
}
