//! Functions.

use std::f64::consts;

use super::aggregates::AGGREGATES;
use super::vectors::{OF_PAIRS, Property};
use super::{Checker, Number, Value};
use crate::Argument;
use crate::error::{Result, Span, suggest};
use crate::math::{self, Binary};
use crate::node::{External, Node, Op, Row, Which};
use crate::syntax::{Ast, Kind, Word};

/// The functions that always give a condition.
pub const CONDITIONS: [&str; 8] =
    ["any", "all", "isnan", "isinf", "isfinite", "finite", "test_bit", "testbit"];

/// The functions that are in no other list.
const OTHERS: [&str; 7] = ["pow", "power", "fmod", "clamp", "default", "index", "first_known"];

impl Checker<'_> {
    pub(super) fn is_external(&self, name: &str) -> bool {
        self.scope.function_names().iter().any(|known| known == name)
    }

    pub(super) fn call(&mut self, name: &Word, arguments: &[Ast], span: Span) -> Result<Value> {
        if self.is_external(&name.text) {
            return self.external(name, arguments, span);
        }
        // ROOT capitalizes what C++ and CMSSW do not.
        let lower = name.text.to_lowercase();
        let real = |node| Ok(Value::Number(Number::real(node)));
        let constant = |value| real(Node::new(Op::Constant(value), span));
        match (&*lower, arguments) {
            (name, [one]) if AGGREGATES.contains(&name) => self.aggregate(name, one, span),
            ("min", [first, rest @ ..]) => self.fold(math::MIN, first, rest),
            ("max", [first, rest @ ..]) => self.fold(math::MAX, first, rest),
            ("clamp", [value, low, high]) => {
                let above = self.double(value)?.fold(math::MAX, self.double(low)?);
                real(above.fold(math::MIN, self.double(high)?))
            }
            ("pow" | "power", [a, b]) => self.operator("^", a, b).map(Value::Number),
            ("fmod", [a, b]) => self.operator("%", a, b).map(Value::Number),
            ("test_bit" | "testbit", [flags, bit]) => {
                let tested = self.minding_digits(true, |checker| {
                    let mask = Number::whole(1, span).apply("<<", checker.number(bit)?, true)?;
                    checker.number(flags)?.apply("&", mask, true)
                });
                Ok(Value::Condition(tested?.nonzero()))
            }
            ("isnan", [one]) => Ok(Value::Condition(self.number(one)?.node.map(math::IS_NAN))),
            ("isinf", [one]) => Ok(Value::Condition(self.number(one)?.node.map(math::IS_INFINITE))),
            ("isfinite" | "finite", [one]) => {
                Ok(Value::Condition(self.number(one)?.node.map(math::IS_FINITE)))
            }
            ("default" | "alt", [value, other]) => {
                self.either(value, other, |both| Node::new(Op::Default(Box::new(both)), span))
            }
            ("index", [] | [_]) => self.position(arguments.first(), span),
            ("first_known", [first, others @ ..]) => self.first_known(first, others),
            ("pi", []) => constant(consts::PI),
            ("twopi", []) => constant(consts::TAU),
            ("piover2", []) => constant(consts::FRAC_PI_2),
            ("e", []) => constant(consts::E),
            _ => self.listed(name, &lower, arguments, span),
        }
    }

    fn listed(&mut self, name: &Word, lower: &str, arguments: &[Ast], span: Span) -> Result<Value> {
        let of_one = math::OF_ONE.iter().find(|(known, _)| *known == lower);
        let of_two = math::OF_TWO.iter().find(|(known, _)| *known == lower);
        let node = match (of_one, of_two, Property::named(lower), arguments) {
            (Some(&(_, function)), _, _, [one]) => self.double(one)?.map(function),
            (_, Some(&(_, function)), _, [a, b]) => self.double(a)?.fold(function, self.double(b)?),
            (_, _, Some(property), [first, rest @ ..]) => {
                let value = self.value(first)?;
                let sum =
                    self.vector_sum(value, first.span, rest.iter().map(|ast| (false, ast)))?;
                self.property(&sum, property, span)?
            }
            _ if OF_PAIRS.iter().any(|known| known.eq_ignore_ascii_case(lower)) => {
                self.of_pair(name, arguments, span)?
            }
            _ => {
                let takes = match lower {
                    "min" | "max" => "a list, or several numbers",
                    _ if AGGREGATES.contains(&lower) => {
                        "one argument; to choose rows, write as in `sum(jets.pt[jets.pt > 30])`"
                    }
                    "clamp" => "three arguments: the value, the lowest and the highest",
                    "first_known" => "one name or more",
                    "index" => "one row, or none for the current row",
                    "test_bit" | "testbit" => "two arguments: the flags and the bit's number",
                    _ if of_one.is_some() || CONDITIONS.contains(&lower) => "one argument",
                    _ if of_two.is_some() || OTHERS.contains(&lower) => "two arguments",
                    _ => return self.external(name, arguments, span),
                };
                return span.fail(format!("`{}` takes {takes}", name.text));
            }
        };
        Ok(Value::Number(Number::real(node)))
    }

    fn operator(&mut self, symbol: &str, a: &Ast, b: &Ast) -> Result<Number> {
        let matter = self.digits_matter || symbol != "^";
        self.minding_digits(matter, |checker| {
            checker.number(a)?.apply(symbol, checker.number(b)?, matter)
        })
    }

    fn fold(&mut self, function: Binary, first: &Ast, rest: &[Ast]) -> Result<Value> {
        let mut node = self.double(first)?;
        for ast in rest {
            node = node.fold(function, self.double(ast)?);
        }
        Ok(Value::Number(Number::real(node)))
    }

    /// For a branch that some files have under another name. If none is known, the first is at fault.
    fn first_known(&mut self, first: &Ast, others: &[Ast]) -> Result<Value> {
        fn is_name(ast: &Ast) -> bool {
            match &ast.kind {
                Kind::Member(base, _) => is_name(base),
                kind => matches!(kind, Kind::Name(_)),
            }
        }
        let names = std::iter::once(first).chain(others);
        if let Some(ast) = names.clone().find(|ast| !is_name(ast)) {
            return ast.span.fail("`first_known` takes only names, such as `MET.pt`");
        }
        for ast in names {
            let is_known = match self.reference(ast, false) {
                Ok(Some(found)) => found.column.is_none_or(|it| self.has_column(found.table, &it)),
                _ => false,
            };
            if is_known {
                return self.value(ast);
            }
        }
        self.value(first)
    }

    fn position(&mut self, argument: Option<&Ast>, span: Span) -> Result<Value> {
        let row = match (argument, self.current_row()) {
            (Some(ast), _) => match self.value(ast)? {
                Value::Row(row) => row,
                _ => return ast.span.fail("expected a row, as in `index(a)`"),
            },
            (None, Some((slot, table))) => {
                Row { table, name: String::new(), span, which: Which::Slot(slot) }
            }
            (None, None) => {
                return span.fail("there is no current row; name one, as in `index(a)`");
            }
        };
        if let Some(why) = self.scope.why_no_index(row.table) {
            return span.fail(why);
        }
        Ok(Value::Number(Number::integer(Node::new(Op::Position(row), span), 32)))
    }

    fn external(&mut self, name: &Word, arguments: &[Ast], span: Span) -> Result<Value> {
        let kinds = Vec::from_iter(arguments.iter().map(|ast| match &ast.kind {
            Kind::Text(text) => Argument::Text(text),
            _ => Argument::Number,
        }));
        let bound =
            self.scope.function(&name.text, &kinds).map_err(|why| span.fault_in_lines(&why))?;
        let Some(function) = bound else {
            let mut known = self.scope.function_names();
            let lists = [&AGGREGATES[..], &OF_PAIRS, &CONDITIONS, &OTHERS].concat().into_iter();
            let lists = lists.chain(math::OF_ONE.iter().map(|(name, _)| *name));
            known.extend(lists.chain(math::OF_TWO.iter().map(|(name, _)| *name)).map(String::from));
            known.extend(Property::names());
            let Word { text, span } = name;
            return span.fail(format!("the function `{text}` is unknown{}", suggest(text, &known)));
        };
        let mut numbers = Vec::new();
        for (ast, _) in arguments.iter().zip(kinds).filter(|(_, kind)| *kind == Argument::Number) {
            numbers.push(self.double(ast)?);
        }
        Ok(Value::Number(Number::real(Node::new(Op::Call(External(function), numbers), span))))
    }
}
