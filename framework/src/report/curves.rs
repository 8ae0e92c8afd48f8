//! Arranges the points of a grid, of however many axes, into curves over one of them.

use super::chart::{Style, XAxis};
use crate::markup::svg::colour;
use crate::scan::grid::{Setting, distinct};
use crate::scan::units::{count, variant};

const ONE_EACH: &str = "1 stream per thread";

/// What runs along the horizontal axis, and what a curve holds fixed.
#[derive(Clone, Copy)]
enum Along<'a> {
    ThreadsWithStreams,
    Streams,
    Threads,
    /// With one stream for each thread, or with the same streams for all.
    ThreadsOfSearch,
    Jobs,
    Key(&'a str),
}

pub(super) struct Layout<'a> {
    along: Along<'a>,
    settings: Vec<&'a Setting>,
    /// The names of the curves.
    pub curves: Vec<String>,
}

impl<'a> Layout<'a> {
    /// Takes threads or streams where they vary, and of those the way that needs the fewest curves.
    pub fn of(settings: Vec<&'a Setting>) -> Self {
        let keys = distinct(settings.iter().flat_map(|setting| setting.vary.keys()));
        let sizes = [Along::ThreadsWithStreams, Along::Streams, Along::Threads];
        let others = keys.into_iter().map(|key| Along::Key(key)).chain([Along::Jobs]);
        let curves = |along: Along| distinct(settings.iter().map(|setting| along.curve(setting)));
        let fewest = |ways: &mut dyn Iterator<Item = Along<'a>>| {
            let ways = ways.map(|along| (curves(along).len(), along));
            ways.filter(|way| way.0 < settings.len()).min_by_key(|way| way.0).map(|way| way.1)
        };
        let along = fewest(&mut sizes.into_iter()).or_else(|| fewest(&mut others.into_iter()));
        let along = along.unwrap_or(Along::ThreadsWithStreams);
        let curves = curves(along);
        Self { along, settings, curves }
    }

    /// The scaling over threads among the scattered points of a search: with a stream for each
    /// thread, with the streams and batch of each of `chosen`, and with those that have the most points.
    pub fn of_search(mut settings: Vec<&'a Setting>, chosen: &[&Setting]) -> Self {
        let along = Along::ThreadsOfSearch;
        let names: Vec<String> = settings.iter().map(|setting| along.curve(setting)).collect();
        let points = |name: &&String| names.iter().filter(|other| other == name).count();
        let others = names.iter().filter(|name| *name != ONE_EACH && points(name) > 2);
        let mut shown = vec![ONE_EACH.to_owned()];
        shown.extend(others.max_by_key(points).cloned());
        shown.extend(chosen.iter().map(|setting| along.curve(setting)));
        settings.retain(|setting| shown.contains(&along.curve(setting)));
        let curves = distinct(settings.iter().map(|setting| along.curve(setting)));
        Self { along, settings, curves }
    }

    pub fn is_on(&self, curve: &str, setting: &Setting) -> bool {
        self.curve_of(setting) == curve && self.settings.contains(&setting)
    }

    fn curve_of(&self, setting: &Setting) -> String {
        self.along.curve(setting)
    }

    /// A colour for each curve; or, where there are a few variants of several curves, a colour for
    /// each of those curves and a pattern for each variant.
    pub fn style(&self, curve: usize) -> Style {
        let own = self.settings.iter().find(|setting| self.curve_of(setting) == self.curves[curve]);
        let sizes = distinct(self.settings.iter().map(|setting| self.along.size(setting)));
        let variants = distinct(self.settings.iter().map(|setting| self.along.variant(setting)));
        let place = own.and_then(|own| {
            let size = sizes.iter().position(|size| *size == self.along.size(own))?;
            Some((size, variants.iter().position(|variant| *variant == self.along.variant(own))?))
        });
        let is_grid = !matches!(self.along, Along::ThreadsOfSearch);
        let (colour, pattern) = match place
            .filter(|_| is_grid && sizes.len() > 1 && variants.len() <= Style::PATTERNS)
        {
            Some((size, pattern)) => (colour(size, sizes.len()), pattern),
            None => (colour(curve, self.curves.len()), 0),
        };
        Style { colour, pattern, is_joined: true }
    }

    pub fn axis(&self) -> XAxis {
        let title = match self.along {
            Along::ThreadsWithStreams | Along::Threads | Along::ThreadsOfSearch => "threads",
            Along::Streams => "streams",
            Along::Jobs => "jobs",
            Along::Key(key) => key,
        };
        let labels = distinct(self.settings.iter().map(|setting| self.tick_of(setting)));
        XAxis::new(title, labels)
    }

    /// The label of the setting's place on the axis.
    pub fn tick_of(&self, setting: &Setting) -> String {
        match self.along {
            Along::ThreadsWithStreams | Along::Threads | Along::ThreadsOfSearch => {
                setting.threads.to_string()
            }
            Along::Streams => setting.streams.to_string(),
            Along::Jobs => setting.jobs.to_string(),
            Along::Key(key) => setting.vary.get(key).cloned().unwrap_or_default(),
        }
    }
}

impl Along<'_> {
    fn curve(self, setting: &Setting) -> String {
        [vec![self.size(setting)], self.variant(setting)].concat().join(", ")
    }

    fn size(self, setting: &Setting) -> String {
        let (threads, streams) =
            (count(setting.threads, "thread"), count(setting.streams, "stream"));
        match self {
            Self::ThreadsWithStreams if setting.streams.is_multiple_of(setting.threads) => {
                format!("{} per thread", count(setting.streams / setting.threads, "stream"))
            }
            Self::Streams => threads,
            Self::ThreadsOfSearch if setting.streams == setting.threads => ONE_EACH.to_owned(),
            Self::Threads | Self::ThreadsOfSearch => streams,
            _ => format!("{threads} × {streams}"),
        }
    }

    fn variant(self, setting: &Setting) -> Vec<String> {
        let mut rest = setting.clone();
        match self {
            Self::Jobs => rest.jobs = 1,
            Self::Key(key) => _ = rest.vary.remove(key),
            _ => {}
        }
        variant(&rest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scan::grid::{StreamCounts, span};

    fn curves(threads: &[usize], streams: &str, vary: &[&str]) -> Vec<String> {
        let axes: Vec<_> = vary.iter().map(|axis| axis.parse().unwrap()).collect();
        let streams = streams.parse::<StreamCounts>().unwrap().0;
        let grid = span(threads, &streams, &[1], &axes).unwrap();
        Layout::of(grid.iter().collect()).curves
    }

    #[test]
    fn the_longest_axis_runs_across() {
        assert_eq!(
            curves(&[1, 2, 4], "1x,2x", &[]),
            ["1 stream per thread", "2 streams per thread"]
        );
        assert_eq!(curves(&[1, 2], "1..4", &[]), ["1 thread", "2 threads"]);
        assert_eq!(curves(&[1, 2, 3], "4", &["k=a,b"]), ["4 streams, k=a", "4 streams, k=b"]);
        assert_eq!(curves(&[2], "4", &["k=a,b"]), ["2 threads × 4 streams"]);
    }
}
