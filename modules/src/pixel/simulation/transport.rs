//! Follows a particle along its helix, from layer to layer.

use std::f64::consts::{PI, TAU};

use super::gun::Particle;
use crate::pixel::detector::{
    BENDING, LADDERS, LAYERS, MODULE_LENGTH, MODULES_PER_LADDER, RADII, SCATTERING, ladder_angle,
};
use beamfence::Rng;

/// A particle that meets a layer at a steeper angle than this sine is curling up, and is dropped.
const MAX_INCIDENCE: f64 = 0.9;

/// Where a particle passes through the middle plane of a ladder.
pub struct Crossing {
    pub layer: usize,
    pub ladder: u32,
    pub across: f64,
    pub z: f64,
    /// How far it moves across the ladder, and along the beam, per unit of depth.
    pub slope_across: f64,
    pub slope_z: f64,
}

struct Helix {
    x: f64,
    y: f64,
    z: f64,
    heading: f64,
    cot_theta: f64,
    /// Positive when it turns anticlockwise.
    curvature: f64,
}

impl Helix {
    /// The helix where it meets a ladder's plane, and the crossing there.
    fn meet(&self, layer: usize, ladder: u32) -> Option<(Self, Crossing)> {
        let facing = ladder_angle(layer, ladder);
        let (sin, cos) = facing.sin_cos();
        let (sin_before, cos_before) = (self.heading - facing).sin_cos();
        let depth = RADII[layer] - (self.x * cos + self.y * sin);
        let sin_after = sin_before + self.curvature * depth;
        if sin_after.abs() > MAX_INCIDENCE || cos_before <= 0.0 {
            return None;
        }
        let (before, after) = (sin_before.asin(), sin_after.asin());
        let sideways = depth * (0.5 * (before + after)).tan();
        let half_turn = 0.5 * (after - before);
        let arc = depth.hypot(sideways)
            * if half_turn == 0.0 { 1.0 } else { half_turn / half_turn.sin() };
        let across = self.y * cos - self.x * sin + sideways;
        let z = self.z + arc * self.cot_theta;
        let (x, y) = (RADII[layer] * cos - across * sin, RADII[layer] * sin + across * cos);
        let (slope_across, slope_z) = (after.tan(), self.cot_theta / after.cos());
        let crossing = Crossing { layer, ladder, across, z, slope_across, slope_z };
        Some((Self { x, y, z, heading: facing + after, ..*self }, crossing))
    }

    fn advance(&self, layer: usize) -> Option<(Self, Crossing)> {
        let ladders = LADDERS[layer];
        let bend = |radius: f64| (0.5 * self.curvature * radius).clamp(-1.0, 1.0).asin();
        let radius = self.x.hypot(self.y);
        let azimuth = self.heading - 2.0 * bend(radius) + bend(RADII[layer]);
        let nearest =
            (azimuth / TAU * f64::from(ladders)).round().rem_euclid(f64::from(ladders)) as u32;
        // Scattering and the polygon's corners can put it on the ladder beside the one aimed at.
        let half_width = RADII[layer] * (PI / f64::from(ladders)).tan();
        let first = self.meet(layer, nearest)?;
        match first.1.across {
            across if across > half_width => self.meet(layer, (nearest + 1) % ladders),
            across if across < -half_width => self.meet(layer, (nearest + ladders - 1) % ladders),
            _ => Some(first),
        }
    }
}

/// The layers that a particle from (0, 0, `z`) crosses on its way out.
pub fn crossings(particle: &Particle, z: f64, random: &mut Rng) -> Vec<Crossing> {
    let curvature = -f64::from(particle.charge) * f64::from(BENDING) / particle.pt;
    let momentum = particle.pt * particle.eta.cosh();
    let mut helix = Helix {
        x: 0.0,
        y: 0.0,
        z,
        heading: particle.phi,
        cot_theta: particle.eta.sinh(),
        curvature,
    };
    let mut crossings = Vec::with_capacity(LAYERS);
    for layer in 0..LAYERS {
        let Some((next, crossing)) = helix.advance(layer) else { break };
        helix = next;
        if crossing.z.abs() < MODULE_LENGTH * f64::from(MODULES_PER_LADDER / 2) {
            let path = crossing.slope_across.hypot(crossing.slope_z).hypot(1.0);
            let angle = f64::from(SCATTERING) / momentum * path.sqrt();
            let cosecant = helix.cot_theta.hypot(1.0);
            helix.heading += angle * cosecant * random.normal();
            helix.cot_theta += angle * cosecant * cosecant * random.normal();
            crossings.push(crossing);
        }
    }
    crossings
}
