//! A library with a work area of its own, such as a cuFFT plan, never serves two events at once.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use beamfence::device::RawStream;
use beamfence::prelude::*;

use crate::harness::SUBMIT_MODES;
use crate::kernels::Kernels;
use crate::pipeline::{Pipeline, then};

on_every_back_end!(
    an_instances_raw_commands_do_not_interleave,
    independent_modules_raw_commands_do_not_interleave,
);

type Step = Box<dyn FnOnce() + Send>;

/// Runs `step` in the order of the stream, as a library's kernel would.
fn in_stream_order(stream: RawStream<'_>, step: Step) -> Result {
    type Launch =
        unsafe extern "C" fn(*mut c_void, unsafe extern "C" fn(*mut c_void), *mut c_void) -> i32;
    unsafe extern "C" fn call(step: *mut c_void) {
        // SAFETY: the driver passes the box that it was given, once.
        let step = unsafe { Box::from_raw(step.cast::<Step>()) };
        step();
    }
    let Some(stream) = stream.cuda() else {
        step();
        return Ok(());
    };
    // SAFETY: the job has loaded the driver, that is the function's type, and the stream is live.
    let status = unsafe {
        let driver = libloading::Library::new("libcuda.so.1")?;
        let launch = driver.get::<Launch>(b"cuLaunchHostFunc")?;
        launch(stream, call, Box::into_raw(Box::new(step)).cast())
    };
    ensure!(status == 0, "cuLaunchHostFunc gave {status}");
    Ok(())
}

/// Leaves a number in the work area, and looks whether it is still there after a kernel.
fn use_library(queue: &mut Queue<'_>, kernels: &Kernels, number: u64, library: &Library) -> Result {
    let (area, (same_area, clobbered)) = (library.0.clone(), library.clone());
    let store = Box::new(move || area.store(number, SeqCst));
    let check = Box::new(move || {
        _ = clobbered.fetch_add((same_area.load(SeqCst) != number).into(), SeqCst)
    });
    kernels.delay(queue, 0)?;
    // SAFETY: the work is on the lent stream, and touches only the library's own memory.
    unsafe { queue.raw(|stream| in_stream_order(stream, store)) };
    kernels.delay(queue, 30)?;
    // SAFETY: the work is on the lent stream, and touches only the library's own memory.
    unsafe { queue.raw(|stream| in_stream_order(stream, check)) };
    Ok(())
}

/// The work area, and how often it has been overwritten.
type Library = (Arc<AtomicU64>, Arc<AtomicU64>);

fn an_instances_raw_commands_do_not_interleave(backend: &str) {
    let cases =
        [("Producer", false), ("SerialProducer", false), ("Work", false), ("Producer", true)];
    for (kind, is_limited) in cases {
        let (mut pipeline, common) = (Pipeline::new(backend), Library::default());
        let clobbered = common.1.clone();
        // A limit of one is how instances take turns at a library that they all share.
        let make = move |setup: &mut Setup<'_>| {
            let area = if is_limited { common.0.clone() } else { Arc::default() };
            (Kernels::new(setup), (area, common.1.clone()))
        };
        if kind == "Work" {
            pipeline.external("library", move |setup| {
                let (kernels, library) = make(setup);
                move |event| {
                    let (number, kernels, library) =
                        (event.id().event, kernels.clone(), library.clone());
                    use_library(event.queue(), &kernels, number, &library)?;
                    then(move |event, _| use_library(event.queue(), &kernels, !number, &library))
                }
            });
        } else {
            pipeline.producer("library", move |setup| {
                let (kernels, library) = make(setup);
                move |event| {
                    let number = event.id().event;
                    use_library(event.queue(), &kernels, number, &library)
                }
            });
        }
        pipeline.retype("library", kind).set("process.events=200 process.streams=8");
        pipeline.set(if is_limited { "modules.library.concurrency=1" } else { "" });
        for mode in SUBMIT_MODES {
            pipeline.with(mode).run();
            assert_eq!(clobbered.load(SeqCst), 0, "{kind} with {mode}");
        }
    }
}

fn independent_modules_raw_commands_do_not_interleave(backend: &str) {
    let (mut pipeline, library) = (Pipeline::new(backend), Library::default());
    for (number, label) in (1..).zip(["first", "second", "third"]) {
        let library = library.clone();
        pipeline.producer(label, move |setup| {
            let (kernels, library) = (Kernels::new(setup), library.clone());
            move |event| {
                use_library(event.queue(), &kernels, number, &library)?;
                kernels.delay(event.queue(), 200)
            }
        });
    }
    // `cpu` runs each module's commands on that module's thread.
    pipeline.set("process.events=20 process.threads=1 process.streams=1");
    for mode in SUBMIT_MODES {
        pipeline.with(mode).run();
        assert_eq!(library.1.load(SeqCst), 0, "{mode}");
    }
}
