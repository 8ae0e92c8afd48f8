//! Random numbers that do not depend on threads, streams or shards.

use std::convert::Infallible;

use crate::id::EventId;

/// A stream of random numbers keyed by the job's seed, the run, the event and the module's label.
///
/// It is SplitMix64, and its values are part of the interface. Number `n` (from 1) of a key is
/// `mix(key + n * 0x9e3779b97f4a7c15)`, so a kernel that is given [`key`](Self::key) can compute any.
///
/// It implements [`rand_core::Rng`], so the distributions of `rand` and `rand_distr` can draw from it.
#[derive(Clone, Debug)]
pub struct Rng {
    key: u64,
    drawn: u64,
}

const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

#[inline]
fn mix(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

#[inline]
fn absorb(key: u64, word: u64) -> u64 {
    mix(key.wrapping_add(GAMMA) ^ mix(word))
}

/// What the keys of one run's events have in common.
#[derive(Clone, Copy)]
pub(crate) struct RunKey(u64);

impl RunKey {
    pub fn new(seed: u64, run: u32) -> Self {
        Self(absorb(absorb(0, seed), run.into()))
    }

    #[inline]
    pub fn for_event(self, event: u64, label: &str) -> Rng {
        Rng::from_key(label.bytes().map(u64::from).fold(absorb(self.0, event), absorb))
    }
}

impl Rng {
    /// The stream of this key.
    #[inline]
    pub fn from_key(key: u64) -> Self {
        Self { key, drawn: 0 }
    }

    pub(crate) fn for_event(seed: u64, id: EventId, label: &str) -> Self {
        RunKey::new(seed, id.run).for_event(id.event, label)
    }

    /// The key, to hand to a kernel.
    pub fn key(&self) -> u64 {
        self.key
    }

    /// An independent stream, for instance for one particle.
    #[must_use]
    pub fn split(&self, index: u64) -> Self {
        Self::from_key(absorb(self.key, index))
    }

    /// 64 random bits.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        self.drawn += 1;
        mix(self.key.wrapping_add(self.drawn.wrapping_mul(GAMMA)))
    }

    /// Uniform in [0, 1).
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        (self.next_u64() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Uniform in `0..bound`, or 0 if that is empty.
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.next_u64()) * u128::from(bound)) >> 64) as u64
    }

    /// Normal, with mean 0 and width 1. Its last bits depend on the platform's `ln` and `cos`.
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.uniform()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.uniform()).cos()
    }
}

/// Each call takes whole numbers from the stream: 32 bits are the upper half of one.
impl rand_core::TryRng for Rng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((Self::next_u64(self) >> 32) as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(Self::next_u64(self))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_splitmix64() {
        let mut rng = Rng::from_key(1_234_567);
        assert_eq!([rng.next_u64(), rng.next_u64()], [6457827717110365317, 3203168211198807973]);
    }

    #[test]
    fn the_trait_gives_the_same_numbers() {
        let (rng, mut bytes): (&mut dyn rand_core::Rng, _) =
            (&mut Rng::from_key(1_234_567), [0; 3]);
        assert_eq!(rng.next_u64(), 6457827717110365317);
        assert_eq!(rng.next_u32(), (3203168211198807973u64 >> 32) as u32);
        rng.fill_bytes(&mut bytes);
        assert_eq!(bytes, 9817491932198370423u64.to_le_bytes()[..3]);
    }

    #[test]
    fn every_part_of_the_key_counts_and_the_block_does_not() {
        let key = |seed, run, lumi, event, label| {
            Rng::for_event(seed, EventId { run, lumi, event }, label).key()
        };
        let base = key(1, 2, 1, 3, "a");
        assert_eq!(base, key(1, 2, 9, 3, "a"));
        for other in
            [key(2, 1, 1, 3, "a"), key(1, 3, 1, 2, "a"), key(1, 2, 1, 4, "a"), key(1, 2, 1, 3, "b")]
        {
            assert_ne!(base, other);
        }
    }
}
