#include "scale.hpp"

__global__ void scale(const float* in, float* out, float gain, beamfence::Rows rows) {
  const unsigned row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row < rows.size()) out[row] = gain * in[row];
}

void Scale::produce(beamfence::Event& event) {
  const auto input = event.get(in_);
  const beamfence::Rows rows = input.rows();
  auto [in] = input;
  auto [out] = event.make(out_, rows);
  if (rows.capacity == 0) return;

  // The launch is recorded, and later replayed in one CUDA graph with those of other modules and events.
  const unsigned threads = 256, blocks = (rows.capacity + threads - 1) / threads;
  scale<<<blocks, threads, 0, event.stream()>>>(in, out, gain_, rows);
}
