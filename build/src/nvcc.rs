//! nvcc as a [`Compiler`].

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::image::{Compiled, Compiler};

/// Turing to Blackwell. A cubin also runs on later GPUs of the same major version.
const COMMON_ARCHS: [u32; 7] = [75, 80, 86, 89, 90, 100, 120];
/// The variables that [`find`] reads. `PATH` is left out: it changes too often to rebuild for.
pub(crate) const VARIABLES: [&str; 3] = ["NVCC", "CUDA_HOME", "CUDA_PATH"];
const POINTER: &str = "bf_kernel_pointer_";

/// `NVCC` is taken at its word, so that a wrong one is an error and not a build without kernels.
pub(crate) fn find() -> Option<PathBuf> {
    if let Some(program) = env::var_os("NVCC").filter(|program| !program.is_empty()) {
        return Some(program.into());
    }
    let homes =
        VARIABLES[1..].iter().filter_map(env::var_os).map(|home| Path::new(&home).join("bin"));
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = homes.chain(env::split_paths(&path)).chain(["/usr/local/cuda/bin".into()]);
    folders.map(|folder| folder.join("nvcc")).find(|program| program.is_file())
}

pub(crate) struct Nvcc {
    program: PathBuf,
    options: Vec<OsString>,
    /// In rising order, and not empty.
    archs: Vec<u32>,
    scratch: PathBuf,
    /// Every file that a compilation has read.
    pub inputs: RefCell<BTreeSet<PathBuf>>,
}

impl Nvcc {
    /// With no `archs`, takes the common ones that this nvcc knows.
    pub fn new(
        program: PathBuf,
        options: Vec<OsString>,
        mut archs: Vec<u32>,
        scratch: PathBuf,
    ) -> Result<Self, String> {
        if archs.is_empty() {
            let known = run(Command::new(&program).arg("--list-gpu-code"))?;
            let is_known =
                |arch: &u32| known.lines().any(|line| line.trim() == format!("sm_{arch}"));
            archs.extend(COMMON_ARCHS.into_iter().filter(is_known));
        }
        if archs.is_empty() {
            return Err(format!("{} knows no current GPU; install CUDA 12", program.display()));
        }
        archs.sort_unstable();
        archs.dedup();
        fs::create_dir_all(&scratch).map_err(|error| format!("{}: {error}", scratch.display()))?;
        Ok(Self { program, options, archs, scratch, inputs: RefCell::default() })
    }

    fn command(&self, mode: &str, input: &Path, output: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(mode).arg(input).arg("-o").arg(output).args(&self.options);
        command
    }
}

impl Compiler for Nvcc {
    // All cubins come from one PTX text, so what is found in that text holds for each of them.
    fn compile(&self, text: &str, kernels: &[String]) -> Result<Compiled, String> {
        let [source, ptx_file, rules, fatbin] =
            ["cu", "ptx", "d", "fatbin"].map(|end| self.scratch.join("unit").with_extension(end));
        let failed = |error| format!("{}: {error}", self.scratch.display());
        let lowest = self.archs[0];

        // A pointer to a kernel instantiates it, and shows its symbol in the PTX.
        let pointers = kernels.iter().enumerate().map(|(index, name)| {
            format!("extern \"C\" {{ __device__ auto {POINTER}{index} = &{name}; }}\n")
        });
        fs::write(&source, text.to_owned() + &pointers.collect::<String>()).map_err(failed)?;
        let mut to_ptx = self.command("--ptx", &source, &ptx_file);
        run(to_ptx.arg(format!("-arch=compute_{lowest}")).args(["-MD", "-MF"]).arg(&rules))?;
        let inputs = prerequisites(&fs::read_to_string(&rules).map_err(failed)?);
        self.inputs.borrow_mut().extend(inputs.into_iter().filter(|input| *input != source));

        let whole = fs::read_to_string(&ptx_file).map_err(failed)?;
        let is_pointer = |line: &&str| line.contains(POINTER) && line.contains(".global");
        let (pointers, lines): (Vec<&str>, Vec<&str>) = whole.lines().partition(is_pointer);
        let symbol = |index| {
            let declared = format!("{POINTER}{index} = ");
            let value = pointers.iter().find_map(|line| line.split_once(&declared));
            value.map_or("", |(_, value)| value.trim_end_matches(';')).to_owned()
        };
        let symbols = (0..kernels.len()).map(symbol).collect();
        let ptx = lines.join("\n") + "\n";
        fs::write(&ptx_file, &ptx).map_err(failed)?;

        let cubins: String = self.archs.iter().map(|arch| format!("sm_{arch},")).collect();
        let targets =
            [format!("-arch=compute_{lowest}"), format!("-code={cubins}compute_{lowest}")];
        run(self.command("--fatbin", &ptx_file, &fatbin).args(targets))?;
        Ok(Compiled { ptx, binary: fs::read(&fatbin).map_err(failed)?, symbols })
    }
}

/// The standard output, or all that was printed if the command failed.
fn run(command: &mut Command) -> Result<String, String> {
    let program = Path::new(command.get_program()).display().to_string();
    let output = command.output().map_err(|error| format!("cannot run {program}: {error}"))?;
    let [out, log] =
        [output.stdout, output.stderr].map(|b| String::from_utf8_lossy(&b).into_owned());
    if output.status.success() { Ok(out) } else { Err(log + &out) }
}

/// The files after the colon of a Makefile rule.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let files = rule.split_once(": ").map_or("", |(_, files)| files);
    let files = files.replace("\\\n", " ").replace("\\ ", "\0");
    files.split_whitespace().map(|file| file.replace('\0', " ").into()).collect()
}
