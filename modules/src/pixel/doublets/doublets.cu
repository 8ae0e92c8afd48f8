// Pairs of hits in consecutive layers that point back to the luminous region.
#include "../common.cuh"

constexpr float MAX_GAP = 5.2f;

struct DoubletCuts {
    float max_bend, max_z0;
};

// Calls `found` with the outer hit of each doublet that begins at hit `inner`.
template <typename Found>
__device__ inline void doublets_from(const Hit* hits, const u32* bins, DoubletCuts cuts, u32 inner, Found found) {
    u32 depth = 0;
    for (u32 k = 1; k < LAYERS; ++k) depth += inner >= bins[k * SECTORS];
    if (depth == 0) return;
    u32 next = depth - 1;
    Hit a = hits[inner];
    auto search = [&](u32 begin, u32 end) {
#pragma unroll 4
        for (u32 outer = begin; outer < end; ++outer) {
            Hit b = hits[outer];
            float gap = b.r - a.r;
            bool bends_little = fabsf(turn(a.azimuth, b.azimuth)) < cuts.max_bend * gap;
            bool points_back = fabsf(a.z * b.r - b.z * a.r) < cuts.max_z0 * gap;
            if (bends_little & points_back) found(outer);
        }
    };
    u32 first = bin_of(next, rotate(a.azimuth, -cuts.max_bend * MAX_GAP));
    u32 last = bin_of(next, rotate(a.azimuth, cuts.max_bend * MAX_GAP));
    bool wraps = last < first;
    search(bins[first], bins[wraps ? (next + 1) * SECTORS : last + 1]);
    if (wraps) search(bins[next * SECTORS], bins[last + 1]);
}

extern "C" __global__ void count_doublets(const Hit* __restrict__ hits, u32 n, const u32* __restrict__ bins,
                                          DoubletCuts cuts, u32* __restrict__ offsets) {
    FOR_EACH(inner, n) {
        u32 count = 0;
        doublets_from(hits, bins, cuts, inner, [&](u32) { ++count; });
        offsets[inner] = count;
    }
}

extern "C" __global__ void fill_doublets(const Hit* __restrict__ hits, u32 n, const u32* __restrict__ bins,
                                         DoubletCuts cuts, const u32* __restrict__ offsets,
                                         Doublet* __restrict__ doublets) {
    FOR_EACH(inner, n) {
        u32 slot = offsets[inner], end = offsets[inner + 1];
        doublets_from(hits, bins, cuts, inner, [&](u32 outer) {
            if (slot < end) doublets[slot++] = Doublet{inner, outer};
        });
    }
}
