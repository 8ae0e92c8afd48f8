// CUDA's keywords, types and built-in variables, and what NVRTC declares of C and C++.
//
// The headers of this folder come before the user's source and macros. BF_HOOKED means that the
// compiler calls hooks.h before memory accesses, and BF_CHECKED that all of them are checked.
#pragma once
#include "interface.h"

#define BEAMFENCE_ON_CPU 1
#define __CUDACC__ 1
#define __CUDACC_RTC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0
#define __CUDA_ARCH__ 800

#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__
#define __grid_constant__
// A host thread runs one block at a time. An `extern` one is left undefined, for assembly.rs to place.
#define __shared__ thread_local
#define __forceinline__ inline
#define __inline_hint__
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)
// It would let the host's compiler assume that no other thread writes during a barrier.
#define __restrict__
#define __restrict
#define __cluster_dims__(...) _Pragma("GCC error \"clusters cannot run on the CPU\"")

// Always inlined, so that the runtime's return addresses lie in the user's code.
#define BF_INLINE __attribute__((always_inline)) inline
// Code that the hooks must not see.
#ifdef BF_HOOKED
#define BF_UNSEEN __attribute__((no_sanitize("thread"), noinline)) inline
#else
#define BF_UNSEEN BF_INLINE
#endif

using size_t = decltype(sizeof 0);
using ptrdiff_t = __PTRDIFF_TYPE__;
using clock_t = long;
#define NULL __null
#define offsetof(type, member) __builtin_offsetof(type, member)

namespace bf_cpu {
template <class T> struct Referred { using Type = T; };
template <class T> struct Referred<T&> { using Type = T; };

// `alignas` takes a type or a number.
template <class T> constexpr size_t alignment() { return alignof(T); }
template <size_t Bytes> constexpr size_t alignment() { return Bytes; }
}

namespace std {
using nullptr_t = decltype(nullptr);
using ::size_t, ::ptrdiff_t;

template <class T> class initializer_list {
  const T* first = nullptr;
  size_t count = 0;
  constexpr initializer_list(const T* first, size_t count) : first(first), count(count) {}

 public:
  constexpr initializer_list() = default;
  constexpr size_t size() const { return count; }
  constexpr const T* begin() const { return first; }
  constexpr const T* end() const { return first + count; }
};

template <class T> constexpr typename bf_cpu::Referred<T>::Type&& move(T&& value) {
  return static_cast<typename bf_cpu::Referred<T>::Type&&>(value);
}
template <class T> constexpr T&& forward(typename bf_cpu::Referred<T>::Type& value) { return static_cast<T&&>(value); }
}

inline void* operator new(size_t, void* place) noexcept { return place; }
inline void* operator new[](size_t, void* place) noexcept { return place; }

#define BF_VECTORS(name, T)                                                     \
  struct name##1 { T x; };                                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
  struct name##3 { T x, y, z; };                                                \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  constexpr name##1 make_##name##1(T x) { return {x}; }                         \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                 \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }         \
  constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
BF_VECTORS(char, signed char) BF_VECTORS(uchar, unsigned char)
BF_VECTORS(short, short) BF_VECTORS(ushort, unsigned short)
BF_VECTORS(int, int) BF_VECTORS(uint, unsigned)
BF_VECTORS(long, long) BF_VECTORS(ulong, unsigned long)
BF_VECTORS(longlong, long long) BF_VECTORS(ulonglong, unsigned long long)
BF_VECTORS(float, float) BF_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 size) : x(size.x), y(size.y), z(size.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};

// Nothing takes the addresses of these, so the compiler keeps them in registers through a block's loop.
// By their names in the library, launch.rs tells them from shared memory.
static __thread uint3 threadIdx __asm__("bf_own_thread"), blockIdx __asm__("bf_own_block");
static __thread dim3 blockDim __asm__("bf_own_threads") = {0, 0, 0}, gridDim __asm__("bf_own_blocks") = {0, 0, 0};
constexpr int warpSize = bf_cpu::kWarp;

namespace bf_cpu {
static __thread Context* context __asm__("bf_own_context");

template <class To, class From> BF_INLINE To bits_as(From value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  __builtin_memcpy(&result, &value, sizeof result);
  return result;
}

// An address in the caller's code.
__attribute__((noinline)) inline const void* here() {
  __asm__ volatile("");
  return static_cast<char*>(__builtin_return_address(0)) - 1;
}

template <class... Values> [[noreturn]] BF_INLINE void fail(const char* format, Values... values) {
  context->fail(context, format, values...);
  __builtin_unreachable();
}

[[noreturn]] BF_INLINE void fail_at(const void* place, const char* what) {
  context->fail_at(context, place, what);
  __builtin_unreachable();
}

BF_INLINE void check([[maybe_unused]] const volatile void* address, [[maybe_unused]] u64 bytes, [[maybe_unused]] Use use) {
#ifdef BF_CHECKED
  context->access(context, address, bytes, use, here());
#endif
}
}

[[noreturn]] BF_INLINE void __trap() { bf_cpu::fail_at(bf_cpu::here(), "traps"); }
[[noreturn]] BF_INLINE void __brkpt() { __trap(); }

#ifdef NDEBUG
#define assert(...) ((void)0)
#else
#define assert(...) \
  ((__VA_ARGS__) ? (void)0 : ::bf_cpu::fail("fails the assertion `%s` at %s:%d", #__VA_ARGS__, __FILE__, __LINE__))
#endif

inline int printf(const char* format, ...) {
  __builtin_va_list values;
  __builtin_va_start(values, format);
  int written = bf_cpu::context->print(format, values);
  __builtin_va_end(values);
  return written;
}

BF_INLINE long long clock64() { return bf_cpu::context->nanoseconds(); }
BF_INLINE clock_t clock() { return clock64(); }

// These are never defined. A kernel that can reach one is refused, with the end of its name as the reason.
extern "C" [[noreturn]] void bf_lacks_inline_PTX(), bf_lacks_a_barrier_for_the_whole_grid(), bf_lacks_clusters(),
    bf_lacks_textures(), bf_lacks_surfaces(), bf_lacks_memory_from_malloc_or_new();

BF_INLINE void* malloc(size_t) { bf_lacks_memory_from_malloc_or_new(); }
BF_INLINE void* operator new(size_t) { bf_lacks_memory_from_malloc_or_new(); }
BF_INLINE void* operator new[](size_t) { bf_lacks_memory_from_malloc_or_new(); }
BF_INLINE void free(void*) { bf_lacks_memory_from_malloc_or_new(); }

using cudaTextureObject_t = unsigned long long;
using cudaSurfaceObject_t = unsigned long long;
#define BF_LACKS(name, what) template <class T = void, class... A> BF_INLINE T name(A...) { bf_lacks_##what(); }
BF_LACKS(tex1Dfetch, textures) BF_LACKS(tex1D, textures) BF_LACKS(tex2D, textures) BF_LACKS(tex3D, textures)
BF_LACKS(tex1DLayered, textures) BF_LACKS(tex2DLayered, textures) BF_LACKS(tex2DLod, textures) BF_LACKS(texCubemap, textures)
BF_LACKS(surf1Dread, surfaces) BF_LACKS(surf2Dread, surfaces) BF_LACKS(surf3Dread, surfaces)
BF_LACKS(surf1Dwrite, surfaces) BF_LACKS(surf2Dwrite, surfaces) BF_LACKS(surf3Dwrite, surfaces)
