#include <beamfence.hpp>

#include "reco.h"

// Event N has N % 5 + 1 tracks. Track T has the slope N + T, and after calibration the intercept 3.
class Lines : public beamfence::Producer {
 public:
  explicit Lines(beamfence::Setup& setup) : out_(setup.produces("intercept", "slope")) {}

  void produce(beamfence::Event& event) override {
    const unsigned number = event.id().event, tracks = number % 5 + 1, count = tracks * 4;
    float* measured = event.pinned_memory<float>(count);
    for (unsigned at = 0; at < count; ++at) measured[at] = (number + at / 4) * (2 * (at % 4) + 1);

    float* values = event.device_memory<float>(count);
    auto [intercepts, slopes] = event.make(out_, tracks);
    cudaMemcpyAsync(values, measured, count * sizeof(float), cudaMemcpyHostToDevice, event.stream());
    calibrate(values, count, 3, event.stream());
    fit_lines<4>(values, event.device_memory<float>(4), intercepts, slopes, tracks, event.stream());
  }

 private:
  beamfence::PutToken<beamfence::DeviceTable<float, float>> out_;
};

BEAMFENCE_PLUGIN(registry) { registry.add<Lines>("Lines", "Fits lines to made-up hits."); }
