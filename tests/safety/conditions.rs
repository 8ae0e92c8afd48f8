//! Conditions on the device.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use beamfence::prelude::*;
use beamfence::{Forms, Upload};

use crate::harness::SUBMIT_MODES;
use crate::kernels::{Kernels, mixed, series};
use crate::pipeline::{Pipeline, given, tag};

on_sim_and_gpu!(eight_streams_wait_for_one_slow_upload);

const LEN: usize = 2000;

#[derive(Default)]
struct Counts {
    made: AtomicUsize,
    uploaded: AtomicUsize,
    alive: AtomicUsize,
    most_alive: AtomicUsize,
}

struct Calibration {
    counts: Arc<Counts>,
}

struct Table {
    run: u32,
    counts: Arc<Counts>,
}

struct DeviceTable {
    values: Buffer<u32>,
    counts: Arc<Counts>,
}

impl Product for Table {}

impl Product for DeviceTable {
    fn forms(forms: &mut Forms<Self>) {
        forms.upload::<Table>();
    }
}

impl Upload<Table> for DeviceTable {
    fn upload(host: &Table, queue: &mut Queue<'_>) -> Result<Self> {
        let counts = host.counts.clone();
        counts.uploaded.fetch_add(1, SeqCst);
        counts.most_alive.fetch_max(counts.alive.fetch_add(1, SeqCst) + 1, SeqCst);
        // The values are last in line, behind a long copy.
        let ballast = queue.host_alloc::<u8>(4 << 20)?;
        queue.upload_pinned(&ballast)?;
        Ok(Self { values: queue.upload(&series(LEN, host.run.into()))?, counts })
    }
}

impl Drop for DeviceTable {
    fn drop(&mut self) {
        self.counts.alive.fetch_sub(1, SeqCst);
    }
}

impl Conditions for Calibration {
    type Params = NoParams;
    type Value = Table;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        Ok(Self { counts: Arc::clone(&given::<Arc<Counts>>(setup)) })
    }

    fn interval(&self, at: LumiId) -> Result<RangeInclusive<LumiId>> {
        Ok(LumiId { lumi: 0, ..at }..=LumiId { lumi: u32::MAX, ..at })
    }

    fn produce(&self, at: LumiId) -> Result<Table> {
        self.counts.made.fetch_add(1, SeqCst);
        Ok(Table { run: at.run, counts: self.counts.clone() })
    }
}

fn calibrated(backend: &str, counts: &Arc<Counts>) -> Pipeline {
    let mut pipeline = Pipeline::new(backend);
    pipeline.registry.conditions::<Calibration>("Calibration");
    pipeline.set("process.streams=8 source.events_per_lumi=10 source.lumis_per_run=3");
    pipeline.add("conditions.table", "Calibration", counts.clone()).producer("apply", |setup| {
        let (kernels, out) = (Kernels::new(setup), setup.produces());
        let table = setup.consumes::<DeviceTable>(&tag("table"));
        move |event| {
            let (table, number) = (event.get(&table)?, event.id().event);
            let values = kernels.mix(event.queue(), &table.values, number as u32)?;
            event.put(&out, values)
        }
    });
    pipeline.expect("check", "apply", |id| mixed(&series(LEN, id.run.into()), id.event as u32));
    // Its kernel reads the table after the event has ended on the host.
    pipeline.producer("late", |setup| {
        let (kernels, table) = (Kernels::new(setup), setup.consumes::<DeviceTable>(&tag("table")));
        move |event| {
            let table = event.get(&table)?;
            kernels.delay(event.queue(), 100)?;
            kernels.mix(event.queue(), &table.values, 0).map(drop)
        }
    });
    pipeline
}

impl Counts {
    fn take(&self) -> [usize; 3] {
        [&self.made, &self.uploaded, &self.alive].map(|count| count.swap(0, SeqCst))
    }
}

fn eight_streams_wait_for_one_slow_upload(backend: &str) {
    let counts = Arc::default();
    for mode in SUBMIT_MODES {
        let summary = calibrated(backend, &counts).with(mode).with("process.events=90").run();
        assert_eq!(summary.events.completed, 90);
        assert_eq!(counts.take(), [3, 3, 0]);
    }
}

#[test]
fn each_device_gets_one_upload_of_each_interval() {
    let counts = Arc::default();
    for mode in SUBMIT_MODES {
        let pipeline = calibrated("sim", &counts).with("process.events=90 device.devices=[0,1,2]");
        let summary = pipeline.with(mode).run();
        assert_eq!((summary.events.completed, summary.device.names.len()), (90, 3));
        let [made, uploaded, alive] = counts.take();
        // A device need not get an event of every run, but each gets one of the first.
        assert!(
            (made, alive) == (3, 0) && (5..=9).contains(&uploaded),
            "{made} {uploaded} {alive}"
        );
    }
}

#[test]
fn an_interval_is_freed_while_the_job_goes_on() {
    let counts = Arc::default();
    calibrated("sim", &counts).with("process.events=600 process.streams=2").run();
    assert_eq!(counts.take(), [20, 20, 0]);
    // Each stream holds its block and those of two parked events, and the source holds one.
    assert!(counts.most_alive.load(SeqCst) <= 7);
}
