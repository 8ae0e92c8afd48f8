//! The twins of `tracks.cu`.

use bytemuck::{Pod, Zeroable};

use super::fit::{Helix, fit_helix};
use crate::pixel::automaton::twins::Quadruplet;
use crate::pixel::hits::twins::Hit;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct TrackCuts {
    pub max_chi2: f32,
    pub max_d0: f32,
}

impl TrackCuts {
    fn pass(self, helix: &Helix) -> bool {
        helix.chi2 < self.max_chi2 && helix.d0.abs() < self.max_d0
    }
}

/// A candidate's claim on its hits. The lowest wins: the best fit, and of equal fits the first.
fn claim(helix: &Helix, candidate: usize) -> u64 {
    (u64::from(helix.chi2.to_bits()) << 32) | candidate as u64
}

pub fn fit_tracks<const N: usize>(
    hits: &[Hit],
    candidates: &[[u32; N]],
    n: &[u32],
    cuts: TrackCuts,
    helices: &mut [Helix],
    claims: &mut [u64],
) {
    for (i, candidate) in candidates[..n[0] as usize].iter().enumerate() {
        helices[i] = fit_helix(&candidate.map(|hit| hits[hit as usize]));
        if cuts.pass(&helices[i]) {
            for &hit in candidate {
                claims[hit as usize] = claims[hit as usize].min(claim(&helices[i], i));
            }
        }
    }
}

pub fn reject_duplicates(
    candidates: &[Quadruplet],
    n: &[u32],
    helices: &[Helix],
    claims: &[u64],
    offsets: &mut [u32],
) {
    for (i, candidate) in candidates[..n[0] as usize].iter().enumerate() {
        let lost =
            candidate.iter().filter(|&&hit| claims[hit as usize] != claim(&helices[i], i)).count();
        offsets[i] = u32::from(lost <= 1);
    }
}

#[allow(clippy::too_many_arguments)]
pub fn fill_tracks(
    hits: &[Hit],
    candidates: &[Quadruplet],
    n: &[u32],
    helices: &[Helix],
    offsets: &[u32],
    pt: &mut [f32],
    eta: &mut [f32],
    phi: &mut [f32],
    charge: &mut [i32],
    d0: &mut [f32],
    z0: &mut [f32],
    z0_error: &mut [f32],
    chi2: &mut [f32],
    cluster1: &mut [u32],
    cluster2: &mut [u32],
    cluster3: &mut [u32],
    cluster4: &mut [u32],
) {
    for i in (0..n[0] as usize).filter(|&i| offsets[i + 1] > offsets[i]) {
        let (row, helix) = (offsets[i] as usize, helices[i]);
        (pt[row], eta[row], phi[row], charge[row]) = (helix.pt, helix.eta, helix.phi, helix.charge);
        (d0[row], z0[row], z0_error[row], chi2[row]) =
            (helix.d0, helix.z0, helix.z0_error, helix.chi2);
        [cluster1[row], cluster2[row], cluster3[row], cluster4[row]] =
            candidates[i].map(|hit| hits[hit as usize].cluster);
    }
}
