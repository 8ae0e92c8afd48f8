// Prefix sums in one block of 1,024 threads. A few tens of thousands of counts take it a few passes,
// which is quicker than the extra launches of a scan over many blocks.
#include "../common.cuh"

constexpr u32 TILE = 4 * WARP * WARP;

// The sum over this lane and those below it.
__device__ inline u64 warp_sums(u64 value) {
    for (u32 step = 1; step < WARP; step *= 2) {
        u64 below = __shfl_up_sync(ALL_LANES, value, step);
        if (threadIdx.x % WARP >= step) value += below;
    }
    return value;
}

__device__ inline uint4 load_counts(const u32* counts, u32 i, u32 n) {
    if (i + 3 < n) return *reinterpret_cast<const uint4*>(counts + i);
    return make_uint4(i < n ? counts[i] : 0, i + 1 < n ? counts[i + 1] : 0, i + 2 < n ? counts[i + 2] : 0, 0);
}

// Replaces `n` counts by the sum of those before each, and appends the total. No sum passes `capacity`.
// `offsets` must be aligned to 16 bytes.
__device__ inline u64 clamped_sums(u32* offsets, u32 n, u32 capacity) {
    // Tiles alternate between two rows, so that one barrier a tile is enough.
    __shared__ u64 totals[2][WARP];
    auto clamp = [=](u64 sum) { return sum < capacity ? u32(sum) : capacity; };
    u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    u64 total = 0;
    uint4 next = load_counts(offsets, 4 * threadIdx.x, n);
    for (u32 tile = 0; tile * TILE < n; ++tile) {
        u32 i = tile * TILE + 4 * threadIdx.x;
        uint4 counts = next;
        next = load_counts(offsets, i + TILE, n);
        u64 own = u64(counts.x) + counts.y + counts.z + counts.w;
        u64 in_warp = warp_sums(own);
        if (lane == WARP - 1) totals[tile % 2][warp] = in_warp;
        __syncthreads();
        u64 of_warps = warp_sums(totals[tile % 2][lane]);
        u64 x = total + __shfl_sync(ALL_LANES, of_warps, warp) - totals[tile % 2][warp] + in_warp - own;
        total += __shfl_sync(ALL_LANES, of_warps, WARP - 1);
        u64 y = x + counts.x, z = y + counts.y, w = z + counts.z;
        if (i + 3 < n) {
            *reinterpret_cast<uint4*>(offsets + i) = make_uint4(clamp(x), clamp(y), clamp(z), clamp(w));
        } else {
            if (i < n) offsets[i] = clamp(x);
            if (i + 1 < n) offsets[i + 1] = clamp(y);
            if (i + 2 < n) offsets[i + 2] = clamp(z);
        }
    }
    if (threadIdx.x == 0) offsets[n] = clamp(total);
    return total;
}

extern "C" __global__ void __launch_bounds__(1024) scan(u32* offsets, u32 n) { clamped_sums(offsets, n, 0xffffffff); }

// `lost` sums the items that found no room, and the events in which some did not.
extern "C" __global__ void __launch_bounds__(1024)
    scan_within(u32* offsets, const u32* n, u32 capacity, u32* kept, u64* lost) {
    u64 total = clamped_sums(offsets, *n, capacity);
    if (threadIdx.x == 0) {
        *kept = total < capacity ? u32(total) : capacity;
        if (total > capacity) atomicAdd(&lost[0], total - capacity), atomicAdd(&lost[1], u64(1));
    }
}
