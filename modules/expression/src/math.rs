//! Operations on whole slices of numbers. Each is a loop of its own, which the compiler can vectorize.

use std::f64::consts::{PI, TAU};

/// The right side of an operation.
#[derive(Clone, Copy)]
pub enum Operand<'a> {
    Constant(f64),
    Each(&'a [f64]),
}

/// Replaces each value.
pub type Unary = fn(&mut [f64]);
/// Replaces each value of the left side.
pub type Binary = fn(&mut [f64], Operand);

macro_rules! unary {
    ($function:expr) => {
        |values| values.iter_mut().for_each(|value| *value = $function(*value))
    };
}

macro_rules! binary {
    ($function:expr) => {
        |left, right| combine(left, right, $function)
    };
}

#[inline]
fn combine(left: &mut [f64], right: Operand, function: impl Fn(f64, f64) -> f64) {
    match right {
        Operand::Constant(b) => left.iter_mut().for_each(|a| *a = function(*a, b)),
        Operand::Each(right) => left.iter_mut().zip(right).for_each(|(a, &b)| *a = function(*a, b)),
    }
}

pub const NEGATE: Unary = unary!(|x: f64| -x);
pub const ABS: Unary = unary!(f64::abs);
pub const SQUARE: Unary = unary!(|x| x * x);
pub const SQRT: Unary = unary!(f64::sqrt);
pub const SQRT_OR_ZERO: Unary = unary!(sqrt_or_zero);
pub const LOG: Unary = unary!(f64::ln);
pub const COS: Unary = unary!(f64::cos);
pub const ASINH: Unary = unary!(libm::asinh);
pub const ATANH: Unary = unary!(libm::atanh);
pub const IS_NAN: Unary = unary!(|x: f64| f64::from(x.is_nan()));
pub const IS_INFINITE: Unary = unary!(|x: f64| f64::from(x.is_infinite()));
pub const IS_FINITE: Unary = unary!(|x: f64| f64::from(x.is_finite()));

pub const ADD: Binary = binary!(|a, b| a + b);
pub const SUBTRACT: Binary = binary!(|a, b| a - b);
pub const MULTIPLY: Binary = binary!(|a, b| a * b);
pub const DIVIDE: Binary = binary!(|a, b| a / b);
pub const REMAINDER: Binary = binary!(|a, b| a % b);
/// `pow` can round a square otherwise than [`SQUARE`], which a constant exponent gets.
pub const POWER: Binary =
    binary!(|a, b| if b == 2.0 { a * a } else { unless_nan(a, b, a.powf(b)) });
pub const MIN: Binary = binary!(|a, b| if b < a || b.is_nan() { b } else { a });
pub const MAX: Binary = binary!(|a, b| if b > a || b.is_nan() { b } else { a });
pub const ATAN2: Binary = binary!(f64::atan2);
/// `hypot` for momenta and angles, whose squares cannot overflow.
pub const NORM: Binary = binary!(|a, b| (a * a + b * b).sqrt());
pub const DELTA_PHI: Binary = delta_phi;
const COPY_SIGN: Binary = binary!(|a, b| unless_nan(a, b, a.copysign(b)));

/// The functions of one number, by their names in lower case.
pub const OF_ONE: &[(&str, Unary)] = &[
    ("abs", ABS),
    ("fabs", ABS),
    ("sqrt", SQRT),
    ("cbrt", unary!(f64::cbrt)),
    ("sq", SQUARE),
    ("exp", unary!(f64::exp)),
    ("exp2", unary!(f64::exp2)),
    ("expm1", unary!(f64::exp_m1)),
    ("log", LOG),
    ("ln", LOG),
    ("log2", unary!(f64::log2)),
    ("log10", unary!(f64::log10)),
    ("log1p", unary!(f64::ln_1p)),
    ("sin", unary!(f64::sin)),
    ("cos", COS),
    ("tan", unary!(f64::tan)),
    ("asin", unary!(f64::asin)),
    ("acos", unary!(f64::acos)),
    ("atan", unary!(f64::atan)),
    ("sinh", unary!(f64::sinh)),
    ("cosh", unary!(f64::cosh)),
    ("tanh", unary!(f64::tanh)),
    ("asinh", ASINH),
    ("acosh", unary!(libm::acosh)),
    ("atanh", ATANH),
    ("floor", unary!(f64::floor)),
    ("ceil", unary!(f64::ceil)),
    ("round", unary!(f64::round)),
    ("trunc", unary!(f64::trunc)),
    ("int", unary!(f64::trunc)),
    ("float", unary!(|x| f64::from(x as f32))),
    ("double", |_| ()),
    ("sign", unary!(|x: f64| if x == 0.0 { 0.0 } else { x.signum() })),
    ("erf", unary!(libm::erf)),
    ("erfc", unary!(libm::erfc)),
    ("tgamma", unary!(libm::tgamma)),
    ("lgamma", unary!(libm::lgamma)),
];

/// The same for two numbers, besides those that are operators too.
pub const OF_TWO: &[(&str, Binary)] = &[
    ("atan2", ATAN2),
    ("hypot", binary!(|a, b| unless_nan(a, b, a.hypot(b)))),
    ("copysign", COPY_SIGN),
    ("sign", COPY_SIGN),
];

/// Rounding can make the square of a small mass negative.
#[inline]
pub fn sqrt_or_zero(square: f64) -> f64 {
    if square < 0.0 { 0.0 } else { square }.sqrt()
}

/// C's `pow(NaN, 0)` is 1, for one, which would make a number of a missing row.
fn unless_nan(a: f64, b: f64, result: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { result }
}

/// (a − b + π) mod 2π − π.
fn delta_phi(left: &mut [f64], right: Operand) {
    combine(left, right, |a, b| a - b + PI);
    // Within a turn of the range, one addition gives the same bits as the slow remainder.
    if left.iter().fold(false, |far, &x| far | (x <= -TAU) | (x >= 2.0 * TAU)) {
        left.iter_mut().for_each(|x| *x %= TAU);
    }
    for x in left {
        let (up, down) = (if *x < 0.0 { TAU } else { 0.0 }, if *x >= TAU { TAU } else { 0.0 });
        *x = *x + up - down - PI;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
}

impl Comparison {
    /// Clears `holds` where the comparison fails, as each does beside a NaN.
    pub fn narrow(self, left: &[f64], right: Operand, holds: &mut [bool]) {
        #[inline]
        fn by(left: &[f64], right: Operand, holds: &mut [bool], test: impl Fn(f64, f64) -> bool) {
            let pairs = holds.iter_mut().zip(left);
            match right {
                Operand::Constant(b) => pairs.for_each(|(holds, &a)| *holds &= test(a, b)),
                Operand::Each(b) => pairs.zip(b).for_each(|((holds, &a), &b)| *holds &= test(a, b)),
            }
        }
        match self {
            Self::Less => by(left, right, holds, |a, b| a < b),
            Self::AtMost => by(left, right, holds, |a, b| a <= b),
            Self::Greater => by(left, right, holds, |a, b| a > b),
            Self::AtLeast => by(left, right, holds, |a, b| a >= b),
            Self::Equal => by(left, right, holds, |a, b| a == b),
            Self::Unequal => by(left, right, holds, |a, b| (a < b) | (a > b)),
        }
    }

    pub fn holds(self, order: std::cmp::Ordering) -> bool {
        match self {
            Self::Less => order.is_lt(),
            Self::AtMost => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::AtLeast => order.is_ge(),
            Self::Equal => order.is_eq(),
            Self::Unequal => order.is_ne(),
        }
    }
}
