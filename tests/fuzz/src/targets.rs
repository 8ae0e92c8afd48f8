//! What is fuzzed. Every target may refuse its input; none may panic, hang or take gigabytes.

use std::sync::LazyLock;

use beamfence::{Config, Job, Registry, Result, Tag};
use beamfence_build::image::{self, Compiled, Compiler};
use beamfence_correction::{CorrectionSet, Kind};

use crate::forked::in_child;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    /// The arguments of `beamfence`, for a target that runs `command`.
    pub command_line: &'static str,
    /// The first inputs, by their paths in the repository.
    pub seeds: &'static [&'static str],
    /// Files that stand beside the input: their names there, and their paths in the repository.
    pub beside: &'static [(&'static str, &'static str)],
}

const PLAIN: Target = Target { name: "", run: command, command_line: "", seeds: &[], beside: &[] };

macro_rules! released {
    ($file:literal) => {
        concat!("tests/compatibility/v0_1/", $file)
    };
}

/// The input is the first of two parts. `merge` starts a thread that listens for signals.
macro_rules! merge {
    ($name:literal, $first:expr, $second:expr) => {
        Target {
            name: $name,
            run: |input| in_child(|| command(input)),
            command_line: "merge --force --out merged input second",
            seeds: &[$first],
            beside: &[("second", $second)],
        }
    };
}

const HITS: (&str, &str) = ("hits.csv", released!("hits.csv"));
const GAINS: (&str, &str) = ("gains.csv", released!("gains.csv"));
const SETTINGS: (&str, &str) = ("settings.toml", released!("settings.toml"));
const GRAPH: &str = "tests/fuzz/seeds/flow.graphml";

pub const TARGETS: &[Target] = &[
    Target {
        name: "config",
        run: config,
        command_line: "check input --backend cpu",
        seeds: &[
            released!("bundled.toml"),
            released!("settings.toml"),
            "configs/chain.toml",
            "configs/pixeltrack-device.toml",
            "configs/trigger.toml",
            "examples/radius.toml",
        ],
        beside: &[
            HITS,
            GAINS,
            SETTINGS,
            ("radius.cu", "examples/radius.cu"),
            ("data/ttbar.hepmc3.zst", "tests/fuzz/seeds/asciiv3.hepmc"),
            ("data/trigger-gains.csv", "configs/data/trigger-gains.csv"),
        ],
    },
    Target {
        name: "overrides",
        run: overrides,
        seeds: &["tests/fuzz/seeds/overrides.txt"],
        beside: &[HITS, GAINS, SETTINGS, ("job.toml", released!("bundled.toml"))],
        ..PLAIN
    },
    Target { name: "tags", run: tags, seeds: &["tests/fuzz/seeds/tags.txt"], ..PLAIN },
    Target {
        name: "hepmc",
        run: |input| read(input, "HepMC", &["source", "source:weights", "source:nominal_weight"]),
        seeds: &["tests/fuzz/seeds/asciiv3.hepmc", "tests/fuzz/seeds/genevent.hepmc"],
        ..PLAIN
    },
    Target {
        name: "hits",
        run: |input| read(input, "Csv", &["source"]),
        seeds: &[HITS.1],
        ..PLAIN
    },
    Target {
        name: "gains",
        run: gains,
        seeds: &[GAINS.1, "configs/data/trigger-gains.csv"],
        beside: &[HITS],
        ..PLAIN
    },
    Target {
        name: "corrections",
        run: corrections,
        seeds: &["tests/fuzz/seeds/corrections.json"],
        ..PLAIN
    },
    Target {
        name: "parquet",
        run: |input| read(input, "Parquet", &["source:clusters", "source:random", "source:paths"]),
        seeds: &[released!("stored/events.parquet"), released!("stored/events.0-of-2.parquet")],
        ..PLAIN
    },
    // These seeds have no compression and no checksums, which would stop nearly every change to a page.
    Target {
        name: "parquet-pages",
        run: |input| {
            read(input, "Parquet", &["source:Jet", "source:Muon", "source:MET", "source:event"])
        },
        seeds: &["tests/fuzz/seeds/dictionary.parquet", "tests/fuzz/seeds/pages-v2.parquet"],
        ..PLAIN
    },
    Target {
        name: "expression",
        run: crate::expression::run,
        seeds: &["tests/fuzz/seeds/expression.txt"],
        ..PLAIN
    },
    Target {
        name: "onnx",
        run: crate::onnx::run,
        seeds: &["configs/data/track-score.onnx"],
        ..PLAIN
    },
    Target {
        name: "rntuple",
        run: crate::rntuple::read,
        seeds: &["modules/root/tests/data/ntuples-plain.root"],
        ..PLAIN
    },
    merge!(
        "merge-csv",
        released!("stored/clusters.0-of-2.csv"),
        released!("stored/clusters.1-of-2.csv")
    ),
    merge!(
        "merge-parquet",
        released!("stored/events.0-of-2.parquet"),
        released!("stored/events.1-of-2.parquet")
    ),
    merge!("merge-root", "tests/fuzz/seeds/skim.0-of-2.root", "tests/fuzz/seeds/skim.1-of-2.root"),
    merge!(
        "merge-histograms",
        released!("stored/histograms.0-of-2.json"),
        released!("stored/histograms.1-of-2.json")
    ),
    merge!(
        "merge-summaries",
        released!("stored/summary.0-of-2.json"),
        released!("stored/summary.1-of-2.json")
    ),
    Target {
        name: "scan",
        command_line: "compare input input --fail-if-slower",
        seeds: &[released!("stored/scan/scan.json"), "tests/scan/limits/gpu.json"],
        ..PLAIN
    },
    Target { name: "graphml", command_line: "import input", seeds: &[GRAPH], ..PLAIN },
    Target {
        name: "times",
        command_line: "import flow.graphml --times input",
        seeds: &["tests/fuzz/seeds/times.json"],
        beside: &[("flow.graphml", GRAPH)],
        ..PLAIN
    },
    Target { name: "ttree", run: ttree, seeds: &["modules/root/tests/data/trees.root"], ..PLAIN },
    Target { name: "kernel", run: kernel, seeds: &["tests/fuzz/seeds/kernel.txt"], ..PLAIN },
];

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::new();
    beamfence_modules::register(&mut registry);
    registry
});

fn save(input: &[u8]) {
    std::fs::write("input", input).expect("the folder has room");
}

fn command(input: &[u8]) {
    save(input);
    beamfence::cli::main(REGISTRY.clone());
}

/// Whether a configuration could name a file outside the fuzzer's folder, plainly or by an escape.
fn may_leave_folder(text: &[u8]) -> bool {
    let text = text.to_ascii_lowercase();
    text.windows(2).any(|pair| pair[1] == b'/' && !pair[0].is_ascii_alphanumeric())
        || text.windows(3).any(|three| three == b"02f" || three == b"x2f")
}

fn config(input: &[u8]) {
    if !may_leave_folder(input) {
        command(input);
    }
}

fn make(mut config: Config) -> Result<Job> {
    for key in ["process.threads", "process.streams"] {
        config.set(key, 1)?;
    }
    config.set("process.discard_outputs", true)?.set("device.backend", "cpu")?;
    Job::new(&REGISTRY, &config)
}

/// An error's message is made from the input too.
fn show<T>(outcome: Result<T>) {
    if let Err(error) = outcome {
        eprintln!("{error}");
    }
}

/// Each line is an argument of `--set`.
fn overrides(input: &[u8]) {
    if may_leave_folder(input) {
        return;
    }
    let mut config = Config::load("job.toml").expect("it is valid");
    String::from_utf8_lossy(input).lines().for_each(|line| show(config.set_text(line)));
    show(make(config));
}

/// The lines are a label, a tag that is consumed, and an entry of a path.
fn tags(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let [label, tag, entry] = text.splitn(3, '\n').collect::<Vec<_>>()[..] else { return };
    let whole = Tag::from(tag);
    let again = whole.with_instance(whole.instance());
    assert_eq!((again.label(), again.instance()), (whole.label(), whole.instance()));
    let job = || {
        let mut config = Config::parse("source.type = 'PixelGun'\nmodules.user.type = 'Fetch'")?;
        config.set(&format!("modules.{label}.type"), "RawToCluster")?;
        config.set("conditions.calibration.type", "PixelCalibration")?;
        config.set("modules.user.products", [tag])?.set("paths.only", [entry.trim_end()])?;
        make(config)
    };
    show(job());
}

fn run(config: &str) {
    let config = Config::parse(&format!("process.on_error = 'skip'\n{config}"));
    show(make(config.expect("it is valid")).and_then(Job::run));
}

/// Reads the input with a source, and consumes its `products`.
fn read(input: &[u8], source: &str, products: &[&str]) {
    save(input);
    run(&format!(
        "source = {{ type = '{source}', files = ['input'] }}
        modules.user = {{ type = 'Fetch', products = {products:?} }}"
    ));
}

fn ttree(input: &[u8]) {
    save(input);
    for tree in ["offsets", "no_offsets"] {
        run(&format!(
            "source = {{ type = 'Root', files = ['input'], tree = '{tree}' }}
            modules.user.type = 'Fetch'
            modules.user.products = ['source:hits', 'source:tracks', 'source:list', 'source:event']"
        ));
    }
}

fn gains(input: &[u8]) {
    save(input);
    run("source = { type = 'Csv', files = ['hits.csv'] }
        conditions.gains = { type = 'GainTable', file = 'input' }
        modules.calibrated = { type = 'ApplyGains', src = 'source', gains = 'gains' }");
}

fn corrections(input: &[u8]) {
    let Ok(set) = CorrectionSet::parse(String::from_utf8_lossy(input).into_owned()) else { return };
    for signature in set.signatures() {
        let texts = signature.inputs.iter().filter(|input| input.kind == Kind::Text).count();
        let Ok(correction) = set.build(&signature.name, &vec!["up"; texts]) else { continue };
        for value in [0.0, 1.0, -3.0, 0.5, 1e15, f64::INFINITY, f64::NAN] {
            let column = [value];
            _ = correction.evaluate(&vec![&column[..]; signature.inputs.len() - texts], &mut [0.0]);
        }
    }
}

/// Answers with the fuzzer's texts. One that does not start with a dot or a slash is an error log.
struct Answers<'a> {
    plain: &'a str,
    wrapped: &'a str,
}

impl Compiler for Answers<'_> {
    fn compile(&self, _: &str, kernels: &[String]) -> Result<Compiled, String> {
        let ptx = if kernels.is_empty() { self.wrapped } else { self.plain }.to_owned();
        if !ptx.starts_with(['.', '/']) {
            return Err(ptx);
        }
        Ok(Compiled { ptx, binary: vec![0], symbols: kernels.to_vec() })
    }
}

/// Between lines of `---`: the kernels' names, the source, its PTX, and that of its wrapped form.
fn kernel(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let [names, source, plain, wrapped] = text.splitn(4, "\n---\n").collect::<Vec<_>>()[..] else {
        return;
    };
    let names: Vec<String> = names.lines().map(String::from).collect();
    match image::build(&Answers { plain, wrapped }, "k.cu", source, &names) {
        Ok(built) => assert_eq!(image::Image::from_bytes(&built.to_bytes()), Some(built)),
        Err(log) => eprintln!("{log}"),
    }
}
