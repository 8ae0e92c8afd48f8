__device__ __forceinline__ unsigned long long clock_nanos() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

__global__ void spin(unsigned long long nanos, unsigned long long* value) {
  for (unsigned long long start = clock_nanos(); clock_nanos() - start < nanos;) __nanosleep(200);
  if (blockIdx.x == 0 && threadIdx.x == 0) *value = nanos;
}
