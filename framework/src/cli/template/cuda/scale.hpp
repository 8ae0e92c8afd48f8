// A GPU producer. beamfence copies its input to the GPU, and its product back if that is wanted.
#pragma once

#include <beamfence.hpp>

class Scale : public beamfence::Producer {
 public:
  struct Params {
    beamfence::InputTag src;
    float gain = 1;

    void describe(beamfence::Parameters& keys) {
      keys.required("src", src, "A table with the column `value`.");
      keys.optional("gain", gain, "What to multiply by.");
    }
  };

  Scale(const Params& params, beamfence::Setup& setup)
      : gain_(params.gain), in_(setup.consumes(params.src, "value")), out_(setup.produces("value")) {}

  void produce(beamfence::Event& event) override;

 private:
  float gain_;
  beamfence::GetToken<beamfence::DeviceTable<float>> in_;
  beamfence::PutToken<beamfence::DeviceTable<float>> out_;
};
