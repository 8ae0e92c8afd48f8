//! The tables of `run --cut-flow`.

use super::terminal::table;
use crate::config::Description;
use crate::config::wildcards::{Matcher, has_wildcard, unknown_variation};
use crate::error::{Error, Result, suggest};
use crate::run::{CutCounts, Summary};
use crate::scan::units::{grouped, percent};

/// Refuses a pattern that would print nothing, before the job has spent its time.
pub(super) fn check(pattern: &str, description: &Description) -> Result {
    let names = || description.paths.iter().flatten().map(|path| path.name.text.as_str());
    // Which paths a variation clones is not known yet.
    let (nominal, variation) = pattern.split_once('@').unzip();
    let nominal = nominal.unwrap_or(pattern);
    let variations = description.variations.iter().map(|it| it.name.text.as_str());
    if let Some(name) = variation
        && Matcher::default().matching(name, variations)?.is_empty()
    {
        return Err(unknown_variation(name, &description.variations).context("--cut-flow"));
    }
    if !Matcher::default().matching(nominal, names())?.is_empty() {
        return Ok(());
    }
    let problem = if names().next().is_none() {
        "the configuration has no [paths]".to_owned()
    } else if has_wildcard(nominal) {
        format!("no path matches `{nominal}`")
    } else {
        format!("unknown path `{nominal}`{}", suggest(nominal, names()))
    };
    Err(Error::config(format_args!("--cut-flow: {problem}")))
}

pub(super) fn render(summary: &Summary, pattern: &str) -> String {
    let names = summary.paths.keys().map(String::as_str);
    match Matcher::default().matching(pattern, names) {
        Ok(names) if names.is_empty() => match pattern.split_once('@') {
            Some((nominal, _)) => {
                let note = format!("Cut flow: `{pattern}` is shared with the nominal job\n\n");
                note + &render(summary, nominal)
            }
            None => format!("Cut flow: no path matches `{pattern}`\n\n"),
        },
        Ok(names) => names.into_iter().map(|name| of_path(summary, name) + "\n").collect(),
        Err(error) => format!("Cut flow: {error}\n\n"),
    }
}

fn of_path(summary: &Summary, name: &str) -> String {
    let path = summary.paths[name];
    let events = path.passed + path.failed + path.errors;
    let row = |label: String, &CutCounts { passed, failed, errors, .. }: &CutCounts| {
        let share =
            |of: u64| if of == 0 { "-".to_owned() } else { percent(passed as f64 / of as f64) };
        let counts = [passed, failed, errors].map(|count| grouped(count as f64, 0));
        let shares = [passed + failed + errors, events].map(share);
        [label].into_iter().chain(counts).chain(shares).collect()
    };
    let all = row("  (all events)".to_owned(), &CutCounts { passed: events, ..Default::default() });
    let cuts = summary.cut_flows.get(name).into_iter().flatten();
    let cuts = cuts
        .map(|cut| row(format!("  {}{}", if cut.inverted { "!" } else { "" }, cut.module), cut));
    let header =
        [&format!("Path {name}"), "Passed", "Failed", "Errors", "Of those before", "Of all"];
    table(&header, [all].into_iter().chain(cuts))
}
