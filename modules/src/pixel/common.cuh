// What the stages share: the device forms of detector.rs and math.rs, and of the structs in the twins.
#pragma once

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

// Grids are sized from what the host knows, so every kernel strides over the true count.
#define FOR_EACH(i, n) for (u32 i = blockIdx.x * blockDim.x + threadIdx.x, end_ = (n); i < end_; i += gridDim.x * blockDim.x)

constexpr u32 WARP = 32;
constexpr u32 ALL_LANES = 0xffffffff;

constexpr u32 LAYERS = 4;
constexpr u32 SECTORS = 256;

struct Cluster {
    u32 module, size, charge;
    float column, row;
};

struct alignas(16) Hit {
    u32 azimuth;
    float r, z;
    u32 cluster;
};

struct alignas(8) Doublet {
    u32 inner, outer;
};

template <int N>
struct Tuplet {
    u32 hit[N];
};

__device__ inline u32 bin_of(u32 depth, u32 azimuth) { return depth * SECTORS + (azimuth >> 24); }

__device__ inline float turn(u32 from, u32 to) { return float(int(to - from)) * 1.4629181e-9f; }

__device__ inline u32 rotate(u32 azimuth, float radians) { return azimuth + u32(__float2int_rz(radians * 6.835653e8f)); }

__device__ inline float small_atan(float x) {
    float q = x * x;
    return x * (1.0f - q * (1.0f / 3.0f - q * (1.0f / 5.0f - q * (1.0f / 7.0f - q * (1.0f / 9.0f)))));
}

__device__ inline float arc_ratio(float x) {
    float q = x * x;
    return 1.0f + q * (1.0f / 6.0f + q * (3.0f / 40.0f + q * (15.0f / 336.0f + q * (105.0f / 3456.0f))));
}

__device__ inline float portable_asinh(float x) {
    u32 bits = __float_as_uint(fabsf(x) + sqrtf(1.0f + x * x));
    float exponent = float(int(bits >> 23) - 127);
    float mantissa = __uint_as_float((bits & 0x007fffff) | 0x3f800000);
    float t = (mantissa - 1.0f) / (mantissa + 1.0f);
    float q = t * t;
    float series = 1.0f + q * (1.0f / 3.0f + q * (1.0f / 5.0f + q * (1.0f / 7.0f + q * (1.0f / 9.0f))));
    return copysignf(exponent * 0.693147180559945f + 2.0f * t * series, x);
}
