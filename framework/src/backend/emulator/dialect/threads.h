// Barriers, fences and warp primitives.
#pragma once
#include "language.h"

namespace bf_cpu {
// Other threads have run since this one began, so the loop that began it must not go on.
static __thread bool has_waited __asm__("bf_own_has_waited");
static __thread bool needs_atomics __asm__("bf_own_needs_atomics");
// The running thread's turn in each loop around it, as the digits of one number.
static __thread u64 turns __asm__("bf_own_turns");

// convergence.rs puts one around each loop, in the conditions of two `if`.
struct Loop {
  BF_INLINE Loop() : outer(turns) { turns = outer * 1000003; }
  BF_INLINE ~Loop() { turns = outer; }
  BF_INLINE explicit operator bool() const { return false; }
  BF_INLINE bool turn() const { return ++turns, false; }
  u64 outer;
};

BF_INLINE StackTop& stack_top() {
  u64 pointer;
#if defined(__x86_64__)
  __asm__("mov %%rsp, %0" : "=r"(pointer));
#else
  __asm__("mov %0, sp" : "=r"(pointer));
#endif
  return *(reinterpret_cast<StackTop*>((pointer | (kStackBytes - 1)) + 1) - 1);
}

BF_INLINE u32 rank() { return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z); }
BF_INLINE u32 lane() { return rank() % kWarp; }

BF_INLINE bool is_shared(const volatile void* address) {
  return reinterpret_cast<u64>(address) - stack_top().local_start < stack_top().local_bytes;
}

// The result is valid until the thread waits again.
BF_INLINE const Meeting& wait(Wait why, u32 key, u64 value) {
  u32 x = threadIdx.x, y = threadIdx.y, z = threadIdx.z;
  u64 own_turns = turns;
  const Meeting* meeting = context->wait(context, rank(), why, key, value);
  threadIdx.x = x, threadIdx.y = y, threadIdx.z = z, turns = own_turns, has_waited = true;
  return *meeting;
}

// Threads are never interrupted, so one that keeps reading a flag must let others run now and then.
BF_INLINE void poll(const volatile void* address, u64 value) {
  if (__builtin_expect(++stack_top().polls % 1024 == 0, 0)) wait(Wait::Poll, u32(value ^ value >> 32), reinterpret_cast<u64>(address));
}

BF_INLINE void host_fence() {
#if defined(__x86_64__)
  __asm__ volatile("mfence" ::: "memory");
#else
  __asm__ volatile("dmb ish" ::: "memory");
#endif
}

BF_INLINE void fence(bool is_for_block) {
#ifdef BF_CHECKED
  context->fence(context, is_for_block);
#endif
  if (needs_atomics && !is_for_block) host_fence();
  __asm__ volatile("" ::: "memory");
}

template <class T> BF_INLINE u64 to_word(T value) {
  u64 word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  return word;
}

template <class T> BF_INLINE T from_word(u64 word) {
  T value;
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}

// What a lane that takes no part gives is undefined on a GPU.
template <class T> BF_INLINE T shuffle(u32 mask, T value, u32 from) {
  const Meeting& meeting = wait(Wait::Shuffle, mask, to_word(value));
  return from_word<T>(meeting.lanes >> from & 1 ? meeting.values[from] : 0);
}

// The lanes to read, as PTX's `shfl` finds them in segments of `width`.
BF_INLINE u32 lane_at(u32 index, u32 width) { return (lane() & -width) | (index & (width - 1) & (kWarp - 1)); }
BF_INLINE u32 lane_below(u32 delta, u32 width) { return delta % kWarp <= (lane() & (width - 1)) ? lane() - delta % kWarp : lane(); }
BF_INLINE u32 lane_or_own(u32 other, u32 width) { return other <= ((lane() | (width - 1)) % kWarp) ? other : lane(); }

BF_INLINE u32 match(const Meeting& meeting, u64 word) {
  u32 lanes = 0;
  for (u32 other = 0; other < kWarp; ++other) lanes |= u32(meeting.values[other] == word) << other;
  return lanes & meeting.lanes;
}

template <class T, class Combine> BF_INLINE T reduce(u32 mask, T value, Combine combine) {
  const Meeting& meeting = wait(Wait::Reduce, mask, to_word(value));
  for (u32 left = meeting.lanes & ~(1u << lane()); left; left &= left - 1) {
    value = combine(value, from_word<T>(meeting.values[__builtin_ctz(left)]));
  }
  return value;
}

// The special registers that ptx.rs lets inline PTX read.
BF_INLINE u32 register_laneid() { return lane(); }
BF_INLINE u32 register_warpid() { return rank() / kWarp; }
BF_INLINE u32 register_lanemask_eq() { return 1u << lane(); }
BF_INLINE u32 register_lanemask_lt() { return (1u << lane()) - 1; }
BF_INLINE u32 register_lanemask_le() { return (2u << lane()) - 1; }
BF_INLINE u32 register_lanemask_gt() { return ~register_lanemask_le(); }
BF_INLINE u32 register_lanemask_ge() { return ~register_lanemask_lt(); }
BF_INLINE u32 register_clock() { return u32(clock64()); }
BF_INLINE u64 register_clock64() { return clock64(); }
BF_INLINE u64 register_globaltimer() { return clock64(); }
}

// The compiler may copy or merge calls, so a number from the source tells one barrier from another.
#define BF_SITE (__LINE__ * 256u + __COUNTER__ % 256)
#define __syncthreads() bf_barrier(BF_SITE)
#define __syncthreads_count(...) bf_barrier_count(BF_SITE, __VA_ARGS__)
#define __syncthreads_and(...) bf_barrier_and(BF_SITE, __VA_ARGS__)
#define __syncthreads_or(...) bf_barrier_or(BF_SITE, __VA_ARGS__)
#define __activemask() bf_active_mask(BF_SITE)

BF_INLINE void bf_barrier(unsigned site) { bf_cpu::wait(bf_cpu::Wait::Barrier, site, 0); }
BF_INLINE int bf_barrier_count(unsigned site, int vote) { return bf_cpu::wait(bf_cpu::Wait::Barrier, site, vote != 0).ayes; }
BF_INLINE int bf_barrier_or(unsigned site, int vote) { return bf_barrier_count(site, vote) != 0; }
BF_INLINE int bf_barrier_and(unsigned site, int vote) { return !bf_barrier_or(site, !vote); }

// All threads use the same stack. Whatever the compiler copies or merges, each inlined call keeps its own `call`.
BF_INLINE unsigned bf_active_mask(unsigned site) {
  char call;
  bf_cpu::u64 where = bf_cpu::turns * bf_cpu::kStackBytes + reinterpret_cast<bf_cpu::u64>(&call) % bf_cpu::kStackBytes;
  return bf_cpu::wait(bf_cpu::Wait::Converge, site, where).lanes;
}

BF_INLINE void __syncwarp(unsigned mask = ~0u) { bf_cpu::wait(bf_cpu::Wait::SyncWarp, mask, 0); }
BF_INLINE void __nanosleep(unsigned) { bf_cpu::wait(bf_cpu::Wait::Pause, 0, 0); }
BF_INLINE void __threadfence_block() { bf_cpu::fence(true); }
BF_INLINE void __threadfence() { bf_cpu::fence(false); }
BF_INLINE void __threadfence_system() { bf_cpu::fence(false); }

BF_INLINE unsigned __ballot_sync(unsigned mask, int vote) { return bf_cpu::wait(bf_cpu::Wait::Vote, mask, vote != 0).votes; }
BF_INLINE int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
BF_INLINE int __all_sync(unsigned mask, int vote) { return !__any_sync(mask, !vote); }
BF_INLINE int __uni_sync(unsigned mask, int vote) {
  const bf_cpu::Meeting& meeting = bf_cpu::wait(bf_cpu::Wait::Vote, mask, vote != 0);
  return meeting.votes == 0 || meeting.votes == meeting.lanes;
}

#define BF_WARP_FUNCTIONS(T)                                                                                          \
  BF_INLINE T __shfl_sync(unsigned mask, T value, int lane, int width = warpSize) {                                   \
    return bf_cpu::shuffle(mask, value, bf_cpu::lane_at(lane, width));                                                \
  }                                                                                                                   \
  BF_INLINE T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {                          \
    return bf_cpu::shuffle(mask, value, bf_cpu::lane_below(delta, width));                                            \
  }                                                                                                                   \
  BF_INLINE T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {                        \
    return bf_cpu::shuffle(mask, value, bf_cpu::lane_or_own(bf_cpu::lane() + delta % bf_cpu::kWarp, width));          \
  }                                                                                                                   \
  BF_INLINE T __shfl_xor_sync(unsigned mask, T value, int flip, int width = warpSize) {                               \
    return bf_cpu::shuffle(mask, value, bf_cpu::lane_or_own((bf_cpu::lane() ^ flip) % bf_cpu::kWarp, width));         \
  }                                                                                                                   \
  BF_INLINE unsigned __match_any_sync(unsigned mask, T value) {                                                       \
    return bf_cpu::match(bf_cpu::wait(bf_cpu::Wait::Match, mask, bf_cpu::to_word(value)), bf_cpu::to_word(value));    \
  }                                                                                                                   \
  BF_INLINE unsigned __match_all_sync(unsigned mask, T value, int* are_equal) {                                       \
    const bf_cpu::Meeting& meeting = bf_cpu::wait(bf_cpu::Wait::Match, mask, bf_cpu::to_word(value));                 \
    *are_equal = bf_cpu::match(meeting, bf_cpu::to_word(value)) == meeting.lanes;                                     \
    return *are_equal ? meeting.lanes : 0;                                                                            \
  }
BF_WARP_FUNCTIONS(int) BF_WARP_FUNCTIONS(unsigned) BF_WARP_FUNCTIONS(long) BF_WARP_FUNCTIONS(unsigned long)
BF_WARP_FUNCTIONS(long long) BF_WARP_FUNCTIONS(unsigned long long) BF_WARP_FUNCTIONS(float) BF_WARP_FUNCTIONS(double)

#define BF_REDUCTION(name, T, result) \
  BF_INLINE T __reduce_##name##_sync(unsigned mask, T value) { return bf_cpu::reduce(mask, value, [](T a, T b) { return result; }); }
BF_REDUCTION(add, int, a + b) BF_REDUCTION(min, int, a < b ? a : b) BF_REDUCTION(max, int, a < b ? b : a)
BF_REDUCTION(add, unsigned, a + b) BF_REDUCTION(min, unsigned, a < b ? a : b) BF_REDUCTION(max, unsigned, a < b ? b : a)
BF_REDUCTION(and, unsigned, a & b) BF_REDUCTION(or, unsigned, a | b) BF_REDUCTION(xor, unsigned, a ^ b)
