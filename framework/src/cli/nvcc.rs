//! `nvcc`: runs the CUDA compiler for a build system, and gives each kernel a replay entry.

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

use beamfence_build::launcher;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::{signals, terminal};
use crate::error::{Context, Error, Result};

#[derive(clap::Args, Debug)]
pub(super) struct Nvcc {
    /// The path of nvcc, and then its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER")]
    line: Vec<OsString>,
}

impl Nvcc {
    /// Ends the process with the compiler's status, unless that cannot be started. `script` is the
    /// file that has started this program, if an interpreter runs it.
    pub(super) fn run(self, script: Option<&Path>) -> Result {
        let this = script.map_or_else(std::env::current_exe, Path::canonicalize);
        let this = this.context(|| "cannot find this program")?;
        std::process::exit(launcher::exit_code(self.compile(&this)?).into())
    }

    fn compile(&self, this: &Path) -> Result<ExitStatus> {
        let (compiler, arguments) = self.line.split_first().expect("clap requires one");
        let scratch = tempfile::Builder::new().prefix("beamfence-nvcc").tempdir();
        let scratch = scratch.context(|| "cannot make a temporary folder")?;
        // From here on, a signal leaves this process alive to remove that folder.
        // One that is ignored, as under `nohup`, stays so for the compiler.
        let stops = [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|it| signals::is_unclaimed(*it));
        let signals = Signals::new(stops.chain([SIGCHLD])).context(|| "cannot handle signals")?;
        let launch =
            launcher::prepare(compiler, arguments, scratch.path(), this).map_err(Error::config)?;
        let compiler = compiler.display();
        let status =
            run_passing_on(launch.command, signals).context(|| format!("cannot run {compiler}"))?;
        if status.success() && !launch.is_understood {
            terminal::say(format_args!(
                "warning: `{compiler}` is not nvcc, so its kernels will not be replayed"
            ));
        }
        Ok(status)
    }
}

fn run_passing_on(mut command: Command, mut signals: Signals) -> std::io::Result<ExitStatus> {
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for signal in signals.wait().filter(|signal| *signal != SIGCHLD) {
            // SAFETY: `kill` touches no memory. The child has not been reaped, so the id is its own.
            unsafe { libc::kill(child.id() as libc::pid_t, signal) };
        }
    }
}

/// The exit status, if this process is a step of an nvcc that [`Nvcc`] has started.
pub(super) fn stand_in(line: &[OsString]) -> Option<u8> {
    let outcome = launcher::stand_in(line)?;
    let failed = |error| {
        terminal::say(format_args!("error: {error}"));
        1
    };
    Some(outcome.unwrap_or_else(failed))
}
