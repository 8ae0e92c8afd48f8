//! Compares tracks and vertices with the simulation's truth.

use std::f64::consts::{PI, TAU};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use beamfence::prelude::*;
use beamfence::{Merged, OutputFile};
use serde_json::json;

use super::clusters::Digis;
use super::simulation::{TrueParticle, Truth};
use super::truth::{genuine, matches};
use super::{Tracks, Vertices, within};

/// Residuals are squared in units of a billionth, as integers, so that their sums do not depend on streams.
const UNITS: f64 = 1e9;

/// Measures the efficiency, fake rate and resolution of pixel tracks, and how often the first vertex is
/// the hard collision's. Logs them at the end of the job.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Params {
    /// The `truth` of a PixelGun or a PixelSimulation.
    truth: Tag,
    /// The `digis` of a RawToCluster.
    digis: Tag,
    /// The tracks made from those digis.
    tracks: Tag,
    /// The vertices.
    vertices: Tag,
    /// Efficiency and resolution are for particles above this transverse momentum, in GeV.
    min_pt: f64,
    /// How near to the hard collision the first vertex must be, in cm.
    max_distance: f64,
    /// A JSON file for the figures.
    file: Option<PathBuf>,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            truth: "source:truth".into(),
            digis: "clusters:digis".into(),
            tracks: "tracks".into(),
            vertices: "vertices".into(),
            min_pt: 0.9,
            max_distance: 0.1,
            file: None,
        }
    }
}

#[derive(Default)]
struct Tally {
    events: u64,
    hard_vertices: u64,
    particles: u64,
    found: u64,
    wrong_charges: u64,
    tracks: u64,
    fakes: u64,
    /// Of pt (relative), eta, phi, d0 and z0.
    squares: [u128; 5],
}

impl Tally {
    fn add(&mut self, other: &Self) {
        self.events += other.events;
        self.hard_vertices += other.hard_vertices;
        self.particles += other.particles;
        self.found += other.found;
        self.wrong_charges += other.wrong_charges;
        self.tracks += other.tracks;
        self.fakes += other.fakes;
        self.squares.iter_mut().zip(other.squares).for_each(|(sum, square)| *sum += square);
    }

    fn add_match(
        &mut self,
        TrueParticle { particle, z, .. }: &TrueParticle,
        tracks: &Tracks,
        row: usize,
    ) {
        self.found += 1;
        self.wrong_charges += u64::from(tracks.charge[row] != particle.charge.signum());
        let residuals = [
            f64::from(tracks.pt[row]) / particle.pt - 1.0,
            f64::from(tracks.eta[row]) - particle.eta,
            (f64::from(tracks.phi[row]) - particle.phi + PI).rem_euclid(TAU) - PI,
            f64::from(tracks.d0[row]),
            f64::from(tracks.z0[row]) - z,
        ];
        for (sum, residual) in self.squares.iter_mut().zip(residuals) {
            *sum += ((residual.abs().min(1e3) * UNITS) as u128).pow(2);
        }
    }

    /// A ratio with nothing to count is `null` in the file.
    fn report(&self, file: Option<&OutputFile>) -> Result {
        let Self { events, hard_vertices, particles, found, wrong_charges, tracks, fakes, squares } =
            *self;
        let ratio = |part: u64, whole: u64| part as f64 / whole as f64;
        let (efficiency, fake_rate) = (ratio(found, particles), ratio(fakes, tracks));
        let [pt, eta, phi, d0, z0] = squares.map(|sum| (sum as f64 / found as f64).sqrt() / UNITS);
        tracing::info!(
            "pixel tracking found {found} of {particles} particles, and the hard vertex in {hard_vertices} of \
             {events} events; {fakes} of {tracks} tracks are fakes"
        );
        if found > 0 {
            tracing::info!(
                "efficiency {:.2}%, fake rate {:.2}%; resolution: pt {:.2}%, d0 {:.0} µm, z0 {:.0} µm",
                100.0 * efficiency,
                100.0 * fake_rate,
                100.0 * pt,
                1e4 * d0,
                1e4 * z0
            );
        }
        let Some(file) = file else { return Ok(()) };
        let figures = json!({
            "format": 1,
            "events": events,
            "particles": particles,
            "found": found,
            "wrong_charges": wrong_charges,
            "tracks": tracks,
            "fakes": fakes,
            "efficiency": efficiency,
            "fake_rate": fake_rate,
            "vertex_efficiency": ratio(hard_vertices, events),
            "resolution": { "pt": pt, "eta": eta, "phi": phi, "d0": d0, "z0": z0 },
        });
        let written = file.create()?.write_all(format!("{figures:#}\n").as_bytes());
        written.context(|| format!("cannot write {}", file.path().display()))
    }
}

pub struct PixelValidation {
    truth: Token<Arc<Truth>>,
    digis: Token<Digis>,
    tracks: Token<Tracks>,
    vertices: Token<Vertices>,
    min_pt: f64,
    max_distance: f64,
    tally: Tally,
    total: Merged<Tally>,
}

impl Module for PixelValidation {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let file = params.file.as_ref().map(|path| setup.output_file(path)).transpose()?;
        Ok(Self {
            truth: setup.consumes(&params.truth),
            digis: setup.consumes(&params.digis),
            tracks: setup.consumes(&params.tracks),
            vertices: setup.consumes(&params.vertices),
            min_pt: within("min_pt", params.min_pt, 0.0..=1000.0)?,
            max_distance: within("max_distance", params.max_distance, 0.0..=100.0)?,
            tally: Tally::default(),
            total: setup.per_job(move |total: Tally| total.report(file.as_ref())),
        })
    }

    fn end_job(&mut self, hook: &mut Hook) -> Result {
        hook.merge(&self.total, |total| total.add(&self.tally))
    }
}

impl Analyzer for PixelValidation {
    fn analyze(&mut self, event: &Event) -> Result {
        let (truth, digis) = (event.get(&self.truth)?, event.get(&self.digis)?);
        let (tracks, vertices) = (event.get(&self.tracks)?, event.get(&self.vertices)?);
        let matches = matches(truth, digis, tracks)?;
        for &(particle, row) in matches.iter().filter(|it| it.0.particle.pt > self.min_pt) {
            self.tally.particles += 1;
            if let Some(row) = row {
                self.tally.add_match(particle, tracks, row);
            }
        }
        let genuine = genuine(&matches, tracks.len());

        self.tally.events += 1;
        self.tally.tracks += tracks.len() as u64;
        self.tally.fakes += genuine.iter().filter(|&&genuine| !genuine).count() as u64;
        let is_hard = |&z: &f32| (f64::from(z) - truth.hard_z).abs() < self.max_distance;
        self.tally.hard_vertices += u64::from(vertices.z.first().is_some_and(is_hard));
        Ok(())
    }
}
