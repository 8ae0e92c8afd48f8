//! The folders of the framework import each other in one direction.

use std::path::{Path, PathBuf};

const LAYERS: [&str; 11] = [
    "backend", "device", "product", "module", "config", "plan", "run", "embed", "scan", "report",
    "cli",
];

/// Each of these crates is used by one folder.
const CONFINED: [(&str, &str); 3] =
    [("cudarc::", "backend"), ("petgraph::", "plan"), ("rayon::", "run")];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

#[test]
fn a_folder_imports_only_those_before_it() {
    let mut faults = Vec::new();
    for (index, layer) in LAYERS.iter().enumerate() {
        let later = LAYERS[index + 1..].iter().map(|later| format!("crate::{later}::"));
        let foreign =
            CONFINED.iter().filter(|(_, home)| home != layer).map(|(name, _)| name.to_string());
        let forbidden: Vec<String> = later.chain(foreign).collect();
        for file in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer)) {
            let text = std::fs::read_to_string(&file).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            let found = code.filter(|line| forbidden.iter().any(|name| line.contains(name)));
            faults.extend(found.map(|line| format!("{}: {}", file.display(), line.trim())));
        }
    }
    assert_eq!(faults, Vec::<String>::new());
}
