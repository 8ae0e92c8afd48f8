//! Says what limits a point's throughput, and what to change.
//!
//! The rate times the time that one event needs of a resource is how busy that resource is, and
//! the limit is one that is always busy. Several can seem so at once, since an event that waits
//! for the GPU also holds its stream, so they are tried from cause to symptom.

use serde::{Deserialize, Serialize};

use super::grid::Setting;
use super::starvation::Starvation;
use super::units::{bytes, count, number, part, time};
use crate::run::{ModuleFigures, Summary};

/// A resource this busy is the limit. Hand-overs between threads keep it below 1.
const SATURATED: f64 = 0.8;
/// Where nothing is saturated, the busiest resource is named if it is this busy.
const BUSY: f64 = 0.55;
/// A device that seems busier than this does the work of several events at once.
const OVERLAPPING: f64 = 1.1;
/// A kernel shorter than this is mostly the cost of starting it.
const SHORT_KERNEL: f64 = 12e-6;
/// Copies at fewer bytes a second than this are so small that their number is what counts.
const SLOW_COPY: f64 = 1e9;
/// A module shorter than this costs about as much to schedule as to run.
const SHORT_MODULE: f64 = 3e-6;
const SOURCE: &str = "source";
const IN_VAIN: &str = "This scan's points with more threads were no faster";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Limit {
    Source,
    SerialModule,
    CriticalPath,
    Cpu,
    Launches,
    Copies,
    Gpu,
    Unknown,
}

/// How busy a resource is.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Load {
    pub resource: String,
    /// From 0 to 1.
    pub busy: f64,
    /// If a GPU did more in a second than takes it a second with one event at a time: how many
    /// times more. Events then overlap or share launches, and `busy` does not say what room is left.
    pub overlap: Option<f64>,
}

impl Load {
    /// The times are estimates from a sample, so their sum can pass the time that there was.
    fn on_host(resource: &str, used: Use) -> Self {
        Self { resource: resource.to_owned(), busy: used.busy.min(1.0), overlap: None }
    }

    fn on_device(resource: &str, used: Use) -> Self {
        Self { overlap: used.overlap(), ..Self::on_host(resource, used) }
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Diagnosis {
    pub limit: Limit,
    /// The label of the serial module, if one is the limit.
    pub module: Option<String>,
    /// The measurements that show it.
    pub finding: String,
    pub advice: String,
    pub loads: Vec<Load>,
}

impl Diagnosis {
    /// What follows "limited by".
    pub fn cause(&self) -> String {
        match self.limit {
            Limit::Source => "the source",
            Limit::SerialModule => return format!("the serial module `{}`", self.brief()),
            Limit::CriticalPath => "the critical path",
            Limit::Cpu => "CPU",
            Limit::Launches => "launches",
            Limit::Copies => "copies",
            Limit::Gpu => "the GPU",
            Limit::Unknown => "nothing that was measured",
        }
        .to_owned()
    }

    /// The cause in a word, for a table.
    pub fn brief(&self) -> &str {
        match self.limit {
            Limit::Source => SOURCE,
            Limit::SerialModule => self.module.as_deref().unwrap_or_default(),
            Limit::CriticalPath => "streams",
            Limit::Cpu => "CPU",
            Limit::Launches => "launches",
            Limit::Copies => "copies",
            Limit::Gpu => "GPU",
            Limit::Unknown => "unknown",
        }
    }
}

/// What is known about one point.
pub(super) struct Evidence<'a> {
    pub setting: &'a Setting,
    /// Events per second, of all jobs.
    pub rate: f64,
    /// Of one job.
    pub summary: &'a Summary,
    pub device_timing: Option<&'a Summary>,
    pub cores: usize,
    /// CPU use of all jobs, which includes idle workers' spinning.
    pub cores_busy: f64,
    pub starvation: Option<Starvation>,
    /// The best rate with clearly more streams, relative to this one, if the scan has such a point.
    pub gain_from_streams: Option<f64>,
    /// The scan has points with more threads, and none of them is faster.
    pub more_threads_in_vain: bool,
    /// Likewise with a larger batch and more streams.
    pub larger_batch_in_vain: bool,
}

/// A total of `summary` over its modules, for one completed event.
fn per_event(summary: &Summary, figure: impl Fn(&ModuleFigures) -> f64) -> f64 {
    summary.modules.values().map(figure).sum::<f64>() / summary.events.completed.max(1) as f64
}

/// The module with the most of a figure, and its share of the total.
fn largest(summary: &Summary, figure: impl Fn(&ModuleFigures) -> f64) -> Option<(&str, f64)> {
    let total: f64 = summary.modules.values().map(&figure).sum();
    let shares =
        summary.modules.iter().map(|(label, module)| (label.as_str(), figure(module) / total));
    shares.filter(|_| total > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))
}

fn kernel_time(module: &ModuleFigures) -> f64 {
    module.kernel_seconds.unwrap_or(0.0)
}

fn copy_time(module: &ModuleFigures) -> f64 {
    module.copy_seconds.unwrap_or(0.0)
}

/// The time for which a module keeps the next event out.
fn exclusive_time(module: &ModuleFigures) -> f64 {
    match module.concurrency {
        _ if module.serial_seconds > 0.0 => module.serial_seconds,
        Some(limit) => (module.cpu_seconds + module.wait_seconds) / limit.max(1) as f64,
        None => 0.0,
    }
}

/// Seconds that one event needs of each resource, and how busy that keeps them.
struct Demand<'a> {
    serial_label: &'a str,
    serial: Use,
    modules: Use,
    submitting: Use,
    path: Use,
    kernels: Use,
    copies: Use,
    /// How long an event alone keeps its stream on the device: less than those two, if branches overlap.
    on_device: f64,
}

#[derive(Clone, Copy)]
struct Use {
    seconds: f64,
    busy: f64,
}

impl Use {
    fn overlap(self) -> Option<f64> {
        (self.busy > OVERLAPPING).then_some(self.busy)
    }
}

impl Evidence<'_> {
    pub fn diagnose(&self) -> Option<Diagnosis> {
        if self.summary.events.completed == 0 {
            return None;
        }
        let demand = self.demand();
        let limit = self.limit(&demand);
        let (mut finding, mut advice) = match limit {
            Limit::Source => self.about_source(&demand),
            Limit::SerialModule => self.about_serial(&demand),
            Limit::CriticalPath => self.about_path(&demand),
            Limit::Cpu => self.about_cpu(&demand),
            Limit::Launches => self.about_launches(&demand),
            Limit::Copies => self.about_copies(&demand),
            Limit::Gpu => self.about_gpu(&demand),
            Limit::Unknown => (
                "No thread, stream, serial module or device was busy for much of the time.".into(),
                "Check that nothing else uses the machine, and look at the gaps in `run --trace`."
                    .into(),
            ),
        };
        if let Some(starvation) = self.starvation {
            finding = format!("The host was starved: {}. {finding}", starvation.describe());
            advice = "Free the machine, and scan again before you change anything.".into();
        }
        let mut loads = vec![
            Load::on_host("Threads, in modules", demand.modules),
            Load::on_host("Threads, submitting", demand.submitting),
            Load::on_host("Streams, on the critical path", demand.path),
            Load::on_host(&format!("Serial part of {}", demand.serial_label), demand.serial),
            Load::on_device("GPU, kernels", demand.kernels),
            Load::on_device("GPU, copies", demand.copies),
        ];
        loads.retain(|load| load.busy > 0.0);
        let module = (limit == Limit::SerialModule).then(|| demand.serial_label.to_owned());
        Some(Diagnosis { limit, module, finding, advice, loads })
    }

    /// The threads of all jobs that can run at once.
    fn threads(&self) -> usize {
        (self.setting.threads * self.setting.jobs).min(self.cores.max(1))
    }

    fn streams(&self) -> usize {
        self.setting.streams * self.setting.jobs
    }

    fn devices(&self) -> usize {
        self.summary.device.names.len().max(1)
    }

    fn mean(&self, total: u64) -> f64 {
        total as f64 / self.summary.events.completed as f64
    }

    fn demand(&self) -> Demand<'_> {
        let summary = self.summary;
        let spread =
            |seconds: f64, over: usize| Use { seconds, busy: seconds * self.rate / over as f64 };
        let on_device = |figure: fn(&ModuleFigures) -> f64| {
            spread(self.device_timing.map_or(0.0, |timed| per_event(timed, figure)), self.devices())
        };
        let (serial_label, share) = largest(summary, exclusive_time).unwrap_or_default();
        let submitting = summary.device.submit_seconds / summary.events.completed as f64;
        // `cpu` and `sim` run the kernels themselves when they submit.
        let (submitting, twins) =
            if summary.backend == "cuda" { (submitting, 0.0) } else { (0.0, submitting) };
        let (kernels, copies) = (on_device(kernel_time), on_device(copy_time));
        let alone = self.device_timing.map_or(0.0, |timed| 1.0 / timed.throughput);
        Demand {
            serial_label,
            serial: spread(share * per_event(summary, exclusive_time), self.setting.jobs),
            modules: spread(
                per_event(summary, |module| module.cpu_seconds) + twins,
                self.threads(),
            ),
            submitting: spread(submitting, self.threads()),
            path: spread(summary.critical_path_seconds, self.streams()),
            kernels,
            copies,
            on_device: alone.min(kernels.seconds + copies.seconds),
        }
    }

    fn limit(&self, demand: &Demand) -> Limit {
        let Demand { serial, modules, submitting, path, kernels, copies, .. } = *demand;
        let serial_limit =
            if demand.serial_label == SOURCE { Limit::Source } else { Limit::SerialModule };
        let busiest = largest(self.summary, |module| module.cpu_seconds);
        let host_limit = match busiest {
            _ if submitting.busy > modules.busy => Limit::Launches,
            Some((SOURCE, share)) if share > 0.67 => Limit::Source,
            _ => Limit::Cpu,
        };
        let work = &self.summary.device;
        let copied = self.mean(work.uploaded_bytes.saturating_add(work.downloaded_bytes));
        let device_limit = match copies.seconds > kernels.seconds {
            true if copied > SLOW_COPY * copies.seconds => Limit::Copies,
            false if kernels.seconds > SHORT_KERNEL * self.mean(work.kernels) => Limit::Gpu,
            _ => Limit::Launches,
        };
        // Device times are those of an event alone. If they fill every stream, no event waited
        // for another, and more streams may well overlap; only a wider point can say they do not.
        let on_each_stream = demand.on_device * self.rate / self.streams() as f64;
        let may_overlap_more =
            self.gain_from_streams.map_or(on_each_stream > 0.7, |gain| gain > 1.15);
        let device = if may_overlap_more { 0.0 } else { kernels.busy.max(copies.busy) };
        let candidates = [
            (serial_limit, serial.busy),
            (host_limit, modules.busy + submitting.busy),
            (device_limit, device),
            (Limit::CriticalPath, path.busy.max(on_each_stream)),
        ];
        let saturated = candidates.iter().find(|candidate| candidate.1 >= SATURATED);
        let busiest = candidates.iter().max_by(|a, b| a.1.total_cmp(&b.1));
        match saturated.or(busiest.filter(|candidate| candidate.1 >= BUSY)) {
            Some((Limit::CriticalPath, _)) if device >= BUSY => device_limit,
            // Events that queue for a thread look like a long path, and the framework's own work is
            // in no module's time.
            Some((Limit::CriticalPath, _)) if self.are_threads_swamped() => host_limit,
            Some(&(limit, _)) => limit,
            None if self.modules_are_short(demand)
                && self.cores_busy > BUSY * self.threads() as f64 =>
            {
                host_limit
            }
            None => Limit::Unknown,
        }
    }

    /// Two threads may be polling, so with no more than those it cannot be told.
    fn are_threads_swamped(&self) -> bool {
        let threads = self.threads();
        threads > 2 && self.streams() >= 4 * threads && self.cores_busy >= 0.9 * threads as f64
    }

    fn modules_are_short(&self, demand: &Demand) -> bool {
        let runs =
            self.summary.modules.values().map(|module| module.runs).fold(0, u64::saturating_add);
        demand.modules.seconds < SHORT_MODULE * self.mean(runs)
    }

    fn about_source(&self, demand: &Demand) -> (String, String) {
        if demand.serial_label == SOURCE && demand.serial.busy >= BUSY {
            let advice = "More threads or streams cannot help. Split the input over several \
                          processes with --shard, or use a format that is quicker to read.";
            return (serial_finding("Reading, which is serial,", demand.serial), advice.into());
        }
        let share = largest(self.summary, |module| module.cpu_seconds).map_or(0.0, |most| most.1);
        let finding = format!(
            "Making the source's products takes {} of the {} of CPU time that an event needs.",
            part(share),
            time(demand.modules.seconds)
        );
        let remedy = "use an input that is cheaper to decode";
        if self.more_threads_in_vain {
            return (finding, format!("{IN_VAIN}: {remedy}."));
        }
        (finding, format!("That part runs in parallel: add threads, or {remedy}."))
    }

    fn about_serial(&self, demand: &Demand) -> (String, String) {
        let label = demand.serial_label;
        let limit = self.summary.modules.get(label).and_then(|module| module.concurrency);
        let subject = match limit.filter(|limit| *limit > 1) {
            Some(limit) => format!("`{label}`, which admits {limit} events at once,"),
            None => format!("`{label}`, which admits one event at a time,"),
        };
        let advice = format!(
            "More threads or streams cannot help. Make `{label}` quicker, raise its `concurrency` \
             if it can run in parallel, or run several processes with --shard."
        );
        (serial_finding(&subject, demand.serial), advice)
    }

    fn about_path(&self, demand: &Demand) -> (String, String) {
        let path = demand.path.seconds.max(demand.on_device);
        let host = demand.modules.busy + demand.submitting.busy;
        let finding = format!(
            "An event's longest chain of dependent work takes {}, so {} can pass {} events/s at \
             most. The threads are {} busy.",
            time(path),
            count(self.streams(), "stream"),
            number(self.streams() as f64 / path),
            part(host)
        );
        if self.gain_from_streams.is_some_and(|gain| gain <= 1.0) {
            let advice = "This scan's points with more streams were no faster: shorten that chain.";
            return (finding, advice.into());
        }
        // A guess from far away is worth little, so it stops at eight times as many.
        let room = (1.0 / host.max(demand.serial.busy)).clamp(2.0, 8.0);
        let streams = (self.setting.streams as f64 * room).ceil();
        (finding, format!("Add streams: scan up to --streams {streams}."))
    }

    fn about_cpu(&self, demand: &Demand) -> (String, String) {
        let mut finding = format!(
            "Modules take {} per event, which keeps {} {} busy.",
            time(demand.modules.seconds),
            count(self.threads(), "core"),
            part(demand.modules.busy)
        );
        let mut remedy = "make the modules cheaper".to_owned();
        if self.modules_are_short(demand) {
            finding += " They are so short that scheduling them takes much of the time.";
            remedy = "merge the smallest modules".to_owned();
        } else if let Some((label, share)) = largest(self.summary, |module| module.cpu_seconds) {
            finding += &format!(" The largest is `{label}`, with {}.", part(share));
            remedy = if share > 0.2 { format!("make `{label}` cheaper") } else { remedy };
        }
        let in_modules = demand.modules.busy.min(1.0) * self.threads() as f64;
        let advice = if self.starvation.is_none() && self.cores_busy < 0.75 * in_modules {
            finding = format!("The job got only {:.1} cores. {finding}", self.cores_busy);
            "Check that nothing else uses the machine, and that no module sleeps or waits for a lock.".to_owned()
        } else if self.threads() < self.cores && self.more_threads_in_vain {
            format!("{IN_VAIN}: {remedy}.")
        } else if self.threads() < self.cores {
            format!("Add threads (there are {} cores), or {remedy}.", self.cores)
        } else {
            format!("Every core is in use: {remedy}, or take a larger machine.")
        };
        (finding, advice)
    }

    fn about_launches(&self, demand: &Demand) -> (String, String) {
        let device = &self.summary.device;
        let launches = self.mean(device.kernels);
        let mut finding = format!("An event launches {launches:.0} kernels");
        if launches > 0.0 && demand.kernels.seconds > 0.0 {
            finding += &format!(" of {} each", time(demand.kernels.seconds / launches));
        }
        finding += &format!(
            ", and submitting its work takes {}, or {} of the threads' time.",
            time(demand.submitting.seconds),
            part(demand.submitting.busy)
        );
        let advice = if device.eager_commands > device.replayed_commands {
            let reason = device.eager_reasons.iter().max_by_key(|reason| reason.1);
            let reason = reason.map_or(String::new(), |reason| format!(" ({})", reason.0));
            format!(
                "Most commands were issued one by one{reason}. Set device.submit = \"graph\", \
                 then raise device.batch."
            )
        } else if self.larger_batch_in_vain {
            "They are replayed as graphs already, and this scan's larger batches were no faster. \
             Merge kernels."
                .to_owned()
        } else {
            "They are replayed as graphs already. Let events share launches with a larger \
             device.batch and as many times more streams, or merge kernels."
                .to_owned()
        };
        (finding, advice)
    }

    fn about_copies(&self, demand: &Demand) -> (String, String) {
        let device = &self.summary.device;
        let (up, down) = (self.mean(device.uploaded_bytes), self.mean(device.downloaded_bytes));
        let finding = format!(
            "An event copies {} to the GPU and {} back, {}/s in all. That takes {} per event, \
             or {} of its time on the GPU.",
            bytes(up),
            bytes(down),
            bytes((up + down) * self.rate),
            time(demand.copies.seconds),
            part(demand.copies.seconds / (demand.copies.seconds + demand.kernels.seconds))
        );
        let advice = format!(
            "Copy less{}: leave products on the device, or drop columns and rows before the copy.",
            self.starting_with(copy_time)
        );
        (finding, advice)
    }

    fn about_gpu(&self, demand: &Demand) -> (String, String) {
        let kernels = demand.kernels;
        let load = match kernels.overlap() {
            Some(events) => format!("it runs those of {events:.1} events at once"),
            None => format!("that is {} of its time", part(kernels.busy)),
        };
        let finding = format!(
            "An event's kernels take {} when they have the GPU to themselves. At this rate {load}, \
             so further events only queue for it.",
            time(kernels.seconds)
        );
        let advice = format!(
            "More threads, streams or batching cannot help. Make the kernels quicker{}, or add a GPU.",
            self.starting_with(kernel_time)
        );
        (finding, advice)
    }

    fn starting_with(&self, figure: fn(&ModuleFigures) -> f64) -> String {
        let most = self.device_timing.and_then(|timed| largest(timed, figure));
        most.map_or(String::new(), |(label, share)| {
            format!(", starting with `{label}` ({} of that time)", part(share))
        })
    }
}

fn serial_finding(subject: &str, serial: Use) -> String {
    format!(
        "{subject} is busy {} of the time. At {} per event it cannot pass more than {} events/s.",
        part(serial.busy),
        time(serial.seconds),
        number(1.0 / serial.seconds)
    )
}
