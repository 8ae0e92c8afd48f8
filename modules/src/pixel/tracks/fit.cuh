// The helix fit, operation for operation as in fit.rs, which explains it.
#pragma once
#include "../common.cuh"

constexpr float SCATTERING = 0.0017f, BENDING = 0.011392f;
constexpr float ERROR_ACROSS = 0.0012f, ERROR_Z = 0.0025f;
constexpr float MIN_CURVATURE = 1e-5f;

struct Helix {
    float pt, eta, phi, d0, z0, z0_error, chi2;
    int charge;
};

template <int P>
struct Solution {
    float parameters[P], chi2, variance;
};

template <int N>
__device__ inline float dot(const float (&a)[N], const float (&b)[N]) {
    float sum = 0.0f;
    for (int i = 0; i < N; ++i) sum += a[i] * b[i];
    return sum;
}

template <int N, int P>
__device__ inline Solution<P> solve(const float (&arcs)[N], float noise, float kick, float (&basis)[P][N],
                                    float (&values)[N]) {
    float factor[N][N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
#pragma unroll
        for (int j = 0; j <= i; ++j) {
            float sum = i == j ? noise : 0.0f;
            for (int k = 0; k < j; ++k) sum += kick * (arcs[i] - arcs[k]) * (arcs[j] - arcs[k]) - factor[i][k] * factor[j][k];
            factor[i][j] = i == j ? sqrtf(sum) : sum / factor[j][j];
        }
        auto whiten = [&](float(&vector)[N]) {
            for (int k = 0; k < i; ++k) vector[i] -= factor[i][k] * vector[k];
            vector[i] /= factor[i][i];
        };
        for (int p = 0; p < P; ++p) whiten(basis[p]);
        whiten(values);
    }
    Solution<P> solution;
    float overlaps[P][P], norm = 0.0f;
#pragma unroll
    for (int p = 0; p < P; ++p) {
        norm = dot(basis[p], basis[p]);
        for (int q = p + 1; q < P; ++q) {
            overlaps[p][q] = dot(basis[p], basis[q]) / norm;
            for (int i = 0; i < N; ++i) basis[q][i] -= overlaps[p][q] * basis[p][i];
        }
        solution.parameters[p] = dot(basis[p], values) / norm;
        for (int i = 0; i < N; ++i) values[i] -= solution.parameters[p] * basis[p][i];
    }
#pragma unroll
    for (int p = P - 1; p >= 0; --p) {
        for (int q = p + 1; q < P; ++q) solution.parameters[p] -= overlaps[p][q] * solution.parameters[q];
    }
    solution.chi2 = dot(values, values);
    solution.variance = 1.0f / norm;
    return solution;
}

template <int N>
__device__ inline Helix fit_helix(const Hit (&hits)[N]) {
    Hit first = hits[0], last = hits[N - 1];
    float half_curvature = turn(first.azimuth, last.azimuth) / (last.r - first.r);
    float arcs[N], circle_basis[3][N], misses[N], line_basis[2][N], heights[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {
        float sine = half_curvature * hits[i].r;
        float lever = hits[i].r * sqrtf(1.0f - sine * sine);
        arcs[i] = hits[i].r * arc_ratio(sine);
        circle_basis[0][i] = 1.0f - 2.0f * sine * sine;
        circle_basis[1][i] = lever;
        circle_basis[2][i] = hits[i].r * hits[i].r;
        misses[i] = lever * (turn(first.azimuth, hits[i].azimuth) - half_curvature * (arcs[i] - arcs[0]));
        line_basis[0][i] = arcs[i];
        line_basis[1][i] = 1.0f;
        heights[i] = hits[i].z - first.z;
    }

    float slope = (last.z - first.z) / (arcs[N - 1] - arcs[0]);
    float secant2 = 1.0f + slope * slope;
    float angle = SCATTERING / BENDING * 2.0f * half_curvature;
    float kick = angle * angle * sqrtf(secant2);
    Solution<3> circle = solve(arcs, ERROR_ACROSS * ERROR_ACROSS, kick, circle_basis, misses);
    Solution<2> line = solve(arcs, ERROR_Z * ERROR_Z * sqrtf(secant2), kick * secant2, line_basis, heights);

    float curvature = 2.0f * (half_curvature + circle.parameters[2]);
    Helix helix;
    helix.pt = BENDING / fmaxf(fabsf(curvature), MIN_CURVATURE);
    helix.eta = portable_asinh(line.parameters[0]);
    helix.phi = turn(0, rotate(first.azimuth, circle.parameters[1] - half_curvature * arcs[0]));
    helix.d0 = circle.parameters[0];
    helix.z0 = first.z + line.parameters[1];
    helix.z0_error = sqrtf(line.variance);
    helix.chi2 = circle.chi2 + line.chi2;
    helix.charge = curvature < 0.0f ? 1 : -1;
    return helix;
}
