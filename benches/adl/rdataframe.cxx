// The eight ADL queries in compiled RDataFrame: the baseline of benches/adl.py.
//
//     rdataframe FILE THREADS QUERY...
//
// The queries, from 1 to 8, run in one pass. It prints their counts and the times as JSON.
// Nothing is left to the interpreter, and an event is dropped on the fewest columns that decide it.
#include <ROOT/RDataFrame.hxx>
#include <ROOT/RVec.hxx>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <map>
#include <numbers>
#include <string>
#include <utility>
#include <vector>

using Floats = const ROOT::RVecF &;
using Ints = const ROOT::RVecI &;
using Node = ROOT::RDF::RNode;
using Histograms = std::map<std::string, ROOT::RDF::RResultPtr<TH1D>>;

struct Momentum {
  double x, y, z, e;
  Momentum operator+(const Momentum &o) const { return {x + o.x, y + o.y, z + o.z, e + o.e}; }
  double mass() const { return std::sqrt(std::max(e * e - x * x - y * y - z * z, 0.)); }
};

// The rows of nearly every event fit on the stack.
static ROOT::VecOps::RVecN<Momentum, 32> momenta(Floats pt, Floats eta, Floats phi, Floats mass) {
  ROOT::VecOps::RVecN<Momentum, 32> all;
  for (size_t i = 0; i < pt.size(); ++i) {
    double t = pt[i], angle = phi[i], m = mass[i];
    double x = t * std::cos(angle), y = t * std::sin(angle), z = t * std::sinh(double(eta[i]));
    all.push_back({x, y, z, std::sqrt(x * x + y * y + z * z + m * m)});
  }
  return all;
}

static ROOT::RDF::TH1DModel bins(double low, double high) { return {"", "", 100, low, high}; }

static Node at_least(Node events, int fewest, const char *counter) {
  return events.Filter([fewest](int rows) { return rows >= fewest; }, {counter});
}

static void q1(Node events, Histograms &out) {
  out["q1"] = events.Histo1D<float>(bins(0, 200), "MET_pt");
}

static void q2(Node events, Histograms &out) {
  out["q2"] = events.Histo1D<ROOT::RVecF>(bins(15, 60), "Jet_pt");
}

static void q3(Node events, Histograms &out) {
  auto central = [](Floats pt, Floats eta) {
    ROOT::RVecF kept;
    for (size_t i = 0; i < pt.size(); ++i)
      if (std::abs(eta[i]) < 1) kept.push_back(pt[i]);
    return kept;
  };
  out["q3"] = events.Define("central", central, {"Jet_pt", "Jet_eta"})
                  .Histo1D<ROOT::RVecF>(bins(15, 60), "central");
}

static void q4(Node events, Histograms &out) {
  auto two_hard = [](Floats pt) {
    return std::count_if(pt.begin(), pt.end(), [](float it) { return it > 40; }) >= 2;
  };
  out["q4"] = events.Filter(two_hard, {"Jet_pt"}).Histo1D<float>(bins(0, 200), "MET_pt");
}

static void q5(Node events, Histograms &out) {
  auto has_z = [](Floats pt, Floats eta, Floats phi, Floats mass, Ints charge) {
    auto p = momenta(pt, eta, phi, mass);
    for (size_t a = 0; a < p.size(); ++a)
      for (size_t b = a + 1; b < p.size(); ++b) {
        if (charge[a] == charge[b]) continue;
        if (double m = (p[a] + p[b]).mass(); m > 60 && m < 120) return true;
      }
    return false;
  };
  out["q5"] = at_least(events, 2, "nMuon")
                  .Filter(has_z, {"Muon_pt", "Muon_eta", "Muon_phi", "Muon_mass", "Muon_charge"})
                  .Histo1D<float>(bins(0, 200), "MET_pt");
}

static void q6(Node events, Histograms &out) {
  using Top = std::pair<double, float>;  // Its pt, and its jets' highest tag.
  auto best_triple = [](Floats pt, Floats eta, Floats phi, Floats mass, Floats tag) {
    auto p = momenta(pt, eta, phi, mass);
    size_t i = 0, j = 1, k = 2;
    double least = INFINITY;
    for (size_t a = 0; a < p.size(); ++a)
      for (size_t b = a + 1; b < p.size(); ++b) {
        Momentum two = p[a] + p[b];
        for (size_t c = b + 1; c < p.size(); ++c)
          if (double gap = std::abs((two + p[c]).mass() - 172.5); gap < least)
            least = gap, i = a, j = b, k = c;
      }
    Momentum top = p[i] + p[j] + p[k];
    return Top{std::sqrt(top.x * top.x + top.y * top.y), std::max({tag[i], tag[j], tag[k]})};
  };
  auto tops =
      at_least(events, 3, "nJet")
          .Define("top", best_triple, {"Jet_pt", "Jet_eta", "Jet_phi", "Jet_mass", "Jet_btag"})
          .Define("top_pt", [](const Top &top) { return top.first; }, {"top"})
          .Define("top_btag", [](const Top &top) { return top.second; }, {"top"});
  out["q6_pt"] = tops.Histo1D<double>(bins(15, 40), "top_pt");
  out["q6_btag"] = tops.Histo1D<float>(bins(0, 1), "top_btag");
}

static bool near_lepton(double jet_eta, double jet_phi, Floats pt, Floats eta, Floats phi) {
  for (size_t i = 0; i < pt.size(); ++i) {
    if (!(pt[i] > 10)) continue;
    double along = jet_eta - eta[i], around = std::abs(jet_phi - phi[i]);
    around = std::min(around, 2 * std::numbers::pi - around);
    if (along * along + around * around < 0.4 * 0.4) return true;
  }
  return false;
}

static void q7(Node events, Histograms &out) {
  auto any_hard = [](Floats pt) {
    return std::any_of(pt.begin(), pt.end(), [](float it) { return it > 30; });
  };
  auto clean_sum = [](Floats pt, Floats eta, Floats phi, Floats mu_pt, Floats mu_eta, Floats mu_phi,
                      Floats el_pt, Floats el_eta, Floats el_phi) {
    double sum = 0;
    for (size_t i = 0; i < pt.size(); ++i)
      if (pt[i] > 30 && !near_lepton(eta[i], phi[i], mu_pt, mu_eta, mu_phi) &&
          !near_lepton(eta[i], phi[i], el_pt, el_eta, el_phi))
        sum += pt[i];
    return sum;
  };
  out["q7"] = events.Filter(any_hard, {"Jet_pt"})
                  .Define("ht", clean_sum,
                          {"Jet_pt", "Jet_eta", "Jet_phi", "Muon_pt", "Muon_eta", "Muon_phi",
                           "Electron_pt", "Electron_eta", "Electron_phi"})
                  .Filter([](double sum) { return sum > 0; }, {"ht"})
                  .Histo1D<double>(bins(15, 200), "ht");
}

// The pair of one flavour and opposite charges that is nearest to the Z. Muons are numbered first.
struct ZPair {
  double gap = INFINITY;
  size_t first = 0, second = 0;

  void consider(size_t offset, Floats pt, Floats eta, Floats phi, Floats mass, Ints charge) {
    if (pt.size() < 2) return;
    auto p = momenta(pt, eta, phi, mass);
    for (size_t a = 0; a < p.size(); ++a)
      for (size_t b = a + 1; b < p.size(); ++b) {
        if (charge[a] == charge[b]) continue;
        if (double it = std::abs((p[a] + p[b]).mass() - 91.2); it < gap)
          *this = {it, offset + a, offset + b};
      }
  }
};

static void q8(Node events, Histograms &out) {
  auto best_pair = [](Floats mu_pt, Floats mu_eta, Floats mu_phi, Floats mu_mass, Ints mu_charge,
                      Floats el_pt, Floats el_eta, Floats el_phi, Floats el_mass, Ints el_charge) {
    ZPair z;
    z.consider(0, mu_pt, mu_eta, mu_phi, mu_mass, mu_charge);
    z.consider(mu_pt.size(), el_pt, el_eta, el_phi, el_mass, el_charge);
    return z;
  };
  auto transverse_mass = [](const ZPair &z, Floats mu_pt, Floats mu_phi, Floats el_pt,
                            Floats el_phi, float met, float met_phi) {
    double pt = -1, phi = 0;
    auto consider = [&](size_t slot, float its_pt, float its_phi) {
      if (slot != z.first && slot != z.second && its_pt > pt) pt = its_pt, phi = its_phi;
    };
    for (size_t i = 0; i < mu_pt.size(); ++i) consider(i, mu_pt[i], mu_phi[i]);
    for (size_t i = 0; i < el_pt.size(); ++i) consider(mu_pt.size() + i, el_pt[i], el_phi[i]);
    return std::sqrt(2 * pt * met * (1 - std::cos(phi - met_phi)));
  };
  out["q8"] =
      events.Filter([](int mu, int el) { return mu + el >= 3; }, {"nMuon", "nElectron"})
          .Define("z", best_pair,
                  {"Muon_pt", "Muon_eta", "Muon_phi", "Muon_mass", "Muon_charge", "Electron_pt",
                   "Electron_eta", "Electron_phi", "Electron_mass", "Electron_charge"})
          .Filter([](const ZPair &z) { return z.gap < INFINITY; }, {"z"})
          .Define("mt", transverse_mass,
                  {"z", "Muon_pt", "Muon_phi", "Electron_pt", "Electron_phi", "MET_pt", "MET_phi"})
          .Histo1D<double>(bins(0, 200), "mt");
}

static Histograms run(Node events, const std::vector<int> &queries) {
  const std::vector book{q1, q2, q3, q4, q5, q6, q7, q8};
  Histograms histograms;
  for (int query : queries) book.at(query - 1)(events, histograms);
  histograms.begin()->second.GetValue();
  return histograms;
}

int main(int count, char **arguments) {
  if (count < 4) {
    std::fputs("usage: rdataframe FILE THREADS QUERY...\n", stderr);
    return 2;
  }
  const char *file = arguments[1];
  int threads = std::stoi(arguments[2]);
  std::vector<int> queries;
  for (int i = 3; i < count; ++i) queries.push_back(std::stoi(arguments[i]));

  // ROOT starts threads and loads dictionaries at their first use, some only once several threads
  // share a whole tree. So a first pass is not timed.
  if (threads > 1) ROOT::EnableImplicitMT(threads);
  run(ROOT::RDataFrame("Events", file), queries);

  auto start = std::chrono::steady_clock::now();
  auto cpu_start = std::clock();
  ROOT::RDataFrame events("Events", file);
  Histograms histograms = run(events, queries);
  std::chrono::duration<double> wall = std::chrono::steady_clock::now() - start;
  double cpu = double(std::clock() - cpu_start) / CLOCKS_PER_SEC;

  std::printf(R"({"seconds": %f, "cpu_seconds": %f, "counts": {)", wall.count(), cpu);
  const char *comma = "";
  for (auto &[name, histogram] : histograms) {
    std::printf(R"(%s"%s": [)", std::exchange(comma, ", "), name.c_str());
    for (int bin = 0; bin < histogram->GetNcells(); ++bin)
      std::printf("%s%.0f", bin ? ", " : "", histogram->GetBinContent(bin));
    std::printf("]");
  }
  std::puts("}}");
}
