// Keeps the hits above a threshold, in their order.
#include "ranks.cuh"

__global__ void suppress_count(const double* weight, const unsigned* count, unsigned capacity,
                               double threshold, unsigned* totals) {
  unsigned kept = __syncthreads_count(row() < rows(count, capacity) && weight[row()] > threshold);
  if (threadIdx.x == 0) totals[blockIdx.x] = kept;
}

__global__ void suppress_compact(const double* x, const double* y, const double* weight,
                                 const int* layer, const unsigned* count, unsigned capacity,
                                 double threshold, const unsigned* offsets, double* kept_x,
                                 double* kept_y, double* kept_weight, int* kept_layer) {
  unsigned i = row();
  bool keep = i < rows(count, capacity) && weight[i] > threshold;
  unsigned to = offsets[blockIdx.x] + block_prefix(keep).before;
  if (!keep) return;
  kept_x[to] = x[i];
  kept_y[to] = y[i];
  kept_weight[to] = weight[i];
  kept_layer[to] = layer[i];
}
