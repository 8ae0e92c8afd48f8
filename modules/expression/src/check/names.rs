//! What a name means: a row, a column, a table or one of the event's numbers.

use super::vectors::Property;
use super::{Checker, Number, Value};
use crate::error::{Fault, Result, Span, suggest};
use crate::node::{Node, Op, Row, Which};
use crate::syntax::{Ast, Kind, Word};
use crate::{Bare, Id, Length};

/// The table of NanoAOD's single values that have no prefix.
const LOOSE: &str = "event";

const IDS: [(&str, Id); 4] = [
    ("run", Id::Run),
    ("luminosityBlock", Id::LuminosityBlock),
    ("lumi", Id::LuminosityBlock),
    ("event", Id::Event),
];

/// A table or a bound row, and perhaps a column of it.
pub struct Reference {
    pub table: usize,
    /// What the user calls the table or the row.
    pub name: String,
    /// The slot of a bound row.
    pub bound: Option<usize>,
    pub column: Option<String>,
}

enum Meaning {
    Reference(Reference),
    Value(Op, Option<u32>),
    Truth(bool),
}

impl Checker<'_> {
    /// Before a dot or an index, a name `is_owner`, and means a table rather than a column.
    pub(super) fn name(&mut self, name: &str, is_owner: bool, span: Span) -> Result<Value> {
        Ok(match self.meaning(name, is_owner, span)? {
            Meaning::Reference(reference) => {
                let which = self.which(&reference, span)?;
                return self.follow(reference, which, span);
            }
            Meaning::Value(op, bits) => {
                if let Op::Count(table) = op {
                    self.scope.use_table(table).map_err(|why| span.fault(why))?;
                }
                Value::Number(Number { node: Node::new(op, span), bits, is_bit_test: false })
            }
            Meaning::Truth(holds) => Value::Condition(Node::new(Op::Constant(holds.into()), span)),
        })
    }

    pub(super) fn member(&mut self, base: &Ast, name: &Word, span: Span) -> Result<Value> {
        let owner = match &base.kind {
            Kind::Name(owner) => self.name(owner, true, base.span)?,
            _ => self.value(base)?,
        };
        match owner {
            Value::Row(row) => self.column(row, &name.text, name.span, span),
            Value::Vector(vector) => match Property::named(&name.text) {
                Some(property) => {
                    self.property(&vector, property, span).map(Number::real).map(Value::Number)
                }
                None => name.span.fail(format!(
                    "a four-vector has no `{}`{}",
                    name.text,
                    suggest(&name.text, &Property::names())
                )),
            },
            _ => base.span.fail("only a table, a row or a four-vector can stand before a `.`"),
        }
    }

    pub(super) fn index(&mut self, base: &Ast, index: &Ast, span: Span) -> Result<Value> {
        if self.is_mask(index) {
            self.mask(index)?;
            return self.value(base);
        }
        let Some(reference) = self.reference(base, true)?.filter(|found| found.bound.is_none())
        else {
            return base.span.fail(
                "only a table or its column takes an index, as in `muons[0]` or `muons.pt[0]`; \
                 to count among some of the rows, select them with a module first",
            );
        };
        let Value::Number(position) = self.minding_digits(false, |checker| checker.value(index))?
        else {
            return index.span.fail("expected a row's position, or a comparison that chooses rows");
        };
        if position.node.constant().is_some_and(|at| at < 0.0 || position.bits.is_none()) {
            return index.span.fail(
                "an index is a whole number from 0; the last row is `jets[count(jets) - 1]`",
            );
        }
        self.follow(reference, Which::At(Box::new(position.node)), span)
    }

    /// What a name or a name's member refers to, if that is a table, a bound row or a column.
    pub(super) fn reference(&mut self, ast: &Ast, is_owner: bool) -> Result<Option<Reference>> {
        Ok(match &ast.kind {
            Kind::Name(name) => match self.meaning(name, is_owner, ast.span)? {
                Meaning::Reference(reference) => Some(reference),
                _ => None,
            },
            Kind::Member(base, column) => self
                .reference(base, true)?
                .filter(|owner| owner.column.is_none())
                .map(|owner| Reference { column: Some(column.text.clone()), ..owner }),
            _ => None,
        })
    }

    fn follow(&mut self, reference: Reference, which: Which, span: Span) -> Result<Value> {
        let Reference { table, name, column, .. } = reference;
        if !matches!(which, Which::Slot(slot) if slot < self.context.rows.len()) {
            self.scope.use_table(table).map_err(|why| span.fault(why))?;
        }
        let row = Row { table, name, span, which };
        match column {
            Some(column) => self.column(row, &column, span, span),
            None => Ok(Value::Row(row)),
        }
    }

    /// The row that a reference means with no index.
    fn which(&self, reference: &Reference, span: Span) -> Result<Which> {
        let iterated = self.loops.iter().rposition(|over| over.table == reference.table);
        let current = self.current_row().filter(|&(_, table)| table == reference.table);
        let slot = reference.bound.or(iterated.map(|depth| self.context.rows.len() + depth));
        if let Some(slot) = slot.or(current.map(|(slot, _)| slot)) {
            return Ok(Which::Slot(slot));
        }
        if self.scope.length(reference.table) != Length::List {
            return Ok(Which::Only);
        }
        let typed = span.of(self.text);
        span.fail(format!(
            "`{typed}` is a list; use an aggregate such as `sum`, `count` or `any`, \
             or an index, as in `{typed}[0]`"
        ))
    }

    /// Its slot and its table.
    pub(super) fn current_row(&self) -> Option<(usize, usize)> {
        let Bare::Row(slot) = self.context.bare else { return None };
        Some((slot, self.context.rows[slot].1))
    }

    fn bare(&self, column: Option<&str>) -> Option<Reference> {
        let (table, bound) = match self.context.bare {
            Bare::None => return None,
            Bare::Row(slot) => (self.context.rows[slot].1, Some(slot)),
            Bare::Table(table) => (table, None),
        };
        Some(Reference { table, name: String::new(), bound, column: column.map(String::from) })
    }

    fn table(&mut self, name: &str, column: Option<&str>, span: Span) -> Result<Option<Reference>> {
        let table = self.scope.table(name).map_err(|why| span.fault(why))?;
        let column = column.map(String::from);
        Ok(table.map(|table| Reference { table, name: name.into(), bound: None, column }))
    }

    fn meaning(&mut self, name: &str, is_owner: bool, span: Span) -> Result<Meaning> {
        if let Some(slot) = self.context.rows.iter().position(|(bound, _)| *bound == name) {
            let (table, name) = (self.context.rows[slot].1, name.into());
            return Ok(Meaning::Reference(Reference {
                table,
                name,
                bound: Some(slot),
                column: None,
            }));
        }
        if is_owner && let Some(table) = self.table(name, None, span)? {
            return Ok(Meaning::Reference(table));
        }
        if let Some(column) = self.bare(Some(name)).filter(|bare| self.has_column(bare.table, name))
        {
            return Ok(Meaning::Reference(column));
        }
        if let Some((_, id)) = IDS.iter().find(|(known, _)| *known == name) {
            return Ok(Meaning::Value(Op::Id(*id), Some(64)));
        }
        if let Some(table) = self.table(name, None, span)? {
            return Ok(Meaning::Reference(table));
        }
        let constant = |value| Ok(Meaning::Value(Op::Constant(value), None));
        match name {
            "true" | "True" | "kTRUE" => Ok(Meaning::Truth(true)),
            "false" | "False" | "kFALSE" => Ok(Meaning::Truth(false)),
            "pi" | "Pi" | "M_PI" | "π" => constant(std::f64::consts::PI),
            "inf" | "INFINITY" => constant(f64::INFINITY),
            "nan" | "NaN" | "NAN" => constant(f64::NAN),
            _ => self.derived_meaning(name, span),
        }
    }

    /// NanoAOD's spellings, and what the current row has besides its columns.
    fn derived_meaning(&mut self, name: &str, span: Span) -> Result<Meaning> {
        let mut without_column = None;
        for (at, _) in name.rmatch_indices('_').filter(|(at, _)| *at > 0) {
            if let Some(found) = self.table(&name[..at], Some(&name[at + 1..]), span)? {
                if self.has_column(found.table, &name[at + 1..]) {
                    return Ok(Meaning::Reference(found));
                }
                without_column = without_column.or(Some(found));
            }
        }
        let loose = self.table(LOOSE, Some(name), span).unwrap_or(None);
        if let Some(found) = loose.filter(|found| self.has_column(found.table, name)) {
            return Ok(Meaning::Reference(found));
        }
        if let Some(counted) = name.strip_prefix('n').filter(|counted| !counted.is_empty())
            && let Some(found) = self.table(counted, None, span)?
        {
            return Ok(Meaning::Value(Op::Count(found.table), Some(32)));
        }
        // `e` and `m` alone are too likely to be meant as something else.
        let is_property = Property::named(name).is_some() && (name.len() > 1 || name == "p");
        let of_bare = match name {
            "this" | "p4" => self.bare(None),
            _ => self.bare(Some(name)).filter(|_| is_property),
        };
        without_column.or(of_bare).map(Meaning::Reference).ok_or_else(|| self.unknown(name, span))
    }

    fn unknown(&mut self, name: &str, span: Span) -> Fault {
        let bare = self.bare(None).map(|bare| bare.table);
        let loose = self.scope.table(LOOSE).unwrap_or(None);
        let mut tables = bare.into_iter().chain(loose);
        if let Some(why) = tables.find_map(|table| self.scope.why_no_column(table, name)) {
            return span.fault(why);
        }
        let rows = self.context.rows.iter().map(|&(row, table)| (row.to_string(), table));
        let mut owners: Vec<_> = rows.filter(|(row, _)| !row.is_empty()).collect();
        let mut known = bare.map_or(Vec::new(), |table| self.scope.column_names(table));
        known.extend(owners.iter().map(|(row, _)| row.clone()));
        owners.extend(self.loops.iter().map(|over| (over.name.clone(), over.table)));
        if let Some((owner, _)) = owners.iter().find(|(_, table)| self.has_column(*table, name)) {
            return span.fault(format!("`{name}` is unknown; did you mean `{owner}.{name}`?"));
        }
        let tables = self.scope.table_names();
        if let Some((_, column)) = name.split_once('_') {
            known.extend(tables.iter().map(|table| format!("{table}_{column}")).filter(|other| {
                strsim::osa_distance(&other.to_lowercase(), &name.to_lowercase()) <= 1
            }));
        }
        known.extend(tables);
        known.extend(IDS.map(|(id, _)| id.to_string()));
        known.extend(loose.map_or(Vec::new(), |table| self.scope.column_names(table)));
        span.fault(format!("`{name}` is unknown{}", suggest(name, &known)))
    }
}
