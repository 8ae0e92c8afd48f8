//! `sdk`: writes what a plug-in is built with. It is part of this program, so the two always match.

use std::fs;
use std::path::PathBuf;

use super::write::write_together;
use crate::error::Result;

const FILES: [(&str, &str); 5] = [
    ("beamfence.cmake", include_str!("beamfence.cmake")),
    ("beamfence_cuda.cpp", include_str!("../plugin/include/beamfence_cuda.cpp")),
    ("include/beamfence.h", include_str!("../plugin/include/beamfence.h")),
    ("include/beamfence.hpp", include_str!("../plugin/include/beamfence.hpp")),
    ("include/beamfence_cuda.h", include_str!("../plugin/include/beamfence_cuda.h")),
];
/// The functions that beamfence_cuda.cpp stands in for.
const WRAPPED: &str = include_str!("../plugin/include/wrapped.txt");

#[derive(clap::Args, Debug)]
pub(super) struct Sdk {
    /// The folder to write to, usually in your build folder
    dir: PathBuf,
}

impl Sdk {
    pub(super) fn run(self) -> Result {
        let wraps = WRAPPED.lines().map(|name| format!("--wrap={name}\n"));
        let options: String = ["--gc-sections\n".to_owned()].into_iter().chain(wraps).collect();
        let files = FILES.into_iter().chain([("link.options", options.as_str())]);
        let files = files.map(|(name, text)| (self.dir.join(name), text.as_bytes()));
        // A file that is up to date keeps its time, so that nothing is compiled again.
        let changed = files.filter(|(path, bytes)| !fs::read(path).is_ok_and(|old| old == *bytes));
        write_together(&changed.collect::<Vec<_>>(), true)
    }
}
