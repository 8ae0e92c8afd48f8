//! Charged particles that resemble those of proton collisions at the LHC.

use std::f64::consts::PI;

use super::random::Draw;
use beamfence::Rng;

const MAX_ETA: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub struct Particle {
    pub pt: f64,
    pub eta: f64,
    pub phi: f64,
    pub charge: i32,
}

fn particle(pt: f64, eta: f64, phi: f64, random: &mut Rng) -> Particle {
    Particle { pt, eta, phi, charge: if random.below(2) == 0 { -1 } else { 1 } }
}

/// Particles spread evenly in direction, with a Hagedorn spectrum pt (1 + pt / scale)^-8, whose mean is 0.4 scale.
fn soft(count: usize, scale: f64, random: &mut Rng) -> Vec<Particle> {
    let draw = |_| {
        let numerator = random.exponential() + random.exponential();
        let denominator: f64 = (0..6).map(|_| random.exponential()).sum();
        let (eta, phi) = (random.between(-MAX_ETA, MAX_ETA), random.between(-PI, PI));
        particle(scale * numerator / denominator, eta, phi, random)
    };
    (0..count).map(draw).collect()
}

/// An ordinary collision: on average 6 particles per unit of pseudorapidity, of 0.55 GeV.
pub fn minimum_bias(random: &mut Rng) -> Vec<Particle> {
    let count = 2.0 * MAX_ETA * 6.0 * random.exponential();
    soft(count.round() as usize, 1.375, random)
}

/// A hard collision: two central jets, back to back, over a busy underlying event.
pub fn hard(random: &mut Rng) -> Vec<Particle> {
    let mut particles = soft(50 + random.below(50) as usize, 2.0, random);
    let axis = random.between(-PI, PI);
    for phi in [axis, axis + PI] {
        let eta = random.between(-1.5, 1.5);
        for _ in 0..6 + random.below(8) {
            let pt = 0.5 + 4.0 * random.exponential();
            let spread = 0.3 / pt.sqrt();
            let (eta, phi) = (eta + spread * random.normal(), phi + spread * random.normal());
            particles.push(particle(pt, eta, phi, random));
        }
    }
    particles
}
