// Each thread stirs WORDS values, which all stay in registers from round to round.
__global__ void __launch_bounds__(256) crunch(unsigned* out, unsigned n, unsigned rounds) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, state[WORDS];
  if (i >= n) return;
#pragma unroll
  for (int k = 0; k < WORDS; ++k) state[k] = i + k;
#pragma unroll 1
  for (unsigned round = 0; round < rounds; ++round) {
#pragma unroll
    for (int k = 0; k < WORDS; ++k) state[k] = state[k] * 1664525u + (state[(k + 1) % WORDS] >> 7);
  }
  unsigned all = 0;
#pragma unroll
  for (int k = 0; k < WORDS; ++k) all ^= state[k];
  out[i] = all;
}
