//! From a text to a tree, with no regard to what names mean.

mod lexer;
mod parser;

pub use parser::parse;

use crate::error::Span;

#[derive(Debug)]
pub struct Ast {
    pub kind: Kind,
    pub span: Span,
    /// The levels of the tree from here down, which bound the recursion of all later steps.
    height: usize,
}

#[derive(Debug)]
pub enum Kind {
    Real(f64),
    Whole(u64),
    Text(String),
    Name(String),
    Member(Box<Ast>, Word),
    Index(Box<Ast>, Box<Ast>),
    Call(Word, Vec<Ast>),
    Negate(Box<Ast>),
    Complement(Box<Ast>),
    Not(Box<Ast>),
    /// Operators of one level, from left to right. A long list of them makes the tree no deeper.
    Chain(Level, Box<Ast>, Vec<(Operator, Ast)>),
    Choice(Box<[Ast; 3]>),
}

#[derive(Debug)]
pub struct Word {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub struct Operator {
    /// In its usual spelling: `&&` for `and`, `^` for `**`.
    pub symbol: &'static str,
    pub span: Span,
}

/// How tightly an operator binds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Choice,
    Or,
    And,
    Not,
    Compare,
    BitOr,
    BitAnd,
    Shift,
    Sum,
    Product,
    Sign,
    Power,
}

impl Kind {
    pub fn children(&self) -> Vec<&Ast> {
        match self {
            Self::Real(_) | Self::Whole(_) | Self::Text(_) | Self::Name(_) => Vec::new(),
            Self::Member(one, _) | Self::Negate(one) | Self::Complement(one) | Self::Not(one) => {
                vec![one]
            }
            Self::Index(base, index) => vec![base, index],
            Self::Call(_, arguments) => arguments.iter().collect(),
            Self::Chain(_, first, rest) => {
                [&**first].into_iter().chain(rest.iter().map(|(_, ast)| ast)).collect()
            }
            Self::Choice(parts) => parts.iter().collect(),
        }
    }
}
