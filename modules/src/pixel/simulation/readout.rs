//! From collisions to raw words: charge deposits, sharing between pixels, noise and digitization.

use super::gun::{Particle, minimum_bias};
use super::random::Draw;
use super::transport::{Crossing, crossings};
use crate::pixel::detector::{
    Address, BOARDS, COLUMN_PITCH, COLUMNS, Gain, LAYERS, LINKS, LORENTZ_TANGENT, MODULES,
    MODULES_PER_LADDER, ROW_PITCH, ROWS, THICKNESS, first_module, module_edge,
};
use beamfence::Rng;

/// The width of the luminous region along the beam.
const BEAM_LENGTH: f64 = 3.5;
const ELECTRONS_PER_CM: f64 = 780e3;
/// The length of track whose charge drifts as one packet.
const STEP: f64 = 0.0025;
/// A packet lands up to this far from where it was heading.
const DIFFUSION: f64 = 0.001;
const AMPLIFIER_NOISE: f64 = 300.0;
const THRESHOLD: f64 = 2000.0;

/// A simulated particle.
pub struct TrueParticle {
    pub particle: Particle,
    pub z: f64,
    /// How many layers it crossed.
    pub layers: usize,
    /// In each layer, the raw word of the pixel to which it gave most charge.
    pub words: [Option<u32>; LAYERS],
}

/// What really happened in an event.
pub struct Truth {
    pub hard_z: f64,
    /// How many raw words the event has.
    pub words: usize,
    pub particles: Vec<TrueParticle>,
}

/// What the detector reports of an event.
pub struct Readout {
    pub words: Vec<u32>,
    /// The index of each board's first word.
    pub boards: [u32; BOARDS],
}

struct Deposit {
    address: Address,
    charge: f64,
}

/// The pixel at a place on a crossing's ladder.
fn pixel_at(crossing: &Crossing, across: f64, z: f64) -> Option<Address> {
    let row = across / f64::from(ROW_PITCH) + f64::from(ROWS / 2);
    let column = (z - module_edge(0)) / f64::from(COLUMN_PITCH);
    let inside = (0.0..f64::from(ROWS)).contains(&row)
        && (0.0..f64::from(COLUMNS * MODULES_PER_LADDER)).contains(&column);
    inside.then(|| Address {
        module: first_module(crossing.layer)
            + crossing.ladder * MODULES_PER_LADDER
            + column as u32 / COLUMNS,
        column: column as u32 % COLUMNS,
        row: row as u32,
    })
}

/// Adds a crossing's charge, pixel by pixel, and returns the pixel that got most.
fn deposit(crossing: &Crossing, deposits: &mut Vec<Deposit>, random: &mut Rng) -> Option<Address> {
    let start = deposits.len();
    let length = THICKNESS * crossing.slope_across.hypot(crossing.slope_z).hypot(1.0);
    let steps = (length / STEP).ceil();
    for step in 0..steps as u32 {
        let depth = THICKNESS * ((f64::from(step) + 0.5) / steps - 0.5);
        let drift = (0.5 * THICKNESS - depth) * LORENTZ_TANGENT;
        let across = crossing.across
            + depth * crossing.slope_across
            + drift
            + random.between(-DIFFUSION, DIFFUSION);
        let z = crossing.z + depth * crossing.slope_z + random.between(-DIFFUSION, DIFFUSION);
        let charge = ELECTRONS_PER_CM * length / steps * (0.6 + 0.4 * random.exponential().powi(2));
        let Some(address) = pixel_at(crossing, across, z) else { continue };
        match deposits[start..].iter_mut().rfind(|deposit| deposit.address == address) {
            Some(deposit) => deposit.charge += charge,
            None => deposits.push(Deposit { address, charge }),
        }
    }
    deposits[start..]
        .iter()
        .max_by(|a, b| a.charge.total_cmp(&b.charge))
        .map(|deposit| deposit.address)
}

/// The pixels over threshold, in readout order, and their words.
fn digitize(mut deposits: Vec<Deposit>, random: &mut Rng) -> (Vec<Address>, Vec<u32>) {
    deposits.sort_by_key(|deposit| deposit.address);
    let pixels = deposits.chunk_by(|a, b| a.address == b.address).filter_map(|shares| {
        let address = shares[0].address;
        let charge = shares.iter().map(|share| share.charge).sum::<f64>()
            + AMPLIFIER_NOISE * random.normal();
        let gain = Gain::of_chip(address.chip());
        // The cast saturates, as the converter does.
        let adc = (charge / f64::from(gain.slope) + f64::from(gain.pedestal)).round() as u8;
        (charge > THRESHOLD).then(|| (address, address.pack(adc)))
    });
    pixels.unzip()
}

/// Simulates a hard collision, `pileup` ordinary ones, and `noise` pixels that fire by themselves.
pub fn simulate(
    hard: Vec<Particle>,
    pileup: u32,
    noise: u32,
    random: &mut Rng,
) -> (Readout, Truth) {
    let hard_z = BEAM_LENGTH * random.normal();
    let mut collisions = vec![(hard_z, hard)];
    collisions.extend((0..pileup).map(|_| (BEAM_LENGTH * random.normal(), minimum_bias(random))));

    let mut deposits = Vec::new();
    let mut paths = Vec::new();
    for (z, particles) in collisions {
        for particle in particles {
            let crossings = crossings(&particle, z, random);
            let mut pixels = [None; LAYERS];
            for crossing in &crossings {
                pixels[crossing.layer] = deposit(crossing, &mut deposits, random);
            }
            paths.push((particle, z, crossings.len(), pixels));
        }
    }
    deposits.extend((0..noise).map(|_| {
        let [module, column, row] =
            [MODULES, COLUMNS, ROWS].map(|bound| random.below(bound.into()) as u32);
        Deposit {
            address: Address { module, column, row },
            charge: THRESHOLD + 2000.0 * random.exponential(),
        }
    }));

    let (addresses, words) = digitize(deposits, random);
    let boards = std::array::from_fn(|board| {
        addresses.partition_point(|a| a.module < board as u32 * LINKS) as u32
    });
    let word_of = |pixel: Option<Address>| Some(addresses.binary_search(&pixel?).ok()? as u32);
    let particles = paths
        .into_iter()
        .map(|(particle, z, layers, pixels)| TrueParticle {
            particle,
            z,
            layers,
            words: pixels.map(word_of),
        })
        .collect();
    (Readout { words, boards }, Truth { hard_z, words: addresses.len(), particles })
}
