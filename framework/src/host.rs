//! What the process has taken from its machine, and what it can still have.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The number that follows `label` in a file of /proc, in bytes.
fn kilobytes(file: &str, label: &str) -> Option<u64> {
    kilobytes_in(&std::fs::read_to_string(file).ok()?, label)
}

fn kilobytes_in(text: &str, label: &str) -> Option<u64> {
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

/// The bytes that count against what it can have.
pub(crate) struct Taken {
    pub now: u64,
    /// Since the process began, if the kernel tells. Otherwise the same.
    pub most: u64,
}

pub(crate) fn taken() -> Taken {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let labels = address_limit().map_or(["VmRSS:", "VmHWM:"], |_| ["VmSize:", "VmPeak:"]);
    let [now, most] = labels.map(|label| kilobytes_in(&status, label).unwrap_or(0));
    Taken { now, most: most.max(now) }
}

/// How much more it can take before the machine, its control group or `ulimit -v` says no.
pub(crate) fn available_bytes() -> u64 {
    let machine = kilobytes("/proc/meminfo", "MemAvailable:");
    let group = own_groups().iter().map(Group::available_bytes).min();
    let addresses = address_limit().map(|limit| limit.saturating_sub(mapped_bytes()));
    [machine, group, addresses].into_iter().flatten().min().unwrap_or(u64::MAX)
}

/// All of the machine's memory.
pub(crate) fn machine_bytes() -> Option<u64> {
    kilobytes("/proc/meminfo", "MemTotal:")
}

/// The most that it could have, with the machine to itself.
pub(crate) fn most_bytes() -> u64 {
    let group = own_groups().iter().map(|group| group.limit).min();
    [machine_bytes(), group, address_limit()].into_iter().flatten().min().unwrap_or(u64::MAX)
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

/// A control group with a limit on memory, as a batch system or a container gives it.
struct Group {
    folder: PathBuf,
    limit: u64,
}

impl Group {
    /// What all its processes have left. Cached files give way to them, and do not count.
    fn available_bytes(&self) -> u64 {
        let figures = std::fs::read_to_string(self.folder.join("memory.stat")).unwrap_or_default();
        let figure = |name| {
            let line =
                figures.lines().filter_map(|line| line.split_once(' ')).find(|it| it.0 == name);
            line?.1.parse::<u64>().ok()
        };
        let either = |first, second| figure(first).or_else(|| figure(second)).unwrap_or(0);
        let taken = either("anon", "total_rss") + either("total_shmem", "shmem");
        // Pinned memory may be in neither figure.
        self.limit.saturating_sub(taken.max(resident_bytes()))
    }
}

fn own_groups() -> &'static [Group] {
    static GROUPS: OnceLock<Vec<Group>> = OnceLock::new();
    let list = || std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    GROUPS.get_or_init(|| limited_groups(&list(), Path::new("/sys/fs/cgroup")))
}

/// Slurm limits the job, and the process is in a group of its task below that. So all groups above
/// it count, in either version of the hierarchy.
fn limited_groups(list: &str, root: &Path) -> Vec<Group> {
    let mut groups = Vec::new();
    for line in list.lines() {
        let (top, file, own) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", own] => (root.to_owned(), "memory.max", own),
            [_, "memory", own] => (root.join("memory"), "memory.limit_in_bytes", own),
            _ => continue,
        };
        for folder in Path::new(own.trim_start_matches('/')).ancestors().map(|it| top.join(it)) {
            let text = std::fs::read_to_string(folder.join(file)).unwrap_or_default();
            // The first version writes "no limit" as a number.
            let limit = text.trim().parse().ok().filter(|&limit| limit < 1 << 60);
            groups.extend(limit.map(|limit| Group { folder, limit }));
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_groups_above_the_process_count_with_all_their_processes() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("job/memory.max", "4000000000000\n"),
            ("job/memory.stat", "anon_thp 1\nanon 3000000000000\nfile 900000000000\nshmem 5\n"),
            ("job/step/memory.max", "max\n"),
            ("other/memory.max", "10\n"),
            ("memory/job/memory.limit_in_bytes", "3000000000000\n"),
            ("memory/job/memory.stat", "shmem 0\ntotal_rss 1000000000000\ntotal_shmem 7\n"),
            ("memory/job/step/memory.limit_in_bytes", "9223372036854771712\n"),
        ] {
            let file = root.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        let left = |list| {
            Vec::from_iter(limited_groups(list, root.path()).iter().map(Group::available_bytes))
        };
        assert_eq!(left("0::/job/step\n"), [999_999_999_995]);
        assert_eq!(left("5:cpu:/other\n4:memory:/job/step\n"), [1_999_999_999_993]);
        assert_eq!(left("0::/\n"), [0; 0]);
    }
}
