//! Operators, and the choices between values.

use super::{Checker, Number, Value};
use crate::error::{Result, Span};
use crate::math::{self, Comparison};
use crate::node::{Node, Op};
use crate::syntax::{Ast, Level, Operator};

impl Checker<'_> {
    pub(super) fn chain(
        &mut self,
        level: Level,
        first: &Ast,
        rest: &[(Operator, Ast)],
        span: Span,
    ) -> Result<Value> {
        match level {
            Level::Or | Level::And => {
                let mut parts = vec![self.condition(first)?];
                for (_, ast) in rest {
                    parts.push(self.condition(ast)?);
                }
                Ok(logic(level, parts, span))
            }
            Level::Compare => self.comparisons(first, rest, span),
            Level::BitOr | Level::BitAnd => {
                self.minding_digits(true, |checker| checker.bits(level, first, rest, span))
            }
            _ => {
                let has_remainder = rest.iter().any(|(operator, _)| operator.symbol == "%");
                let matter = self.digits_matter || has_remainder || level == Level::Shift;
                self.minding_digits(matter, |checker| {
                    let value = checker.value(first)?;
                    checker.arithmetic(value, first.span, rest)
                })
            }
        }
    }

    /// Between conditions, `&` and `|` are "and" and "or", as in NumPy.
    fn bits(
        &mut self,
        level: Level,
        first: &Ast,
        rest: &[(Operator, Ast)],
        span: Span,
    ) -> Result<Value> {
        let mut parts = match self.value(first)? {
            Value::Condition(node) => vec![node],
            value => return self.arithmetic(value, first.span, rest),
        };
        for (operator, ast) in rest {
            match self.value(ast)? {
                Value::Condition(node) => parts.push(node),
                _ => return mixed(operator),
            }
        }
        Ok(logic(level, parts, span))
    }

    fn arithmetic(&mut self, first: Value, span: Span, rest: &[(Operator, Ast)]) -> Result<Value> {
        let first = self.sole_column(first, span)?;
        if matches!(first, Value::Row(_) | Value::Vector(_))
            && ["+", "-"].contains(&rest[0].0.symbol)
        {
            let terms = rest.iter().map(|(operator, ast)| (operator.symbol == "-", ast));
            return self.vector_sum(first, span, terms).map(Value::Vector);
        }
        let mut left = self.as_number(first, span)?;
        for (operator, ast) in rest {
            let right = self.value(ast)?;
            if matches!((operator.symbol, &right), ("&" | "|", Value::Condition(_))) {
                return mixed(operator);
            }
            left =
                left.apply(operator.symbol, self.as_number(right, ast.span)?, self.digits_matter)?;
        }
        Ok(Value::Number(left))
    }

    fn comparisons(&mut self, first: &Ast, rest: &[(Operator, Ast)], span: Span) -> Result<Value> {
        let direction = |operator: &Operator| operator.symbol.as_bytes()[0];
        let is_equality = b"=!".contains(&direction(&rest[0].0));
        for (operator, _) in &rest[1..] {
            if is_equality || direction(operator) != direction(&rest[0].0) {
                return operator.span.fail(
                    "a chain of comparisons must rise or fall, as in `60 < m <= 120`; \
                     join others with `&&`",
                );
            }
        }
        let mut numbers = Vec::new();
        for ast in [first].into_iter().chain(rest.iter().map(|(_, ast)| ast)) {
            numbers.push(self.minding_digits(is_equality, |checker| checker.number(ast))?);
        }
        let is_exact = is_exact(&numbers);
        let mut nodes = numbers.into_iter().map(|number| number.double(is_equality && !is_exact));
        let first = Box::new(nodes.next().expect("a chain has a first operand"));
        let links = rest.iter().map(|(operator, _)| comparison(operator)).zip(nodes).collect();
        let op = if is_exact { Op::ExactCompare(first, links) } else { Op::Compare(first, links) };
        Ok(Value::Condition(Node::new(op, span)))
    }

    pub(super) fn negate(&mut self, inner: &Ast, span: Span) -> Result<Value> {
        let number = self.number(inner)?;
        if number.is_wide() {
            return Number::whole(0, span)
                .apply("-", number, self.digits_matter)
                .map(Value::Number);
        }
        let mut node = number.node.map(math::NEGATE);
        node.span = span;
        Ok(Value::Number(Number { node, is_bit_test: false, ..number }))
    }

    pub(super) fn complement(&mut self, inner: &Ast, span: Span) -> Result<Value> {
        match self.minding_digits(true, |checker| checker.value(inner))? {
            Value::Condition(node) => Ok(Value::Condition(node.negated())),
            value => {
                // Shifting by nothing insists on an integer.
                let number = self.as_number(value, inner.span)?;
                let number = number.apply(">>", Number::whole(0, span), true)?;
                Number::whole(-1, span).apply("-", number, true).map(Value::Number)
            }
        }
    }

    pub(super) fn choice(&mut self, parts: &[Ast; 3], span: Span) -> Result<Value> {
        let condition = self.condition(&parts[0])?;
        self.either(&parts[1], &parts[2], |[yes, no]| {
            Node::new(Op::Choice(Box::new([condition, yes, no])), span)
        })
    }

    /// A value that is one of two others, and has the type that holds both.
    pub(super) fn either(
        &mut self,
        a: &Ast,
        b: &Ast,
        join: impl FnOnce([Node; 2]) -> Node,
    ) -> Result<Value> {
        let numbers = match (self.value(a)?, self.value(b)?) {
            (Value::Condition(a), Value::Condition(b)) => {
                return Ok(Value::Condition(join([a, b])));
            }
            (first, second) => [self.as_number(first, a.span)?, self.as_number(second, b.span)?],
        };
        Ok(Value::Number(match (numbers[0].bits, numbers[1].bits) {
            (Some(a), Some(b)) => {
                Number::integer(join(numbers.map(|number| number.node)), a.max(b))
            }
            _ => Number::real(join(numbers.map(|number| number.double(self.digits_matter)))),
        }))
    }
}

fn is_exact(numbers: &[Number]) -> bool {
    numbers.iter().all(|number| number.bits.is_some()) && numbers.iter().any(Number::is_wide)
}

fn logic(level: Level, parts: Vec<Node>, span: Span) -> Value {
    let is_and = matches!(level, Level::And | Level::BitAnd);
    Value::Condition(Node::new(if is_and { Op::All(parts) } else { Op::Any(parts) }, span))
}

fn mixed(Operator { symbol, span }: &Operator) -> Result<Value> {
    span.fail(format!("`{symbol}` takes two integers or two conditions, not one of each"))
}

fn comparison(operator: &Operator) -> Comparison {
    match operator.symbol {
        "<" => Comparison::Less,
        "<=" => Comparison::AtMost,
        ">" => Comparison::Greater,
        ">=" => Comparison::AtLeast,
        "==" => Comparison::Equal,
        _ => Comparison::Unequal,
    }
}
