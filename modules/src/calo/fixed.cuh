// Sums that do not depend on the order of their terms. fixed.rs has the same, with the reasons.
#pragma once

constexpr int kLimbBits = 35, kLeastExponent = -984;
constexpr double kLimb = double(1ull << kLimbBits);

__device__ __forceinline__ int exponent(double value) {
  return max(int(__double_as_longlong(value) >> 52 & 0x7ff) - 1022, kLeastExponent);
}

__device__ __forceinline__ double power_of_two(int exponent) {
  return __longlong_as_double((long long)(exponent + 1023) << 52);
}

__device__ __forceinline__ double scale(int exponent) { return power_of_two(kLimbBits - exponent); }

__device__ __forceinline__ double unit(int exponent) { return power_of_two(exponent - kLimbBits); }

struct Fixed {
  unsigned long long whole, fraction;

  __device__ __forceinline__ void add(double scaled) {
    long long part = __double2ll_rz(scaled);
    whole += part;
    fraction += __double2ll_rz((scaled - double(part)) * kLimb);
  }

  __device__ __forceinline__ void add_atomically(double scaled) {
    Fixed term{};
    term.add(scaled);
    atomicAdd(&whole, term.whole);
    if (term.fraction) atomicAdd(&fraction, term.fraction);
  }

  __device__ __forceinline__ double value() const {
    return double((long long)whole) + double((long long)fraction) * (1 / kLimb);
  }
};
