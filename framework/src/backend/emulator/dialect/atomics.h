// Atomic functions, and loads and stores with a hint for the cache.
#pragma once
#include "hooks.h"

namespace bf_cpu {
// The processor's compare-and-swap, which returns what it found. Inline, it would make the compiler read
// `blockDim` and its kin from memory again in every turn of a loop. A leaf of another file cannot change those.
extern "C" __attribute__((leaf)) u64 bf_swap(void* address, u64 expected, u64 value, u32 bytes) noexcept;
__asm__(".set bf_swap, bf_swap_there");

BF_HOOK(u64, bf_swap_there, (void* address, u64 expected, u64 value, u32 bytes)) {
  if (bytes == 8) return __sync_val_compare_and_swap(static_cast<u64*>(address), expected, value);
  if (bytes == 4) return __sync_val_compare_and_swap(static_cast<u32*>(address), u32(expected), u32(value));
  return __sync_val_compare_and_swap(static_cast<unsigned short*>(address), (unsigned short)expected, (unsigned short)value);
}

// A launch has one host thread, so only memory that other launches use too needs the processor's atomics.
template <class T, class Change> BF_UNSEEN T replace(T* address, Change change) {
  T old = *address;
  if (__builtin_expect(!needs_atomics, 1)) return *address = change(old), old;
  for (u64 found; (found = bf_swap(address, to_word(old), to_word(change(old)), sizeof old)) != to_word(old);) {
    old = from_word<T>(found);
  }
  return old;
}

// `may_poll`: a loop might call it like this to wait for another thread.
template <class T, class Change> BF_INLINE T update(T* address, Use use, bool may_poll, Change change) {
  check(address, sizeof(T), use);
  T old = replace(address, change);
  if (may_poll && to_word(change(old)) == to_word(old)) poll(address, to_word(old));
  return old;
}

template <class T> BF_INLINE T atomic_sum(const T*, T a, T b) { return a + b; }

// In global memory a GPU flushes subnormal operands and results to zero.
BF_INLINE float atomic_sum(const float* address, float a, float b) {
  auto flush = [=](float x) { return __builtin_fabsf(x) < 0x1p-126f && !is_shared(address) ? __builtin_copysignf(0, x) : x; };
  return flush(flush(a) + flush(b));
}
}

#define BF_ATOMIC_AS(name, T, use, may_poll, result) \
  BF_INLINE T name(T* address, T value) { return bf_cpu::update(address, bf_cpu::Use::use, may_poll, [=](T old) -> T { return result; }); }
#define BF_ATOMIC(name, ...) \
  BF_ATOMIC_AS(name, __VA_ARGS__) BF_ATOMIC_AS(name##_block, __VA_ARGS__) BF_ATOMIC_AS(name##_system, __VA_ARGS__)

#define BF_ADD(T) BF_ATOMIC(atomicAdd, T, AtomicUpdate, __builtin_constant_p(value) && value == 0, bf_cpu::atomic_sum(address, old, value))
#define BF_EXCHANGE(T) BF_ATOMIC(atomicExch, T, AtomicExchange, true, value)
#define BF_INTEGER_ATOMICS(T)                                                                                      \
  BF_ATOMIC(atomicMin, T, AtomicUpdate, __builtin_constant_p(value), value < old ? value : old)                    \
  BF_ATOMIC(atomicMax, T, AtomicUpdate, __builtin_constant_p(value), value > old ? value : old)                    \
  BF_ATOMIC(atomicAnd, T, AtomicUpdate, true, old & value) BF_ATOMIC(atomicOr, T, AtomicUpdate, true, old | value) \
  BF_ATOMIC(atomicXor, T, AtomicUpdate, true, old ^ value)
#define BF_SWAP_AS(name, T)                                                                                                \
  BF_INLINE T name(T* address, T expected, T value) {                                                                      \
    return bf_cpu::update(address, bf_cpu::Use::CompareAndSwap, true, [=](T old) { return old == expected ? value : old; }); \
  }
#define BF_SWAP(T) BF_SWAP_AS(atomicCAS, T) BF_SWAP_AS(atomicCAS_block, T) BF_SWAP_AS(atomicCAS_system, T)

BF_ADD(int) BF_ADD(unsigned) BF_ADD(unsigned long long) BF_ADD(float) BF_ADD(double)
BF_EXCHANGE(int) BF_EXCHANGE(unsigned) BF_EXCHANGE(unsigned long long) BF_EXCHANGE(float)
BF_INTEGER_ATOMICS(int) BF_INTEGER_ATOMICS(unsigned) BF_INTEGER_ATOMICS(long long) BF_INTEGER_ATOMICS(unsigned long long)
BF_SWAP(int) BF_SWAP(unsigned) BF_SWAP(unsigned long long) BF_SWAP(unsigned short)
BF_ATOMIC(atomicSub, int, AtomicUpdate, false, old - value)
BF_ATOMIC(atomicSub, unsigned, AtomicUpdate, false, old - value)
BF_ATOMIC(atomicInc, unsigned, AtomicUpdate, false, old >= value ? 0 : old + 1)
BF_ATOMIC(atomicDec, unsigned, AtomicUpdate, false, old == 0 || old > value ? value : old - 1)

#define BF_LOAD(name) template <class T> BF_INLINE T name(const T* address) { return *address; }
#define BF_STORE(name) template <class T, class V> BF_INLINE void name(T* address, V value) { *address = value; }
BF_LOAD(__ldg) BF_LOAD(__ldca) BF_LOAD(__ldcg) BF_LOAD(__ldcs) BF_LOAD(__ldlu) BF_LOAD(__ldcv)
BF_STORE(__stwb) BF_STORE(__stcg) BF_STORE(__stcs) BF_STORE(__stwt)
