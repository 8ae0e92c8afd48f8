//! The few operations on single numbers from which all operators are built.
//!
//! cuda/network.cu has the same, in the same order.

use crate::math;

/// Of one, two or three numbers. A truth is 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Copy,
    Relu,
    Abs,
    Floor,
    Truncate,
    Sqrt,
    Exp,
    Log,
    Sigmoid,
    Tanh,
    Erf,
    Sine,
    Cosine,
    Add,
    Subtract,
    Multiply,
    Divide,
    Max,
    Min,
    Less,
    LessOrEqual,
    Equal,
    Where,
}

/// What to do with the body of a [`Function`]. Each gets its own copy of the code, with that inlined.
pub trait WithBody {
    type Output;
    fn call(self, body: impl Fn(f32, f32, f32) -> f32) -> Self::Output;
}

impl WithBody for [f32; 3] {
    type Output = f32;
    fn call(self, body: impl Fn(f32, f32, f32) -> f32) -> f32 {
        body(self[0], self[1], self[2])
    }
}

/// Like all functions here, it hands a NaN on, so that a bad input cannot pass for a score.
#[inline(always)]
pub fn relu(x: f32) -> f32 {
    if x < 0.0 { 0.0 } else { x }
}

#[inline(always)]
fn max<T: PartialOrd + Copy>(a: T, b: T) -> T {
    #[expect(clippy::eq_op, reason = "it finds a NaN of either width")]
    if b > a || b != b { b } else { a }
}

#[inline(always)]
fn min<T: PartialOrd + Copy>(a: T, b: T) -> T {
    #[expect(clippy::eq_op, reason = "it finds a NaN of either width")]
    if b < a || b != b { b } else { a }
}

impl Function {
    pub fn arity(self) -> usize {
        match self {
            Self::Where => 3,
            _ if self as u32 >= Self::Add as u32 => 2,
            _ => 1,
        }
    }

    #[inline(always)]
    pub fn with_body<W: WithBody>(self, user: W) -> W::Output {
        macro_rules! bodies {
            (|$a:ident, $b:ident, $c:ident| $($name:ident => $body:expr,)*) => {
                match self {$(
                    #[allow(unused_variables)]
                    Self::$name => user.call(#[inline(always)] |$a: f32, $b: f32, $c: f32| $body),
                )*}
            };
        }
        bodies! { |a, b, c|
            Copy => a,
            Relu => relu(a),
            Abs => a.abs(),
            Floor => a.floor(),
            Truncate => a.trunc(),
            Sqrt => a.sqrt(),
            Exp => math::exp(a),
            Log => math::log(a),
            Sigmoid => math::sigmoid(a),
            Tanh => math::tanh(a),
            Erf => math::erf(a),
            Sine => math::turned_sine(a, 0),
            Cosine => math::turned_sine(a, 1),
            Add => a + b,
            Subtract => a - b,
            Multiply => a * b,
            Divide => a / b,
            Max => max(a, b),
            Min => min(a, b),
            Less => f32::from(a < b),
            LessOrEqual => f32::from(a <= b),
            Equal => f32::from(a == b),
            Where => if a != 0.0 { b } else { c },
        }
    }

    pub fn apply(self, arguments: [f32; 3]) -> f32 {
        self.with_body(arguments)
    }
}

/// Of any number of numbers, which it takes in order and in double precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Sum,
    Product,
    Max,
    Min,
}

impl Fold {
    /// The result of no numbers.
    #[inline(always)]
    pub fn start(self) -> f64 {
        match self {
            Self::Sum => 0.0,
            Self::Product => 1.0,
            Self::Max => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
        }
    }

    #[inline(always)]
    pub fn step(self, so_far: f64, next: f32) -> f64 {
        let next = f64::from(next);
        match self {
            Self::Sum => so_far + next,
            Self::Product => so_far * next,
            Self::Max => max(so_far, next),
            Self::Min => min(so_far, next),
        }
    }
}

/// The position that an index stands for among `choices`. A negative one counts from the end.
#[inline(always)]
pub fn position(index: f32, choices: usize) -> Option<usize> {
    let (index, choices) = (f64::from(index), choices as f64);
    let position = if index < 0.0 { index + choices } else { index };
    (position >= 0.0 && position < choices).then_some(position as usize)
}
