__global__ void scale(const float* x, float* y, unsigned n, float gain) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = gain * x[i];
}
