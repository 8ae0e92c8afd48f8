// A hash table of square tiles, with a list of hits in each bucket. tiles.rs has the reasons.
#pragma once

struct alignas(16) Node {
  double x, y, weight;
  int layer;
  unsigned next;
};

struct Tiling {
  double per_length;
  unsigned long long mask;

  __device__ __forceinline__ long long tile(double coordinate) const {
    constexpr double kFarthest = double(1ll << 50);
    return __double2ll_rd(fmin(fmax(coordinate * per_length, -kFarthest), kFarthest));
  }

  __device__ __forceinline__ unsigned bucket(long long column, long long line, int layer) const {
    unsigned long long hash = (column >> 2) * 0x9e3779b97f4a7c15ull +
                              (line >> 2) * 0xc2b2ae3d27d4eb4full + layer * 0x165667b19e3779f9ull;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ull;
    return (hash >> 32 << 4 | (line & 3) << 2 | (column & 3)) & mask;
  }
};

constexpr unsigned kNone = ~0u;

struct Tiles {
  const Node* nodes;
  const unsigned* heads;
  Tiling tiling;

  // Calls visit(index, weight, squared distance) once for each hit within `reach` of `centre`.
  template <typename Visit>
  __device__ __forceinline__ void around(const Node& centre, double reach, Visit visit) const {
    double margin = reach * (1 + 1e-9), limit = reach * reach;
    long long left = tiling.tile(centre.x - margin), right = tiling.tile(centre.x + margin);
    long long low = tiling.tile(centre.y - margin), high = tiling.tile(centre.y + margin);
    // One flat loop, so that a thread with a short list moves on without waiting for its warp.
    long long column = left, line = low;
    unsigned at = heads[tiling.bucket(column, line, centre.layer)];
    while (true) {
      if (at == kNone) {
        if (++column > right) column = left, ++line;
        if (line > high) return;
        at = heads[tiling.bucket(column, line, centre.layer)];
      }
      if (at != kNone) {
        Node node = nodes[at];
        double dx = node.x - centre.x, dy = node.y - centre.y, distance = dx * dx + dy * dy;
        if (distance <= limit && node.layer == centre.layer) visit(at, node.weight, distance);
        at = node.next;
      }
    }
  }
};
