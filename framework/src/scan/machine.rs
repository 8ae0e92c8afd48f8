//! The machine that a scan runs on, and which of its CPUs each job gets.

use std::fs::read_to_string;

use serde::{Deserialize, Serialize};

use super::nvml::{Gpu, Nvml};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Machine {
    pub hostname: String,
    pub cpu: String,
    /// The cores that the scan may use, after affinity, quota and `--cpus`.
    pub cores: usize,
    pub memory_bytes: u64,
    pub kernel: String,
    pub driver: Option<String>,
    pub gpus: Vec<Gpu>,
}

impl Machine {
    pub fn detect(nvml: Option<&Nvml>, cpus: Option<&[usize]>) -> Self {
        let line = |path| read_to_string(path).unwrap_or_default().trim().to_owned();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            hostname: line("/proc/sys/kernel/hostname"),
            cpu: field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into()),
            cores: cpus.map_or(cores, |cpus| cores.min(cpus.len())),
            memory_bytes: crate::host::machine_bytes().unwrap_or(0),
            kernel: line("/proc/sys/kernel/osrelease"),
            driver: nvml.and_then(Nvml::driver),
            gpus: nvml.map(Nvml::gpus).unwrap_or_default(),
        }
    }

    /// What is known of it, as headings and texts.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let gpus = self.gpus.iter().map(|gpu| {
            let mut text = gpu.name.clone();
            text.extend(gpu.memory_bytes.map(|bytes| format!(", {} GiB", gibibytes(bytes))));
            text.extend(gpu.max_clock_mhz.map(|clock| format!(", up to {clock} MHz")));
            text.extend(gpu.power_limit_watts.map(|watts| format!(", limit {watts:.0} W")));
            text
        });
        let known = |number: u64, text: String| if number > 0 { text } else { String::new() };
        let mut facts = vec![
            ("Host", self.hostname.clone()),
            ("CPU", self.cpu.clone()),
            ("Cores", known(self.cores as u64, self.cores.to_string())),
            ("Memory", known(self.memory_bytes, format!("{} GiB", gibibytes(self.memory_bytes)))),
            ("Linux", self.kernel.clone()),
            ("GPU", gpus.collect::<Vec<_>>().join("; ")),
            ("Driver", self.driver.clone().unwrap_or_default()),
        ];
        facts.retain(|(_, text)| !text.is_empty());
        facts
    }
}

/// Rounded, since the memory that a kernel reports differs a little from boot to boot.
fn gibibytes(bytes: u64) -> u64 {
    (bytes as f64 / f64::from(1 << 30)).round() as u64
}

fn field(path: &str, name: &str) -> Option<String> {
    let text = read_to_string(path).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}

/// The CPUs that this process may run on: one of each physical core first, then their siblings.
pub(crate) fn allowed_cpus() -> Vec<usize> {
    let list =
        |text: &str| text.parse::<super::grid::Numbers<0>>().map_or(Vec::new(), |list| list.0);
    let mut cpus = list(&field("/proc/self/status", "Cpus_allowed_list").unwrap_or_default());
    let allowed = cpus.clone();
    cpus.sort_by_cached_key(|cpu| {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        let siblings = list(&read_to_string(path).unwrap_or_default());
        siblings.iter().filter(|other| *other < cpu && allowed.contains(other)).count()
    });
    cpus
}

/// The CPUs of job number `job`: a CPU for each thread, shared with other jobs only if they run out.
pub(crate) fn share(cpus: &[usize], job: usize, threads: usize) -> Vec<usize> {
    let count = threads.min(cpus.len());
    cpus.iter().copied().cycle().skip(job * count).take(count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_get_cpus_of_their_own_while_there_are_enough() {
        let cpus = [4, 5, 6, 7, 9];
        assert_eq!([0, 1, 2].map(|job| share(&cpus, job, 2)), [[4, 5], [6, 7], [9, 4]]);
        assert_eq!(share(&cpus, 1, 8), cpus);
    }
}
