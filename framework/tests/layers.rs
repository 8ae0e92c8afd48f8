//! The framework's folders import each other in one direction, and so do the scheduler's parts and files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const LAYERS: [&str; 14] = [
    "markup", "plot", "backend", "device", "product", "module", "config", "plugin", "plan", "run",
    "embed", "scan", "report", "cli",
];

/// The folders and files of run/.
const SCHEDULER: [&str; 14] = [
    "status",
    "pool",
    "observe",
    "device",
    "periods",
    "input",
    "output",
    "event",
    "choice",
    "fingerprint",
    "setup",
    "engine",
    "supervisor",
    "job",
];

/// Each of these crates is used by one folder.
const CONFINED: [(&str, &str); 3] =
    [("cudarc::", "backend"), ("petgraph::", "plan"), ("rayon::", "run")];

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(path)
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// A file's lines without comments, up to its tests.
fn code(file: &Path) -> Vec<String> {
    let text = std::fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {").map(str::trim);
    lines.filter(|line| !line.starts_with("//")).map(str::to_owned).collect()
}

/// The lines of the files in `folder` that are at fault.
fn faults(folder: &str, is_fault: impl Fn(&str) -> bool) -> Vec<String> {
    let mut faults = Vec::new();
    for file in rust_files(&source(folder)).iter().filter(|file| !file.ends_with("tests.rs")) {
        let found = code(file).into_iter().filter(|line| is_fault(line));
        faults.extend(found.map(|line| format!("{}: {line}", file.display())));
    }
    faults
}

/// The names that follow `prefix` in a file. A group in braces gives an empty name.
fn named_after(prefix: &str, file: &Path) -> BTreeSet<String> {
    let name = |rest: &str| rest.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    code(file).join("\n").split(prefix).skip(1).map(name).collect()
}

#[test]
fn a_folder_imports_only_those_before_it() {
    for (index, layer) in LAYERS.iter().enumerate() {
        let later = LAYERS[index + 1..].iter().map(|later| format!("crate::{later}::"));
        let foreign =
            CONFINED.iter().filter(|(_, home)| home != layer).map(|(name, _)| name.to_string());
        let forbidden: Vec<String> = later.chain(foreign).collect();
        assert_eq!(faults(layer, |line| forbidden.iter().any(|name| line.contains(name))), [""; 0]);
    }
}

#[test]
fn a_part_of_the_scheduler_imports_only_those_before_it() {
    for file in rust_files(&source("run")).iter().filter(|&file| *file != source("run/mod.rs")) {
        let path = file.strip_prefix(source("run")).unwrap();
        let part = Path::new(path.iter().next().unwrap()).file_stem().unwrap();
        let index = SCHEDULER.iter().position(|known| part == *known).expect("a listed part");
        let mut imported = named_after("crate::run::", file);
        if path.iter().count() == 1 {
            imported.extend(named_after("super::", file));
        }
        imported.retain(|name| !SCHEDULER[..index].contains(&name.as_str()));
        assert!(imported.is_empty(), "{} imports {imported:?}", path.display());
    }
}

/// Files name each other directly, and not through their `mod.rs`, so that this can be told.
#[test]
fn the_files_of_a_part_import_each_other_in_no_circle() {
    for folder in SCHEDULER.map(|part| source("run").join(part)).iter().filter(|it| it.is_dir()) {
        let imports = |file: &PathBuf| {
            (file.file_stem().unwrap().to_str().unwrap().to_owned(), named_after("super::", file))
        };
        let files = rust_files(folder).into_iter().filter(|file| !file.ends_with("tests.rs"));
        let mut left: BTreeMap<_, _> = files.map(|file| imports(&file)).collect();
        let mut placed = BTreeSet::new();
        while let Some(file) = left.keys().find(|file| left[*file].is_subset(&placed)).cloned() {
            left.remove(&file);
            placed.insert(file);
        }
        assert!(left.is_empty(), "in {}, these have no order: {left:?}", folder.display());
    }
}

#[test]
fn code_above_the_drivers_does_not_ask_which_one_it_has() {
    // These choose a back end for a purpose of their own, and ask nothing.
    let chooses =
        |line: &str| line.contains("select::choose(") || line == "backend: Backend::Cuda,";
    let names = ["Backend::Cuda", "Backend::Cpu", "Backend::Sim"];
    for layer in LAYERS.iter().filter(|layer| **layer != "backend") {
        let asks = |line: &str| names.iter().any(|name| line.contains(name)) && !chooses(line);
        assert_eq!(faults(layer, asks), [""; 0]);
    }
}
