//! Checks a correction's JSON and makes its tree.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::sync::Arc;

use crate::axis::{Axis, Flow};
use crate::error::Result;
use crate::formula::Formula;
use crate::json::Json;
use crate::network::Network;
use crate::node::{Binning, Category, Node, Transform, no_key};
use crate::random::{Distribution, Random};
use crate::signature::{Kind, Signature};

/// `texts` has an entry for each input.
pub(crate) fn tree(json: Json, signature: &Signature, texts: &[Option<&str>]) -> Result<Node> {
    let mut builder = Builder {
        signature,
        texts,
        searches: vec![Search::default(); texts.len()],
        is_selected: true,
        generic: Vec::new(),
        parsed: HashMap::new(),
    };
    builder.generic = json.each_of("generic_formulas", |formula| builder.expression(formula))?;
    let root = builder.node(json.get("data")?)?;
    for ((input, text), search) in signature.inputs.iter().zip(texts).zip(builder.searches) {
        if let (Some(text), Some(keys), false) = (text, search.other_keys, search.is_found) {
            return Err(no_key(&input.name, text, keys.iter()));
        }
    }
    Ok(root)
}

/// How one text input has fared in the categories that a row can reach.
#[derive(Clone, Default)]
struct Search<'d> {
    /// Whether any has its key, or a default.
    is_found: bool,
    /// The keys of those that have neither, if there are such.
    other_keys: Option<BTreeSet<Cow<'d, str>>>,
}

struct Builder<'a, 'd> {
    signature: &'a Signature,
    texts: &'a [Option<&'a str>],
    /// For each input.
    searches: Vec<Search<'d>>,
    /// False in a branch for another text, which is built only to check it.
    is_selected: bool,
    generic: Vec<Arc<Formula>>,
    /// By expression and columns. The bins of a jet correction differ only in their parameters.
    parsed: HashMap<(Cow<'d, str>, Vec<usize>), Arc<Formula>>,
}

impl<'d> Builder<'_, 'd> {
    fn node(&mut self, json: Json<'d>) -> Result<Node> {
        if !json.is_object() {
            return json.number().map(Node::Constant);
        }
        type Read<B, J> = fn(&mut B, J) -> Result<Node>;
        let kinds: [(&str, Read<Self, Json<'d>>); 8] = [
            ("binning", Self::binning),
            ("multibinning", Self::multibinning),
            ("category", Self::category),
            ("formula", Self::formula),
            ("formularef", Self::reference),
            ("transform", Self::transform),
            ("hashprng", Self::random),
            ("lwtnn", Self::network),
        ];
        json.get("nodetype")?.choice(&kinds)?(self, json)
    }

    fn binning(&mut self, json: Json<'d>) -> Result<Node> {
        let column = self.signature.numbers(json.get("input")?)?;
        self.bins(json, vec![Axis::read(json.get("edges")?, column)?])
    }

    fn multibinning(&mut self, json: Json<'d>) -> Result<Node> {
        let (columns, edges) = (self.columns(json)?, json.get("edges")?);
        let (inputs, lists) = (columns.len(), edges.items()?.count());
        if inputs != lists {
            return Err(edges.error(format_args!("{inputs} inputs have {lists} sets of edges")));
        }
        let axes = edges.items()?.zip(columns).map(|(edges, column)| Axis::read(edges, column));
        self.bins(json, axes.collect::<Result<_>>()?)
    }

    fn bins(&mut self, json: Json<'d>, axes: Vec<Axis>) -> Result<Node> {
        let (content, flow) = (json.get("content")?, json.get("flow")?);
        let bins = axes.iter().map(|axis| axis.bins as f64).product::<f64>();
        let entries = content.items()?.count();
        if entries as f64 != bins {
            return Err(content.error(format_args!("{bins} bins have {entries} entries")));
        }
        let flows = [("clamp", Flow::Clamp), ("error", Flow::Outside), ("wrap", Flow::Wrap)];
        let (flow, outside) = if flow.is_text() {
            (flow.choice(&flows)?, None)
        } else {
            (Flow::Outside, Some(self.node(flow)?))
        };
        let content = content.each(|entry| self.node(entry))?;
        Ok(Node::Binning(Box::new(Binning { axes, flow, content, outside })))
    }

    fn category(&mut self, json: Json<'d>) -> Result<Node> {
        let position = self.signature.position(json.get("input")?, &[Kind::Integer, Kind::Text])?;
        if let Some(text) = self.texts[position] {
            return self.select(json, position, text);
        }
        let entries = keyed(json, Json::integer)?.into_iter();
        let content = entries.map(|(key, value)| Ok((key, self.node(value)?)));
        Ok(Node::Category(Box::new(Category {
            content: content.collect::<Result<_>>()?,
            column: self.signature.column(position),
            default: json.optional("default")?.map(|default| self.node(default)).transpose()?,
        })))
    }

    /// The branch that `text` selects in a category over the input at `position`.
    fn select(&mut self, json: Json<'d>, position: usize, text: &str) -> Result<Node> {
        let (mut entries, mut default) = (keyed(json, Json::text)?, json.optional("default")?);
        let selected = entries.remove(text).or_else(|| default.take());

        let is_selected = std::mem::replace(&mut self.is_selected, false);
        for &other in entries.values().chain(&default) {
            self.node(other)?;
        }
        self.is_selected = is_selected;

        let search = &mut self.searches[position];
        if let Some(selected) = selected {
            search.is_found |= is_selected;
            return self.node(selected);
        }
        let error = no_key(&self.signature.inputs[position].name, text, entries.keys());
        if is_selected {
            search.other_keys.get_or_insert_default().extend(entries.into_keys());
        }
        Ok(Node::Missing(error))
    }

    fn expression(&mut self, json: Json<'d>) -> Result<Arc<Formula>> {
        let columns = json.get("variables")?.each(|name| self.signature.reals(name))?;
        let key = (Formula::expression(json)?.text()?, columns);
        if let Some(formula) = self.parsed.get(&key) {
            return Ok(formula.clone());
        }
        let formula = Arc::new(Formula::read(json, &key.1)?);
        self.parsed.insert(key, formula.clone());
        Ok(formula)
    }

    fn formula(&mut self, json: Json<'d>) -> Result<Node> {
        let formula = self.expression(json)?;
        Ok(Node::Formula { parameters: formula.parameters(json)?, formula })
    }

    fn reference(&mut self, json: Json<'d>) -> Result<Node> {
        let (index, count) = (json.get("index")?.integer()?, self.generic.len());
        let Some(formula) = usize::try_from(index).ok().and_then(|at| self.generic.get(at)) else {
            return Err(json.error(format_args!("{count} generic formulas have no index {index}")));
        };
        Ok(Node::Formula { parameters: formula.parameters(json)?, formula: formula.clone() })
    }

    fn transform(&mut self, json: Json<'d>) -> Result<Node> {
        let column = self.signature.numbers(json.get("input")?)?;
        Ok(Node::Transform(Box::new(Transform {
            column,
            is_integer: self.signature.is_integer(column),
            rule: self.node(json.get("rule")?)?,
            content: self.node(json.get("content")?)?,
        })))
    }

    fn random(&mut self, json: Json<'d>) -> Result<Node> {
        let distribution = json.get("distribution")?.choice(&Distribution::ALL)?;
        let columns = self.columns(json)?.into_iter();
        let entropy = columns.map(|column| (column, self.signature.is_integer(column))).collect();
        Ok(Node::Random(Random { entropy, distribution }))
    }

    fn network(&mut self, json: Json<'d>) -> Result<Node> {
        Ok(Node::Network(Box::new(Network::read(json, self.signature)?)))
    }

    /// Those of a node's `inputs`.
    fn columns(&self, json: Json) -> Result<Vec<usize>> {
        let columns = json.get("inputs")?.each(|name| self.signature.numbers(name))?;
        if columns.is_empty() { Err(json.error("`inputs` is empty")) } else { Ok(columns) }
    }
}

/// A category's values by their keys.
fn keyed<'d, K: Ord + Display>(
    category: Json<'d>,
    read_key: impl Fn(Json<'d>) -> Result<K>,
) -> Result<BTreeMap<K, Json<'d>>> {
    let mut entries = BTreeMap::new();
    for entry in category.get("content")?.items()? {
        let key = read_key(entry.get("key")?)?;
        if entries.contains_key(&key) {
            return Err(entry.error(format_args!("the key `{key}` is there twice")));
        }
        entries.insert(key, entry.get("value")?);
    }
    Ok(entries)
}
