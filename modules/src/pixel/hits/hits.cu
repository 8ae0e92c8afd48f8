// From clusters to hits, grouped by layer and sector of azimuth.
#include "../common.cuh"

constexpr float ROW_PITCH = 0.01f, COLUMN_PITCH = 0.015f;

struct Frame {
    u32 facing;
    float radius, across, z;
    u32 depth;
};

struct Ticket {
    u32 bin, arrival;
};

extern "C" __global__ void locate_hits(const Cluster* clusters, u32 n, const Frame* frames, Hit* hits, Ticket* tickets,
                                       u32* bins) {
    FOR_EACH(i, n) {
        Cluster cluster = clusters[i];
        Frame frame = frames[cluster.module];
        float across = frame.across + cluster.row * ROW_PITCH;
        u32 azimuth = rotate(frame.facing, small_atan(across / frame.radius));
        float r = sqrtf(frame.radius * frame.radius + across * across);
        hits[i] = Hit{azimuth, r, frame.z + cluster.column * COLUMN_PITCH, i};
        u32 bin = bin_of(frame.depth, azimuth);
        tickets[i] = Ticket{bin, atomicAdd(&bins[bin], 1u)};
    }
}

extern "C" __global__ void bin_hits(const Ticket* tickets, u32 n, const u32* bins, u32* members) {
    FOR_EACH(i, n) members[bins[tickets[i].bin] + tickets[i].arrival] = i;
}

// A bin's members are in the order in which threads happened to arrive. Ranking them undoes that.
extern "C" __global__ void order_hits(const Hit* hits, const Ticket* tickets, u32 n, const u32* bins, const u32* members,
                                      Hit* ordered) {
    FOR_EACH(i, n) {
        u32 begin = bins[tickets[i].bin], end = bins[tickets[i].bin + 1], rank = 0;
        for (u32 k = begin; k < end; ++k) rank += members[k] < i;
        ordered[begin + rank] = hits[i];
    }
}
