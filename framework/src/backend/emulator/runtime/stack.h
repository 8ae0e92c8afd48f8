// The one stack on which a host thread runs all CUDA threads.
//
// A thread that waits has its frames copied away, and copied back to the same addresses. That is a few
// hundred bytes. A stack for each would take two mappings for each of 1,024 threads on every core.
#pragma once
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "interface.h"

namespace bf {
class Stack {
 public:
  // Twice what a GPU allows a thread.
  static constexpr u64 kBytes = 1 << 20;

  bool open() {
    void* mapped = mmap(nullptr, 2 * kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) return false;
    guard = static_cast<char*>(mapped);
    return mprotect(guard + kBytes, kBytes, PROT_READ | PROT_WRITE) == 0;
  }

  char* top() const { return guard + 2 * kBytes; }
  bool holds(u64 address) const { return address - reinterpret_cast<u64>(guard + kBytes) < kBytes; }
  bool is_guard(u64 address) const { return address - reinterpret_cast<u64>(guard) < kBytes; }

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
    if (guard) munmap(guard, 2 * kBytes);
  }

 private:
  struct Frames {
    void* copy;
    u32 bytes, capacity;
  };

  char* guard;
  Frames parked[kMostThreads];
};
}
