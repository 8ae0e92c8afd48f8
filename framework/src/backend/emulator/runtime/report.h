// The words of a fault.
#pragma once
#include <stdarg.h>
#include <stdio.h>

#include "interface.h"

// In a fault's text, the source lines of its first and second place.
#define HERE "\1"
#define THERE "\2"

namespace bf_cpu {
constexpr u32 kNoThread = ~0u;

struct Words {
  char text[160];
};

// A number in one dimension, and else the three coordinates.
inline Words coordinates(u64 index, const u32 (&size)[3]) {
  Words words;
  if (size[1] == 1 && size[2] == 1) {
    snprintf(words.text, sizeof words.text, "%llu", index);
  } else {
    u64 row = index / size[0];
    snprintf(words.text, sizeof words.text, "(%llu, %llu, %llu)", index % size[0], row % size[1], row / size[1]);
  }
  return words;
}

inline Words who(const Launch& launch, u64 block, u32 thread) {
  Words words, of = coordinates(block, launch.blocks);
  if (thread == kNoThread) {
    snprintf(words.text, sizeof words.text, "a thread of block %.64s", of.text);
  } else {
    snprintf(words.text, sizeof words.text, "thread %.64s of block %.64s", coordinates(thread, launch.threads).text, of.text);
  }
  return words;
}

inline bool is_set(const Fault& fault) { return fault.text[0] != 0; }

// The first fault stays.
__attribute__((cold, format(printf, 4, 5))) inline void report(Fault& fault, const void* here, const void* there,
                                                               const char* format, ...) {
  if (is_set(fault)) return;
  fault.places[0] = here, fault.places[1] = there;
  va_list values;
  va_start(values, format);
  vsnprintf(fault.text, sizeof fault.text, format, values);
  va_end(values);
}
}
