//! Lists of names with `*`, `?`, `!` and `@VARIATION`, as `select` and `products` take them.

use std::collections::HashMap;

use super::description::{Located, Variation};
use super::limits::MAX_MATCHING_STEPS;
use crate::error::{Error, Result, suggest};

/// A name that is chosen is kept, so it counts for more than a letter that is compared.
const STEPS_FOR_A_NAME: u64 = 200;

pub(crate) fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// Takes `@VARIATION` out of a path's name or a tag, where it may follow the label or the instance.
pub(crate) fn split_variation<'t>(
    text: &'t str,
    variations: &[Variation],
) -> (String, Option<&'t str>) {
    let Some((before, after)) = text.split_once('@') else { return (text.to_owned(), None) };
    let (variation, instance) = after.split_at(after.find(':').unwrap_or(after.len()));
    // No label holds an `@`, but an instance may: a source's can come from a file.
    let is_known = has_wildcard(variation) || variations.iter().any(|it| it.name.text == variation);
    if before.contains(':') && (before.starts_with("source:") || !is_known) {
        return (text.to_owned(), None);
    }
    (format!("{before}{instance}"), Some(variation))
}

pub(crate) fn unknown_variation(name: &str, variations: &[Variation]) -> Error {
    let hint = suggest(name, variations.iter().map(|it| it.name.text.as_str()));
    Error::config(format_args!("there is no variation `{name}`{hint}"))
}

/// One of the names that a list stands for.
pub(crate) struct Chosen<'a> {
    pub name: String,
    pub variation: Option<&'a str>,
    /// The entry that chose it.
    pub entry: &'a Located,
}

/// Expands lists, and counts the work: each of many patterns may be tried on each of many names.
#[derive(Default)]
pub(crate) struct Matcher {
    steps: u64,
}

impl Matcher {
    /// Goes through `list` from its start: an entry adds names, or with `!` takes some out again.
    /// `find` gives the names for an entry that has lost its `!` and its variation.
    pub fn choose<'a>(
        &mut self,
        list: &'a [Located],
        variations: &'a [Variation],
        find: &mut dyn FnMut(&mut Self, &str) -> Result<Vec<String>>,
    ) -> Result<Vec<Chosen<'a>>> {
        // Each with its rank and its entry.
        let mut chosen = HashMap::new();
        let mut rank = 0;
        for entry in list {
            let mut apply = || {
                let text = entry.text.strip_prefix('!').unwrap_or(&entry.text);
                let excludes = text.len() < entry.text.len();
                let (pattern, variation) = split_variation(text, variations);
                let versions = self.versions(variation, excludes, variations)?;
                let (names, before) = (find(self, &pattern)?, chosen.len());
                self.spend((names.len() * versions.len()) as u64 * STEPS_FOR_A_NAME)?;
                for &version in &versions {
                    for name in &names {
                        if excludes {
                            chosen.remove(&(name.clone(), version));
                        } else {
                            chosen.entry((name.clone(), version)).or_insert((rank, entry));
                            rank += 1;
                        }
                    }
                }
                // Whoever writes `["a", "!b"]` is likely to mean "a and not b", and must not get "a".
                crate::ensure!(
                    !excludes || chosen.len() < before || versions.is_empty(),
                    "`!{text}` takes nothing out: `!` leaves out some of the names before it, as \
                     in [\"*\", \"!{text}\"], and inverts no decision"
                );
                Ok(())
            };
            apply().map_err(|error| error.at(&entry.place))?;
        }
        if let Some(last) = list.last().filter(|_| chosen.is_empty()) {
            return Err(Error::config("the list leaves no name").at(&last.place));
        }
        let mut chosen = Vec::from_iter(chosen);
        chosen.sort_unstable_by_key(|(_, (rank, _))| *rank);
        let chosen = chosen.into_iter();
        Ok(chosen
            .map(|((name, variation), (_, entry))| Chosen { name, variation, entry })
            .collect())
    }

    /// Like [`choose`](Self::choose), among `names`, each of which is a `noun`. `is_name` finds one quickly.
    pub fn choose_among<'a, 'n>(
        &mut self,
        list: &'a [Located],
        noun: &str,
        (names, is_name): (impl Iterator<Item = &'n str> + Clone, impl Fn(&str) -> bool),
        variations: &'a [Variation],
    ) -> Result<Vec<Chosen<'a>>> {
        self.choose(list, variations, &mut |matcher, text| {
            let found =
                if is_name(text) { vec![text] } else { matcher.matching(text, names.clone())? };
            if found.is_empty() {
                let hint = suggest(text, names.clone());
                crate::ensure!(has_wildcard(text), "unknown {noun} `{text}`{hint}");
                crate::bail!("no {noun} matches `{text}`{hint}");
            }
            Ok(found.into_iter().map(String::from).collect())
        })
    }

    /// The variations that an entry is about. `None` is the nominal job.
    fn versions<'a>(
        &mut self,
        pattern: Option<&str>,
        excludes: bool,
        variations: &'a [Variation],
    ) -> Result<Vec<Option<&'a str>>> {
        let names = variations.iter().map(|it| it.name.text.as_str());
        let Some(pattern) = pattern else {
            return Ok([None].into_iter().chain(names.filter(|_| excludes).map(Some)).collect());
        };
        let found = self.matching(pattern, names)?;
        // So that a job still runs when its variations are switched off.
        if found.is_empty() && !(variations.is_empty() && has_wildcard(pattern)) {
            return Err(unknown_variation(pattern, variations));
        }
        Ok(found.into_iter().map(Some).collect())
    }

    /// The `names` that match, sorted. A name that exists as written is no pattern.
    pub fn matching<'n>(
        &mut self,
        pattern: &str,
        names: impl Iterator<Item = &'n str>,
    ) -> Result<Vec<&'n str>> {
        let mut found = Vec::new();
        for name in names {
            if name == pattern {
                return Ok(vec![name]);
            } else if self.matches(pattern, name)? {
                found.push(name);
            }
        }
        found.sort_unstable();
        Ok(found)
    }

    fn matches(&mut self, mut pattern: &str, mut name: &str) -> Result<bool> {
        // What follows the last `*`, and what was left of the name when that was last tried.
        let mut retry = None;
        loop {
            self.spend(1)?;
            let (mut wanted, mut given) = (pattern.chars(), name.chars());
            match (wanted.next(), given.next()) {
                (None, None) => return Ok(true),
                (Some('*'), _) => {
                    (pattern, retry) = (wanted.as_str(), Some((wanted.as_str(), name)))
                }
                (Some(a), Some(b)) if a == b || a == '?' => {
                    (pattern, name) = (wanted.as_str(), given.as_str());
                }
                _ => {
                    let Some((after_star, tried)) = retry else { return Ok(false) };
                    let mut rest = tried.chars();
                    if rest.next().is_none() {
                        return Ok(false);
                    }
                    (pattern, name) = (after_star, rest.as_str());
                    retry = Some((pattern, name));
                }
            }
        }
    }

    fn spend(&mut self, steps: u64) -> Result {
        self.steps = self.steps.saturating_add(steps);
        crate::ensure!(
            self.steps <= MAX_MATCHING_STEPS,
            "matching the wildcards takes more than {MAX_MATCHING_STEPS} steps; use fewer of them"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The definition of a match, which takes exponential time.
    fn matches(pattern: &[char], name: &[char]) -> bool {
        match pattern {
            [] => name.is_empty(),
            ['*', rest @ ..] => (0..=name.len()).any(|skipped| matches(rest, &name[skipped..])),
            [first, rest @ ..] => {
                name.first().is_some_and(|c| c == first || *first == '?')
                    && matches(rest, &name[1..])
            }
        }
    }

    fn words(letters: &[char], longest: usize) -> Vec<Vec<char>> {
        let mut words = vec![Vec::new()];
        let mut next = 0;
        while words[next].len() < longest {
            let longer: Vec<_> =
                letters.iter().map(|&c| [&words[next][..], &[c]].concat()).collect();
            words.extend(longer);
            next += 1;
        }
        words
    }

    #[test]
    fn every_short_pattern_matches_as_defined() {
        let names = words(&['a', 'µ'], 5);
        for pattern in words(&['a', 'µ', '*', '?'], 5) {
            for name in &names {
                let texts = [&pattern, name].map(String::from_iter);
                let found = Matcher::default().matches(&texts[0], &texts[1]).unwrap();
                assert_eq!(found, matches(&pattern, name), "{texts:?}");
            }
        }
    }

    #[test]
    fn matching_ends_at_its_limit() {
        let mut matcher = Matcher { steps: MAX_MATCHING_STEPS - 10_000 };
        let (pattern, name) = (format!("*{}b", "a".repeat(100)), "a".repeat(1000));
        let error = matcher.matches(&pattern, &name).unwrap_err();
        assert!(error.to_string().contains("use fewer"), "{error}");
    }
}
