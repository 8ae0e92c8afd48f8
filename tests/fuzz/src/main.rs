//! `beamfence-fuzz TARGET [LIBFUZZER OPTIONS] [FILES]`: see README.md.
//!
//! Some parsers can only be reached through `beamfence::cli::main`, which reads the arguments of the
//! process. So this program starts itself again with the target's command line as its arguments,
//! and hands libFuzzer's over in the environment.

mod expression;
mod forked;
mod onnx;
mod rntuple;
mod targets;

use std::ffi::{CString, c_char, c_int};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::OnceLock;
use std::{env, fs, io};

use libfuzzer_sys as _;

use crate::targets::{TARGETS, Target};

/// The target's name and libFuzzer's options, one on each line.
const HANDOVER: &str = "BEAMFENCE_FUZZ";
const HERE: &str = env!("CARGO_MANIFEST_DIR");

unsafe extern "C" {
    fn LLVMFuzzerRunDriver(
        count: *mut c_int,
        arguments: *mut *mut *mut c_char,
        try_input: unsafe extern "C" fn(*const u8, usize) -> c_int,
    ) -> c_int;
}

fn main() -> io::Result<ExitCode> {
    let handed_over = env::var(HANDOVER).ok();
    let words: Vec<String> = match &handed_over {
        Some(lines) => lines.lines().map(String::from).collect(),
        None => env::args().skip(1).collect(),
    };
    match TARGETS.iter().find(|target| words.first().is_some_and(|name| name == target.name)) {
        Some(target) if handed_over.is_some() => Ok(fuzz(target, words)),
        Some(target) => launch(target, &words[1..]),
        None => {
            let names: Vec<&str> = TARGETS.iter().map(|target| target.name).collect();
            eprintln!("name a target: {}", names.join(" "));
            Ok(ExitCode::from(2))
        }
    }
}

/// Runs the fuzzer in a folder in memory that holds the target's other files.
fn launch(target: &Target, given: &[String]) -> io::Result<ExitCode> {
    let (root, folder) = (Path::new(HERE).join("../.."), tempfile::tempdir_in("/dev/shm")?);
    fs::create_dir(folder.path().join("data"))?;
    for (name, source) in target.beside {
        fs::copy(root.join(source), folder.path().join(name))?;
    }
    let mut words = [target.name, "-max_len=65536", "-timeout=20"].map(String::from).to_vec();
    let (options, files): (Vec<_>, Vec<_>) = given.iter().partition(|word| word.starts_with('-'));
    for file in &files {
        words.push(fs::canonicalize(file)?.display().to_string());
    }
    if files.is_empty() {
        let kept = Path::new(HERE).join("target/fuzz").join(target.name);
        let corpus = kept.join("corpus");
        fs::create_dir_all(&corpus)?;
        for (index, seed) in target.seeds.iter().enumerate() {
            fs::copy(root.join(seed), corpus.join(format!("seed-{index}")))?;
        }
        // Nearly every input is refused, with a message.
        words.push("-close_fd_mask=3".into());
        words.push(format!("-artifact_prefix={}/", kept.display()));
        words.push(corpus.display().to_string());
    }
    words.extend(options.into_iter().cloned());
    let status = Command::new(env::current_exe()?)
        .args(target.command_line.split_whitespace())
        .env(HANDOVER, words.join("\n"))
        .current_dir(folder.path())
        .status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

static CHOSEN: OnceLock<&Target> = OnceLock::new();

/// `words[0]` stands for the program's name.
fn fuzz(target: &'static Target, words: Vec<String>) -> ExitCode {
    CHOSEN.get_or_init(|| target);
    abort_on_panic();
    let in_c = |word: String| CString::new(word).expect("it was an argument").into_raw();
    let mut count = words.len() as c_int;
    let arguments: Vec<_> = words.into_iter().map(in_c).chain([std::ptr::null_mut()]).collect();
    // SAFETY: these are `count` strings and a null pointer, none of which is ever freed.
    let status =
        unsafe { LLVMFuzzerRunDriver(&mut count, &mut arguments.leak().as_mut_ptr(), try_input) };
    ExitCode::from(status as u8)
}

/// # Safety
/// `start` points to `length` bytes.
unsafe extern "C" fn try_input(start: *const u8, length: usize) -> c_int {
    // SAFETY: libFuzzer passes an allocation of that length, also for an empty input.
    let input = unsafe { std::slice::from_raw_parts(start, length) };
    (CHOSEN.get().expect("it is set before the fuzzer starts").run)(input);
    0
}

/// The framework turns a panic into an error, which would hide it from the fuzzer.
fn abort_on_panic() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        std::process::abort();
    }));
}
