//! From repeats to points: their means, how far to trust them, and which to recommend.

use serde::Serialize;

use super::diagnosis::{Diagnosis, Evidence};
use super::grid::Setting;
use super::measure::FEW_EVENTS;
use super::record::{Failure, Measurement, Record};
use super::search::REPEATS;
use super::starvation::Starvation;
use super::stats::{CONFIDENCE, Estimate, median_by};
use super::units;

/// A setting this close to the best counts as equally good.
pub(crate) const TOLERANCE: f64 = 0.02;
/// An interval wider than this, either way, makes a point noisy.
pub(super) const NOISY: f64 = 0.05;
/// The best of a search's many single runs can be this far above its true rate.
const LUCK: f64 = 0.15;
const SHORT_SECONDS: f64 = 0.05;

/// A reason not to take a point at face value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Note {
    Starved,
    Failed,
    Skipped,
    Noisy,
    Single,
    Short,
    Rising,
    Oversubscribed,
    Staggered,
    Late,
}

impl Note {
    /// Its name, and what that means.
    pub fn words(self, in_search: bool) -> (&'static str, &'static str) {
        match self {
            Self::Noisy if in_search => {
                ("noisy", "the interval is wider than ±5%; raise --budget, or free the machine")
            }
            Self::Short if in_search => {
                ("short", "too few events or too little time for a steady rate; raise --budget")
            }
            Self::Starved => ("starved", "a repeat's threads were kept waiting for a CPU"),
            Self::Failed => ("failed", "a repeat ended with an error, and is not in the mean"),
            Self::Skipped => ("skipped", "some events failed, and only the others are counted"),
            Self::Noisy => (
                "noisy",
                "the interval is wider than ±5%; raise --repeat or --duration, or free the machine",
            ),
            Self::Single => ("single", "one repeat gives no interval; raise --repeat"),
            Self::Short => (
                "short",
                "too few events or too little time for a steady rate; raise --duration or --events",
            ),
            Self::Rising => {
                ("rising", "the rate was still rising when the run ended; raise --warmup")
            }
            Self::Late => ("late", "the p99 latency is above process.max_latency"),
            Self::Oversubscribed => ("oversubscribed", "there are more threads than cores"),
            Self::Staggered => (
                "staggered",
                "the jobs ran together for under 90% of the time, so their sum is too high; raise --duration",
            ),
        }
    }
}

/// A setting that was run at least once.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Point<'a> {
    #[serde(flatten)]
    pub setting: &'a Setting,
    /// `None` if every repeat failed.
    pub throughput: Option<Estimate>,
    pub notes: Vec<Note>,
    pub diagnosis: Option<Diagnosis>,
    /// Of each repeat, in order.
    #[serde(skip)]
    pub rates: Vec<f64>,
    /// The repeat with the median rate. The point's other figures are this one's.
    #[serde(skip)]
    pub typical: Option<&'a Measurement>,
    #[serde(skip)]
    pub failure: Option<&'a Failure>,
}

impl Point<'_> {
    pub fn rate(&self) -> f64 {
        self.throughput.map_or(0.0, |estimate| estimate.mean)
    }
}

pub(crate) struct Analysis<'a> {
    pub record: &'a Record,
    pub points: Vec<Point<'a>>,
    /// The job with no flags, which a search measures too. It is never recommended.
    pub no_flags: Option<Point<'a>>,
}

impl<'a> Analysis<'a> {
    pub fn of(record: &'a Record) -> Self {
        let mut settings = record.settings();
        if record.is_search() {
            settings.sort_by_key(|setting| (setting.batch(), setting.threads, setting.streams));
        }
        let points = settings.into_iter().map(|setting| {
            let repeats = record.results.iter().filter(|run| run.setting == *setting).collect();
            let failure = record.failures.iter().find(|failure| failure.setting == *setting);
            point(record, setting, repeats, failure)
        });
        let mut points: Vec<Point> =
            points.filter(|point| point.typical.is_some() || point.failure.is_some()).collect();
        for index in 0..points.len() {
            points[index].diagnosis = diagnose(record, &points[index], &points);
        }
        let no_flags = median_by(record.no_flags.iter(), |run| run.throughput)
            .map(|typical| point(record, &typical.setting, record.no_flags.iter().collect(), None));
        Self { record, points, no_flags }
    }

    /// The points that may be recommended: those that never failed, if there are any, and likewise
    /// those that keep the bound on latency.
    fn candidates(&self) -> impl Iterator<Item = &Point<'a>> {
        let any_sound = self.points.iter().any(|point| point.failure.is_none());
        let measured = self.points.iter().filter(|point| point.throughput.is_some());
        let sound = measured.filter(move |point| point.failure.is_none() || !any_sound);
        let is_late = |point: &Point| point.notes.contains(&Note::Late);
        let all_late = sound.clone().all(is_late);
        let sound = sound.filter(move |point| all_late || !is_late(point));
        // Of a search's points, one with few runs counts only if luck cannot explain its lead.
        let rivals = sound.clone().filter(|_| self.record.is_search());
        sound.filter(move |point| {
            !rivals.clone().any(|rival| {
                rival.rates.len().min(REPEATS) > point.rates.len()
                    && rival.rate() * (1.0 + LUCK) > point.rate()
            })
        })
    }

    pub fn best(&self) -> Option<&Point<'a>> {
        self.candidates().max_by(|a, b| a.rate().total_cmp(&b.rate()))
    }

    /// The cheapest setting within [`TOLERANCE`] of the best; of equally cheap ones, the fastest.
    pub fn recommended(&self) -> Option<&Point<'a>> {
        let least = self.best()?.rate() * (1.0 - TOLERANCE);
        let good = self.candidates().filter(|point| point.rate() >= least);
        good.min_by(|a, b| {
            a.setting.cost().cmp(&b.setting.cost()).then(b.rate().total_cmp(&a.rate()))
        })
    }

    /// Why the recommended setting is that.
    pub fn reason(&self) -> Option<String> {
        let (best, recommended) = (self.best()?, self.recommended()?);
        let mut text = if self.points.len() == 1 {
            "It is the only setting in this scan.".to_owned()
        } else if std::ptr::eq(best, recommended) && self.record.is_search() {
            "It is the fastest of the settings that were repeated, and no cheaper one comes within 2% of it."
                .to_owned()
        } else if std::ptr::eq(best, recommended) {
            "It is the fastest, and no cheaper setting comes within 2% of it.".to_owned()
        } else {
            format!(
                "It is the cheapest setting within 2% of the best: {} below {} at {} events/s.",
                units::percent(1.0 - recommended.rate() / best.rate()),
                units::setting(best.setting),
                units::number(best.rate())
            )
        };
        if recommended.notes.contains(&Note::Late) {
            text += " No setting keeps `process.max_latency`.";
        } else if self.notes().contains(&Note::Late) {
            text += " Settings that do not keep `process.max_latency` are left out.";
        }
        let doubtful = |note: &Note| matches!(note, Note::Noisy | Note::Short | Note::Rising);
        if self.points.len() > 1 && best.notes.iter().chain(&recommended.notes).any(doubtful) {
            text += " The measurements are less precise than that margin; see the notes.";
        }
        Some(text)
    }

    /// Whether the job with no flags falls short of the best point by no more than the tolerance,
    /// or than the noise if that is small.
    pub fn needs_no_flags(&self) -> Option<bool> {
        let (own, best) = (self.no_flags.as_ref()?.throughput?, self.best()?.throughput?);
        let change = own.mean / best.mean - 1.0;
        let is_noise = own.change_from(&best, CONFIDENCE).is_some_and(|(_, high)| high >= 0.0);
        Some(change >= -TOLERANCE || (is_noise && change >= -NOISY))
    }

    /// What to know before any figure, if the host kept some runs waiting for a CPU.
    pub fn starvation(&self) -> Option<String> {
        let Record { results, header, .. } = self.record;
        let starved =
            |run: &'a Measurement| Some((Starvation::of(run, header.machine.cores)?, run));
        let runs: Vec<_> = results.iter().filter_map(starved).collect();
        let (worst, run) = runs.iter().min_by(|a, b| a.0.share().total_cmp(&b.0.share()))?;
        Some(format!(
            "In {} of {}, other processes or a CPU quota kept the threads waiting. At worst, at {}, {}. \
             Those rates are too low, and the recommendation and the diagnosis may be wrong. Free the \
             machine, or choose idle CPUs with --cpus, and scan again with --force.",
            runs.len(),
            units::count(results.len(), "run"),
            units::setting(&run.setting),
            worst.describe()
        ))
    }

    /// The notes that occur, in the order of their first appearance.
    pub fn notes(&self) -> Vec<Note> {
        super::grid::distinct(self.points.iter().flat_map(|point| point.notes.iter().copied()))
    }
}

fn point<'a>(
    record: &Record,
    setting: &'a Setting,
    repeats: Vec<&'a Measurement>,
    failure: Option<&'a Failure>,
) -> Point<'a> {
    let rates: Vec<f64> = repeats.iter().map(|run| run.throughput).collect();
    let throughput = Estimate::of(&rates);
    let any = |test: &dyn Fn(&Measurement) -> bool| repeats.iter().any(|run| test(run));
    let short = |run: &Measurement| {
        let details = &run.details;
        let few = details.events < FEW_EVENTS.max((2 * setting.streams * setting.jobs) as u64);
        details.unsteady
            || few
            || (details.seconds < SHORT_SECONDS && !details.summaries.is_empty())
    };
    let margin = throughput.and_then(|estimate| estimate.relative_margin());
    let cores = record.header.machine.cores;
    let late = repeats.iter().filter(|run| run.is_late(&record.header.method)).count();
    let notes = [
        (Note::Starved, any(&|run| Starvation::of(run, cores).is_some())),
        (Note::Failed, failure.is_some()),
        (Note::Skipped, any(&|run| run.sum(|job| job.events.failed) > 0)),
        (Note::Noisy, margin.is_some_and(|margin| margin > NOISY)),
        (Note::Single, repeats.len() == 1 && !record.is_search()),
        (Note::Short, any(&short)),
        (Note::Rising, any(&|run| run.details.rising)),
        (Note::Oversubscribed, cores > 0 && setting.threads * setting.jobs > cores),
        (Note::Staggered, any(&|run| run.details.overlap.is_some_and(|overlap| overlap < 0.9))),
        (Note::Late, 2 * late > repeats.len()),
    ];
    Point {
        setting,
        throughput,
        notes: notes.into_iter().filter_map(|(note, applies)| applies.then_some(note)).collect(),
        diagnosis: None,
        rates,
        typical: median_by(repeats.into_iter(), |run| run.throughput),
        failure,
    }
}

fn diagnose(record: &Record, point: &Point, points: &[Point]) -> Option<Diagnosis> {
    let (setting, typical) = (point.setting, point.typical?);
    let wider = points.iter().filter(|other| {
        other.setting.same_variant(setting)
            && other.setting.threads >= setting.threads
            && 2 * other.setting.streams >= 3 * setting.streams
    });
    let wider = wider.filter_map(|other| other.throughput).map(|estimate| estimate.mean);
    let mut with_more_threads = points.iter().filter(|other| {
        other.setting.same_variant(setting) && other.setting.threads > setting.threads
    });
    let mut with_larger_batch = points.iter().filter(|other| {
        other.setting.alone() == setting.alone()
            && other.setting.batch() > setting.batch()
            && other.setting.streams > setting.streams
    });
    let in_vain = |others: &mut dyn Iterator<Item = &Point>| {
        let rates = others.filter_map(|other| Some(other.throughput?.mean));
        rates.reduce(f64::max).is_some_and(|rate| point.rate() >= rate * (1.0 - TOLERANCE))
    };
    let evidence = Evidence {
        setting,
        rate: typical.throughput,
        summary: typical.details.summaries.first()?,
        device_timing: record.device_timing(setting),
        cores: record.header.machine.cores,
        cores_busy: typical.cores_busy(),
        starvation: Starvation::of(typical, record.header.machine.cores),
        gain_from_streams: wider.reduce(f64::max).map(|rate| rate / point.rate()),
        more_threads_in_vain: in_vain(&mut with_more_threads),
        larger_batch_in_vain: in_vain(&mut with_larger_batch),
    };
    evidence.diagnose()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scan::search::Search;

    const SEARCH: Search = Search { budget_seconds: 90.0, cores: 4, batches: true };

    fn record(points: &[(usize, usize, [f64; 2])]) -> Record {
        let repeats = points.iter().flat_map(|&(threads, streams, rates)| {
            rates.map(|rate| json!({"threads": threads, "streams": streams, "throughput": rate, "events": 1000}))
        });
        serde_json::from_value(json!({"results": repeats.collect::<Vec<_>>()})).unwrap()
    }

    fn recommended(record: &Record) -> (usize, usize) {
        let setting = Analysis::of(record).recommended().unwrap().setting;
        (setting.threads, setting.streams)
    }

    #[test]
    fn the_cheapest_sound_setting_within_two_percent_is_recommended() {
        let points = [(1, 4, 97.9), (2, 8, 99.5), (2, 4, 98.1), (4, 2, 99.0), (8, 8, 100.0)];
        let mut record =
            record(&points.map(|(threads, streams, rate)| (threads, streams, [rate; 2])));
        assert_eq!(recommended(&record), (2, 4));
        let setting = record.results[4].setting.clone();
        record.failures.push(Failure { setting, repeat: 3, error: "killed".into() });
        assert_eq!(recommended(&record), (2, 8));
    }

    #[test]
    fn a_search_does_not_recommend_a_lucky_single_run() {
        for (single, expected) in [(110.0, (2, 2)), (150.0, (4, 4))] {
            let mut record = record(&[(2, 2, [100.0; 2]), (4, 4, [single; 2])]);
            record.results.pop();
            assert_eq!(recommended(&record), (4, 4));
            record.header.method.search = Some(SEARCH);
            assert_eq!(recommended(&record), expected);
        }
    }

    #[test]
    fn no_flags_are_needed_unless_the_job_is_clearly_slower_without() {
        for (rates, is_as_good) in [
            ([120.0, 120.0], true),
            ([98.5, 98.5], true),
            ([92.0, 100.0], true),
            ([96.0, 96.0], false),
            ([60.0, 100.0], false),
        ] {
            let no_flags = record(&[(2, 8, rates)]).results;
            let record = Record { no_flags, ..record(&[(2, 2, [100.0; 2])]) };
            assert_eq!(Analysis::of(&record).needs_no_flags(), Some(is_as_good), "{rates:?}");
        }
    }

    #[test]
    fn threads_are_not_advised_where_more_were_no_faster() {
        for (label, rate, in_vain) in [
            ("work", 90.0, true),
            ("work", 190.0, false),
            ("source", 101.0, true),
            ("source", 190.0, false),
        ] {
            let mut record = record(&[(1, 1, [100.0; 2]), (2, 2, [rate; 2])]);
            record.header.machine.cores = 8;
            let mut summary = crate::Summary::default();
            summary.events.completed = 100;
            summary.modules.entry(label.into()).or_default().cpu_seconds = 1.0;
            for run in &mut record.results {
                (run.details.summaries, run.details.cpueff) = (vec![summary.clone()], 100.0);
            }
            let advice = Analysis::of(&record).points[0].diagnosis.clone().unwrap().advice;
            assert_eq!(advice.contains("were no faster"), in_vain, "{advice}");
            assert_eq!(advice.to_lowercase().contains("add threads"), !in_vain, "{advice}");
        }
    }

    #[test]
    fn module_times_that_are_estimated_too_high_do_not_blame_the_machine() {
        let mut record = record(&[(1, 1, [150.0; 2])]);
        let mut summary = crate::Summary::default();
        summary.events.completed = 100;
        summary.modules.entry("work".into()).or_default().cpu_seconds = 1.0;
        for run in &mut record.results {
            (run.details.summaries, run.details.cpueff) = (vec![summary.clone()], 100.0);
        }
        let finding = Analysis::of(&record).points[0].diagnosis.clone().unwrap().finding;
        assert!(finding.contains("100% busy") && !finding.contains("got only"), "{finding}");
    }

    #[test]
    fn only_threads_that_others_keep_waiting_are_starved() {
        for (threads, cores_busy, cpu_wait, is_starved) in [
            (4, 2.0, Some(1.0), true),
            (1, 0.5, Some(1.0), true),
            // They sleep; they wait for each other; they are woken late; the kernel does not say.
            (4, 1.0, Some(0.01), false),
            (16, 3.9, Some(3.0), false),
            (4, 0.05, Some(1.0), false),
            (4, 2.0, None, false),
        ] {
            let mut record = record(&[(threads, threads, [100.0; 2])]);
            record.header.machine.cores = 4;
            let details = &mut record.results[1].details;
            (details.cpueff, details.cpu_wait) = (100.0 * cores_busy / threads as f64, cpu_wait);
            let analysis = Analysis::of(&record);
            assert_eq!(analysis.notes().contains(&Note::Starved), is_starved, "{cores_busy}");
            assert_eq!(analysis.starvation().is_some_and(|it| it.contains("1 of 2")), is_starved);
        }
    }

    #[test]
    fn a_wide_interval_gets_a_note() {
        let record = record(&[(1, 1, [100.0, 100.1]), (2, 2, [100.0, 110.0])]);
        let analysis = Analysis::of(&record);
        assert_eq!(
            [&analysis.points[0].notes[..], &analysis.points[1].notes],
            [&[][..], &[Note::Noisy]]
        );
        assert!(analysis.reason().unwrap().contains("less precise"));
    }
}
