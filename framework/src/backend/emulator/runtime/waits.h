// What each thread of a block waits for, and which can go on.
#pragma once
#include <string.h>
#include <time.h>

#include "order.h"
#include "report.h"

namespace bf_cpu {
inline u64 nanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}

inline u32 lowest(u32 lanes) { return __builtin_ctz(lanes); }

struct Request {
  Wait wait;
  u32 key;
  u64 value;
  const void* place;
};

// Lanes of one warp that go on together.
struct Group {
  u32 warp, lanes;
  Wait wait;
};

class Waits {
 public:
  u32 live;

  // `checked` is null unless the launch is.
  void begin_block(const Launch& of, u64 index, u32 threads, Order* checked, Fault& to) {
    launch = &of, block = index, order = checked, fault = &to;
    live = size = threads, warp_count = (threads + kWarp - 1) / kWarp;
    head = tail = at_barrier = ayes = idle_polls = 0;
    for (u32 warp = 0; warp < warp_count; ++warp) {
      u32 lanes = threads - warp * kWarp;
      warps[warp] = {lanes >= kWarp ? ~0u : (1u << lanes) - 1, 0, 0, 0, 0, 0};
    }
  }

  void arrive(u32 thread, const Request& request) {
    Warp& warp = warps[thread / kWarp];
    u32 bit = 1u << thread % kWarp;
    kinds[thread] = request.wait, keys[thread] = request.key, places[thread] = request.place, values[thread] = request.value;
    switch (request.wait) {
      case Wait::Barrier:
        warp.at_barrier |= bit, ++at_barrier, ayes += u32(request.value);
        return try_barrier();
      case Wait::Shuffle:
      case Wait::Vote:
      case Wait::Match:
      case Wait::Reduce:
      case Wait::SyncWarp:
        if (!(request.key & bit)) {
          return report(*fault, request.place, nullptr, "%s is not in the mask 0x%08x that it gives at " HERE,
                        name(thread).text, request.key);
        }
        warp.meeting |= bit, warp.votes = request.value ? warp.votes | bit : warp.votes & ~bit;
        return try_meeting(thread);
      case Wait::Converge:
        warp.converging |= bit;
        return;
      case Wait::Poll:
        note_poll(thread, request);
        [[fallthrough]];
      case Wait::Pause:
        warp.paused |= bit;
    }
  }

  // As on a GPU, nobody waits for a thread that has ended.
  void leave(u32 thread) {
    Warp& warp = warps[thread / kWarp];
    warp.live &= ~(1u << thread % kWarp), --live, idle_polls = 0;
    for (u32 left = warp.meeting; left; left &= (left - 1) & warp.meeting) try_meeting(thread / kWarp * kWarp + lowest(left));
    if (at_barrier) try_barrier();
  }

  bool has_ready() const { return head != tail; }

  // A lane's value stays until it runs again, so the values are all still there.
  Group take_ready(Meeting& meeting) {
    Group group = ready[head++ % kMostThreads];
    meeting.lanes = group.lanes, meeting.votes = warps[group.warp].votes & group.lanes;
    meeting.threads = passed, meeting.ayes = passed_ayes;
    if (group.wait == Wait::Shuffle || group.wait == Wait::Match || group.wait == Wait::Reduce) {
      memcpy(meeting.values, &values[group.warp * kWarp], sizeof meeting.values);
    }
    return group;
  }

  // Every thread has started and none is ready, so those that only gave way go on.
  void end_stall() {
    for (u32 index = 0; index < warp_count; ++index) {
      Warp& warp = warps[index];
      if (warp.converging) converge(index);
      if (warp.paused) release(index, warp.paused, Wait::Pause), warp.paused = 0;
    }
    if (!has_ready()) report_deadlock();
  }

 private:
  // A block is stuck once it has done nothing but poll, this often and for this long.
  static constexpr u32 kIdlePolls = 1 << 14;
  static constexpr u64 kIdleNanoseconds = 2000000000;

  // Masks of lanes.
  struct Warp {
    u32 live, at_barrier, meeting, converging, paused, votes;
  };

  Words name(u32 thread) const { return who(*launch, block, thread); }

  void release(u32 warp, u32 lanes, Wait wait) { ready[tail++ % kMostThreads] = {warp, lanes, wait}; }

  void try_barrier() {
    if (at_barrier != live) return;
    if (order) check_barrier(), order->pass_barrier();
    passed = at_barrier, passed_ayes = ayes, at_barrier = ayes = 0;
    for (u32 index = 0; index < warp_count; ++index) {
      if (warps[index].at_barrier) release(index, warps[index].at_barrier, Wait::Barrier);
      warps[index].at_barrier = 0;
    }
  }

  void try_meeting(u32 thread) {
    u32 index = thread / kWarp, lanes = keys[thread] & warps[index].live;
    if (lanes & ~warps[index].meeting || stranger(thread) != kNoThread) return;
    warps[index].meeting &= ~lanes;
    if (order && kinds[thread] == Wait::SyncWarp) order->sync_warp(index, lanes);
    release(index, lanes, kinds[thread]);
  }

  // A thread in this one's mask that is in another primitive, or has another mask. All of them are waiting.
  u32 stranger(u32 thread) const {
    u32 live_lanes = warps[thread / kWarp].live, lanes = keys[thread] & live_lanes;
    for (u32 left = lanes; left; left &= left - 1) {
      u32 other = thread / kWarp * kWarp + lowest(left);
      if (kinds[other] != kinds[thread] || (keys[other] & live_lanes) != lanes) return other;
    }
    return kNoThread;
  }

  // The lanes that are earliest in the source, and then in its loops, go first, and may so catch up with the others.
  void converge(u32 index) {
    u32 earliest = index * kWarp + lowest(warps[index].converging), lanes = 0;
    for (u32 left = warps[index].converging; left; left &= left - 1) {
      u32 thread = index * kWarp + lowest(left);
      if (keys[thread] != keys[earliest] ? keys[thread] < keys[earliest] : values[thread] < values[earliest]) earliest = thread, lanes = 0;
      if (keys[thread] == keys[earliest] && values[thread] == values[earliest]) lanes |= 1u << lowest(left);
    }
    warps[index].converging &= ~lanes;
    release(index, lanes, Wait::Converge);
  }

  // The request's value is the address, and its key what was read there.
  void note_poll(u32 thread, const Request& request) {
    bool is_same = polls[thread].address == request.value && polls[thread].value == request.key;
    polls[thread] = {request.value, request.key};
    idle_polls = is_same ? idle_polls + 1 : 0;
    if (idle_polls == 1) idle_since = nanoseconds();
    if (idle_polls < kIdlePolls || nanoseconds() - idle_since < kIdleNanoseconds) return;
    report(*fault, request.place, nullptr,
           "%s spins at " HERE " on a value that no thread of its block changes. On the CPU a block runs only "
           "after those before it have ended, so it cannot wait for a later one", name(thread).text);
  }

  // The first thread that is in one of the masks that `lanes_of` picks.
  template <class Pick>
  u32 first(Pick lanes_of) const {
    for (u32 thread = 0; thread < size; ++thread) {
      if (lanes_of(warps[thread / kWarp]) >> thread % kWarp & 1) return thread;
    }
    return kNoThread;
  }

  void check_barrier() {
    u32 waiter = first([](const Warp& warp) { return warp.at_barrier; });
    if (live < size) {
      u32 gone = first([](const Warp& warp) { return ~warp.live; });
      return report(*fault, places[waiter], nullptr,
                    "not all threads reach the barrier at " HERE ": %s waits there, but %s has ended",
                    name(waiter).text, name(gone).text);
    }
    for (u32 other = 0; other < size; ++other) {
      if (keys[other] != keys[waiter]) return report_apart("barrier", waiter, other);
    }
  }

  void report_deadlock() {
    u32 at_warp = first([](const Warp& warp) { return warp.meeting; });
    u32 waiter = first([](const Warp& warp) { return warp.at_barrier; });
    if (waiter != kNoThread) return report_apart("barrier", waiter, at_warp);
    report_apart("warp primitive with the same mask", at_warp, stranger(at_warp));
  }

  void report_apart(const char* what, u32 waiter, u32 other) {
    report(*fault, places[waiter], places[other], "not all threads reach the %s at " HERE ": %s waits there, but %s waits at " THERE,
           what, name(waiter).text, name(other).text);
  }

  const Launch* launch;
  u64 block;
  Order* order;
  Fault* fault;
  u32 size, warp_count, head, tail, at_barrier, ayes, passed, passed_ayes, idle_polls;
  u64 idle_since;
  Warp warps[kMostThreads / kWarp];
  Group ready[kMostThreads];
  Wait kinds[kMostThreads];
  u32 keys[kMostThreads];
  u64 values[kMostThreads];
  const void* places[kMostThreads];
  struct {
    u64 address;
    u32 value;
  } polls[kMostThreads];
};
}
