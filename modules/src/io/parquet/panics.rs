//! The parquet crate panics on some corrupt files. To a user that is an error like any other.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use beamfence::{Error, Result};

thread_local! {
    static IS_DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `decode`, and turns a panic in it into an error, with nothing printed. Any other panic
/// still goes to the program's own hook.
pub(super) fn decoding<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |panic| match IS_DECODING.get() {
            true => tracing::debug!("{panic}"),
            false => earlier(panic),
        }));
    });
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| quietly(decode)));
    outcome.unwrap_or_else(|_| Err(Error::new("the file is corrupt")))
}

/// For a part of [`decoding`] that another thread may do, and whose panic is passed on to it.
pub(super) fn quietly<T>(decode: impl FnOnce() -> T) -> T {
    struct Restore(bool);

    impl Drop for Restore {
        fn drop(&mut self) {
            IS_DECODING.set(self.0);
        }
    }

    let _restore = Restore(IS_DECODING.replace(true));
    decode()
}
