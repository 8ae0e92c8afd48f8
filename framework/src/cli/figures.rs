//! What `run` prints when a job has ended.

use std::fmt::Write;

use super::terminal::table;
use crate::run::{DeviceFigures, ModuleFigures, Summary};
use crate::scan::units::{bytes, grouped, percent, time};

/// The whole text. Its last line is the one that pixeltrack-standalone's scripts parse.
pub(super) fn render(summary: &Summary, timing: bool) -> String {
    let Summary { events, seconds, cpu_seconds, throughput, threads, latency_us, .. } = summary;
    let tables =
        [paths(summary), counters(summary), if timing { times(summary) } else { String::new() }];
    let mut text: String =
        tables.into_iter().filter(|table| !table.is_empty()).map(|table| table + "\n").collect();
    text += &submissions(&summary.device);
    text += &choice(summary);
    if events.completed > 0 {
        let [p50, p99, max] =
            [latency_us.p50, latency_us.p99, latency_us.max].map(|us| time(us / 1e6));
        _ = writeln!(text, "Latency: median {p50}, 99th percentile {p99}, longest {max}");
    }
    if events.failed > 0 {
        _ = writeln!(text, "Failed: {} of {} events", count(events.failed), count(events.read));
    }
    if let Some((index, count)) = summary.shard {
        _ = writeln!(text, "Shard: {index}/{count}");
    }
    if summary.interrupted {
        text += "Interrupted before the end of the input\n";
    }
    let usage =
        if *seconds > 0.0 { 100.0 * cpu_seconds / seconds / (*threads).max(1) as f64 } else { 0.0 };
    let (completed, seconds) = (events.completed, scientific(*seconds));
    _ = writeln!(
        text,
        "Processed {completed} events in {seconds} seconds, throughput {throughput:.3} events/s, \
         CPU usage per thread: {usage:.1}%"
    );
    text
}

fn count(count: u64) -> String {
    grouped(count as f64, 0)
}

/// As C's `%e`, whose exponent has a sign and two digits.
fn scientific(value: f64) -> String {
    let text = format!("{value:.6e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

fn paths(summary: &Summary) -> String {
    let (varied, nominal): (Vec<_>, Vec<_>) =
        summary.paths.iter().partition(|(name, _)| name.contains('@'));
    let rows = nominal.into_iter().map(|(name, path)| {
        let share = path.passed as f64 / (path.passed + path.failed + path.errors).max(1) as f64;
        vec![
            name.clone(),
            count(path.passed),
            count(path.failed),
            count(path.errors),
            percent(share),
        ]
    });
    let header = ["Path", "Passed", "Failed", "Errors", "Pass rate"];
    let mut text = if summary.paths.is_empty() { String::new() } else { table(&header, rows) };
    if !varied.is_empty() {
        let paths = count(varied.len() as u64);
        _ = writeln!(
            text,
            "Paths of variations: {paths}, shown by --cut-flow='*@*' and in the summary"
        );
    }
    text
}

fn counters(summary: &Summary) -> String {
    let rows = summary.modules.iter().flat_map(|(label, module)| {
        module
            .counters
            .iter()
            .map(move |(name, total)| vec![format!("{label}: {name}"), count(*total)])
    });
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() { String::new() } else { table(&["Counter", "Total"], rows) }
}

/// Mean times per run, the costliest module first.
fn times(summary: &Summary) -> String {
    let cost = |m: &ModuleFigures| {
        m.cpu_seconds + m.kernel_seconds.unwrap_or(0.0) + m.copy_seconds.unwrap_or(0.0)
    };
    let mut modules: Vec<_> = summary.modules.iter().collect();
    modules.sort_by(|a, b| cost(b.1).total_cmp(&cost(a.1)));
    let rows = modules.into_iter().map(|(label, m)| {
        let totals = [
            Some(m.cpu_seconds),
            m.kernel_seconds,
            m.copy_seconds,
            Some(m.wait_seconds),
            m.queued_seconds,
        ];
        let means = totals.map(|total| match total {
            Some(total) if total > 0.0 && m.runs > 0 => time(total / m.runs as f64),
            _ => "-".to_owned(),
        });
        [label.clone(), count(m.runs)].into_iter().chain(means).collect()
    });
    let header = [
        "Module (mean per run)",
        "Runs",
        "CPU",
        "GPU kernels",
        "GPU copies",
        "External wait",
        "Queued",
    ];
    format!("{}Critical path: {}\n", table(&header, rows), time(summary.critical_path_seconds))
}

fn choice(summary: &Summary) -> String {
    let Some(choice) = &summary.choice else { return String::new() };
    let streams = choice.chose_streams.then(|| format!("process.streams = {}", summary.streams));
    let batch = choice.chose_batch.then(|| format!("device.batch = {}", summary.batch));
    let chosen: Vec<String> = streams.into_iter().chain(batch).collect();
    format!("Chosen: {} ({})\n", chosen.join(", "), choice.reason)
}

fn submissions(device: &DeviceFigures) -> String {
    let mut text = String::new();
    if device.submissions == 0 {
        return text;
    }
    let [replayed, launches, built, eager] = [
        device.replayed_commands,
        device.graph_launches,
        device.graphs_built,
        device.eager_commands,
    ]
    .map(count);
    _ = write!(
        text,
        "Submitted: {replayed} commands in {launches} launches of {built} graphs, {eager} one by one"
    );
    if device.event_submissions > device.submissions {
        _ = write!(
            text,
            "; {:.1} events a batch",
            device.event_submissions as f64 / device.submissions as f64
        );
    }
    for (reason, commands) in &device.eager_reasons {
        _ = write!(text, "\n  {} one by one: {reason}", count(*commands));
    }
    let [up, down, peak, pinned] = [
        device.uploaded_bytes,
        device.downloaded_bytes,
        device.peak_bytes,
        device.peak_pinned_bytes,
    ];
    let [up, down, peak, pinned] = [up, down, peak, pinned].map(|size| bytes(size as f64));
    _ = write!(
        text,
        "\nMemory: {up} uploaded, {down} downloaded; at most {peak} on a device, {pinned} pinned"
    );
    if device.spilled_allocations > 0 {
        _ = write!(
            text,
            "; {} allocations spilled to pinned memory",
            count(device.spilled_allocations)
        );
    }
    text + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_line_is_that_of_pixeltrack() {
        let (seconds, cpu_seconds, throughput) = (4.92773, 9.59, 4000.0 / 4.92773);
        let mut summary =
            Summary { threads: 2, seconds, cpu_seconds, throughput, ..Summary::default() };
        summary.events.completed = 4000;
        let line = "Processed 4000 events in 4.927730e+00 seconds, throughput 811.733 events/s, \
            CPU usage per thread: 97.3%\n";
        assert!(render(&summary, false).ends_with(line));
        assert_eq!([0.0, 1.5e-3].map(scientific), ["0.000000e+00", "1.500000e-03"]);
    }
}
