// Which of a launch's earlier accesses are certain to have happened, for the thread that runs.
//
// Time is a count that rises at every barrier, fence and atomic, and blocks run one after another.
#pragma once
#include <stdlib.h>
#include <string.h>

#include "interface.h"

namespace bf_cpu {
struct Access {
  // Zero if there has been none.
  u32 time;
  u32 block;
  // The code address, counted from the kernel's entry.
  int place;
  unsigned short thread;
  unsigned char use;
};

class Order {
 public:
  u32 now, block;

  void begin_launch() {
    now = 0, fenced_blocks = 0;
    memset(synced, 0, sizeof synced);
  }

  void begin_block(u32 index) {
    block = index, barrier = ++now, block_fence = 0;
    memset(acquired, 0, sizeof acquired);
  }

  void pass_barrier() {
    barrier = ++now;
    u32 latest = 0;
    for (u32 time : acquired) latest = time > latest ? time : latest;
    for (u32& time : acquired) time = latest;
  }

  // Each lane learns what any of them knew.
  void sync_warp(u32 warp, u32 lanes) {
    u32 joined[kWarp] = {}, latest = 0, first = warp * kWarp;
    ++now;
    for (u32 lane = 0; lane < kWarp; ++lane) {
      if (!(lanes >> lane & 1)) continue;
      const u32* known = synced[first + lane];
      for (u32 other = 0; other < kWarp; ++other) joined[other] = known[other] > joined[other] ? known[other] : joined[other];
      joined[lane] = now;
      latest = acquired[first + lane] > latest ? acquired[first + lane] : latest;
    }
    for (u32 lane = 0; lane < kWarp; ++lane) {
      if (lanes >> lane & 1) memcpy(synced[first + lane], joined, sizeof joined), acquired[first + lane] = latest;
    }
  }

  // Returns false if there is no memory to note it.
  bool fence(bool is_for_block) {
    block_fence = ++now;
    if (is_for_block) return true;
    if (block >= fence_capacity) {
      void* larger = realloc(fences, (2ull * block + 1) * sizeof *fences);
      if (!larger) return false;
      fences = static_cast<u32*>(larger), fence_capacity = 2ull * block + 1;
    }
    while (fenced_blocks <= block) fences[fenced_blocks++] = 0;
    fences[block] = now;
    return true;
  }

  // The thread has read something that another may have used to say that its work is done.
  void acquire(u32 thread) { acquired[thread] = ++now; }

  bool precedes(const Access& old, u32 thread) const {
    if (old.block != block) return old.block < fenced_blocks && is_handed_over(old, fences[old.block], thread);
    if (old.thread == thread || old.time < barrier) return true;
    if (old.thread / kWarp == thread / kWarp && old.time < synced[thread][old.thread % kWarp]) return true;
    return is_handed_over(old, block_fence, thread);
  }

  ~Order() { free(fences); }

 private:
  // Which flag was read is not followed, so this errs on the side of silence.
  bool is_handed_over(const Access& old, u32 fence, u32 thread) const {
    return old.time < fence && old.time < acquired[thread];
  }

  u32 barrier, block_fence;
  // For each thread, up to when it knows the accesses of each lane of its warp.
  u32 synced[kMostThreads][kWarp];
  u32 acquired[kMostThreads];
  // Each block's last fence for the whole device.
  u32* fences;
  u64 fenced_blocks, fence_capacity;
};
}
