//! How a scan starts the program that it is part of, once for each run.

use std::ffi::OsString;
use std::path::PathBuf;

/// No part of the stable API.
#[derive(Clone)]
pub struct Program {
    /// The executable, and any arguments that come before the command.
    pub command: Vec<OsString>,
    /// The file with its code, by which builds are told apart.
    pub file: PathBuf,
}

impl Program {
    /// This process's executable.
    pub(crate) fn running() -> Self {
        // This path stays the running program even if that is rebuilt meanwhile.
        let file = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
        Self { command: vec![file.clone().into()], file }
    }
}
