#include <Eigen/Core>
#include <Eigen/LU>

#include "reco.h"

__device__ float radius_of(unsigned layer);

__global__ void place_layers(float* radii) { radii[threadIdx.x] = radius_of(threadIdx.x); }

template <int Hits>
__global__ void fit_line(const float* values, const float* radii, float* intercepts, float* slopes) {
  using Column = Eigen::Matrix<float, Hits, 1>;
  Eigen::Matrix<float, Hits, 2> design;
  design.col(0).setOnes();
  design.col(1) = Eigen::Map<const Column>(radii);
  const Eigen::Matrix2f normal = design.transpose() * design;
  const Eigen::Vector2f line = normal.inverse() * (design.transpose() * Eigen::Map<const Column>(values + blockIdx.x * Hits));
  intercepts[blockIdx.x] = line[0];
  slopes[blockIdx.x] = line[1];
}

template <int Hits>
void fit_lines(const float* values, float* radii, float* intercepts, float* slopes, unsigned tracks, cudaStream_t stream) {
  place_layers<<<1, Hits, 0, stream>>>(radii);
  fit_line<Hits><<<tracks, 1, 0, stream>>>(values, radii, intercepts, slopes);
}

template void fit_lines<4>(const float*, float*, float*, float*, unsigned, cudaStream_t);
