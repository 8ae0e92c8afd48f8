// Each hit's distance from a point, for radius.toml.
__global__ void radius(const double* x, const double* y, float* r, unsigned n, double x0, double y0) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) r[i] = sqrt((x[i] - x0) * (x[i] - x0) + (y[i] - y0) * (y[i] - y0));
}
