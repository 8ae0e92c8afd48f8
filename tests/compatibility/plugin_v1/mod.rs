//! A plug-in's source, with the headers that it was first built against in include/.

use std::path::Path;

use crate::support::folder::Folder;
use crate::support::{self, plugin};

fn own(name: &str) -> std::path::PathBuf {
    support::root().join("tests/compatibility/plugin_v1").join(name)
}

fn builds_and_runs(headers: &Path) {
    let folder = Folder::new();
    if !plugin::build(&own("plugin.cc"), headers, &folder.path("libplugin.so"), &[]) {
        return;
    }
    for name in ["job.toml", "hits.txt"] {
        std::fs::copy(own(name), folder.path(name)).unwrap();
    }
    for backend in support::backends() {
        let log =
            folder.run(&format!("job.toml --backend {backend} --force --summary out.json")).log;
        assert_eq!(
            folder.read("sums.csv"),
            "run,lumi,event,energy,dice\n7,1,101,210.75,1\n8,1,104,12.5,6\n"
        );
        assert_eq!(folder.json("out.json")["modules"]["count"]["counters"]["hits"], 6);
        for line in ["a negative count", "count has seen run 7", "count has seen run 8"] {
            assert_eq!(log.matches(line).count(), 1, "{log}");
        }
    }
}

#[test]
fn a_plugin_that_was_built_then_still_runs() {
    builds_and_runs(&own("include"));
}

#[test]
fn its_source_builds_with_todays_headers() {
    builds_and_runs(&plugin::headers());
}
