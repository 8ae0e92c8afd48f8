//! What becomes of a plug-in's CUDA calls: recorded, run in their order, or refused.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde_json::Value;

use crate::{Folder, expect, fixture, libraries, nvcc, support};

const MODES: [&str; 5] = [
    "-t 2 -s 3 --set device.submit=eager",
    "-t 2 -s 3 --set device.submit=graph --set device.batch=1",
    "-t 3 -s 8 --set device.submit=graph --set device.batch=4",
    "-t 2 -s 2 --set device.debug=true",
    "",
];

/// A plug-in from one source, built once for all tests by the benchmarks' Makefile.
fn plugin(source: &Path, built: &'static OnceLock<Option<PathBuf>>) -> Option<&'static Path> {
    let nvcc = nvcc()?;
    let build = || {
        let name = source.file_stem()?.to_str()?;
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("recording").join(name);
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).ok()?;
        std::fs::copy(source, folder.join(source.file_name()?)).ok()?;
        // It stands in for the library, which is never reached.
        std::fs::write(folder.join("blas.c"), "int cublasSetStream_v2() { return 0; }").ok()?;
        let mut make = std::process::Command::new("make");
        make.current_dir(&folder).arg("-j2").arg("-f").arg(bench("Makefile"));
        make.env("BEAMFENCE", support::binary()).env("NVCC", &nvcc).env("ARCH", architecture());
        expect(
            0,
            make.env("LDFLAGS", format!("{} blas.c", libraries(&nvcc)))
                .arg(format!("lib{name}.so")),
        );
        Some(folder.join(format!("lib{name}.so")))
    };
    Some(built.get_or_init(build).as_deref().expect("it was built"))
}

fn architecture() -> &'static str {
    if Path::new("/dev/nvidiactl").exists() { "native" } else { "sm_90" }
}

fn bench(name: &str) -> PathBuf {
    support::root().join("benches/plugin").join(name)
}

macro_rules! plugin {
    ($source:expr) => {{
        static BUILT: OnceLock<Option<PathBuf>> = OnceLock::new();
        plugin(&$source, &BUILT)
    }};
}

fn copies() -> Option<&'static Path> {
    plugin!(fixture("recording/copies.cpp"))
}

fn kernels() -> Option<&'static Path> {
    plugin!(fixture("recording/kernels.cu"))
}

struct Job {
    folder: Folder,
}

impl Job {
    fn of(plugin: &Path, pipeline: &str) -> Self {
        let folder = Folder::with_space();
        let process =
            format!("[process]\nplugins = [{plugin:?}]\nevents = 120\ntimeout = \"30s\"\n");
        folder.write("job.toml", &format!("{process}{pipeline}"));
        Self { folder }
    }

    /// With an empty source. Each module is on a path of its own.
    fn new(plugin: &Path, modules: &[(&str, &str)]) -> Self {
        let tables = modules.iter().map(|(label, keys)| format!("{label} = {{ {keys} }}\n"));
        let paths = modules.iter().map(|(label, _)| format!("of_{label} = [\"{label}\"]\n"));
        let (tables, paths): (String, String) = (tables.collect(), paths.collect());
        Self::of(
            plugin,
            &format!("[source]\ntype = \"Empty\"\n[modules]\n{tables}[paths]\n{paths}"),
        )
    }

    #[track_caller]
    fn ends_with(&self, status: i32, backend: &str, options: &str) -> String {
        let line = format!("job.toml --force --summary summary.json --backend {backend} {options}");
        expect(status, &mut self.folder.program(support::binary(), &line))
    }

    /// The summary of a job in which no event fails.
    #[track_caller]
    fn run(&self, backend: &str, options: &str) -> Value {
        self.ends_with(0, backend, options);
        let summary = self.summary();
        assert_eq!(summary["events"]["failed"], 0, "{options}");
        summary
    }

    fn summary(&self) -> Value {
        serde_json::from_str(&self.folder.read("summary.json")).unwrap()
    }
}

fn reasons(summary: &Value) -> Vec<&str> {
    summary["device"]["eager_reasons"].as_object().unwrap().keys().map(String::as_str).collect()
}

const COUNT: (&str, &str) = ("count", "type = 'Count'");
const AWAIT: (&str, &str) = ("awaits", "type = 'Await', src = 'count'");

fn copies_are_recorded_on(backend: &str) {
    let Some(plugin) = copies() else { return };
    let start = ("start", "type = 'StartCopy', src = 'count'");
    let job = Job::new(plugin, &[COUNT, AWAIT, start, ("end", "type = 'EndCopy', src = 'start'")]);
    for mode in MODES {
        let summary = job.run(backend, mode);
        let device = &summary["device"];
        assert!(!reasons(&summary).concat().contains("holds its thread"), "{device}");
        if mode.contains("graph") && backend != "cpu" {
            assert_eq!(device["eager_commands"], 0, "{device}");
            // Every event takes 21 MiB, and gives them back.
            assert!(device["peak_bytes"].as_u64().unwrap() < 8 * (4 << 20), "{device}");
        }
        if mode.contains("batch=4") && backend != "cpu" {
            assert!(device["event_submissions"].as_u64() > device["submissions"].as_u64());
        }
    }
}

#[test]
fn copies_fills_and_allocations_are_recorded() {
    support::backends().into_iter().for_each(copies_are_recorded_on);
}

#[test]
fn the_job_chooses_a_batch_for_a_plugin_that_declares_no_device_work() {
    let Some(plugin) = copies() else { return };
    let summary = Job::new(plugin, &[("memory", "type = 'Remember'")]).run("sim", "");
    assert_eq!(summary["choice"]["chose_batch"], true);
}

fn a_call_can_wait_on(backend: &str) {
    let Some(plugin) = copies() else { return };
    // A sibling's submission may have taken the commands that it waits for into a batch.
    let (blocks, later) = ("type = 'Block', src = 'count'", ("later", AWAIT.1));
    let job = Job::new(plugin, &[COUNT, AWAIT, ("blocks", blocks), later]);
    let summary = job.run(backend, "");
    for call in ["cudaStreamSynchronize", "cudaDeviceSynchronize", "a copy to pageable memory"] {
        let reason = format!("module `blocks` holds its thread in {call}");
        assert!(reasons(&summary).contains(&reason.as_str()), "{:?}", reasons(&summary));
    }
    for (threads, completion) in
        [(1, "auto"), (1, "poll"), (1, "callback"), (1, "block"), (3, "auto")]
    {
        job.run(
            backend,
            &format!("-t {threads} -s 8 --set device.batch=4 --set device.completion={completion}"),
        );
    }
}

#[test]
fn a_call_that_waits_finds_all_earlier_commands_run_and_needs_no_other_thread() {
    support::backends().into_iter().for_each(a_call_can_wait_on);
}

fn instances_keep_memory_on(backend: &str) {
    let Some(plugin) = copies() else { return };
    for kind in ["Remember", "SerialRemember"] {
        let job = Job::new(plugin, &[("memory", &format!("type = '{kind}'"))]);
        job.run(backend, MODES[2]);
        job.ends_with(
            0,
            backend,
            &format!("{} --set modules.memory.throws=true --set process.on_error=skip", MODES[2]),
        );
        assert_eq!(job.summary()["events"]["failed"], 120 / 5, "{kind}");
    }
}

#[test]
fn an_instance_may_keep_device_memory_from_event_to_event_and_through_an_exception() {
    support::backends().into_iter().for_each(instances_keep_memory_on);
}

#[test]
fn a_work_area_may_go_with_the_stream_or_with_the_only_place_in_a_module() {
    let Some(plugin) = copies() else { return };
    for keys in ["shares = false", "shares = true, concurrency = 1"] {
        let relay = format!("type = 'Relay', src = 'count', {keys}");
        Job::new(plugin, &[COUNT, ("relay", &relay), ("awaits", "type = 'Await', src = 'relay'")])
            .run("sim", MODES[2]);
    }
}

#[test]
fn a_plugin_that_is_not_recorded_gets_no_device_memory() {
    let (Some(nvcc), folder) = (nvcc(), Folder::with_space()) else { return };
    let table = "struct M : beamfence::Analyzer { M(beamfence::Setup& s) { s.consumes<beamfence::DeviceTable<int>>(\"a\", \"x\"); }\n\
        void analyze(const beamfence::Event&) {} }; BEAMFENCE_PLUGIN(all) { all.add<M>(\"M\"); }";
    folder.write("m.cpp", &format!("#include <beamfence.hpp>\n{table}"));
    let mut link = folder.program(&nvcc, "-shared -Xcompiler -fPIC m.cpp -I");
    link.arg(support::root().join("framework/src/plugin/include")).arg(libraries(&nvcc));
    assert!(expect(1, &mut link).contains("beamfence_cuda_cpp_must_be_linked"));
}

#[test]
fn copies_are_recorded_on_a_gpu() {
    if support::gpu() {
        let tests = [copies_are_recorded_on, a_call_can_wait_on, instances_keep_memory_on];
        side_by_side(tests, |test| test("cuda"));
    }
}

/// Each job takes a second to open the GPU.
fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    let test = &test;
    std::thread::scope(|scope| {
        cases.into_iter().for_each(|case| drop(scope.spawn(move || test(case))))
    });
}

#[test]
fn what_cannot_be_done_is_refused_by_name_although_the_module_ignores_the_status() {
    let Some(plugin) = copies() else { return };
    let job = Job::new(plugin, &[("bad", "type = 'Misuse', how = ''")]);
    job.run("sim", "");
    for (how, message) in [
        ("capture", "cudaStreamBeginCapture cannot be used on the stream that beamfence gives"),
        ("destroy", "cudaStreamDestroy cannot be used"),
        ("reset", "cudaDeviceReset would take the GPU"),
        ("library", "cublasSetStream_v2 needs a real stream"),
        ("free", "cudaFree was given memory that is the event's"),
        ("null", "cudaMemcpyAsync was given a null pointer"),
        ("huge", "cannot allocate"),
        ("large", "it put 128.000000 in a column of `signed char`"),
        ("fraction", "it put 2.500000"),
        ("kernel", "needs the `cuda` back end for a kernel"),
        ("default", "needs the `cuda` back end for cudaMemset"),
        ("foreign", "needs the `cuda` back end for device memory of its own"),
        ("real", "needs the `cuda` back end for a real stream"),
    ] {
        let printed = job.ends_with(1, "sim", &format!("--set modules.bad.how={how}"));
        assert!(printed.contains(message) && printed.contains("`bad`"), "{printed}");
    }
    // These may have harmed any event, so none is skipped.
    for (how, message) in
        [("thread", "on another thread"), ("unseen", "whose CUDA calls are not recorded")]
    {
        let options =
            format!("-t 1 -n 1001 --set modules.bad.how={how} --set process.on_error=skip");
        let printed = job.ends_with(1, "sim", &options);
        assert!(printed.contains(message), "{printed}");
    }
}

#[test]
fn every_function_of_the_runtime_that_takes_a_stream_is_wrapped() {
    let Some(nvcc) = nvcc() else { return };
    let folder = Folder::with_space();
    folder.write("api.cpp", "#include <cuda_runtime_api.h>\n");
    let wrapped =
        std::fs::read_to_string(support::root().join("framework/src/plugin/include/wrapped.txt"));
    let wrapped: BTreeSet<_> = wrapped.as_ref().unwrap().lines().collect();
    for options in ["", "-DCUDA_API_PER_THREAD_DEFAULT_STREAM"] {
        let header = expect(0, &mut folder.program(&nvcc, &format!("-E api.cpp {options}")));
        let takes_stream =
            header.split(';').filter(|it| it.contains("extern") && it.contains("cudaStream_t "));
        let names = takes_stream.filter_map(|it| it.split_once("cudaError_t ")?.1.split_once('('));
        let names: Vec<_> =
            names.map(|(name, _)| name.trim()).filter(|name| !name.contains("Create")).collect();
        assert!(names.len() > 40, "{names:?}");
        assert_eq!(Vec::from_iter(names.iter().filter(|name| !wrapped.contains(*name))), [&""; 0]);
    }
    let object = copies().unwrap().with_file_name("sdk/beamfence_cuda.o");
    let symbols = expect(0, folder.program("nm", "").arg(object));
    assert_eq!(
        BTreeSet::from_iter(symbols.lines().filter_map(|it| Some(it.split_once("__wrap_")?.1))),
        wrapped
    );
}

fn between(plugin: &Path, ways: &[&str]) -> Job {
    let keys = Vec::from_iter(ways.iter().map(|how| format!("type = 'Between', how = '{how}'")));
    Job::new(plugin, &Vec::from_iter(ways.iter().copied().zip(keys.iter().map(String::as_str))))
}

const RECORDED: [&str; 7] =
    ["work_area", "view", "variable", "shared", "by_address", "hint", "thrust"];
/// Each with what the summary says of it.
const NOT_REPLAYED: [(&str, &str); 10] = [
    ("pointer", "kernel `step_by_pointer` cannot be wrapped"),
    ("real", "a raw command cannot be replayed"),
    ("default", "`default` holds its thread for a kernel launch on the default stream"),
    ("own", "`own` holds its thread for a kernel launch on a stream of its own"),
    ("on_host", "`on_host` holds its thread for cudaMemcpy on the default stream"),
    ("host_function", "for cudaLaunchHostFunc"),
    ("symbol", "for cudaMemcpyToSymbolAsync"),
    ("cooperative", "for cudaLaunchCooperativeKernel"),
    ("freed", "in cudaFree"),
    ("graph", "for cudaGraphLaunch"),
];

#[test]
fn a_launch_says_that_it_needs_the_cuda_back_end() {
    let Some(plugin) = plugin!(bench("chain.cu")) else { return };
    let job = Job::of(plugin, &std::fs::read_to_string(bench("chain.toml")).unwrap());
    let printed = job.ends_with(1, "cpu", "");
    assert!(
        printed.contains("`first`") && printed.contains("`cuda` back end for a kernel"),
        "{printed}"
    );
}

#[test]
fn kernels_are_replayed_on_a_gpu_and_what_is_not_keeps_its_order() {
    let Some(plugin) = support::gpu().then(kernels).flatten() else { return };
    side_by_side(MODES, |mode| {
        let summary = between(plugin, &RECORDED).run("cuda", mode);
        assert!(!mode.contains("graph") || reasons(&summary).is_empty(), "{:?}", reasons(&summary));
        let ways = Vec::from_iter(NOT_REPLAYED.iter().map(|(how, _)| *how).chain(RECORDED));
        let summary = between(plugin, &ways).run("cuda", mode);
        let said = reasons(&summary).join("\n");
        for (_, reason) in NOT_REPLAYED.iter().filter(|_| mode.contains("graph")) {
            assert!(said.contains(reason), "{reason} is not in\n{said}");
        }
    });
    let refused = [
        ("wide_block", "kernel `step`: a block of [2000, 1, 1] threads cannot be launched"),
        ("wide_block_by_default", "a kernel launch failed: invalid"),
        ("real_throws", "`with_real_stream` failed: no handle"),
        ("driver", "whose CUDA calls are not recorded"),
    ];
    side_by_side(refused, |(how, message)| {
        let printed = between(plugin, &[how]).ends_with(1, "cuda", "");
        assert!(printed.contains(message), "{printed}");
    });
}

/// The example of the manual's page on porting. Only the second of its events has hits to keep.
fn ported() -> Option<Job> {
    let folder = Folder::with_space();
    let page = std::fs::read_to_string(support::root().join("docs/porting.md")).unwrap();
    let blocks = page.split("```").filter_map(|block| block.strip_prefix("cpp"));
    folder.write("ported.cu", &String::from_iter(blocks));
    let pipeline = "[source]\ntype = 'Csv'\nfiles = ['hits.csv']\n\
        [modules]\nselected = { type = 'SelectHits' }\nany = { type = 'HasHits' }\n\
        [paths]\nwith_hits = ['any']\n\
        [outputs.kept]\ntype = 'Csv'\nfile = 'kept.csv'\nproducts = ['selected']\nselect = ['with_hits']\n";
    let job = Job::of(plugin!(folder.path("ported.cu"))?, pipeline);
    job.folder
        .write("hits.csv", "event,x,y,weight\n1,0,0,0.25\n2,0,0,0.75\n2,0,0,0.5\n2,0,0,0.75\n");
    Some(job)
}

#[test]
fn the_example_of_porting_builds_and_is_a_valid_job() {
    let Some(job) = ported() else { return };
    expect(0, &mut job.folder.program(support::binary(), "check job.toml"));
}

#[test]
fn the_example_of_porting_keeps_its_hits_on_a_gpu() {
    let Some(job) = support::gpu().then(ported).flatten() else { return };
    assert_eq!(reasons(&job.run("cuda", MODES[1])), [""; 0]);
    assert!(job.folder.read("kept.csv").ends_with("energy\n1,1,2,0.75\n1,1,2,0.75\n"));
}

fn sort() -> Option<Job> {
    let pipeline = std::fs::read_to_string(bench("sort.toml")).unwrap();
    let output = "[outputs.all]\ntype = 'Csv'\nfile = 'sorted.csv'\nproducts = ['sort']\n";
    Some(Job::of(plugin!(bench("sort.cu"))?, &(pipeline + output)))
}

/// cub takes other kernels for few keys than for many.
const SIZES: &str =
    "--set modules.sort.least=1 --set modules.sort.most=30000 --set modules.sort.compare=true";

#[test]
fn cub_gives_the_same_results_in_every_mode_on_a_gpu() {
    if !support::gpu() || sort().is_none() {
        return;
    }
    let rows = std::sync::Mutex::new(BTreeSet::new());
    side_by_side(MODES, |mode| {
        let job = sort().unwrap();
        let summary = job.run("cuda", &format!("{mode} {SIZES}"));
        assert!(!mode.contains("graph") || reasons(&summary).is_empty(), "{:?}", reasons(&summary));
        let written = job.folder.read("sorted.csv");
        rows.lock().unwrap().insert(Vec::from_iter(
            written.lines().filter(|it| !it.starts_with('#')).map(str::to_owned),
        ));
    });
    assert_eq!(Vec::from_iter(rows.into_inner().unwrap().iter().map(Vec::len)), [121]);
}

#[test]
fn compute_sanitizer_finds_nothing_in_plugins_on_a_gpu() {
    let Some(kernels) = support::gpu().then(kernels).flatten() else { return };
    let Some(sanitizer) =
        crate::program("compute-sanitizer", nvcc().map(|it| it.with_file_name("")))
    else {
        return;
    };
    let chain = std::fs::read_to_string(bench("chain.toml")).unwrap();
    let ways = Vec::from_iter(NOT_REPLAYED.iter().map(|(how, _)| *how).chain(RECORDED));
    let jobs = [MODES[2], MODES[3]].into_iter().flat_map(|mode| {
        let chain = Job::of(plugin!(bench("chain.cu")).unwrap(), &chain);
        [(chain, mode, ""), (between(kernels, &ways), mode, ""), (sort().unwrap(), mode, SIZES)]
    });
    side_by_side(jobs, |(job, mode, options)| {
        let mut command = job.folder.program(&sanitizer, "--tool memcheck --error-exitcode 1");
        let line = format!("job.toml --backend cuda -n 12 {mode} {options}");
        expect(0, command.arg(support::binary()).args(line.split_whitespace()));
    });
}
