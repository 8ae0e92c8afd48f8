// Atomic functions, and loads and stores with a hint for the cache.
#pragma once
#include "threads.h"

namespace bf {
// A launch has one host thread, so only memory that other launches use too needs the processor's atomics.
template <class T, class Change> BF_UNSEEN T replace(T* address, Change change) {
  T old, changed;
  if (!needs_atomics) return old = *address, *address = change(old), old;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do changed = change(old);
  while (!__atomic_compare_exchange(address, &old, &changed, true, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED));
  return old;
}

// `may_poll`: a loop might call it like this to wait for another thread.
template <class T, class Change> BF_INLINE T update(T* address, Use use, bool may_poll, Change change) {
  check(address, sizeof(T), use);
  T old = replace(address, change);
  if (may_poll && to_word(change(old)) == to_word(old)) poll(address, to_word(old));
  return old;
}
}

#define BF_ATOMIC_AS(name, T, use, may_poll, result) \
  BF_INLINE T name(T* address, T value) { return bf::update(address, bf::Use::use, may_poll, [=](T old) -> T { return result; }); }
#define BF_ATOMIC(name, ...) \
  BF_ATOMIC_AS(name, __VA_ARGS__) BF_ATOMIC_AS(name##_block, __VA_ARGS__) BF_ATOMIC_AS(name##_system, __VA_ARGS__)

#define BF_ADD(T) BF_ATOMIC(atomicAdd, T, AtomicUpdate, __builtin_constant_p(value) && value == 0, old + value)
#define BF_EXCHANGE(T) BF_ATOMIC(atomicExch, T, AtomicExchange, true, value)
#define BF_INTEGER_ATOMICS(T)                                                                                     \
  BF_ATOMIC(atomicMin, T, AtomicUpdate, __builtin_constant_p(value), value < old ? value : old)                   \
  BF_ATOMIC(atomicMax, T, AtomicUpdate, __builtin_constant_p(value), value > old ? value : old)                   \
  BF_ATOMIC(atomicAnd, T, AtomicUpdate, true, old & value) BF_ATOMIC(atomicOr, T, AtomicUpdate, true, old | value) \
  BF_ATOMIC(atomicXor, T, AtomicUpdate, true, old ^ value)
#define BF_SWAP_AS(name, T)                                                                                      \
  BF_INLINE T name(T* address, T expected, T value) {                                                            \
    return bf::update(address, bf::Use::AtomicUpdate, true, [=](T old) { return old == expected ? value : old; }); \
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
