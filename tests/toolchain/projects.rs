//! Whole projects: the one that `new --cuda` writes, one that existed before, and those of the manual.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::{Folder, expect, fixture, libraries, nvcc, program, support};

/// A folder, and the programs to build in it with.
struct Project {
    folder: Folder,
    cmake: PathBuf,
    nvcc: PathBuf,
}

impl Project {
    fn new() -> Option<Self> {
        let python = env::var_os("BEAMFENCE_PYTHON").map(PathBuf::from);
        let cmake = program("cmake", python.and_then(|it| it.parent().map(Path::to_owned)))?;
        Some(Self { folder: Folder::with_space(), cmake, nvcc: nvcc()? })
    }

    /// With the project of `new --cuda` in its folder.
    fn scaffold() -> Option<Self> {
        let project = Self::new()?;
        project.beamfence("new --cuda .");
        Some(project)
    }

    /// As a user would run it, with `beamfence` on `PATH` and the toolkit in `CUDA_HOME`.
    fn command(&self, program: impl AsRef<Path>, line: &str) -> Command {
        let path = env::var_os("PATH").unwrap_or_default();
        let path =
            [support::binary().with_file_name("")].into_iter().chain(env::split_paths(&path));
        let mut command = self.folder.program(program, line);
        command.env("PATH", env::join_paths(path).unwrap());
        command.env("CUDA_HOME", self.nvcc.ancestors().nth(2).unwrap());
        if env::split_paths(&env::var_os("PATH").unwrap()).any(|it| it.join("ninja").is_file()) {
            command.env("CMAKE_GENERATOR", "Ninja");
        }
        command
    }

    fn beamfence(&self, line: &str) -> String {
        expect(0, &mut self.command(support::binary(), line))
    }

    fn configure(&self) -> Command {
        self.command(&self.cmake, "-B build")
    }

    fn build(&self) -> String {
        let printed = expect(0, &mut self.command(&self.cmake, "--build build --parallel 4"));
        assert!(!printed.contains("warning"), "{printed}");
        printed
    }

    fn ctest(&self) -> String {
        let ctest = self.cmake.with_file_name("ctest");
        expect(0, &mut self.command(ctest, "--test-dir build --output-on-failure"))
    }

    /// Asserts that the launches of `library` go to beamfence, and says whether it has replay entries.
    #[track_caller]
    fn is_recorded(&self, library: &str) -> bool {
        let symbols = expect(0, &mut self.command("nm", library));
        let is_launch = |line: &str| line.contains("__wrap_") && line.contains("cudaLaunchKernel");
        assert!(symbols.lines().any(is_launch), "{library}");
        self.folder.read(library).contains("_bf_replay")
    }
}

/// The first block of that language in the manual's page.
fn example(language: &str) -> String {
    let page = fs::read_to_string(support::root().join("docs/building-plugins.md")).unwrap();
    page.split("```").find_map(|block| block.strip_prefix(language)).unwrap().to_owned()
}

fn verdict<'a>(ctest: &'a str, test: &str) -> &'a str {
    let line = ctest.lines().find(|line| line.contains(&format!(": {test} .."))).unwrap();
    ["Passed", "Skipped"].into_iter().find(|word| line.contains(word)).unwrap_or(line)
}

#[test]
fn the_scaffold_builds_and_runs_its_cpu_module() {
    let Some(project) = Project::scaffold() else { return };
    expect(0, &mut project.configure());
    project.build();
    let tests = project.ctest();
    let has_gpu = project.beamfence("devices").contains("Default back end: cuda");
    assert_eq!(verdict(&tests, "cpu"), "Passed");
    assert_eq!(verdict(&tests, "cuda"), if has_gpu { "Passed" } else { "Skipped" });

    project.beamfence("cpu.toml -n 3");
    assert!(project.folder.read("ramp.csv").ends_with("\n1,1,3,1002.0\n"));
    let name = project.folder.path("").file_name().unwrap().to_str().unwrap().replace(' ', "_");
    assert!(project.is_recorded(&format!("build/lib{name}.so")));

    expect(0, &mut project.configure());
    assert!(!project.build().contains("Building"));
}

#[test]
fn the_scaffold_passes_its_tests_on_a_gpu() {
    let Some(project) = support::gpu().then(Project::scaffold).flatten() else { return };
    expect(0, &mut project.configure());
    project.build();
    assert_eq!(verdict(&project.ctest(), "cuda"), "Passed");
    project.beamfence("pipeline.toml");
    assert!(project.folder.read("scaled.csv").ends_with("\n1,1,100,2747.5\n"));
}

#[test]
fn the_scaffold_says_when_it_finds_no_nvcc_and_replaces_no_file() {
    let Some(project) = Project::scaffold() else { return };
    let mut again = project.command(support::binary(), "new --cuda .");
    assert!(expect(2, &mut again).contains("not an empty folder"));
    // CMake then looks for programs only under that folder.
    let mut configure = project.configure();
    let lists = project.folder.read("CMakeLists.txt");
    let hide = "set(CMAKE_FIND_ROOT_PATH /nowhere)\nset(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM ONLY)\nbeamfence_enable_cuda()";
    project.folder.write("CMakeLists.txt", &lists.replace("beamfence_enable_cuda()", hide));
    let printed = expect(1, configure.env_remove("CUDACXX"));
    assert!(printed.contains("nvcc, the CUDA compiler, was not found"), "{printed}");
}

#[test]
fn the_makefile_of_the_manual_builds_the_scaffold() {
    let Some(project) = Project::scaffold() else { return };
    let Some(make) = program("make", []) else { return };
    project.folder.write("Makefile", &example("make\n"));
    let mut make = project.command(make, "-j4");
    make.env("NVCC", &project.nvcc).env("LDFLAGS", libraries(&project.nvcc));
    expect(0, make.env("NVCC_APPEND_FLAGS", "--no-compress"));
    assert!(project.is_recorded("libmine.so"));
    project.beamfence("cpu.toml -n 1 --set process.plugins=libmine.so");
    assert!(project.folder.read("ramp.csv").ends_with("\n1,1,1,1000.0\n"));
}

#[test]
fn a_plugin_without_cuda_is_built_without_it() {
    let Some(project) = Project::scaffold() else { return };
    let example = example("cmake\n");
    let (adoption, _) = example.split_once("target_link_libraries").unwrap();
    let lists = format!("cmake_minimum_required(VERSION 3.16)\nproject(old CXX)\n{adoption}");
    project.folder.write("CMakeLists.txt", &lists);
    let glue = "#include \"src/ramp.hpp\"\nBEAMFENCE_PLUGIN(all) { all.add<Ramp>(\"Ramp\"); }";
    project.folder.write("glue.cpp", glue);
    assert!(!expect(0, &mut project.configure()).contains("CUDA"));
    project.build();
    project.beamfence("cpu.toml -n 1 --set process.plugins=build/libmine.so");
    assert!(project.folder.read("ramp.csv").ends_with("\n1,1,1,1000.0\n"));
}

/// The project in existing/, built for these architectures.
fn existing(architectures: &str) -> Option<Project> {
    let eigen = env::var_os("BEAMFENCE_EIGEN").unwrap_or("/usr/include/eigen3".into());
    if !Path::new(&eigen).join("Eigen").is_dir() {
        crate::missing("Eigen, in /usr/include/eigen3 or BEAMFENCE_EIGEN");
        return None;
    }
    let project = Project::new()?;
    let mut configure = project.configure();
    configure.arg("-S").arg(fixture("existing")).arg(format!("-DEIGEN={}", eigen.display()));
    expect(0, configure.env("CUDAARCHS", architectures).env("CUDAFLAGS", "--no-compress"));
    project.build();
    let job = "process.plugins = ['build/libglue.so']\nprocess.events = 500\nsource.type = 'Empty'\n\
        modules.lines.type = 'Lines'\n\
        outputs.lines = { type = 'Csv', file = 'lines.csv', products = ['lines'] }";
    project.folder.write("job.toml", job);
    Some(project)
}

#[test]
fn an_existing_project_builds_with_its_own_libraries() {
    let Some(project) = existing("90-real") else { return };
    assert!(project.is_recorded("build/reco/libcalibration.so"));
    assert!(project.is_recorded("build/libglue.so"));
    let glue = project.folder.read("build/libglue.so");
    assert!(glue.contains(".text._Z8fit_lineILi4EEvPKfS1_PfS2__bf_replay"));
    assert!(glue.contains("it calls `_Z9radius_ofj`, which is compiled in another file"));
    assert!(project.beamfence("modules --plugin build/libglue.so").contains("Fits lines"));
}

#[test]
fn an_existing_project_fits_its_lines_on_a_gpu() {
    let Some(project) = support::gpu().then(|| existing("native")).flatten() else { return };
    let mut outputs = ["eager", "graph", "graph --set device.batch=4"]
        .map(|submit| {
            project.beamfence(&format!(
                "job.toml --force --backend cuda -s 8 --set device.submit={submit}"
            ));
            project.folder.read("lines.csv")
        })
        .into_iter();
    let eager = outputs.next().unwrap();
    assert!(outputs.all(|replayed| replayed == eager));

    let tracks = (1..=500).flat_map(|event| (0..event % 5 + 1).map(move |track| event + track));
    assert_eq!(eager.lines().count() - 1, tracks.clone().count());
    for (row, slope) in eager.lines().skip(1).zip(tracks) {
        let fields: Vec<f64> = row.split(',').map(|field| field.parse().unwrap()).collect();
        assert!(
            (fields[3] - 3.0).abs() < 0.05 && (fields[4] - f64::from(slope)).abs() < 0.05,
            "{row}"
        );
    }
}
