// cub's sort, scan and reduce, over events of changing size.
#include <beamfence.hpp>
#include <cub/cub.cuh>
#include <numeric>

using namespace beamfence;

static void check(cudaError_t status) {
  if (status != cudaSuccess) throw Error(cudaGetErrorString(status));
}

class Sort : public ExternalWork {
 public:
  struct Params {
    unsigned least = 8192, most = 16383;
    bool compare = false;
    void describe(Parameters& keys) {
      keys.optional("least", least, "The fewest keys in an event.");
      keys.optional("most", most, "The most.");
      keys.optional("compare", compare, "Sorts on the host too, and compares. If not, only the keys' sum is checked.");
    }
  };

  Sort(const Params& params, Setup& setup)
      : params_(params), keys_(setup.shared([&] { return Keys(2 * params.most); })), out_(setup.produces("keys", "digest")) {}

  void acquire(Acquire& event) override {
    Rng rng = event.rng();
    n_ = params_.least + rng() % (params_.most - params_.least + 1);
    first_ = rng() % params_.most;
    cudaStream_t stream = event.stream();
    unsigned *keys, *sorted;
    check(cudaMallocAsync(&keys, (n_ + 1) * sizeof(unsigned), stream));
    check(cudaMallocAsync(&sorted, (n_ + 2) * sizeof(unsigned), stream));
    check(cudaMemcpyAsync(keys, &keys_.values[first_], n_ * sizeof(unsigned), cudaMemcpyHostToDevice, stream));

    size_t bytes[3];
    const auto run = [&](void* work) {
      check(cub::DeviceRadixSort::SortKeys(work, bytes[0], keys, sorted, n_, 0, 32, stream));
      check(cub::DeviceScan::InclusiveSum(work, bytes[1], sorted, keys, n_, stream));
      // The sum of the running sums depends on the order.
      check(cub::DeviceReduce::Sum(work, bytes[2], keys, keys + n_, n_, stream));
    };
    run(nullptr);
    run(event.device_memory<char>(std::max({bytes[0], bytes[1], bytes[2]})));

    result_ = event.pinned_memory<unsigned>(2);
    check(cudaMemcpyAsync(result_, keys + n_ - 1, 2 * sizeof(unsigned), cudaMemcpyDeviceToHost, stream));
    check(cudaFreeAsync(keys, stream));
    check(cudaFreeAsync(sorted, stream));
  }

  void produce(Event& event) override {
    if (result_[0] != keys_.sums[first_ + n_] - keys_.sums[first_]) throw Error("the keys' sum is wrong");
    if (params_.compare) {
      std::vector<unsigned> keys(&keys_.values[first_], &keys_.values[first_ + n_]);
      std::sort(keys.begin(), keys.end());
      std::partial_sum(keys.begin(), keys.end(), keys.begin());
      if (result_[1] != std::accumulate(keys.begin(), keys.end(), 0u)) throw Error("the keys' order is wrong");
    }
    auto [keys, digest] = event.make(out_, 1);
    keys[0] = n_;
    digest[0] = result_[1];
  }

 private:
  // Each event is a window on these.
  struct Keys {
    explicit Keys(size_t count) : values(count), sums(count + 1) {
      std::generate(values.begin(), values.end(), Rng(1));
      std::partial_sum(values.begin(), values.end(), sums.begin() + 1);
    }
    std::vector<unsigned> values, sums;
  };

  const Params& params_;
  const Keys& keys_;
  unsigned n_ = 0, first_ = 0, *result_ = nullptr;
  PutToken<Table<unsigned, unsigned>> out_;
};

BEAMFENCE_PLUGIN(registry) { registry.add<Sort>("Sort"); }
