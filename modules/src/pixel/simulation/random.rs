//! The distributions that the simulation needs beyond the framework's.

use beamfence::Rng;

pub trait Draw {
    fn between(&mut self, low: f64, high: f64) -> f64;
    /// With a mean of 1.
    fn exponential(&mut self) -> f64;
}

impl Draw for Rng {
    fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.uniform()
    }

    fn exponential(&mut self) -> f64 {
        -(1.0 - self.uniform()).ln()
    }
}
