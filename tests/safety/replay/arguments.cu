typedef unsigned char u8;
typedef unsigned long long u64;

struct Padded {
  u8 small;
  u64 large;
  bool flag;
  unsigned short middle;
};

struct Pointers {
  const unsigned* from;
  unsigned* to;
  u64 len;
};

__device__ unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ unsigned absorb(unsigned code, bool a, u64 b, u8 c, float d, short e, double f, Padded g, int h) {
  u64 parts[] = {a, b >> 20, c, (u64)d, (u64)e, (u64)f, g.small, g.large >> 20, g.flag, g.middle, (u64)h};
  for (u64 part : parts) code = code * 31u + (unsigned)part;
  return code;
}

__global__ void many(const unsigned* x,
                     bool a0, u64 b0, u8 c0, float d0, short e0, double f0, Padded g0, int h0,
                     bool a1, u64 b1, u8 c1, float d1, short e1, double f1, Padded g1, int h1,
                     bool a2, u64 b2, u8 c2, float d2, short e2, double f2, Padded g2, int h2,
                     bool a3, u64 b3, u8 c3, float d3, short e3, double f3, Padded g3, int h3,
                     unsigned* y, unsigned n) {
  unsigned code = 0, i = thread_index();
  code = absorb(code, a0, b0, c0, d0, e0, f0, g0, h0);
  code = absorb(code, a1, b1, c1, d1, e1, f1, g1, h1);
  code = absorb(code, a2, b2, c2, d2, e2, f2, g2, h2);
  code = absorb(code, a3, b3, c3, d3, e3, f3, g3, h3);
  if (i < n) y[i] = x[i] + code;
}

namespace nested {
template <class T, int Factor> __global__ void scale(const T* x, T* y, unsigned n) {
  unsigned i = thread_index();
  if (i < n) y[i] = T(x[i] * Factor);
}
}

// `first` and `second` may be the same memory, and `offsets` may be null.
__global__ void in_place(unsigned* first, unsigned* second, const unsigned* offsets, unsigned n) {
  unsigned i = thread_index();
  if (i >= n) return;
  first[i] += offsets ? offsets[i] : 1;
  second[i] *= 3;
}

__global__ void follow(const Pointers* pointers) {
  unsigned i = thread_index();
  if (i < pointers->len) pointers->to[i] = pointers->from[pointers->len - 1 - i];
}
