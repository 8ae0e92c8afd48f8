// Answers the calls that the compiler's sanitizers put in a kernel. No sanitizer's library is linked.
#pragma once
#include "threads.h"

// The compiler knows these names and their types, so each gets its name only in the assembly.
#define BF_HOOK(Result, name, parameters)      \
  Result hook##name parameters __asm__(#name); \
  __attribute__((used, noinline, no_sanitize("thread"), no_sanitize("undefined"))) Result hook##name parameters
#define BF_CALLER (static_cast<char*>(__builtin_return_address(0)) - 1)

namespace bf_cpu {
// Where C++ leaves a result undefined, a GPU and the host give different ones. So it is an error.
struct Location {
  const char* file;
  u32 line, column;
};

struct Type {
  unsigned short kind, info;
  char name[1];
};

struct Operation {
  Location at;
  const Type *first, *second;
};

BF_HOOK(void, __ubsan_handle_divrem_overflow_abort, (const Operation* it)) {
  context->fail(context, "divides an integer by zero at %s:%u", it->at.file, it->at.line);
}

BF_HOOK(void, __ubsan_handle_shift_out_of_bounds_abort, (const Operation* it, u64, u64 by)) {
  context->fail(context, "shifts a value of type %s by %d bits at %s:%u. C++ leaves that undefined, and a CPU's result is not "
                "a GPU's: shift a wider type", it->first->name, int(by), it->at.file, it->at.line);
}

BF_HOOK(void, __ubsan_handle_float_cast_overflow_abort, (const Operation* it, u64 bits)) {
  union { u64 bits; float narrow; double wide; } value = {bits};
  context->fail(context, "converts %g to %s, which cannot hold it, at %s:%u. C++ leaves that undefined, and a CPU's result is not "
                "a GPU's: clamp it first, or use an intrinsic such as __float2int_rz", it->first->info == 32 ? value.narrow : value.wide,
                it->second->name, it->at.file, it->at.line);
}

BF_HOOK(void, __ubsan_handle_missing_return, (const Location* at)) {
  context->fail(context, "reaches the end of the function at %s:%u, which must return a value", at->file, at->line);
}

#ifdef BF_CHECKED
BF_HOOK(void, __ubsan_handle_type_mismatch_v1_abort, (const Operation* it)) {
  context->fail(context, "uses a misaligned address for %s at %s:%u", it->first->name, it->at.file, it->at.line);
}

struct Overrun {
  Location at;
  const Type* type;
  unsigned char alignment;
  bool is_write;
};

// Next to a shared or device variable, the hook of the access itself follows, and can say more.
BF_HOOK(void, __ubsan_handle_type_mismatch_v1, (const Overrun* it, u64 address)) {
  const Launch& launch = context->launch;
  for (const Span* span = launch.spans; span < launch.spans + launch.span_count; ++span) {
    if ((span->kind == Span::Shared || span->kind == Span::Variable) && address - span->start + 512 < span->bytes + 1024) return;
  }
  context->fail(context, "%s outside an array at %s:%u", it->is_write ? "writes" : "reads", it->at.file, it->at.line);
}

#define BF_SEE(address, bytes, use) context->access(context, address, bytes, Use::use, BF_CALLER)
#else
#define BF_SEE(address, bytes, use) (void)0
#endif

#ifdef BF_HOOKED
BF_UNSEEN void give_way(const void* address, u64 bytes, bool is_read, const void* place) {
  u32 value = !is_read ? 0 : bytes < 4 ? *static_cast<const unsigned char*>(address) : *static_cast<const u32*>(address);
  context->caller = place;
  wait(is_read ? Wait::Poll : Wait::Pause, value, reinterpret_cast<u64>(address));
}

// Threads take turns at each volatile access to shared memory, as if a warp ran in step.
BF_INLINE void before_volatile(const void* address, u64 bytes, bool is_read, const void* place) {
  if (__builtin_expect(is_shared(address) || (is_read && ++stack_top().polls % 1024 == 0), 0)) give_way(address, bytes, is_read, place);
}

#define BF_ACCESS_HOOKS(kind, bytes)                                                   \
  BF_HOOK(void, __tsan_##kind##read##bytes, (void* at)) { BF_SEE(at, bytes, Read); }   \
  BF_HOOK(void, __tsan_##kind##write##bytes, (void* at)) { BF_SEE(at, bytes, Write); } \
  BF_HOOK(void, __tsan_##kind##volatile_read##bytes, (void* at)) {                     \
    before_volatile(at, bytes, true, BF_CALLER), BF_SEE(at, bytes, VolatileRead);      \
  }                                                                                    \
  BF_HOOK(void, __tsan_##kind##volatile_write##bytes, (void* at)) {                    \
    before_volatile(at, bytes, false, BF_CALLER), BF_SEE(at, bytes, VolatileWrite);    \
  }
BF_ACCESS_HOOKS(, 1) BF_ACCESS_HOOKS(, 2) BF_ACCESS_HOOKS(, 4) BF_ACCESS_HOOKS(, 8) BF_ACCESS_HOOKS(, 16)
#ifdef __clang__
BF_ACCESS_HOOKS(unaligned_, 2) BF_ACCESS_HOOKS(unaligned_, 4) BF_ACCESS_HOOKS(unaligned_, 8) BF_ACCESS_HOOKS(unaligned_, 16)
#endif
BF_HOOK(void, __tsan_read_range, (void* at, u64 bytes)) { BF_SEE(at, bytes, Read); }
BF_HOOK(void, __tsan_write_range, (void* at, u64 bytes)) { BF_SEE(at, bytes, Write); }
BF_HOOK(void, __tsan_vptr_read, (void* at)) { BF_SEE(at, 8, Read); }
BF_HOOK(void, __tsan_vptr_update, (void* at)) { BF_SEE(at, 8, Write); }
BF_HOOK(void, __tsan_init, ()) {}

// In a checked kernel, assembly.rs sends the compiler's own calls of memcpy and its kin here too.
extern "C" void *bf_real_memmove(void*, const void*, size_t), *bf_real_memset(void*, int, size_t);
#define BF_COPY(to, from, bytes) (BF_SEE(from, bytes, Read), BF_SEE(to, bytes, Write), bf_real_memmove(to, from, bytes))
#define BF_FILL(to, byte, bytes) (BF_SEE(to, bytes, Write), bf_real_memset(to, byte, bytes))
BF_HOOK(void*, __tsan_memcpy, (void* to, const void* from, size_t bytes)) { return BF_COPY(to, from, bytes); }
BF_HOOK(void*, __tsan_memmove, (void* to, const void* from, size_t bytes)) { return BF_COPY(to, from, bytes); }
BF_HOOK(void*, __tsan_memset, (void* to, int byte, size_t bytes)) { return BF_FILL(to, byte, bytes); }
#endif
}

#ifdef BF_CHECKED
BF_INLINE void* memcpy(void* to, const void* from, size_t bytes) { return bf_cpu::hook__tsan_memcpy(to, from, bytes); }
BF_INLINE void* memset(void* to, int byte, size_t bytes) { return bf_cpu::hook__tsan_memset(to, byte, bytes); }
#else
BF_INLINE void* memcpy(void* to, const void* from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
BF_INLINE void* memset(void* to, int byte, size_t bytes) { return __builtin_memset(to, byte, bytes); }
#endif
