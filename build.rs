//! Lists the files of configs/, for `beamfence init` to embed.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=configs");
    let root =
        Path::new(&env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it")).join("configs");
    let mut files = Vec::new();
    collect(&root, &mut files)?;
    files.sort();
    let mut list = String::new();
    for file in &files {
        let name = file.strip_prefix(&root).expect("it was found there");
        // Pipelines that are run in place leave their outputs beside themselves.
        if name.starts_with("data")
            || name.extension().is_some_and(|end| end == "toml" || end == "cu")
        {
            list += &format!("({name:?}, include_bytes!({file:?})),\n");
        }
    }
    let out = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("configs.rs");
    fs::write(out, format!("&[\n{list}]\n"))
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, files)?;
        } else {
            files.push(path);
        }
    }
    Ok(())
}
