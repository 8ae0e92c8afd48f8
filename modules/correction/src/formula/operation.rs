//! The operators and functions of formulas.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Or,
    And,
    Equal,
    NotEqual,
    Greater,
    Less,
    AtLeast,
    AtMost,
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
    Atan2,
    Max,
    Min,
    Negate,
    Abs,
    /// One of [`FUNCTIONS`].
    Call(u8),
}

type Function = fn(f64) -> f64;

/// The standard library has no `erf`, and its inverse hyperbolic functions are less exact than C's.
const FUNCTIONS: [(&str, Function); 17] = [
    ("log", f64::ln),
    ("log10", f64::log10),
    ("exp", f64::exp),
    ("erf", libm::erf),
    ("sqrt", f64::sqrt),
    ("cos", f64::cos),
    ("sin", f64::sin),
    ("tan", f64::tan),
    ("acos", f64::acos),
    ("asin", f64::asin),
    ("atan", f64::atan),
    ("cosh", f64::cosh),
    ("sinh", f64::sinh),
    ("tanh", f64::tanh),
    ("acosh", libm::acosh),
    ("asinh", libm::asinh),
    ("atanh", libm::atanh),
];

impl Operation {
    /// With their precedences. An operator comes before any that it starts with.
    pub const INFIX: [(&str, u8, Self); 13] = [
        ("||", 0, Self::Or),
        ("&&", 1, Self::And),
        ("==", 2, Self::Equal),
        ("!=", 2, Self::NotEqual),
        (">=", 3, Self::AtLeast),
        ("<=", 3, Self::AtMost),
        (">", 3, Self::Greater),
        ("<", 3, Self::Less),
        ("+", 4, Self::Add),
        ("-", 4, Self::Subtract),
        ("*", 5, Self::Multiply),
        ("/", 5, Self::Divide),
        ("^", 6, Self::Power),
    ];

    /// The function `name`, and whether it has a second argument.
    pub fn function(name: &str) -> Option<(Self, bool)> {
        Some(match name {
            "atan2" => (Self::Atan2, true),
            "pow" => (Self::Power, true),
            "max" => (Self::Max, true),
            "min" => (Self::Min, true),
            "abs" => (Self::Abs, false),
            _ => (Self::Call(FUNCTIONS.iter().position(|(own, _)| *own == name)? as u8), false),
        })
    }

    /// What has one operand ignores `b`.
    #[inline]
    pub fn apply(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Or => (a != 0.0 || b != 0.0).into(),
            Self::And => (a != 0.0 && b != 0.0).into(),
            Self::Equal => (a == b).into(),
            Self::NotEqual => (a != b).into(),
            Self::Greater => (a > b).into(),
            Self::Less => (a < b).into(),
            Self::AtLeast => (a >= b).into(),
            Self::AtMost => (a <= b).into(),
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Power => a.powf(b),
            Self::Atan2 => a.atan2(b),
            Self::Max => first_unless(a < b, a, b),
            Self::Min => first_unless(b < a, a, b),
            Self::Negate => -a,
            Self::Abs => a.abs(),
            Self::Call(index) => FUNCTIONS[usize::from(index)].1(a),
        }
    }
}

/// As in C++, `max` and `min` give their first argument if either is NaN.
fn first_unless(is_second: bool, first: f64, second: f64) -> f64 {
    if is_second { second } else { first }
}
