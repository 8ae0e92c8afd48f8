#include "reco.h"

static __global__ void add_pedestal(float* values, float pedestal) { values[blockIdx.x] += pedestal; }

void calibrate(float* values, unsigned count, float pedestal, cudaStream_t stream) {
  add_pedestal<<<count, 1, 0, stream>>>(values, pedestal);
}
