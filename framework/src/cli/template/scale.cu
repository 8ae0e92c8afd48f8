__global__ void scale(const float* __restrict__ x, float* __restrict__ y, unsigned n, float gain) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = gain * x[i];
}
