// On `cpu` and `sim` device memory is the host's. So a module that has waited for the device can do in
// `produce` what a kernel would.
#include <numeric>

#include "beamfence.hpp"

namespace bf = beamfence;

struct Source {
  bf::InputTag src = "source";
  void describe(bf::Parameters& p) { p.optional("src", src, ""); }
};

unsigned size_of(bf::Rows rows) { return rows.count ? *rows.count : rows.size(); }

// Puts each good track's `pt`, and the sum of its hits.
struct OnHost : bf::Producer {
  using Params = Source;
  OnHost(const Params& params, bf::Setup& setup)
      : src(setup.consumes(params.src, "is_good", "pt", "hits")), out(setup.produces("pt", "sum")) {}

  void produce(bf::Event& event) override {
    const auto tracks = event.get(src);
    const auto [is_good, pt, hits] = tracks;
    const auto [good_pt, sum] = event.make(out, std::count(is_good.begin(), is_good.end(), true));
    for (size_t row = 0, kept = 0; row < tracks.size(); ++row) {
      if (!is_good[row]) continue;
      good_pt[kept] = pt[row];
      for (const int16_t hit : hits[row]) sum[kept] += hit;
      ++kept;
    }
  }

  bf::GetToken<bf::Table<bool, double, bf::Jagged<int16_t>>> src;
  bf::PutToken<bf::Table<double, long long>> out;
};

// The same on the device, where the count stays.
struct OnDevice : bf::ExternalWork {
  using Params = Source;
  OnDevice(const Params& params, bf::Setup& setup)
      : src(setup.consumes(params.src, "is_good", "pt", "hits")), out(setup.produces("pt", "sum")) {}

  void acquire(bf::Acquire& event) override {
    tracks = event.get(src);
    good = event.make_counted(out, tracks->rows().capacity);
  }

  void produce(bf::Event&) override {
    const auto [is_good, pt, hits] = *tracks;
    const auto [good_pt, sum] = *good;
    for (unsigned row = 0; row < size_of(tracks->rows()); ++row) {
      if (!is_good[row]) continue;
      const unsigned kept = (*good->count())++;
      good_pt[kept] = pt[row];
      sum[kept] = std::accumulate(hits[row].begin(), hits[row].end(), 0LL);
    }
  }

  bf::GetToken<bf::DeviceTable<bool, double, bf::Jagged<int64_t>>> src;
  bf::PutToken<bf::DeviceTable<double, long long>> out;
  std::optional<bf::DeviceTableView<const bool*, const double*, bf::Jagged<int64_t>>> tracks;
  std::optional<bf::CountedTableView<double*, long long*>> good;
};

// Multiplies `pt` by a condition, in as many rows as its input has.
struct Scale : bf::ExternalWork {
  using Params = Source;
  Scale(const Params& params, bf::Setup& setup)
      : src(setup.consumes(params.src, "pt")), factor(setup.consumes("factor", "value")), out(setup.produces("pt")),
        counted(setup.counter("counted")) {}

  void acquire(bf::Acquire& event) override {
    const auto tracks = event.get(src);
    rows = tracks.rows();
    counted.add(rows.count != nullptr);
    from = std::get<0>(tracks);
    by = std::get<0>(event.get(factor));
    to = std::get<0>(event.make(out, rows));
  }

  void produce(bf::Event&) override { std::transform(from, from + size_of(rows), to, [&](float pt) { return pt * *by; }); }

  bf::GetToken<bf::DeviceTable<float>> src, factor;
  bf::PutToken<bf::DeviceTable<float>> out;
  bf::Counter counted;
  bf::Rows rows{};
  const float *from = nullptr, *by = nullptr;
  float* to = nullptr;
};

struct Factor : bf::Conditions {
  explicit Factor(bf::Setup& setup) : out(setup.produces("value")) {}
  bf::Interval interval(bf::LumiId) const override { return bf::Interval::always(); }
  void produce(bf::Condition& condition) const override { condition.put(out, std::vector{2.f}); }
  bf::PutToken<bf::Table<float>> out;
};

// Puts the number of rows, or -1 if the table is not there.
struct Count : bf::Producer {
  using Params = Source;
  Count(const Params& params, bf::Setup& setup) : src(setup.consumes(params.src)), out(setup.produces("n")) {}
  void produce(bf::Event& event) override { event.put(out, std::array{event.has(src) ? int(event.get(src).size()) : -1}); }
  bf::GetToken<bf::Table<>> src;
  bf::PutToken<bf::Table<int>> out;
};

struct Mistake : bf::Producer {
  struct Params {
    std::string what;
    void describe(bf::Parameters& p) { p.required("what", what, ""); }
  };

  Mistake(const Params& params, bf::Setup& setup) : what(params.what) {
    if (what == "typo") setup.consumes<bf::Table<float>>("source", "pT");
    if (what == "flat") setup.consumes<bf::Table<int>>("source", "hits");
    if (what == "narrow") setup.consumes<bf::DeviceTable<int>>("source", "pt");
    if (what == "object") setup.consumes<std::string>("source");
    if (what == "repeat") setup.produces_as<bf::Table<int, int>>("more", "a", "a");
    if (what == "lists") setup.produces_as<bf::Table<bf::Jagged<int>>>("more", "a");
    whole = setup.consumes("source", "pt");
    host = setup.produces("a", "b");
    device = setup.produces_as("device", "a");
  }

  void produce(bf::Event& event) override {
    const unsigned count = 1;
    if (what == "fraction") event.get(whole);
    if (what == "ragged") event.put(host, std::vector{1}, std::vector{1, 2});
    if (what == "count") event.make(device, bf::Rows{1, &count});
    if (what == "size") event.make_counted(device, 1).rows().size();
  }

  std::string what;
  bf::GetToken<bf::Table<int>> whole;
  bf::PutToken<bf::Table<int, int>> host;
  bf::PutToken<bf::DeviceTable<int>> device;
};

BEAMFENCE_PLUGIN(registry) {
  registry.add<OnHost>("OnHost").add<OnDevice>("OnDevice").add<Scale>("Scale").add<Factor>("Factor");
  registry.add<Count>("Count").add<Mistake>("Mistake");
}
