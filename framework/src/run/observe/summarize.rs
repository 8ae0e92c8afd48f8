//! Putting an observer's figures together as a [`Summary`].

use std::sync::atomic::Ordering::Relaxed;

use super::clock::{Clock, Moment, peak_resident_bytes};
use super::cut_flow::CutFlow;
use super::observer::Observer;
use super::statistics::{EventTotals, LATENCY_UNIT_NANOS, NodeTimes, Sum};
use super::summary::{DeviceFigures, EventCounts, Latency, ModuleFigures, SteadyState, Summary};
use crate::device::submit::Submitter;
use crate::module::{JobInfo, OutputKind, Role};
use crate::plan::{Action, Plan, PlannedModule};

const FORMAT: u32 = 1;

/// The figures as they are now. Events that are still in flight count as failed.
pub fn summarize(observer: &Observer, info: &JobInfo) -> Summary {
    let (end, Observer { clock, statistics, plan, .. }) = (Moment::now(), observer);
    if clock.began.get().is_none() {
        observer.begin_measuring();
    }
    let mut totals = EventTotals::new();
    statistics.streams.iter().for_each(|stream| totals.add(&stream.events.lock()));
    totals.completed += statistics.unclocked_events();
    // After those, so that no event is seen to have completed without having been read.
    let read = observer.events_begun();
    let completed = totals.completed;
    let (seconds, cpu_seconds) = clock.began.get().map_or((0.0, 0.0), |began| end.since(*began));
    let figures: Vec<ModuleFigures> =
        plan.modules.iter().map(|module| module_figures(observer, module)).collect();
    let mean_time = |module: u32| {
        let ModuleFigures { cpu_seconds, serial_seconds, wait_seconds, .. } =
            figures[module as usize];
        (cpu_seconds - serial_seconds + wait_seconds) / read.max(1) as f64
    };
    let cut_flow = CutFlow::new(plan, statistics.threads.iter().map(|thread| &**thread));
    Summary {
        format: FORMAT,
        version: info.version.to_owned(),
        backend: info.backend.to_string(),
        threads: observer.activity.heartbeats.len(),
        streams: info.streams,
        batch: observer.submitters[0].settings.batch.unwrap_or(1),
        shard: info.shard,
        fingerprint: info.fingerprint.clone(),
        input_digest: plan.inputs.digest.clone(),
        range_digest: plan.inputs.range_digest.clone(),
        events: EventCounts { read, completed, failed: read.saturating_sub(completed) },
        seconds,
        cpu_seconds,
        throughput: if seconds > 0.0 { completed as f64 / seconds } else { 0.0 },
        steady: steady_state(clock, totals.steady_events),
        latency_us: latency(&totals),
        peak_events_in_flight: statistics.most_busy_streams.load(Relaxed),
        peak_host_bytes: peak_resident_bytes(),
        paths: cut_flow.totals(),
        cut_flows: cut_flow.cuts(),
        critical_path_seconds: plan.critical_path(mean_time),
        modules: (plan.modules.iter().zip(figures))
            .filter(|(module, _)| module.role.is_some() || module.node.is_some())
            .map(|(module, figures)| (module.full_label(), figures))
            .collect(),
        device: device_figures(&observer.submitters),
        ..Summary::default()
    }
}

/// Counters are read last, because the end hooks may add to them.
pub fn add_counters(plan: &Plan, summary: &mut Summary) {
    for module in plan.modules.iter().filter(|module| !module.common.counters.is_empty()) {
        let counters = module.common.counters.iter();
        summary.modules.entry(module.full_label()).or_default().counters =
            counters.map(|(name, counter)| (name.clone(), counter.0.load(Relaxed))).collect();
    }
}

fn steady_state(clock: &Clock, events: f64) -> Option<SteadyState> {
    let (seconds, cpu_seconds) = clock.steady_until.get()?.since(*clock.steady_from.get()?);
    (seconds > 0.0).then(|| SteadyState {
        seconds,
        events,
        cpu_seconds,
        throughput: events / seconds,
    })
}

fn latency(totals: &EventTotals) -> Latency {
    let micros = |units: u64| (units * LATENCY_UNIT_NANOS) as f64 / 1e3;
    Latency {
        p50: micros(totals.latency.value_at_quantile(0.5)),
        p99: micros(totals.latency.value_at_quantile(0.99)),
        max: micros(totals.latency.max()),
    }
}

fn module_figures(observer: &Observer, module: &PlannedModule) -> ModuleFigures {
    let Observer { statistics, timeline, .. } = observer;
    let on_device = observer.device_seconds(module.who.module);
    let mut figures = ModuleFigures {
        concurrency: module.concurrency.filter(|_| module.role != Some(Role::Conditions)),
        kernel_seconds: on_device.map(|[kernels, _]| kernels),
        copy_seconds: on_device.map(|[_, copies]| copies),
        ..ModuleFigures::default()
    };
    let Some(node) = module.node.map(|node| node as usize) else { return figures };
    let sum = |field: fn(&NodeTimes) -> &Sum| {
        statistics.threads.iter().map(|thread| field(&thread.times[node]).get()).sum::<u64>() as f64
    };
    figures.runs = statistics.threads.iter().map(|thread| thread.runs[node].get()).sum();
    // From the nanoseconds of the sample to the seconds of all runs.
    let scale = figures.runs as f64 / sum(|times| &times.samples).max(1.0) / 1e9;
    match module.action {
        Action::Unpack => figures.serial_seconds = statistics.read_nanos.seconds(),
        Action::Select(output) => {
            let written = &statistics.outputs[output as usize];
            figures.serial_seconds = written.nanos.seconds();
            match module.common.output_kind {
                OutputKind::Serial => figures.runs += written.events.get(),
                OutputKind::Parallel => {}
                OutputKind::Unordered => figures.concurrency = None,
            }
        }
        _ => {}
    }
    let task_seconds = sum(|times| &times.tasks) / 1e9;
    figures.cpu_seconds = scale * sum(|times| &times.busy) + task_seconds + figures.serial_seconds;
    figures.wait_seconds = scale * sum(|times| &times.waited);
    figures.queued_seconds = timeline.as_ref().map(|_| sum(|times| &times.queued) / 1e9);
    figures
}

fn device_figures(submitters: &[Submitter]) -> DeviceFigures {
    let mut total = DeviceFigures::default();
    for submitter in submitters {
        let memory = &submitter.device.memory;
        total.names.push(submitter.device.driver.name());
        total.synchronizing_calls += memory.synchronizing_calls.load(Relaxed);
        total.spilled_allocations += memory.spilled.load(Relaxed);
        total.peak_bytes = total.peak_bytes.max(memory.device.peak.load(Relaxed));
        total.peak_pinned_bytes = total.peak_pinned_bytes.max(memory.pinned.peak.load(Relaxed));
        for (lane, reasons) in submitter.take_figures() {
            total.submissions += lane.submissions;
            total.event_submissions += lane.event_submissions;
            total.kernels += lane.kernels;
            total.replayed_commands += lane.replayed;
            total.graph_launches += lane.graph_launches;
            total.graphs_built += lane.graphs_built;
            total.uploaded_bytes += lane.uploaded;
            total.downloaded_bytes += lane.downloaded;
            total.submit_seconds += lane.time.as_secs_f64();
            for (reason, count) in reasons {
                total.eager_commands += count;
                *total.eager_reasons.entry(reason).or_default() += count;
            }
        }
    }
    total
}
