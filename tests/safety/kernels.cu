__device__ unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ void spin(unsigned micros) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do {
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)::"memory");
  } while (now - start < 1000ull * micros);
}

__global__ void series(unsigned* y, unsigned n, unsigned seed) {
  unsigned i = thread_index();
  if (i < n) y[i] = seed * 2654435761u + i;
}

__global__ void mix(const unsigned* x, unsigned* y, unsigned n, unsigned key) {
  unsigned i = thread_index();
  if (i < n) y[i] = x[i] * 31u + key;
}

// Slow between its read and its write, so that two that overlap lose a count.
__global__ void take_ticket(unsigned* counter, unsigned* ticket) {
  unsigned seen = *(volatile unsigned*)counter;
  spin(20);
  *ticket = seen;
  *counter = seen + 1;
}

__global__ void delay(unsigned micros) { spin(micros); }

__global__ void trap_if(bool fault) {
  if (fault) __trap();
}
