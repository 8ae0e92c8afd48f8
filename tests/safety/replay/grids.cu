#include <cooperative_groups.h>
namespace cg = cooperative_groups;

__device__ unsigned grid_code() { return gridDim.x + 1000u * gridDim.y + 1000000u * gridDim.z; }

__device__ __noinline__ unsigned block_code() { return blockIdx.z + 7u * gridDim.z; }

// Blocks of 8 x 4 threads over rows of 20.
__global__ void plane(const unsigned* x, unsigned* y, unsigned n) {
  unsigned column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
  unsigned i = row * 20 + column;
  if (column < 20 && i < n) y[i] = x[i] + grid_code();
}

// Blocks of 4 x 2 x 2 threads over layers of 12 x 4.
__global__ void volume(const unsigned* x, unsigned* y, unsigned n) {
  unsigned column = blockIdx.x * 4 + threadIdx.x, row = blockIdx.y * 2 + threadIdx.y;
  unsigned i = ((blockIdx.z * 2 + threadIdx.z) * 4 + row) * 12 + column;
  if (i < n) y[i] = x[i] + block_code();
}

__global__ void strided(const unsigned* x, unsigned* y, unsigned n) {
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] += x[i];
}

// Reverses each tile through the end of the dynamic shared memory.
__global__ void reverse(const unsigned* x, unsigned* y, unsigned n, unsigned tile) {
  extern __shared__ unsigned held[];
  unsigned first = blockIdx.x * tile, len = min(tile, n - first);
  for (unsigned i = threadIdx.x; i < len; i += blockDim.x) held[tile - 1 - i] = x[first + i];
  __syncthreads();
  for (unsigned i = threadIdx.x; i < len; i += blockDim.x) y[first + i] = held[tile - len + i];
}

// The threads past the end have left before the barrier.
__global__ void rotate(const unsigned* x, unsigned* y, unsigned n) {
  __shared__ unsigned held[256];
  unsigned first = blockIdx.x * 256;
  if (first + threadIdx.x >= n) return;
  held[threadIdx.x] = x[first + threadIdx.x];
  __syncthreads();
  y[first + threadIdx.x] = held[(threadIdx.x + 1) % min(256u, n - first)];
}

__global__ void shuffle(const unsigned* x, unsigned* y, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, sum = i < n ? x[i] : 0;
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0u, sum, lanes);
  if (i < n) y[i] = sum;
}

__global__ void tiles(const unsigned* x, unsigned* y, unsigned n) {
  auto block = cg::this_thread_block();
  auto tile = cg::tiled_partition<8>(block);
  unsigned i = blockIdx.x * blockDim.x + block.thread_rank(), sum = i < n ? x[i] : 0;
  for (int lanes = 4; lanes > 0; lanes /= 2) sum += tile.shfl_xor(sum, lanes);
  block.sync();
  if (i < n) y[i] = sum;
}

__global__ void group(const unsigned* x, unsigned* y, unsigned n) {
  auto grid = cg::this_grid();
  unsigned i = grid.thread_rank();
  if (i < n) y[i] = x[i] + (unsigned)grid.size();
}

__global__ void raw_block(const unsigned* x, unsigned* y, unsigned n) {
  unsigned column, row;
  asm("mov.u32 %0, %%ctaid.x;" : "=r"(column));
  asm("mov.u32 %0, %%ctaid.y;" : "=r"(row));
  unsigned i = (row * 2 + column) * 64 + threadIdx.x;
  if (i < n) y[i] = x[i] + row;
}
