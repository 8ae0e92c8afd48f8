//! From a tree of syntax to one of operations: names are looked up, and types checked.

mod aggregates;
mod calls;
mod columns;
mod names;
mod number;
mod operators;
mod source;
mod vectors;

use std::sync::Arc;

use self::aggregates::Loop;
use self::number::Number;
use self::vectors::Vector;
use crate::error::{Result, Span};
use crate::node::{Node, Op, Over, Row, Which};
use crate::syntax::{self, Ast, Kind};
use crate::{Context, Expression, MAX_ROWS, Plain, Scope, Type};

/// The most nodes that may be copied. A function of a row repeats the row's index, so nesting such
/// functions doubles the tree at each level.
const MAX_COPIED: usize = 100_000;

enum Value {
    Number(Number),
    Condition(Node),
    Row(Row),
    Vector(Vector),
    Text,
}

struct Checker<'a> {
    text: &'a str,
    context: Context<'a>,
    scope: &'a mut dyn Scope,
    /// The aggregates around what is being checked, from the outermost.
    loops: Vec<Loop>,
    /// Whether the last digits of what is being checked matter, as they do under `%` and `==`.
    digits_matter: bool,
    /// The type of the column that was read last.
    last_type: Type,
    copied: usize,
}

pub fn compile(
    text: &str,
    context: Context,
    scope: &mut dyn Scope,
    must_be_condition: bool,
) -> Result<Expression> {
    let ast = syntax::parse(text)?;
    if context.rows.len() > MAX_ROWS {
        return ast.span.fail(format!("an expression can be about {MAX_ROWS} rows at most"));
    }
    let (loops, last_type) = (Vec::new(), Type::F64);
    let mut checker =
        Checker { text, context, scope, loops, digits_matter: false, last_type, copied: 0 };
    let value = checker.value(&ast)?;
    let is_condition = must_be_condition || matches!(value, Value::Condition(_));
    let root = match is_condition {
        true => checker.as_condition(value, ast.span)?,
        false => checker.as_number(value, ast.span)?.result(),
    };
    let plain = match root.op {
        Op::Column(Row { which: Which::Slot(row), .. }, column) => {
            Some(Plain::Column { row, column, of: checker.last_type })
        }
        Op::Id(id) => Some(Plain::Id(id)),
        _ => None,
    };
    Ok(Expression { text: text.into(), root: Arc::new(root), is_condition, plain })
}

impl Checker<'_> {
    fn value(&mut self, ast: &Ast) -> Result<Value> {
        let span = ast.span;
        match &ast.kind {
            Kind::Real(value) => {
                Ok(Value::Number(Number::real(Node::new(Op::Constant(*value), span))))
            }
            Kind::Whole(value) => Ok(Value::Number(Number::whole((*value).into(), span))),
            Kind::Text(_) => Ok(Value::Text),
            Kind::Name(name) => self.name(name, false, span),
            Kind::Member(base, name) => self.member(base, name, span),
            Kind::Index(base, index) => self.index(base, index, span),
            Kind::Call(name, arguments) => self.call(name, arguments, span),
            Kind::Negate(inner) => self.negate(inner, span),
            Kind::Complement(inner) => self.complement(inner, span),
            Kind::Not(inner) => self.condition(inner).map(|node| Value::Condition(node.negated())),
            Kind::Chain(level, first, rest) => self.chain(*level, first, rest, span),
            Kind::Choice(parts) => self.choice(parts, span),
        }
    }

    fn copy_row(&mut self, row: &Row) -> Result<Row> {
        if let Which::At(index) = &row.which {
            self.count_copy(index)?;
        }
        Ok(row.clone())
    }

    fn copy_over(&mut self, over: &Over) -> Result<Over> {
        over.mask.iter().try_for_each(|mask| self.count_copy(mask))?;
        Ok(over.clone())
    }

    fn count_copy(&mut self, node: &Node) -> Result {
        self.copied += node.size;
        if self.copied > MAX_COPIED {
            return node.span.fail(format!(
                "this would repeat over {MAX_COPIED} operations; define a column for it"
            ));
        }
        Ok(())
    }

    fn number(&mut self, ast: &Ast) -> Result<Number> {
        let value = self.value(ast)?;
        self.as_number(value, ast.span)
    }

    /// A number that is computed with as a double.
    fn double(&mut self, ast: &Ast) -> Result<Node> {
        Ok(self.number(ast)?.double(self.digits_matter))
    }

    fn condition(&mut self, ast: &Ast) -> Result<Node> {
        let value = self.minding_digits(false, |checker| checker.value(ast))?;
        self.as_condition(value, ast.span)
    }

    fn minding_digits<T>(&mut self, matter: bool, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.digits_matter, matter);
        let result = check(self);
        self.digits_matter = outer;
        result
    }

    fn as_number(&mut self, value: Value, span: Span) -> Result<Number> {
        match self.sole_column(value, span)? {
            Value::Number(number) => Ok(number),
            Value::Condition(node) => Ok(Number::integer(node, 1)),
            other => span.fail(format!("expected a number, not {}", self.describe(&other))),
        }
    }

    fn as_condition(&mut self, value: Value, span: Span) -> Result<Node> {
        match self.sole_column(value, span)? {
            Value::Condition(node) => Ok(node),
            Value::Number(number) if number.is_bit_test => Ok(number.nonzero()),
            other => span.fail(format!("expected a condition, not {}", self.describe(&other))),
        }
    }

    fn describe(&self, value: &Value) -> String {
        match value {
            Value::Number(_) => "a number; compare it, as in `x != 0` or `x > 20`".into(),
            Value::Condition(_) => "a condition".into(),
            Value::Row(row) => match self.scope.column_names(row.table).first() {
                Some(column) => format!("a row; name one of its columns, as in `.{column}`"),
                None => "a row".into(),
            },
            Value::Vector(_) => "a four-vector; take a quantity of it, as in `mass(a + b)`".into(),
            Value::Text => "a text, which only a correction can take".into(),
        }
    }
}
