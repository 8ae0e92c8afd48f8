//! Tables between plug-ins and Rust, on the host and on the device.

use beamfence::embed::Pipeline;
use beamfence::prelude::*;
use beamfence::{Summary, table};

use crate::{assert_fails, bundled, config, library, support};

table! { struct Tracks / DeviceTracks { pt: f32, unused: u8, is_good: bool, hits: [u32] } }
table! { struct Good / DeviceGood { pt: f64, sum: i64 } }
table! { struct Scaled / DeviceScaled { pt: f32 } }
table! { struct Counted / DeviceCounted { n: i32 } }

/// Event `n` has `n % 7` tracks.
fn events() -> Vec<Tracks> {
    let event = |n: u32| {
        let mut tracks = Tracks::default();
        for row in 0..n % 7 {
            tracks.pt.push((n + row) as f32 + 0.5);
            tracks.unused.push(9);
            tracks.is_good.push(!(n + row).is_multiple_of(3));
            tracks.hits.push((0..row).map(|hit| n + hit));
        }
        tracks
    };
    (1..=40).map(event).collect()
}

fn good(tracks: &Tracks) -> Good {
    let rows = (0..tracks.len()).filter(|&row| tracks.is_good[row]);
    let good =
        |row: usize| (f64::from(tracks.pt[row]), i64::from(tracks.hits[row].iter().sum::<u32>()));
    let (pt, sum) = rows.map(good).unzip();
    Good { pt, sum }
}

/// Puts the tracks on the device, with a count there that leaves out the last.
struct AllButLast(Token<DeviceTracks>, PutToken<DeviceTracks>);

impl Module for AllButLast {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup) -> Result<Self> {
        Ok(Self(setup.consumes(&"source".into()), setup.produces()))
    }
}

impl Producer for AllButLast {
    fn produce(&mut self, event: &mut Event) -> Result {
        let DeviceTracks { pt, unused, is_good, hits, rows } = event.get(&self.0)?;
        let count = event.queue().upload(&[rows.capacity().saturating_sub(1) as u32])?;
        let (offsets, values, total) =
            (hits.offsets.share(), hits.values.share(), hits.total.clone());
        let tracks = DeviceTracks {
            pt: pt.share(),
            unused: unused.share(),
            is_good: is_good.share(),
            hits: table::DeviceJagged { offsets, values, total },
            rows: Rows::on_device(count, rows.capacity()),
        };
        event.put(&self.1, tracks)
    }
}

/// The products of the module `last`. `None` if the test is skipped.
fn results<T: Product + Clone>(backend: &str, modules: &str) -> Option<Result<(Vec<T>, Summary)>> {
    let job = format!(
        "process = {{ threads = 2, streams = 4 }}\ndevice.backend = '{backend}'\n\
         conditions.factor.type = 'Factor'\n[modules]\nshort.type = 'AllButLast'\n{modules}"
    );
    let config = config(library("tables")?, &job);
    let run = || {
        let mut pipeline = Pipeline::new(bundled().producer::<AllButLast>("AllButLast"), config);
        let (feed, results) = (pipeline.feed()?, pipeline.collect::<T>("last")?);
        let running = pipeline.start()?;
        // A job that has failed takes no more, and `finish` says why.
        _ = events().into_iter().try_for_each(|tracks| feed.send(tracks));
        let summary = running.finish()?;
        Ok((results.map(|(_, product)| product).collect(), summary))
    };
    Some(run())
}

#[test]
fn columns_are_found_by_name_and_converted_wherever_the_table_is() {
    let (whole, mut short) = (events(), events());
    for last in short.iter_mut().filter_map(|tracks| tracks.is_good.last_mut()) {
        *last = false;
    }
    for backend in support::backends() {
        for (kind, (src, tracks)) in ["OnHost", "OnDevice"]
            .into_iter()
            .flat_map(|kind| [(kind, ("source", &whole)), (kind, ("short", &short))])
        {
            let modules = format!("last = {{ type = '{kind}', src = '{src}' }}");
            let Some(found) = results::<Good>(backend, &modules) else { return };
            assert_eq!(
                found.unwrap().0,
                tracks.iter().map(good).collect::<Vec<_>>(),
                "{kind} of {src} on {backend}"
            );
        }
    }
}

#[test]
fn a_count_stays_on_the_device_from_one_plugin_to_the_next() {
    let doubled =
        |tracks| Scaled { pt: good(tracks).pt.iter().map(|pt| 2.0 * *pt as f32).collect() };
    let events = events();
    let expected: Vec<_> = events.iter().map(doubled).collect();
    for backend in support::backends() {
        for (first, counted) in [("OnHost", 0), ("OnDevice", 40)] {
            let modules =
                format!("good.type = '{first}'\nlast = {{ type = 'Scale', src = 'good' }}");
            let Some(found) = results::<Scaled>(backend, &modules) else { return };
            let (scaled, summary) = found.unwrap();
            assert_eq!(scaled, expected);
            assert_eq!(summary.modules["last"].counters["counted"], counted);
        }
    }
}

#[test]
fn a_table_can_be_counted_or_be_missing() {
    let modules = "good.type = 'OnDevice'\nlast = { type = 'Count', src = 'good' }\n\
        even = { type = 'Prescale', every = 2 }\n[paths]\nsome = ['even', 'good']";
    let Some(found) = results::<Counted>("sim", modules) else { return };
    let rows =
        |(tracks, n): (&Tracks, u32)| if n % 2 == 0 { good(tracks).len() as i32 } else { -1 };
    let expected: Vec<_> =
        events().iter().zip(1..).map(|it| Counted { n: vec![rows(it)] }).collect();
    assert_eq!(found.unwrap().0, expected);
}

#[test]
fn mistakes_are_named() {
    for (what, message) in [
        ("typo", "table `source`: there is no column `pT`; did you mean `pt`?"),
        ("flat", "column `hits` is [u32], not i32"),
        ("narrow", "column `pt` is f32, and on the device it cannot be read as i32"),
        ("object", "but that product is a `Tracks`"),
        ("repeat", "it puts two columns named `a`"),
        ("lists", "it puts the jagged column `a`"),
        ("fraction", ".5 in row 0 is no i32"),
        ("ragged", "it put columns of 1 and of 2 rows"),
        ("count", "use `make_counted`"),
        ("size", "only the device knows how many rows"),
    ] {
        let modules = format!("last = {{ type = 'Mistake', what = '{what}' }}");
        let Some(found) = results::<table::DynTable>("sim", &modules) else { return };
        assert_fails(found, &["module `last`", message]);
    }
}
