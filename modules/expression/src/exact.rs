//! Integers that a double cannot hold.

/// A double holds every integer of this many bits.
pub const DOUBLE_BITS: u32 = 53;
/// Sums and products that could have more bits than this are computed as doubles.
pub const MAX_BITS: u32 = 126;
/// What NaN is among doubles.
pub const MISSING: i128 = i128::MIN;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Add,
    Subtract,
    Multiply,
    Remainder,
    And,
    Or,
    ShiftLeft,
    ShiftRight,
}

impl Operation {
    /// Replaces each value of the left side.
    pub fn apply_to_all(self, left: &mut [i128], right: &[i128]) -> Result<(), String> {
        #[inline(always)]
        fn each(operation: Operation, left: &mut [i128], right: &[i128]) -> Result<(), String> {
            for (a, &b) in left.iter_mut().zip(right) {
                *a = operation.apply(*a, b)?;
            }
            Ok(())
        }
        // Bit tests and products of charges are common enough for loops of their own.
        match self {
            Self::And => each(Self::And, left, right),
            Self::Multiply => each(Self::Multiply, left, right),
            _ => each(self, left, right),
        }
    }

    #[inline(always)]
    pub fn apply(self, a: i128, b: i128) -> Result<i128, String> {
        if a == MISSING || b == MISSING {
            return Ok(MISSING);
        }
        // The processor has an instruction for these only up to 64 bits.
        let narrow = i64::try_from(a).ok().zip(i64::try_from(b).ok());
        let result = match (self, narrow) {
            (Self::Multiply, Some((a, b))) => Some(i128::from(a) * i128::from(b)),
            (Self::Remainder, Some((a, b @ 1..))) => Some((a % b).into()),
            (Self::ShiftLeft | Self::ShiftRight, _) if !(0..64).contains(&b) => {
                return Err(format!("bits are numbered from 0 to 63, and this is {b}"));
            }
            (Self::Add, _) => a.checked_add(b),
            (Self::Subtract, _) => a.checked_sub(b),
            (Self::Multiply, _) => a.checked_mul(b),
            (Self::Remainder, _) => Some(a.checked_rem(b).unwrap_or(MISSING)),
            (Self::And, _) => Some(a & b),
            (Self::Or, _) => Some(a | b),
            (Self::ShiftLeft, _) => a.checked_mul(1 << b),
            (Self::ShiftRight, _) => Some(a >> b),
        };
        result.ok_or_else(|| "the result has more than 127 bits".into())
    }

    /// The most bits in the result's magnitude, given those of the operands.
    pub fn bits(self, a: u32, b: u32) -> u32 {
        match self {
            Self::Add | Self::Subtract | Self::And | Self::Or => a.max(b) + 1,
            Self::Multiply => a + b,
            Self::Remainder => a.min(b),
            Self::ShiftLeft => a + (1 << b.min(6)),
            Self::ShiftRight => a,
        }
    }
}

pub fn bits(value: i128) -> u32 {
    128 - value.unsigned_abs().leading_zeros()
}

#[inline]
pub fn to_double(value: i128) -> f64 {
    // Only the narrower conversion is one instruction.
    match i64::try_from(value) {
        Ok(narrow) => narrow as f64,
        Err(_) if value == MISSING => f64::NAN,
        Err(_) => value as f64,
    }
}

/// For arithmetic that must keep every digit.
pub fn to_small_double(value: i128) -> Result<f64, String> {
    if value != MISSING && value.unsigned_abs() > 1 << DOUBLE_BITS {
        return Err(format!(
            "{value} is above 2^53 and would be rounded here; \
             only `+ - * %`, comparisons and bit operations on integers are exact"
        ));
    }
    Ok(to_double(value))
}

/// For an expression's result, which a later one may take for the integer that it was.
pub fn to_equal_double(value: i128) -> Result<f64, String> {
    let double = to_double(value);
    if value != MISSING && value.unsigned_abs() > 1 << DOUBLE_BITS && double as i128 != value {
        return Err(format!(
            "the result {value} would be rounded; to allow that, write `double(...)`"
        ));
    }
    Ok(double)
}

#[inline]
pub fn from_double(value: f64) -> Result<i128, String> {
    let whole = value as i64;
    if value.is_nan() {
        Ok(MISSING)
    } else if whole.unsigned_abs() > 1 << DOUBLE_BITS {
        Err(format!("{value:e} is above 2^53, so its last bits may have been rounded away"))
    } else if whole as f64 != value {
        Err(format!("expected a whole number, not {value}"))
    } else {
        Ok(whole.into())
    }
}
