// Fits the candidates, and keeps the best of those that share hits.
#include "fit.cuh"

struct TrackCuts {
    float max_chi2, max_d0;
};

__device__ inline u64 claim(float chi2, u32 candidate) { return (u64(__float_as_uint(chi2)) << 32) | candidate; }

template <int N>
__global__ void fit_tracks(const Hit* hits, const Tuplet<N>* candidates, const u32* n, TrackCuts cuts, Helix* helices,
                           u64* claims) {
    FOR_EACH(i, *n) {
        Tuplet<N> candidate = candidates[i];
        Hit own[N];
        for (int k = 0; k < N; ++k) own[k] = hits[candidate.hit[k]];
        Helix helix = fit_helix(own);
        helices[i] = helix;
        if (helix.chi2 < cuts.max_chi2 && fabsf(helix.d0) < cuts.max_d0) {
            for (int k = 0; k < N; ++k) atomicMin(&claims[candidate.hit[k]], claim(helix.chi2, i));
        }
    }
}

extern "C" __global__ void reject_duplicates(const Tuplet<LAYERS>* candidates, const u32* n, const Helix* helices,
                                             const u64* claims, u32* offsets) {
    FOR_EACH(i, *n) {
        u32 lost = 0;
        for (u32 k = 0; k < LAYERS; ++k) lost += claims[candidates[i].hit[k]] != claim(helices[i].chi2, i);
        offsets[i] = lost <= 1;
    }
}

extern "C" __global__ void fill_tracks(const Hit* hits, const Tuplet<LAYERS>* candidates, const u32* n,
                                       const Helix* helices, const u32* offsets, float* pt, float* eta, float* phi,
                                       int* charge, float* d0, float* z0, float* z0_error, float* chi2, u32* cluster1,
                                       u32* cluster2, u32* cluster3, u32* cluster4) {
    FOR_EACH(i, *n) {
        u32 row = offsets[i];
        if (offsets[i + 1] == row) continue;
        Helix helix = helices[i];
        u32 clusters[LAYERS];
        for (u32 k = 0; k < LAYERS; ++k) clusters[k] = hits[candidates[i].hit[k]].cluster;
        pt[row] = helix.pt, eta[row] = helix.eta, phi[row] = helix.phi, charge[row] = helix.charge;
        d0[row] = helix.d0, z0[row] = helix.z0, z0_error[row] = helix.z0_error, chi2[row] = helix.chi2;
        cluster1[row] = clusters[0], cluster2[row] = clusters[1], cluster3[row] = clusters[2], cluster4[row] = clusters[3];
    }
}
