//! Every bundled kernel gives its twin's bits from its source, and passes the checks of debug mode.

use std::path::Path;

use beamfence::device::Cuda;
use beamfence::prelude::*;

use crate::pipeline::{Log, Pipeline, tag, then};
use crate::{assert_says, support};

const TWINS: &str = "device.backend=cpu device.kernels=twin";
const FROM_SOURCE: [&str; 2] = [
    "device.backend=cpu device.kernels=source",
    "device.backend=sim device.kernels=source device.debug=true",
];

/// What the job writes of each product. Floats are written so that they read back exactly.
fn products(config: &Path, settings: &str, tags: &[&str]) -> Result<Vec<String>, String> {
    let (folder, mut command) = (tempfile::tempdir().unwrap(), support::beamfence());
    command.current_dir(&folder).arg("run").arg(config).args(["-t", "2", "--force"]);
    let outputs = tags.iter().enumerate().map(|(index, tag)| {
        format!("outputs.o{index}={{type='Csv',file='{index}.csv',products=['{tag}']}}")
    });
    for setting in settings.split_whitespace().map(String::from).chain(outputs) {
        command.args(["--set", &setting]);
    }
    let output = command.output().unwrap();
    if !output.status.success() {
        return Err(format!("{settings}: {}", String::from_utf8_lossy(&output.stderr)));
    }
    let read = |index| std::fs::read_to_string(folder.path().join(format!("{index}.csv"))).unwrap();
    Ok((0..tags.len()).map(read).collect())
}

fn agree(config: impl AsRef<Path>, settings: &str, tags: &[&str]) {
    let config = support::root().join(&config);
    let run = |mode| {
        products(&config, &format!("{settings} {mode}"), tags).unwrap_or_else(|log| panic!("{log}"))
    };
    let expected = run(TWINS);
    for mode in FROM_SOURCE {
        for ((found, expected), tag) in run(mode).iter().zip(&expected).zip(tags) {
            assert!(expected.lines().count() > 1, "`{tag}` is empty");
            let first =
                found.lines().zip(expected.lines()).find(|(found, expected)| found != expected);
            assert!(found == expected, "`{tag}` differs with {mode}: {first:?}");
        }
    }
}

#[test]
fn pixel_tracking_agrees() {
    agree(
        "configs/pixeltrack-device.toml",
        "process.events=2 source.replay_events=2",
        &support::PIXEL_STAGES,
    );
}

#[test]
fn the_calorimeter_and_clue_agree() {
    let settings =
        "process.events=3 outputs.selected.file=selected.parquet outputs.plots.file=plots.json";
    agree("configs/trigger.toml", settings, &["cells", "calibrated", "hits", "clue", "clusters"]);
}

/// A file that `tempfile` removes.
fn config(text: &str) -> tempfile::NamedTempFile {
    let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// With over 2^15 hits, three kernels sort them, and another shortens the chains.
#[test]
fn clue_agrees_on_a_large_event() {
    let job = "source = { type = 'ToyHits', noise = 66000, layers = 16 }
        modules.clue = { type = 'Clue', src = 'source', dc = 1, rhoc = 2, dm = 3 }";
    agree(config(job), "process.events=1", &["clue"]);
}

#[test]
fn the_kernels_for_benchmarks_and_for_failing_agree() {
    let spin = "source.type = 'Empty'\nmodules.spin = { type = 'Spin', micros = 20, blocks = 2 }";
    agree(config(spin), "process.events=2", &["spin"]);
    let fail = config(
        "source.type = 'Empty'\nmodules.fail = { type = 'Fail', event = 2, how = 'device' }\npaths.p = ['fail']",
    );
    for mode in FROM_SOURCE {
        // `check` compares each event's words with what they must be.
        products(
            &support::root().join("configs/chain.toml"),
            &format!("process.events=2 {mode}"),
            &[],
        )
        .unwrap();
        products(fail.path(), &format!("process.events=1 {mode}"), &[]).unwrap();
        let log = products(fail.path(), &format!("process.events=2 {mode}"), &[]).unwrap_err();
        assert_says(&log, &["kernel `fault`", "traps at fail.cu:2"]);
    }

    let crunched = |mode| {
        let (mut pipeline, log) = (Pipeline::new("cpu"), Log::new());
        beamfence_modules::register(&mut pipeline.registry);
        let words = log.clone();
        pipeline.external("read", move |setup| {
            let (crunched, words) = (setup.consumes::<Buffer<u32>>(&tag("crunch")), words.clone());
            move |event| {
                let crunched = event.get(&crunched)?;
                let (copy, words) = (event.queue().download(crunched)?, words.clone());
                then(move |_, done| words.note(done.take(copy)?.to_vec()))
            }
        });
        pipeline.set("modules.crunch={type='Crunch',elements=700,words=5,rounds=9} paths.p=['read'] process.events=1");
        pipeline.set(mode).run();
        log.take()
    };
    assert_eq!(FROM_SOURCE.map(crunched), [TWINS; 2].map(crunched));
}

/// The example has no twin.
#[test]
fn the_example_gives_what_rust_computes() {
    for mode in FROM_SOURCE {
        let config = support::root().join("examples/radius.toml");
        let tables =
            products(&config, &format!("process.events=1 {mode}"), &["source", "radius"]).unwrap();
        let rows = |table: &str| -> Vec<Vec<String>> {
            table
                .lines()
                .skip(1)
                .map(|row| row.split(',').skip(3).map(String::from).collect())
                .collect()
        };
        let radius = |hit: &Vec<String>| {
            let (x, y) =
                (hit[0].parse::<f64>().unwrap() - 3.0, hit[1].parse::<f64>().unwrap() - 4.0);
            (x * x + y * y).sqrt() as f32
        };
        let found: Vec<f32> = rows(&tables[1]).iter().map(|row| row[0].parse().unwrap()).collect();
        assert!(found.len() > 1000 && found == Vec::from_iter(rows(&tables[0]).iter().map(radius)));
    }
}

#[test]
fn the_kernels_of_the_manual_and_the_scaffold_scale() {
    let x: Vec<f32> = (0..300).map(|i| i as f32 / 7.0).collect();
    for file in ["docs/scale.cu", "framework/src/cli/template/scale.cu"] {
        for mode in FROM_SOURCE {
            let source =
                Cuda::new(file, std::fs::read_to_string(support::root().join(file)).unwrap());
            let (mut pipeline, log) = (Pipeline::new("cpu"), Log::new());
            let (input, scaled) = (x.clone(), log.clone());
            pipeline.external("scale", move |setup| {
                // SAFETY: each thread below the length uses its own element of both buffers.
                let kernel: Kernel<(In<f32>, Out<f32>, u32, f32)> =
                    unsafe { setup.cuda_kernel(source.clone(), "scale") };
                let (input, scaled) = (input.clone(), scaled.clone());
                move |event| {
                    let queue = event.queue();
                    let (x, mut y) = (queue.upload(&input)?, queue.alloc(300)?);
                    queue.launch(&kernel, Grid::covering(300), (&x, &mut y, 300, 1.1))?;
                    let (copy, scaled) = (queue.download(&y)?, scaled.clone());
                    then(move |_, done| scaled.note(done.take(copy)?.to_vec()))
                }
            });
            pipeline.set("paths.p=['scale'] process.events=1").set(mode).run();
            assert_eq!(
                log.take(),
                [Vec::from_iter(x.iter().map(|x| 1.1 * x))],
                "{file} with {mode}"
            );
        }
    }
}
