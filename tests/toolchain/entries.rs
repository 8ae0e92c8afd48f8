//! The replay entries: that they assemble and link, and on a GPU that they do what their kernels do.

use std::collections::BTreeMap;
use std::path::Path;

use crate::{Folder, expect, fixture, libraries, nvcc, support};

/// The kernels of entries.cu that must get no entry.
const REFUSED: [&str; 5] =
    ["calls_second_file", "launch_number", "over_aligned", "through_pointer", "whole_grid"];

/// Compiles entries.cu to first.o and second.o.
fn compile(folder: &Folder, nvcc: &Path, options: &str) {
    for file in ["-o first.o", "-o second.o -DSECOND_FILE"] {
        let line = format!("-std=c++17 {options} {file} -c");
        expect(0, folder.launcher(nvcc, &line).arg(fixture("entries.cu")));
    }
}

/// Each kernel of a cubin, and whether it has an entry. Each must have a note.
pub fn kernels(folder: &Folder, cubin: &str) -> BTreeMap<String, bool> {
    let table = expect(0, &mut folder.program("readelf", &format!("--syms --wide {cubin}")));
    let has = |name: String| table.lines().any(|line| line.ends_with(&name));
    // This flag marks a kernel among the functions.
    let kernels =
        table.lines().filter(|line| line.contains("FUNC") && line.contains("<other>: 10"));
    let names = kernels.filter_map(|line| line.split(' ').next_back());
    let outcome = |name: &str| {
        let has_entry = has(format!(" {name}_bf_replay"));
        assert!(has(format!(" {name}_bf_note")), "{name} in\n{table}");
        (name.to_owned(), has_entry)
    };
    names.filter(|name| !name.ends_with("_bf_replay")).map(outcome).collect()
}

fn assert_refusals(kernels: &BTreeMap<String, bool>, count: usize) {
    assert_eq!(kernels.len(), count, "{kernels:#?}");
    for (kernel, has_entry) in kernels {
        assert_ne!(*has_entry, REFUSED.iter().any(|name| kernel.contains(name)), "{kernel}");
    }
}

#[test]
fn entries_and_refusals_outlast_the_device_link() {
    let (Some(nvcc), folder) = (nvcc(), Folder::with_space()) else { return };
    compile(&folder, &nvcc, "-arch=sm_90 -rdc=true -lineinfo");
    let link = "-arch=sm_90 -dlink -cubin first.o second.o -o linked.cubin";
    expect(0, folder.program(nvcc.as_path(), link).arg(libraries(&nvcc)));
    assert_refusals(&kernels(&folder, "linked.cubin"), 28);
}

#[test]
fn entries_assemble_for_a_debugger() {
    let (Some(nvcc), folder) = (nvcc(), Folder::with_space()) else { return };
    let line = "-std=c++17 -arch=sm_90 -G -cubin -o debug.cubin";
    expect(0, folder.launcher(&nvcc, line).arg(fixture("entries.cu")));
    assert_refusals(&kernels(&folder, "debug.cubin"), 25);
}

#[test]
fn the_kernels_of_cub_and_thrust_all_get_entries() {
    let (Some(nvcc), folder) = (nvcc(), Folder::with_space()) else { return };
    let source = "#include <cub/device/device_scan.cuh>\n#include <thrust/transform.h>\n\
        #include <thrust/execution_policy.h>\n\
        void run(void* scratch, size_t& bytes, float* in, float* out, int n) {\n\
          cub::DeviceScan::ExclusiveSum(scratch, bytes, in, out, n);\n\
          thrust::transform(thrust::device, in, in + n, out, thrust::negate<float>());\n}";
    folder.write("scan.cu", source);
    expect(0, &mut folder.launcher(&nvcc, "-std=c++17 -arch=sm_90 -cubin scan.cu"));
    let kernels = kernels(&folder, "scan.cubin");
    assert!(kernels.len() >= 3 && kernels.values().all(|has_entry| *has_entry), "{kernels:#?}");
}

/// CLUE's `tiles_sort` gains from a cap. `gather` would spill its 32 pointers under one.
#[test]
fn an_entry_keeps_to_its_kernels_registers_unless_it_would_spill() {
    let (Some(nvcc), folder) = (nvcc(), Folder::with_space()) else { return };
    let source = "#include \"modules/src/calo/clue.cu\"\nstruct Columns { double* of[16]; };\n\
        __global__ void gather(Columns from, Columns to, const int* order, int n) {\n\
          for (int i = blockIdx.x; i < n; i += gridDim.x)\n\
            for (int c = 0; c < 16; ++c) to.of[c][i] = from.of[c][order[i]]; }";
    folder.write("k.cu", source);
    let line = "-arch=sm_90 -rdc=true -cubin k.cu -Xptxas -v --keep -I";
    let capped = expect(0, folder.launcher(&nvcc, line).arg(support::root()));
    let mut ptxas = folder.program(nvcc.with_file_name("ptxas"), "-v -c -arch=sm_90 k.ptx");
    let uncapped = expect(0, &mut ptxas);
    let registers = |log: &str, kernel: &str| -> u32 {
        let mut lines =
            log.lines().skip_while(|it| !it.contains(kernel) || !it.contains("_bf_replay"));
        let used = lines.find_map(|line| line.split_once("Used ")).unwrap().1;
        used.split(' ').next().unwrap().parse().unwrap()
    };
    assert!(registers(&capped, "tiles_sort") < registers(&uncapped, "tiles_sort"), "{capped}");
    assert!(registers(&capped, "gather") > 64, "{capped}");
    let spills = |line: &str| line.contains("spill") && !line.contains(" 0 bytes spill stores");
    assert!(!capped.lines().any(spills), "{capped}");
}

#[test]
fn entries_do_what_their_kernels_do_on_a_gpu() {
    let Some(nvcc) = support::gpu().then(nvcc).flatten() else { return };
    let run = |options: &str| {
        let folder = Folder::with_space();
        compile(&folder, &nvcc, options);
        let link = format!("{options} first.o second.o -ldl -o entries");
        expect(0, folder.launcher(&nvcc, &link).arg(libraries(&nvcc)));
        let printed = expect(0, &mut folder.program(folder.path("entries"), ""));
        assert!(printed.ends_with(" checks, 0 failed\n"), "{printed}");
    };
    // Each way is a thread with its options as its name, so that one run shows all failures.
    std::thread::scope(|scope| {
        for options in [
            "-arch=native -lineinfo",
            "-arch=native -G",
            "-arch=native -rdc=true",
            "-arch=native -rdc=true -G",
            "-gencode arch=compute_75,code=sm_75 -gencode arch=compute_80,code=compute_80",
        ] {
            let thread = std::thread::Builder::new().name(options.into());
            thread.spawn_scoped(scope, || run(options)).unwrap();
        }
    });
}
