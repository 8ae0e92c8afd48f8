//! The manual's Slurm examples, on a Slurm of the test's own.

use std::os::unix::fs::PermissionsExt;

use crate::resume::{JOB, job};
use crate::scratch::succeeded;
use crate::support;

/// Everything in these ends when the first process does.
const NAMESPACES: [&str; 6] = ["--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"];

#[test]
fn the_examples_survive_a_warning_and_a_cancelled_task() {
    let job = job(JOB);
    let has_namespaces = job.program("unshare").args(NAMESPACES).arg("true").status();
    let has_slurm = std::path::Path::new("/usr/sbin/slurmctld").exists();
    if !has_slurm || !has_namespaces.is_ok_and(|status| status.success()) {
        return support::skip("Debian's Slurm, and the right to make namespaces");
    }
    let config =
        JOB.replace("c.parquet", "selected.parquet").replace("plots.json", "histograms.json");
    let config = config.replace("in-*", "../in-*");
    job.write("analysis.toml", &config);

    let page = std::fs::read_to_string(support::root().join("docs/clusters.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Slurm")).unwrap();
    let scripts = ["array.sh", "submit.sh", "nodes.sh"];
    assert_eq!(support::blocks(section, "sh\n").count(), scripts.len());
    scripts.iter().zip(support::blocks(section, "sh\n")).for_each(|(name, it)| job.write(name, it));
    std::fs::create_dir(job.path("bin")).unwrap();
    job.write("bin/beamfence", include_str!("beamfence.sh"));
    std::fs::set_permissions(job.path("bin/beamfence"), PermissionsExt::from_mode(0o755)).unwrap();
    job.write("cluster.sh", include_str!("cluster.sh"));
    job.write("day.sh", include_str!("day.sh"));

    let mut cluster = job.program("timeout");
    cluster.args(["--signal=KILL", "400", "unshare"]).args(NAMESPACES);
    succeeded(cluster.args(["bash", "cluster.sh", "day.sh"]).env("BINARY", support::binary()));

    let single = crate::resume::job(&config.replace("../", ""));
    single.succeeds("run job.toml -t 8 --summary summary.json");
    for folder in ["array", "nodes"] {
        let name = |name| format!("{folder}/{name}");
        let plots = job.json(&name("histograms.json"));
        assert_eq!(plots["x"]["storage"], single.json("histograms.json")["x"]["storage"]);
        let rows = job.dump(&name("selected.parquet"), "source:dice");
        assert_eq!(rows, single.dump("selected.parquet", "source:dice"));
    }
    assert_eq!(job.json("array/summary.json")["events"], single.json("summary.json")["events"]);
}
