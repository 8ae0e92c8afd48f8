__device__ unsigned taken;

// Slow between its read and its write, so that two that overlap get the same ticket.
__global__ void ticket_from_variable(unsigned* ticket) {
  unsigned seen = *(volatile unsigned*)&taken;
  for (long long start = clock64(); clock64() - start < 300000;) {}
  *ticket = seen;
  *(volatile unsigned*)&taken = seen + 1;
}
