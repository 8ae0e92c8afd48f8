//! The charge of a particle, from its number.

use std::sync::LazyLock;

/// [`thirds`] of the numbers that nearly all particles have. Its branches are hard to predict.
static COMMON: LazyLock<[i8; 4096]> =
    LazyLock::new(|| std::array::from_fn(|id| thirds(id as u32) as i8));

/// The charge that Pythia 8 gives `pdg`. Beyond its table, the PDG's numbering scheme gives those of
/// fundamental particles and their partners, hadrons, diquarks and nuclei; all else is neutral.
pub(super) fn charge(pdg: i32) -> f32 {
    let id = pdg.unsigned_abs();
    let thirds = COMMON.get(id as usize).map_or_else(|| thirds(id), |&thirds| thirds.into());
    (thirds * pdg.signum()) as f32 / 3.0
}

fn thirds(id: u32) -> i32 {
    let digit = |place: u32| id / 10u32.pow(place) % 10;
    let quarks = (digit(3), digit(2), digit(1));
    match id {
        // Nuclei are 10LZZZAAAI.
        1_000_000_000.. => 3 * (id / 10_000 % 1000) as i32,
        10_000_000.. => 0,
        // The leptoquark.
        42 => -1,
        // The charged partners of dark matter, and a copy of the W.
        56 | 57 | 94 => 3,
        // One more such partner, and the Higgs bosons of left-right symmetry.
        59 | 9_900_041 | 9_900_042 => 6,
        // The digits of monopoles, hidden valleys and colour-octet onia are no ordinary quarks.
        4_100_000..=4_129_999 | 4_900_100..=4_999_999 | 9_940_000..=9_959_999 => 0,
        // A squark and an antiquark.
        1_000_100..=1_000_899 => quark(quarks.1) - quark(quarks.2),
        _ if id % 10_000 < 100 => fundamental(id % 100),
        _ => hadron(quarks),
    }
}

fn quark(flavour: u32) -> i32 {
    match flavour {
        1 | 3 | 5 | 7 => -1,
        2 | 4 | 6 | 8 => 2,
        _ => 0,
    }
}

fn fundamental(id: u32) -> i32 {
    match id {
        11 | 13 | 15 | 17 => -3,
        24 | 34 | 37 => 3,
        _ => quark(id),
    }
}

/// A 9 stands for a gluino or a gluon.
fn hadron(quarks: (u32, u32, u32)) -> i32 {
    match quarks {
        // A meson's number is positive if its heavier quark is an up-type quark or a down-type antiquark.
        (0 | 9, heavy, light) if quark(heavy) < 0 => quark(light) - quark(heavy),
        (0 | 9, heavy, light) if heavy != 9 => quark(heavy) - quark(light),
        (first, second, third) => quark(first) + quark(second) + quark(third),
    }
}

#[cfg(test)]
mod tests {
    use super::charge;

    fn assert_thirds(thirds: i8, ids: &[i32]) {
        let expected = f32::from(thirds) / 3.0;
        for &id in ids {
            assert_eq!((charge(id), charge(-id)), (expected, -expected), "{id}");
        }
    }

    #[test]
    fn ordinary_charges_are_those_of_the_particle_listings() {
        assert_thirds(3, &[-11, -13, -15, 24, 211, 321, 411, 431, 521, 541, 2212, 3222, -3112]);
        assert_thirds(0, &[0, 12, 21, 22, 23, 25, 111, 130, 310, 311, 421, 511, 531, 2112, 3122]);
        assert_thirds(6, &[2224, 4222, 1_000_020_040]);
        assert_thirds(1, &[-1, 2101]);
        assert_thirds(2, &[2, 6]);
        assert_eq!(charge(1_000_822_080), 82.0);
        assert!(charge(i32::MIN).is_finite());
    }

    #[test]
    fn exotic_charges_are_pythias() {
        // R-hadrons, of sbottoms, stops and gluinos.
        assert_thirds(3, &[-1000522, -1000542, -1005113, 1000612, 1000652, 1009213, 1009523]);
        assert_thirds(0, &[1000512, 1000552, 1000622, 1000993, 1005211, 1009313, 1092114]);
        assert_thirds(6, &[1006223, 1092224]);
        // A hidden valley, whose only charged particles are the partners of ordinary ones.
        assert_thirds(0, &[4900101, 4900211, 4900213, 4900321, 4900991, 4901103, 4901114]);
        assert_thirds(-1, &[4900001, 42]);
        assert_thirds(-3, &[4900011, 2000015, 4000013]);
        assert_thirds(0, &[9940003, 9940011, 9941103, 9952203, 1000022, 52, 5100039]);
        assert_thirds(3, &[56, 57, 94, 1000024, 3000211, 9900024, 9902210]);
        assert_thirds(6, &[59, 9900041, 9900042]);
    }
}
