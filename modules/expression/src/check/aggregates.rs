//! Aggregates, and which table each goes over.

use std::sync::atomic::{AtomicU64, Ordering};

use super::names::Reference;
use super::vectors::Vector;
use super::{Checker, Number, Value};
use crate::error::{Result, Span};
use crate::math::{self, Comparison};
use crate::node::{Aggregate, Node, Op, Over, Reduction};
use crate::syntax::{Ast, Kind, Level};
use crate::{Length, MAX_AGGREGATES, Type};

/// The functions that go over rows when they have one argument.
pub const AGGREGATES: [&str; 12] = [
    "sum", "product", "count", "size", "any", "all", "min", "max", "mean", "argmin", "argmax",
    "length",
];

/// An aggregate whose argument is being checked.
pub struct Loop {
    pub table: usize,
    pub name: String,
    /// With its text, less blanks.
    mask: Option<(Node, String)>,
}

pub fn reduce(reduction: Reduction, over: Over, body: Node, span: Span) -> Node {
    static NEXT_ID: AtomicU64 = AtomicU64::new(0);
    let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
    Node::new(Op::Aggregate(Box::new(Aggregate { id, reduction, over, body })), span)
}

fn count_rows(over: Over, span: Span) -> Node {
    match over.mask {
        None => Node::new(Op::Count(over.table), span),
        Some(_) => reduce(Reduction::Sum, over, Node::new(Op::Constant(1.0), span), span),
    }
}

fn count_where(condition: Node, over: Over, span: Span) -> Node {
    // As a number, a boolean column of a missing row would be NaN.
    let condition = Node::new(Op::All(vec![condition]), span);
    reduce(Reduction::Sum, over, condition, span)
}

impl Checker<'_> {
    pub(super) fn aggregate(&mut self, name: &str, argument: &Ast, span: Span) -> Result<Value> {
        let (over, value) = self.over(name, argument, span)?;
        let value = self.sole_column(value, argument.span)?;
        let is_list = match &value {
            // Integers may be flags, of which the user would mean to count those that are set.
            Value::Number(number) => {
                number.bits.is_none() && matches!(number.node.op, Op::Column(..))
            }
            value => matches!(value, Value::Row(_)),
        };
        let count = |node| Ok(Value::Number(Number::integer(node, 32)));
        let reduction = match name {
            "size" | "length" => return count(count_rows(over, span)),
            "count" if is_list => return count(count_rows(over, span)),
            "count" => {
                return count(count_where(self.as_condition(value, argument.span)?, over, span));
            }
            "any" | "all" => {
                let condition = self.as_condition(value, argument.span)?;
                return Ok(Value::Condition(match name {
                    "any" => count_where(condition, over, span).compare(Comparison::Greater, 0.0),
                    _ => {
                        count_where(condition.negated(), over, span).compare(Comparison::Equal, 0.0)
                    }
                }));
            }
            "sum" if matches!(value, Value::Row(_) | Value::Vector(_)) => {
                let vector = self.as_vector(value, argument.span)?;
                return Ok(Value::Vector(Vector::Over(Box::new(over), Box::new(vector))));
            }
            "product" => Reduction::Product,
            "min" => Reduction::Min,
            "max" => Reduction::Max,
            "argmin" => Reduction::ArgMin,
            "argmax" => Reduction::ArgMax,
            _ => Reduction::Sum,
        };
        let body = self.as_number(value, argument.span)?.double(self.digits_matter);
        let node = if name == "mean" {
            let count = count_rows(self.copy_over(&over)?, span);
            reduce(reduction, over, body, span).fold(math::DIVIDE, count)
        } else {
            reduce(reduction, over, body, span)
        };
        Ok(Value::Number(Number::real(node)))
    }

    /// Checks an aggregate's argument with a row of its table in a new slot.
    fn over(&mut self, function: &str, argument: &Ast, span: Span) -> Result<(Over, Value)> {
        if self.loops.len() == MAX_AGGREGATES {
            return span
                .fail(format!("at most {MAX_AGGREGATES} aggregates can be inside each other"));
        }
        let Reference { table, name, .. } = self.table_to_go_over(function, argument)?;
        self.scope.use_table(table).map_err(|why| argument.span.fault(why))?;
        let bound = self.context.rows.iter().map(|(_, table)| *table);
        let around = bound.chain(self.loops.iter().map(|over| over.table)).collect();
        self.loops.push(Loop { table, name, mask: None });
        let value = self.value(argument)?;
        let mask = self.loops.pop().and_then(|over| over.mask).map(|(node, _)| node);
        Ok((Over { table, around, mask }, value))
    }

    fn table_to_go_over(&mut self, function: &str, argument: &Ast) -> Result<Reference> {
        let (mut named, mut names_bound_row) = (Vec::new(), false);
        self.find_tables(argument, &mut named, &mut names_bound_row)?;
        let length = |found: &(Reference, Span)| self.scope.length(found.0.table);
        if named.len() > 1 || names_bound_row {
            named.retain(|found| length(found) != Length::One);
        }
        // Beside another table, one that already has a row around here means that row.
        let is_iterated = |table| self.loops.iter().any(|over| over.table == table);
        if !named.iter().all(|found| is_iterated(found.0.table)) {
            named.retain(|found| !is_iterated(found.0.table));
        }
        // But `count(jets.pt > met.pt)` must not go over `met`, so the other has to be a known list.
        let is_current = |table| self.current_row().is_some_and(|(_, current)| current == table);
        if named.iter().any(|found| !is_current(found.0.table) && length(found) == Length::List) {
            named.retain(|found| !is_current(found.0.table));
        }
        match &named[..] {
            [] => argument.span.fail(format!(
                "`{function}` needs a list to go over; name a table in it, as in `{function}({})`",
                if ["any", "all", "count"].contains(&function) {
                    "jets.pt > 30"
                } else {
                    "jets.pt"
                }
            )),
            [_] => Ok(named.remove(0).0),
            [(_, first), (_, second), ..] => {
                let advice = match named.iter().any(|found| is_current(found.0.table)) {
                    true => "for the current row, write `this`",
                    false => {
                        "or nest aggregates, as in `count(jets[any(deltaR(jets, muons) < 0.4)])`"
                    }
                };
                second.fail(format!(
                    "`{function}` goes over one table, but `{}` and `{}` are of two; \
                     give one an index such as `[0]`; {advice}",
                    first.of(self.text),
                    second.of(self.text)
                ))
            }
        }
    }

    /// Lists the tables that are named with no index, outside further aggregates.
    fn find_tables(
        &mut self,
        ast: &Ast,
        named: &mut Vec<(Reference, Span)>,
        names_bound_row: &mut bool,
    ) -> Result {
        let found = self.reference(ast, false);
        if let (Err(_), Some((first, _))) = (&found, named.first()) {
            // The error is made again, so that it can suggest a column of that table.
            self.loops.push(Loop { table: first.table, name: first.name.clone(), mask: None });
            self.reference(ast, false)?;
        }
        if let Some(found) = found? {
            *names_bound_row |= found.bound.is_some();
            if found.bound.is_none() && named.iter().all(|(other, _)| other.table != found.table) {
                named.push((found, ast.span));
            }
            return Ok(());
        }
        let children = match &ast.kind {
            Kind::Call(name, arguments) if self.is_aggregate(&name.text, arguments) => Vec::new(),
            Kind::Index(_, index) if !self.is_mask(index) => vec![&**index],
            kind => kind.children(),
        };
        children.into_iter().try_for_each(|child| self.find_tables(child, named, names_bound_row))
    }

    fn is_aggregate(&self, name: &str, arguments: &[Ast]) -> bool {
        arguments.len() == 1
            && AGGREGATES.contains(&&*name.to_lowercase())
            && !self.is_external(name)
    }

    /// Whether what is in square brackets chooses rows, rather than giving a position. It is decided by
    /// its form, because its names have no meaning before the table to go over is known.
    pub(super) fn is_mask(&mut self, ast: &Ast) -> bool {
        match &ast.kind {
            Kind::Not(_) | Kind::Complement(_) => true,
            Kind::Chain(level, ..) => *level <= Level::BitAnd,
            Kind::Choice(parts) => self.is_mask(&parts[1]) && self.is_mask(&parts[2]),
            Kind::Call(name, arguments) => match &*name.text.to_lowercase() {
                "default" => arguments.iter().all(|argument| self.is_mask(argument)),
                name => super::calls::CONDITIONS.contains(&name),
            },
            Kind::Index(base, _) => self.is_mask(base),
            _ => self.is_boolean_column(ast),
        }
    }

    fn is_boolean_column(&mut self, ast: &Ast) -> bool {
        let found = match &ast.kind {
            Kind::Member(base, column) => {
                let mut base = &**base;
                while let Kind::Index(inner, _) = &base.kind {
                    base = inner;
                }
                let owner = self.reference(base, true).unwrap_or(None);
                owner.map(|owner| (owner.table, column.text.clone()))
            }
            _ => {
                let found = self.reference(ast, false).unwrap_or(None);
                found.map(|found| (found.table, found.column.unwrap_or(found.name)))
            }
        };
        found.is_some_and(|(table, column)| {
            self.has_column(table, &column)
                && matches!(self.scope.use_column(table, &column), Ok((_, Type::Bool)))
        })
    }

    /// Makes the innermost aggregate leave out the rows that fail a condition.
    pub(super) fn mask(&mut self, ast: &Ast) -> Result {
        let Some(depth) = self.loops.len().checked_sub(1) else {
            return ast.span.fail(
                "a condition in square brackets chooses the rows of an aggregate, \
                 as in `sum(jets.pt[jets.pt > 30])`",
            );
        };
        let node = self.condition(ast)?;
        let over = &mut self.loops[depth];
        if node.slots >> (self.context.rows.len() + depth) == 0 {
            return ast.span.fail(
                "this condition is the same for every row that the aggregate goes over; \
                 name the table in it, as in `jets[jets.pt > 30]`",
            );
        }
        let text: String = ast.span.of(self.text).split_whitespace().collect();
        if over.mask.as_ref().is_some_and(|(_, other)| *other != text) {
            return ast
                .span
                .fail("an aggregate takes one condition on its rows; join them with `&&`");
        }
        over.mask = Some((node, text));
        Ok(())
    }
}
