//! A buffer that reaches another stream while the commands that fill it are only recorded.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use beamfence::prelude::*;
use beamfence::{Forms, Promise, Upload};

use crate::harness::{SUBMIT_MODES, all_modes};
use crate::kernels::{Kernels, same};
use crate::pipeline::{Log, Pipeline, assert_mentions, given, tag, then};

on_every_back_end!(
    a_table_that_one_streams_hook_uploads_is_whole_for_all,
    a_table_that_the_first_event_uploads_is_whole_for_all,
    instances_behind_a_lock_reach_the_device_in_the_order_of_the_lock,
    two_buffers_in_opposite_orders_lose_nothing,
    a_hook_may_wait_under_a_lock_that_another_hook_takes_twice,
    a_shared_table_whose_writer_failed_is_refused,
    a_condition_that_escapes_its_upload_is_whole,
    retaining_through_a_shared_handle_changes_no_other_handle,
);

const LEN: usize = 5000;

type HookFn = Box<dyn Fn(LumiId, &mut Hook<'_>) -> Result + Send + Sync>;

/// Calls its closure in `begin_lumi`. Its events call the other, as the module that owns the buffers.
struct Owner(Arc<(HookFn, EventFn)>, Kernels, PutToken<Buffer<u32>>);

type EventFn = Box<dyn Fn(&mut Event<'_>, &Kernels) -> Result<Buffer<u32>> + Send + Sync>;

impl Module for Owner {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        Ok(Self(given(setup), Kernels::new(setup), setup.produces()))
    }

    fn begin_lumi(&mut self, at: LumiId, hook: &mut Hook<'_>) -> Result {
        self.0.0(at, hook)
    }
}

impl Producer for Owner {
    fn produce(&mut self, event: &mut Event<'_>) -> Result {
        let product = self.0.1(event, &self.1)?;
        event.put(&self.2, product)
    }
}

fn owner(
    backend: &str,
    hook: impl Fn(LumiId, &mut Hook<'_>) -> Result + Send + Sync + 'static,
    event: impl Fn(&mut Event<'_>, &Kernels) -> Result<Buffer<u32>> + Send + Sync + 'static,
) -> Pipeline {
    let mut pipeline = Pipeline::new(backend);
    pipeline.registry.producer::<Owner>("Owner");
    pipeline.set("process.threads=4 process.streams=4");
    pipeline.add("modules.owner", "Owner", (Box::new(hook) as HookFn, Box::new(event) as EventFn));
    pipeline
}

fn copy(queue: &mut Queue<'_>, table: &Buffer<u32>) -> Result<Buffer<u32>> {
    let mut copy = queue.alloc(table.len())?;
    queue.copy(table, &mut copy).map(|()| copy)
}

/// Buffers by key. Each job must start with none, since they belong to its device.
#[derive(Clone, Default)]
struct Tables(Arc<Mutex<HashMap<u32, Buffer<u32>>>>);

impl Tables {
    fn lock(&self) -> std::sync::MutexGuard<'_, HashMap<u32, Buffer<u32>>> {
        self.0.lock().unwrap()
    }

    /// For a hook: makes the table `key` of zeros, unless it is there.
    fn make(&self, key: u32, len: usize, hook: &mut Hook<'_>) -> Result {
        let mut tables = self.lock();
        if let std::collections::hash_map::Entry::Vacant(entry) = tables.entry(key) {
            entry.insert(hook.queue().zeros(len)?);
        }
        Ok(())
    }
}

fn a_table_that_one_streams_hook_uploads_is_whole_for_all(backend: &str) {
    for way in ["shared", "locked", "copied in a hook"] {
        for mode in SUBMIT_MODES {
            let (tables, in_events) = {
                let it = Tables::default();
                (it.clone(), it)
            };
            let upload = move |at: LumiId, hook: &mut Hook<'_>| {
                let mut all = tables.lock();
                if let Some(table) = all.get(&at.lumi) {
                    if way != "copied in a hook" {
                        return Ok(());
                    }
                    let values = hook.queue().download(table)?;
                    drop(all);
                    return same(&hook.wait(values)?, &[at.lumi; LEN]);
                }
                all.insert(at.lumi, hook.queue().upload(&[at.lumi; LEN])?);
                drop(all);
                // The others get ahead while the upload is only recorded.
                std::thread::sleep(Duration::from_millis(3));
                Ok(())
            };
            let read = move |event: &mut Event<'_>, _: &Kernels| {
                let table = &in_events.lock()[&event.id().lumi];
                if way == "shared" { Ok(table.share()) } else { copy(event.queue(), table) }
            };
            let mut pipeline = owner(backend, upload, read);
            pipeline.expect("check", "owner", |id| vec![id.lumi; LEN]);
            pipeline.set("process.events=96 source.events_per_lumi=8").with(mode).run();
        }
    }
}

/// Makes the event in `first` wait, with its commands unsubmitted, until `others` have been checked.
fn hold_up(pipeline: &mut Pipeline, first: &Arc<AtomicUsize>, others: usize) {
    let (first, state) = (first.clone(), Arc::new(Mutex::new((0, None::<Promise<()>>))));
    let counted = state.clone();
    pipeline.external("dawdle", move |setup| {
        setup.depends_on(&tag("owner"));
        let (first, state, out) = (first.clone(), state.clone(), setup.produces());
        move |event| {
            let (checked, held) = &mut *state.lock().unwrap();
            if event.id().event == first.load(SeqCst) as u64 && *checked < others {
                *held = Some(event.promise().0);
            }
            let out = out.clone();
            then(move |event, _| event.put(&out, ()))
        }
    });
    pipeline.external("check", move |setup| {
        setup.depends_on(&tag("dawdle"));
        let (src, counted) = (setup.consumes::<Buffer<u32>>(&tag("owner")), counted.clone());
        move |event| {
            let (values, counted) = (event.download(event.get(&src)?)?, counted.clone());
            then(move |_, done| {
                let (checked, held) = &mut *counted.lock().unwrap();
                *checked += 1;
                held.take_if(|_| *checked >= others).into_iter().for_each(|it| it.fulfil(()));
                same(&done.take(values)?, &[7; LEN])
            })
        }
    });
}

fn a_table_that_the_first_event_uploads_is_whole_for_all(backend: &str) {
    for (shares, kind) in [(true, "Work"), (false, "Work"), (true, "SerialWork")] {
        for mode in all_modes() {
            let (tables, first) = (Tables::default(), Arc::new(AtomicUsize::new(0)));
            let (in_hooks, writer) = (tables.clone(), first.clone());
            let fill_once = move |event: &mut Event<'_>, _: &Kernels| {
                let mut tables = tables.lock();
                let table = tables.get_mut(&0).unwrap();
                if writer.compare_exchange(0, event.id().event as usize, SeqCst, SeqCst).is_ok() {
                    event.queue().upload_to(&[7; LEN], &mut *table)?;
                }
                if shares { Ok(table.share()) } else { copy(event.queue(), table) }
            };
            let mut pipeline =
                owner(backend, move |_, hook| in_hooks.make(0, LEN, hook), fill_once);
            hold_up(&mut pipeline, &first, 10);
            pipeline.retype("check", kind).set("process.events=40").with(&mode).run();
        }
    }
}

fn instances_behind_a_lock_reach_the_device_in_the_order_of_the_lock(backend: &str) {
    for mode in SUBMIT_MODES {
        let (tables, order, tickets) = (Tables::default(), Log::new(), Log::new());
        let (in_hooks, calls, log) = (tables.clone(), order.clone(), tickets.clone());
        let count = move |event: &mut Event<'_>, kernels: &Kernels| {
            let mut tables = tables.lock();
            calls.push(event.id().event);
            kernels.take_ticket(event.queue(), tables.get_mut(&0).unwrap())
        };
        let mut pipeline = owner(backend, move |_, hook| in_hooks.make(0, 1, hook), count);
        // Events that dawdle would otherwise be overtaken on the way to the device.
        pipeline.producer("dawdle", |setup| {
            let (_, out) = (setup.depends_on(&tag("owner")), setup.produces());
            move |event| {
                std::thread::sleep(Duration::from_micros(event.id().event % 3 * 200));
                event.put(&out, ())
            }
        });
        pipeline.external("collect", move |setup| {
            let (ticket, log) = (setup.consumes::<Buffer<u32>>(&tag("owner")), log.clone());
            setup.depends_on(&tag("dawdle"));
            move |event| {
                let (ticket, log) = (event.download(event.get(&ticket)?)?, log.clone());
                then(move |event, done| log.note((done.take(ticket)?[0], event.id().event)))
            }
        });
        // Its commands are left for the event's end, behind those that were submitted early.
        pipeline.mix("last", "owner", 1);
        pipeline.set("process.events=200 process.streams=8").with(mode).run();
        assert_eq!(tickets.sorted(), Vec::from_iter((0..).zip(order.take())));
    }
}

fn two_buffers_in_opposite_orders_lose_nothing(backend: &str) {
    let (tables, tickets, both) = (Tables::default(), Log::new(), Barrier::new(2));
    let (in_hooks, log) = (tables.clone(), tickets.clone());
    let make = move |_, hook: &mut Hook<'_>| (0..2).try_for_each(|key| in_hooks.make(key, 1, hook));
    let count = move |event: &mut Event<'_>, kernels: &Kernels| {
        let mut tickets = event.queue().alloc(2)?;
        for key in [event.id().event % 2, (event.id().event + 1) % 2] {
            both.wait();
            let ticket = kernels
                .take_ticket(event.queue(), tables.lock().get_mut(&(key as u32)).unwrap())?;
            event.queue().copy(&ticket, tickets.slice_mut(key as usize..=key as usize))?;
        }
        Ok(tickets)
    };
    let mut pipeline = owner(backend, make, count);
    pipeline.analyzer("collect", move |setup| {
        let (tickets, log) = (setup.consumes::<Vec<u32>>(&tag("owner")), log.clone());
        move |event| {
            event
                .get(&tickets)
                .map(|it| [(0, it[0]), (1, it[1])].into_iter().for_each(|it| log.push(it)))
        }
    });
    // An output keeps the streams from reading ahead, so that the two events do meet.
    pipeline.output("out", |_| |_| Ok(())).set("process.events=2").run();
    assert_eq!(tickets.sorted(), [(0, 0), (0, 1), (1, 0), (1, 1)]);
}

fn a_hook_may_wait_under_a_lock_that_another_hook_takes_twice(backend: &str) {
    let (tables, calls) = (Tables::default(), Mutex::new(0));
    let write_then_read = move |_, hook: &mut Hook<'_>| {
        tables.make(0, 1, hook)?;
        let (mut all, mut count) = (tables.lock(), calls.lock().unwrap());
        *count += 1;
        hook.queue().fill(all.get_mut(&0).unwrap(), *count)?;
        drop((all, count));
        std::thread::sleep(Duration::from_micros(500));
        let all = tables.lock();
        let value = hook.queue().download(&all[&0])?;
        same(&hook.wait(value)?, &[*calls.lock().unwrap()])
    };
    let mut pipeline = owner(backend, write_then_read, |event, _| event.queue().zeros(1));
    pipeline.set("process.events=100 source.events_per_lumi=2 process.timeout=10s").run();
}

fn a_shared_table_whose_writer_failed_is_refused(backend: &str) {
    let (tables, calls) = (Tables::default(), AtomicUsize::new(0));
    let in_hooks = tables.clone();
    let fill_and_fail = move |event: &mut Event<'_>, _: &Kernels| {
        let mut tables = tables.lock();
        let table = tables.get_mut(&0).unwrap();
        if calls.fetch_add(1, SeqCst) == 0 {
            event.queue().upload_to(&[7; LEN], &mut *table)?;
            drop(table.share());
            bail!("bad luck");
        }
        copy(event.queue(), table)
    };
    let pipeline = owner(backend, move |_, hook| in_hooks.make(0, LEN, hook), fill_and_fail);
    let summary = pipeline.with("process.events=20 process.on_error=skip").run();
    assert_eq!((summary.events.completed, summary.events.failed), (0, 20));
}

/// A hook cannot wait for another stream's event, which may need its thread.
#[test]
fn a_hook_that_would_read_before_an_events_write_is_refused() {
    let (tables, held) = (Tables::default(), Log::new());
    let (in_hooks, release) = (tables.clone(), held.clone());
    let read_later = move |at: LumiId, hook: &mut Hook<'_>| {
        in_hooks.make(0, 1, hook)?;
        let copied =
            if at.lumi > 1 { copy(hook.queue(), &in_hooks.lock()[&0]).map(drop) } else { Ok(()) };
        release.take().into_iter().for_each(|promise: Promise<()>| promise.fulfil(()));
        copied
    };
    let write = move |event: &mut Event<'_>, _: &Kernels| {
        let mut tables = tables.lock();
        event.queue().fill(tables.get_mut(&0).unwrap(), 7)?;
        Ok(tables[&0].share())
    };
    let mut pipeline = owner("sim", read_later, write);
    pipeline.external("dawdle", move |setup| {
        let (_, held) = (setup.depends_on(&tag("owner")), held.clone());
        move |event| {
            held.push(event.promise().0);
            then(|_, _| Ok(()))
        }
    });
    let (_, error) =
        pipeline.with("process.threads=1 process.events=2 source.events_per_lumi=1").fail();
    assert_mentions(&error, &["`owner`", "lumi 2", "not written yet", "in a hook"]);
}

/// Its upload leaves a second handle where any module finds it.
struct Leaky(#[expect(dead_code, reason = "it keeps the memory")] Buffer<u32>);

struct Leak(Tables);

impl Product for Leak {}

impl Product for Leaky {
    fn forms(forms: &mut Forms<Self>) {
        forms.upload::<Leak>();
    }
}

impl Upload<Leak> for Leaky {
    fn upload(host: &Leak, queue: &mut Queue<'_>) -> Result<Self> {
        let table = queue.upload(&[7; LEN])?;
        host.0.lock().insert(0, table.share());
        std::thread::sleep(Duration::from_millis(20));
        Ok(Self(table))
    }
}

impl Conditions for Leak {
    type Params = NoParams;
    type Value = Self;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        Ok(Self((*given::<Tables>(setup)).clone()))
    }

    fn interval(&self, at: LumiId) -> Result<std::ops::RangeInclusive<LumiId>> {
        Ok(at..=at)
    }

    fn produce(&self, _: LumiId) -> Result<Self> {
        Ok(Self(self.0.clone()))
    }
}

fn a_condition_that_escapes_its_upload_is_whole(backend: &str) {
    let (tables, mut pipeline) = (Tables::default(), Pipeline::new(backend));
    pipeline.registry.conditions::<Leak>("Leak");
    pipeline.add("conditions.table", "Leak", tables.clone()).analyzer("proper", |setup| {
        setup.consumes::<Leaky>(&tag("table"));
        |_| Ok(())
    });
    pipeline.producer("sly", move |setup| {
        let (tables, out) = (tables.clone(), setup.produces());
        move |event| loop {
            if let Some(table) = tables.lock().get(&0) {
                let copy = copy(event.queue(), table)?;
                return event.put(&out, copy);
            }
            std::thread::sleep(Duration::from_micros(100));
        }
    });
    pipeline.expect("check", "sly", |_| vec![7; LEN]);
    pipeline.set("process.events=1 process.threads=3").run();
}

fn retaining_through_a_shared_handle_changes_no_other_handle(backend: &str) {
    // The input is an event's buffer, or one that lasts and that all later events use too.
    for lasts in [false, true] {
        let tables = Tables::default();
        let in_hooks = tables.clone();
        let input = move |event: &mut Event<'_>, _: &Kernels| match lasts {
            true => Ok(tables.lock()[&0].share()),
            false => event.queue().zeros(4),
        };
        let mut pipeline = owner(backend, move |_, hook| in_hooks.make(0, 4, hook), input);
        pipeline.producer("retainer", |setup| {
            setup.expected_time(Duration::from_secs(1));
            let (src, out) = (setup.consumes::<Buffer<u32>>(&tag("owner")), setup.produces());
            move |event| {
                let (mut own, mut handle) =
                    (event.queue().zeros::<u32>(4)?, event.get(&src)?.share());
                handle.retain(&own)?;
                handle.retain_mut(&mut own)?;
                event.put(&out, handle)
            }
        });
        pipeline
            .expect("sibling", "owner", |_| vec![0; 4])
            .expect("heir", "retainer", |_| vec![0; 4]);
        pipeline.set("process.events=10 process.threads=1").run();
    }
}

#[test]
fn a_shared_handle_passes_on_what_it_has_retained() {
    let (mut pipeline, stale) = (Pipeline::new("sim"), Mutex::new(None));
    let stale = Arc::new(stale);
    pipeline.series("input", 4).producer("retainer", move |setup| {
        let (src, out) = (setup.consumes::<Buffer<u32>>(&tag("input")), setup.produces());
        let stale = stale.clone();
        move |event| {
            let mut handle = event.get(&src)?.share();
            if let Some(earlier) = stale.lock().unwrap().replace(event.queue().zeros::<u32>(1)?) {
                handle.retain(&earlier)?;
            }
            event.put(&out, handle.share())
        }
    });
    pipeline.mix("user", "retainer", 1).set("process.events=2 process.streams=1");
    assert_mentions(&pipeline.fail().1, &["`retainer` from event 1", "module `user` in event 2"]);
}
