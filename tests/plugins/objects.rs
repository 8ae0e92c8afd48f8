//! C++ objects: their types, and how long they and the memory that they point to last.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use beamfence::device::{Cuda, take_time};
use beamfence::prelude::*;
use beamfence::{Config, Job, table};

use crate::{assert_fails, bundled, config, library, run};

fn job(text: &str) -> Option<Config> {
    let settings = "process = { events = 60, threads = 2, streams = 4 }\ndevice.backend = 'sim'\nsource.type = 'Empty'";
    Some(config(library("objects")?, &format!("{settings}\n{text}")))
}

table! { struct Address / DeviceAddress { address: u64 } }

/// Reads the object's word in a kernel that nobody waits for.
struct ReadLate(Token<Address>, Kernel<(u64,)>);

static SEEN_ALIVE: AtomicU64 = AtomicU64::new(0);

fn read_word(address: u64) {
    // SAFETY: the plug-in's words are static, and it is never unloaded.
    let word = unsafe { &*std::ptr::with_exposed_provenance::<AtomicU32>(address as usize) };
    SEEN_ALIVE.fetch_add(word.load(SeqCst).into(), SeqCst);
    take_time(Duration::from_micros(200));
}

impl Module for ReadLate {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        let source = Cuda::new("read.cu", "__global__ void read_word(unsigned long long) {}");
        // SAFETY: the kernel touches no memory.
        let kernel = unsafe { setup.kernel(source, "read_word", read_word) };
        Ok(Self(setup.consumes(&"keep".into()), kernel))
    }
}

impl Producer for ReadLate {
    fn produce(&mut self, event: &mut Event) -> Result {
        let address = event.get(&self.0)?.address[0];
        event.queue().launch(&self.1, Grid::covering(1), (address,))
    }
}

#[test]
fn an_object_outlives_its_events_device_work_and_is_destroyed_once() {
    let modules = "modules = { keep.type = 'Keep', late.type = 'ReadLate' }\npaths.p = ['late']";
    let Some(job) = job(modules) else { return };
    let summary =
        Job::new(bundled().producer::<ReadLate>("ReadLate"), &job).unwrap().run().unwrap();
    assert_eq!(SEEN_ALIVE.load(SeqCst), 60);
    assert_eq!(summary.modules["keep"].counters["destroyed"], 60);
}

#[test]
fn device_columns_that_a_plugin_has_seen_are_not_reused_in_the_event() {
    let modules = "paths.p = ['follow']\n[modules]\nkeep.type = 'Keep'\npoint.type = 'Point'\n\
        follow = { type = 'Follow', src = 'point' }";
    let Some(mut job) = job(modules) else { return };
    // One thread drops a product before it runs the next module.
    job.set("process.threads", 1).unwrap();
    assert_eq!(run(&job).unwrap().modules["follow"].runs, 60);
}

#[test]
fn a_conditions_object_is_made_once_for_each_interval_and_device() {
    let modules = "source.events_per_lumi = 10\nsource.lumis_per_run = 2\nconditions.run.type = 'ByRun'\n\
        modules = { each.type = 'CheckRun', one.type = 'CheckRunSerially' }";
    let Some(mut job) = job(modules) else { return };
    let summary = run(&job).unwrap();
    let count = |label: &str, name: &str| summary.modules[label].counters[name];
    assert_eq!(count("run", "made"), 3);
    assert_eq!(
        [count("each", "instances"), count("each", "shared"), count("one", "instances")],
        [4, 1, 1]
    );

    // Each event is a run, whose value its own device makes.
    job.set("device.devices", [0, 1]).unwrap();
    let made = |job: &Config| run(job).unwrap().modules["run"].counters["made"];
    assert_eq!(
        made(job.set("source.events_per_lumi", 1).unwrap().set("source.lumis_per_run", 1).unwrap()),
        60
    );
    assert_eq!(
        made(job.set("source.events_per_lumi", 9000).unwrap().set("process.events", 3000).unwrap()),
        2
    );
}

#[test]
fn types_are_checked_at_load_also_between_plugins() {
    let (Some(ours), Some(other)) = (library("objects"), library("other")) else { return };
    let pair = |put: &str, get: &str| {
        let modules = format!(
            "paths.p = ['get']\nmodules.put.type = '{put}'\nmodules.get = {{ type = '{get}', src = 'put' }}"
        );
        run(job(&modules).unwrap().set("process.plugins", [ours, other]).unwrap())
    };
    assert_eq!(pair("PutLocal", "GetLocal").unwrap().events.completed, 60);
    assert_eq!(pair("OtherAddresses", "Follow").unwrap().events.completed, 60);
    let place = "--> <configuration>:6:";
    let wrong =
        "it consumes `put` as a `Run`, but that product is a `(anonymous namespace)::Local`";
    assert_fails(pair("PutLocal", "GetRun"), &[wrong, place]);
    assert_fails(pair("Keep", "GetRun"), &["as a `Run`, but that product is a `DynTable`", place]);
    assert_fails(pair("OtherRun", "GetRun"), &["another type of the same name", place]);
    assert_fails(pair("OtherLocal", "GetLocal"), &["another type of the same name", place]);

    let written = "modules.put.type = 'PutLocal'\noutputs.out = { type = 'Csv', file = 'x.csv', products = ['put'] }";
    assert_fails(run(&job(written).unwrap()), &["Local`, which is no table"]);
}
