// Density clustering of tracks along the beam: each track follows its nearest denser neighbour to a seed.
#include "../common.cuh"

constexpr float Z_UNITS = 65536.0f, PT2_UNITS = 1024.0f, MAX_WEIGHT = 1e8f;

struct VertexCuts {
    float max_distance, max_chi2, max_pt;
    u32 min_tracks, capacity;
};

struct Sums {
    u64 weight, weighted_z, pt2, tracks;
};

// A whole warp takes each track `i`, and its lanes share the tracks `j` that `i` is compared with.
#define FOR_EACH_WARP(i, n) \
    for (u32 i = (blockIdx.x * blockDim.x + threadIdx.x) / WARP; i < (n); i += gridDim.x * blockDim.x / WARP)
#define FOR_EACH_LANE(j, n) for (u32 j = threadIdx.x % WARP; j < (n); j += WARP)

__device__ inline u32 track_count(const u32* count, VertexCuts cuts) {
    return count ? min(*count, cuts.capacity) : cuts.capacity;
}

__device__ inline u32 warp_sum(u32 value) {
    for (u32 step = WARP / 2; step > 0; step /= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
    return value;
}

__device__ inline u64 warp_min(u64 value) {
    for (u32 step = WARP / 2; step > 0; step /= 2) value = min(value, __shfl_xor_sync(ALL_LANES, value, step));
    return value;
}

__device__ inline bool neighbours(const float* z0, const float* errors, VertexCuts cuts, u32 i, u32 j) {
    float distance = fabsf(z0[j] - z0[i]);
    return (distance <= cuts.max_distance) &
           (distance * distance <= cuts.max_chi2 * (errors[i] * errors[i] + errors[j] * errors[j]));
}

extern "C" __global__ void measure_density(const float* z0, const float* errors, const u32* count, VertexCuts cuts,
                                           u32* density, Sums* sums) {
    u32 n = track_count(count, cuts);
    FOR_EACH_WARP(i, n) {
        u32 near = 0;
        FOR_EACH_LANE(j, n) near += neighbours(z0, errors, cuts, i, j);
        near = warp_sum(near);
        if (threadIdx.x % WARP == 0) density[i] = near, sums[i] = Sums{0, 0, 0, 0};
    }
}

extern "C" __global__ void link_tracks(const float* z0, const float* errors, const u32* count, VertexCuts cuts,
                                       const u32* density, u32* parents) {
    u32 n = track_count(count, cuts);
    FOR_EACH_WARP(i, n) {
        // Distance above, track below: the least is the nearest, and a track with no denser neighbour keeps itself.
        u64 nearest = (u64(0xffffffff) << 32) | i;
        FOR_EACH_LANE(j, n) {
            bool denser = density[j] > density[i] || (density[j] == density[i] && j < i);
            u64 key = (u64(__float_as_uint(fabsf(z0[j] - z0[i]))) << 32) | j;
            if (denser & neighbours(z0, errors, cuts, i, j)) nearest = min(nearest, key);
        }
        nearest = warp_min(nearest);
        if (threadIdx.x % WARP == 0) parents[i] = u32(nearest);
    }
}

extern "C" __global__ void sum_tracks(const float* z0, const float* errors, const float* pt, const u32* count,
                                      VertexCuts cuts, const u32* parents, u32* seeds, Sums* sums) {
    FOR_EACH(i, track_count(count, cuts)) {
        u32 seed = i;
        while (parents[seed] != seed) seed = parents[seed];
        seeds[i] = seed;
        u64 weight = u64(fminf(1.0f / (errors[i] * errors[i]), MAX_WEIGHT)) + 1;
        float capped = fminf(pt[i], cuts.max_pt);
        atomicAdd(&sums[seed].weight, weight);
        atomicAdd(&sums[seed].weighted_z, weight * u64(i64(z0[i] * Z_UNITS)));
        atomicAdd(&sums[seed].pt2, u64(capped * capped * PT2_UNITS));
        atomicAdd(&sums[seed].tracks, u64(1));
    }
}

extern "C" __global__ void rank_vertices(const u32* count, VertexCuts cuts, const u32* seeds, const Sums* sums,
                                         int* vertex, float* z, float* z_error, float* sum_pt2, u32* tracks, u32* found) {
    u32 n = track_count(count, cuts);
    if (blockIdx.x == 0 && threadIdx.x < WARP) {
        u32 vertices = 0;
        FOR_EACH_LANE(j, n) vertices += sums[j].tracks >= cuts.min_tracks;
        vertices = warp_sum(vertices);
        if (threadIdx.x == 0) *found = vertices;
    }
    FOR_EACH_WARP(i, n) {
        u32 seed = seeds[i], row = 0;
        Sums sum = sums[seed];
        FOR_EACH_LANE(j, n) {
            u64 pt2 = sums[j].pt2;
            row += (sums[j].tracks >= cuts.min_tracks) & (pt2 > sum.pt2 || (pt2 == sum.pt2 && j < seed));
        }
        row = warp_sum(row);
        if (threadIdx.x % WARP != 0) continue;
        bool is_vertex = sum.tracks >= cuts.min_tracks;
        vertex[i] = is_vertex ? int(row) : -1;
        if (is_vertex && seed == i) {
            z[row] = float(i64(sum.weighted_z)) / float(sum.weight) / Z_UNITS;
            z_error[row] = 1.0f / sqrtf(float(sum.weight));
            sum_pt2[row] = float(sum.pt2) / PT2_UNITS;
            tracks[row] = u32(sum.tracks);
        }
    }
}
