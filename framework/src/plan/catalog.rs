//! The plan's answers to a module that asks for products by wildcard.

use std::collections::HashSet;

use super::PlannedModule;
use super::build::{DECISIONS, Surroundings};
use super::names::varied_tag;
use crate::config::wildcards::{Chosen, Matcher, has_wildcard, split_variation};
use crate::config::{Located, PathSpec};
use crate::error::{Error, Place, Result, suggest};
use crate::module::{Catalog, Environment, InputNames, Role};
use crate::product::Tag;

/// The products that a pattern can match.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sought {
    Tables,
    Tallies,
    Both,
}

impl Sought {
    fn names_in(self, module: &PlannedModule) -> impl Iterator<Item = &str> {
        let products = module.declared.products.iter().filter(move |(name, kind)| match self {
            Self::Tables => kind.columns().is_some(),
            Self::Tallies => module.common.book(name).is_some(),
            Self::Both => kind.columns().is_some() || module.common.book(name).is_some(),
        });
        products.map(|(name, _)| name.as_str())
    }
}

impl Catalog for Surroundings<'_> {
    fn place_in_job(&self, tag: &Tag) -> Option<&Place> {
        Some(self.place(tag.as_str()))
    }

    fn tables_matching(&self, list: &[Tag]) -> Result<Vec<Tag>> {
        if let Some(tags) = self.matched.borrow().get(list) {
            return Ok(tags.clone());
        }
        let tags = self.expand(list, Sought::Tables)?;
        self.matched.borrow_mut().insert(list.to_vec(), tags.clone());
        Ok(tags)
    }

    fn tallies_matching(&self, list: &[Tag]) -> Result<Option<Vec<Tag>>> {
        // A wrong entry means no tally here, and gets its error when it is expanded or consumed.
        let mut adding = list.iter().filter(|entry| !entry.as_str().starts_with('!'));
        let tally = adding.clone().find(|entry| self.means_tallies(entry).unwrap_or(false));
        let Some(tally) = tally else { return Ok(None) };
        // Whoever writes `["*", "weights"]` wants the events too, and must not lose them unawares.
        if let Some(pattern) = adding.find(|entry| self.is_pattern_of_tables(entry)) {
            return Err(Error::config(format_args!(
                "`{pattern}` matches tables of events, but `{tally}` is a tally; use an output for \
                 each kind, and for tallies a pattern that matches no table"
            ))
            .at(self.place(pattern.as_str())));
        }
        self.expand(list, Sought::Tallies).map(Some)
    }

    fn tables_and_tallies_matching(&self, list: &[Tag]) -> Result<(Vec<Tag>, Vec<Tag>)> {
        // A wrong entry means no tally here, and gets its error when it is consumed.
        let is_table = |tag: &Tag| !matches!(self.book(tag), Ok(Some(_)));
        Ok(self.expand(list, Sought::Both)?.into_iter().partition(is_table))
    }

    fn input_names(&self) -> Result<Option<&InputNames>> {
        const SOURCE: usize = 0;
        self.require([SOURCE].into_iter())?;
        Ok(self.parts.modules[SOURCE].common.input_names.as_ref())
    }

    fn labels(&self) -> Vec<&str> {
        let specs = self.parts.specs[..self.parts.first_output].iter();
        let labels = specs.map(|spec| spec.label.text.as_str());
        labels.filter(|label| !label.contains('@') && !self.is_own(label)).collect()
    }

    fn knows_product(&self, tag: &Tag) -> Result<bool> {
        if self.is_own(tag.label()) || !self.parts.labels.contains_key(tag.label()) {
            return Ok(false);
        }
        let tag = self.made(tag)?;
        let module = &self.parts.modules[self.parts.labels[tag.label()]];
        let products = module.declared.products.iter().map(|(instance, _)| instance);
        let left_out = module.common.left_out.iter().flatten().map(|(instance, _)| instance);
        Ok(tag.label() == DECISIONS || products.chain(left_out).any(|it| it == tag.instance()))
    }

    fn has_one_row(&self, tag: &Tag) -> Result<Option<bool>> {
        if tag.label() == DECISIONS {
            return Ok(Some(true));
        }
        let (module, product) = self.parts.product(&self.made(tag)?)?;
        let common = &self.parts.modules[module].common;
        let in_files = || Some(common.input_names.as_ref()?.tables.get(tag)?.is_one_row);
        Ok(common.has_one_row.get(&product).copied().or_else(in_files))
    }

    fn is_on_device(&self, tag: &Tag) -> Result<bool> {
        if tag.label() == DECISIONS {
            return Ok(false);
        }
        let (module, product) = self.parts.product(&self.made(tag)?)?;
        Ok(self.parts.modules[module].declared.products[product].1.as_device_table.is_some())
    }

    fn paths_matching(&self, pattern: &str) -> Result<Vec<Tag>> {
        let tag_of = |name: &str| Tag::from(DECISIONS).with_instance(name);
        let key = [tag_of(pattern)];
        if self.parts.path_names.contains(pattern) && !pattern.contains('@') {
            return Ok(key.into());
        } else if let Some(tags) = self.matched.borrow().get(&key[..]) {
            return Ok(tags.clone());
        }
        let (own, _) = self.viewpoint().origin();
        let waits_for_module = |path: &PathSpec| {
            !self.viewpoint().is_output() && path.entries.iter().any(|(label, _)| label.text == own)
        };
        let candidates = || {
            let paths = self.description.paths.iter().flatten();
            let paths =
                paths.filter(|path| !path.name.text.contains('@') && !waits_for_module(path));
            paths.map(|path| path.name.text.as_str())
        };
        let names = self.matcher.borrow_mut().matching(pattern, candidates())?;
        match (names.is_empty(), has_wildcard(pattern)) {
            (true, true) => {
                crate::bail!("no path matches `{pattern}`, of those that do not hold `{own}`")
            }
            (true, false) => {
                crate::bail!("unknown path `{pattern}`{}", suggest(pattern, candidates()))
            }
            _ => {}
        }
        let tags: Vec<Tag> = names.into_iter().map(tag_of).collect();
        self.matched.borrow_mut().insert(key.into(), tags.clone());
        Ok(tags)
    }

    fn paths_selected(&self, list: &[String]) -> Result<Vec<Tag>> {
        let locate =
            |text: &String| Located { text: text.clone(), place: self.place(text).clone() };
        let list = Vec::from_iter(list.iter().map(locate));
        let paths = self.description.paths.iter().flatten().map(|path| path.name.text.as_str());
        let paths = (paths.filter(|name| !name.contains('@')), |name: &str| {
            self.parts.path_names.contains(name)
        });
        let matcher = &mut self.matcher.borrow_mut();
        let chosen = matcher.choose_among(&list, "path", paths, &self.description.variations)?;
        let tag = |Chosen { name, variation, .. }| {
            let tag = Tag::from(DECISIONS).with_instance(&name);
            variation.map(|variation| varied_tag(&tag, variation)).unwrap_or(tag)
        };
        Ok(chosen.into_iter().map(tag).collect())
    }
}

impl Surroundings<'_> {
    fn is_own(&self, label: &str) -> bool {
        !self.viewpoint().is_output() && label == self.viewpoint().origin().0
    }

    /// The tag that `tag` means to this module, once its module is made.
    fn made(&self, tag: &Tag) -> Result<Tag> {
        let tag = self.viewpoint().resolve(tag)?;
        self.require(self.parts.labels.get(tag.label()).copied().into_iter())?;
        Ok(tag)
    }

    fn expand(&self, list: &[Tag], sought: Sought) -> Result<Vec<Tag>> {
        if !list.iter().map(Tag::as_str).any(|tag| has_wildcard(tag) || tag.starts_with('!')) {
            return Ok(list.to_vec());
        }
        let locate =
            |tag: &Tag| Located { text: tag.to_string(), place: self.place(tag.as_str()).clone() };
        let entries: Vec<Located> = list.iter().map(locate).collect();
        let mut find = |matcher: &mut Matcher, pattern: &str| self.find(matcher, pattern, sought);
        let variations = &self.description.variations;
        let chosen = self.matcher.borrow_mut().choose(&entries, variations, &mut find)?;
        let tag = |Chosen { name, variation, .. }| match variation {
            Some(variation) => varied_tag(&name.into(), variation),
            None => name.into(),
        };
        let tags: Vec<Tag> = chosen.into_iter().map(tag).collect();
        // If each entry is a name as it is written, the list has no pattern, and keeps its repeats.
        let names: HashSet<&Tag> = tags.iter().collect();
        Ok(if list.iter().all(|entry| names.contains(entry)) { list.to_vec() } else { tags })
    }

    fn is_pattern_of_tables(&self, entry: &Tag) -> bool {
        let (pattern, _) = split_variation(entry.as_str(), &self.description.variations);
        let tables = self.find(&mut self.matcher.borrow_mut(), &pattern, Sought::Tables);
        tables.is_ok_and(|tables| tables != [pattern])
    }

    /// Whether it names a tally, or matches tallies and no table.
    fn means_tallies(&self, entry: &Tag) -> Result<bool> {
        let (pattern, _) = split_variation(entry.as_str(), &self.description.variations);
        let matcher = &mut self.matcher.borrow_mut();
        let tallies = self.find(matcher, &pattern, Sought::Tallies)?;
        if tallies == [pattern.as_str()] {
            return Ok(self.book(&pattern.into())?.is_some());
        }
        Ok(self.find(matcher, &pattern, Sought::Tables).is_err())
    }

    /// The products that match, by their nominal tags. A pattern with no `:` takes all of a module's.
    fn find(&self, matcher: &mut Matcher, pattern: &str, sought: Sought) -> Result<Vec<String>> {
        let (parts, written) = (self.parts, Tag::from(pattern));
        let is_one_label = parts.labels.contains_key(written.label());
        if !has_wildcard(if is_one_label { written.instance() } else { pattern }) {
            return Ok(vec![pattern.to_owned()]);
        }
        let viewpoint = self.viewpoint();
        let candidates = || {
            let modules = parts.specs.iter().zip(self.kinds).take(parts.first_output);
            let putting =
                modules.filter(|(_, it)| !matches!(it.role, Role::Analyzer | Role::Conditions));
            let labels = putting.map(|(spec, _)| spec.label.text.as_str());
            labels.filter(move |&label| !label.contains('@') && !self.is_own(label))
        };
        let labels = if is_one_label {
            vec![written.label()]
        } else {
            matcher.matching(written.label(), candidates())?
        };
        let module_of = |&label: &&str| Ok(parts.labels[viewpoint.resolve(&label.into())?.label()]);
        let modules: Vec<usize> = labels.iter().map(module_of).collect::<Result<_>>()?;
        self.require(modules.iter().copied())?;

        let mut found = Vec::new();
        let instances = if pattern.contains(':') { written.instance() } else { "*" };
        for (label, module) in labels.into_iter().zip(modules) {
            let matching = if label == DECISIONS && sought != Sought::Tallies {
                let paths = parts.decisions.iter().map(|(name, _)| name);
                matcher.matching(instances, paths.filter(|name| !name.contains('@')))?
            } else {
                matcher.matching(instances, sought.names_in(&parts.modules[module]))?
            };
            let tag = Tag::from(label);
            found.extend(matching.into_iter().map(|it| tag.with_instance(it).to_string()));
        }
        if found.is_empty() {
            let conditions = self.description.conditions.iter().map(|it| it.label.text.as_str());
            let hint = match matcher.matching(written.label(), conditions)?.first() {
                Some(label) => format!("; a condition, such as `{label}`, must be named in full"),
                None if is_one_label => String::new(),
                None => suggest(written.label(), candidates()),
            };
            let what = match sought {
                Sought::Tables => "table",
                Sought::Tallies => "tally",
                Sought::Both => "table or tally",
            };
            crate::bail!("no {what} matches `{pattern}`{hint}");
        }
        Ok(found)
    }
}
