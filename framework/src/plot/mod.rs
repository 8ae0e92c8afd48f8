//! Histograms on one page of HTML, which needs no other file, no network and no scripts.
//!
//! ```
//! use beamfence::plot::{Axis, Page};
//!
//! let mut page = Page::new("Jets");
//! let axes = [Axis::edges("pt [GeV]", vec![0.0, 50.0, 100.0])?];
//! // The underflow, two bins and the overflow.
//! page.add("data", "leading_pt", &axes, &[0.0, 120.0, 31.0, 4.0], None)?;
//! assert!(page.html().contains("leading_pt"));
//! # Ok::<(), beamfence::Error>(())
//! ```

mod axis;
mod cards;
mod frame;
mod map;
mod overlay;
mod projection;
mod ratio;
mod scale;

use indexmap::IndexMap;

pub use self::axis::Axis;
use self::projection::Projection;
use crate::error::Result;
use crate::markup::html::{self, escape};

/// Once a page has this many bytes, the remaining histograms are only counted.
const MOST_BYTES: usize = 8 << 20;

/// A page of plots. It keeps of each histogram only what it draws.
pub struct Page {
    title: String,
    warnings: Vec<String>,
    /// By name, in the order of their first coming.
    histograms: IndexMap<String, Vec<Projection>>,
}

impl Page {
    /// A page with no plots.
    pub fn new(title: &str) -> Self {
        Self { title: title.to_owned(), warnings: Vec::new(), histograms: IndexMap::new() }
    }

    /// Adds the histogram `name` of `source`, which is a file or a variation. Histograms of one
    /// name are drawn over the first of them.
    ///
    /// `values` has a number for each bin, with those for underflow and overflow, and the last axis
    /// changes quickest. They are counts, or with `variances` sums of weights.
    pub fn add(
        &mut self,
        source: &str,
        name: &str,
        axes: &[Axis],
        values: &[f64],
        variances: Option<&[f64]>,
    ) -> Result {
        let projection = Projection::new(source, axes, values, variances)?;
        self.histograms.entry(name.to_owned()).or_default().push(projection);
        Ok(())
    }

    /// Puts a sentence above the plots, such as that they lack some events.
    pub fn warn(&mut self, text: &str) {
        self.warnings.push(text.to_owned());
    }

    /// The whole document.
    pub fn html(&self) -> String {
        let mut sources = self.histograms.values().flatten().map(|it| &it.source);
        let first_source = sources.next();
        let names_sources = sources.any(|source| Some(source) != first_source);
        let (mut cards, mut histograms) = (String::new(), self.histograms.iter().enumerate());
        while cards.len() < MOST_BYTES
            && let Some((number, (name, projections))) = histograms.next()
        {
            cards += &cards::of_histogram(number, name, projections, names_sources);
        }
        let left_out = histograms.len();
        let too_many = histograms.next().map(|(_, (name, _))| {
            format!(
                "The page is full, and lacks {left_out} histograms from `{name}` on. Choose some \
                 with `beamfence plot --histogram PATTERN`."
            )
        });
        let warning = |text| format!("<p class=\"warning\">{}</p>\n", escape(text));
        let mut markup: String =
            self.warnings.iter().chain(&too_many).map(|it| warning(it)).collect();
        markup += &format!("<div class=\"columns plots\">\n{cards}</div>\n");
        let count = self.histograms.len();
        let subtitle = format!(
            "{count} histogram{}. Error bars are the square root of a bin's entries, or of its sum \
             of squared weights.",
            if count == 1 { "" } else { "s" }
        );
        html::page("plots", &self.title, &subtitle, &markup)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.histograms.keys().map(String::as_str)
    }

    pub(crate) fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.histograms.retain(|name, _| is_kept(name));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;

    #[test]
    fn any_finite_numbers_are_drawn_at_finite_places() {
        let sizes = [0.0, 5e-324, 1e-300, 1e-9, 0.3, 1.0, 1.0 + 1e-15, 7.0, 1e15, 1e250, 1.7e308];
        let mut rng = Rng::from_key(1);
        // Sums of weights stay below the largest of them.
        let mut numbers = |count: usize, kinds: u64| {
            let mut number =
                || sizes[rng.below(kinds) as usize] * if rng.below(5) == 0 { -1.0 } else { 1.0 };
            Vec::from_iter((0..count).map(|_| number()))
        };
        for round in 0..600 {
            let mut axis = || {
                let mut edges = numbers(2 + round % 3, 11);
                edges.sort_by(f64::total_cmp);
                Axis::edges("x", edges).unwrap()
            };
            let axes = Vec::from_iter((0..1 + round % 2).map(|_| axis()));
            let (bins, mut page) = (axes.iter().map(Axis::extent).product(), Page::new(""));
            for source in ["a", "b"] {
                page.add(source, "h", &axes, &numbers(bins, 10), Some(&numbers(bins, 10))).unwrap();
            }
            let html = page.html();
            let drawn = &html[html.find("<svg").unwrap()..];
            assert!(!drawn.contains("NaN") && !drawn.contains("inf"), "{drawn}");
        }
    }

    #[test]
    fn a_full_page_says_what_it_lacks() {
        let axes = [Axis::edges(&"x".repeat(1 << 20), vec![0.0, 1.0]).unwrap()];
        let mut page = Page::new("");
        (0..12).for_each(|at| page.add("", &format!("h{at}"), &axes, &[1.0; 3], None).unwrap());
        let html = page.html();
        assert_eq!(html.matches("<section>").count(), 8);
        assert!(html.contains("lacks 4 histograms from `h8` on"));
    }
}
