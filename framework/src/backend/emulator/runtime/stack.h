// The one stack on which a host thread runs all CUDA threads.
//
// A thread that waits has its frames copied away, and copied back to the same addresses. That is a few
// hundred bytes. A stack for each would take two mappings for each of 1,024 threads on every core.
#pragma once
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "interface.h"

namespace bf_cpu {
class Stack {
 public:
  // Below the stack there is at least as much again that cannot be touched.
  bool open() {
    void* reserved = mmap(nullptr, kMappedBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (reserved == MAP_FAILED) return false;
    mapped = reinterpret_cast<u64>(reserved), bottom = (mapped / kStackBytes + 2) * kStackBytes;
    return mprotect(reinterpret_cast<void*>(bottom), kStackBytes, PROT_READ | PROT_WRITE) == 0;
  }

  StackTop& end() const { return *(reinterpret_cast<StackTop*>(bottom + kStackBytes) - 1); }
  char* top() const { return reinterpret_cast<char*>(&end()); }
  bool holds(u64 address) const { return address - bottom < kStackBytes; }
  bool is_guard(u64 address) const { return mapped <= address && address < bottom; }

  // Returns false if there is no memory for the copy.
  bool put_away(u32 thread, void* pointer) {
    Frames& frames = parked[thread];
    frames.bytes = u32(top() - static_cast<char*>(pointer));
    if (frames.bytes > frames.capacity) {
      free(frames.copy);
      frames.copy = malloc(frames.bytes), frames.capacity = frames.copy ? frames.bytes : 0;
      if (!frames.copy) return false;
    }
    memcpy(frames.copy, pointer, frames.bytes);
    return true;
  }

  // Returns where to hop.
  void* bring_back(u32 thread) {
    const Frames& frames = parked[thread];
    return memcpy(top() - frames.bytes, frames.copy, frames.bytes);
  }

  ~Stack() {
    for (Frames& frames : parked) free(frames.copy);
    if (mapped) munmap(reinterpret_cast<void*>(mapped), kMappedBytes);
  }

 private:
  static constexpr u64 kMappedBytes = 3 * kStackBytes;

  struct Frames {
    void* copy;
    u32 bytes, capacity;
  };

  u64 mapped, bottom;
  Frames parked[kMostThreads];
};
}
