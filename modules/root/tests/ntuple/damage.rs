//! Random damage gives an error or the right numbers. With forged checksums, it gives no panic.

use std::sync::LazyLock;

use beamfence_root::Result;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use crate::reading::{Rows, all_rows};
use crate::seal::seal;
use crate::{COMPRESSED, PLAIN, saved};

fn read(bytes: &[u8]) -> Result<Vec<Vec<Rows>>> {
    saved(bytes)?.trees()?.iter().map(|key| all_rows(&*key.open()?)).collect()
}

static INTACT: LazyLock<Vec<Vec<Rows>>> = LazyLock::new(|| read(COMPRESSED).unwrap());

/// What a size, a count, a number of a field or a place is likely to be mishandled at.
fn edges() -> impl Strategy<Value = Vec<u8>> {
    let near_power = |bits: u32| (0..bits, -1..=1i64, any::<bool>());
    let number = |(power, step, is_negative): (u32, i64, bool)| {
        let number = (1i64 << power).wrapping_add(step);
        (if is_negative { number.wrapping_neg() } else { number }).to_le_bytes()
    };
    prop_oneof![
        any::<u8>().prop_map(|byte| vec![byte]),
        near_power(32).prop_map(move |it| number(it)[..4].to_vec()),
        near_power(64).prop_map(move |it| number(it).to_vec()),
    ]
}

proptest! {
    #![proptest_config(Config {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_cut_file_is_refused(length in 0..COMPRESSED.len()) {
        prop_assert!(read(&COMPRESSED[..length]).is_err());
    }

    #[test]
    fn a_changed_byte_never_changes_a_number(at in 64..COMPRESSED.len(), change in 1..=u8::MAX) {
        let mut bytes = COMPRESSED.to_vec();
        bytes[at] ^= change;
        match read(&bytes) {
            // The directory has no checksum, so a whole RNTuple can go missing.
            Ok(trees) => prop_assert!(trees.iter().all(|tree| INTACT.contains(tree))),
            Err(error) => prop_assert!(error.to_string().contains("at byte "), "{error}"),
        }
    }

    #[test]
    fn forged_checksums_cause_no_panic(changes in prop::collection::vec((any::<Index>(), edges()), 1..4)) {
        let mut bytes = PLAIN.to_vec();
        for (at, new) in changes {
            bytes[64 + at.index(PLAIN.len() - 72)..][..new.len()].copy_from_slice(&new);
        }
        seal(&mut bytes);
        if let Err(error) = read(&bytes) {
            let error = error.to_string();
            let has_place = error.contains("at byte ") || error.contains("`, entries ");
            prop_assert!(has_place && !error.contains(char::is_control), "{error}");
        }
    }
}
