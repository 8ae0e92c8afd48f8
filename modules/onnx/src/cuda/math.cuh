// Elementary functions, in the same operations as math.rs, which explains them.
#pragma once

namespace exact {

constexpr float kLn2High = 0.6933594f, kLn2Low = -2.1219444e-4f, kRounder = 12582912.0f;

__device__ inline float infinity() { return __uint_as_float(0x7f800000u); }
__device__ inline float not_a_number() { return __uint_as_float(0x7fc00000u); }

template <class... Lower> __device__ inline float polynomial(float x, float sum, Lower... lower) {
  ((sum = fmaf(sum, x, lower)), ...);
  return sum;
}

__device__ inline float power_of_two(int exponent) { return __uint_as_float(((unsigned)exponent + 127u) << 23); }

__device__ inline float exp(float x) {
  x = x < -104.0f ? -104.0f : x > 89.0f ? 89.0f : x;
  float shifted = fmaf(x, 1.44269504f, kRounder), whole = shifted - kRounder;
  int exponent = (int)(__float_as_uint(shifted) - __float_as_uint(kRounder));
  float rest = fmaf(whole, -kLn2Low, fmaf(whole, -kLn2High, x));
  float series = polynomial(rest, 1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f);
  return series * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

__device__ inline float log(float x) {
  bool is_tiny = x < __uint_as_float(0x00800000u);
  unsigned bits = __float_as_uint(is_tiny ? x * 16777216.0f : x);
  float fraction = __uint_as_float((bits & 0x007fffffu) | 0x3f800000u);
  bool is_high = fraction > 1.41421356f;
  if (is_high) fraction = 0.5f * fraction;
  float exponent = (float)((int)(bits >> 23) - (is_tiny ? 151 : 127) + (int)is_high);
  float ratio = (fraction - 1.0f) / (fraction + 1.0f);
  float series = ratio * polynomial(ratio * ratio, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2.0f);
  if (x > 0.0f && x < infinity()) return fmaf(exponent, kLn2High, fmaf(exponent, kLn2Low, series));
  return x == 0.0f ? -infinity() : sqrtf(x);
}

__device__ inline float sigmoid(float x) { return 1.0f / (1.0f + exp(-x)); }

__device__ inline float tanh(float x) {
  if (fabsf(x) < 0.3f) return x * polynomial(x * x, 62.0f / 2835, -17.0f / 315, 2.0f / 15, -1.0f / 3, 1.0f);
  return copysignf(1.0f - 2.0f / (exp(2.0f * fabsf(x)) + 1.0f), x);
}

__device__ inline float erf(float x) {
  if (fabsf(x) < 0.6f) {
    return 1.12837917f * x * polynomial(x * x, 1.0f / 9360, -1.0f / 1320, 1.0f / 216, -1.0f / 42, 0.1f, -1.0f / 3, 1.0f);
  }
  float t = 1.0f / fmaf(fabsf(x), 0.3275911f, 1.0f);
  float fit = polynomial(t, 1.0614054f, -1.4531521f, 1.4214138f, -0.28449672f, 0.2548296f);
  return copysignf(1.0f - t * fit * exp(-(x * x)), x);
}

__device__ inline float turned_sine(float x, unsigned quarters) {
  constexpr double kWideRounder = 6755399441055744.0, kHalfPi = 1.5707963267948966, kHalfPiLow = 6.123233995736766e-17;
  if (!(fabsf(x) < 1e15f)) return not_a_number();
  double shifted = fma((double)x, 0.6366197723675814, kWideRounder), whole = shifted - kWideRounder;
  unsigned quarter = (unsigned)__double_as_longlong(shifted) + quarters;
  float rest = (float)fma(whole, -kHalfPiLow, fma(whole, -kHalfPi, (double)x));
  float size = quarter & 1 ? polynomial(rest * rest, 1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1.0f)
                           : rest * polynomial(rest * rest, 1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1.0f);
  return quarter & 2 ? -size : size;
}

}  // namespace exact
