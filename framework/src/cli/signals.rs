//! SIGINT and SIGTERM: the first asks for an orderly end, and the second does not wait for it.

use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::error::{Context, Result};

pub(super) const INTERRUPTED: u8 = 130;
/// `timeout` and some batch systems signal a process and then its group. That is one request.
const ECHO: Duration = Duration::from_millis(20);

/// Calls `stop` at the first signal, on a thread of its own, and exits at the second.
pub(super) fn on_stop(stop: impl FnOnce() + Send + 'static) -> Result {
    let mut signals = Signals::new([SIGINT, SIGTERM]).context(|| "cannot handle signals")?;
    let listen = move || {
        let mut signals = signals.forever();
        signals.next();
        let first = Instant::now();
        // `stop` may block, if only on a full pipe, and the second signal must still be heard.
        _ = std::thread::Builder::new().spawn(stop);
        if signals.any(|_| first.elapsed() > ECHO) {
            exit_now(INTERRUPTED);
        }
    };
    std::thread::Builder::new()
        .name("signals".into())
        .spawn(listen)
        .context(|| "cannot start a thread")?;
    Ok(())
}

/// Ends the process without running exit handlers. The driver's would wait for a kernel that hangs.
pub(super) fn exit_now(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}
