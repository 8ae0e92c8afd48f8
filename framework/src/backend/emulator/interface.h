// What compiled kernels, the runtime and launch.rs pass to each other.
#pragma once

namespace bf_cpu {
using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 kWarp = 32, kMostThreads = 1024;

// Kernels run on a stack of this size and alignment, twice what a GPU allows a thread.
constexpr u64 kStackBytes = 1 << 20;

// What every volatile access needs. It ends the stack, where it is quicker to find than thread-local data.
struct alignas(64) StackTop {
  u64 local_start, local_bytes;
  u32 polls;
};

// Memory that a checked kernel may touch.
struct Span {
  enum Kind : u32 { Input, Output, Accumulator, Variable, Shared, Constant, Unchecked };
  u64 start, bytes;
  // For each byte, whether nothing has written it yet. It may be null.
  unsigned char* unwritten;
  Kind kind;
  // From 1, or 0 if it is not an argument itself.
  u32 argument;
};

// Why a thread lets others run.
enum class Wait : u32 {
  Barrier,
  // With the lanes of a mask, to pass values. Each kind meets only its own.
  Shuffle,
  Vote,
  Match,
  Reduce,
  // The same, but to order their memory accesses.
  SyncWarp,
  // For the lanes that come to the same place, with the same value.
  Converge,
  // For nothing in particular.
  Pause,
  // It has read the same address many times.
  Poll,
};

// What the threads that waited together have brought.
struct Meeting {
  u32 lanes, votes;
  // At a barrier: the threads that came, and those that voted yes.
  u32 threads, ayes;
  u64 values[kWarp];
};

enum class Use : u32 { Read, Write, VolatileRead, VolatileWrite, AtomicUpdate, AtomicExchange, CompareAndSwap };

struct Context;

// Runs a block's threads from `first` on, until one that has waited ends or none is left.
using Entry = void (*)(Context*, u32 first);

struct Launch {
  Entry entry;
  const void* const* arguments;
  u32 blocks[3], threads[3];
  // This host thread's copy of the library's thread-local data, which holds shared memory.
  u64 local_start, local_bytes;
  const Span* spans;
  u32 span_count;
  bool is_checked;
  // Whether other launches can use the same memory at the same time.
  bool needs_atomics;
};

// The bytes 1 and 2 in `text` stand for the source lines of the two code addresses.
struct Fault {
  const void* places[2];
  char text[1024];
};

// A kernel's way to the runtime. `place` is an address in the kernel's code.
struct Context {
  Launch launch;
  u32 block[3];
  // If not null, the place of the next wait, which is otherwise where it returns to.
  const void* caller;
  // `key` is a mask of lanes, or tells one barrier from another.
  const Meeting* (*wait)(Context*, u32 thread, Wait, u32 key, u64 value);
  // Neither of these returns.
  void (*fail)(Context*, const char* format, ...);
  void (*fail_at)(Context*, const void* place, const char* what);
  int (*print)(const char* format, __builtin_va_list);
  u64 (*nanoseconds)();
  // Only for checked kernels.
  void (*begin_thread)(Context*, u32 thread);
  void (*access)(Context*, const volatile void* address, u64 bytes, Use, const void* place);
  void (*fence)(Context*, bool is_for_block);
};
}
