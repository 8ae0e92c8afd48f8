//! Text to a formula. As in correctionlib, a sign binds tighter than `^`: `-x^2` is `(-x)^2`.

use std::collections::HashMap;
use std::fmt::Display;

use super::operation::Operation;
use super::{Formula, Step};

/// Of brackets, calls and operators that wait for their right side.
const MAX_DEPTH: usize = 200;

/// The register that has a term's value, or what is wrong.
type Parsed<T = u32> = Result<T, String>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Term {
    /// Its bits.
    Constant(u64),
    Column(usize),
    Parameter(usize),
    Step(Operation, [u32; 2]),
}

pub(super) fn parse(text: &str, columns: &[usize]) -> Parsed<Formula> {
    let (formula, terms) = Default::default();
    let mut parser = Parser { text, rest: text, columns, formula, terms };
    parser.formula.result = parser.expression(0, 0)?;
    if !parser.rest.is_empty() {
        return Err(parser.error("expected an operator"));
    }
    Ok(Formula { registers: parser.terms.len(), ..parser.formula })
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    columns: &'a [usize],
    formula: Formula,
    terms: HashMap<Term, u32>,
}

impl<'a> Parser<'a> {
    fn register(&mut self, term: Term) -> u32 {
        let next = self.terms.len() as u32;
        *self.terms.entry(term).or_insert_with(|| {
            match term {
                Term::Constant(bits) => self.formula.constants.push((next, f64::from_bits(bits))),
                Term::Column(column) => self.formula.variables.push((next, column)),
                Term::Parameter(index) => self.formula.parameters.push((next, index)),
                Term::Step(operation, operands) => {
                    self.formula.steps.push(Step { operation, operands, result: next });
                }
            }
            next
        })
    }

    /// Takes the operators of at least the precedence `lowest`.
    fn expression(&mut self, lowest: u8, depth: usize) -> Parsed {
        if depth > MAX_DEPTH {
            return Err(self.error(format_args!("terms are nested more than {MAX_DEPTH} deep")));
        }
        let is_negated = self.take("-");
        let mut left = self.atom(depth)?;
        if is_negated {
            left = self.register(Term::Step(Operation::Negate, [left; 2]));
        }
        while let Some(&(_, precedence, operation)) = (Operation::INFIX.iter())
            .find(|(symbol, precedence, _)| *precedence >= lowest && self.take(symbol))
        {
            let groups_left = operation != Operation::Power;
            let right = self.expression(precedence + u8::from(groups_left), depth + 1)?;
            left = self.register(Term::Step(operation, [left, right]));
        }
        Ok(left)
    }

    fn atom(&mut self, depth: usize) -> Parsed {
        if self.take("(") {
            let inner = self.expression(0, depth + 1)?;
            return self.expect(")").map(|()| inner);
        }
        let term = if self.take("[") {
            Term::Parameter(self.index()?)
        } else if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            Term::Constant(self.literal()?.to_bits())
        } else {
            self.named(depth)?
        };
        Ok(self.register(term))
    }

    fn named(&mut self, depth: usize) -> Parsed<Term> {
        let start = self.rest;
        let name = self.take_while(|c| c.is_ascii_alphanumeric());
        if let Some((operation, has_second)) = Operation::function(name) {
            self.expect("(")?;
            let mut operands = [self.expression(0, depth + 1)?; 2];
            if has_second {
                self.expect(",")?;
                operands[1] = self.expression(0, depth + 1)?;
            }
            return self.expect(")").map(|()| Term::Step(operation, operands));
        }
        let variable = if name == "x" && self.take("[") {
            Some(self.index()?)
        } else {
            ["x", "y", "z", "t"].iter().position(|own| *own == name)
        };
        let wrong = match variable.map(|variable| self.columns.get(variable)) {
            Some(Some(&column)) => return Ok(Term::Column(column)),
            Some(None) => format!("this is beyond the {} `variables`", self.columns.len()),
            None if name.is_empty() => "expected a value".to_owned(),
            None => format!("`{name}` is no variable or function"),
        };
        self.rest = start;
        Err(self.error(wrong))
    }

    /// What follows `[`.
    fn index(&mut self) -> Parsed<usize> {
        self.skip_blanks();
        let index = self.take_while(|c| c.is_ascii_digit()).parse();
        let index = index.map_err(|_| self.error("expected an index"))?;
        self.expect("]").map(|()| index)
    }

    fn literal(&mut self) -> Parsed<f64> {
        let start = self.rest;
        self.take_while(|c| c.is_ascii_digit() || c == '.');
        if let Some(exponent) = self.rest.strip_prefix(['e', 'E']) {
            self.rest = exponent.strip_prefix(['-', '+']).unwrap_or(exponent);
            self.take_while(|c| c.is_ascii_digit());
        }
        let value = start[..start.len() - self.rest.len()].parse::<f64>();
        // The package reads what is too large as the largest double.
        value.map(|value| value.min(f64::MAX)).map_err(|_| {
            self.rest = start;
            self.error("expected a number")
        })
    }

    fn take_while(&mut self, is_part: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.find(|c| !is_part(c)).unwrap_or(self.rest.len()));
        taken
    }

    fn skip_blanks(&mut self) {
        self.rest = self.rest.trim_ascii_start();
    }

    /// Skips blanks, whether `symbol` follows them or not.
    fn take(&mut self, symbol: &str) -> bool {
        self.skip_blanks();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.take(symbol) {
            Ok(())
        } else {
            Err(self.error(format_args!("expected `{symbol}`")))
        }
    }

    fn error(&self, message: impl Display) -> String {
        // All that has been taken is ASCII.
        let character = self.text.len() - self.rest.len() + 1;
        format!("at character {character} of the formula, `{:.20}`: {message}", self.rest)
    }
}
