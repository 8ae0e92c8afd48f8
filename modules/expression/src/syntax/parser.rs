//! From tokens to a tree.

use super::lexer::{Token, tokens};
use super::{Ast, Kind, Level, Operator, Word};
use crate::MAX_DEPTH;
use crate::error::{Fault, Result, Span};

pub fn parse(text: &str) -> Result<Ast> {
    let mut parser = Parser { text, tokens: tokens(text)?, at: 0, depth: 0 };
    if let (Token::End, span) = parser.peek() {
        return span.fail("the expression is empty");
    }
    let ast = parser.expression(None)?;
    match parser.peek() {
        (Token::End, _) => Ok(ast),
        (Token::Symbol(close @ (")" | "]")), span) => {
            span.fail(format!("this `{close}` closes nothing"))
        }
        _ => Err(parser.expected("an operator")),
    }
}

struct Parser<'a> {
    text: &'a str,
    tokens: Vec<(Token<'a>, Span)>,
    at: usize,
    depth: usize,
}

fn level_of(token: Token) -> Option<(Level, &'static str)> {
    let Token::Symbol(symbol) = token else { return None };
    let level = match symbol {
        "?" => Level::Choice,
        "||" => Level::Or,
        "&&" => Level::And,
        "<" | "<=" | ">" | ">=" | "==" | "!=" => Level::Compare,
        "|" => Level::BitOr,
        "&" => Level::BitAnd,
        "<<" | ">>" => Level::Shift,
        "+" | "-" => Level::Sum,
        "*" | "/" | "%" => Level::Product,
        "^" => Level::Power,
        _ => return None,
    };
    Some((level, symbol))
}

fn too_deep(span: Span) -> Fault {
    span.fault(format!("an expression can be {MAX_DEPTH} levels deep; define a column for a part"))
}

fn tree(kind: Kind, span: Span) -> Result<Ast> {
    let height = 1 + kind.children().iter().map(|child| child.height).max().unwrap_or(0);
    if height > MAX_DEPTH { Err(too_deep(span)) } else { Ok(Ast { kind, span, height }) }
}

/// C++ reads `a & 2 == 2` as `a & (2 == 2)`, and Python as `(a & 2) == 2`.
fn refuse_bits_in_comparison(operand: &Ast) -> Result {
    let Kind::Chain(Level::BitAnd | Level::BitOr, first, rest) = &operand.kind else {
        return Ok(());
    };
    let is_in_brackets = operand.span.start < first.span.start;
    if is_in_brackets {
        return Ok(());
    }
    let Operator { symbol, span } = rest[0].0;
    span.fail(format!(
        "`{symbol}` beside a comparison needs brackets, as in `(flags {symbol} 2) == 2`; \
         to join conditions, write `{symbol}{symbol}`"
    ))
}

impl<'a> Parser<'a> {
    fn peek(&self) -> (Token<'a>, Span) {
        self.tokens[self.at]
    }

    fn take(&mut self, symbol: &'static str) -> bool {
        let is_there = self.peek().0 == Token::Symbol(symbol);
        self.at += usize::from(is_there);
        is_there
    }

    /// From `start` to the last token that was taken.
    fn since(&self, start: Span) -> Span {
        start.join(self.tokens[self.at - 1].1)
    }

    fn expected(&self, what: &str) -> Fault {
        let (token, span) = self.peek();
        span.fault(match token {
            Token::End => format!("expected {what}, but the expression ends"),
            Token::Symbol(":") => format!(
                "expected {what}, not `:`; a name with such a character stands between backticks"
            ),
            Token::Symbol("|") => format!("expected {what}, not `|`; a magnitude is `abs(x)`"),
            _ => format!("expected {what}, not `{}`", span.of(self.text)),
        })
    }

    fn close(&mut self, opening: Span, symbol: &'static str) -> Result {
        if self.take(symbol) {
            Ok(())
        } else if self.peek().0 == Token::End {
            opening.fail(format!("this `{}` has no `{symbol}`", opening.of(self.text)))
        } else {
            Err(self.expected(&format!("an operator or `{symbol}`")))
        }
    }

    /// Goes on while operators bind more tightly than `above`.
    fn expression(&mut self, above: Option<Level>) -> Result<Ast> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(too_deep(self.peek().1));
        }
        let mut left = self.operand(above)?;
        while let Some((level, _)) = level_of(self.peek().0).filter(|next| Some(next.0) > above) {
            left =
                if level == Level::Choice { self.choice(left) } else { self.chain(level, left) }?;
        }
        self.depth -= 1;
        Ok(left)
    }

    fn choice(&mut self, condition: Ast) -> Result<Ast> {
        let (start, mark) = (condition.span, self.peek().1);
        self.at += 1;
        let yes = self.expression(None)?;
        self.close(mark, ":")?;
        let no = self.expression(None)?;
        tree(Kind::Choice(Box::new([condition, yes, no])), self.since(start))
    }

    fn chain(&mut self, level: Level, first: Ast) -> Result<Ast> {
        let mut rest = Vec::new();
        while let Some((_, symbol)) = level_of(self.peek().0).filter(|next| next.0 == level) {
            let operator = Operator { symbol, span: self.peek().1 };
            self.at += 1;
            // An exponent takes any further powers: 2^3^2 is 2^9.
            rest.push((operator, self.expression(Some(level.min(Level::Sign)))?));
        }
        let span = self.since(first.span);
        let kind = Kind::Chain(level, Box::new(first), rest);
        if level == Level::Compare {
            kind.children().into_iter().try_for_each(refuse_bits_in_comparison)?;
        }
        tree(kind, span)
    }

    fn operand(&mut self, above: Option<Level>) -> Result<Ast> {
        let (token, start) = self.peek();
        let (level, kind): (_, fn(_) -> _) = match token {
            Token::Symbol("not") if above > Some(Level::Not) => {
                return start.fail("`not` needs brackets here, as in `(not a)`");
            }
            Token::Symbol("not") => (Level::Not, Kind::Not),
            Token::Symbol("!") => (Level::Sign, Kind::Not),
            Token::Symbol("-") => (Level::Sign, Kind::Negate),
            Token::Symbol("~") => (Level::Sign, Kind::Complement),
            Token::Symbol("+") => {
                self.at += 1;
                return self.expression(Some(Level::Sign));
            }
            _ => return self.atom().and_then(|atom| self.suffixes(atom)),
        };
        self.at += 1;
        let inner = self.expression(Some(level))?;
        tree(kind(Box::new(inner)), self.since(start))
    }

    fn atom(&mut self) -> Result<Ast> {
        let (token, start) = self.peek();
        if self.take("(") {
            let inner = self.expression(None)?;
            self.close(start, ")")?;
            return Ok(Ast { span: self.since(start), ..inner });
        }
        let kind = match token {
            Token::Real(value) => Kind::Real(value),
            Token::Whole(value) => Kind::Whole(value),
            Token::Text(text) => Kind::Text(text.into()),
            Token::Name(name) | Token::Qualified(name) => {
                self.at += 1;
                let is_function = name == "index" || token == Token::Qualified(name);
                let kind = match self.arguments()? {
                    Some(arguments) if is_function || !arguments.is_empty() => {
                        Kind::Call(Word { text: name.into(), span: start }, arguments)
                    }
                    // CMSSW writes a column as a method, `pt()`.
                    _ => Kind::Name(name.into()),
                };
                return tree(kind, self.since(start));
            }
            Token::Symbol(_) | Token::End => return Err(self.expected("a value")),
        };
        self.at += 1;
        tree(kind, start)
    }

    fn arguments(&mut self) -> Result<Option<Vec<Ast>>> {
        let opening = self.peek().1;
        if !self.take("(") {
            return Ok(None);
        }
        let mut arguments = Vec::new();
        if !self.take(")") {
            arguments.push(self.expression(None)?);
            while self.take(",") {
                arguments.push(self.expression(None)?);
            }
            self.close(opening, ")")?;
        }
        Ok(Some(arguments))
    }

    fn suffixes(&mut self, mut base: Ast) -> Result<Ast> {
        loop {
            let (start, opening) = (base.span, self.peek().1);
            let kind = if self.take("[") {
                let index = self.expression(None)?;
                self.close(opening, "]")?;
                Kind::Index(Box::new(base), Box::new(index))
            } else if self.take(".") {
                self.member(base)?
            } else {
                return Ok(base);
            };
            base = tree(kind, self.since(start))?;
        }
    }

    /// A column, or a method in the form of the function or the index that it stands for.
    fn member(&mut self, base: Ast) -> Result<Kind> {
        let (Token::Name(name), span) = self.peek() else {
            return Err(self.expected("a column's name"));
        };
        self.at += 1;
        let word = |text: &str| Word { text: text.into(), span };
        let Some(mut arguments) = self.arguments()? else {
            return Ok(Kind::Member(Box::new(base), word(name)));
        };
        Ok(match (name, arguments.len()) {
            ("size" | "index", 0) => Kind::Call(word(name), vec![base]),
            (_, 0) => Kind::Member(Box::new(base), word(name)),
            ("at", 1) => Kind::Index(Box::new(base), Box::new(arguments.remove(0))),
            ("at", 2) => {
                let span = self.since(base.span);
                let index = Kind::Index(Box::new(base), Box::new(arguments.remove(0)));
                arguments.insert(0, tree(index, span)?);
                Kind::Call(word("default"), arguments)
            }
            _ => {
                arguments.insert(0, base);
                Kind::Call(word(name), arguments)
            }
        })
    }
}
