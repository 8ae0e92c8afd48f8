//! `check` and `graph`, which plan a job and run nothing.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::PathBuf;

use super::drawing::{Drawing, Edge, Node};
use super::options::ConfigArgs;
use super::terminal::print;
use super::view::View;
use super::write::write_together;
use crate::config::Variation;
use crate::error::{Error, Result};
use crate::module::Role;
use crate::plan::{EdgeKind, Outline};
use crate::scan::units::count;
use crate::{Job, OutputFile, Registry};

#[derive(clap::Args, Debug)]
#[command(args_override_self = true)]
pub(super) struct Check {
    #[command(flatten)]
    input: ConfigArgs,
    /// Also compiles every kernel for an architecture, such as sm_90. Needs NVRTC, but no GPU
    #[arg(long, value_name = "ARCH", value_parser = parse_arch)]
    compile: Option<u32>,
}

fn parse_arch(text: &str) -> Result<u32, &'static str> {
    text.trim_start_matches("sm_").parse().map_err(|_| "expected an architecture such as sm_90")
}

/// With three decimals, or more where three digits need them.
fn seconds(time: f64) -> String {
    let decimals = (2.0 - time.log10().floor()).clamp(3.0, 9.0) as usize;
    format!("{time:.decimals$} s")
}

fn variation_of(name: &str) -> Option<&str> {
    Some(name.split_once('@')?.1)
}

/// A line for each variation, which says how much of the job it runs again.
fn list_clones(outline: &Outline, variations: &[Variation]) -> String {
    const NOUNS: [&str; 3] = ["module", "path", "output"];
    let mut counts: HashMap<_, [usize; 3]> = HashMap::new();
    for node in &outline.nodes {
        let Some(role) = node.role else { continue };
        let noun = if role == Role::Output { 2 } else { 0 };
        counts.entry(variation_of(&node.label)).or_default()[noun] += 1;
    }
    outline.paths.iter().for_each(|name| counts.entry(variation_of(name)).or_default()[1] += 1);
    let line = |variation: &Variation| {
        let name = variation.name.text.as_str();
        let counts = counts.get(&Some(name)).into_iter().flatten().zip(NOUNS);
        let clones: Vec<_> =
            counts.filter(|(number, _)| **number > 0).map(|(&it, noun)| count(it, noun)).collect();
        let clones = if clones.is_empty() { "nothing".to_owned() } else { clones.join(", ") };
        format!("\nVariation `{name}` clones {clones}")
    };
    variations.iter().map(line).collect()
}

impl Check {
    pub(super) fn run(self, registry: &Registry) -> Result {
        let file = self.input.config.display().to_string();
        let description = self.input.load()?.describe()?;
        let outline = Job::check(registry, &description, self.compile, &[])?;
        print(report(&file, &outline, &description.variations))
    }
}

/// What `check` says of the configuration in `file`.
pub(super) fn report(file: &str, outline: &Outline, variations: &[Variation]) -> String {
    let with_role = |test: fn(Role) -> bool| {
        let nominal = outline.nodes.iter().filter(|node| variation_of(&node.label).is_none());
        nominal.filter(|node| node.role.is_some_and(test)).count()
    };
    let counts = [
        (with_role(|role| role.section() == "modules"), "module"),
        (with_role(|role| role == Role::Conditions), "condition"),
        (outline.paths.iter().filter(|name| variation_of(name).is_none()).count(), "path"),
        (variations.len(), "variation"),
        (with_role(|role| role == Role::Output), "output"),
        (outline.kernels, "kernel"),
    ];
    let counts = counts.into_iter().filter(|(number, _)| *number > 0);
    let parts: String = counts.map(|(number, noun)| format!(", {}", count(number, noun))).collect();
    let mut text = format!("{file} is valid: a source{parts}\nBack end: {}", outline.backend);
    if !outline.backend_reason.is_empty() {
        _ = write!(text, " ({})", outline.backend_reason);
    }
    match &outline.bulk {
        Some(Ok(())) => text += "\nEvents: many at once",
        Some(Err(reason)) => _ = write!(text, "\nEvents: one at a time, since {reason}"),
        None => {}
    }
    let mut explained = HashSet::new();
    for node in &outline.nodes {
        // A variation's clone is listed only where it differs.
        let label = node.label.split('@').next();
        if let Some(line) = node.explanation.as_ref().filter(|it| explained.insert((label, *it))) {
            _ = write!(text, "\n`{}` ({}): {line}", node.label, node.type_name);
        }
    }
    text += &list_clones(outline, variations);
    // The variations' own copies would repeat this list for each of them.
    let names = variations.iter().map(|it| &*it.name.text);
    let names: HashSet<_> = names.chain(["nominal"]).collect();
    let is_of_variation = |label| {
        let rest = variation_of(label).and_then(|rest| rest.split(['@', ':']).next());
        rest.is_some_and(|name| names.contains(name))
    };
    let inserted = outline.nodes.iter().filter(|node| node.role.is_none());
    let inserted = inserted.filter(|node| !is_of_variation(&node.label));
    let unused = outline.nodes.iter().filter(|node| node.unused);
    for (title, nodes) in [
        ("Inserted", inserted.collect::<Vec<_>>()),
        ("Never needed, so never run", unused.collect()),
    ] {
        if !nodes.is_empty() {
            let labels: Vec<_> = nodes.iter().map(|node| node.label.as_str()).collect();
            _ = write!(text, "\n{title}: {}", labels.join(", "));
        }
    }
    if outline.work > 0.0 {
        _ = write!(
            text,
            "\nWork per event: {}; critical path: {}",
            seconds(outline.work),
            seconds(outline.critical_path)
        );
    }
    // Each module and each clone has its own entry for a kernel.
    let mut listed = HashSet::new();
    for kernel in &outline.compiled {
        if !listed.insert((&kernel.name, &kernel.file, &kernel.refusal)) {
            continue;
        }
        let replay = kernel
            .refusal
            .as_ref()
            .map_or("can be replayed".into(), |why| format!("cannot be replayed: {why}"));
        _ = write!(text, "\nKernel `{}` in {} compiles, and {replay}", kernel.name, kernel.file);
    }
    text + "\n"
}

#[derive(clap::Args, Debug)]
#[command(args_override_self = true)]
pub(super) struct Graph {
    #[command(flatten)]
    input: ConfigArgs,
    /// Shows only this path, and the modules whose products it needs
    #[arg(long, value_name = "NAME", conflicts_with = "ancestors")]
    path: Option<String>,
    /// Shows only this module, and all that it waits for
    #[arg(long, value_name = "LABEL")]
    ancestors: Option<String>,
    /// Leaves out the order of paths, and follows only products
    #[arg(long)]
    data_only: bool,
    /// What to write [default: as the file's extension says (svg, dot or gv), or dot]
    #[arg(long, value_parser = ["dot", "svg"])]
    format: Option<String>,
    /// Writes to a file, and not to standard output
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Overwrites that file if it exists
    #[arg(long)]
    force: bool,
}

impl Graph {
    fn is_svg(&self) -> Result<bool> {
        let extension = || Some(self.out.as_ref()?.extension()?.to_string_lossy().to_lowercase());
        match self.format.clone().or_else(extension).as_deref() {
            Some("svg") => Ok(true),
            Some("dot" | "gv") | None => Ok(false),
            Some(other) => Err(Error::config(format!(
                "--out: graph cannot write .{other}; end the name in .svg, .dot or .gv, or give --format"
            ))),
        }
    }

    pub(super) fn run(self, registry: &Registry) -> Result {
        let is_svg = self.is_svg()?;
        if let Some(file) = &self.out {
            OutputFile::new(file.clone(), false).check(self.force).map_err(Error::config)?;
        }
        let out = self.out.as_deref().map(|file| (file, "--out"));
        let description = self.input.load()?.describe()?;
        let outline = Job::check(registry, &description, None, out.as_slice())?;
        let variations = description.variations;
        let mut view = match &self.path {
            Some(name) => View::of_path(&outline, name, &variations)?,
            None => View::whole(&outline),
        };
        if self.data_only {
            view = view.without_paths();
        }
        if let Some(label) = &self.ancestors {
            view = view.ancestors(&outline, label, &variations)?;
        }
        let drawing = draw(&outline, &view);
        let text = if is_svg { drawing.svg() } else { drawing.dot() };
        match self.out {
            Some(file) => write_together(&[(file, text.as_bytes())], self.force),
            None => print(text),
        }
    }
}

pub(super) fn draw(outline: &Outline, view: &View) -> Drawing {
    let numbers: HashMap<usize, usize> = view.nodes.iter().copied().zip(0..).collect();
    let nodes = view.nodes.iter().map(|&node| &outline.nodes[node]).map(|node| Node {
        title: node.label.clone(),
        detail: if node.unused {
            format!("{} (never run)", node.type_name)
        } else {
            node.type_name.clone()
        },
        fill: match node.role.filter(|_| !node.unused) {
            Some(Role::Source | Role::Conditions) => "#d9ead3",
            Some(Role::Producer | Role::Analyzer) => "#dbe8f6",
            Some(Role::Filter | Role::ExternalFilter) => "#fff0c2",
            Some(Role::ExternalWork) => "#e6dcf2",
            Some(Role::Output) => "#f8ddd2",
            None => "#f4f4f4",
        },
        dashed: node.role.is_none(),
    });
    let edges = view.edges.iter().map(|&(earlier, later, kind)| {
        let (from, to) = (&outline.nodes[earlier], &outline.nodes[later]);
        let dashed = kind == EdgeKind::Path;
        let label = match (dashed, &from.products[..]) {
            (true, _) => format!("{} waits for {} on a path", to.label, from.label),
            (_, [(_, product)]) => format!("{} reads {product} from {}", to.label, from.label),
            _ => format!("{} reads from {}", to.label, from.label),
        };
        Edge { from: numbers[&earlier], to: numbers[&later], label, dashed }
    });
    Drawing { nodes: nodes.collect(), edges: edges.collect() }
}
