//! The axes of a scan as users type them, and the settings that they span.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

pub(crate) const BATCH: &str = "device.batch";
/// A grid beyond this takes days, and is more likely a slip of the hand.
const MOST_POINTS: usize = 10_000;
const LARGEST_COUNT: usize = 1 << 16;

/// One point of the grid.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Setting {
    pub threads: usize,
    pub streams: usize,
    /// Processes that run at once, each with all of these threads and streams.
    #[serde(default = "one")]
    pub jobs: usize,
    /// Configuration keys, and their values as typed.
    #[serde(default)]
    pub vary: BTreeMap<String, String>,
}

fn one() -> usize {
    1
}

impl Setting {
    /// Orders settings by what they take from the machine: cores first, then memory.
    pub fn cost(&self) -> (usize, usize, usize) {
        (self.jobs * self.threads, self.jobs * self.streams, self.jobs)
    }

    /// Whether the two differ in nothing but threads and streams.
    pub fn same_variant(&self, other: &Self) -> bool {
        self.jobs == other.jobs && self.vary == other.vary
    }

    /// The variant with one event at a time, which leaves nothing to batch.
    pub fn alone(&self) -> Self {
        let mut vary = self.vary.clone();
        vary.remove(BATCH);
        Self { threads: 1, streams: 1, jobs: 1, vary }
    }

    /// The value of a key that the scan varies. A search names the batch only where it is above 1.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.vary.get(key).map(String::as_str).or((key == BATCH).then_some("1"))
    }

    /// The batch, where the scan varies it, and else 1.
    pub fn batch(&self) -> usize {
        self.value(BATCH).and_then(|batch| batch.parse().ok()).unwrap_or(1)
    }

    /// `KEY=VALUE` for each varied key.
    pub fn assignments(&self) -> impl Iterator<Item = String> {
        self.vary.iter().map(|(key, value)| format!("{key}={value}"))
    }
}

/// Whole numbers, such as `1,2,4` or `1..8`. A range includes both ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Numbers<const LEAST: usize>(pub Vec<usize>);

/// Threads or jobs.
pub(crate) type Counts = Numbers<1>;

impl<const LEAST: usize> FromStr for Numbers<LEAST> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ranges = items(text)?.map(|item| range(item, LEAST));
        let ranges = ranges.collect::<Result<Vec<_>, _>>()?;
        Ok(Self(distinct(ranges.into_iter().flatten())))
    }
}

/// One entry of `--streams`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Streams {
    Fixed(usize),
    /// `2x`: so many for each thread.
    PerThread(usize),
}

/// `--streams`, such as `1..8` or `1x,2x`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StreamCounts(pub Vec<Streams>);

impl FromStr for StreamCounts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut all = Vec::new();
        for item in items(text)? {
            if item.ends_with(['x', 'X']) {
                all.extend(range(&item.replace(['x', 'X'], ""), 1)?.map(Streams::PerThread));
            } else {
                all.extend(range(item, 1)?.map(Streams::Fixed));
            }
        }
        Ok(Self(distinct(all)))
    }
}

fn items(text: &str) -> Result<impl Iterator<Item = &str>, String> {
    let mut items = text.split(',').map(str::trim).filter(|item| !item.is_empty()).peekable();
    items.peek().ok_or("the list is empty; write it as 1,2,4 or 1..8")?;
    Ok(items)
}

fn range(item: &str, least: usize) -> Result<std::ops::RangeInclusive<usize>, String> {
    let ends = ["..=", "..", "-"].iter().find_map(|dots| item.split_once(dots));
    let (first, last) = ends.unwrap_or((item, item));
    match (first.trim().parse::<usize>(), last.trim().parse::<usize>()) {
        (Ok(first), Ok(last)) if first > last => {
            Err(format!("`{item}` runs backwards; write {last}..{first}"))
        }
        (Ok(first), Ok(last)) if first >= least && last <= LARGEST_COUNT => Ok(first..=last),
        (Ok(_), Ok(_)) => Err(format!("`{item}` is not between {least} and {LARGEST_COUNT}")),
        _ => Err(format!("`{item}` is neither a whole number nor a range such as 1..8")),
    }
}

/// The items in the order of their first appearance.
pub(crate) fn distinct<T: Clone + Eq + std::hash::Hash>(
    items: impl IntoIterator<Item = T>,
) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

/// `--vary KEY=A,B`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub key: String,
    pub values: Vec<String>,
}

impl FromStr for Axis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shape = "write it as KEY=A,B, such as device.batch=1,8";
        let (key, list) = text.split_once('=').ok_or(shape)?;
        let key = key.trim();
        if let Some(name @ ("threads" | "streams")) = key.strip_prefix("process.") {
            return Err(format!("`{key}` is an axis of every scan; use --{name} {list}"));
        }
        let mut values = Vec::new();
        for value in split_values(list)? {
            // Only `..` makes a range here: `2024-10` may well be a word.
            let numeric = value.chars().all(|c| c.is_ascii_digit() || ".=".contains(c));
            if numeric && value.contains("..") {
                values.extend(range(value, 0)?.map(|number| number.to_string()));
            } else {
                values.push(value.to_owned());
            }
        }
        if key.is_empty() || values.is_empty() {
            return Err(shape.to_owned());
        }
        Ok(Self { key: key.to_owned(), values: distinct(values) })
    }
}

/// Splits at the commas that are outside TOML strings, arrays and tables.
fn split_values(list: &str) -> Result<Vec<&str>, String> {
    let (mut values, mut start) = (Vec::new(), 0);
    let (mut depth, mut quote, mut escaped) = (0_usize, None, false);
    for (at, c) in list.char_indices() {
        match (quote, c) {
            _ if escaped => escaped = false,
            (Some('"'), '\\') => escaped = true,
            (Some(open), _) if c == open => quote = None,
            (Some(_), _) => {}
            // A quote inside a bare word is one of its letters.
            (None, '"' | '\'') if depth > 0 || list[start..at].trim().is_empty() => quote = Some(c),
            (None, '[' | '{') => depth += 1,
            (None, ']' | '}') => depth = depth.saturating_sub(1),
            (None, ',') if depth == 0 => {
                values.push(list[start..at].trim());
                start = at + 1;
            }
            (None, _) => {}
        }
    }
    if quote.is_some() || depth > 0 {
        return Err(format!("a quote or a bracket in `{}` is not closed", &list[start..]));
    }
    values.push(list[start..].trim());
    values.retain(|value| !value.is_empty());
    Ok(values)
}

/// At most eight thread counts from 1 to `cores`, about evenly spaced on a logarithmic scale.
pub(crate) fn default_threads(cores: usize) -> Vec<usize> {
    let below = |count: &usize| *count < cores;
    let powers = (0..16).map(|power| 1_usize << power);
    let mut counts: Vec<usize> = powers.clone().filter(below).chain([cores]).collect();
    while counts.len() > 8 {
        counts.remove(1);
    }
    let halfway: Vec<usize> = powers.map(|power| 3 * power).filter(below).collect();
    let room = 8 - counts.len();
    counts.extend(halfway.iter().rev().take(room));
    counts.sort_unstable();
    counts
}

/// Every combination of the axes.
pub(crate) fn span(
    threads: &[usize],
    streams: &[Streams],
    jobs: &[usize],
    axes: &[Axis],
) -> Result<Vec<Setting>> {
    let lengths = axes.iter().map(|axis| axis.values.len());
    let lengths = lengths.chain([threads.len(), streams.len(), jobs.len()]);
    let points = lengths.fold(1, usize::saturating_mul);
    if points > MOST_POINTS {
        let problem = format!("the grid has {points} points, and a scan takes {MOST_POINTS}");
        return Err(Error::config(format!("{problem} at most; list fewer values, as in 1,2,4,8")));
    }
    let mut variants = vec![BTreeMap::new()];
    for Axis { key, values } in axes {
        if variants[0].contains_key(key) {
            return Err(Error::config(format!("--vary names `{key}` twice; give it one list")));
        }
        let extend = |variant: BTreeMap<String, String>| {
            let with = move |value| variant.clone().into_iter().chain([(key.clone(), value)]);
            values.iter().cloned().map(with).map(BTreeMap::from_iter)
        };
        variants = variants.into_iter().flat_map(extend).collect();
    }
    let mut pairs: Vec<(usize, usize)> = Vec::new();
    for &threads in threads {
        pairs.extend(streams.iter().map(|streams| match *streams {
            Streams::Fixed(count) => (threads, count),
            Streams::PerThread(factor) => (threads, threads * factor),
        }));
    }
    pairs.sort_unstable();
    pairs.dedup();
    let mut grid = Vec::new();
    for vary in &variants {
        for &jobs in jobs {
            let setting =
                |&(threads, streams)| Setting { threads, streams, jobs, vary: vary.clone() };
            grid.extend(pairs.iter().map(setting));
        }
    }
    Ok(grid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_ranges_include_both_ends() {
        assert_eq!("1, 2,4..6,2,".parse::<Counts>().unwrap().0, [1, 2, 4, 5, 6]);
        assert_eq!("0-2,8..=9".parse::<Numbers<0>>().unwrap().0, [0, 1, 2, 8, 9]);
        for (text, cause) in [
            ("0", "between 1"),
            ("1..99999999999", "between 1"),
            ("8..1", "backwards"),
            ("1.5", "whole number"),
            ("-1", "whole number"),
            (" ,", "empty"),
        ] {
            assert!(text.parse::<Counts>().unwrap_err().contains(cause), "{text}");
        }
    }

    #[test]
    fn streams_follow_threads_and_equal_points_merge() {
        let streams = "2,1x..2x".parse::<StreamCounts>().unwrap().0;
        let grid = span(&[2, 1], &streams, &[1], &[]).unwrap();
        let pairs: Vec<_> = grid.iter().map(|point| (point.threads, point.streams)).collect();
        assert_eq!(pairs, [(1, 1), (1, 2), (2, 2), (2, 4)]);
    }

    #[test]
    fn an_axis_splits_only_at_its_own_commas() {
        let axis: Axis = r#"k=["a,b", "c"], "x\",y",it's,1..3,1.5,../a,2024-10"#.parse().unwrap();
        let expected =
            [r#"["a,b", "c"]"#, r#""x\",y""#, "it's", "1", "2", "3", "1.5", "../a", "2024-10"];
        assert_eq!(axis.values, expected);
        for bad in ["k", "k=", "=1", "k=[1,2", "k='a", "process.threads=1,2"] {
            assert!(bad.parse::<Axis>().is_err(), "{bad}");
        }
    }

    #[test]
    fn the_default_grid_reaches_every_core_in_few_points() {
        assert_eq!(default_threads(1), [1]);
        assert_eq!(default_threads(6), [1, 2, 3, 4, 6]);
        assert_eq!(default_threads(16), [1, 2, 3, 4, 6, 8, 12, 16]);
        assert_eq!(default_threads(384), [1, 8, 16, 32, 64, 128, 256, 384]);
    }
}
