//! Runs nvcc so that its kernels get the replay entries of entries/. Only beamfence uses this.
//!
//! nvcc still reads its own arguments and runs its own steps. It only finds this program where it looks
//! for `cicc`, which writes PTX, and for `ptxas`. Its profile would lead it to the real ones, so it is
//! told to skip the profile, and is given the profile's other variables, which a dry run shows.

mod cicc;
mod ptxas;
mod registers;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, io};

type StandIn = fn(&Path, &[OsString]) -> Result<ExitStatus, String>;

/// Each program that this one stands in for, with the variable that leads to the real one.
const STAND_INS: [(&str, &str, StandIn); 2] =
    [("cicc", "BEAMFENCE_REAL_CICC", cicc::run), ("ptxas", "BEAMFENCE_REAL_PTXAS", ptxas::run)];

/// A command that does a compiler's work.
pub struct Launch {
    pub command: Command,
    /// Whether the compiler has shown its steps. If not, and it still succeeds, it is no nvcc.
    pub is_understood: bool,
}

/// Prepares the work of `compiler` with `arguments`. The empty folder `scratch` must last
/// until it has ended. `this` is this program's file, whose `main` must begin with [`stand_in`].
pub fn prepare(
    compiler: &OsStr,
    arguments: &[OsString],
    scratch: &Path,
    this: &Path,
) -> Result<Launch, String> {
    let mut dry_run = Command::new(compiler);
    dry_run.arg("--dryrun").args(arguments).stdin(Stdio::null());
    let plan = dry_run.output().map_err(|error| cannot_run(compiler, &error))?;
    let steps = plan.stderr.split(|byte| *byte == b'\n').filter_map(|l| l.strip_prefix(b"#$ "));
    let (settings, steps): (Vec<_>, Vec<_>) = steps.partition(|step| setting(step).is_some());

    let mut command = Command::new(compiler);
    // An nvcc that is killed leaves its files behind.
    command.env("TMPDIR", scratch);
    // What fails here fails again, with the compiler's own words.
    if !plan.status.success() || !steps.iter().any(|step| runs_cicc(step)) {
        command.args(arguments);
        return Ok(Launch { command, is_understood: plan.status.success() });
    }
    // The user's own variables, such as NVCC_PREPEND_FLAGS, are shown too, but with quotes added.
    let of_profile = settings.into_iter().filter(|step| !step.starts_with(b"NVCC_"));
    let settings: BTreeMap<&OsStr, &OsStr> = of_profile.filter_map(setting).collect();
    let folders = |name: &str| {
        let value = settings.get(OsStr::new(name)).map(Into::into).or_else(|| env::var_os(name));
        value.map_or(Vec::new(), |value| env::split_paths(&value).collect())
    };
    command.arg("--dont-use-profile").args(arguments).envs(&settings);
    for (name, variable, _) in STAND_INS {
        let places = folders("CICC_PATH").into_iter().chain(folders("PATH"));
        let real = places.map(|folder| folder.join(name)).find(|program| program.is_file());
        let real =
            real.ok_or_else(|| format!("the toolkit of {} has no {name}", compiler.display()))?;
        // A link, unlike a script, also runs from a folder that is mounted with `noexec`.
        std::os::unix::fs::symlink(this, scratch.join(name)).map_err(cannot_write(scratch))?;
        command.env(variable, real);
    }
    let path = env::join_paths([scratch.into()].into_iter().chain(folders("PATH")))
        .map_err(|_| format!("{} cannot be on PATH; set TMPDIR", scratch.display()))?;
    command.env("PATH", path).env("CICC_PATH", scratch);
    Ok(Launch { command, is_understood: true })
}

/// If this command `line` is that of one of nvcc's steps, does that step and gives the exit status.
pub fn stand_in(line: &[OsString]) -> Option<Result<u8, String>> {
    let (called, arguments) = line.split_first()?;
    let called = Path::new(called);
    let (_, variable, run) = STAND_INS.into_iter().find(|(name, ..)| called.ends_with(name))?;
    let real = PathBuf::from(env::var_os(variable)?);
    Some(run(&real, arguments).map(exit_code))
}

/// The status as a shell gives it.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
}

/// The name and value of a step that sets a variable.
fn setting(step: &[u8]) -> Option<(&OsStr, &OsStr)> {
    let end = step.iter().position(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')?;
    let value = step[end..].strip_prefix(b"=").filter(|_| end > 0)?;
    Some((OsStr::from_bytes(&step[..end]), OsStr::from_bytes(value)))
}

/// Older toolkits seek it on `PATH`.
fn runs_cicc(step: &[u8]) -> bool {
    step.starts_with(b"cicc ") || step.starts_with(b"\"$CICC_PATH/cicc\" ")
}

fn status_of(program: &Path, arguments: &[OsString]) -> Result<ExitStatus, String> {
    Command::new(program).args(arguments).status().map_err(|e| cannot_run(program.as_ref(), &e))
}

fn cannot_run(program: &OsStr, error: &io::Error) -> String {
    let program = program.display();
    match error.kind() {
        ErrorKind::NotFound => format!(
            "the compiler `{program}` was not found; install the CUDA toolkit, and put its nvcc on \
             PATH or give its whole path"
        ),
        _ => format!("cannot run the compiler `{program}`: {error}"),
    }
}

fn cannot_write(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot write {}: {error}", path.display())
}
