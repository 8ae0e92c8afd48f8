// The `chain` workload as a plug-in: the same upload, kernels, download and check as the bundled types.
#include <beamfence.hpp>
#include <numeric>

using namespace beamfence;
using Words = DeviceTable<unsigned>;

constexpr unsigned most_words = 16384, result_words = 1024, starts = 4093;
constexpr unsigned factor = 1664525, term = 1013904223;

__global__ void step(const unsigned* in, unsigned* out, unsigned n) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = in[i] * factor + term;
}

class Input : public Producer {
 public:
  explicit Input(Setup& setup) : words_(setup.shared(count_up)), out_(setup.produces("word")) {}

  void produce(Event& event) override {
    const uint64_t number = event.id().event;
    const unsigned n = most_words / 2 + (unsigned(number) * 2654435761u >> 19);
    auto [words] = event.make(out_, n);
    cudaMemcpyAsync(words, &words_[number % starts], n * sizeof(unsigned), cudaMemcpyHostToDevice, event.stream());
  }

 private:
  static std::vector<unsigned> count_up() {
    std::vector<unsigned> words(most_words + starts);
    std::iota(words.begin(), words.end(), 0);
    return words;
  }

  const std::vector<unsigned>& words_;
  PutToken<Words> out_;
};

struct ChainParams {
  InputTag src;
  unsigned kernels;
  void describe(Parameters& keys) {
    keys.required("src", src, "The words.");
    keys.required("kernels", kernels, "How many kernels.").range(1, 1000);
  }
};

class Steps : public Producer {
 public:
  using Params = ChainParams;
  Steps(const Params& params, Setup& setup)
      : kernels_(params.kernels), in_(setup.consumes(params.src, "word")), out_(setup.produces("word")) {}

  void produce(Event& event) override {
    const auto input = event.get(in_);
    const unsigned n = input.rows().size(), *from = std::get<0>(input);
    auto [result] = event.make(out_, n);
    unsigned* scratch = event.device_memory<unsigned>(n);
    for (unsigned left = kernels_; left > 0; --left) {
      unsigned* to = left % 2 ? result : scratch;
      step<<<(n + 255) / 256, 256, 0, event.stream()>>>(from, to, n);
      from = to;
    }
  }

 private:
  unsigned kernels_;
  GetToken<Words> in_;
  PutToken<Words> out_;
};

class Check : public ExternalWork {
 public:
  using Params = ChainParams;
  Check(const Params& params, Setup& setup) : kernels_(params.kernels), in_(setup.consumes(params.src, "word")) {}

  void acquire(Acquire& event) override {
    auto [words] = event.get(in_);
    result_ = event.pinned_memory<unsigned>(result_words);
    cudaMemcpyAsync(result_, words, result_words * sizeof(unsigned), cudaMemcpyDeviceToHost, event.stream());
  }

  void produce(Event& event) override {
    unsigned expected = event.id().event % starts;
    for (unsigned kernel = 0; kernel < kernels_; ++kernel) expected = expected * factor + term;
    if (result_[0] != expected) throw Error("the first word is " + std::to_string(result_[0]) + ", not " + std::to_string(expected));
  }

 private:
  unsigned kernels_, *result_ = nullptr;
  GetToken<Words> in_;
};

BEAMFENCE_PLUGIN(registry) { registry.add<Input>("PluginInput").add<Steps>("PluginSteps").add<Check>("PluginCheck"); }
