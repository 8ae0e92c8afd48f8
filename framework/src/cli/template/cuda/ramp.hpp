// A CPU producer.
#pragma once

#include <beamfence.hpp>
#include <numeric>

class Ramp : public beamfence::Producer {
 public:
  struct Params {
    unsigned length = 10;

    void describe(beamfence::Parameters& keys) { keys.optional("length", length, "How many numbers there are."); }
  };

  Ramp(const Params& params, beamfence::Setup& setup) : length_(params.length), out_(setup.produces("value")) {}

  void produce(beamfence::Event& event) override {
    auto [value] = event.make(out_, length_);
    std::iota(value.begin(), value.end(), event.id().event);
  }

 private:
  unsigned length_;
  beamfence::PutToken<beamfence::Table<float>> out_;
};
