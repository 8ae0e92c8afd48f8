// A second plug-in beside objects.cc. Of their types with one name, only `Addresses` is the same.
#include "beamfence.hpp"

namespace bf = beamfence;

struct Run {
  uint64_t number;
};

namespace {
struct Local {
  float value;
};

template <class T>
struct Put : bf::Producer {
  explicit Put(bf::Setup& setup) : out(setup.produces()) {}
  void produce(bf::Event& event) override { event.emplace(out); }
  bf::PutToken<T> out;
};
}  // namespace

BEAMFENCE_PLUGIN(registry) {
  registry.add<Put<Run>>("OtherRun").add<Put<Local>>("OtherLocal").add<Put<std::vector<const void*>>>("OtherAddresses");
}
