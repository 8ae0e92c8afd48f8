//! Some of the events that are run together.

use std::ops::{BitAnd, BitOrAssign, Sub};

/// Of up to 64 events for each word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct EventSet<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> Default for EventSet<WORDS> {
    fn default() -> Self {
        Self([0; WORDS])
    }
}

impl<const WORDS: usize> EventSet<WORDS> {
    pub fn first(count: usize) -> Self {
        let word = |at: usize| match count.saturating_sub(64 * at) {
            64.. => u64::MAX,
            bits => (1 << bits) - 1,
        };
        Self(std::array::from_fn(word))
    }

    /// Those of `events`, which rise, that have `passed`.
    pub fn of(events: &[u32], passed: &[bool]) -> Self {
        let mut set = Self::default();
        // Word by word, or each bit would wait for the store of the last.
        let (mut at, mut word) = (0, 0);
        for (&event, &passed) in events.iter().zip(passed) {
            if event as usize / 64 != at {
                set.0[at] = std::mem::take(&mut word);
                at = event as usize / 64;
            }
            word |= u64::from(passed) << (event % 64);
        }
        set.0[at] = word;
        set
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    pub fn contains(&self, event: usize) -> bool {
        self.0[event / 64] >> (event % 64) & 1 == 1
    }

    /// Their numbers, rising.
    pub fn list(&self) -> Vec<u32> {
        let mut events = Vec::with_capacity(self.len() as usize);
        for (first, mut word) in (0..).step_by(64).zip(self.0) {
            if word == u64::MAX {
                events.extend(first..first + 64);
                continue;
            }
            while word != 0 {
                events.push(first + word.trailing_zeros());
                word &= word - 1;
            }
        }
        events
    }
}

impl<const WORDS: usize> BitAnd for EventSet<WORDS> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & other.0[at]))
    }
}

impl<const WORDS: usize> Sub for EventSet<WORDS> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] & !other.0[at]))
    }
}

impl<const WORDS: usize> BitOrAssign for EventSet<WORDS> {
    fn bitor_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| *ours |= theirs);
    }
}
