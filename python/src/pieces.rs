//! The events of `Arrays` outputs, on their way to Python.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// If Python takes pieces as they come, the job waits while it has left so many untaken.
const MOST_WAITING: usize = 2;

/// Some events of one output, in the order of the input.
pub struct Piece {
    pub label: String,
    /// Its tables, as JSON.
    pub layout: String,
    /// The events' positions, and then what [`Buffers`](crate::buffers::Buffers) describes.
    pub buffers: Vec<Vec<u8>>,
}

pub struct Pieces {
    /// The events in a piece. With `None`, each output has one piece.
    pub step: Option<usize>,
    /// Those of the outputs that have been made.
    pub labels: Mutex<BTreeSet<String>>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Piece>,
    /// The job has ended, or nobody wants its pieces.
    is_closed: bool,
    /// Python has asked for a piece since it took the last.
    is_asking: bool,
}

impl Pieces {
    pub fn new(step: Option<usize>) -> Self {
        Self { step, labels: Mutex::default(), state: Mutex::default(), changed: Condvar::new() }
    }

    pub fn add(&self, piece: Piece) {
        let mut state = self.state.lock();
        let must_wait = |it: &mut State| {
            self.step.is_some() && it.waiting.len() >= MOST_WAITING && !it.is_closed
        };
        self.changed.wait_while(&mut state, must_wait);
        if !state.is_closed {
            state.waiting.push_back(piece);
            self.changed.notify_all();
        }
    }

    /// Waits for a piece or for the closing. Returns whether it is closed and has no piece left.
    pub fn wait(&self, patience: Duration) -> bool {
        let mut state = self.state.lock();
        state.is_asking = true;
        self.changed.notify_all();
        self.changed.wait_while_for(
            &mut state,
            |it| it.waiting.is_empty() && !it.is_closed,
            patience,
        );
        state.is_closed && state.waiting.is_empty()
    }

    pub fn take(&self) -> Option<Piece> {
        let mut state = self.state.lock();
        let piece = state.waiting.pop_front()?;
        state.is_asking = false;
        self.changed.notify_all();
        Some(piece)
    }

    /// Waits until Python is done with all pieces so far. Till then it can still abandon the job.
    pub fn wait_for_python(&self) {
        let is_done = |it: &State| it.is_closed || it.is_asking && it.waiting.is_empty();
        self.changed.wait_while(&mut self.state.lock(), |it| self.step.is_some() && !is_done(it));
    }

    /// Later pieces are dropped.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }
}
