// Between a table's columns and a network's workspace. A block has 32 rows, and each warp some of the columns.

#include "frame.cuh"

// As in transfer.rs.
constexpr unsigned kColumns = 32, kWarps = kThreads / kLanes;
enum Kind { kF32, kF64, kBool, kU8, kU16, kU32, kU64, kI8, kI16, kI32, kI64 };

struct Sources {
  const void* columns[kColumns];
  unsigned char kinds[kColumns];
};

struct Targets {
  float* columns[kColumns];
};

// A parameter that is indexed by a variable would be copied to local memory.
template <class T> __device__ inline T element(const T (&all)[kColumns], unsigned first, unsigned warp) {
  T chosen = all[first];
#pragma unroll
  for (unsigned at = 1; at < kWarps; ++at) chosen = at == warp ? all[first + at] : chosen;
  return chosen;
}

__device__ inline float number(const void* column, unsigned kind, unsigned row) {
  switch (kind) {
    case kF32: return ((const float*)column)[row];
    case kF64: return (float)((const double*)column)[row];
    case kBool: return ((const unsigned char*)column)[row] != 0;
    case kU8: return ((const unsigned char*)column)[row];
    case kU16: return ((const unsigned short*)column)[row];
    case kU32: return (float)((const unsigned*)column)[row];
    case kU64: return (float)((const unsigned long long*)column)[row];
    case kI8: return ((const signed char*)column)[row];
    case kI16: return ((const short*)column)[row];
    case kI32: return (float)((const int*)column)[row];
    default: return (float)((const long long*)column)[row];
  }
}

__global__ void __launch_bounds__(kThreads) network_load(float* workspace, const unsigned* count, Frame frame, Sources sources) {
  unsigned rows = frame.rows(count), row = blockIdx.x * kLanes + threadIdx.x % kLanes, warp = threadIdx.x / kLanes;
  if (frame.padded_rows == 0 && blockIdx.x * kLanes >= rows) return;
#pragma unroll
  for (unsigned first = 0; first < kColumns; first += kWarps) {
    unsigned column = frame.first + first + warp;
    if (column >= frame.end) return;
    float value = row < rows ? number(element(sources.columns, first, warp), element(sources.kinds, first, warp), row) : 0.0f;
    frame.load(workspace, column, row, row < rows, value);
  }
}

__global__ void __launch_bounds__(kThreads)
    network_store(const unsigned* image, const float* workspace, const unsigned* count, Frame frame, Targets targets) {
  unsigned row = blockIdx.x * kLanes + threadIdx.x % kLanes, warp = threadIdx.x / kLanes;
  if (row >= frame.rows(count)) return;
#pragma unroll
  for (unsigned first = 0; first < kColumns; first += kWarps) {
    unsigned column = frame.first + first + warp;
    if (column < frame.end) element(targets.columns, first, warp)[row] = frame.result(image, workspace, column, row);
  }
}
