#include "beamfence.hpp"

namespace bf = beamfence;

struct Cut {
  std::string column;
  double above = 0;
  void describe(bf::Parameters& p) {
    p.required("column", column, "What to cut on.");
    p.optional("above", above, "Its least value.");
  }
};

struct Echo : bf::Analyzer {
  struct Params {
    uint8_t layers;
    bool loud = false;
    int64_t shift = -3;
    uint64_t most = 10;
    float gain = 0.1f;
    double width = 2.5;
    std::string name = "a \"b\"";
    std::filesystem::path file = "gains.txt";
    std::vector<std::string> words = {"one", "two"};
    std::vector<std::vector<int>> grid;
    std::vector<bool> mask;
    std::optional<int> limit;
    std::vector<Cut> cuts;
    std::optional<Cut> veto;

    void describe(bf::Parameters& p) {
      p.required("layers", layers, "How many layers.");
      p.optional("loud", loud, "");
      p.optional("shift", shift, "").range(-5, 5);
      p.optional("most", most, "");
      p.optional("gain", gain, "The factor.").range(0.1f, 10);
      p.optional("width", width, "");
      p.optional("name", name, "");
      p.optional("file", file, "");
      p.optional("words", words, "");
      p.optional("grid", grid, "").range(0, 9);
      p.optional("mask", mask, "");
      p.optional("limit", limit, "");
      p.optional("cuts", cuts, "");
      p.optional("veto", veto, "");
    }
  };

  Echo(const Params& params, bf::Setup& setup) {
    if (params.width == 0) throw bf::ParameterError("width", "must not be zero");
    bf::LogWarning line;
    line << setup.label() << " " << setup.backend() << " " << setup.seed() << " | " << +params.layers << " " << params.loud << " "
         << params.shift << " " << params.most << " " << params.gain << " " << params.width << " " << params.name << " "
         << params.file.string() << " " << params.limit.value_or(-1) << " |";
    for (const std::string& word : params.words) line << " " << word;
    for (const auto& row : params.grid) line << " " << row.size() << ":" << row.back();
    for (const bool bit : params.mask) line << " " << bit;
    for (const Cut& cut : params.cuts) line << " " << cut.column << ">" << cut.above;
    if (params.veto) line << " !" << params.veto->column;
    line << " .";
  }

  void analyze(const bf::Event&) override {}
};

struct Dice : bf::Producer {
  explicit Dice(bf::Setup& setup) : out(setup.produces("bits", "uniform", "split")) {}
  void produce(bf::Event& event) override {
    bf::Rng rng = event.rng();
    const uint64_t bits = rng();
    event.put(out, std::array{bits}, std::array{rng.uniform()}, std::array{rng.split(5)()});
  }
  bf::PutToken<bf::Table<uint64_t, double, uint64_t>> out;
};

BEAMFENCE_PLUGIN(registry) {
  registry.add<Echo>("Echo", "Logs its parameters. It does nothing else.").add<Dice>("Dice");
}
