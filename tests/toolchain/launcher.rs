//! `beamfence nvcc` is nvcc in all but the entries.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::entries::kernels;
use crate::{Folder, expect, nvcc, support};

const KERNEL: &str = "extern \"C\" __global__ void k(int* out) { out[blockIdx.x] = 1; }\n";

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

#[test]
fn files_options_and_warnings_are_those_of_nvcc() {
    let (Some(nvcc), folder) = (nvcc(), Folder::with_space()) else { return };
    let checks = "#include \"it's.h\"\nstatic_assert(sizeof TEXT == 6 && LETTER == 'c');\n\
        __global__ void __launch_bounds__(1024, 64) warns() { int unused; }\n";
    folder.write("my files/k.cu", &[checks, KERNEL].concat());
    folder.write("my headers/it's.h", "");
    folder.write("options", "-I\"my headers\" -std=c++17");
    fs::create_dir(folder.path("my tmp")).unwrap();
    let line = "--options-file options -MD -MF k.d -o k.fatbin -fatbin --no-compress \
        -gencode arch=compute_90,code=sm_90 -gencode arch=compute_80,code=compute_80";
    let [plain, ours] =
        [folder.program(&nvcc, line), folder.launcher(&nvcc, line)].map(|mut command| {
            command
                .args(["-DTEXT=\"a b;c\"", "my files/k.cu"])
                .env("NVCC_PREPEND_FLAGS", " -DLETTER='c'");
            let printed = expect(0, command.env("TMPDIR", folder.path("my tmp")));
            assert!(is_empty(&folder.path("my tmp")));
            let mut lines: Vec<String> = printed.lines().map(Into::into).collect();
            lines.sort();
            (lines, folder.read("k.d"))
        });
    assert_eq!(ours, plain);
    assert!(
        ours.1.contains("it's.h") && ours.0.iter().any(|line| line.starts_with("ptxas warning"))
    );
    let fatbin = folder.read("k.fatbin");
    assert!(fatbin.contains(".text.k_bf_replay") && fatbin.contains(".entry k_bf_replay("));
}

#[test]
fn failures_are_those_of_nvcc() {
    let (Some(nvcc), folder) = (nvcc(), Folder::with_space()) else { return };
    folder.write("source.cu", "__global__ void k() { oops; }");
    folder.write("ptx.cu", "__global__ void k() { asm(\"oops;\"); }");
    for line in [
        "-cubin source.cu",
        "-cubin --keep ptx.cu",
        "-c missing.cu",
        "--oops",
        "-v --help",
        "-- -q",
    ] {
        let plain = folder.program(&nvcc, line).output().unwrap();
        assert_eq!(folder.launcher(&nvcc, line).output().unwrap(), plain, "{line}");
    }
}

#[test]
fn a_file_whose_entries_ptxas_refuses_is_built_without_them() {
    let (Some(nvcc), folder) = (nvcc(), Folder::with_space()) else { return };
    folder.write("k.cu", &[KERNEL, "__device__ int k_bf_replay;"].concat());
    assert_eq!(expect(0, &mut folder.launcher(&nvcc, "-cubin k.cu --keep")), "");
    assert!(folder.read("k.cubin").contains("ptxas did not take the replay entries"));
    assert!(!folder.read("k.ptx").contains(".entry k_bf_replay"));
}

#[test]
fn a_compiler_on_the_path_takes_its_source_from_a_pipe() {
    let (Some(nvcc), folder) = (nvcc(), Folder::with_space()) else { return };
    folder.write("k.txt", KERNEL);
    let path = format!("{}:{}", nvcc.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut command = folder.launcher("nvcc".as_ref(), "-cubin -o k.cubin -x cu -");
    expect(0, command.env("PATH", path).stdin(fs::File::open(folder.path("k.txt")).unwrap()));
    assert_eq!(Vec::from_iter(kernels(&folder, "k.cubin")), [("k".into(), true)]);
}

#[test]
fn a_stopped_build_leaves_no_files() {
    let (Some(nvcc), folder) = (nvcc(), Folder::with_space()) else { return };
    let mut command = folder.launcher(&nvcc, "-c -x cu -");
    command.env("TMPDIR", folder.path("")).stdin(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.process_group(0).spawn().unwrap();
    let _open = child.stdin.take();
    let has_links = |entry: fs::DirEntry| entry.path().join("ptxas").exists();
    while !fs::read_dir(folder.path("")).unwrap().flatten().any(has_links) {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(5));
    }
    support::send(&child, libc::SIGTERM);
    assert!(!child.wait().unwrap().success());
    assert!(is_empty(&folder.path("")));
}

#[test]
fn another_compiler_runs_with_a_warning() {
    let folder = Folder::with_space();
    folder.write("a.cpp", "int a;");
    let printed = expect(0, &mut folder.launcher("g++".as_ref(), "-c a.cpp"));
    assert!(printed.contains("`g++` is not nvcc") && folder.path("a.o").exists(), "{printed}");
}

#[test]
fn a_missing_compiler_is_named() {
    let printed =
        expect(2, &mut Folder::with_space().launcher("/no/such/nvcc".as_ref(), "-c k.cu"));
    assert!(printed.contains("the compiler `/no/such/nvcc` was not found; install"), "{printed}");
}
