//! `hashprng`: a random number that depends only on a row's values.
//!
//! XXH64 of the values seeds a PCG32. correctionlib leaves `stdflat` and `stdnormal` to the C++
//! library, and these are the numbers that it gives with GCC's, as on Linux.

use std::hash::Hasher;

use twox_hash::XxHash64;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Distribution {
    StdFlat,
    StdNormal,
    Normal,
}

impl Distribution {
    pub const ALL: [(&str, Self); 3] =
        [("stdflat", Self::StdFlat), ("stdnormal", Self::StdNormal), ("normal", Self::Normal)];
}

#[derive(Debug)]
pub(crate) struct Random {
    /// The columns, and whether each has whole numbers, which are hashed as such.
    pub entropy: Box<[(usize, bool)]>,
    pub distribution: Distribution,
}

impl Random {
    pub fn draw(&self, row: &[f64]) -> f64 {
        let mut hasher = XxHash64::with_seed(0);
        for &(column, is_integer) in &self.entropy {
            let value = row[column];
            hasher.write(&if is_integer {
                (value as i64).to_le_bytes()
            } else {
                value.to_le_bytes()
            });
        }
        let mut generator = Pcg32::new(hasher.finish());
        if let Distribution::StdFlat = self.distribution {
            return generator.uniform();
        }
        // Marsaglia's polar method. The two kinds differ in their bits and in the coordinate they use.
        let is_std = matches!(self.distribution, Distribution::StdNormal);
        let mut coordinate = || {
            let unit = if is_std { generator.uniform() } else { generator.next() / WORD };
            2.0 * unit - 1.0
        };
        loop {
            let (x, y) = (coordinate(), coordinate());
            let square = x * x + y * y;
            if square > 0.0 && (square < 1.0 || is_std && square == 1.0) {
                return (if is_std { y } else { x }) * (-2.0 * square.ln() / square).sqrt();
            }
        }
    }
}

/// How many values the generator has.
const WORD: f64 = (1_u64 << 32) as f64;

/// PCG's XSH RR output, on its default stream.
struct Pcg32(u64);

impl Pcg32 {
    const MULTIPLIER: u64 = 6_364_136_223_846_793_005;
    const INCREMENT: u64 = 1_442_695_040_888_963_407;

    fn new(seed: u64) -> Self {
        let mut generator = Self(seed.wrapping_add(Self::INCREMENT));
        generator.next();
        generator
    }

    /// A whole number below [`WORD`].
    fn next(&mut self) -> f64 {
        let state = self.0;
        self.0 = state.wrapping_mul(Self::MULTIPLIER).wrapping_add(Self::INCREMENT);
        ((((state >> 18) ^ state) >> 27) as u32).rotate_right((state >> 59) as u32).into()
    }

    /// From 0 to below 1.
    fn uniform(&mut self) -> f64 {
        let (low, high) = (self.next(), self.next());
        ((low + high * WORD) / (WORD * WORD)).min(1.0_f64.next_down())
    }
}
