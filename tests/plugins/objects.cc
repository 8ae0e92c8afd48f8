#include <mutex>

#include "beamfence.hpp"

namespace bf = beamfence;

struct Source {
  bf::InputTag src;
  void describe(bf::Parameters& p) { p.required("src", src, ""); }
};

// It can be neither copied nor moved. Its word, which is never freed, is 1 while it lives.
struct Alive {
  Alive(std::atomic<uint32_t>& word, bf::Counter destroyed) : word(word), destroyed(destroyed) { word = 1; }
  ~Alive() {
    word = 0;
    destroyed.add(1);
  }
  std::atomic<uint32_t>& word;
  bf::Counter destroyed;
  std::mutex pinned;
};

std::atomic<uint32_t> words[1000];

// Puts an object that nobody consumes, and the address of its word.
struct Keep : bf::Producer {
  explicit Keep(bf::Setup& setup)
      : object(setup.produces_as("object")), out(setup.produces("address")), destroyed(setup.counter("destroyed")) {}
  void produce(bf::Event& event) override {
    const Alive& alive = event.emplace(object, words[event.id().event], destroyed);
    event.put(out, std::array{reinterpret_cast<uint64_t>(&alive.word)});
  }
  bf::PutToken<Alive> object;
  bf::PutToken<bf::Table<uint64_t>> out;
  bf::Counter destroyed;
};

using Addresses = std::vector<const void*>;

// Hands on where a device table is, and one of its own that nobody consumes.
struct Point : bf::Producer {
  explicit Point(bf::Setup& setup)
      : src(setup.consumes("keep", "address")), own(setup.produces_as("own", "a")), out(setup.produces()) {}
  void produce(bf::Event& event) override {
    event.put(out, Addresses{std::get<0>(event.get(src)), std::get<0>(event.make(own, 1))});
  }
  bf::GetToken<bf::DeviceTable<uint64_t>> src;
  bf::PutToken<bf::DeviceTable<uint64_t>> own;
  bf::PutToken<Addresses> out;
};

// Allocates what would fit there.
struct Follow : bf::Producer {
  using Params = Source;
  Follow(const Params& params, bf::Setup& setup) : src(setup.consumes(params.src)), out(setup.produces("a")) {}
  void produce(bf::Event& event) override {
    const Addresses& in_use = event.get(src);
    if (std::count(in_use.begin(), in_use.end(), std::get<0>(event.make(out, 1)))) throw bf::Error("memory was reused");
  }
  bf::GetToken<Addresses> src;
  bf::PutToken<bf::DeviceTable<uint64_t>> out;
};

struct Run {
  uint32_t number;
};

struct ByRun : bf::Conditions {
  explicit ByRun(bf::Setup& setup) : out(setup.produces()), made(setup.counter("made")) {}
  bf::Interval interval(bf::LumiId at) const override { return bf::Interval::run(at.run); }
  void produce(bf::Condition& condition) const override {
    made.add(1);
    condition.put(out, std::make_unique<Run>(Run{condition.at().run}));
  }
  bf::PutToken<Run> out;
  bf::Counter made;
};

template <bool IsSerial>
struct CheckRun : bf::Analyzer {
  static constexpr bool serial = IsSerial;
  explicit CheckRun(bf::Setup& setup) : src(setup.consumes("run")) {
    setup.counter("instances").add(1);
    const int& first = setup.shared([&] { return setup.counter("shared").add(1), 5; });
    if (first != 5 || setup.shared([] { return 6; }) != 6) throw bf::Error("the shared values are mixed up");
  }
  void analyze(const bf::Event& event) override {
    if (event.get(src).number != event.id().run) throw bf::Error("it got another run's value");
  }
  bf::GetToken<Run> src;
};

namespace {
struct Local {
  int value;
};
}  // namespace

struct PutLocal : bf::Producer {
  explicit PutLocal(bf::Setup& setup) : out(setup.produces()) {}
  void produce(bf::Event& event) override { event.emplace(out, 3); }
  bf::PutToken<Local> out;
};

template <class T>
struct Get : bf::Analyzer {
  using Params = Source;
  Get(const Params& params, bf::Setup& setup) : src(setup.consumes(params.src)) {}
  void analyze(const bf::Event& event) override { event.get(src); }
  bf::GetToken<T> src;
};

BEAMFENCE_PLUGIN(registry) {
  registry.add<Keep>("Keep").add<Point>("Point").add<Follow>("Follow").add<ByRun>("ByRun");
  registry.add<CheckRun<false>>("CheckRun").add<CheckRun<true>>("CheckRunSerially");
  registry.add<PutLocal>("PutLocal").add<Get<Local>>("GetLocal").add<Get<Run>>("GetRun");
}
