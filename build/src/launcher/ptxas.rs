//! Stands in for ptxas. It caps the entries' registers, and sees that no entry ever fails a build.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use super::{cannot_run, cannot_write, registers, status_of};
use crate::entries::{self, ENTRY_SUFFIX, FUNCTION_SUFFIX};
use crate::ptx::Module;

pub(super) fn run(program: &Path, arguments: &[OsString]) -> Result<ExitStatus, String> {
    let input = arguments.iter().map(Path::new).find(|it| it.extension() == Some("ptx".as_ref()));
    let bytes = input.and_then(|input| fs::read(input).ok()).unwrap_or_default();
    let ptx = String::from_utf8_lossy(&bytes);
    let Some((input, original)) = input.zip(entries::original(&ptx)) else {
        return status_of(program, arguments);
    };
    let ptxas = Ptxas { program, arguments, input };

    let mut outcome = ptxas.assemble(input)?;
    if !outcome.status.success() {
        return ptxas.assemble_without_entries(original, &outcome.log);
    }
    let (module, uncapped) = (Module::parse(&ptx), registers::usage(&outcome.log));
    let mut caps = registers::caps(&module, &uncapped, ptxas.has(["-c", "--compile-only"]));
    // Each round but the last drops a cap, and the last has at worst none.
    let mut is_settled = caps.is_empty();
    while !is_settled {
        outcome = ptxas.assemble_text(&registers::with_caps(&ptx, &module, &caps))?;
        let (capped, tried) = (registers::usage(&outcome.log), caps.len());
        caps.retain(|entry, _| {
            outcome.status.success()
                && capped.get(*entry).is_some_and(|it| it.spills <= uncapped[*entry].spills)
        });
        is_settled = caps.len() == tried;
    }
    ptxas.pass_on(&outcome.log);
    Ok(outcome.status)
}

struct Ptxas<'a> {
    program: &'a Path,
    arguments: &'a [OsString],
    input: &'a Path,
}

struct Outcome {
    status: ExitStatus,
    /// With the figures of each kernel.
    log: String,
}

impl Ptxas<'_> {
    fn has(&self, spellings: [&str; 2]) -> bool {
        self.arguments.iter().any(|argument| spellings.iter().any(|option| argument == option))
    }

    fn assemble(&self, file: &Path) -> Result<Outcome, String> {
        let arguments =
            self.arguments.iter().map(|it| if it == self.input { file } else { it.as_ref() });
        let output = Command::new(self.program).arg("-v").args(arguments).output();
        let output = output.map_err(|error| cannot_run(self.program.as_ref(), &error))?;
        let log = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
        Ok(Outcome { status: output.status, log })
    }

    /// The input stays as it is, since nvcc may be assembling it for another GPU at the same time.
    fn assemble_text(&self, ptx: &str) -> Result<Outcome, String> {
        let draft = self.write_draft(ptx)?;
        let outcome = self.assemble(&draft);
        _ = fs::remove_file(&draft);
        outcome
    }

    fn write_draft(&self, ptx: &str) -> Result<PathBuf, String> {
        let draft = self.input.with_extension(format!("{}.ptx", std::process::id()));
        fs::write(&draft, ptx).map_err(cannot_write(&draft))?;
        Ok(draft)
    }

    /// If the fault is in the user's code, this shows it. The input is replaced, as it may be embedded too.
    fn assemble_without_entries(&self, original: &str, log: &str) -> Result<ExitStatus, String> {
        let error = log.lines().find(|line| line.contains("error") || line.contains("fatal"));
        let error =
            error.and_then(|line| line.split_once(" : ")).map_or("no reason", |(_, why)| why);
        let reason = format!("ptxas did not take the replay entries of its file: {error}");
        let refusals = entries::refusals(&Module::parse(original), &reason);
        let draft = self.write_draft(&[original, &refusals].concat())?;
        fs::rename(draft, self.input).map_err(cannot_write(self.input))?;
        status_of(self.program, self.arguments)
    }

    /// Prints what ptxas would have said of the user's code. One who asks for figures gets the entries' too.
    fn pass_on(&self, log: &str) {
        let is_figure =
            |line: &str| line.starts_with("ptxas info") || line.contains("bytes stack frame,");
        let is_ours = |line: &str| line.contains(ENTRY_SUFFIX) || line.contains(FUNCTION_SUFFIX);
        let is_verbose = self.has(["-v", "--verbose"]);
        for line in log.lines().filter(|line| is_verbose || !is_figure(line) && !is_ours(line)) {
            eprintln!("{line}");
        }
    }
}
