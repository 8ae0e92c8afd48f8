//! Compiling and caching, and what is refused at load.

use std::process::{Command, Stdio};

use beamfence::device::Cuda;
use beamfence::prelude::*;
use tempfile::TempDir;

use crate::pipeline::{Log, Pipeline, given};
use crate::{CHECKED, Launch, assert_says, support};

fn refusal(text: &'static str) -> String {
    let error = Launch::new("odd.cu", text, "k", Grid::new(1, 1), 1).run("").unwrap_err();
    assert_says(&error, &["at load: ", "kernel `k` in odd.cu"]);
    error
}

#[test]
fn what_cannot_run_is_named_at_load() {
    for (text, expected) in [
        (
            "__device__ __noinline__ void f(unsigned& x) {\nasm(\"neg.s32 %0, %0;\" : \"+r\"(x)); }\nKERNEL(k) { f(*out); }",
            "it uses inline PTX at odd.cu:2",
        ),
        (
            "#include <cooperative_groups.h>\nKERNEL(k) { cooperative_groups::this_grid().sync(); }",
            "a barrier for the whole grid",
        ),
        (
            "#include <cooperative_groups.h>\nKERNEL(k) { cooperative_groups::this_cluster().sync(); }",
            "it uses clusters",
        ),
        ("KERNEL(k) { *out = tex1Dfetch<unsigned>(n, 0); }", "it uses textures"),
        ("KERNEL(k) { *out = *(unsigned*)malloc(4); }", "malloc"),
        ("#include <cuda_fp16.h>\nKERNEL(k) {}", "cuda_fp16.h"),
        ("KERNEL(k) {\n  *out = absent;\n}", "odd.cu:2:"),
        (
            "__global__ void k(const float*, double*, unsigned) {}",
            "is a writable pointer (`Out`) to 8-byte elements",
        ),
    ] {
        assert_says(&refusal(text), &[expected]);
    }
    let misnamed = refusal("KERNEL(other) {}");
    assert_says(&misnamed, &["the name is not that of one kernel", "'k'"]);
    assert!(!misnamed.contains("bf_"), "{misnamed}");
    let launch = Launch::new("", "", "k", Grid::new(1, 1), 1);
    let error = Launch { source: Cuda::prebuilt("fit", &[]), ..launch }.run("").unwrap_err();
    assert_says(&error, &["at load: ", "its source is not in the program"]);
}

#[test]
fn a_variable_that_needs_a_thread_to_initialize_it_is_refused() {
    let text = "\nconst unsigned share = 256 / blockDim.x;\nKERNEL(k) { *out = share; }";
    assert_says(&refusal(text), &["at odd.cu:2 is not initialized with a constant"]);
    let checked = |text| Launch::new("odd.cu", text, "k", Grid::new(1, 1), 1).run(CHECKED);
    let text = "__device__ volatile int a = 1;\n__device__ int b = a;\nKERNEL(k) { *out = b; }";
    assert_says(&checked(text).unwrap_err(), &["at load: ", "is not initialized with a constant"]);
    let empty = "struct A { __device__ A() {} int x; };\n__device__ A a[9];\nKERNEL(k) { *out = a[n].x + 4; }";
    assert_eq!(checked(empty).unwrap(), [[4]]);
}

#[test]
fn only_the_kernel_that_reaches_inline_ptx_is_refused() {
    let text = "__global__ void other() { asm(\"exit;\"); }\nKERNEL(k) { *out = 3; }";
    assert_eq!(Launch::new("odd.cu", text, "k", Grid::new(1, 1), 1).run("").unwrap(), [[3]]);
}

/// Notes that it was made. With `ON_DEVICE` it has a kernel, and no twin.
struct Form<const ON_DEVICE: bool>;

impl<const ON_DEVICE: bool> Module for Form<ON_DEVICE> {
    type Params = NoParams;

    fn new(_: &NoParams, setup: &mut Setup<'_>) -> Result<Self> {
        if ON_DEVICE {
            // SAFETY: it is never launched.
            unsafe { setup.cuda_kernel::<()>(Cuda::new("k.cu", "__global__ void k() {}"), "k") };
        }
        given::<Log<bool>>(setup).push(ON_DEVICE);
        Ok(Self)
    }
}

impl<const ON_DEVICE: bool> Producer for Form<ON_DEVICE> {
    fn produce(&mut self, _: &mut Event<'_>) -> Result {
        Ok(())
    }
}

#[test]
fn a_cpu_implementation_serves_unless_the_source_is_asked_for() {
    for backend in support::backends() {
        for (kernels, on_device) in [("auto", false), ("source", true)] {
            let (mut pipeline, made) = (Pipeline::new(backend), Log::<bool>::new());
            pipeline.registry.producer::<Form<true>>("Form").on_cpu(|registry| {
                registry.producer::<Form<false>>("Form");
            });
            pipeline.add("modules.m", "Form", made.clone());
            pipeline.set(&format!("paths.p=['m'] process.events=1 device.kernels={kernels}")).run();
            assert_eq!(made.take().pop(), Some(on_device), "{kernels} on {backend}");
        }
    }
}

const JOB: &str = r#"
process = { force = true }
source = { type = "Csv", files = ["rows.csv"] }
outputs.o = { type = "Csv", file = "out.csv", products = ["k"] }
[modules.k]
type = "Kernel"
src = "source"
file = "my kernels/k.cu"
kernel = "k"
include = ["my headers"]
defines = { T = "double" }
args = [{ in = "x" }, { out = "r:f64" }]
"#;

const KERNEL: &str = "\u{feff}#include <gain.h>\r\n#include \"offset.h\"\r\n\
    __global__ void k(const T* x, T* r) {\r\n\
    if (threadIdx.x == 0) *r = GAIN * *x + OFFSET, printf(\"x is %g\\n\", *x);\r\n}";

struct Project(TempDir);

impl Project {
    fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write("job.toml", JOB);
        project.write("rows.csv", "event,x,y,weight\n1,2,0,0\n");
        project.write("my kernels/k.cu", KERNEL);
        project.write("my kernels/offset.h", "#define OFFSET 0.5");
        project.write("my headers/gain.h", "#define GAIN 10");
        project
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = support::beamfence();
        command.args(line.split(' ')).args(["--backend", "cpu", "--verbose"]).current_dir(&self.0);
        command.env("BEAMFENCE_CACHE", self.0.path().join("cache"));
        command
    }

    /// The result, and whether the kernel was compiled for it.
    fn run(&self) -> (String, bool) {
        let output = self.command("run job.toml").output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{log}");
        assert_says(&String::from_utf8(output.stdout).unwrap(), &["x is 2\n"]);
        let table = std::fs::read_to_string(self.0.path().join("out.csv")).unwrap();
        (table.trim().rsplit(',').next().unwrap().to_owned(), log.contains("k.cu for the CPU"))
    }
}

#[test]
fn the_cache_is_shared_follows_headers_and_survives_damage() {
    let project = Project::new();
    let start = |_| {
        project
            .command("check job.toml")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let at_once: Vec<_> = (0..2).map(start).collect();
    at_once.into_iter().for_each(|mut child| assert!(child.wait().unwrap().success()));
    assert_eq!(project.run(), ("20.5".into(), false));
    project.write("my headers/gain.h", "#define GAIN 100");
    assert_eq!(project.run(), ("200.5".into(), true));
    for entry in std::fs::read_dir(project.0.path().join("cache")).unwrap() {
        let path = entry.unwrap().path();
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[4096..4200].fill(0xcc);
        std::fs::write(path, bytes).unwrap();
    }
    assert_eq!(project.run(), ("200.5".into(), true));
}

#[test]
fn only_a_kernel_with_no_twin_needs_a_compiler() {
    let without = |config: &str, settings: &[&str]| {
        let mut command = support::beamfence();
        command.arg("run").arg(support::root().join(config)).args(["-n", "2"]).args(settings);
        let output = command.env("CXX", "absent-c++ -m64").output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    let (status, log) = without("examples/radius.toml", &["--backend=cpu"]);
    assert_says(
        &log,
        &["kernel `radius`", "`absent-c++`, which CXX names", "Install g++ or clang++"],
    );
    assert_eq!(status, 2);

    let debug = ["--backend=sim", "--set=device.debug=true"];
    let (status, log) = without("configs/chain.toml", &debug);
    assert_says(
        &log,
        &["the twins of `chain_step` run instead", "are not checked", "C++ compiler"],
    );
    assert_eq!(status, 0);
    for quiet in [
        &["--backend=cpu"][..],
        &["--backend=sim"],
        &[debug[0], debug[1], "--set=device.kernels=twin"],
    ] {
        let (status, log) = without("configs/chain.toml", quiet);
        assert!(status == 0 && !log.contains("compiler"), "{log}");
    }
    assert_eq!(
        without("configs/chain.toml", &["--backend=cpu", "--set=device.kernels=source"]).0,
        2
    );
}

#[test]
fn a_pointer_to_floats_that_is_given_integers_gets_a_warning_and_so_does_the_reverse() {
    let folder = support::folder::Folder::with(
        "source.type = 'ToyHits'
        [modules.k]
        type = 'Kernel'
        src = 'source'
        file = 'k.cu'
        kernel = 'k'
        args = [{ in = 'layer' }, { in = 'layer' }, { in = 'x' }, { out = 'a:f64' }, { out = 'b:f32' }]",
    );
    folder.write(
        "k.cu",
        "__global__ void k(const float*, const int*, const void*, long*, float*) {}",
    );
    let log = folder.run("check job.toml --backend cpu").log;
    assert_says(&log, &["argument 1 of kernel `k`", "points to floats, but is given integers"]);
    assert_says(&log, &["argument 4 of kernel `k`", "points to integers, but is given floats"]);
    assert_eq!(log.matches("their bits").count(), 2, "{log}");
}
