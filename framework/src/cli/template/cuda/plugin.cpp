// The names by which pipelines know the modules.
#include "ramp.hpp"
#include "scale.hpp"

BEAMFENCE_PLUGIN(registry) {
  registry.add<Ramp>("Ramp", "Puts numbers that count up from the event's number.");
  registry.add<Scale>("Scale", "Multiplies numbers on the GPU.");
}
