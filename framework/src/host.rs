//! What the process has taken from its machine, and what it can still have.

use std::path::Path;
use std::sync::OnceLock;

/// The number that follows `label` in a file of /proc, in bytes.
fn kilobytes(file: &str, label: &str) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    let figure = text.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"))?;
    Some(1024 * figure.trim().parse::<u64>().ok()?)
}

/// The memory that it has touched.
fn resident_bytes() -> u64 {
    kilobytes("/proc/self/status", "VmRSS:").unwrap_or(0)
}

/// The most that it has had.
pub(crate) fn peak_resident_bytes() -> Option<u64> {
    kilobytes("/proc/self/status", "VmHWM:")
}

/// The memory that it has asked for, touched or not.
pub(crate) fn mapped_bytes() -> u64 {
    kilobytes("/proc/self/status", "VmSize:").unwrap_or(0)
}

/// The memory that counts against what it can have.
pub(crate) fn taken_bytes() -> u64 {
    if address_limit().is_some() { mapped_bytes() } else { resident_bytes() }
}

/// How much more it can take before the machine, its control group or `ulimit -v` says no.
pub(crate) fn available_bytes() -> u64 {
    let machine = kilobytes("/proc/meminfo", "MemAvailable:");
    let group = group_limit().map(|limit| limit.saturating_sub(resident_bytes()));
    let addresses = address_limit().map(|limit| limit.saturating_sub(mapped_bytes()));
    [machine, group, addresses].into_iter().flatten().min().unwrap_or(u64::MAX)
}

/// The most that it could have, with the machine to itself.
pub(crate) fn most_bytes() -> u64 {
    let machine = kilobytes("/proc/meminfo", "MemTotal:");
    [machine, group_limit(), address_limit()].into_iter().flatten().min().unwrap_or(u64::MAX)
}

/// `ulimit -v`.
fn address_limit() -> Option<u64> {
    soft_limit(libc::RLIMIT_AS)
}

pub(crate) fn open_files() -> u64 {
    std::fs::read_dir("/proc/self/fd").map_or(0, |files| files.count() as u64)
}

/// How many more files it can open.
pub(crate) fn available_files() -> u64 {
    soft_limit(libc::RLIMIT_NOFILE).map_or(u64::MAX, |limit| limit.saturating_sub(open_files()))
}

fn soft_limit(resource: impl Into<i64>) -> Option<u64> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the only pointer is to a live `rlimit`.
    unsafe { libc::getrlimit(resource.into() as _, &mut limit) };
    Some(limit.rlim_cur).filter(|&limit| limit != libc::RLIM_INFINITY)
}

/// What a batch system or a container has given it.
fn group_limit() -> Option<u64> {
    static LIMIT: OnceLock<Option<u64>> = OnceLock::new();
    let groups = || std::fs::read_to_string("/proc/self/cgroup").ok();
    *LIMIT.get_or_init(|| least_limit(&groups()?, Path::new("/sys/fs/cgroup")))
}

/// Slurm limits the job, and the process is in a group of its task below that. So all groups above
/// it count, in either version of the hierarchy.
fn least_limit(groups: &str, root: &Path) -> Option<u64> {
    let mut limits = Vec::new();
    for line in groups.lines() {
        let (top, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (root.to_owned(), "memory.max", group),
            [_, "memory", group] => (root.join("memory"), "memory.limit_in_bytes", group),
            _ => continue,
        };
        for folder in Path::new(group.trim_start_matches('/')).ancestors() {
            let text = std::fs::read_to_string(top.join(folder).join(file)).unwrap_or_default();
            limits.extend(text.trim().parse::<u64>());
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_of_the_groups_above_the_process_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/memory.max", "4000\n"),
            ("job/step/memory.max", "max\n"),
            ("other/memory.max", "10\n"),
            ("memory/job/memory.limit_in_bytes", "3000\n"),
            ("memory/job/step/memory.limit_in_bytes", "9223372036854771712\n"),
        ] {
            let file = root.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, limit).unwrap();
        }
        assert_eq!(least_limit("0::/job/step\n", root.path()), Some(4000));
        assert_eq!(least_limit("5:cpu:/other\n4:memory:/job/step\n", root.path()), Some(3000));
        assert_eq!(least_limit("0::/\n", root.path()), None);
    }
}
