//! Runs the jobs of one repeat as child processes, so that no crash of theirs ends the scan.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use tempfile::TempDir;

use super::grid::Setting;
use super::nvml::{Nvml, Reading};
use super::starvation::RunQueues;
use crate::error::{Context, Error, ErrorKind, Result};
use crate::run::Summary;

const POLL: Duration = Duration::from_millis(10);
/// NVML itself refreshes its figures only a few times a second.
const SAMPLE: Duration = Duration::from_millis(100);
/// A poll that takes longer than this is taken for a suspension, of which a process is not told.
const SUSPENSION: Duration = Duration::from_secs(1);

/// What the jobs of one repeat left.
pub(super) struct Outcome {
    pub summaries: Vec<Summary>,
    /// The time between the first job's end and the last one's.
    pub skew_seconds: f64,
    /// The time that their threads waited for a CPU, for each second that they ran.
    pub cpu_wait: Option<f64>,
    pub gpus: Vec<Reading>,
    /// Whether the scan stood still meanwhile. Its jobs then did too, and their times include that.
    pub was_suspended: bool,
}

/// Starts this executable's `run` command.
#[derive(Clone)]
pub(super) struct Launcher<'a> {
    pub program: &'a [OsString],
    pub nvml: Option<&'a Nvml>,
    pub interrupted: &'a AtomicBool,
}

impl Launcher<'_> {
    /// Runs a job for each entry of `cpus`, confined to those CPUs. The error is the first job's
    /// to fail, and the others are ended then.
    pub fn run(
        &self,
        setting: &Setting,
        arguments: &[OsString],
        cpus: &[Option<Vec<usize>>],
    ) -> Result<Outcome> {
        let mut jobs = Vec::new();
        for cpus_of_job in cpus {
            let mut command = Command::new(&self.program[0]);
            command.args(&self.program[1..]).arg("run").args(arguments);
            confine(&mut command, cpus_of_job.as_deref());
            jobs.push(Job::start(command, cpus.len() > 1)?);
        }
        if cpus.len() > 1 {
            self.start_together(&mut jobs)?;
        }
        let mut samples: Vec<(SystemTime, Vec<Reading>)> = Vec::new();
        let (mut sampled, mut queues) = (Instant::now(), RunQueues::default());
        let mut was_suspended = false;
        loop {
            let before = Instant::now();
            let have_ended = self.poll(&mut jobs)?;
            was_suspended |= before.elapsed() > SUSPENSION;
            if have_ended {
                break;
            }
            if sampled.elapsed() >= SAMPLE {
                samples.extend(self.nvml.map(|nvml| (SystemTime::now(), nvml.read(setting))));
                jobs.iter().for_each(|job| queues.sample(job.child.id()));
                sampled = Instant::now();
            }
        }
        let summaries = jobs.iter().map(Job::summary).collect::<Result<Vec<_>>>()?;
        let ends = jobs.iter().map(|job| Ok(job.summary_file()?.metadata()?.modified()?));
        let ends = ends.collect::<Result<Vec<_>>>()?;
        let (first, last) =
            ends.iter().fold((ends[0], ends[0]), |(a, b), &end| (a.min(end), b.max(end)));
        // The GPU idles while a job sets up, so only the later part of the run describes it.
        let window = Duration::from_secs_f64(0.75 * summaries[0].seconds);
        samples.retain(|(at, _)| first.duration_since(*at).is_ok_and(|before| before <= window));
        let gpus = (0..samples.first().map_or(0, |(_, readings)| readings.len()))
            .map(|gpu| Reading::median(samples.iter().map(|(_, readings)| readings[gpu])))
            .collect();
        let skew_seconds = last.duration_since(first).unwrap_or_default().as_secs_f64();
        Ok(Outcome {
            summaries,
            skew_seconds,
            cpu_wait: queues.wait_per_second(),
            gpus,
            was_suspended,
        })
    }

    /// Setting up a GPU takes each job in turn about as long as a measurement, so they wait for
    /// each other: `--rendezvous` prints a line when it is ready, and goes on when its input ends.
    fn start_together(&self, jobs: &mut [Job]) -> Result {
        let listen = |job: &mut Job| {
            let mut output = BufReader::new(job.child.stdout.take().expect("it is piped"));
            let (ready, heard) = crossbeam_channel::bounded::<()>(0);
            std::thread::spawn(move || {
                (&mut output).split(b'\n').map_while(Result::ok).find(|line| line == b"ready");
                drop(ready);
                std::io::copy(&mut output, &mut std::io::sink())
            });
            heard
        };
        for heard in jobs.iter_mut().map(listen).collect::<Vec<_>>() {
            while heard.try_recv().is_err_and(|error| error.is_empty()) {
                self.poll(jobs)?;
            }
        }
        jobs.iter_mut().for_each(|job| drop(job.child.stdin.take()));
        Ok(())
    }

    /// Waits a moment, and says whether every job has ended well.
    fn poll(&self, jobs: &mut [Job]) -> Result<bool> {
        std::thread::sleep(POLL);
        let statuses = jobs.iter_mut().map(|job| job.child.try_wait());
        let statuses = statuses.collect::<Result<Vec<_>, _>>()?;
        // A batch system signals every process at once. That is no failure of this point.
        let stopped = |status: &ExitStatus| {
            use libc::{SIGALRM, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2};
            status.code() == Some(130)
                || matches!(
                    status.signal(),
                    Some(SIGINT | SIGTERM | SIGHUP | SIGUSR1 | SIGUSR2 | SIGALRM)
                )
        };
        if self.interrupted.load(Ordering::Relaxed) || statuses.iter().flatten().any(stopped) {
            return Err(Error::new("interrupted").with_kind(ErrorKind::Interrupted));
        }
        for (job, status) in jobs.iter().zip(&statuses) {
            if let Some(status) = status.filter(|status| !status.success()) {
                return Err(job.failure(status));
            }
        }
        Ok(statuses.iter().all(Option::is_some))
    }
}

/// A child process, which is ended when this is dropped.
struct Job {
    child: Child,
    /// Holds the summary and nothing else. A shard adds its number to the file's name.
    folder: TempDir,
    log: File,
}

impl Job {
    fn start(mut command: Command, rendezvous: bool) -> Result<Self> {
        let folder = tempfile::tempdir().context(|| "cannot make a temporary folder")?;
        let (summary, log) = (folder.path().join("summary.json"), tempfile::tempfile()?);
        let pipe = || if rendezvous { Stdio::piped() } else { Stdio::null() };
        command.arg("--summary").arg(&summary).args(rendezvous.then_some("--rendezvous"));
        command.stdin(pipe()).stdout(pipe()).stderr(log.try_clone()?);
        let child = command.spawn().context(|| "cannot start a job")?;
        // Where memory runs out, the kernel should pick the job and not the scan. It may refuse.
        _ = std::fs::write(format!("/proc/{}/oom_score_adj", child.id()), "1000");
        Ok(Self { child, folder, log })
    }

    fn summary_file(&self) -> Result<PathBuf> {
        let file = self.folder.path().read_dir()?.next();
        Ok(file.ok_or_else(|| Error::new("the job wrote no summary"))??.path())
    }

    fn summary(&self) -> Result<Summary> {
        let bytes = std::fs::read(self.summary_file()?)?;
        let summary = serde_json::from_slice(&bytes).context(|| "the job's summary is damaged")?;
        // A menu's cut flows are megabytes at each point, and say nothing about speed.
        Ok(Summary { cut_flows: Default::default(), ..summary })
    }

    fn failure(&self, status: ExitStatus) -> Error {
        let said = self.summary().ok().and_then(|summary| summary.error);
        let said = said.unwrap_or_else(|| last_words(&self.log).unwrap_or_default());
        let message = match status.signal() {
            Some(libc::SIGKILL) => format!("killed, as when memory runs out\n{said}"),
            None if !said.is_empty() => said,
            _ => format!("ended with {status}\n{said}"),
        };
        Error::new(message.trim_end())
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // A job of a scan writes no file that matters, so it need not end in good order.
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// The last error in a log, or else its last lines.
fn last_words(mut file: &File) -> std::io::Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(4096)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<&str> = text.trim().lines().collect();
    let error = lines.iter().rposition(|line| line.starts_with("error: "));
    let words = lines[error.unwrap_or(lines.len().saturating_sub(4))..].join("\n");
    Ok(words.trim_start_matches("error: ").to_owned())
}

/// Binds the child to `cpus`, and its life to this thread's.
fn confine(command: &mut Command, cpus: Option<&[usize]>) {
    const BITS: usize = libc::c_ulong::BITS as usize;
    let mask = cpus.map(|cpus| {
        let mut mask: Vec<libc::c_ulong> =
            vec![0; cpus.iter().max().map_or(1, |cpu| cpu / BITS + 1)];
        cpus.iter().for_each(|cpu| mask[cpu / BITS] |= 1 << (cpu % BITS));
        mask
    });
    // SAFETY: between fork and exec the closure makes two system calls, and neither allocates nor
    // locks. The kernel reads as many bytes of the mask as it is told there are.
    unsafe {
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            match &mask {
                Some(mask)
                    if libc::sched_setaffinity(0, size_of_val(&mask[..]), mask.as_ptr().cast())
                        != 0 =>
                {
                    Err(std::io::Error::last_os_error())
                }
                _ => Ok(()),
            }
        });
    }
}
