//! The change from one scan to another, point by point.

use serde_json::Value;

use super::analysis::{Analysis, NOISY, Note, Point};
use super::grid::distinct;
use super::record::Record;
use super::search::REPEATS;
use super::stats::{CONFIDENCE, Estimate};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Verdict {
    Faster,
    Slower,
    /// The interval includes no change.
    Same,
    /// One of the scans has a single repeat.
    Uncertain,
    /// It fails now, and did not before.
    Broken,
    /// It failed before, and has no rate from then.
    NoBaseline,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::Same => "within noise",
            Self::Uncertain => "too few repeats",
            Self::Broken => "fails now",
            Self::NoBaseline => "failed before",
        }
    }
}

/// A setting that both scans ran.
pub(crate) struct Pair<'a> {
    pub before: &'a Point<'a>,
    pub after: &'a Point<'a>,
    /// `after / before - 1`.
    pub change: Option<f64>,
    pub interval: Option<(f64, f64)>,
    pub verdict: Verdict,
}

impl Pair<'_> {
    /// Judged by the point's own interval, which does not widen with the number of points.
    fn is_noisy(&self) -> bool {
        let both = self.before.throughput.zip(self.after.throughput);
        let interval = both.and_then(|(before, after)| after.change_from(&before, CONFIDENCE));
        interval.is_some_and(|(low, high)| (high - low) / 2.0 > NOISY)
    }
}

pub(crate) struct Comparison<'a> {
    /// The baseline and the new scan, each with its name.
    pub sides: [(&'a str, &'a Analysis<'a>); 2],
    pub pairs: Vec<Pair<'a>>,
    /// Why the two may differ for reasons other than the program.
    pub warnings: Vec<String>,
}

impl<'a> Comparison<'a> {
    pub fn of(sides: [(&'a str, &'a Analysis<'a>); 2]) -> Result<Self> {
        let [(old_name, old), (new_name, new)] = sides;
        let partner = |before: &'a Point| {
            Some((before, new.points.iter().find(|after| after.setting == before.setting)?))
        };
        let mut common: Vec<_> = old.points.iter().filter_map(partner).collect();
        let any_search = old.record.is_search() || new.record.is_search();
        if any_search {
            // The points that a search only passed through have too few runs to be judged.
            let runs =
                |point: &Point| if point.failure.is_some() { REPEATS } else { point.rates.len() };
            let fewer = |pair: &(&Point, &Point)| runs(pair.0).min(runs(pair.1)).min(REPEATS);
            let sound = common.iter().filter(|pair| pair.0.failure.or(pair.1.failure).is_none());
            let most = sound.map(fewer).max().unwrap_or(0);
            common.retain(|pair| fewer(pair) >= most);
        }
        if common.is_empty() {
            return Err(Error::config(format!(
                "{old_name} and {new_name} have no point in common; \
                 scan both with the same --threads, --streams, --jobs and --vary"
            )));
        }
        // Bonferroni's correction: with 95% for each of twenty points, one would differ by chance.
        let confidence = 1.0 - (1.0 - CONFIDENCE) / common.len() as f64;
        let pairs: Vec<_> =
            common.iter().map(|&(before, after)| pair(before, after, confidence)).collect();
        let mut warnings = differences(old.record, new.record);
        for (name, side) in
            sides.iter().filter(|(_, side)| side.points.len() > pairs.len() && !any_search)
        {
            let alone = super::units::count(side.points.len() - pairs.len(), "point");
            warnings.push(format!("{name} has {alone} that the other scan lacks"));
        }
        for (name, _) in sides.iter().filter(|(_, side)| side.notes().contains(&Note::Starved)) {
            warnings
                .push(format!("{name} was measured on a starved host, so its rates are too low"));
        }
        Ok(Self { sides, pairs, warnings })
    }

    /// The change of the geometric mean over all points, and its interval. It shows a slowdown that
    /// is too small for any one point. Each pass through the grid is one sample, since the points
    /// of a pass share the machine's state.
    pub fn overall(&self) -> Option<(f64, Option<(f64, f64)>)> {
        let measured = self.pairs.iter().filter(|pair| pair.change.is_some());
        let points: Vec<[&Point; 2]> = measured.map(|pair| [pair.before, pair.after]).collect();
        let [before, after] = [0, 1].map(|side| {
            let passes = points.iter().map(|pair| pair[side].rates.len()).min()?;
            let mean = |pass: usize| {
                let logarithms: f64 = points.iter().map(|pair| pair[side].rates[pass].ln()).sum();
                (logarithms / points.len() as f64).exp()
            };
            Estimate::of(&(0..passes).map(mean).collect::<Vec<_>>())
        });
        let (before, after) = (before?, after?);
        Some((after.mean / before.mean - 1.0, after.change_from(&before, CONFIDENCE)))
    }

    pub fn has_search(&self) -> bool {
        self.sides.iter().any(|(_, side)| side.record.is_search())
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.pairs.iter().filter(|pair| pair.verdict == verdict).count()
    }

    /// The points that broke, or are slower beyond noise and by more than `tolerance`.
    pub fn regressions(&self, tolerance: f64) -> impl Iterator<Item = &Pair<'a>> {
        self.pairs.iter().filter(move |pair| match pair.verdict {
            Verdict::Slower => pair.change.is_some_and(|change| change < -tolerance),
            verdict => verdict == Verdict::Broken,
        })
    }

    /// The points that may be slower by more than `tolerance`, and are too noisy to tell. Any
    /// interval reaches below a small tolerance, so that alone would leave no scan good enough.
    pub fn undecided(&self, tolerance: f64) -> impl Iterator<Item = &Pair<'a>> {
        self.pairs.iter().filter(move |pair| {
            pair.interval.is_some_and(|(low, _)| low < -tolerance) && pair.is_noisy()
        })
    }
}

fn pair<'a>(before: &'a Point, after: &'a Point, confidence: f64) -> Pair<'a> {
    let both = before.throughput.zip(after.throughput);
    let interval = both.and_then(|(before, after)| after.change_from(&before, confidence));
    let verdict = match interval {
        _ if before.throughput.is_none() => Verdict::NoBaseline,
        _ if after.throughput.is_none() => Verdict::Broken,
        _ if after.failure.is_some() && before.failure.is_none() => Verdict::Broken,
        None => Verdict::Uncertain,
        Some((_, high)) if high < 0.0 => Verdict::Slower,
        Some((low, _)) if low > 0.0 => Verdict::Faster,
        Some(_) => Verdict::Same,
    };
    let change = both.map(|(before, after)| after.mean / before.mean - 1.0);
    Pair { before, after, change, interval, verdict }
}

fn differences(old: &Record, new: &Record) -> Vec<String> {
    let facts = [old, new].map(|record| {
        let mut facts = record.header.machine.facts();
        if let Some(first) = record.results.first() {
            // run-scan.py names the host in each result, and nowhere else.
            facts.push(("Host", first.details.hostname.clone()));
            facts.extend(
                first.details.summaries.first().map(|job| ("Back end", job.backend.clone())),
            );
        }
        facts
    });
    let mut warnings = Vec::new();
    let both_ours = old.header.format > 0 && new.header.format > 0;
    for name in distinct(facts.iter().flatten().map(|fact| fact.0)) {
        let [before, after] = facts.each_ref().map(|facts| {
            facts.iter().find(|fact| fact.0 == name).map_or("none", |fact| fact.1.as_str())
        });
        if before != after && (both_ours || name == "Host") {
            warnings.push(format!("the machines differ: {name} was {before}, and is {after}"));
        }
    }
    let measuring = |record: &Record| {
        let method = &record.header.method;
        (method.preload, method.pin, method.cpus.is_some())
    };
    if both_ours && measuring(old) != measuring(new) {
        warnings.push("the scans differ in --preload, --no-replay, --pin or --cpus".to_owned());
    }
    let keys = changed_keys("", &old.header.configuration, &new.header.configuration);
    if both_ours && !keys.is_empty() {
        let more = if keys.len() > 5 { ", …" } else { "" };
        let keys = keys[..keys.len().min(5)].join(", ");
        warnings.push(format!("the configurations differ in {keys}{more}"));
    }
    warnings
}

/// The dotted keys below `prefix` whose values differ.
fn changed_keys(prefix: &str, old: &Value, new: &Value) -> Vec<String> {
    let (Value::Object(before), Value::Object(after)) = (old, new) else {
        return Vec::from_iter((old != new).then(|| prefix.trim_end_matches('.').to_owned()));
    };
    let below = |key: &String| changed_keys(&format!("{prefix}{key}."), &old[key], &new[key]);
    distinct(before.keys().chain(after.keys())).into_iter().flat_map(below).collect()
}
