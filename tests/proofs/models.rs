//! The scheduler's own source for its hand-offs, compiled over loom's primitives and run through
//! every interleaving. A plain cell stands for the data that each protects: loom reports any two
//! accesses to it that nothing orders.
#![allow(dead_code)]

#[path = "../../framework/src/module/trips/alarm.rs"]
mod alarm;
#[path = "../../framework/src/run/input/backlog.rs"]
mod backlog;
#[path = "../../framework/src/run/event/counters.rs"]
mod counters;
#[path = "../../framework/src/run/event/gate.rs"]
mod gate;
#[path = "../../framework/src/module/promise.rs"]
mod promise;
#[path = "../../framework/src/run/input/reader_lock.rs"]
mod reader_lock;
#[path = "../../framework/src/run/pool/sleep.rs"]
mod sleep;

mod alarms;
mod sync;
mod wake_ups;

mod error {
    pub use beamfence::{Error, Result};
}

mod module {
    pub(crate) use crate::promise::Latch;
}

use std::sync::Arc;

use self::counters::{Countdown, Holders};
use self::gate::Gate;
use self::promise::{Latch, Promise};

#[derive(Default)]
struct Plain(loom::cell::UnsafeCell<u32>);

// SAFETY: loom runs one thread at a time, and panics before an access that races.
unsafe impl Sync for Plain {}

impl Plain {
    /// Adds one, and returns the sum.
    fn bump(&self) -> u32 {
        // SAFETY: loom lends the pointer only if no other access races with this one.
        self.0.with_mut(|value| unsafe {
            *value += 1;
            *value
        })
    }
}

/// Runs `work(0..count)` side by side.
fn fork<S: Send + Sync + 'static>(state: &Arc<S>, count: usize, work: fn(&S, usize)) {
    let spawn = |index| {
        let state = state.clone();
        loom::thread::spawn(move || work(&state, index))
    };
    let others: Vec<_> = (1..count).map(spawn).collect();
    work(state, 0);
    others.into_iter().for_each(|thread| thread.join().unwrap());
}

struct Event {
    holders: Holders,
    arrivals: Countdown,
    products: [Plain; 3],
    consumed: Plain,
    ended: Plain,
}

/// `producers` modules end side by side in each of `events` events, and one consumer needs them all.
fn dependencies(producers: usize, events: u32) {
    loom::model(move || {
        let (products, consumed, ended) = Default::default();
        let event = Event {
            holders: Holders::new(),
            arrivals: Countdown::new(),
            products,
            consumed,
            ended,
        };
        let state = Arc::new((event, producers));
        for _ in 0..events {
            state.0.holders.add(producers as u32 - 1);
            fork(&state, producers, |(event, producers), index| {
                event.products[index].bump();
                if event.arrivals.arrive(*producers as u32, event.holders.is_alone()) {
                    let round = event.consumed.bump();
                    assert!(
                        event.products[..*producers].iter().all(|it| it.bump() == 3 * round - 1)
                    );
                }
                if event.holders.release() {
                    let round = event.ended.bump();
                    assert!(event.products[..*producers].iter().all(|it| it.bump() == 3 * round));
                }
            });
        }
        assert_eq!([state.0.consumed.bump(), state.0.ended.bump()], [events + 1; 2]);
    });
}

#[test]
fn one_producer_starts_the_consumer_and_one_holder_ends_the_event() {
    dependencies(3, 1);
}

#[test]
fn the_counters_start_again_for_the_next_event() {
    dependencies(2, 2);
}

#[test]
fn each_event_that_is_read_ahead_is_taken_once_and_with_its_own_block() {
    loom::model(|| {
        let state = Arc::new((backlog::Backlog::new(), sync::Mutex::new(Vec::new())));
        fork(&state, 2, |(backlog, taken), index| {
            if index == 1 {
                return backlog.take_all(false, |events, &lumi| {
                    taken.lock().extend(events.inspect(|event| assert_eq!(event / 10, lumi)));
                });
            }
            for (lumi, events) in [(1, &[10, 11][..]), (2, &[20, 21, 22])] {
                // SAFETY: this thread is the only owner.
                unsafe {
                    backlog.begin_filling(lumi, events.len());
                    events.iter().for_each(|&event| _ = backlog.push(|slot| *slot = Some(event)));
                    backlog.end_filling();
                    let mut event = None;
                    while backlog.pop(&mut event).is_some() {
                        taken.lock().extend(event.take());
                    }
                }
                assert!(events.iter().all(|event| taken.lock().contains(event)));
                assert_eq!(backlog.lumi(|_| true), None);
            }
        });
        assert_eq!(state.1.lock().len(), 5);
    });
}

#[test]
fn a_serial_gate_admits_everyone_once_and_one_at_a_time() {
    loom::model(|| {
        let state = Arc::new((Gate::new(1), Plain::default(), <[Plain; 3]>::default()));
        fork(&state, 3, |(gate, instance, visits), index| {
            let mut admitted = gate.enter(|| index).then_some(index);
            while let Some(index) = admitted {
                instance.bump();
                visits[index].bump();
                admitted = gate.leave();
            }
        });
        assert!(state.2.iter().all(|visits| visits.bump() == 2));
        assert!(state.0.enter(|| 0) && !state.0.enter(|| 0), "the one place is free again");
    });
}

#[test]
fn a_module_is_resumed_once_after_acquire_its_promise_and_its_device_work() {
    type Settle = fn(Promise<()>);
    let ways: [(Settle, bool); 3] = [
        (|it| it.fulfil(()), true),
        (|it| it.fail(error::Error::new("refused")), false),
        (drop, false),
    ];
    for (settle, kept) in ways {
        for device_fails in [false, true] {
            loom::model(move || {
                // What `acquire`, the promise's thread and the device wrote, and the resumptions.
                let (latch, cells) = (Arc::new(Latch::new()), Arc::new(<[Plain; 4]>::default()));
                let (promise, shared) =
                    (Promise::new(latch.clone(), Arc::default()), cells.clone());
                let service = loom::thread::spawn(move || {
                    shared[1].bump();
                    settle(promise);
                });
                latch.expect();
                let shared = (latch.clone(), cells.clone());
                let device = loom::thread::spawn(move || {
                    shared.1[2].bump();
                    shared.0.arrive(if device_fails {
                        Err(error::Error::new("fault"))
                    } else {
                        Ok(())
                    });
                });
                cells[0].bump();
                let shared = cells.clone();
                latch.then(Box::new(move |outcome| {
                    assert_eq!(shared.each_ref().map(Plain::bump), [2, 2, 2, 1]);
                    assert_eq!(outcome.is_ok(), kept && !device_fails);
                }));
                [service, device].into_iter().for_each(|thread| thread.join().unwrap());
                assert_eq!(cells[3].bump(), 2);
            });
        }
    }
}
