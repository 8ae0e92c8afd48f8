//! Plug-ins in C++ that use no CUDA.

mod exceptions;
mod loading;
mod manual;
mod objects;
mod parameters;
#[path = "../support/mod.rs"]
mod support;
mod tables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use beamfence::{Config, Job, Registry, Result, Summary};
use support::folder::Folder;

const STRICT: [&str; 5] = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fvisibility=hidden"];

fn source(name: &str) -> PathBuf {
    support::root().join("tests/plugins").join(name)
}

/// The plug-in of NAME.cc, which is built once. `None` after saying that the test is skipped.
fn library(name: &'static str) -> Option<&'static Path> {
    static BUILT: Mutex<BTreeMap<&str, &OnceLock<Option<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let cell = *BUILT.lock().unwrap().entry(name).or_insert_with(|| Box::leak(Box::default()));
    let build = || {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("plugins/lib{name}.so"));
        let headers = support::plugin::headers();
        support::plugin::build(&source(&format!("{name}.cc")), &headers, &path, &STRICT)
            .then_some(path)
    };
    cell.get_or_init(build).as_deref()
}

/// With job.toml, and the plug-in as libmine.so.
fn folder_with(name: &'static str, job: &str) -> Option<Folder> {
    let folder = Folder::with(&format!("process.plugins = ['libmine.so']\n{job}"));
    std::fs::copy(library(name)?, folder.path("libmine.so")).unwrap();
    Some(folder)
}

fn config(library: &Path, text: &str) -> Config {
    let mut config = Config::parse(text).unwrap();
    config.set("process.plugins", [library]).unwrap();
    config
}

fn bundled() -> Registry {
    let mut registry = Registry::new();
    beamfence_modules::register(&mut registry);
    registry
}

fn run(config: &Config) -> Result<Summary> {
    Job::new(&bundled(), config)?.run()
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, parts: &[&str]) {
    let Err(error) = outcome else { panic!("no error with {parts:?}") };
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "no {parts:?} in:\n{message}");
}
