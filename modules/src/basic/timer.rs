//! One thread that fulfils promises on time, for all `Sleep` modules.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use beamfence::{Promise, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

const LONGEST_HEAD_START: Duration = Duration::from_micros(200);

pub(super) struct Timer {
    agenda: Arc<Agenda>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Agenda {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The number tells equal times apart.
    alarms: BTreeMap<(Instant, u64), Promise<()>>,
    added: u64,
    closed: bool,
}

impl Timer {
    /// The timer, which lives as long as any module holds it.
    pub(super) fn shared() -> Result<Arc<Self>> {
        static CURRENT: Mutex<Weak<Timer>> = Mutex::new(Weak::new());
        let mut current = CURRENT.lock();
        if let Some(timer) = current.upgrade() {
            return Ok(timer);
        }
        let agenda = Arc::<Agenda>::default();
        let served = agenda.clone();
        let thread =
            std::thread::Builder::new().name("timer".into()).spawn(move || served.serve())?;
        let timer = Arc::new(Self { agenda, thread: Some(thread) });
        *current = Arc::downgrade(&timer);
        Ok(timer)
    }

    pub(super) fn fulfil_at(&self, time: Instant, promise: Promise<()>) {
        let mut state = self.agenda.state.lock();
        state.added += 1;
        let key = (time, state.added);
        state.alarms.insert(key, promise);
        if state.alarms.keys().next() == Some(&key) {
            self.agenda.changed.notify_one();
        }
    }
}

impl Agenda {
    fn serve(&self) {
        // By default Linux lets a sleep run 50 µs over.
        #[cfg(target_os = "linux")]
        // SAFETY: this option takes a number, and changes only this thread.
        unsafe {
            libc::prctl(libc::PR_SET_TIMERSLACK, 1 as libc::c_ulong)
        };
        let mut state = self.state.lock();
        // An idle core wakes late, above all in a virtual machine. So the sleep ends early by the
        // usual delay, and the little that may be left is spun away.
        let mut usual_delay = Duration::ZERO;
        while !state.closed {
            match state.alarms.first_entry() {
                Some(alarm) if alarm.key().0 <= Instant::now() => {
                    let promise = alarm.remove();
                    MutexGuard::unlocked(&mut state, || promise.fulfil(()));
                }
                Some(alarm) => {
                    let time = alarm.key().0 - usual_delay;
                    if time <= Instant::now() {
                        MutexGuard::unlocked(&mut state, std::hint::spin_loop);
                    } else if self.changed.wait_until(&mut state, time).timed_out() {
                        usual_delay =
                            (usual_delay * 7 + time.elapsed().min(LONGEST_HEAD_START)) / 8;
                    }
                }
                None => self.changed.wait(&mut state),
            }
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.agenda.state.lock().closed = true;
        self.agenda.changed.notify_one();
        // A fulfilled promise can release the last module on the timer's own thread.
        let me = std::thread::current().id();
        if let Some(thread) = self.thread.take().filter(|thread| thread.thread().id() != me) {
            // A panic there has been printed, and has failed the promise that it held.
            let _ = thread.join();
        }
    }
}
