//! Decoding a source's input ahead of its `read`, on those of the job's threads that are idle.
//!
//! ```
//! use beamfence::ahead::Ahead;
//!
//! // Finding a piece is serial. Each comes with the bytes that it will take once it is decoded.
//! let baskets = (1..=3).map(|length| (vec![7u8; length], 4 * length));
//! let decoded = Ahead::new(64 << 20, baskets, |packed| packed.repeat(4));
//! assert!(decoded.map(|bytes| bytes.len()).eq([4, 8, 12]));
//! ```

// Why it cannot deadlock: the taker does any work that nobody has begun, so it waits only for work
// that is running on another thread. A helper waits only as the taker of another `Ahead`. That one's
// `decode` does not wait in rayon, which could run this helper on top of it.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// How many pieces may be ahead, for each thread that can help.
const PIECES_PER_HELPER: usize = 4;
/// The same for [`Ahead::uneven`], where the bytes are the limit that counts.
const UNEVEN_PIECES_PER_HELPER: usize = 128;

/// Whether an [`Ahead`] that is made here would have other threads to work on. There are none in a
/// job with one thread, while a job is loaded, and for a source that has a pipe among its files.
pub fn has_helpers() -> bool {
    threads() > 1
}

/// Never those of rayon's global pool, which asking for them would start.
fn threads() -> usize {
    rayon::current_thread_index().map_or(1, |_| rayon::current_num_threads())
}

/// An iterator over pieces of input, which other threads find and decode before they are asked for.
///
/// Make it in [`Source::read`](crate::Source::read). Pieces come in their order, and so does a panic.
/// Make an error part of its piece, and it too is seen only when the input gets there. A piece should
/// take about a millisecond or more, and must not wait for a pipe or for an event. If another `Ahead`
/// takes from this one, this one's `pieces` and `decode` must not use `par_iter` or `join` either.
pub struct Ahead<T>(Arc<Shared<T>>);

type Decode<T> = Box<dyn FnOnce() -> T>;
type Finder<T> = Box<dyn Iterator<Item = (Decode<T>, usize)> + Send>;

struct Shared<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
    /// Zero if there are no helpers.
    most_pieces: usize,
    most_bytes: usize,
}

struct State<T> {
    /// `None` while a thread uses it, and after its end.
    finder: Option<Finder<T>>,
    has_ended: bool,
    /// Those that have been found and not taken.
    pieces: VecDeque<Piece<T>>,
    bytes: usize,
    /// The number of the first of `pieces`.
    taken: u64,
    /// Whether a helper has been asked for, and has not come yet.
    has_invited: bool,
}

struct Piece<T> {
    bytes: usize,
    /// `None` while a thread decodes it.
    decoded: Option<std::thread::Result<T>>,
}

impl<T: Send + 'static> Ahead<T> {
    /// `pieces` runs on one thread at a time, and `decode` on many. Each piece comes with the bytes
    /// that it will take, and no further one is begun while those ahead have `most_bytes`.
    ///
    /// Input that cannot be split is decoded in `pieces`, which still runs beside `read`.
    pub fn new<P: 'static>(
        most_bytes: usize,
        pieces: impl Iterator<Item = (P, usize)> + Send + 'static,
        decode: impl Fn(P) -> T + Send + Sync + 'static,
    ) -> Self {
        Self::with_limits(PIECES_PER_HELPER * (threads() - 1), most_bytes, pieces, decode)
    }

    /// Like [`new`](Self::new), for pieces that differ much in size or are taken many at a time, such
    /// as the columns of a cluster. Many more may be ahead, up to `bytes_per_thread` for each of the
    /// job's threads. No piece counts for more than that, so each thread can have one.
    pub fn uneven<P: 'static>(
        bytes_per_thread: usize,
        pieces: impl Iterator<Item = (P, usize)> + Send + 'static,
        decode: impl Fn(P) -> T + Send + Sync + 'static,
    ) -> Self {
        let pieces = pieces.map(move |(piece, bytes)| (piece, bytes.min(bytes_per_thread)));
        let most_bytes = bytes_per_thread.saturating_mul(threads());
        Self::with_limits(UNEVEN_PIECES_PER_HELPER * (threads() - 1), most_bytes, pieces, decode)
    }

    fn with_limits<P: 'static>(
        most_pieces: usize,
        most_bytes: usize,
        pieces: impl Iterator<Item = (P, usize)> + Send + 'static,
        decode: impl Fn(P) -> T + Send + Sync + 'static,
    ) -> Self {
        let decode = Arc::new(decode);
        let finder = pieces.map(move |(piece, bytes)| {
            let decode = decode.clone();
            (Box::new(move || decode(piece)) as Decode<T>, bytes)
        });
        let state = Mutex::new(State {
            finder: Some(Box::new(finder)),
            has_ended: false,
            pieces: VecDeque::new(),
            bytes: 0,
            taken: 0,
            has_invited: false,
        });
        let shared = Arc::new(Shared { state, changed: Condvar::new(), most_pieces, most_bytes });
        shared.invite(&mut shared.state.lock(), most_pieces as u64);
        Self(shared)
    }
}

impl<T: Send + 'static> Iterator for Ahead<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let shared = &self.0;
        let mut state = shared.state.lock();
        let until = state.taken + 1 + shared.most_pieces as u64;
        loop {
            if let Some(decoded) = state.take_first() {
                // Waking a thread is worth it for several pieces.
                if 2 * state.pieces.len() <= shared.most_pieces {
                    shared.invite(&mut state, until);
                }
                drop(state);
                return Some(decoded.unwrap_or_else(|panic| resume_unwind(panic)));
            }
            if state.pieces.is_empty() && state.has_ended {
                return None;
            }
            if state.finder.is_some() && (state.pieces.is_empty() || shared.has_room(&state)) {
                shared.do_piece(&mut state, until);
            } else {
                shared.changed.wait(&mut state);
            }
        }
    }
}

/// It does not wait: a helper ends the piece that it has, and drops it.
impl<T> Drop for Ahead<T> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.has_ended = true;
        let _unused = (state.finder.take(), std::mem::take(&mut state.pieces));
        drop(state);
    }
}

impl<T> State<T> {
    fn take_first(&mut self) -> Option<std::thread::Result<T>> {
        let decoded = self.pieces.front_mut()?.decoded.take()?;
        self.bytes -= self.pieces.pop_front()?.bytes;
        self.taken += 1;
        Some(decoded)
    }

    fn found(&self) -> u64 {
        self.taken + self.pieces.len() as u64
    }
}

impl<T: Send + 'static> Shared<T> {
    fn has_room(&self, state: &State<T>) -> bool {
        state.pieces.len() < self.most_pieces && state.bytes < self.most_bytes
    }

    /// A helper stops at piece number `until`, and so do those that it invites. rayon may run it under
    /// a module that waits in `par_iter`, which it must not hold up for the rest of the input.
    fn has_work(&self, state: &State<T>, until: u64) -> bool {
        state.finder.is_some() && self.has_room(state) && state.found() < until
    }

    fn invite(self: &Arc<Self>, state: &mut State<T>, until: u64) {
        if state.has_invited || !self.has_work(state, until) || !has_helpers() {
            return;
        }
        state.has_invited = true;
        let shared = self.clone();
        rayon::spawn(move || {
            let mut state = shared.state.lock();
            state.has_invited = false;
            while shared.has_work(&state, until) {
                shared.do_piece(&mut state, until);
            }
        });
    }

    /// Finds the next piece and decodes it, both without the lock.
    fn do_piece(self: &Arc<Self>, state: &mut MutexGuard<'_, State<T>>, until: u64) {
        let mut finder = state.finder.take().expect("no other thread has it");
        let find = move || finder.next().map(|piece| (piece, finder));
        let found = MutexGuard::unlocked(state, || catch_unwind(AssertUnwindSafe(find)));
        self.changed.notify_one();
        let ((decode, bytes), finder) = match found {
            Ok(Some(found)) if !state.has_ended => found,
            Ok(unwanted) => {
                state.has_ended = true;
                return MutexGuard::unlocked(state, || drop(unwanted));
            }
            Err(panic) => {
                state.has_ended = true;
                return state.pieces.push_back(Piece { bytes: 0, decoded: Some(Err(panic)) });
            }
        };
        let (number, bytes) = (state.found(), bytes.min(self.most_bytes));
        state.pieces.push_back(Piece { bytes, decoded: None });
        state.bytes = state.bytes.saturating_add(bytes);
        state.finder = Some(finder);
        self.invite(state, until);

        let decoded = MutexGuard::unlocked(state, || catch_unwind(AssertUnwindSafe(decode)));
        let index = (number - state.taken) as usize;
        match state.pieces.get_mut(index) {
            Some(piece) => piece.decoded = Some(decoded),
            None => MutexGuard::unlocked(state, || drop(decoded)),
        }
        self.changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use rayon::prelude::*;

    use super::*;

    fn on_threads(count: usize, work: impl FnOnce() + Send) {
        rayon::ThreadPoolBuilder::new().num_threads(count).build().unwrap().install(work);
    }

    fn numbers(count: u64) -> impl Iterator<Item = (u64, usize)> {
        (0..count).map(|number| (number, 1))
    }

    #[test]
    fn pieces_come_in_order_also_when_nested_in_each_other_and_in_parallel_iterators() {
        let sum = |count| Ahead::new(8, numbers(count), |it| it).sum::<u64>();
        let check = move || {
            let nested = Ahead::new(8, numbers(100), move |count| {
                let sums = [count; 3];
                if has_helpers() { sums.into_par_iter().map(sum).max() } else { Some(sum(count)) }
            });
            assert!(nested.eq((0..100).map(|count| Some((0..count).sum()))));
        };
        check();
        for threads in [1, 2, 5] {
            on_threads(threads, || (0..4).into_par_iter().for_each(|_| check()));
        }
    }

    #[test]
    fn pieces_are_decoded_side_by_side() {
        let all = Barrier::new(3);
        let decode = move |_| all.wait().is_leader();
        on_threads(3, || assert_eq!(Ahead::new(8, numbers(3), decode).filter(|&it| it).count(), 1));
    }

    #[test]
    fn no_more_is_ahead_than_the_limit_and_nothing_on_one_thread() {
        for (threads, most) in [(1, 0), (4, 3)] {
            let found = Arc::new(AtomicUsize::new(0));
            let counter = found.clone();
            let pieces = std::iter::repeat_with(move || (counter.fetch_add(1, SeqCst), 10));
            on_threads(threads, || {
                for number in Ahead::new(25, pieces, |it| it).take(200) {
                    while found.load(SeqCst) < most {
                        std::thread::yield_now();
                    }
                    assert!(found.load(SeqCst) <= number + 1 + most);
                }
            });
        }
    }

    #[test]
    fn a_panic_comes_in_its_place() {
        let fail = |number| if number == 5 { resume_unwind(Box::new(())) } else { number };
        on_threads(3, || {
            let in_finding = Ahead::new(8, numbers(9).map(move |it| (fail(it.0), 1)), |it| it);
            for mut ahead in [in_finding, Ahead::new(8, numbers(9), fail)] {
                assert!(ahead.by_ref().take(5).eq(0..5));
                assert!(catch_unwind(AssertUnwindSafe(|| ahead.next())).is_err());
            }
        });
    }
}
