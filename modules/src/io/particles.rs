//! The tables that generator sources put.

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

beamfence::table! {
    /// An event's generator weights, in the file's order. The first is the nominal one.
    pub struct Weights / DeviceWeights {
        /// The weight. An event that has none gets a single 1.
        weight: f64,
    }
}

impl Particles {
    pub(crate) fn reserve(&mut self, rows: usize) {
        for column in [&mut self.px, &mut self.py, &mut self.pz, &mut self.e] {
            column.reserve(rows);
        }
        self.pdg.reserve(rows);
        self.charge.reserve(rows);
    }

    pub(crate) fn add(&mut self, [px, py, pz, e]: [f64; 4], pdg: i32, charge: f32) {
        self.px.push(px);
        self.py.push(py);
        self.pz.push(pz);
        self.e.push(e);
        self.pdg.push(pdg);
        self.charge.push(charge);
    }
}

/// The charge that the PDG's numbering scheme gives `pdg`: of fundamental particles and their
/// partners, hadrons, diquarks and nuclei. Other exotica are taken as neutral.
pub(super) fn charge(pdg: i32) -> f32 {
    let id = pdg.unsigned_abs();
    let digit = |place: u32| id / 10u32.pow(place) % 10;
    let quark = |flavour: u32| match flavour {
        1 | 3 | 5 | 7 => -1,
        2 | 4 | 6 | 8 => 2,
        _ => 0,
    };
    let thirds = match (digit(3), digit(2), digit(1)) {
        // Nuclei are 10LZZZAAAI.
        _ if id >= 1_000_000_000 => 3 * (id / 10_000 % 1000) as i32,
        _ if id >= 10_000_000 => 0,
        (0, 0, _) => match id % 100 {
            flavour @ 1..=8 => quark(flavour),
            11 | 13 | 15 | 17 => -3,
            24 | 34 | 37 => 3,
            _ => 0,
        },
        // A meson's number is positive if its heavier quark is an up-type quark or a down-type antiquark.
        (0 | 9, heavy, light) if quark(heavy) < 0 => quark(light) - quark(heavy),
        (0 | 9, heavy, light) if heavy != 9 => quark(heavy) - quark(light),
        (first, second, third) => quark(first) + quark(second) + quark(third),
    };
    (thirds * pdg.signum()) as f32 / 3.0
}

#[cfg(test)]
mod tests {
    use super::charge;

    #[test]
    fn charges_are_those_of_the_particle_listings() {
        let positive = [-11, -13, -15, 24, 211, 321, 411, 431, 521, 541, 2212, 3222, -3112, 4122];
        let neutral = [0, 12, 21, 22, 23, 25, 111, 130, 310, 311, 421, 511, 531, 2112, 3122, 3322];
        let others = [(2224, 2.0), (3334, -1.0), (1_000_020_040, 2.0), (1_000_822_080, 82.0)];
        let exotic = [(1_000_024, 1.0), (1_000_022, 0.0), (2, 2.0 / 3.0), (2101, 1.0 / 3.0)];
        let all = positive.map(|id| (id, 1.0)).into_iter().chain(neutral.map(|id| (id, 0.0)));
        for (id, expected) in all.chain(others).chain(exotic) {
            assert_eq!((charge(id), charge(-id)), (expected, -expected), "{id}");
        }
        assert!(charge(i32::MIN).is_finite());
    }
}
