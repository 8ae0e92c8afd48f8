// Each PUT fills the row of `out` that has its line's number. One block of 80 threads runs it.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <math_constants.h>
namespace cg = cooperative_groups;

typedef unsigned long long u64;
constexpr unsigned kThreads = 80;

// A NaN's bits are the processor's own.
__device__ u64 bits(float x) { return x != x ? 1 : __float_as_uint(x); }
__device__ u64 bits(double x) { return x != x ? 1 : __double_as_longlong(x); }
template <class T> __device__ u64 bits(T x) { return (u64)x; }

#define PUT(...) reinterpret_cast<u64*>(out)[__LINE__ * kThreads + t] = bits(__VA_ARGS__)
#define FOUR(name, ...) bits(name##_rn(__VA_ARGS__)) + 3 * bits(name##_rz(__VA_ARGS__)) + 9 * bits(name##_ru(__VA_ARGS__)) + 27 * bits(name##_rd(__VA_ARGS__))
#define ATOMIC(start, call) (cell[t] = start, old = call, bits(old) * 3 + bits(cell[t]))

__constant__ double kEdges[20] = {0.0, -0.0, 0.5, -0.5, 1.5, -1.5, 2.5, 1e-40, 3e9, -3e9, 2147483648.0, -2147483648.0,
                                  4294967296.0, 1e19, -1e19, 2e19, 1e300, -1e300, 16777217.0, -0.99};

__device__ u64 stir(u64 x) {
  x = (x + 1) * 0x9e3779b97f4a7c15ull;
  return (x ^ x >> 31) * 0xbf58476d1ce4e5b9ull;
}

__device__ double real(unsigned i) {
  if (i == 20) return CUDART_NAN;
  if (i == 21) return CUDART_INF;
  return i < 20 ? kEdges[i] : double((long long)stir(i) >> 11) / double(1ull << 40);
}

KERNEL(intrinsics) {
  const unsigned t = in[threadIdx.x], lane = t % 32, mask = t < 64 ? ~0u : 0xffff;
  const u64 w = t < 2 ? -(u64)t : stir(t) >> t % 40, v = stir(t + 100);
  const unsigned a = w, b = v, c = v >> 32;
  const double d = real(t), e = real(t ^ 1), tame = real(t + 30);
  const float f = d, g = e;
  PUT(FOUR(__float2int, f));
  PUT(FOUR(__float2uint, f));
  PUT(FOUR(__float2ll, f));
  PUT(FOUR(__float2ull, f));
  PUT(FOUR(__double2int, d));
  PUT(FOUR(__double2uint, d));
  PUT(FOUR(__double2ll, d));
  PUT(FOUR(__double2ull, d));
  PUT(FOUR(__double2float, d));
  PUT(FOUR(__int2float, a));
  PUT(FOUR(__uint2float, a));
  PUT(FOUR(__ll2float, v));
  PUT(FOUR(__ull2float, v));
  PUT(FOUR(__ll2double, v));
  PUT(FOUR(__ull2double, v));
  PUT(FOUR(__fadd, f, g));
  PUT(FOUR(__fsub, f, g));
  PUT(FOUR(__fmul, f, g));
  PUT(FOUR(__fdiv, f, g));
  PUT(FOUR(__frcp, f));
  PUT(FOUR(__fsqrt, f));
  PUT(FOUR(__fmaf, f, g, f));
  PUT(FOUR(__dadd, d, e));
  PUT(FOUR(__dmul, d, e));
  PUT(FOUR(__ddiv, d, e));
  PUT(FOUR(__dsqrt, d));
  PUT(FOUR(__fma, d, e, d));
  PUT(int(tame) + (long long)(tame * 1e9) + unsigned(fabs(tame)) + short(float(tame)) + u64(tame * tame));
  PUT(float(v) + float(int(a)));
  PUT(f * g + f);
  PUT(d * e - e / d);
  PUT(sqrtf(f) + sqrt(d));
  PUT(fminf(f, g));
  PUT(fmaxf(f, g));
  PUT(fmin(d, e));
  PUT(max(f, e));
  PUT(min(int(a), b) + 3 * max(int(a), int(b)) + min((long long)w, v));
  PUT(abs(int(a | 1)) + llabs(v));
  PUT(bits(rintf(f)) + 3 * bits(roundf(f)) + 9 * bits(floor(d)) + 27 * bits(ceil(d)) + 81 * bits(trunc(d)));
  PUT(llrint(d));
  PUT(llroundf(f));
  PUT(fmodf(f, g));
  PUT(remainder(d, e));
  PUT(bits(copysign(tame, d == d ? d : 1)) + bits(ldexpf(f, t - 40)) + bits(nextafterf(f, g)) + bits(fdim(d, e)));
  PUT(!!isnan(f) + 2 * !!isinf(f) + 4 * !!isfinite(d) + 8 * !!signbit(tame));
  PUT(__saturatef(f));
  PUT(__double_as_longlong(nan("")));
  PUT(__float_as_uint(nanf("")));
  PUT(__hiloint2double(__double2hiint(tame), __double2loint(d == d ? d : 1)));
  PUT(__popc(a) + 100 * __popcll(w));
  PUT(__clz(a) + 100 * __clzll(w));
  PUT(__ffs(a) + 100 * __ffsll(w));
  PUT(__brev(a) + __brevll(v));
  PUT(__fns(b, lane, int(t % 7) - 3));
  PUT(__byte_perm(a, b, c & 0x7777));
  PUT(__byte_perm(a, b, c));
  PUT(__funnelshift_l(a, b, t) + 3ull * __funnelshift_lc(a, b, t));
  PUT(__funnelshift_r(a, b, t) + 3ull * __funnelshift_rc(a, b, t));
  PUT(__mul24(a, b) + 3ull * __umul24(a, b));
  PUT(__mulhi(a, b) + 3ull * __umulhi(a, b));
  PUT(__mul64hi(w, v) + 3 * __umul64hi(w, v));
  PUT(__hadd(int(a), int(b)) + 3ull * __rhadd(a, b) + 9ull * __uhadd(a, b) + 27ull * __urhadd(a, b));
  PUT(__sad(a, b, c) + 3ull * __usad(a, b, c));
  PUT(__dp4a(int(a), int(b), int(c)) + 3ull * __dp4a(a, b, c));
  PUT(u64(int(b) >> lane) + (v << t % 64) + int(b) / int(t + 1) + int(b) % int(t + 1));
  PUT((b << t) + 3ull * (b >> t) + 9ull * (int(b) >> t));
  PUT((v << t) + 3 * (v >> t) + 9 * ((long long)v >> t));
  PUT(__shfl_sync(mask, v, b % 16));
  PUT(__shfl_sync(mask, f, int(b), 8));
  PUT(__shfl_up_sync(mask, b, 3));
  PUT(__shfl_up_sync(mask, d, t % 5, 4));
  PUT(__shfl_down_sync(mask, b, 5, 16));
  PUT(__shfl_xor_sync(mask, b, 9));
  PUT(__shfl_xor_sync(mask, b, 12, 8));
  PUT(__ballot_sync(mask, b & 4));
  PUT(__any_sync(mask, t == 40) + 2 * __all_sync(mask, t != 3) + 4 * __uni_sync(mask, t > 40));
  PUT(__match_any_sync(mask, v % 5));
  int are_equal;
  PUT(__match_all_sync(mask, t / 40, &are_equal));
  PUT(are_equal);
  PUT(__reduce_add_sync(mask, b) + 3ull * __reduce_min_sync(mask, int(b)) + 9ull * __reduce_max_sync(mask, b));
  PUT(__reduce_and_sync(mask, b | c | a) + 3ull * __reduce_or_sync(mask, b & c & a) + 9ull * __reduce_xor_sync(mask, b));
  PUT(__syncthreads_count(b & 1) + 100 * __syncthreads_and(t) + 200 * __syncthreads_or(t));
  auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  PUT(tile.thread_rank() + 100 * tile.meta_group_rank() + 10000 * tile.meta_group_size());
  PUT(tile.shfl(b, 5) + 3ull * tile.shfl_up(b, 2) + 9ull * tile.shfl_down(b, 7) + 27ull * tile.shfl_xor(b, 3));
  PUT(tile.ballot(b & 1) + 3ull * tile.match_any(b % 3) + 9ull * tile.any(t == 17) + 27ull * tile.all(t != 17));
  PUT(cg::reduce(tile, float(tame), cg::plus<float>()));
  PUT(cg::reduce(tile, int(b), cg::less<int>()));
  PUT(cg::inclusive_scan(tile, float(tame)));
  PUT(cg::exclusive_scan(tile, b));
  auto small = cg::tiled_partition<4>(tile);
  PUT(small.thread_rank() + 100 * small.meta_group_rank() + 10000 * small.meta_group_size());
  auto side = cg::binary_partition(tile, b & 2);
  PUT(side.thread_rank() + 100 * side.size() + 10000ull * side.shfl(t, 0) + (u64(side.ballot(b & 1)) << 32));
  PUT(cg::reduce(side, float(tame), cg::plus<float>()));
  auto same = cg::labeled_partition(tile, int(b % 3));
  PUT(same.thread_rank() + 100 * same.size());
  {
    __shared__ unsigned cell[kThreads];
    unsigned old;
    PUT(ATOMIC(b % 4, atomicInc(&cell[t], c % 4)));
    PUT(ATOMIC(b % 4, atomicDec(&cell[t], c % 4)));
    PUT(ATOMIC(b % 2, atomicCAS(&cell[t], c % 2, a)));
    PUT(ATOMIC(b, atomicMin(reinterpret_cast<int*>(&cell[t]), int(c))));
    PUT(ATOMIC(b, atomicMax(&cell[t], c)));
    PUT(ATOMIC(b, atomicSub(&cell[t], c)));
    PUT(ATOMIC(b, atomicXor(&cell[t], c)));
    PUT(ATOMIC(b, atomicExch(&cell[t], c)));
  }
  {
    __shared__ float cell[kThreads];
    float old;
    PUT(ATOMIC(float(tame), atomicAdd(&cell[t], g)));
  }
  {
    float *cell = reinterpret_cast<float*>(out), old;
    PUT(ATOMIC(f, atomicAdd(&cell[t], g * 1e-38f)));
  }
  PUT(sizeof(char3) + 10 * alignof(uchar4) + 100 * alignof(short4) + 1000 * alignof(float3) + 10000 * alignof(double2));
}
