//! Damage to a TTree's file gives an error with its place, and no panic or large allocation.
//! Where checksums cover it, it never changes a number.

use beamfence_root::{Column, Result};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::memory::modestly;
use crate::support::{TREES, Whole, open, read_whole, saved, shared};

/// Each column of each tree, or the error that stands for a column, a tree or the file.
fn read(bytes: &[u8]) -> Vec<Result<(Column, Whole)>> {
    let mut columns = Vec::new();
    let mut read_all =
        || {
            for key in saved(bytes)?.trees()? {
                match key.open() {
                    Ok(tree) => {
                        columns.extend(tree.schema().columns.iter().enumerate().map(
                            |(index, column)| Ok((column.clone(), read_whole(&*tree, index)?)),
                        ))
                    }
                    Err(error) => columns.push(Err(error)),
                }
            }
            Ok(())
        };
    if let Err(error) = modestly(&mut read_all) {
        columns.push(Err(error));
    }
    for error in columns.iter().filter_map(|column| column.as_ref().err()) {
        let error = error.to_string();
        let has_place =
            ["at byte ", "branch `", "not a ROOT file"].iter().any(|it| error.contains(it));
        assert!(has_place && !error.contains(char::is_control), "{error}");
    }
    columns
}

fn for_all<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let test = |value| {
        test(value);
        Ok(())
    };
    TestRunner::new(config).run(&strategy, test).unwrap();
}

fn changed(bytes: &[u8], at: usize, new: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[at..][..new.len()].copy_from_slice(new);
    bytes
}

#[track_caller]
fn is_refused(bytes: &[u8], words: &str) {
    let errors: Vec<_> = read(bytes).into_iter().filter_map(Result::err).collect();
    assert!(errors.iter().any(|error| error.to_string().contains(words)), "{errors:?}");
}

#[test]
fn a_truncated_file_is_refused() {
    for_all(100, 64..TREES.len(), |length| is_refused(&TREES[..length], "the file is truncated"));
    (4..64).for_each(|length| is_refused(&TREES[..length], "the header at byte 0"));
}

#[test]
fn a_file_that_went_on_after_its_header_was_saved_is_refused() {
    const BYTES_BEFORE_CLASS: usize = 34;
    let class = TREES.windows(8).position(|bytes| bytes == b"\x07TBasket").unwrap();
    let end = (class - BYTES_BEFORE_CLASS) as u32;
    is_refused(&changed(TREES, 12, &end.to_be_bytes()), "did not close it");
    assert_eq!(read(&[TREES, &[1; 70]].concat()).len(), read(TREES).len());
}

#[test]
fn a_truncated_file_whose_header_hides_it_changes_no_number() {
    let intact = read(TREES);
    for_all(100, 64..TREES.len(), |length| {
        let columns = read(&changed(&TREES[..length], 12, &(length as u32).to_be_bytes()));
        assert!(columns.iter().all(|column| column.is_err() || intact.contains(column)));
    });
}

#[test]
fn a_changed_byte_in_compressed_data_changes_no_number() {
    let Some(folder) = shared() else { return };
    // The last file has baskets that are not compressed, where a byte is a byte of a number.
    for (name, cases, allowed) in [
        ("uproot-HZZ.root", 60, 0),
        ("uproot-Zmumu-lzma.root", 20, 0),
        ("uproot-HZZ-lz4.root", 40, 1),
    ] {
        let bytes = std::fs::read(folder.join(name)).unwrap();
        let intact: Vec<_> = read(&bytes).into_iter().map(Result::unwrap).collect();
        for_all(cases, (0..bytes.len(), 1..=u8::MAX), |(at, change)| {
            for (column, whole) in
                read(&changed(&bytes, at, &[bytes[at] ^ change])).into_iter().flatten()
            {
                let (_, right) = intact.iter().find(|(other, _)| *other == column).unwrap();
                assert!(whole.lengths == right.lengths && whole.bytes.len() == right.bytes.len());
                let differences = || whole.bytes.iter().zip(&right.bytes).filter(|(a, b)| a != b);
                assert!(
                    whole == *right || differences().count() <= allowed,
                    "{name} {}",
                    column.name
                );
            }
        });
    }
}

/// What a size, a count or a place is likely to be mishandled at.
fn edges() -> impl Strategy<Value = Vec<u8>> {
    let near_power = |bits: u32| {
        (0..=bits, -1..=1_i128).prop_map(move |(power, step)| {
            ((1 << power) + step).to_be_bytes()[16 - bits as usize / 8..].to_vec()
        })
    };
    prop_oneof![
        any::<u8>().prop_map(|byte| vec![byte]),
        near_power(16),
        near_power(32),
        near_power(64)
    ]
}

#[test]
fn absurd_numbers_anywhere_cause_no_panic() {
    for_all(700, prop::collection::vec((0..TREES.len() - 8, edges()), 1..4), |changes| {
        read(&changes.iter().fold(TREES.to_vec(), |bytes, (at, new)| changed(&bytes, *at, new)));
    });
}

#[test]
fn a_false_size_is_refused_before_it_is_allocated() {
    let Some(folder) = shared() else { return };
    let bytes = std::fs::read(folder.join("uproot-HZZ-zstd.root")).unwrap();
    let basket = memchr::memmem::find(&bytes, b"\x07TBasket").unwrap() - 34;
    is_refused(&changed(&bytes, basket + 6, &[0x7f, 0, 0, 0]), "more than ROOT writes");
    is_refused(&changed(&bytes, basket + 6, &[0x3f, 0, 0, 0]), "its compressed blocks hold");
    is_refused(&changed(&bytes, basket, &[0x3f, 0, 0, 0]), "but its branch says");
}

#[test]
fn a_counter_that_disagrees_with_its_list_is_refused() {
    // The lengths in `n` of the last tree that has it. Its lists have no tables of their own.
    let counter = memchr::memmem::rfind(TREES, &[0, 1, 2, 3].repeat(7)).unwrap();
    is_refused(&changed(TREES, counter, &[1]), "but the lengths in `n` need");
}

#[test]
fn a_tree_that_claims_other_entries_than_its_branches_is_refused() {
    let title = memchr::memmem::find(TREES, b"\x06uneven\0\x40").unwrap();
    let entries = title + memchr::memmem::find(&TREES[title..], &20_u64.to_be_bytes()).unwrap();
    let error = open(&saved(&changed(TREES, entries, &[1])).unwrap(), "uneven").err().unwrap();
    assert!(error.to_string().contains("entries, but its branches have 20"), "{error}");
}
