//! Device memory that outlives events, and so is used from one stream after another.

use std::sync::{Arc, Mutex};

use beamfence::prelude::*;

use crate::harness::SUBMIT_MODES;
use crate::kernels::{Kernels, same};
use crate::pipeline::{Log, Pipeline, given, tag, then};

on_sim_and_gpu!(
    a_serial_modules_buffer_sees_its_events_in_the_order_of_its_calls,
    end_hooks_read_what_events_left_in_flight,
    instances_may_share_one_buffer_behind_a_lock,
);

const EVENTS: u32 = 120;

/// Counts its events on the host and on the device, puts both counts, and logs the device's at the
/// end of each block.
struct Count<const SERIAL: bool> {
    kernels: Kernels,
    on_host: u32,
    on_device: Option<Buffer<u32>>,
    expected: PutToken<u32>,
    ticket: PutToken<Buffer<u32>>,
    totals: Arc<Log<u32>>,
}

impl<const SERIAL: bool> Module for Count<SERIAL> {
    type Params = NoParams;
    const INSTANCES: Instances = if SERIAL { Instances::Serial } else { Instances::PerStream };

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        Ok(Self {
            kernels: Kernels::new(setup),
            on_host: 0,
            on_device: None,
            expected: setup.produces_as("expected"),
            ticket: setup.produces(),
            totals: given(setup),
        })
    }

    fn begin_job(&mut self, hook: &mut Hook<'_>) -> Result {
        self.on_device = Some(hook.queue().zeros(1)?);
        Ok(())
    }

    fn end_lumi(&mut self, _: LumiId, hook: &mut Hook<'_>) -> Result {
        let count = hook.queue().download(self.on_device.as_ref().unwrap())?;
        same(&hook.wait(count)?, &[self.on_host])
    }

    fn end_job(&mut self, hook: &mut Hook<'_>) -> Result {
        let count = hook.queue().download(self.on_device.as_ref().unwrap())?;
        self.totals.push(hook.wait(count)?[0]);
        Ok(())
    }
}

impl<const SERIAL: bool> Producer for Count<SERIAL> {
    fn produce(&mut self, event: &mut Event<'_>) -> Result {
        let micros = if event.id().event.is_multiple_of(3) { 200 } else { 0 };
        self.kernels.delay(event.queue(), micros)?;
        let ticket = self.kernels.take_ticket(event.queue(), self.on_device.as_mut().unwrap())?;
        event.put(&self.ticket, ticket)?;
        self.on_host += 1;
        event.put(&self.expected, self.on_host - 1)
    }
}

fn counting<const SERIAL: bool>(backend: &str, totals: &Log<u32>) -> Pipeline {
    let mut pipeline = Pipeline::new(backend);
    pipeline.registry.producer::<Count<SERIAL>>("Count");
    pipeline.set(&format!("process.events={EVENTS} process.streams=8 source.events_per_lumi=25"));
    pipeline.add("modules.count", "Count", totals.clone());
    pipeline
}

fn a_serial_modules_buffer_sees_its_events_in_the_order_of_its_calls(backend: &str) {
    let totals = Log::new();
    let mut pipeline = counting::<true>(backend, &totals);
    // Some events dawdle on the host, so that later ones overtake them on the way to the device.
    pipeline.external("dawdle", |setup| {
        let out = setup.produces();
        setup.depends_on(&tag("count"));
        move |event| {
            if event.id().event % 4 == 1 {
                let (promise, _) = event.promise();
                std::thread::spawn(|| {
                    std::thread::sleep(std::time::Duration::from_millis(2));
                    promise.fulfil(());
                });
            }
            let out = out.clone();
            then(move |event, _| event.put(&out, ()))
        }
    });
    pipeline.external("check", |setup| {
        let ticket = setup.consumes::<Buffer<u32>>(&tag("count"));
        let expected = setup.consumes::<u32>(&tag("count:expected"));
        setup.depends_on(&tag("dawdle"));
        move |event| {
            let (copy, expected) = (event.download(event.get(&ticket)?)?, *event.get(&expected)?);
            then(move |_, done| same(&done.take(copy)?, &[expected]))
        }
    });
    for mode in SUBMIT_MODES {
        pipeline.with(mode).run();
        assert_eq!(totals.take(), [EVENTS]);
    }
}

/// Nothing waits for the module's kernels, so they are in flight when the next event or hook begins.
fn end_hooks_read_what_events_left_in_flight(backend: &str) {
    let totals = Log::new();
    for pipeline in [counting::<true>(backend, &totals), counting::<false>(backend, &totals)] {
        for mode in SUBMIT_MODES {
            pipeline.with(mode).run();
            assert_eq!(totals.take().iter().sum::<u32>(), EVENTS);
        }
    }
}

/// All of its instances count in one buffer.
struct CountTogether {
    kernels: Kernels,
    counter: Arc<Mutex<Option<Buffer<u32>>>>,
    ticket: PutToken<Buffer<u32>>,
}

impl Module for CountTogether {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        let counter = setup.shared(|| Ok(Mutex::new(None)))?;
        Ok(Self { kernels: Kernels::new(setup), counter, ticket: setup.produces() })
    }

    fn begin_job(&mut self, hook: &mut Hook<'_>) -> Result {
        *self.counter.lock().unwrap() = Some(hook.queue().zeros(1)?);
        Ok(())
    }
}

impl Producer for CountTogether {
    fn produce(&mut self, event: &mut Event<'_>) -> Result {
        let mut counter = self.counter.lock().unwrap();
        let ticket = self.kernels.take_ticket(event.queue(), counter.as_mut().unwrap())?;
        event.put(&self.ticket, ticket)
    }
}

fn instances_may_share_one_buffer_behind_a_lock(backend: &str) {
    let tickets = Log::new();
    let log = tickets.clone();
    let mut pipeline = Pipeline::new(backend);
    pipeline.registry.producer::<CountTogether>("CountTogether");
    pipeline.set("process.events=400 process.threads=4 process.streams=8");
    pipeline.add("modules.count", "CountTogether", ()).analyzer("collect", move |setup| {
        let (ticket, log) = (setup.consumes::<Vec<u32>>(&tag("count")), log.clone());
        move |event| event.get(&ticket).map(|ticket| log.push(ticket[0]))
    });
    for mode in SUBMIT_MODES {
        pipeline.with(mode).run();
        assert_eq!(tickets.sorted(), Vec::from_iter(0..400));
    }
}

#[test]
fn lasting_buffers_are_ordered_on_cpu_too() {
    instances_may_share_one_buffer_behind_a_lock("cpu");
    a_serial_modules_buffer_sees_its_events_in_the_order_of_its_calls("cpu");
}
