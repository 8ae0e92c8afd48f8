struct Affine {
  bool negate;
  int gain;
};

template <int Offset>
__global__ void calibrate(const int* adc, const int* pedestal, int* energy, unsigned n, Affine affine,
                          unsigned long long* seen) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  energy[i] = (affine.negate ? -1 : 1) * affine.gain * (adc[i] - *pedestal) + Offset;
  atomicAdd(seen, 1ull);
}
