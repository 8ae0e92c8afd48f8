//! The detector simulation, as a source with a built-in gun and as a producer for generated events.

mod gun;
mod random;
mod readout;
mod transport;

use std::sync::Arc;

use beamfence::Rng;
use beamfence::prelude::*;

use self::gun::Particle;
use self::readout::{Readout, simulate};
pub use self::readout::{TrueParticle, Truth};
use super::detector::BOARDS;
use super::within;
use crate::io::Particles;

const DEFAULT_PILEUP: u32 = 50;
const DEFAULT_NOISE: u32 = 1000;
/// A softer particle curls up inside the first layer.
const MIN_PT: f64 = 0.02;

/// An event as the detector's readout boards deliver it.
pub struct RawEvent {
    pub words: HostBuffer<u32>,
    /// The index of each board's first word.
    pub boards: [u32; BOARDS],
}

impl Product for RawEvent {}

pub struct Simulated(Readout, Arc<Truth>);

struct Detector {
    pileup: u32,
    noise: u32,
    raw: PutToken<RawEvent>,
    truth: PutToken<Arc<Truth>>,
}

impl Detector {
    fn new(pileup: u32, noise: u32, setup: &mut Setup) -> Result<Self> {
        Ok(Self {
            pileup: within("pileup", pileup, 0..=1000)?,
            noise: within("noise", noise, 0..=1_000_000)?,
            raw: setup.produces(),
            truth: setup.produces_as("truth"),
        })
    }

    fn observe(&self, hard: Vec<Particle>, rng: &mut Rng) -> Simulated {
        let (readout, truth) = simulate(hard, self.pileup, self.noise, rng);
        Simulated(readout, Arc::new(truth))
    }

    fn put(&self, Simulated(readout, truth): &Simulated, event: &mut Event) -> Result {
        let mut words = event.queue().host_alloc(readout.words.len())?;
        words.copy_from_slice(&readout.words);
        event.put(&self.raw, RawEvent { words, boards: readout.boards })?;
        event.put(&self.truth, truth.clone())
    }
}

/// Endless simulated collisions in the pixel detector. Puts the raw words, and `truth`.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct GunParams {
    /// How many ordinary collisions overlay the hard one.
    pileup: u32,
    /// How many pixels fire by themselves in each event.
    noise: u32,
    /// Whether each event has a hard collision.
    hard: bool,
}

impl Default for GunParams {
    fn default() -> Self {
        Self { pileup: DEFAULT_PILEUP, noise: DEFAULT_NOISE, hard: true }
    }
}

pub struct PixelGun {
    detector: Detector,
    hard: bool,
}

impl PixelGun {
    fn fire(&self, mut rng: Rng) -> Simulated {
        let hard = if self.hard { gun::hard(&mut rng) } else { Vec::new() };
        self.detector.observe(hard, &mut rng)
    }
}

impl Module for PixelGun {
    type Params = GunParams;

    fn new(params: &GunParams, setup: &mut Setup) -> Result<Self> {
        Ok(Self { detector: Detector::new(params.pileup, params.noise, setup)?, hard: params.hard })
    }
}

impl Source for PixelGun {
    /// Filled only for replay.
    type Item = Option<Simulated>;
    const ENDLESS: bool = true;

    fn read(&mut self) -> Result<Option<Record<Self::Item>>> {
        Ok(Some(Record::new(None)))
    }

    fn preload(&mut self, item: &mut Self::Item, _: EventId, rng: Rng) -> Result {
        *item = Some(self.fire(rng));
        Ok(())
    }

    fn produce(&mut self, item: &Self::Item, event: &mut Event) -> Result {
        match item {
            Some(simulated) => self.detector.put(simulated, event),
            None => self.detector.put(&self.fire(event.rng()), event),
        }
    }
}

/// Passes a generated collision through the pixel detector. Puts the raw words, and `truth`.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct SimulationParams {
    /// The hard collision's particles, as the HepMC source gives them.
    src: Tag,
    /// How many ordinary collisions overlay it.
    pileup: u32,
    /// How many pixels fire by themselves in each event.
    noise: u32,
}

impl Default for SimulationParams {
    fn default() -> Self {
        Self { src: "source".into(), pileup: DEFAULT_PILEUP, noise: DEFAULT_NOISE }
    }
}

pub struct PixelSimulation {
    src: Token<Particles>,
    detector: Detector,
}

impl Module for PixelSimulation {
    type Params = SimulationParams;

    fn new(params: &SimulationParams, setup: &mut Setup) -> Result<Self> {
        Ok(Self {
            src: setup.consumes(&params.src),
            detector: Detector::new(params.pileup, params.noise, setup)?,
        })
    }
}

impl Producer for PixelSimulation {
    fn produce(&mut self, event: &mut Event) -> Result {
        let Particles { px, py, pz, charge, .. } = event.get(&self.src)?;
        let mut hard = Vec::new();
        for i in 0..px.len() {
            let (pt, charge) = (px[i].hypot(py[i]), charge[i].round() as i32);
            ensure!(
                pt.is_finite() && pz[i].is_finite(),
                "the momentum of particle {} is not finite",
                i + 1
            );
            if charge != 0 && pt > MIN_PT {
                hard.push(Particle {
                    pt,
                    eta: (pz[i] / pt).asinh(),
                    phi: py[i].atan2(px[i]),
                    charge,
                });
            }
        }
        self.detector.put(&self.detector.observe(hard, &mut event.rng()), event)
    }
}
