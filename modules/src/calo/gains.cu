#include "rows.cuh"

// `known` lists the layers that have a gain, in rising order.
__global__ void apply_gains(const double* weight, const int* layer, const unsigned* count,
                            unsigned capacity, const int* known, const double* gain,
                            const unsigned* gain_count, unsigned gain_capacity,
                            double* calibrated) {
  unsigned i = row(), gains = rows(gain_count, gain_capacity);
  if (i >= rows(count, capacity)) return;
  unsigned low = 0;
  for (unsigned high = gains; low < high;) {
    unsigned middle = (low + high) / 2;
    if (known[middle] < layer[i]) low = middle + 1;
    else high = middle;
  }
  calibrated[i] = low < gains && known[low] == layer[i] ? weight[i] * gain[low] : weight[i];
}
