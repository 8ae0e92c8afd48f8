#include <algorithm>
#include <array>
#include <type_traits>

namespace filters {

// The largest minus the smallest of the `N` values from each position on, with the input as a ring.
template <int N, class T>
__global__ void __launch_bounds__(256) spread(const T* __restrict__ in, T* __restrict__ out, unsigned n) {
  static_assert(std::is_floating_point_v<T>);
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) {
    std::array<T, N> window;
    for (int k = 0; k < N; ++k) window[k] = in[(i + k) % n];
    T low = window[0], high = window[0];
    for (T value : window) low = std::min(low, value), high = std::max(high, value);
    out[i] = high - low;
  }
}

}
