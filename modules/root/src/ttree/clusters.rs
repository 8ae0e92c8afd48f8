//! Cutting a tree's entries where few baskets span the cut.

use super::objects::Object;
use super::stored::Branch;

/// The first entry of each cluster. Only the start of a basket is taken, so that a tree has no more
/// clusters than baskets, whatever it claims.
pub(super) fn starts(tree: &Object, record: &[u8], branches: &[Branch], entries: u64) -> Vec<u64> {
    let basket_starts = |branch: Option<&Branch>| {
        let mut starts = vec![0];
        starts.extend(branch.into_iter().flat_map(|branch| branch.starts(record)));
        starts.retain(|&start| start < entries);
        starts.sort_unstable();
        starts.dedup();
        starts
    };
    let stretches = stretches(tree, record);
    let mut starts = basket_starts(branches.iter().max_by_key(|branch| branch.written));
    starts.retain(|&start| {
        let (first, size) = stretches[stretches.partition_point(|(first, _)| *first <= start) - 1];
        start == first || (start - first).checked_rem(size) == Some(0)
    });
    if starts.len() > 1 {
        return starts;
    }
    // Old trees and those of other writers do not say. The longest baskets are the ones not to cut.
    basket_starts(
        branches.iter().filter(|branch| branch.written > 1).min_by_key(|branch| branch.written),
    )
}

/// What the tree says: from each of these entries on, clusters have this size, or zero if unknown.
fn stretches(tree: &Object, record: &[u8]) -> Vec<(u64, u64)> {
    let ends = tree.integers("fClusterRangeEnd").iter(record);
    let firsts = std::iter::once(0).chain(ends.map(|last| (last as u64).saturating_add(1)));
    let sizes = tree
        .integers("fClusterSize")
        .iter(record)
        .chain([tree.optional("fAutoFlush").unwrap_or(0)]);
    let mut stretches: Vec<_> = firsts.zip(sizes.map(|size| size.max(0) as u64)).collect();
    stretches.sort_by_key(|(first, _)| *first);
    stretches
}
