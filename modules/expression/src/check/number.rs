//! Arithmetic, which is in doubles unless those would lose digits of an integer.

use crate::error::{Result, Span};
use crate::exact::{self, DOUBLE_BITS, MAX_BITS, Operation};
use crate::math::{self, Comparison};
use crate::node::{Node, Op, Row, Which};

pub struct Number {
    pub node: Node,
    /// For an integer, the most bits of its magnitude.
    pub bits: Option<u32>,
    /// Whether it comes from `&`, and so may stand as a condition.
    pub is_bit_test: bool,
}

impl Number {
    /// A constant is an integer by its value, so `1e6` and `2^60` are.
    pub fn real(node: Node) -> Self {
        match node.op {
            Op::Constant(value) if value.fract() == 0.0 && value.abs() <= 2f64.powi(64) => {
                match exact::bits(value as i128) {
                    bits @ ..=DOUBLE_BITS => Self::integer(node, bits),
                    _ => Self::whole(value as i128, node.span),
                }
            }
            _ => Self { node, bits: None, is_bit_test: false },
        }
    }

    pub fn integer(node: Node, bits: u32) -> Self {
        Self { node, bits: Some(bits), is_bit_test: false }
    }

    pub fn whole(value: i128, span: Span) -> Self {
        Self::integer(Node::new(Op::Whole(value), span), exact::bits(value))
    }

    pub fn is_wide(&self) -> bool {
        self.bits > Some(DOUBLE_BITS)
    }

    pub fn double(self, digits_matter: bool) -> Node {
        let is_held = matches!(self.node.op, Op::Whole(value) if value as f64 as i128 == value);
        if !(digits_matter && self.is_wide()) || is_held {
            return self.node;
        }
        let span = self.node.span;
        Node::new(Op::Unrounded(Box::new(self.node), exact::to_small_double), span)
    }

    /// As a whole expression. The caller can keep the type of a plain name by itself.
    pub fn result(self) -> Node {
        let is_plain =
            matches!(self.node.op, Op::Id(_) | Op::Column(Row { which: Which::Slot(_), .. }, _));
        if is_plain || !self.is_wide() {
            return self.node;
        }
        let span = self.node.span;
        Node::new(Op::Unrounded(Box::new(self.node), exact::to_equal_double), span)
    }

    pub fn nonzero(self) -> Node {
        self.node.compare(Comparison::Unequal, 0.0)
    }

    /// Applies an operator of arithmetic or of bits.
    pub fn apply(self, symbol: &str, right: Self, digits_matter: bool) -> Result<Self> {
        let (function, operation) = match symbol {
            "+" => (math::ADD, Some(Operation::Add)),
            "-" => (math::SUBTRACT, Some(Operation::Subtract)),
            "*" => (math::MULTIPLY, Some(Operation::Multiply)),
            "%" => (math::REMAINDER, Some(Operation::Remainder)),
            "/" => (math::DIVIDE, None),
            "^" if right.node.constant() == Some(2.0) => {
                return Ok(Self::real(self.double(digits_matter).map(math::SQUARE)));
            }
            "^" => (math::POWER, None),
            "&" => return Ok(Self { is_bit_test: true, ..self.exactly(Operation::And, right)? }),
            "|" => return self.exactly(Operation::Or, right),
            "<<" => return self.exactly(Operation::ShiftLeft, right),
            _ => return self.exactly(Operation::ShiftRight, right),
        };
        if let (Some(operation), Some(a), Some(b)) = (operation, self.bits, right.bits) {
            let bits = operation.bits(a, b);
            // To stay exact once it is keeps a long chain from becoming a deep tree.
            let is_exact = matches!(self.node.op, Op::ExactFold(..));
            if !is_exact && bits.max(a).max(b) <= DOUBLE_BITS {
                let node = self.node.fold(function, right.node);
                return Ok(match node.constant() {
                    Some(_) => Self::real(node),
                    None => Self::integer(node, bits),
                });
            }
            if bits <= MAX_BITS {
                return self.exactly(operation, right);
            }
        }
        Ok(Self::real(self.double(digits_matter).fold(function, right.double(digits_matter))))
    }

    fn exactly(self, operation: Operation, right: Self) -> Result<Self> {
        let span = self.node.span.join(right.node.span);
        let (left_value, right_value) = (self.whole_constant()?, right.whole_constant()?);
        if let Some(b) = right_value {
            // With any left side, this finds a shift that is out of range.
            let result = operation.apply(left_value.unwrap_or(0), b);
            let result = result.map_err(|why| right.node.span.fault(why))?;
            if left_value.is_some() {
                return Ok(Self::whole(result, span));
            }
        }
        let [a, b] = [self.bits, right.bits].map(|bits| bits.unwrap_or(DOUBLE_BITS + 1));
        let node = self.node.fold_exactly(operation, right.node);
        Ok(Self::integer(node, operation.bits(a, b).min(128)))
    }

    fn whole_constant(&self) -> Result<Option<i128>> {
        match self.node.op {
            Op::Whole(value) => Ok(Some(value)),
            Op::Constant(value) => {
                exact::from_double(value).map(Some).map_err(|why| self.node.span.fault(why))
            }
            _ => Ok(None),
        }
    }
}
