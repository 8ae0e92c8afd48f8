// Checks each access of a kernel: for its bounds, for a race, and for memory that holds no value.
#pragma once
#include "history.h"
#include "report.h"

namespace bf_cpu {
class Checker {
 public:
  Order order;

  void begin_launch(const Launch& of, Fault& to) {
    launch = &of, fault = &to;
    unwritten_read.text[0] = 0, overwrite.bytes = held_read.bytes = 0, patience = kPatience;
    memset(last_span, 0, sizeof last_span);
    order.begin_launch();
  }

  // What went wrong after a read of garbage is most likely its consequence.
  void end_launch() {
    if (is_set(unwritten_read) && !has_race) *fault = unwritten_read;
    has_race = false;
    history.clear();
  }

  void access(u32 thread, u64 address, u64 bytes, Use use, const void* place) {
    const Span* span = find(address, bytes, place);
    if (span && span->kind == Span::Unchecked) return;
    Access now{order.now, order.block, offset_of(place), static_cast<unsigned short>(thread), static_cast<unsigned char>(use)};
    // A loop around `atomicCAS` begins with a plain read, which is only a guess.
    if (use == Use::CompareAndSwap && address == held_read.address) held_read.bytes = 0;
    release_read();
    if (!span) return report_outside(now, address, bytes);
    if (writes(use) && (span->kind == Span::Input || span->kind == Span::Constant)) return report_forbidden(now, *span);
    if (writes(use)) settle();
    if (use == Use::Read) held_read = {address, bytes, now, span};
    else examine(now, *span, address, bytes);
  }

  // Ends what waits for the thread's next access.
  //
  // Threads may write the same value to one place. An access is seen before it is made, so whether
  // it did can be told only now.
  void settle() {
    release_read();
    if (overwrite.bytes && memcmp(reinterpret_cast<void*>(overwrite.address), overwrite.before, overwrite.bytes)) {
      report_race(overwrite.now, overwrite.old, *overwrite.span);
    }
    overwrite.bytes = 0;
  }

 private:
  // For this many accesses after a read of unwritten memory, a write may still show it to be a race.
  static constexpr u32 kPatience = 1 << 24;

  void release_read() {
    if (held_read.bytes) examine(held_read.now, *held_read.span, held_read.address, held_read.bytes);
    held_read.bytes = 0;
  }

  void examine(const Access& now, const Span& span, u64 address, u64 bytes) {
    Use use = Use(now.use);
    if (span.kind == Span::Accumulator && is_plain(use)) return report_forbidden(now, span);
    bool has_value = span.kind != Span::Shared && note_value(span, address, bytes, use);
    if (span.kind != Span::Input && span.kind != Span::Constant) has_value |= note(now, span, address, bytes);
    if (!has_value && needs_value(use)) suspect(now, span, address);
    if (use == Use::VolatileRead || use >= Use::AtomicUpdate) order.acquire(now.thread);
    if (is_set(unwritten_read) && --patience == 0) *fault = unwritten_read;
  }

  static bool writes(Use use) { return use != Use::Read && use != Use::VolatileRead; }
  static bool needs_value(Use use) { return !writes(use) || use == Use::AtomicUpdate || use == Use::CompareAndSwap; }
  static bool is_plain(Use use) { return use <= Use::Write; }
  static bool is_volatile(Use use) { return use == Use::VolatileRead || use == Use::VolatileWrite; }
  static bool is_store(Use use) { return use == Use::Write || use == Use::VolatileWrite; }

  static bool holds(const Span& span, u64 address, u64 bytes) {
    return address - span.start < span.bytes && bytes <= span.bytes - (address - span.start);
  }

  int offset_of(const void* place) const { return int(reinterpret_cast<u64>(place) - reinterpret_cast<u64>(launch->entry)); }
  const void* place_of(const Access& access) const { return reinterpret_cast<const char*>(launch->entry) + access.place; }
  Words who_made(const Access& access) const { return who(*launch, access.block, access.thread); }

  // The first span that holds the range. An instruction mostly stays with one.
  const Span* find(u64 address, u64 bytes, const void* place) {
    const Span*& last = last_span[reinterpret_cast<u64>(place) % 1021];
    if (last && holds(*last, address, bytes)) return last;
    for (const Span* span = launch->spans; span < launch->spans + launch->span_count; ++span) {
      if (holds(*span, address, bytes)) return last = span;
    }
    return nullptr;
  }

  // Whether any of the bytes had been written. One is enough, since a struct's padding never is.
  static bool note_value(const Span& span, u64 address, u64 bytes, Use use) {
    if (!span.unwritten) return true;
    unsigned char* flags = span.unwritten + (address - span.start);
    bool has_value = false;
    for (u64 at = 0; at < bytes && !has_value; ++at) has_value = !flags[at];
    if (writes(use)) memset(flags, 0, bytes);
    return has_value;
  }

  // Returns whether this launch had written any of the bytes.
  bool note(const Access& now, const Span& span, u64 address, u64 bytes) {
    bool was_written = false;
    for (u64 at = address, end = address + bytes; at < end;) {
      Word* word = history.word(at);
      bool is_whole = word && !word->bytes && at % History::kWordBytes == 0 && end - at >= History::kWordBytes;
      if (!word || !(is_whole || History::split(*word))) {
        report(*fault, nullptr, nullptr, "there is not enough memory to check it");
        return true;
      }
      Cell& cell = is_whole ? word->whole : word->bytes[at % History::kWordBytes];
      was_written |= note_in(cell, now, span, address, bytes);
      at += is_whole ? History::kWordBytes : 1;
    }
    return was_written;
  }

  bool note_in(Cell& cell, const Access& now, const Span& span, u64 address, u64 bytes) {
    Use use = Use(now.use);
    // Each block has shared memory of its own.
    auto counts = [&](const Access& old) { return old.time && (span.kind != Span::Shared || old.block == now.block); };
    bool was_written = false;
    auto check = [&](const Access& old) {
      if (!counts(old)) return;
      was_written |= writes(Use(old.use));
      if (!conflict(old, now, span) || order.precedes(old, now.thread)) return;
      if (!is_store(use) || !is_store(Use(old.use)) || bytes > sizeof overwrite.before) return report_race(now, old, span);
      overwrite = {address, bytes, now, old, &span, {}};
      memcpy(overwrite.before, reinterpret_cast<void*>(address), bytes);
    };
    if (writes(use)) check(cell.reads[0]), check(cell.reads[1]);
    check(cell.write), check(cell.atomics[0]), check(cell.atomics[1]);

    if (use == Use::Write) {
      // An earlier write of the same value stays, since a later read must come after both.
      if (!counts(cell.write) || order.precedes(cell.write, now.thread)) cell.write = now;
    } else if (use == Use::VolatileRead && span.kind == Span::Shared) {
      keep(cell.reads, now, counts(cell.reads[0]));
    } else {
      Access(&slots)[2] = use == Use::Read ? cell.reads : cell.atomics;
      keep(slots, now, counts(slots[0]));
    }
    return was_written;
  }

  void keep(Access (&slots)[2], const Access& now, bool first_counts) const {
    slots[first_counts && !order.precedes(slots[0], now.thread)] = now;
  }

  // Atomic and volatile accesses may meet. The exception is code that counts on the lanes of a warp
  // to go through shared memory in step, which GPUs since Volta do not promise.
  static bool conflict(const Access& old, const Access& now, const Span& span) {
    Use first = Use(old.use), second = Use(now.use);
    if (!writes(first) && !writes(second)) return false;
    if (is_plain(first) || is_plain(second)) return true;
    return span.kind == Span::Shared && is_volatile(first) && is_volatile(second) && old.thread / kWarp == now.thread / kWarp;
  }

  static const char* verb(const Access& access) {
    return Use(access.use) >= Use::AtomicUpdate ? "atomically updates" : writes(Use(access.use)) ? "writes" : "reads";
  }

  static Words name(const Span& span) {
    Words words;
    const char* kind = span.kind == Span::Shared     ? "a `__shared__` variable"
                       : span.kind == Span::Variable ? "a `__device__` variable"
                       : span.kind == Span::Constant ? "a constant"
                                                     : "a buffer that an argument points to";
    if (span.argument) snprintf(words.text, sizeof words.text, "argument %u", span.argument);
    else snprintf(words.text, sizeof words.text, "%s", kind);
    return words;
  }

  __attribute__((cold)) void report_race(const Access& now, const Access& old, const Span& span) {
    has_race |= !is_set(*fault);
    const char* missing = old.block != now.block                     ? "nothing orders the two blocks"
                          : old.thread / kWarp == now.thread / kWarp ? "no __syncwarp() or __syncthreads() lies between"
                                                                     : "no __syncthreads() lies between";
    report(*fault, place_of(now), place_of(old), "a race in %s memory: %s %s %s at " HERE ", which %s %s at " THERE ", and %s",
           span.kind == Span::Shared ? "shared" : "global", who_made(now).text, verb(now), name(span).text,
           who_made(old).text, verb(old), missing);
  }

  __attribute__((cold)) void suspect(const Access& now, const Span& span, u64 address) {
    report(unwritten_read, place_of(now), nullptr, "%s %s %s memory that was never written at " HERE ": byte %llu of %s",
           who_made(now).text, verb(now), span.kind == Span::Shared ? "shared" : "global", address - span.start, name(span).text);
  }

  __attribute__((cold)) void report_forbidden(const Access& now, const Span& span) {
    report(*fault, place_of(now), nullptr, "%s %s %s at " HERE ", which %s", who_made(now).text, verb(now), name(span).text,
           span.kind == Span::Accumulator ? "other events use too, so that it takes only atomics" : "it may only read");
  }

  __attribute__((cold)) void report_outside(const Access& now, u64 address, u64 bytes) {
    const Span* nearest = nullptr;
    u64 least = 4096;
    for (const Span* span = launch->spans; span < launch->spans + launch->span_count; ++span) {
      u64 end = span->start + span->bytes;
      u64 distance = address < span->start ? span->start - address : address < end ? 0 : address - end;
      if (span->kind < Span::Constant && distance < least) nearest = span, least = distance;
    }
    char where[256];
    if (nearest) {
      snprintf(where, sizeof where, "byte %lld of %s, which has %llu bytes", (long long)(address - nearest->start),
               name(*nearest).text, nearest->bytes);
    } else {
      snprintf(where, sizeof where, "address 0x%llx", address);
    }
    bool is_shared = address - launch->local_start < launch->local_bytes;
    report(*fault, place_of(now), nullptr, "%s %s %llu bytes outside its %s at " HERE ": %s", who_made(now).text, verb(now), bytes,
           is_shared ? "shared memory" : "arguments", where);
  }

  const Launch* launch;
  Fault* fault;
  History history;
  const Span* last_span[1021];
  Fault unwritten_read;
  u32 patience;
  bool has_race;
  // The thread's last access, if that was a plain read.
  struct {
    u64 address, bytes;
    Access now;
    const Span* span;
  } held_read;
  // A write that races with another, unless it leaves the value as it was.
  struct {
    u64 address, bytes;
    Access now, old;
    const Span* span;
    char before[64];
  } overwrite;
};
}
