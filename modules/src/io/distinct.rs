//! One copy of what thousands of files' headers say alike.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

pub(super) struct Distinct<T>(Mutex<HashSet<Arc<T>>>);

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Eq + Hash> Distinct<T> {
    /// Equal values get the same `Arc`.
    pub fn share(&self, value: T) -> Arc<T> {
        let mut known = self.0.lock();
        known.get(&value).cloned().unwrap_or_else(|| {
            let value = Arc::new(value);
            known.insert(value.clone());
            value
        })
    }
}
