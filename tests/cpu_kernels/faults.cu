// Each kernel has one fault. faults.rs finds its lines by the comments.
#include <cooperative_groups.h>
#define T threadIdx.x

KERNEL(next_warp) {
  __shared__ unsigned s[64];
  s[T] = T;  // next_warp writes
  __syncwarp();
  out[T] = s[(T + 32) % 64];  // next_warp reads
}

KERNEL(next_lane) {
  __shared__ unsigned char s[32];
  s[T] = T;  // next_lane writes
  out[T] = s[T ? T - 1 : 0];  // next_lane reads
}

KERNEL(half_synced) {
  __shared__ unsigned s[32];
  s[T] = T;
  __syncwarp(T < 16 ? 0xffff : 0xffff0000);
  out[T] = s[T ^ 16];  // half_synced
}

KERNEL(second_barrier_missing) {
  extern __shared__ unsigned dynamic[];
  for (unsigned round = 0; round < n; ++round) {
    dynamic[T] = round;  // second_barrier_missing writes
    __syncthreads();
    out[T] += dynamic[63 - T];  // second_barrier_missing reads
  }
}

KERNEL(volatile_lanes) {
  __shared__ unsigned s[64];
  volatile unsigned* v = s;
  s[T] = s[T + 32] = 1;
  __syncthreads();
  v[T] += v[T + 16];  // volatile_lanes
}

KERNEL(cleared_late) {
  if (T == 0) out[0] = 0;  // cleared_late clears
  atomicAdd(out, 1);  // cleared_late adds
}

KERNEL(no_atomic) { out[0] += 1; }  // no_atomic
KERNEL(last_wins) { out[1] = T; }  // last_wins
KERNEL(blocks_overlap) { out[T] = blockIdx.y; }  // blocks_overlap

KERNEL(no_fence) {
  if (blockIdx.x == 0) out[1] = 5, atomicExch(out, 1);
  else if (atomicAdd(out, 0)) out[2] = out[1];  // no_fence
}

__device__ unsigned total, table[4];
KERNEL(variable_race) { total += T; }  // variable_race

__device__ void put(unsigned* to) { *to = 1; }  // past_the_end
KERNEL(past_the_end) {
  if (T <= n) put(out + T);
}

KERNEL(before_the_start) { out[T] = in[int(T) - 1]; }  // before_the_start
KERNEL(atomic_outside) { atomicAdd(out + n, 1); }  // atomic_outside
KERNEL(copy_outside) { memcpy(out, in, 4 * n + 1); }  // copy_outside
KERNEL(variable_outside) { table[T] = 1; }  // variable_outside
KERNEL(input_written) { const_cast<unsigned*>(in)[T] = 1; }  // input_written
KERNEL(misaligned) { out[T] = reinterpret_cast<const uint4*>(in + 1)->x; }  // misaligned

KERNEL(shared_outside) {
  __shared__ unsigned a[32], b[32];
  b[T] = 1, a[T + 1] = 2;  // shared_outside
  __syncthreads();
  out[T] = a[T] + b[T];
}

KERNEL(global_unwritten) {
  if (T != 5) out[T] = ~0u;
  __syncthreads();
  if (T == 0) for (unsigned i = 1; i < n; ++i) out[0] &= out[i];  // global_unwritten
}

KERNEL(sum_unwritten) { atomicAdd(out, 1); }  // sum_unwritten

KERNEL(shared_unwritten) {
  __shared__ unsigned s[32];
  if (blockIdx.x == 0) s[T] = 1;
  __syncthreads();
  out[blockIdx.x * 32 + T] = s[T];  // shared_unwritten
}

KERNEL(some_end) {
  if (T >= 40) return;
  __syncthreads();  // some_end
}

KERNEL(two_barriers) {
  if (T < 32) __syncthreads();  // two_barriers first
  else cooperative_groups::this_thread_block().sync();  // two_barriers second
}

KERNEL(barrier_or_vote) {
  if (T == 3) __syncthreads();  // barrier_or_vote barrier
  else out[T] = __ballot_sync(~0u, 1);  // barrier_or_vote vote
}

KERNEL(other_masks) { out[T] = __shfl_sync(T < 16 ? ~0u : 0xffff0001, T, 0); }  // other_masks
KERNEL(not_in_mask) { __syncwarp(0xffff); }  // not_in_mask
KERNEL(traps) { if (blockIdx.x == 2) __trap(); }  // traps
KERNEL(asserts) { assert(in[T] < 7); }  // asserts
KERNEL(divides) { out[T] = n % in[T]; }  // divides
KERNEL(casts) { out[T] = unsigned(-1.5f * n); }  // casts
KERNEL(shifts) { out[T] <<= in[T] + 1; }  // shifts
KERNEL(null_pointer) { *reinterpret_cast<unsigned*>((size_t)in[0]) = 1; }  // null_pointer

KERNEL(waits_for_later_block) {
  volatile unsigned* flag = out;
  if (blockIdx.x == 1) *flag = 1;
  while (!*flag) {}  // waits_for_later_block
}

__device__ __noinline__ unsigned descend(const unsigned* above, unsigned left) {
  unsigned own[64] = {*above, left};
  return left ? descend(own, left - 1) + own[left % 64] : 0;
}

KERNEL(recurses) { out[T] = descend(in, 1000000 * n); }

KERNEL(other_primitives) {
  if (T < 16) out[T] = __shfl_down_sync(~0u, T, 16);  // other_primitives shuffle
  out[T] += __ballot_sync(~0u, T > 20);  // other_primitives vote
}

KERNEL(shuffle_orders_nothing) {
  __shared__ unsigned s[32];
  if (T == 31) return;
  s[T] = T;
  out[T] = s[__shfl_sync(~0u, 1, 0)];  // shuffle_orders_nothing
}

__device__ const unsigned primes[4] = {2, 3, 5, 7};
static __constant__ unsigned squares[4] = {0, 1, 4, 9};
KERNEL(constant_outside) { out[T] = primes[T]; }  // constant_outside
KERNEL(static_outside) { out[T] = squares[T]; }  // static_outside

KERNEL(local_outside) {
  unsigned found[4] = {};
  for (unsigned i = 0; i <= T; ++i) found[i] = in[i];  // local_outside
  out[T] = found[T % 4];
}
