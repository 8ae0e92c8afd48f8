// Sums over each cluster's hits. cluster_sums.rs says what each kernel does.
#include "fixed.cuh"
#include "rows.cuh"

struct Tally {
  Fixed weight, x, y;
  int weight_exponent, x_exponent, y_exponent;
  unsigned hits, seed, padding;
};

__device__ __forceinline__ bool counts(int cluster, unsigned capacity, double x, double y, double w) {
  return unsigned(cluster) < capacity && isfinite(x) && isfinite(y) && isfinite(w);
}

__global__ void sums_bound(const double* x, const double* y, const double* weight,
                           const unsigned* hit_count, const int* cluster,
                           const unsigned char* is_seed, const unsigned* count, unsigned capacity,
                           Tally* tallies, unsigned* clusters) {
  unsigned i = row();
  if (i >= rows(count, rows(hit_count, capacity))) return;
  if (!counts(cluster[i], capacity, x[i], y[i], weight[i])) return;
  Tally& tally = tallies[cluster[i]];
  atomicAdd(&tally.hits, 1);
  atomicMax(&tally.weight_exponent, exponent(weight[i]) - kLeastExponent);
  atomicMax(&tally.x_exponent, exponent(x[i]) - kLeastExponent);
  atomicMax(&tally.y_exponent, exponent(y[i]) - kLeastExponent);
  if (is_seed[i]) {
    atomicMax(&tally.seed, i);
    atomicMax(clusters, cluster[i] + 1u);
  }
}

__global__ void sums_add(const double* x, const double* y, const double* weight,
                         const unsigned* hit_count, const int* cluster, const unsigned* count,
                         unsigned capacity, Tally* tallies) {
  unsigned i = row();
  if (i >= rows(count, rows(hit_count, capacity))) return;
  if (!counts(cluster[i], capacity, x[i], y[i], weight[i])) return;
  Tally& tally = tallies[cluster[i]];
  double w = weight[i] * scale(tally.weight_exponent + kLeastExponent);
  double moment_x = w * (x[i] * scale(tally.x_exponent + kLeastExponent)) * (1 / kLimb);
  double moment_y = w * (y[i] * scale(tally.y_exponent + kLeastExponent)) * (1 / kLimb);
  tally.weight.add_atomically(w);
  tally.x.add_atomically(moment_x);
  tally.y.add_atomically(moment_y);
}

__global__ void sums_finish(const Tally* tallies, const unsigned* clusters, const double* hit_x,
                            const double* hit_y, const int* hit_layer, unsigned* hits,
                            double* energy, double* x, double* y, int* layer) {
  unsigned i = row();
  if (i >= *clusters) return;
  Tally tally = tallies[i];
  double w = tally.weight.value();
  hits[i] = tally.hits;
  energy[i] = w * unit(tally.weight_exponent + kLeastExponent);
  x[i] = w == 0 ? hit_x[tally.seed]
                : tally.x.value() / w * kLimb * unit(tally.x_exponent + kLeastExponent);
  y[i] = w == 0 ? hit_y[tally.seed]
                : tally.y.value() / w * kLimb * unit(tally.y_exponent + kLeastExponent);
  layer[i] = hit_layer[tally.seed];
}
