// From raw words to clusters. Connected pixels are found by union-find: a group's root is its first
// pixel, whatever the order of the unions.
#include "../common.cuh"

constexpr u32 ROWS = 160, COLUMNS = 416;
constexpr u32 CHIP_ROWS = 80, CHIP_COLUMNS = 52, CHIPS_PER_MODULE = 16;
constexpr u32 LINKS = 64, BOARDS = 19, NO_MODULE = 0xffff;

struct Boards {
    u32 start[BOARDS];
};

struct Gain {
    float pedestal, slope;
};

struct Calibration {
    const u16* cabling;
    const Gain* gains;
};

struct alignas(8) Digi {
    u16 module, column, row, charge;
};

struct Moments {
    u64 column, row;
    u32 charge, size;
};

extern "C" __global__ void unpack(const u32* words, u32 n, Boards boards, const Calibration* calibration, Digi* digis,
                                  u32* parents, Moments* moments, u32* ignored) {
    FOR_EACH(i, n) {
        u32 board = 0;
#pragma unroll
        for (u32 b = 1; b < BOARDS; ++b) board += boards.start[b] <= i;
        u32 word = words[i], link = word >> 25, column = (word >> 16) & 511, row = (word >> 8) & 255;
        u32 module = link < LINKS ? calibration->cabling[board * LINKS + link] : NO_MODULE;
        Digi digi{0, 0, 0, 0};
        if (module != NO_MODULE && column < COLUMNS && row < ROWS) {
            Gain gain = calibration->gains[module * CHIPS_PER_MODULE + column / CHIP_COLUMNS * 2 + row / CHIP_ROWS];
            float charge = fminf(fmaxf((float(word & 255) - gain.pedestal) * gain.slope, 0.0f), 65535.0f);
            digi = Digi{u16(module), u16(column), u16(row), u16(charge)};
        }
        digis[i] = digi;
        parents[i] = i;
        moments[i] = Moments{0, 0, 0, 0};
        if (digi.charge == 0) atomicAdd(ignored, 1u);
    }
}

// A parent is never above its child, so this ends even while other threads change `parents`.
template <typename Parents>
__device__ inline u32 root_of(Parents parents, u32 i) {
    for (u32 parent; (parent = parents[i]) != i;) i = parent;
    return i;
}

__device__ inline void unite(u32* parents, u32 a, u32 b) {
    for (;;) {
        a = root_of<const volatile u32*>(parents, a);
        b = root_of<const volatile u32*>(parents, b);
        if (a == b) return;
        u32 high = max(a, b), low = min(a, b);
        // If another thread gave `high` a parent first, that parent remains to be united with `low`.
        a = atomicMin(&parents[high], low);
        if (a == high) return;
        b = low;
    }
}

extern "C" __global__ void connect_pixels(const Digi* digis, u32 n, u32* parents) {
    FOR_EACH(i, n) {
        Digi digi = digis[i];
        if (digi.charge == 0) continue;
        // Words come column by column, so the earlier neighbours are among the last few.
        for (u32 j = i; j-- > 0;) {
            Digi other = digis[j];
            if (other.charge == 0) continue;
            if (other.module != digi.module || abs(other.column - digi.column) > 1) break;
            if (abs(other.row - digi.row) <= 1) unite(parents, i, j);
        }
    }
}

extern "C" __global__ void sum_pixels(const Digi* digis, u32 n, const u32* parents, u32* roots, Moments* moments) {
    FOR_EACH(i, n) {
        Digi digi = digis[i];
        u32 root = roots[i] = root_of(parents, i);
        atomicAdd(&moments[root].column, u64(digi.charge) * digi.column);
        atomicAdd(&moments[root].row, u64(digi.charge) * digi.row);
        atomicAdd(&moments[root].charge, u32(digi.charge));
        atomicAdd(&moments[root].size, 1u);
    }
}

extern "C" __global__ void select_clusters(const Moments* moments, u32 n, u32 min_charge, u32* offsets) {
    FOR_EACH(i, n) offsets[i] = moments[i].charge > 0 && moments[i].charge >= min_charge;
}

extern "C" __global__ void fill_clusters(const Digi* digis, u32 n, const u32* roots, const Moments* moments,
                                         const u32* offsets, Cluster* clusters, int* membership) {
    FOR_EACH(i, n) {
        u32 root = roots[i], slot = offsets[root];
        bool selected = offsets[root + 1] > slot;
        membership[i] = selected ? int(slot) : -1;
        if (selected && root == i) {
            Moments sum = moments[i];
            float charge = float(sum.charge);
            clusters[slot] = Cluster{digis[i].module, sum.size, sum.charge, float(sum.column) / charge, float(sum.row) / charge};
        }
    }
}
