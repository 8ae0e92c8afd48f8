// Modules whose only commands are copies and fills, so that they run on every back end. Each checks itself.
#include <cuda_runtime_api.h>

#include <beamfence.hpp>
#include <map>
#include <mutex>
#include <numeric>
#include <thread>

using namespace beamfence;
using Words = DeviceTable<unsigned>;

extern "C" int cublasSetStream_v2(void*, cudaStream_t);

namespace {

constexpr size_t word = sizeof(unsigned);

size_t length(const Event& event) { return event.id().event % 7 * 300; }

// What `Count` makes: a word of ones, and then words that count up from the event's number.
void expect_counted(const Event& event, const unsigned* words) {
  for (size_t at = 0; at < length(event); ++at) {
    if (words[at] != (at ? event.id().event + at : ~0u)) throw Error("word " + std::to_string(at) + " is " + std::to_string(words[at]));
  }
}

struct Input {
  InputTag src;
  void describe(Parameters& keys) { keys.required("src", src, "The input."); }
};

struct Count : Producer {
  explicit Count(Setup& setup) : stream(setup.stream()), out(setup.produces("word")) {}
  void produce(Event& event) override {
    std::vector<unsigned> pageable(length(event));
    const size_t bytes = pageable.size() * word;
    std::iota(pageable.begin(), pageable.end(), event.id().event);
    auto [words] = event.make(out, pageable.size());
    // Each takes the memory of the last, so this needs no more than one does.
    for (int round = 0; round < 20; ++round) {
      void* scratch;
      cudaMallocAsync(&scratch, 1 << 20, stream);
      cudaMemcpyAsync(scratch, pageable.data(), bytes, cudaMemcpyHostToDevice, stream);
      cudaMemcpyAsync(words, scratch, bytes, cudaMemcpyDefault, stream);
      cudaFreeAsync(scratch, stream);
    }
    cudaMemsetAsync(words, 0xff, std::min(word, bytes), stream);
    std::fill(pageable.begin(), pageable.end(), 0);
  }
  cudaStream_t stream;
  PutToken<Words> out;
};

// Waits between its calls. The later of two copies to one place wins.
struct Await : ExternalWork {
  using Params = Input;
  Await(const Params& params, Setup& setup) : in(setup.consumes(params.src, "word")) {}
  void acquire(Acquire& event) override {
    auto [words] = event.get(in);
    const size_t bytes = length(event) * word;
    unsigned* zeros = event.device_memory<unsigned>(length(event));
    cudaMemsetAsync(zeros, 0, bytes, event.stream());
    result = event.pinned_memory<unsigned>(length(event));
    cudaMemcpyAsync(result, zeros, bytes, cudaMemcpyDeviceToHost, event.stream());
    cudaMemcpyAsync(result, words, bytes, cudaMemcpyDeviceToHost, event.stream());
  }
  void produce(Event& event) override { expect_counted(event, result); }
  GetToken<Words> in;
  unsigned* result = nullptr;
};

// Waits inside its call, in each of the ways that there are.
struct Block : Analyzer {
  using Params = Input;
  Block(const Params& params, Setup& setup) : in(setup.consumes(params.src, "word")) {}
  void analyze(const Event& event) override {
    auto [words] = event.get(in);
    std::vector<unsigned> pageable(length(event));
    const uint64_t way = event.id().event % 6;
    unsigned* result = way == 0 ? pageable.data() : event.pinned_memory<unsigned>(length(event));
    cudaMemcpyAsync(result, words, length(event) * word, cudaMemcpyDeviceToHost, event.stream());
    if (way == 1) cudaStreamSynchronize(event.stream());
    if (way == 2) cudaDeviceSynchronize();
    if (way == 3) while (cudaStreamQuery(event.stream()) == cudaErrorNotReady) {}
    if (way == 4) cudaStreamSynchronize(nullptr);
    if (way == 5) {
      unsigned* first = std::exchange(result, event.pinned_memory<unsigned>(length(event)));
      cudaMemcpyAsync(result, first, length(event) * word, cudaMemcpyHostToHost, event.stream());
    }
    expect_counted(event, result);
  }
  GetToken<Words> in;
};

// Copies its input through a work area that goes with the stream, or with one that all share.
struct Relay : Producer {
  struct Params : Input {
    bool shares = false;
    void describe(Parameters& keys) { Input::describe(keys), keys.optional("shares", shares, "One work area serves all."); }
  };
  struct Areas {
    ~Areas() { for (auto [stream, area] : by_stream) cudaFreeAsync(area, stream); }
    std::mutex lock;
    std::map<cudaStream_t, void*> by_stream;
  };
  Relay(const Params& params, Setup& setup)
      : shares(params.shares), areas(setup.shared([] { return Areas(); })), in(setup.consumes(params.src, "word")), out(setup.produces("word")) {}
  void produce(Event& event) override {
    const std::lock_guard guard(areas.lock);
    void*& area = shares && !areas.by_stream.empty() ? areas.by_stream.begin()->second : areas.by_stream[event.stream()];
    if (!area) cudaMallocAsync(&area, 1 << 16, event.stream());
    cudaMemcpyAsync(area, std::get<0>(event.get(in)), length(event) * word, cudaMemcpyDeviceToDevice, event.stream());
    cudaMemcpyAsync(std::get<0>(event.make(out, length(event))), area, length(event) * word, cudaMemcpyDeviceToDevice, event.stream());
  }
  bool shares;
  Areas& areas;
  GetToken<Words> in;
  PutToken<Words> out;
};

// An object that owns device memory, and points to a result that is on its way to the host.
struct Copy {
  ~Copy() { cudaFreeAsync(on_device, stream); }
  cudaStream_t stream;
  void* on_device;
  unsigned* on_host;
};

struct StartCopy : Producer {
  using Params = Input;
  StartCopy(const Params& params, Setup& setup) : in(setup.consumes(params.src, "word")), out(setup.produces()) {}
  void produce(Event& event) override {
    auto [words] = event.get(in);
    Copy& copy = event.emplace(out, event.stream(), nullptr, event.pinned_memory<unsigned>(length(event)));
    cudaMallocAsync(&copy.on_device, 1 << 20, copy.stream);
    cudaMemcpyAsync(copy.on_device, words, length(event) * word, cudaMemcpyDeviceToDevice, copy.stream);
    cudaMemcpyAsync(copy.on_host, copy.on_device, length(event) * word, cudaMemcpyDeviceToHost, copy.stream);
  }
  GetToken<Words> in;
  PutToken<Copy> out;
};

// It records nothing, and must wait even so.
struct EndCopy : ExternalWork {
  using Params = Input;
  EndCopy(const Params& params, Setup& setup) : in(setup.consumes(params.src)) {}
  void acquire(Acquire&) override {}
  void produce(Event& event) override { expect_counted(event, event.get(in).on_host); }
  GetToken<Copy> in;
};

// Keeps its last event's number in memory of its own. Only now and then does it wait, and look.
template <bool IsSerial> struct Remember : Producer {
  static constexpr bool serial = IsSerial;
  struct Params {
    bool throws = false;
    void describe(Parameters& keys) { keys.optional("throws", throws, "After its commands, in every fifth event."); }
  };
  Remember(const Params& params, Setup& setup) : throws(params.throws), stream(setup.stream()), out(setup.produces("none")) {}
  ~Remember() override { cudaFreeAsync(memory, stream); }
  void produce(Event& event) override {
    const unsigned number = event.id().event;
    if (!memory) {
      cudaMallocAsync(&memory, word, stream);
    } else if (number % 3 == 0) {
      unsigned found;
      cudaMemcpyAsync(&found, memory, word, cudaMemcpyDeviceToHost, stream);
      if (found != last) throw Error("it remembers " + std::to_string(found) + ", not " + std::to_string(last));
    }
    cudaMemsetAsync(memory, 0, word, stream);
    cudaMemcpyAsync(memory, &(last = number), word, cudaMemcpyHostToDevice, stream);
    event.make(out, 0);
    if (throws && number % 10 == 0) throw Error("on purpose");
    if (throws && number % 10 == 5) event.make(out, 0);
  }
  bool throws;
  cudaStream_t stream;
  PutToken<Table<int>> out;
  void* memory = nullptr;
  unsigned last = 0;
};

// It ignores every status.
struct Misuse : Producer {
  struct Params {
    std::string how;
    void describe(Parameters& keys) { keys.required("how", how, "What it does."); }
  };
  Misuse(const Params& params, Setup& setup) : how(params.how), out(setup.produces("small")) {}
  void produce(Event& event) override {
    cudaStream_t stream = event.stream();
    char *memory = event.device_memory<char>(8), pageable[8] = {};
    if (how == "capture") cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    if (how == "destroy") cudaStreamDestroy(stream);
    if (how == "reset") cudaDeviceReset();
    if (how == "library") cublasSetStream_v2(nullptr, stream);
    if (how == "free") cudaFree(memory);
    if (how == "null") cudaMemcpyAsync(memory, nullptr, 8, cudaMemcpyHostToDevice, stream);
    if (how == "huge") event.device_memory<double>(SIZE_MAX / 4);
    if (how == "thread") std::thread([&] { cudaMemsetAsync(memory, 0, 8, stream); }).join();
    // As the driver does with a handle that a call has brought past beamfence.
    if (how == "unseen" && event.id().event == 1000) pageable[0] = *reinterpret_cast<volatile char*>(stream);
    if (how == "kernel") cudaLaunchKernel(pageable, {}, {}, nullptr, 0, stream);
    if (how == "default") cudaMemset(memory, 0, 8);
    if (how == "foreign") cudaMemcpyAsync(pageable, memory, 8, cudaMemcpyDeviceToDevice, stream);
    if (how == "real") event.with_real_stream([](cudaStream_t) {});
    event.put(out, std::vector<double>{how == "large" ? 128 : how == "fraction" ? 2.5 : -128});
  }
  std::string how;
  PutToken<Table<int8_t>> out;
};

}  // namespace

BEAMFENCE_PLUGIN(registry) {
  registry.add<Count>("Count").add<Await>("Await").add<Block>("Block").add<StartCopy>("StartCopy").add<EndCopy>("EndCopy");
  registry.add<Relay>("Relay").add<Remember<false>>("Remember").add<Remember<true>>("SerialRemember").add<Misuse>("Misuse");
}
