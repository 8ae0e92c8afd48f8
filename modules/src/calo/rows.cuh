// One thread for each row of a table whose length may be known only on the device.
#pragma once

constexpr unsigned kBlock = 256;

__device__ __forceinline__ unsigned row() { return blockIdx.x * kBlock + threadIdx.x; }

__device__ __forceinline__ unsigned rows(const unsigned* count, unsigned capacity) {
  return count ? min(*count, capacity) : capacity;
}
