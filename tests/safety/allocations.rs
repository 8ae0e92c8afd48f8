//! Large tables are shared between events, or made in memory that earlier events have used.

use std::alloc::Layout;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use beamfence::prelude::*;

use crate::harness::isolated;
use crate::pipeline::{Log, Pipeline, tag};

const ROWS: usize = 20_000;
const EVENTS: u64 = 24;

static LARGE: AtomicUsize = AtomicUsize::new(0);

/// The allocator calls this.
pub fn note(layout: Layout) {
    if layout.size() >= 64 << 10 {
        LARGE.fetch_add(1, Relaxed);
    }
}

beamfence::table! {
    struct Narrow / DeviceNarrow { x: f32, absent: f64 = 2.0 }
}

beamfence::table! {
    struct Momenta / DeviceMomenta { px: f32, absent: f64 = 2.0 }
}

beamfence::table! {
    struct Lists / DeviceLists { value: u32, items: [u32] }
}

fn bundled(settings: &str) -> Pipeline {
    let mut pipeline = Pipeline::new("cpu");
    beamfence_modules::register(&mut pipeline.registry);
    pipeline.with(&format!("process.threads=1 process.streams=1 {settings}"))
}

/// The source's table is converted to `D`'s columns, uploaded, downloaded, and given to an output.
/// Returns the large allocations in the second half of the job.
fn large_allocations<D: beamfence::Download>(
    mut pipeline: Pipeline,
    rows: fn(&D::Host) -> usize,
) -> usize {
    pipeline.external("back", |setup| {
        let (src, out) = (setup.consumes::<D>(&tag("source")), setup.produces());
        move |event| {
            let (copy, out) = (event.get(&src)?.download(event.queue())?, out.clone());
            crate::pipeline::then(move |event, done| event.put(&out, done.take(copy)?))
        }
    });
    let counts = Log::new();
    let log = counts.clone();
    pipeline.output("count", move |setup| {
        let (src, log) = (setup.consumes::<D::Host>(&tag("back")), log.clone());
        move |event| {
            assert_eq!(rows(event.get(&src)?), ROWS);
            log.note(LARGE.load(Relaxed))
        }
    });
    pipeline.set(&format!("process.events={EVENTS}")).run();
    let counts = counts.take();
    assert!(counts.len() == EVENTS as usize && counts[0] > 0);
    counts[counts.len() - 1] - counts[counts.len() / 2]
}

#[test]
fn a_warm_job_makes_no_large_allocation_for_an_event() {
    let cases =
        ["Csv", "Parquet", "HepMC"].map(|kind| [false, true].map(|it| format!("{kind} {it}")));
    isolated(&cases.concat(), |case| {
        let (kind, replay) = case.split_once(' ').unwrap();
        let folder = tempfile::tempdir().unwrap();
        let [text, parquet] = ["text", "parquet"].map(|name| folder.path().join(name));
        let stored = if replay == "true" { 2 } else { EVENTS };
        let contents = match kind {
            "HepMC" => {
                let lines: String =
                    (1..=ROWS).map(|n| format!("P {n} 0 22 1 2 2 3 0 1\n")).collect();
                let events: String =
                    (1..=stored).map(|n| format!("E {n} 0 {ROWS}\n{lines}")).collect();
                let marker = |which| format!("HepMC::Asciiv3-{which}_EVENT_LISTING\n");
                marker("START") + &events + &marker("END")
            }
            _ => (1..=stored).fold("event,x,y,weight\n".to_owned(), |text, event| {
                text + &format!("{event},1,2,3\n").repeat(ROWS)
            }),
        };
        std::fs::write(&text, contents).unwrap();
        let source = |kind, file: &std::path::Path| {
            bundled(&format!("source.type={kind} source.files=['{}']", file.display()))
        };
        if kind == "Parquet" {
            let output =
                "outputs.out.type=Parquet outputs.out.products=['source'] outputs.out.file";
            source("Csv", &text).set(&format!("{output}='{}'", parquet.display())).run();
        }
        let file = if kind == "Parquet" { &parquet } else { &text };
        let pipeline = source(kind, file).with(&format!("source.replay={replay}"));
        let count = match kind {
            "HepMC" => large_allocations::<DeviceMomenta>(pipeline, Momenta::len),
            _ => large_allocations::<DeviceNarrow>(pipeline, Narrow::len),
        };
        // A Parquet file's decoder makes a few for each page, which holds many events.
        let most = if case == "Parquet false" { EVENTS as usize / 4 } else { 0 };
        assert!(count <= most, "{count} large allocations");
    });
}

#[test]
fn a_shared_table_reaches_every_consumer_without_a_copy_and_is_let_go() {
    let mut table = Lists { value: (0..ROWS as u32).collect(), ..Lists::default() };
    (0..ROWS as u32).for_each(|row| table.items.push([row]));
    let table = Arc::new(table);
    for backend in crate::support::backends() {
        let (mut pipeline, kept) = (Pipeline::new(backend), table.clone());
        pipeline.producer("same", move |setup| {
            let (out, kept) = (setup.produces(), kept.clone());
            move |event| match event.id().event % 4 {
                0 => event.put(&out, Lists::clone(&kept)),
                1 => event.put_shared(&out, Arc::new(Lists::clone(&kept))),
                _ => {
                    event.put_shared(&out, kept.clone())?;
                    ensure!(event.put_shared(&out, kept.clone()).is_err(), "it was put twice");
                    Ok(())
                }
            }
        });
        let (kept, seen) = (table.clone(), Log::new());
        pipeline.external("device", move |setup| {
            let (src, kept) = (setup.consumes::<DeviceLists>(&tag("same")), kept.clone());
            move |event| {
                let copy = beamfence::Download::download(event.get(&src)?, event.queue())?;
                let kept = kept.clone();
                crate::pipeline::then(move |_, done| {
                    ensure!(done.take(copy)? == *kept, "the device's copy differs");
                    Ok(())
                })
            }
        });
        let (kept, log) = (table.clone(), seen.clone());
        pipeline.output("out", move |setup| {
            let (src, kept, log) =
                (setup.consumes::<Lists>(&tag("same")), kept.clone(), log.clone());
            move |event| {
                let found = event.get(&src)?;
                ensure!(*found == *kept, "the output's table differs");
                log.note(found.value.as_ptr() == kept.value.as_ptr())
            }
        });
        pipeline.set("process.events=16").run();
        assert_eq!(seen.take(), [false, true, true, false].repeat(4));
    }
    assert_eq!(Arc::strong_count(&table), 1);
}

#[test]
fn a_tables_own_destructor_finds_its_columns() {
    static DROPPED_ROWS: AtomicUsize = AtomicUsize::new(0);
    beamfence::table! {
        struct Watched / DeviceWatched { value: u32 }
    }
    impl Drop for Watched {
        fn drop(&mut self) {
            DROPPED_ROWS.fetch_add(self.len(), Relaxed);
        }
    }
    let mut pipeline = Pipeline::new("cpu");
    pipeline.producer("made", |setup| {
        let out = setup.produces();
        move |event| event.put(&out, Watched { value: vec![1; ROWS] })
    });
    pipeline.analyzer("read", |setup| {
        let src = setup.consumes::<Watched>(&tag("made"));
        move |event| event.get(&src).map(drop)
    });
    pipeline.set("process.events=5").run();
    assert_eq!(DROPPED_ROWS.load(Relaxed), 5 * ROWS);
}
