// A plug-in with one type of each kind, written against version 1 of the interface.
#include <fstream>
#include <numeric>
#include <thread>

#include "beamfence.hpp"

namespace bf = beamfence;

// Each line of a file is an event, with a hit for each of its numbers.
struct Lines : bf::Source<std::string> {
  struct Params {
    std::filesystem::path file;
    void describe(bf::Parameters& p) { p.required("file", file, "A line for each event."); }
  };
  Lines(const Params& params, bf::Setup& setup) : params(params), hits(setup.produces("adc")) {}

  std::optional<bf::Record<std::string>> read() override {
    if (!file.is_open()) file.open(params.file);
    std::string line;
    if (!std::getline(file, line)) return {};
    ++count;
    return bf::Record(line, {count <= 2 ? 7u : 8u, 1, 100 + count});
  }

  void produce(const std::string& line, bf::Event& event) override {
    std::istringstream words(line);
    std::vector<int> adc;
    for (int word; words >> word;) adc.push_back(word);
    event.put(hits, adc);
  }

  const Params& params;
  bf::PutToken<bf::Table<int>> hits;
  std::ifstream file;
  uint64_t count = 0;
};

struct Gain {
  double value;
};

struct Gains : bf::Conditions {
  explicit Gains(bf::Setup& setup) : gain(setup.produces<Gain>()) {}
  bf::Interval interval(bf::LumiId at) const override { return bf::Interval::run(at.run); }
  void produce(bf::Condition& condition) const override { condition.emplace(gain, 0.5 * condition.at().run); }
  bf::PutToken<Gain> gain;
};

using Energies = std::unique_ptr<std::vector<double>>;

struct Calibrate : bf::Producer {
  struct Params {
    bf::InputTag src, gain = "gains";
    std::vector<int> dead;
    std::optional<float> offset;
    void describe(bf::Parameters& p) {
      p.required("src", src, "The hits.");
      p.optional("gain", gain, "The condition.");
      p.optional("dead", dead, "Counts to leave out.").range(0, 4095);
      p.optional("offset", offset, "Added to each energy.");
    }
  };
  Calibrate(const Params& params, bf::Setup& setup)
      : params(params), hits(setup.consumes(params.src, "adc")), gain(setup.consumes(params.gain)), out(setup.produces()) {}

  void produce(bf::Event& event) override {
    const auto [adc] = event.get(hits);
    auto energies = std::make_unique<std::vector<double>>();
    for (const double count : adc) {
      if (count < 0) throw std::domain_error("a negative count");
      if (std::count(params.dead.begin(), params.dead.end(), count)) continue;
      energies->push_back(count * event.get(gain).value + params.offset.value_or(0));
    }
    event.put(out, std::move(energies));
  }

  Params params;
  bf::GetToken<bf::Table<double>> hits;
  bf::GetToken<Gain> gain;
  bf::PutToken<Energies> out;
};

struct NotEmpty : bf::Filter {
  explicit NotEmpty(bf::Setup& setup) : src(setup.consumes("energies")) {}
  bool filter(bf::Event& event) override { return event.has(src) && !event.get(src)->empty(); }
  bf::GetToken<Energies> src;
};

struct Sum : bf::ExternalWork {
  explicit Sum(bf::Setup& setup) : src(setup.consumes("energies")), out(setup.produces_as("total", "energy", "dice")) {}

  void acquire(bf::Acquire& event) override {
    std::thread([promise = event.promise(sum), &energies = *event.get(src)] {
      promise.fulfil(std::accumulate(energies.begin(), energies.end(), 0.0));
    }).detach();
  }

  void produce(bf::Event& event) override {
    const auto [energy, dice] = event.make(out, 1);
    energy[0] = sum.take();
    dice[0] = event.rng()() % 6 + 1;
  }

  bf::GetToken<Energies> src;
  bf::PutToken<bf::Table<double, uint8_t>> out;
  bf::Pending<double> sum;
};

// Counts the hits from the length of their copy on the device.
struct Count : bf::Analyzer {
  static constexpr bool serial = true;
  explicit Count(bf::Setup& setup)
      : src(setup.consumes("source", "adc")), hits(setup.counter("hits")), label(setup.shared([&] { return setup.label(); })) {}
  void analyze(const bf::Event& event) override { hits.add(event.get(src).rows().size()); }
  void end_run(uint32_t run, bf::Hook&) override { bf::LogWarning() << label << " has seen run " << run; }

  bf::GetToken<bf::DeviceTable<int>> src;
  bf::Counter hits;
  const std::string& label;
};

BEAMFENCE_PLUGIN(registry) {
  registry.add<Lines>("Lines").add<Gains>("Gains");
  registry.add<Calibrate>("Calibrate", "Turns counts into energies.");
  registry.add<NotEmpty>("NotEmpty").add<Sum>("Sum").add<Count>("Count");
}
