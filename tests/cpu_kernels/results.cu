// Correct kernels. results.rs has what each must give.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;

__device__ unsigned flat(uint3 at, dim3 size) { return at.x + size.x * (at.y + size.y * at.z); }
__device__ unsigned thread() { return flat(threadIdx, blockDim); }
__device__ unsigned threads() { return blockDim.x * blockDim.y * blockDim.z; }
__device__ unsigned global() { return flat(blockIdx, gridDim) * threads() + thread(); }

KERNEL(coordinates) {
  out[global()] = threadIdx.x + 10 * threadIdx.y + 100 * threadIdx.z + 1000 * (blockIdx.x + 10 * blockIdx.y + 100 * blockIdx.z);
}

KERNEL(far_block) {
  if (blockIdx.x == gridDim.x - 1) out[threadIdx.x] = blockIdx.x * blockDim.x + threadIdx.x;
}

extern __shared__ unsigned char dynamic_bytes[];

template <class T> __device__ T* dynamic() {
  extern __shared__ __align__(16) unsigned char memory[];
  return reinterpret_cast<T*>(memory);
}

KERNEL(reverse) {
  __shared__ unsigned first;
  if (thread() == 0) first = in[global()];
  dynamic<unsigned>()[thread()] = thread();
  __syncthreads();
  out[global()] = first + reinterpret_cast<unsigned*>(dynamic_bytes)[threads() - 1 - thread()];
}

KERNEL(votes) {
  unsigned t = thread(), thirds = __syncthreads_count(t % 3 == 0);
  unsigned all = __syncthreads_and(t < n) + 2 * __syncthreads_and(t != 40);
  out[t] = thirds * 100 + all * 10 + __syncthreads_or(t == 40) + 2 * __syncthreads_or(t == n);
}

// The last warp is partial.
KERNEL(warp_sums) {
  unsigned t = thread(), sum = t, mask = __ballot_sync(~0u, 1);
  for (unsigned step = 1; step < 32; step *= 2) {
    unsigned below = __shfl_up_sync(mask, sum, step);
    if (t % 32 >= step) sum += below;
  }
  out[t] = sum + 10000 * __reduce_max_sync(mask, t);
}

KERNEL(sides) {
  unsigned t = thread();
  if (t % 4 == 0) return;
  if (t % 2) out[t] = __activemask() ^ __shfl_sync(0xaaaaaaaa, t, 3);
  else out[t] = __match_any_sync(0x44444444, t / 16);
}

KERNEL(groups) {
  __shared__ unsigned sums[8];
  cg::thread_block block = cg::this_thread_block();
  auto tile = cg::tiled_partition<8>(block);
  unsigned sum = cg::reduce(tile, block.thread_rank(), cg::plus<unsigned>());
  if (tile.thread_rank() == 0) sums[tile.meta_group_rank()] = sum;
  cg::sync(block);
  out[cg::this_grid().thread_rank()] = sums[7 - tile.meta_group_rank()] + 1000 * tile.shfl_down(tile.thread_rank(), 2);
}

KERNEL(sync_warp) {
  __shared__ unsigned char bytes[64];
  bytes[thread()] = thread();
  __syncwarp();
  out[thread()] = bytes[thread() ^ 1];
}

KERNEL(histogram) {
  __shared__ unsigned counts[4];
  if (thread() < 4) counts[thread()] = 0;
  __syncthreads();
  atomicAdd(&counts[in[global()] % 4], 1);
  __syncthreads();
  if (thread() < 4) atomicAdd(&out[thread()], counts[thread()]);
  out[4] = 7;
}

__device__ unsigned tickets;
__constant__ unsigned weights[2] = {3, 5};

// The last block to end adds up what the others wrote.
KERNEL(last_block) {
  __shared__ bool is_last;
  if (thread() == 0) {
    out[1 + blockIdx.x] = weights[blockIdx.x % 2];
    __threadfence();
    is_last = atomicInc(&tickets, gridDim.x - 1) == gridDim.x - 1;
  }
  __syncthreads();
  if (is_last && thread() < gridDim.x) atomicAdd(out, out[1 + thread()]);
}

KERNEL(lock) {
  while (atomicCAS(&out[0], 0, 1) != 0) {}
  unsigned seen = out[1];
  __nanosleep(10);
  out[1] = seen + 1;
  __threadfence();
  atomicExch(&out[0], 0);
}

// As in CUDA's programming guide.
KERNEL(swap_loop) {
  unsigned old = *out, assumed;
  do {
    assumed = old;
    old = atomicCAS(out, assumed, assumed + thread());
  } while (old != assumed);
}

KERNEL(flags) {
  volatile unsigned* flag = out;
  if (thread() == 0) {
    while (!*flag) {}
    out[2] = out[1] + 1;
    atomicExch(&out[3], 1);
  } else if (thread() == 32) {
    while (!atomicAdd(&out[3], 0)) {}
  } else if (thread() == 64) {
    out[1] = 41;
    __threadfence_block();
    *flag = 1;
  }
}

struct Padded {
  char tag;
  double value;
  unsigned more[20];
};

KERNEL(structs) {
  __shared__ Padded all[32];
  all[thread()].tag = 1, all[thread()].value = thread();
  memset(all[thread()].more, 0, sizeof all[0].more);
  __syncthreads();
  Padded copy = all[31 - thread()];
  uint2 pair = reinterpret_cast<const uint2*>(in)[thread() / 2];
  out[thread()] = unsigned(copy.value) + copy.more[thread() % 20] + 100 * pair.y + "abc"[thread() % 3];
}

KERNEL(large_frame) {
  unsigned own[40000];
  for (unsigned i = 0; i < 40000; i += n) own[i] = i + thread();
  __syncthreads();
  out[thread()] = own[in[thread()] * n];
}

KERNEL(lanes) {
  unsigned below;
  asm volatile("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
  out[thread()] = __popc(below) + unsigned(std::sqrt(4) + std::min(M_PI, 1.0)) + (std::numeric_limits<float>::infinity() > 0);
}

struct Bits {
  unsigned low : 4;
};

KERNEL(wide_shifts) { out[thread()] = (1u << thread()) - 1 + unsigned(-8 >> thread()) + (Bits{3}.low << n); }

// Code from before Volta, which counts on a warp to run in step.
KERNEL(in_step) {
  __shared__ unsigned values[64];
  volatile unsigned* v = values;
  values[thread()] = in[thread()];
  __syncthreads();
  if (thread() < 32) {
    for (unsigned half = 32; half > 0; half /= 2) v[thread()] += v[thread() + half];
    if (thread() == 0) out[0] = v[0];
  }
}

// On a GPU too, a barrier does not wait for threads that have ended.
KERNEL(early_exit) {
  if (thread() % 2) return;
  out[thread()] = __syncthreads_count(1);
}

namespace physics {
template <int Gain, class T> __global__ void scaled(const T* in, T* out, unsigned) { out[thread()] = Gain * in[thread()]; }
}

// One atomic for all the lanes that come together, which takes them to have the same counter.
__device__ __noinline__ void count_together(unsigned* counter) {
  cg::coalesced_group active = cg::coalesced_threads();
  if (active.thread_rank() == 0) atomicAdd(counter, active.size());
}

KERNEL(together) {
  unsigned t = thread();
  if (t % 3 == 0) count_together(out);
  else count_together(out + 1);
  t % 4 == 0 ? count_together(out + 2) : count_together(out + 3);
  __syncwarp();
#pragma unroll 2
  for (unsigned bit = 0; bit < n - 5; ++bit) {
    if (t >> bit & 1) count_together(out + 4 + bit);
  }
  unsigned own = t % 2 ? in[1] : 0, all = __activemask();
  if (t % 2) atomicAdd(out + 7, own * __popc(all));
}

// Lanes 1 and 2 can go on only when lane 3 has ended, and lane 0 waits for them meanwhile.
KERNEL(nested_masks) {
  unsigned t = thread(), inner = 0;
  if (t == 3) return;
  if (t > 0) inner = __ballot_sync(0xe, 1);
  out[t] = 10 * __shfl_sync(0xf, inner, 1) + t;
}

KERNEL(tile_as_vectors) {
  __shared__ unsigned char before[3];
  __shared__ unsigned tile[32];
  __shared__ unsigned char after[5];
  unsigned t = thread();
  if (t < 3) before[t] = after[t] = t;
  if (t < 8) reinterpret_cast<uint4*>(tile)[t] = reinterpret_cast<const uint4*>(in)[t];
  __syncthreads();
  out[t] = tile[31 - t] + 100 * (before[t % 3] + after[t % 3]);
}

KERNEL(aligned) {
  __shared__ alignas(double2) unsigned char first[20];
  static __shared__ alignas(sizeof(float4) * 8) unsigned char second[20];
  first[0] = second[0] = 1;
  out[0] = __alignof__(first) + 1000 * __alignof__(second);
}
