// The cellular automaton: links doublets (cells) that share a hit and line up, and follows the links.
#include "../common.cuh"

struct LinkCuts {
    float max_kink, max_d0;
};

__device__ inline bool aligned(Hit a, Hit b, Hit c, LinkCuts cuts) {
    float inner_gap = b.r - a.r, outer_gap = c.r - b.r;
    float inner_slope = (b.z - a.z) / inner_gap, outer_slope = (c.z - b.z) / outer_gap;
    float excess = turn(b.azimuth, c.azimuth) / outer_gap - turn(a.azimuth, b.azimuth) / inner_gap;
    return fabsf(outer_slope - inner_slope) < cuts.max_kink * (1.0f + inner_slope * outer_slope) &&
           fabsf(excess) * a.r * b.r * c.r < cuts.max_d0 * (c.r - a.r);
}

// Calls `found` with each cell that continues `cell` outwards.
template <typename Found>
__device__ inline void neighbours(const Hit* hits, const u32* starts, const Doublet* cells, LinkCuts cuts, u32 cell,
                                  Found found) {
    Doublet own = cells[cell];
    Hit a = hits[own.inner], b = hits[own.outer];
    for (u32 next = starts[own.outer], end = starts[own.outer + 1]; next < end; ++next) {
        if (aligned(a, b, hits[cells[next].outer], cuts)) found(next);
    }
}

extern "C" __global__ void count_links(const Hit* hits, const u32* starts, const Doublet* cells, const u32* n,
                                       LinkCuts cuts, u32* offsets) {
    FOR_EACH(cell, *n) {
        u32 count = 0;
        neighbours(hits, starts, cells, cuts, cell, [&](u32) { ++count; });
        offsets[cell] = count;
    }
}

extern "C" __global__ void fill_links(const Hit* hits, const u32* starts, const Doublet* cells, const u32* n,
                                      LinkCuts cuts, const u32* offsets, u32* links) {
    FOR_EACH(cell, *n) {
        u32 slot = offsets[cell], end = offsets[cell + 1];
        if (slot == end) continue;
        neighbours(hits, starts, cells, cuts, cell, [&](u32 next) {
            if (slot < end) links[slot++] = next;
        });
    }
}

// Only a cell that starts in the first layer can be followed over two links.
extern "C" __global__ void count_quadruplets(const u32* n, const u32* link_offsets, const u32* links, u32* offsets) {
    FOR_EACH(cell, *n) {
        u32 count = 0;
        for (u32 k = link_offsets[cell]; k < link_offsets[cell + 1]; ++k) {
            count += link_offsets[links[k] + 1] - link_offsets[links[k]];
        }
        offsets[cell] = count;
    }
}

extern "C" __global__ void fill_quadruplets(const Doublet* cells, const u32* n, const u32* link_offsets,
                                            const u32* links, const u32* offsets, Tuplet<LAYERS>* quadruplets) {
    FOR_EACH(cell, *n) {
        u32 slot = offsets[cell], end = offsets[cell + 1];
        for (u32 k = link_offsets[cell]; slot < end && k < link_offsets[cell + 1]; ++k) {
            u32 middle = links[k];
            for (u32 l = link_offsets[middle]; slot < end && l < link_offsets[middle + 1]; ++l) {
                Doublet first = cells[cell], last = cells[links[l]];
                quadruplets[slot++] = Tuplet<LAYERS>{{first.inner, first.outer, last.inner, last.outer}};
            }
        }
    }
}
