//! The primitives under the scheduler's hand-offs. tests/proofs puts loom's in their place.

pub(crate) use std::sync::atomic::{AtomicU32, Ordering};

pub(crate) use parking_lot::Mutex;
