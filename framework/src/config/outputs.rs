//! `[outputs]`: the keys that choose an output's events and its variations.

use super::description::{Located, OutputSpec, Variation, varied_name};
use super::spec::spec;
use super::tree::{Node, Table};
use super::wildcards::{Chosen, Matcher};
use crate::error::{Error, ErrorKind, Result};

/// The names that outputs choose from.
pub(super) struct Outputs<'c> {
    pub paths: &'c Table,
    pub variation_tables: &'c Table,
    pub variations: &'c [Variation],
}

impl Outputs<'_> {
    pub fn describe(&self, label: &str, node: &Node, matcher: &mut Matcher) -> Result<OutputSpec> {
        let key = format!("outputs.{label}");
        let table = node.table(&key)?;
        let select = table.get("select").map(|list| self.select(&key, list, matcher));
        Ok(OutputSpec {
            select: select.transpose()?,
            variations: table.get("variations").map(|list| self.listed(&key, list, matcher)),
            module: spec(&key, label, node, &[], Some("select"))?,
        })
    }

    fn select(&self, output: &str, list: &Node, matcher: &mut Matcher) -> Result<Vec<Located>> {
        let key = format!("{output}.select");
        choose(&list.strings(&key)?, self.paths, "path", self.variations, matcher)
            .map_err(|error| about(&key, error))
    }

    fn listed(&self, output: &str, list: &Node, matcher: &mut Matcher) -> Result<Vec<String>> {
        let key = format!("{output}.variations");
        let list = list.strings(&key)?;
        // So that a job still runs when its variations are switched off.
        if self.variations.is_empty() {
            return Ok(Vec::new());
        }
        let chosen = choose(&list, self.variation_tables, "variation", &[], matcher);
        Ok(chosen.map_err(|error| about(&key, error))?.into_iter().map(|it| it.text).collect())
    }
}

fn about(key: &str, error: Error) -> Error {
    error.context(format_args!("`{key}`")).with_kind(ErrorKind::Config)
}

/// The keys of `table` that a list stands for, as `NAME` or `NAME@VARIATION`.
fn choose(
    list: &[Located],
    table: &Table,
    noun: &str,
    variations: &[Variation],
    matcher: &mut Matcher,
) -> Result<Vec<Located>> {
    let located = |Chosen { name, variation, entry }| Located {
        text: variation.map_or_else(|| name.clone(), |it| varied_name(&name, it)),
        place: entry.place.clone(),
    };
    let names = (table.keys().map(String::as_str), |name: &str| table.contains_key(name));
    Ok(matcher.choose_among(list, noun, names, variations)?.into_iter().map(located).collect())
}
