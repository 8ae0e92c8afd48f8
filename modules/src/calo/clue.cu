// CLUE, with one thread for each hit. clue_twins.rs says what each kernel does.
#include "fixed.cuh"
#include "ranks.cuh"
#include "tiles.cuh"

struct Cuts {
  double dc, rhoc, dm, near_side;
};

__global__ void clue_link(const double* x, const double* y, const double* weight, const int* layer,
                          const unsigned* count, unsigned capacity, Tiling tiling, Node* nodes,
                          unsigned* heads) {
  unsigned i = row();
  if (i >= rows(count, capacity)) return;
  Node node{x[i], y[i], weight[i], layer[i], kNone};
  if (isfinite(node.x) && isfinite(node.y) && isfinite(node.weight)) {
    unsigned bucket = tiling.bucket(tiling.tile(node.x), tiling.tile(node.y), node.layer);
    node.next = atomicExch(&heads[bucket], i);
  } else {
    node.weight = nan("");
  }
  nodes[i] = node;
}

__device__ __forceinline__ int coarse_exponent(double weight) { return (exponent(weight) + 7) & ~7; }

__global__ void clue_density(const Node* __restrict__ nodes, const unsigned* __restrict__ heads,
                             Tiling tiling, const unsigned* count, unsigned capacity, double dc,
                             double* rho) {
  unsigned i = row();
  if (i >= rows(count, capacity)) return;
  Node hit = nodes[i];
  double density = hit.weight;
  for (int guess = kLeastExponent - 1, top = coarse_exponent(hit.weight);
       !isnan(hit.weight) && guess != top;) {
    guess = top;
    double factor = scale(guess);
    Fixed sum{};
    sum.add(hit.weight * factor);
    Tiles{nodes, heads, tiling}.around(hit, dc, [&](unsigned, double weight, double) {
      top = max(top, coarse_exponent(weight));
      sum.add(weight * factor);
    });
    density = 0.5 * sum.value() * unit(guess);
  }
  rho[i] = density;
}

__global__ void clue_follow(const Node* near_nodes, const unsigned* near_heads, Tiling near_tiling,
                            const Node* far_nodes, const unsigned* far_heads, Tiling far_tiling,
                            const double* __restrict__ rho, const unsigned* count,
                            unsigned capacity, Cuts cuts, unsigned* leaders, unsigned char* is_seed,
                            unsigned char* ranks, unsigned* totals) {
  unsigned i = row(), leader = i;
  bool valid = i < rows(count, capacity), seed = false;
  if (valid && !isnan(rho[i])) {
    Node hit = near_nodes[i];
    double own = rho[i], nearest = 0, highest = 0;
    auto consider = [&](unsigned j, double, double distance) {
      double other = rho[j];
      bool denser = other > own || (other == own && own > 0 && j > i);
      bool better = leader == i || distance < nearest ||
                    (distance == nearest && (other > highest || (other == highest && j > leader)));
      if (denser && better) leader = j, nearest = distance, highest = other;
    };
    double reach = own >= cuts.rhoc ? cuts.dc : cuts.dm;
    Tiles{near_nodes, near_heads, near_tiling}.around(hit, fmin(reach, cuts.near_side), consider);
    if (leader == i && reach > cuts.near_side)
      Tiles{far_nodes, far_heads, far_tiling}.around(hit, reach, consider);
    seed = leader == i && own >= cuts.rhoc;
  }
  Prefix seeds = block_prefix(seed);
  if (valid) leaders[i] = leader, is_seed[i] = seed, ranks[i] = seeds.before;
  if (threadIdx.x == 0) totals[blockIdx.x] = seeds.total;
}

// Each thread writes only its own entry, and only ever with a hit further up the same chain, so
// another thread may read the old value or the new. Reading the new ones makes long chains quick.
__device__ __forceinline__ unsigned climb(volatile unsigned* leaders, unsigned i, unsigned steps) {
  unsigned at = leaders[i];
  for (unsigned next; steps && (next = leaders[at]) != at; --steps) {
    at = next;
    leaders[i] = at;
  }
  return at;
}

__global__ void clue_shorten(unsigned* leaders, const unsigned* count, unsigned capacity) {
  if (row() < rows(count, capacity)) climb(leaders, row(), 255);
}

__global__ void clue_assign(unsigned* leaders, const unsigned char* is_seed,
                            const unsigned char* ranks, const unsigned* offsets,
                            const unsigned* count, unsigned capacity, int* cluster) {
  unsigned i = row();
  if (i >= rows(count, capacity)) return;
  unsigned root = climb(leaders, i, ~0u);
  cluster[i] = is_seed[root] ? int(offsets[root / kBlock] + ranks[root]) : -1;
}
