// The math library, with the overloads that NVRTC has. Transcendental functions are the host's.
#pragma once
#include "language.h"

#define BF_FROM_LIBM(name, Result, ResultF, parameters, parameters_f, arguments) \
  extern "C" Result name parameters noexcept;                                    \
  extern "C" ResultF name##f parameters_f noexcept;                              \
  BF_INLINE ResultF name parameters_f { return name##f arguments; }
#define BF_UNARY(name) BF_FROM_LIBM(name, double, float, (double x), (float x), (x))
#define BF_BINARY(name) BF_FROM_LIBM(name, double, float, (double x, double y), (float x, float y), (x, y))
#define BF_WITH(name, T) BF_FROM_LIBM(name, double, float, (double x, T y), (float x, T y), (x, y))
BF_UNARY(acos) BF_UNARY(acosh) BF_UNARY(asin) BF_UNARY(asinh) BF_UNARY(atan) BF_UNARY(atanh) BF_UNARY(cbrt)
BF_UNARY(ceil) BF_UNARY(cos) BF_UNARY(cosh) BF_UNARY(erf) BF_UNARY(erfc) BF_UNARY(exp) BF_UNARY(exp2)
BF_UNARY(exp10) BF_UNARY(expm1) BF_UNARY(fabs) BF_UNARY(floor) BF_UNARY(lgamma) BF_UNARY(log) BF_UNARY(log10)
BF_UNARY(log1p) BF_UNARY(log2) BF_UNARY(logb) BF_UNARY(nearbyint) BF_UNARY(rint) BF_UNARY(round) BF_UNARY(sin)
BF_UNARY(sinh) BF_UNARY(sqrt) BF_UNARY(tan) BF_UNARY(tanh) BF_UNARY(tgamma) BF_UNARY(trunc)
BF_UNARY(j0) BF_UNARY(j1) BF_UNARY(y0) BF_UNARY(y1)
BF_BINARY(atan2) BF_BINARY(copysign) BF_BINARY(fdim) BF_BINARY(fmod) BF_BINARY(hypot) BF_BINARY(nextafter)
BF_BINARY(pow) BF_BINARY(remainder)
BF_WITH(frexp, int*) BF_WITH(ldexp, int) BF_WITH(scalbn, int) BF_WITH(scalbln, long)
BF_FROM_LIBM(ilogb, int, int, (double x), (float x), (x))
BF_FROM_LIBM(jn, double, float, (int n, double x), (int n, float x), (n, x))
BF_FROM_LIBM(yn, double, float, (int n, double x), (int n, float x), (n, x))
BF_FROM_LIBM(modf, double, float, (double x, double* whole), (float x, float* whole), (x, whole))
BF_FROM_LIBM(fma, double, float, (double x, double y, double z), (float x, float y, float z), (x, y, z))
BF_FROM_LIBM(remquo, double, float, (double x, double y, int* n), (float x, float y, int* n), (x, y, n))
BF_INLINE float pow(float x, int n) { return powf(x, float(n)); }
BF_INLINE double pow(double x, int n) { return pow(x, double(n)); }

// The bits that a GPU gives.
BF_INLINE double nan(const char*) { return bf_cpu::bits_as<double>(0x7ff8ull << 48); }
BF_INLINE float nanf(const char*) { return bf_cpu::bits_as<float>(0x7fc00000u); }

namespace bf_cpu {
constexpr double kPi = 3.141592653589793;

// As a GPU converts: to the nearest that fits. A NaN gives 0 from `float` to 32 bits, and else the top bit.
template <class Integer, class Real> BF_INLINE Integer saturate(Real x) {
  constexpr Integer top = Integer(1ull << (8 * sizeof(Integer) - 1)), least = top < 0 ? top : 0, most = ~least;
  constexpr Real beyond = Real(most / 2 + 1) * 2;
  if (x > Real(least) && x < beyond) return Integer(x);
  if (x != x) return sizeof(Real) == 4 && sizeof(Integer) == 4 ? 0 : top;
  return x > 0 ? most : least;
}

// A NaN gives way to a number, and -0 is less than +0.
template <class Bits, class Real> BF_INLINE Real lesser(Real a, Real b) {
  if (__builtin_expect(__builtin_islessgreater(a, b), 1)) return a < b ? a : b;
  return a == b ? bits_as<Real>(bits_as<Bits>(a) | bits_as<Bits>(b)) : a == a ? a : b;
}

template <class Bits, class Real> BF_INLINE Real greater(Real a, Real b) {
  if (__builtin_expect(__builtin_islessgreater(a, b), 1)) return a > b ? a : b;
  return a == b ? bits_as<Real>(bits_as<Bits>(a) & bits_as<Bits>(b)) : a == a ? a : b;
}

// Exact at multiples of a half.
inline double sin_pi(double x) {
  double turn = remainder(x, 2.0), near = fabs(turn) > 0.5 ? copysign(1.0, turn) - turn : turn;
  return near == 0 ? copysign(0.0, x) : sin(kPi * near);
}

inline double cos_pi(double x) {
  double turn = fabs(remainder(x, 2.0));
  return turn < 0.25 ? cos(kPi * turn) : sin(kPi * (0.5 - turn));
}

// Newton's method. The logarithm of `erfc` is concave, so it converges from above.
inline double inverse_erfc(double y) {
  if (!(y > 0 && y < 2)) return y == 0 ? __builtin_inf() : y == 2 ? -__builtin_inf() : nan("");
  if (y >= 1) return y == 1 ? 0 : -inverse_erfc(2 - y);
  double x = sqrt(-log(y));
  for (int step = 0; step < 8; ++step) {
    double at = erfc(x);
    if (at > 0) x += log(at / y) * exp(log(at) + x * x) * sqrt(kPi) / 2;
  }
  return x;
}

inline double inverse_erf(double y) {
  if (!(fabs(y) < 0.5)) return copysign(inverse_erfc(1 - fabs(y)), y);
  double x = y;
  for (int step = 0; step < 6; ++step) x -= (erf(x) - y) * exp(x * x) * sqrt(kPi) / 2;
  return x;
}
}

// Defines `name` for both types, and `namef`, from one formula in `double`.
#define BF_FORMULA(name, result)                                      \
  BF_INLINE double name(double x) { return result; }                  \
  BF_INLINE float name##f(float x) { return float(name(double(x))); } \
  BF_INLINE float name(float x) { return name##f(x); }
BF_FORMULA(rsqrt, 1 / sqrt(x)) BF_FORMULA(rcbrt, 1 / cbrt(x)) BF_FORMULA(sinpi, bf_cpu::sin_pi(x)) BF_FORMULA(cospi, bf_cpu::cos_pi(x))
BF_FORMULA(erfinv, bf_cpu::inverse_erf(x)) BF_FORMULA(erfcinv, bf_cpu::inverse_erfc(x))
BF_FORMULA(normcdf, erfc(-x / sqrt(2.0)) / 2) BF_FORMULA(normcdfinv, -sqrt(2.0) * bf_cpu::inverse_erfc(2 * x))

#define BF_REAL_FUNCTIONS(T, Bits, f)                                                     \
  BF_INLINE T fmin##f(T a, T b) { return bf_cpu::lesser<Bits>(a, b); }                    \
  BF_INLINE T fmax##f(T a, T b) { return bf_cpu::greater<Bits>(a, b); }                   \
  BF_INLINE long lrint##f(T x) { return bf_cpu::saturate<long>(rint(x)); }                \
  BF_INLINE long lround##f(T x) { return bf_cpu::saturate<long>(round(x)); }              \
  BF_INLINE long long llrint##f(T x) { return bf_cpu::saturate<long long>(rint(x)); }     \
  BF_INLINE long long llround##f(T x) { return bf_cpu::saturate<long long>(round(x)); }   \
  BF_INLINE void sincos##f(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); } \
  BF_INLINE void sincospi##f(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
BF_REAL_FUNCTIONS(float, unsigned, f) BF_REAL_FUNCTIONS(float, unsigned, ) BF_REAL_FUNCTIONS(double, bf_cpu::u64, )

#define BF_NORMS(T, f)                                                                              \
  BF_INLINE T norm3d##f(T x, T y, T z) { return T(hypot(hypot(double(x), double(y)), double(z))); } \
  BF_INLINE T norm4d##f(T x, T y, T z, T w) { return T(hypot(norm3d(x, y, z), double(w))); }        \
  BF_INLINE T rhypot##f(T x, T y) { return T(1 / hypot(double(x), double(y))); }                    \
  BF_INLINE T rnorm3d##f(T x, T y, T z) { return T(1 / norm3d(x, y, z)); }                          \
  BF_INLINE T rnorm4d##f(T x, T y, T z, T w) { return T(1 / norm4d(x, y, z, w)); }                  \
  BF_INLINE bool isnan(T x) { return __builtin_isnan(x); }                                          \
  BF_INLINE bool isinf(T x) { return __builtin_isinf(x); }                                          \
  BF_INLINE bool isfinite(T x) { return __builtin_isfinite(x); }                                    \
  BF_INLINE bool signbit(T x) { return __builtin_signbit(x); }                                      \
  BF_INLINE T abs(T x) { return fabs(x); }
BF_NORMS(double, ) BF_NORMS(float, f)
BF_INLINE float fdividef(float x, float y) { return x / y; }

BF_INLINE int abs(int x) { return x < 0 ? -x : x; }
BF_INLINE long abs(long x) { return x < 0 ? -x : x; }
BF_INLINE long long abs(long long x) { return x < 0 ? -x : x; }
BF_INLINE long labs(long x) { return abs(x); }
BF_INLINE long long llabs(long long x) { return abs(x); }

// A signed and an unsigned number are compared as unsigned, and a `float` and a `double` as `double`.
#define BF_EXTREMES(least, most, T, A, B)                           \
  BF_INLINE T least(A a, B b) { return (T)a < (T)b ? (T)a : (T)b; } \
  BF_INLINE T most(A a, B b) { return (T)a < (T)b ? (T)b : (T)a; }
#define BF_INTEGER_EXTREMES(S)                                                             \
  BF_EXTREMES(min, max, S, S, S) BF_EXTREMES(min, max, unsigned S, unsigned S, unsigned S) \
  BF_EXTREMES(min, max, unsigned S, S, unsigned S) BF_EXTREMES(min, max, unsigned S, unsigned S, S)
#define BF_REAL_EXTREMES(T, A, B)                        \
  BF_INLINE T min(A a, B b) { return fmin(T(a), T(b)); } \
  BF_INLINE T max(A a, B b) { return fmax(T(a), T(b)); }
BF_INTEGER_EXTREMES(int) BF_INTEGER_EXTREMES(long) BF_INTEGER_EXTREMES(long long)
BF_EXTREMES(umin, umax, unsigned, unsigned, unsigned) BF_EXTREMES(llmin, llmax, long long, long long, long long)
BF_EXTREMES(ullmin, ullmax, bf_cpu::u64, bf_cpu::u64, bf_cpu::u64)
BF_REAL_EXTREMES(float, float, float) BF_REAL_EXTREMES(double, double, double)
BF_REAL_EXTREMES(double, float, double) BF_REAL_EXTREMES(double, double, float)
