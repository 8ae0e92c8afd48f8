//! The table of particles that generator sources put.

use beamfence::spare::take;

beamfence::table! {
    /// Final-state particles. Momenta and energies are in GeV.
    pub struct Particles / DeviceParticles {
        /// Momentum along x.
        px: f64,
        /// Momentum along y.
        py: f64,
        /// Momentum along the beam.
        pz: f64,
        /// Energy.
        e: f64,
        /// The Particle Data Group's number for the kind of particle, or 0 if it is not known.
        pdg: i32 = 0,
        /// Charge, in units of the proton's.
        charge: f32 = 0.0,
    }
}

impl Particles {
    /// No particles, in memory that an earlier event may have used.
    pub(crate) fn with_room(rows: usize) -> Self {
        let [px, py, pz, e] = [rows; 4].map(take);
        Self { px, py, pz, e, pdg: take(rows), charge: take(rows) }
    }

    #[inline]
    pub(crate) fn add(&mut self, [px, py, pz, e]: [f64; 4], pdg: i32, charge: f32) {
        self.px.push(px);
        self.py.push(py);
        self.pz.push(pz);
        self.e.push(e);
        self.pdg.push(pdg);
        self.charge.push(charge);
    }
}
