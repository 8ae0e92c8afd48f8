//! Asks the sources about a file. The types here are also what `--json` prints.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::config::wildcards::Matcher;
use crate::error::{Error, Result, suggest};
use crate::module::inspect::{Description, Inspector, LeftOut, Provenance, Tree};
use crate::module::tally::Per;
use crate::module::{Common, Part, Role};
use crate::product::table::Schema;
use crate::product::{ProductType, Tag};
use crate::{Registry, bail, ensure};

/// A file with no default tree has all of them shown, unless there are more.
const MOST_TREES: usize = 8;

pub(super) struct Choice<'c> {
    pub tree: Option<&'c str>,
    /// Patterns. None means all.
    pub tables: &'c [String],
}

#[derive(Serialize)]
pub(super) struct Report {
    pub file: String,
    #[serde(rename = "type")]
    pub source_type: String,
    pub trees: Vec<Tree>,
    pub written_by: Option<Provenance>,
    pub part: Option<Part>,
    pub inputs: Vec<Input>,
}

/// The file, or one of its trees, as a job's input.
#[derive(Serialize)]
pub(super) struct Input {
    pub tree: Option<String>,
    pub events: Option<u64>,
    pub source: toml::Table,
    pub facts: Map<String, Value>,
    /// The file's columns with the run, the block and the event number.
    pub ids: Option<[Option<String>; 3]>,
    pub products: Vec<Product>,
    pub left_out: Vec<LeftOut>,
}

#[derive(Serialize)]
pub(super) struct Product {
    pub tag: String,
    /// A table of each event, or a tally of each run or block, or else a Rust type's name.
    pub kind: String,
    pub per: Option<Per>,
    /// `None` if the number varies.
    pub rows: Option<usize>,
    pub columns: Vec<Column>,
}

#[derive(Serialize)]
pub(super) struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name_in_file: Option<String>,
}

impl Report {
    pub fn new(registry: &Registry, path: &Path, choice: &Choice) -> Result<Self> {
        let found = path.metadata()?;
        ensure!(!found.is_dir(), "it is a folder; name the files in it");
        ensure!(found.is_file(), "it is read more than once, so it cannot be a pipe or a device");
        ensure!(found.len() > 0, "it is empty");
        let (name, inspector) = recognize(registry, path)?;
        let trees = Error::catch(|| (inspector.trees)(path))?;
        let (mut inputs, mut written_by) = (Vec::new(), None);
        for tree in shown_trees(&trees, choice.tree)? {
            let mut description = Error::catch(|| (inspector.describe)(path, tree))?;
            written_by = written_by.or(description.provenance.take());
            if description.parameters.is_empty() {
                inputs.push(Input::new(name, tree, Vec::new(), &Common::default(), description));
                continue;
            }
            let Some(source) = registry.find(Role::Source.section(), name) else {
                bail!("it is for the source `{name}`, which is not registered")
            };
            let (declared, common, _) = source.probe(&description.parameters)?;
            let product = |(instance, kind): &(String, ProductType)| {
                Product::new(instance, kind, &common, &description)
            };
            let products = declared.products.iter().map(product).collect();
            inputs.push(Input::new(name, tree, products, &common, description));
        }
        keep_chosen(&mut inputs, choice.tables)?;
        let (file, part) = (path.display().to_string(), part(registry, path)?);
        Ok(Self { file, source_type: name.to_owned(), trees, written_by, part, inputs })
    }
}

/// The last source to be registered is asked first, so a program's own win over the bundled ones.
fn recognize<'r>(registry: &'r Registry, path: &Path) -> Result<(&'r str, Inspector)> {
    let mut reasons = String::new();
    for (name, inspector) in registry.inspectors.iter().rev() {
        match Error::catch(|| (inspector.recognize)(path)) {
            Ok(()) => return Ok((name, *inspector)),
            Err(reason) => reasons += &format!("\n  {name}: {reason}"),
        }
    }
    match part(registry, path) {
        Ok(Some(part)) => bail!("it is {}, and no source reads it{reasons}", describe_part(&part)),
        _ => bail!("no source reads it{reasons}"),
    }
}

fn part(registry: &Registry, path: &Path) -> Result<Option<Part>> {
    let mut formats = registry.part_formats.values();
    formats.find_map(|format| Error::catch(|| (format.part)(path)).transpose()).transpose()
}

pub(super) fn describe_part(part: &Part) -> String {
    let ending = if part.whole { "" } else { ", cut short" };
    format!("shard {}/{}'s part of the output `{}`{ending}", part.index, part.count, part.output)
}

/// `None` stands for a file that has no trees.
fn shown_trees<'t>(trees: &'t [Tree], wanted: Option<&str>) -> Result<Vec<Option<&'t str>>> {
    let names = || trees.iter().map(|tree| tree.name.as_str());
    if let Some(wanted) = wanted {
        ensure!(!trees.is_empty(), "it has no trees, so --tree does not apply");
        let found = names().find(|name| *name == wanted.trim_start_matches('/'));
        ensure!(found.is_some(), "it has no tree `{wanted}`{}", suggest(wanted, names()));
        return Ok(vec![found]);
    }
    Ok(match trees.iter().find(|tree| tree.is_default) {
        Some(tree) => vec![Some(&tree.name)],
        None if trees.is_empty() => vec![None],
        None if trees.len() <= MOST_TREES => names().map(Some).collect(),
        None => Vec::new(),
    })
}

/// Keeps the products whose tags match a pattern, with or without `source:`.
fn keep_chosen(inputs: &mut [Input], patterns: &[String]) -> Result {
    if patterns.is_empty() {
        return Ok(());
    }
    let tags = || inputs.iter().flat_map(|input| &input.products).map(|it| it.tag.as_str());
    let mut chosen = HashSet::new();
    for pattern in patterns {
        let mut found = Matcher::default().matching(pattern, tags())?;
        let pattern = format!("source:{}", pattern.trim_start_matches("source:"));
        found.extend(Matcher::default().matching(&pattern, tags())?);
        ensure!(!found.is_empty(), "it has no table `{pattern}`{}", suggest(&pattern, tags()));
        chosen.extend(found.into_iter().map(str::to_owned));
    }
    for input in inputs {
        input.products.retain(|product| chosen.contains(&product.tag));
        input.left_out.clear();
    }
    Ok(())
}

impl Input {
    fn new(
        source_type: &str,
        tree: Option<&str>,
        products: Vec<Product>,
        common: &Common,
        description: Description,
    ) -> Self {
        let Description { parameters, events, facts, left_out, .. } = description;
        let kind = (!parameters.is_empty()).then(|| ("type".to_owned(), source_type.into()));
        let source = kind.into_iter().chain(parameters);
        let ids = common.input_names.as_ref().map(|names| names.ids.clone().map(|id| Some(id?.0)));
        let facts = facts.into_iter().map(|(name, value)| (name, value.into())).collect();
        let (tree, source) = (tree.map(str::to_owned), source.collect());
        Self { tree, events, source, facts, ids, products, left_out }
    }
}

impl Product {
    fn new(instance: &str, kind: &ProductType, common: &Common, description: &Description) -> Self {
        let tag = Tag::from("source").with_instance(instance);
        let names = common.input_names.as_ref().and_then(|names| names.tables.get(&tag));
        let columns = |schema: &Schema| {
            let columns = schema.iter().enumerate().map(|(at, (name, kind))| Column {
                name: name.to_owned(),
                kind: kind.to_string(),
                name_in_file: names.and_then(|names| names.columns.get(at).cloned()),
            });
            columns.collect()
        };
        let is_one_row = names.is_some_and(|names| names.is_one_row)
            || description.single_rows.iter().any(|it| it == instance);
        let (kind, per, rows, columns) = match (common.book(instance), &kind.schema) {
            (Some(book), _) => {
                let tally = &book.tally;
                ("tally".into(), Some(tally.per()), Some(tally.rows()), columns(&tally.schema()))
            }
            (None, Some(schema)) => {
                ("table".into(), None, is_one_row.then_some(1), columns(schema))
            }
            (None, None) => (kind.name(), None, None, Vec::new()),
        };
        Self { tag: tag.as_str().to_owned(), kind, per, rows, columns }
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;
    use crate::inspect::{Inspect, expect_start};
    use crate::table::ColumnType;
    use crate::{Event, Module, Record, Setup, Source};

    /// Its file has the names of its columns.
    struct Own;

    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Params {
        file: PathBuf,
    }

    impl Module for Own {
        type Params = Params;

        fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
            let names = std::fs::read_to_string(setup.path(&params.file))?;
            setup.produces_table("own", &names.split(' ').map(|it| (it, ColumnType::U8)).collect());
            Ok(Self)
        }
    }

    impl Source for Own {
        type Item = ();

        fn read(&mut self) -> Result<Option<Record<()>>> {
            Ok(None)
        }

        fn produce(&mut self, _: &(), _: &mut Event) -> Result {
            Ok(())
        }
    }

    impl Inspect for Own {
        fn recognize(path: &Path) -> Result {
            expect_start(path, b"a ")
        }

        fn describe(path: &Path, _: Option<&str>) -> Result<Description> {
            let mut description = Description::default();
            description.parameter("file", path)?.single_row("own");
            Ok(description)
        }
    }

    #[test]
    fn the_last_source_to_recognize_a_file_gives_its_own_tables() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "a b").unwrap();
        let choice = Choice { tree: None, tables: &[] };
        let mut registry = Registry::new();
        for name in ["A", "C", "B"] {
            registry.source::<Own>(name).inspector::<Own>(name);
        }
        let report = Report::new(&registry, file.path(), &choice).unwrap();
        let table = &report.inputs[0].products[0];
        assert_eq!((&*report.source_type, &*table.tag, table.rows), ("B", "source:own", Some(1)));
        assert!(table.columns.iter().map(|it| &it.name).eq(["a", "b"]));

        // A source that replaces another does not inherit its files.
        registry.source::<Own>("B");
        assert_eq!(Report::new(&registry, file.path(), &choice).unwrap().source_type, "C");
    }
}
