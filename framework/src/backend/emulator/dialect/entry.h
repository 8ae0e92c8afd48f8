// The loop over a block's threads, which is all that a kernel's library exports.
#pragma once
#include "atomics.h"
#include "groups.h"
#include "hooks.h"

namespace bf_cpu {
// An argument as it was packed: with no alignment, and without a call of its constructor.
template <class T> struct Argument {
  BF_INLINE explicit Argument(const void* packed) { __builtin_memcpy(&value, packed, sizeof value); }
  BF_INLINE ~Argument() {}
  union { T value; };
};

template <auto Kernel, class... T> BF_INLINE void run_thread(u32 x, Argument<T>&... arguments) {
  threadIdx.x = x;
#ifdef BF_CHECKED
  context->begin_thread(context, rank());
#endif
#ifdef BF_HOOKED
  // The compiler adds the hooks late, and does not know that they read and write these.
  __asm__ volatile("" : : "m"(threadIdx), "m"(has_waited));
  Kernel(arguments.value...);
  __asm__ volatile("" : "+m"(has_waited));
#else
  Kernel(arguments.value...);
#endif
}

// It counts `base + threadIdx.x`. Where that is the kernel's own index and cannot overflow, the
// compiler can run several threads in one vector instruction.
template <auto Kernel, class... T> BF_INLINE void run_threads(u32 first, u32 base, Argument<T>... arguments) {
  u32 width = blockDim.x, height = blockDim.y, depth = blockDim.z, x = first, y = 0, z = 0;
  if (first >= width) x = first % width, y = first / width % height, z = first / width / height;
  has_waited = false;
  for (; z < depth; ++z, y = 0) {
    for (; y < height; ++y, x = 0) {
      threadIdx.y = y, threadIdx.z = z;
      for (u32 index = base + x, end = base + width; index < end; ++index) {
        run_thread<Kernel>(index - base, arguments...);
        if (has_waited) return;
      }
    }
  }
}

template <u32... I> struct Indices {};
template <u32 N, u32... I> struct Count : Count<N - 1, N - 1, I...> {};
template <u32... I> struct Count<0, I...> : Indices<I...> {};

template <auto Kernel, class... T, u32... I> BF_INLINE void unpack(void (*)(T...), u32 first, u32 base, Indices<I...>) {
  run_threads<Kernel, T...>(first, base, Argument<T>(context->launch.arguments[I])...);
}

template <class... T> Count<sizeof...(T)> count(void (*)(T...));

template <auto Kernel> __attribute__((noinline, cold)) void run_far_block(u32 first) {
  unpack<Kernel>(Kernel, first, 0, decltype(count(Kernel))());
}

template <auto Kernel> BF_INLINE void run_block(u32 first) {
  u32 base = 0;
#ifndef BF_HOOKED
  base = blockIdx.x * blockDim.x;
  if (base >= 1u << 30 || blockDim.x > kMostThreads) return run_far_block<Kernel>(first);
#endif
  unpack<Kernel>(Kernel, first, base, decltype(count(Kernel))());
}

BF_UNSEEN void begin_block(Context* given) {
  const Launch& launch = given->launch;
  context = given, needs_atomics = launch.needs_atomics, turns = 0;
  blockIdx.x = given->block[0], blockIdx.y = given->block[1], blockIdx.z = given->block[2];
  blockDim.x = launch.threads[0], blockDim.y = launch.threads[1], blockDim.z = launch.threads[2];
  gridDim.x = launch.blocks[0], gridDim.y = launch.blocks[1], gridDim.z = launch.blocks[2];
}

static __thread char anchor __asm__("bf_own_anchor");
}

#define BF_EXPORT extern "C" __attribute__((visibility("default")))

// Tells where the calling host thread has the library's thread-local data.
BF_EXPORT char* bf_find_anchor() { return &bf_cpu::anchor; }

#define BF_ENTRY(number, ...)                                                                                   \
  BF_EXPORT const bf_signature::bf_describe<decltype(&__VA_ARGS__)> bf_params_##number = {};                    \
  BF_EXPORT __attribute__((flatten)) void bf_entry_##number(::bf_cpu::Context* bf_context, unsigned bf_first) { \
    ::bf_cpu::begin_block(bf_context);                                                                          \
    ::bf_cpu::run_block<&__VA_ARGS__>(bf_first);                                                                \
  }
