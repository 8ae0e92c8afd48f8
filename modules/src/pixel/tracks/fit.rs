//! The helix fit, operation for operation as in `fit.cuh`.
//!
//! The first and last hits and the beam give a seed circle. Two generalized least-squares fits, in which
//! scattering correlates the hits, then correct that circle and find the line in the (arc length, z) plane.

// Indices keep this file in step with its CUDA form, and so the order of its sums.
#![allow(clippy::needless_range_loop)]

use bytemuck::{Pod, Zeroable};

use crate::pixel::detector::{BENDING, SCATTERING};
use crate::pixel::hits::twins::Hit;
use crate::pixel::math::{arc_ratio, asinh, rotate, turn};

/// The resolution of a hit across its module, and along the beam.
const ERROR_ACROSS: f32 = 0.0012;
const ERROR_Z: f32 = 0.0025;
/// A straighter track than this, about 1 TeV, is beyond measuring.
const MIN_CURVATURE: f32 = 1e-5;

/// A track's parameters at its closest approach to the beam.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Helix {
    pub pt: f32,
    pub eta: f32,
    pub phi: f32,
    pub d0: f32,
    pub z0: f32,
    pub z0_error: f32,
    pub chi2: f32,
    pub charge: i32,
}

struct Solution<const P: usize> {
    parameters: [f32; P],
    chi2: f32,
    /// The variance of the last parameter.
    variance: f32,
}

fn dot<const N: usize>(a: &[f32; N], b: &[f32; N]) -> f32 {
    (0..N).fold(0.0, |sum, i| sum + a[i] * b[i])
}

/// Fits `values` at arc lengths `arcs` with a sum of the `basis` vectors. Each value has the variance
/// `noise`, and the track's slope changes at each hit with the variance `kick`.
fn solve<const N: usize, const P: usize>(
    arcs: &[f32; N],
    noise: f32,
    kick: f32,
    mut basis: [[f32; N]; P],
    mut values: [f32; N],
) -> Solution<P> {
    // The covariance's Cholesky factor, row by row, turns the problem into an unweighted one.
    let mut factor = [[0.0; N]; N];
    for i in 0..N {
        for j in 0..=i {
            let mut sum = if i == j { noise } else { 0.0 };
            for k in 0..j {
                sum +=
                    kick * (arcs[i] - arcs[k]) * (arcs[j] - arcs[k]) - factor[i][k] * factor[j][k];
            }
            factor[i][j] = if i == j { sum.sqrt() } else { sum / factor[j][j] };
        }
        for vector in basis.iter_mut().chain([&mut values]) {
            for k in 0..i {
                vector[i] -= factor[i][k] * vector[k];
            }
            vector[i] /= factor[i][i];
        }
    }
    // Modified Gram-Schmidt, which single precision can bear where normal equations fail.
    let (mut overlaps, mut parameters, mut norm) = ([[0.0; P]; P], [0.0; P], 0.0);
    for p in 0..P {
        norm = dot(&basis[p], &basis[p]);
        for q in p + 1..P {
            overlaps[p][q] = dot(&basis[p], &basis[q]) / norm;
            for i in 0..N {
                basis[q][i] -= overlaps[p][q] * basis[p][i];
            }
        }
        parameters[p] = dot(&basis[p], &values) / norm;
        for i in 0..N {
            values[i] -= parameters[p] * basis[p][i];
        }
    }
    for p in (0..P).rev() {
        for q in p + 1..P {
            parameters[p] -= overlaps[p][q] * parameters[q];
        }
    }
    Solution { parameters, chi2: dot(&values, &values), variance: 1.0 / norm }
}

pub fn fit_helix<const N: usize>(hits: &[Hit; N]) -> Helix {
    let (first, last) = (hits[0], hits[N - 1]);
    let half_curvature = turn(first.azimuth, last.azimuth) / (last.r - first.r);
    let arcs = hits.map(|hit| hit.r * arc_ratio(half_curvature * hit.r));

    let (mut circle_basis, mut misses) = ([[0.0; N]; 3], [0.0; N]);
    for i in 0..N {
        let sine = half_curvature * hits[i].r;
        let lever = hits[i].r * (1.0 - sine * sine).sqrt();
        circle_basis[0][i] = 1.0 - 2.0 * sine * sine;
        circle_basis[1][i] = lever;
        circle_basis[2][i] = hits[i].r * hits[i].r;
        misses[i] =
            lever * (turn(first.azimuth, hits[i].azimuth) - half_curvature * (arcs[i] - arcs[0]));
    }

    let slope = (last.z - first.z) / (arcs[N - 1] - arcs[0]);
    let secant2 = 1.0 + slope * slope;
    let angle = SCATTERING / BENDING * 2.0 * half_curvature;
    let kick = angle * angle * secant2.sqrt();
    let circle = solve(&arcs, ERROR_ACROSS * ERROR_ACROSS, kick, circle_basis, misses);
    let noise = ERROR_Z * ERROR_Z * secant2.sqrt();
    let line =
        solve(&arcs, noise, kick * secant2, [arcs, [1.0; N]], hits.map(|hit| hit.z - first.z));

    let curvature = 2.0 * (half_curvature + circle.parameters[2]);
    Helix {
        pt: BENDING / curvature.abs().max(MIN_CURVATURE),
        eta: asinh(line.parameters[0]),
        phi: turn(0, rotate(first.azimuth, circle.parameters[1] - half_curvature * arcs[0])),
        d0: circle.parameters[0],
        z0: first.z + line.parameters[1],
        z0_error: line.variance.sqrt(),
        chi2: circle.chi2 + line.chi2,
        charge: if curvature < 0.0 { 1 } else { -1 },
    }
}
