//! Buffers that a thread uses for one basket after another. Fresh memory for each would cost as
//! much in page faults as zstd takes to fill it.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// A buffer that has grown larger goes back to the system.
const MAX_KEPT: usize = 16 << 20;

thread_local!(static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) });

pub(super) struct Scratch(Vec<u8>);

impl Scratch {
    pub fn empty() -> Self {
        Self(SPARE.with_borrow_mut(Vec::pop).unwrap_or_default())
    }

    pub fn copy_of(bytes: &[u8]) -> Self {
        let mut copy = Self::empty();
        copy.extend_from_slice(bytes);
        copy
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.0.capacity() <= MAX_KEPT {
            self.0.clear();
            SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.0)));
        }
    }
}

impl Deref for Scratch {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}
