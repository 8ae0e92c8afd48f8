// Keeps a number of rows that the host does not know. Row i has a list of i % 3 values.
__global__ void lists(const unsigned* x, unsigned n, unsigned* keys, unsigned* offsets, unsigned* values,
                      unsigned* rows, unsigned* total) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, kept = n == 0 ? 0 : x[0] % (n + 1);
  if (i > kept) return;
  unsigned first = i / 3 * 3 + (i % 3 == 2);
  offsets[i] = first;
  if (i == kept) {
    *rows = kept;
    *total = first;
    return;
  }
  keys[i] = ~x[i];
  for (unsigned j = 0; j < i % 3; ++j) values[first + j] = x[i] + j;
}
