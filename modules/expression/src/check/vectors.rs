//! Four-vectors, which exist only here: what is evaluated is always a number of one.

use super::aggregates::reduce;
use super::{Checker, Value};
use crate::error::{Result, Span};
use crate::math;
use crate::node::{MAX_LEGS, Node, Op, Over, Quantity, Reduction, Row};
use crate::syntax::{Ast, Word};

/// The functions of two four-vectors that are not of their sum.
pub const OF_PAIRS: [&str; 5] = ["deltaR", "deltaR2", "deltaPhi", "deltaEta", "mt"];

pub enum Vector {
    Row(Row),
    /// The first, and the others with whether each is subtracted.
    Sum(Box<Vector>, Vec<(bool, Vector)>),
    /// The sum over a table's rows.
    Over(Box<Over>, Box<Vector>),
}

impl From<Row> for Vector {
    fn from(row: Row) -> Self {
        Self::Row(row)
    }
}

impl Vector {
    /// The rows, if it only adds a few from left to right.
    fn legs(&self) -> Option<Vec<&Row>> {
        match self {
            Self::Row(row) => Some(vec![row]),
            Self::Sum(first, rest) => {
                let mut legs = first.legs()?;
                for term in rest {
                    let (false, Self::Row(row)) = term else { return None };
                    legs.push(row);
                }
                (legs.len() <= MAX_LEGS).then_some(legs)
            }
            Self::Over(..) => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Property {
    Mass,
    Pt,
    Eta,
    Phi,
    Rapidity,
    Energy,
    Px,
    Py,
    Pz,
    P,
    Et,
    Theta,
}

const PROPERTIES: [(&str, Property); 14] = [
    ("mass", Property::Mass),
    ("pt", Property::Pt),
    ("eta", Property::Eta),
    ("phi", Property::Phi),
    ("rapidity", Property::Rapidity),
    ("energy", Property::Energy),
    ("px", Property::Px),
    ("py", Property::Py),
    ("pz", Property::Pz),
    ("p", Property::P),
    ("et", Property::Et),
    ("theta", Property::Theta),
    ("m", Property::Mass),
    ("e", Property::Energy),
];

impl Property {
    pub fn named(name: &str) -> Option<Self> {
        PROPERTIES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|found| found.1)
    }

    pub fn names() -> Vec<String> {
        PROPERTIES.map(|(name, _)| name.to_string()).into()
    }
}

impl Checker<'_> {
    pub(super) fn as_vector(&self, value: Value, span: Span) -> Result<Vector> {
        match value {
            Value::Row(row) => Ok(row.into()),
            Value::Vector(vector) => Ok(vector),
            _ => span.fail("expected a row or a four-vector, such as `a` or `muons[0]`"),
        }
    }

    pub(super) fn vector_sum<'t>(
        &mut self,
        first: Value,
        span: Span,
        others: impl Iterator<Item = (bool, &'t Ast)>,
    ) -> Result<Vector> {
        let first = self.as_vector(first, span)?;
        let mut rest = Vec::new();
        for (is_subtracted, ast) in others {
            let value = self.value(ast)?;
            rest.push((is_subtracted, self.as_vector(value, ast.span)?));
        }
        Ok(if rest.is_empty() { first } else { Vector::Sum(Box::new(first), rest) })
    }

    pub(super) fn property(
        &mut self,
        vector: &Vector,
        property: Property,
        span: Span,
    ) -> Result<Node> {
        if let Vector::Row(row) = vector {
            let layout = self.layout(row);
            if let Some(column) = layout.column(property) {
                let row = self.copy_row(row)?;
                let value = self.read(row, column, span)?;
                return Ok(self.as_number(value, span)?.node);
            }
            if property == Property::Mass && layout.is_massless() {
                self.refuse_lost_mass(row, &layout)?;
                // Not a constant, since a row that is missing has no mass.
                let zero = Node::new(Op::Constant(0.0), span);
                return Ok(
                    Node::new(Op::Position(self.copy_row(row)?), span).fold(math::MULTIPLY, zero)
                );
            }
        }
        let mut of = |property| self.property(vector, property, span);
        Ok(match property {
            Property::Px => self.quantity(vector, Quantity::Px, span)?,
            Property::Py => self.quantity(vector, Quantity::Py, span)?,
            Property::Pz => self.quantity(vector, Quantity::Pz, span)?,
            Property::Energy => self.quantity(vector, Quantity::Energy, span)?,
            Property::Pt => self.quantity(vector, Quantity::Pt, span)?,
            Property::Mass => self.quantity(vector, Quantity::Mass, span)?,
            Property::Phi => of(Property::Py)?.fold(math::ATAN2, of(Property::Px)?),
            Property::Eta => {
                of(Property::Pz)?.fold(math::DIVIDE, of(Property::Pt)?).map(math::ASINH)
            }
            Property::Theta => of(Property::Pt)?.fold(math::ATAN2, of(Property::Pz)?),
            Property::P => of(Property::Pt)?.fold(math::NORM, of(Property::Pz)?),
            Property::Et => {
                let product = of(Property::Energy)?.fold(math::MULTIPLY, of(Property::Pt)?);
                product.fold(math::DIVIDE, of(Property::P)?)
            }
            Property::Rapidity => {
                of(Property::Pz)?.fold(math::DIVIDE, of(Property::Energy)?).map(math::ATANH)
            }
        })
    }

    fn quantity(&mut self, vector: &Vector, quantity: Quantity, span: Span) -> Result<Node> {
        if let Some(rows) = vector.legs() {
            let mut legs = Vec::new();
            for row in rows {
                legs.push((self.copy_row(row)?, self.source(row, quantity)?));
            }
            return Ok(Node::new(Op::Momentum(quantity, legs), span));
        }
        match (quantity, vector) {
            (Quantity::Pt, _) => {
                let px = self.quantity(vector, Quantity::Px, span)?;
                Ok(px.fold(math::NORM, self.quantity(vector, Quantity::Py, span)?))
            }
            (Quantity::Mass, _) => {
                let mut square = self.quantity(vector, Quantity::Energy, span)?.map(math::SQUARE);
                for component in [Quantity::Px, Quantity::Py, Quantity::Pz] {
                    let component = self.quantity(vector, component, span)?;
                    square = square.fold(math::SUBTRACT, component.map(math::SQUARE));
                }
                Ok(square.map(math::SQRT_OR_ZERO))
            }
            (_, Vector::Sum(first, rest)) => {
                let mut sum = self.quantity(first, quantity, span)?;
                for (is_subtracted, term) in rest {
                    let function = if *is_subtracted { math::SUBTRACT } else { math::ADD };
                    sum = sum.fold(function, self.quantity(term, quantity, span)?);
                }
                Ok(sum)
            }
            (_, Vector::Over(over, each)) => {
                let each = self.quantity(each, quantity, span)?;
                Ok(reduce(Reduction::Sum, self.copy_over(over)?, each, span))
            }
            (_, Vector::Row(_)) => unreachable!("a row is one leg"),
        }
    }

    pub(super) fn of_pair(&mut self, name: &Word, arguments: &[Ast], span: Span) -> Result<Node> {
        use Property::{Eta, Phi, Pt};
        let lower = name.text.to_lowercase();
        // The numbers that it takes of each of the two.
        let (properties, numbers): (&[_], _) = match &*lower {
            "deltaphi" => (&[Phi], "phi1, phi2"),
            "deltaeta" => (&[Eta], "eta1, eta2"),
            "mt" => (&[Pt, Phi], "pt1, phi1, pt2, phi2"),
            _ => (&[Eta, Phi], "eta1, phi1, eta2, phi2"),
        };
        if name.text == "DeltaPhi" {
            return name
                .span
                .fail("ROOT's `DeltaPhi` has two signs; write `deltaPhi(a, b)`, which is a - b");
        }
        if name.text.starts_with("DeltaR") && arguments.len() == 4 {
            return name.span.fail(format!(
                "ROOT's `DeltaR` orders its numbers differently; write `deltaR({numbers})`"
            ));
        }
        let mut nodes = Vec::new();
        for ast in arguments.iter().take(5) {
            match self.value(ast)? {
                value @ (Value::Row(_) | Value::Vector(_))
                    if nodes.len() % properties.len() == 0 =>
                {
                    let vector = self.as_vector(value, ast.span)?;
                    for &property in properties {
                        nodes.push(self.property(&vector, property, ast.span)?);
                    }
                }
                value => nodes.push(self.as_number(value, ast.span)?.node),
            }
        }
        if nodes.len() != 2 * properties.len() {
            return span
                .fail(format!("`{}` takes two rows or four-vectors, or `{numbers}`", name.text));
        }
        let constant = |value| Node::new(Op::Constant(value), span);
        let [a1, a2, b1, b2] = match <[Node; 4]>::try_from(nodes) {
            Ok(four) => four,
            Err(mut two) => {
                let function = if lower == "deltaphi" { math::DELTA_PHI } else { math::SUBTRACT };
                return Ok(two.remove(0).fold(function, two.remove(0)));
            }
        };
        if lower == "mt" {
            let opening =
                constant(1.0).fold(math::SUBTRACT, a2.fold(math::SUBTRACT, b2).map(math::COS));
            let product = a1.fold(math::MULTIPLY, constant(2.0)).fold(math::MULTIPLY, b1);
            return Ok(product.fold(math::MULTIPLY, opening).map(math::SQRT));
        }
        let (eta, phi) = (a1.fold(math::SUBTRACT, b1), a2.fold(math::DELTA_PHI, b2));
        Ok(match &*lower {
            "deltar" => eta.fold(math::NORM, phi),
            _ => eta.map(math::SQUARE).fold(math::ADD, phi.map(math::SQUARE)),
        })
    }
}
