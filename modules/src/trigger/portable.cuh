// The same operations in the same order as portable.rs, so that both give the same bits.
// They need --fmad=false.
#pragma once

namespace portable {

constexpr double PI = 3.141592653589793;
constexpr double LN_2 = 0.6931471805599453;

__device__ inline double odd_series(double x, double square) {
    double sum = 0.0;
    for (int n = 21; n > 0; n -= 2) sum = sum * square + 1.0 / n;
    return sum * x;
}

__device__ inline double ln(double x) {
    const long long bits = __double_as_longlong(x);
    const double fraction = __longlong_as_double((bits & ((1LL << 52) - 1)) | (1023LL << 52));
    const double ratio = (fraction - 1.0) / (fraction + 1.0);
    return double((bits >> 52) - 1023) * LN_2 + 2.0 * odd_series(ratio, ratio * ratio);
}

__device__ inline double asinh(double x) {
    const double size = ln(fabs(x) + sqrt(x * x + 1.0));
    return x < 0.0 ? -size : size;
}

__device__ inline double azimuth(double x, double y, double radius) {
    const double half = y / (radius + fabs(x));
    const double quarter = half / (1.0 + sqrt(1.0 + half * half));
    const double angle = 4.0 * odd_series(quarter, -(quarter * quarter));
    return x >= 0.0 ? angle : (y < 0.0 ? -PI : PI) - angle;
}

__device__ inline double normal(unsigned long long seed, unsigned index) {
    unsigned long long sum = 0;
    for (unsigned draw = 1; draw <= 3; ++draw) {
        unsigned long long bits = seed + (3ULL * index + draw) * 0x9e3779b97f4a7c15ULL;
        bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
        bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
        bits ^= bits >> 31;
        for (int shift = 0; shift < 64; shift += 16) sum += (bits >> shift) & 0xffff;
    }
    return double(sum + 6) / 65536.0 - 6.0;
}

}  // namespace portable
