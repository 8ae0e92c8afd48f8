// Intrinsics for bits, integers, conversions and rounding.
#pragma once
#include "functions.h"

namespace bf_cpu {
// shifts.rs puts one between the operands of a shift. A GPU shifts all bits out where a CPU wraps around.
struct Clamped {};

template <class T> struct Shifted {
  static constexpr u32 kBits = 8 * sizeof(T);
  T value;

  BF_INLINE constexpr T operator<<(u32 by) const { return by < kBits ? value << by % kBits : 0; }
  BF_INLINE constexpr T operator>>(u32 by) const { return by < kBits ? value >> by % kBits : value < 0 ? T(-1) : 0; }
};

// A type's own operator must stay in use, so for one that can have any these do not compile.
template <class T> BF_INLINE constexpr auto operator<<(T value, Clamped) {
  static_assert(!__is_class(T) && !__is_union(T) && !__is_enum(T));
  return Shifted<decltype(+value)>{+value};
}
template <class T> BF_INLINE constexpr auto operator>>(T value, Clamped mark) { return operator<<(value, mark); }
}

#define BF_BITS(name, To, From) BF_INLINE To name(From value) { return bf_cpu::bits_as<To>(value); }
BF_BITS(__float_as_int, int, float) BF_BITS(__int_as_float, float, int)
BF_BITS(__float_as_uint, unsigned, float) BF_BITS(__uint_as_float, float, unsigned)
BF_BITS(__double_as_longlong, long long, double) BF_BITS(__longlong_as_double, double, long long)
BF_INLINE int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
BF_INLINE int __double2loint(double x) { return int(__double_as_longlong(x)); }
BF_INLINE double __hiloint2double(int high, int low) { return __longlong_as_double(bf_cpu::u64(high) << 32 | unsigned(low)); }

BF_INLINE int __popc(unsigned x) { return __builtin_popcount(x); }
BF_INLINE int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
BF_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
BF_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
BF_INLINE int __ffs(int x) { return __builtin_ffs(x); }
BF_INLINE int __ffsll(long long x) { return __builtin_ffsll(x); }

BF_INLINE unsigned long long __brevll(unsigned long long x) {
  x = (x & 0x5555555555555555) << 1 | (x >> 1 & 0x5555555555555555);
  x = (x & 0x3333333333333333) << 2 | (x >> 2 & 0x3333333333333333);
  return __builtin_bswap64((x & 0x0f0f0f0f0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f0f0f0f0f));
}
BF_INLINE unsigned __brev(unsigned x) { return unsigned(__brevll(x) >> 32); }

// The position of the `offset`th set bit from `base` on, downwards if it is negative.
BF_INLINE unsigned __fns(unsigned mask, unsigned base, int offset) {
  int left = offset == 0 ? 1 : abs(offset);
  for (unsigned at = base; at < 32; at += offset < 0 ? -1 : 1) {
    if (mask >> at & 1 && --left == 0) return at;
    if (offset == 0) break;
  }
  return ~0u;
}

BF_INLINE unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned result = 0;
  for (unsigned at = 0; at < 4; ++at) result |= unsigned((bf_cpu::u64(high) << 32 | low) >> 8 * (selector >> 4 * at & 7) & 255) << 8 * at;
  return result;
}

BF_INLINE unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned by) { return unsigned((bf_cpu::u64(high) << 32 | low) << min(by, 32u) >> 32); }
BF_INLINE unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) { return unsigned((bf_cpu::u64(high) << 32 | low) >> min(by, 32u)); }
BF_INLINE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return __funnelshift_lc(low, high, by % 32); }
BF_INLINE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return __funnelshift_rc(low, high, by % 32); }

BF_INLINE int __mul24(int a, int b) { return (int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8); }
BF_INLINE unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
BF_INLINE int __mulhi(int a, int b) { return int((long long)a * b >> 32); }
BF_INLINE unsigned __umulhi(unsigned a, unsigned b) { return unsigned(bf_cpu::u64(a) * b >> 32); }
BF_INLINE long long __mul64hi(long long a, long long b) { return (long long)(__int128(a) * b >> 64); }
BF_INLINE unsigned long long __umul64hi(bf_cpu::u64 a, bf_cpu::u64 b) { return bf_cpu::u64((unsigned __int128)a * b >> 64); }
BF_INLINE int __hadd(int a, int b) { return int(((long long)a + b) >> 1); }
BF_INLINE int __rhadd(int a, int b) { return int(((long long)a + b + 1) >> 1); }
BF_INLINE unsigned __uhadd(unsigned a, unsigned b) { return unsigned((bf_cpu::u64(a) + b) >> 1); }
BF_INLINE unsigned __urhadd(unsigned a, unsigned b) { return unsigned((bf_cpu::u64(a) + b + 1) >> 1); }
BF_INLINE unsigned __sad(int a, int b, unsigned sum) { return sum + unsigned(max(a, b) - min(a, b)); }
BF_INLINE unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + max(a, b) - min(a, b); }

BF_INLINE int __dp4a(int a, int b, int sum) {
  for (int at = 0; at < 32; at += 8) sum += (signed char)(a >> at) * (signed char)(b >> at);
  return sum;
}
BF_INLINE unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  for (int at = 0; at < 32; at += 8) sum += (a >> at & 255) * (b >> at & 255);
  return sum;
}

#define BF_TO_INTEGER(name, Integer, Real)                                            \
  BF_INLINE Integer name##_rz(Real x) { return bf_cpu::saturate<Integer>(x); }        \
  BF_INLINE Integer name##_rn(Real x) { return bf_cpu::saturate<Integer>(rint(x)); }  \
  BF_INLINE Integer name##_rd(Real x) { return bf_cpu::saturate<Integer>(floor(x)); } \
  BF_INLINE Integer name##_ru(Real x) { return bf_cpu::saturate<Integer>(ceil(x)); }
BF_TO_INTEGER(__float2int, int, float) BF_TO_INTEGER(__float2uint, unsigned, float)
BF_TO_INTEGER(__float2ll, long long, float) BF_TO_INTEGER(__float2ull, bf_cpu::u64, float)
BF_TO_INTEGER(__double2int, int, double) BF_TO_INTEGER(__double2uint, unsigned, double)
BF_TO_INTEGER(__double2ll, long long, double) BF_TO_INTEGER(__double2ull, bf_cpu::u64, double)

extern "C" int bf_set_rounding(int) __asm__("fesetround");

namespace bf_cpu {
#if defined(__x86_64__)
enum Rounding { kNearest = 0, kDown = 0x400, kUp = 0x800, kToZero = 0xc00 };
#else
enum Rounding { kNearest = 0, kUp = 0x400000, kDown = 0x800000, kToZero = 0xc00000 };
#endif

// The empty statements keep this arithmetic between the changes of mode. The call keeps the caller's out.
template <class Compute, class... T> __attribute__((noinline)) auto rounded(Rounding mode, Compute compute, T... values) {
  bf_set_rounding(mode);
  ([](T& value) { __asm__ volatile("" : "+m"(value)); }(values), ...);
  auto result = compute(values...);
  __asm__ volatile("" : "+m"(result));
  bf_set_rounding(kNearest);
  return result;
}
}

#define BF_UNPACK(...) __VA_ARGS__
#define BF_DIRECTED(name, mode, T, parameters, arguments, result) \
  BF_INLINE T name parameters { return bf_cpu::rounded(bf_cpu::mode, [] parameters -> T { return result; }, BF_UNPACK arguments); }
#define BF_ROUNDINGS(name, T, parameters, arguments, result)        \
  BF_INLINE T name##_rn parameters { return result; }               \
  BF_DIRECTED(name##_rz, kToZero, T, parameters, arguments, result) \
  BF_DIRECTED(name##_rd, kDown, T, parameters, arguments, result)   \
  BF_DIRECTED(name##_ru, kUp, T, parameters, arguments, result)
#define BF_ARITHMETIC(prefix, T)                                                                                  \
  BF_ROUNDINGS(prefix##add, T, (T a, T b), (a, b), a + b) BF_ROUNDINGS(prefix##sub, T, (T a, T b), (a, b), a - b) \
  BF_ROUNDINGS(prefix##mul, T, (T a, T b), (a, b), a * b) BF_ROUNDINGS(prefix##div, T, (T a, T b), (a, b), a / b) \
  BF_ROUNDINGS(prefix##rcp, T, (T a), (a), 1 / a) BF_ROUNDINGS(prefix##sqrt, T, (T a), (a), sqrt(a))
#define BF_TO_REAL(name, To, From) BF_ROUNDINGS(name, To, (From a), (a), To(a))
BF_ARITHMETIC(__f, float) BF_ARITHMETIC(__d, double)
BF_ROUNDINGS(__fmaf, float, (float a, float b, float c), (a, b, c), fmaf(a, b, c))
BF_ROUNDINGS(__fma, double, (double a, double b, double c), (a, b, c), fma(a, b, c))
BF_TO_REAL(__int2float, float, int) BF_TO_REAL(__uint2float, float, unsigned) BF_TO_REAL(__double2float, float, double)
BF_TO_REAL(__ll2float, float, long long) BF_TO_REAL(__ull2float, float, bf_cpu::u64)
BF_TO_REAL(__ll2double, double, long long) BF_TO_REAL(__ull2double, double, bf_cpu::u64)
BF_INLINE double __int2double_rn(int x) { return x; }
BF_INLINE double __uint2double_rn(unsigned x) { return x; }
BF_INLINE float __frsqrt_rn(float x) { return rsqrtf(x); }
BF_INLINE float __saturatef(float x) { return x > 0 ? (x < 1 ? x : 1) : 0; }

// A GPU approximates these. Here they are as good as the functions without the underscores.
#define BF_QUICK(name) BF_INLINE float __##name(float x) { return name(x); }
BF_QUICK(expf) BF_QUICK(exp10f) BF_QUICK(logf) BF_QUICK(log2f) BF_QUICK(log10f)
BF_QUICK(sinf) BF_QUICK(cosf) BF_QUICK(tanf) BF_QUICK(tanhf)
BF_INLINE float __powf(float x, float y) { return powf(x, y); }
BF_INLINE float __fdividef(float x, float y) { return x / y; }
BF_INLINE void __sincosf(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
