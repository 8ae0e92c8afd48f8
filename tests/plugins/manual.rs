//! The examples of docs/plugins.md. All its C++ is one plug-in, and all its TOML one job.

use std::process::Command;

use crate::support::folder::{Folder, expect};
use crate::{STRICT, support};

fn blocks(language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(support::root().join("docs/plugins.md")).unwrap();
    support::blocks(&page, &format!("{language}\n")).map(str::to_owned).collect()
}

/// The first example's entry is left out, since a later one lists all the types.
fn whole_source(languages: &[&str]) -> String {
    let mut blocks: Vec<String> = languages.iter().flat_map(|language| blocks(language)).collect();
    blocks[0] = blocks[0].split("BEAMFENCE_PLUGIN").next().unwrap().to_owned();
    blocks.concat()
}

#[test]
fn the_examples_build_and_run() {
    let (folder, jobs) = (Folder::new(), blocks("toml"));
    folder.write("hits.csv", "event,x,y,weight\n1,3,4,1\n1,6,8,1\n2,30,40,1\n");
    folder.write("hits.txt", "3 4 6 8\n\n30 40\n");
    for (source, job, file, rows) in [
        (
            &blocks("cpp")[0],
            &jobs[0],
            "radii.csv",
            "run,lumi,event,r\n1,1,1,10.0\n1,1,1,20.0\n1,1,2,100.0\n",
        ),
        (
            &whole_source(&["cpp"]),
            &jobs[1],
            "sums.csv",
            "run,lumi,event,sum\n1,1,1,22.5\n1,1,3,75.0\n",
        ),
    ] {
        folder.write("mine.cc", source);
        folder.write("job.toml", job);
        if !support::plugin::build(
            &folder.path("mine.cc"),
            &support::plugin::headers(),
            &folder.path("libmine.so"),
            &STRICT,
        ) {
            return;
        }
        folder.run("job.toml");
        assert_eq!(folder.read(file), rows);
    }
}

#[test]
fn nvcc_compiles_them_with_the_kernels() {
    let nvcc =
        std::env::var_os("CUDA_HOME").map(|home| std::path::Path::new(&home).join("bin/nvcc"));
    let Some(nvcc) = nvcc.filter(|nvcc| nvcc.is_file()) else {
        return support::skip("nvcc in CUDA_HOME");
    };
    let folder = Folder::new();
    folder.write("mine.cu", &whole_source(&["cpp", "cuda"]));
    let mut compiler = Command::new(nvcc);
    compiler.current_dir(folder.path("")).args([
        "-std=c++17",
        "-Werror=all-warnings",
        "-c",
        "mine.cu",
        "-I",
    ]);
    expect(0, compiler.arg(support::plugin::headers()));
}
