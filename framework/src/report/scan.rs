//! One scan, in a terminal, as `throughput.svg` and as `report.html`.

use super::recipe::Recipe;
use super::table::{Align, Table};
use super::{figures, heat, paragraph, printable, tradeoff};
use crate::markup::html::{self, escape, prose, section};
use crate::scan::analysis::{Analysis, Point};
use crate::scan::record::{Header, Measurement, Record};
use crate::scan::units;

const STARVED: &str = "The host was starved of CPU";
const PASTE: &str = "To use the recommended setting, paste this at the end of the configuration:";

/// Word of a starved host, the table of points, the notes, the recommendation and the diagnosis.
pub(crate) fn text(analysis: &Analysis) -> String {
    let mark = |point: &Point| if is_recommended(analysis, point) { '*' } else { ' ' };
    let starved = analysis.starvation().map(|how| format!("{STARVED}\n{}\n", paragraph(&how)));
    let mut text = starved.unwrap_or_default() + &table(analysis).text(mark);
    for (name, meaning) in notes(analysis) {
        text += &paragraph(&format!("{name}: {meaning}"));
    }
    for (setting, error) in failures(analysis) {
        text += &printable(&format!("\nFailed: {setting}\n  {}\n", error.replace('\n', "\n  ")));
    }
    if let Some(point) = analysis.recommended() {
        let recipe = Recipe::of(point, &analysis.record.header.method);
        text += &printable(&format!("\nRecommended: {}\n", recipe.options()));
        text += &paragraph(&format!("{}. {}", figures::rate(point), reason(analysis)));
        text.extend(no_flags(analysis).map(|finding| paragraph(&finding)));
        text.extend(recipe.table().map(|table| printable(&format!("  {PASTE}\n\n{table}"))));
    }
    if let Some((best, Some(diagnosis))) = analysis.best().map(|best| (best, &best.diagnosis)) {
        let (cause, setting) = (diagnosis.cause(), units::setting(best.setting));
        text += &printable(&format!("\nLimited by {cause}, at {setting}\n"));
        text += &(paragraph(&diagnosis.finding) + &paragraph(&diagnosis.advice));
    }
    text
}

pub(crate) fn plot(analysis: &Analysis) -> String {
    let title = format!("Throughput of {}", analysis.record.header.name);
    figures::throughput(analysis)
        .file(&title, &format!("{} · bars: 95% confidence", hardware(analysis.record)))
}

pub(crate) fn page(analysis: &Analysis) -> String {
    let Record { header, .. } = analysis.record;
    let starved =
        analysis.starvation().map(|how| format!("<p class=\"warning\">{}</p>", escape(&how)));
    let mut body = section(STARVED, "", &starved.unwrap_or_default());
    body += &html::columns(&[recommendation(analysis), diagnosis(analysis)]);
    if analysis.best().is_some() {
        let caption = "The mean of the repeats, with its 95% confidence interval.";
        body += &section("Throughput", caption, &figures::throughput(analysis).inline());
        let caption = "A dot for each point. Latency is the time from reading an event to its end.";
        let chart = tradeoff::chart(analysis).map(|chart| chart.inline()).unwrap_or_default();
        body += &section("Throughput against latency", caption, &chart);
        body += &section("Heat map", "Events per second.", &heat::maps(analysis));
        body += &html::columns(&small_charts(analysis));
    }
    if let Some(typical) = analysis.recommended().and_then(|point| point.typical) {
        let timing = analysis.record.device_timing(&typical.setting);
        let mut caption =
            "Per event, at the recommended setting. Waiting is for external work.".to_owned();
        caption.extend(
            timing.map(|_| " Kernels and copies were timed with one event on the GPU at a time."),
        );
        let times = typical.details.summaries.first().map(|job| figures::module_times(job, timing));
        body += &section("Time by module", &caption, &times.unwrap_or_default());
    }

    let class = |point: &Point| match point.failure {
        _ if is_recommended(analysis, point) => "good",
        Some(_) => "bad",
        None => "",
    };
    let notes: Vec<_> = notes(analysis).map(|(name, meaning)| (name, meaning.to_owned())).collect();
    let caption = "Figures other than the rate are those of the median repeat.";
    body += &section("All points", caption, &(table(analysis).html(class) + &html::facts(&notes)));
    let failure = |(setting, error): (String, &str)| {
        format!("<h3>{}</h3><pre>{}</pre>\n", escape(&setting), escape(error))
    };
    body +=
        &section("Failures", "", &failures(analysis).into_iter().map(failure).collect::<String>());
    body += &html::columns(&[
        section("Machine", "", &html::facts(&header.machine.facts())),
        section("Method", "", &html::facts(&method(header))),
    ]);
    let configuration = toml::to_string(&header.configuration)
        .unwrap_or_else(|_| format!("{:#}", header.configuration));
    let caption = "After includes and `--set`. Each run overrides the keys that the scan controls.";
    body += &section("Configuration", caption, &format!("<pre>{}</pre>", escape(&configuration)));

    let mut subtitle = format!(
        "{} · {}",
        hardware(analysis.record),
        header.started.replace('T', " ").replace('Z', " UTC")
    );
    if !analysis.record.is_complete() {
        let of_total = header.planned_runs().map_or(String::new(), |total| format!(" of {total}"));
        subtitle += &format!(" · interrupted after run {}{of_total}", analysis.record.runs());
    }
    html::page("scan", &header.name, &subtitle, &body)
}

fn is_recommended(analysis: &Analysis, point: &Point) -> bool {
    analysis.recommended().is_some_and(|recommended| recommended.setting == point.setting)
}

fn notes(analysis: &Analysis) -> impl Iterator<Item = (&'static str, &'static str)> {
    let in_search = analysis.record.is_search();
    analysis.notes().into_iter().map(move |note| note.words(in_search))
}

fn reason(analysis: &Analysis) -> String {
    let Record { header, results, .. } = analysis.record;
    let mut reason = analysis.reason().unwrap_or_default();
    let is_fixed = header.method.search.is_some_and(|search| !search.batches);
    if is_fixed && results.iter().any(Measurement::uses_device) {
        reason += " The batch was not searched, since `device.batch` is set.";
    }
    reason
}

/// How the job does when it is left to itself.
fn no_flags(analysis: &Analysis) -> Option<String> {
    if let Some(error) = &analysis.record.no_flags_error {
        return Some(format!("With no flags the job failed: {error}"));
    }
    let point = analysis.no_flags.as_ref()?;
    let verdict = if analysis.needs_no_flags()? {
        "That is as good as the best point, so nothing needs to be set.".to_owned()
    } else {
        format!(
            "That is {} below the best point.",
            units::part(1.0 - point.rate() / analysis.best()?.rate())
        )
    };
    let (rate, setting) = (figures::rate(point), units::setting(point.setting));
    Some(format!("With no flags the job does {rate}, at {setting}. {verdict}"))
}

/// Each distinct error, with the points that ended in it.
fn failures<'a>(analysis: &Analysis<'a>) -> Vec<(String, &'a str)> {
    let failures = || analysis.points.iter().filter_map(|point| point.failure);
    let errors = crate::scan::grid::distinct(failures().map(|failure| failure.error.as_str()));
    let entry = |error: &'a str| {
        let mut same = failures().filter(|failure| failure.error == error);
        let first = same.next().map(|failure| units::setting(&failure.setting)).unwrap_or_default();
        match same.count() {
            0 => (first, error),
            others => (format!("{first}, and {}", units::count(others, "other point")), error),
        }
    };
    errors.into_iter().map(entry).collect()
}

/// What the jobs ran on, in a line.
pub(super) fn hardware(record: &Record) -> String {
    let machine = &record.header.machine;
    let job = record.results.iter().find_map(|result| result.details.summaries.first());
    let device = job.map(|job| match job.backend.as_str() {
        "cuda" => job.device.names.join(", "),
        other => format!("{other} back end"),
    });
    let cores = (machine.cores > 0)
        .then(|| format!("{} of {}", units::count(machine.cores, "core"), machine.cpu));
    device.into_iter().chain(cores).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
}

fn latency(run: &Measurement, tail: bool) -> f64 {
    1e-6 * run.worst(|job| if tail { job.latency_us.p99 } else { job.latency_us.p50 })
}

fn host_memory(run: &Measurement) -> f64 {
    run.sum(|job| job.peak_host_bytes) as f64
}

fn table<'a>(analysis: &'a Analysis<'a>) -> Table<'a, Point<'a>> {
    let mut table = Table::of_settings(&analysis.points, |point| point.setting);
    let mut figure =
        |title, cell: &dyn Fn(&Point) -> Option<String>| table.column(title, Align::Right, cell);
    figure("events/s", &|point| Some(units::number(point.throughput?.mean)));
    figure("±95%", &|point| point.throughput?.relative_margin().map(units::margin));
    figure("runs", &|point| analysis.record.is_search().then(|| point.rates.len().to_string()));
    figure("CPU cores", &|point| Some(format!("{:.2}", point.typical?.cores_busy())));
    figure("p50", &|point| Some(units::time(latency(point.typical?, false))));
    figure("p99", &|point| Some(units::time(latency(point.typical?, true))));
    figure("memory", &|point| Some(units::bytes(host_memory(point.typical?))));
    figure("on device", &|point| {
        let bytes = point.typical?.sum(|job| job.device.peak_bytes);
        (bytes > 0).then(|| units::bytes(bytes as f64))
    });
    figure("GPU use", &|point| Some(format!("{:.0}%", point.typical?.busiest_gpu()?.use_percent?)));
    table.column("limited by", Align::Left, |point| {
        Some(point.diagnosis.as_ref()?.brief().to_owned())
    });
    table.column("notes", Align::Left, |point| {
        Some(point.notes.iter().map(|note| note.words(false).0).collect::<Vec<_>>().join(", "))
    });
    table
}

fn recommendation(analysis: &Analysis) -> String {
    let Some((point, Some(typical))) = analysis.recommended().map(|point| (point, point.typical))
    else {
        return "<section class=\"verdict bad\"><h2>No point could be measured</h2></section>\n"
            .to_owned();
    };
    let margin = point.throughput.and_then(|estimate| estimate.relative_margin());
    let margin = margin.map_or(String::new(), |margin| format!(" ± {}", units::margin(margin)));
    let tiles = html::tiles(&[
        (units::number(point.rate()), format!("events/s{margin}")),
        (format!("{:.1}", typical.cores_busy()), "cores in use".to_owned()),
        (units::time(latency(typical, true)), "p99 latency".to_owned()),
        (units::bytes(host_memory(typical)), "peak memory".to_owned()),
    ]);
    let recipe = Recipe::of(point, &analysis.record.header.method);
    let no_flags = no_flags(analysis).map(|finding| format!("<p>{}</p>", escape(&finding)));
    let table = recipe
        .table()
        .map(|table| format!("<p class=\"muted\">{PASTE}</p><pre>{}</pre>", escape(&table)));
    format!(
        "<section class=\"verdict good\"><p class=\"eyebrow\">Recommended</p><h2>{}</h2>{tiles}<p>{}</p>{}<pre>{}</pre>{}</section>\n",
        escape(&units::setting(point.setting)),
        prose(&reason(analysis)),
        no_flags.unwrap_or_default(),
        escape(&recipe.options()),
        table.unwrap_or_default()
    )
}

fn diagnosis(analysis: &Analysis) -> String {
    let Some((best, Some(diagnosis))) = analysis.best().map(|best| (best, &best.diagnosis)) else {
        return String::new();
    };
    format!(
        "<section class=\"verdict\"><p class=\"eyebrow\">Diagnosis</p><h2>Limited by {}</h2>\
         <p>{}</p><p><strong>What to change.</strong> {}</p><p class=\"muted\">How busy each resource is at the best point, {}:</p>{}</section>\n",
        prose(&diagnosis.cause()),
        prose(&diagnosis.finding),
        prose(&diagnosis.advice),
        escape(&units::setting(best.setting)),
        figures::loads(diagnosis)
    )
}

fn small_charts(analysis: &Analysis) -> Vec<String> {
    let chart = |title, unit, figure: &dyn Fn(&Measurement) -> Option<f64>| {
        section(title, "", &figures::small(analysis, unit, figure))
    };
    let typical = analysis.points.iter().filter_map(|point| point.typical);
    let longest = typical.map(|run| latency(run, false)).fold(0.0, f64::max);
    let (size, unit) = [(1.0, "s"), (1e-3, "ms")]
        .into_iter()
        .find(|unit| longest >= unit.0)
        .unwrap_or((1e-6, "µs"));
    vec![
        chart("Latency, median", unit, &|run| Some(latency(run, false) / size)),
        chart("Latency, 99th percentile", unit, &|run| Some(latency(run, true) / size)),
        chart("CPU use", "cores", &|run| Some(run.cores_busy())),
        chart("Peak host memory", "MiB", &|run| Some(host_memory(run) / f64::from(1 << 20))),
        chart("GPU use", "%", &|run| run.busiest_gpu()?.use_percent),
        chart("GPU power", "W", &|run| run.busiest_gpu()?.power_watts),
        chart("GPU clock", "MHz", &|run| run.busiest_gpu()?.clock_mhz),
        chart("Peak device memory", "MiB", &|run| {
            run.busiest_gpu()
                .map(|_| run.sum(|job| job.device.peak_bytes) as f64 / f64::from(1 << 20))
        }),
    ]
}

fn method(header: &Header) -> Vec<(&'static str, String)> {
    let method = &header.method;
    let limits = method
        .seconds
        .map(units::time)
        .into_iter()
        .chain(method.events.map(|events| format!("{events} events")));
    let mut run = limits.collect::<Vec<_>>().join(" or ");
    if method.settle_seconds > 0.0 {
        run += &format!(", after {} to settle", units::time(method.settle_seconds));
    }
    let input =
        method.preload.map(|events| format!("up to {events} events, loaded once and replayed"));
    let cpus = method.cpus.as_ref().map(|cpus| {
        let list = cpus.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
        format!("{} {list}", if method.pin { "one for each thread, from" } else { "confined to" })
    });
    let repeats = match method.search {
        Some(search) => format!(
            "as a search of up to {} needed, each a process of its own",
            units::time(search.budget_seconds)
        ),
        None => format!("{}, interleaved, each a process of its own", header.repeats),
    };
    vec![
        ("Repeats", repeats),
        ("Each run", run),
        ("Warm-up", format!("{} events, and more where the start was slow", method.warmup)),
        ("Input", input.unwrap_or_else(|| "read as in a run".to_owned())),
        ("CPUs", cpus.unwrap_or_else(|| "not pinned".to_owned())),
        ("Arguments", header.args.clone()),
        ("Version", format!("beamfence {}", header.version)),
    ]
}
