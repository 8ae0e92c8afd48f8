__device__ float radius_of(unsigned layer) { return 2 * layer + 1; }
