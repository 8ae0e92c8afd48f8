//! The signals that end a job: the first asks for an orderly end, and a second does not wait for it.

use std::ffi::c_int;
use std::sync::Arc;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::error::{Context, Result};

pub(super) const INTERRUPTED: u8 = 130;
/// The second of these exits at once.
const ORDERS: [c_int; 2] = [SIGINT, SIGTERM];
/// What batch systems warn with, and what a closed terminal sends. These only ever ask for an orderly
/// end, since they come repeatedly, or with a SIGTERM behind them, and nobody means that as haste.
/// SIGURG is left out, since container runtimes pass on those that their own threads send each other.
const WARNINGS: [c_int; 5] = [SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU, SIGALRM];
/// `timeout` and some batch systems signal a process and then its group. That is one request.
const ECHO: Duration = Duration::from_millis(20);

/// Calls `stop` at the first signal, on a thread of its own, and exits at the second order.
pub(super) fn on_stop(stop: impl FnOnce() + Send + 'static) -> Result {
    on_stop_and_exit(Box::new(stop), Box::new(|| {}))
}

type Action = Box<dyn FnOnce() + Send>;

/// Like [`on_stop`], and calls `before_exit` at the second order.
pub(super) fn on_stop_and_exit(stop: Action, before_exit: Action) -> Result {
    let heard =
        ORDERS.into_iter().chain(WARNINGS.into_iter().filter(|&signal| is_unclaimed(signal)));
    let mut signals = Signals::new(heard).context(|| "cannot handle signals")?;
    let listen = move || {
        let (mut stop, mut first_order) = (Some(stop), None);
        for signal in signals.forever() {
            if ORDERS.contains(&signal) {
                if first_order.is_some_and(|first: Instant| first.elapsed() > ECHO) {
                    before_exit();
                    exit_now(INTERRUPTED);
                }
                first_order.get_or_insert_with(Instant::now);
            }
            // `stop` may block, if only on a full pipe, and the second signal must still be heard.
            if let Some(stop) = stop.take() {
                _ = std::thread::Builder::new().spawn(stop);
            }
        }
    };
    std::thread::Builder::new()
        .name("signals".into())
        .spawn(listen)
        .context(|| "cannot start a thread")?;
    Ok(())
}

/// Makes a file that outgrows `ulimit -f` an error of that write, as a full disk is, and not a kill.
pub(super) fn survive_file_size_limit() {
    if is_unclaimed(SIGXFSZ) {
        _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
    }
}

/// Whether `signal` is neither ignored, as SIGHUP is under `nohup`, nor handled by the program.
pub(super) fn is_unclaimed(signal: c_int) -> bool {
    // SAFETY: the struct is plain data, and with no new action the call only fills it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_DFL
    }
}

/// Ends the process without running exit handlers. The driver's would wait for a kernel that hangs.
pub(super) fn exit_now(status: u8) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status.into()) }
}
