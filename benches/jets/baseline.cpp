// Reads an Asciiv3 file with HepMC3 and clusters it with FastJet, on one thread.
//
//     baseline EVENTS.hepmc3 PASSES
//
// Prints the CPU seconds of one reading and of one pass of clustering, and what was found, as JSON.

#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <vector>

#include <HepMC3/GenEvent.h>
#include <HepMC3/GenParticle.h>
#include <HepMC3/ReaderAscii.h>
#include <fastjet/ClusterSequence.hh>

static double cpu_seconds() { return double(std::clock()) / CLOCKS_PER_SEC; }

// Hands each event to `take`.
template <class Take> static void read(const char* path, Take take) {
    HepMC3::ReaderAscii reader(path);
    HepMC3::GenEvent event;
    while (reader.read_event(event) && !reader.failed()) {
        take(event);
    }
}

int main(int argc, char** argv) {
    if (argc != 3) {
        std::fprintf(stderr, "usage: baseline EVENTS.hepmc3 PASSES\n");
        return 2;
    }
    const int passes = std::atoi(argv[2]);

    double start = cpu_seconds();
    read(argv[1], [](HepMC3::GenEvent&) {});
    const double reading = cpu_seconds() - start;

    std::vector<std::vector<fastjet::PseudoJet>> events;
    read(argv[1], [&](HepMC3::GenEvent& event) {
        event.set_units(HepMC3::Units::GEV, HepMC3::Units::MM);
        events.emplace_back();
        for (const auto& particle : event.particles()) {
            const auto& p = particle->momentum();
            if (particle->status() == 1) events.back().emplace_back(p.px(), p.py(), p.pz(), p.e());
        }
    });

    fastjet::ClusterSequence::set_fastjet_banner_stream(nullptr);
    const fastjet::JetDefinition definition(fastjet::antikt_algorithm, 0.4);
    long jets = 0;
    double pt = 0;
    start = cpu_seconds();
    for (int pass = 0; pass < passes; ++pass) {
        jets = 0, pt = 0;
        for (const auto& particles : events) {
            const fastjet::ClusterSequence sequence(particles, definition);
            for (const auto& jet : sorted_by_pt(sequence.inclusive_jets(20))) ++jets, pt += jet.pt();
        }
    }
    const double clustering = (cpu_seconds() - start) / passes;

    std::printf(R"({"events": %zu, "jets": %ld, "pt": %.17g, "reading": %g, "clustering": %g})" "\n",
                events.size(), jets, pt, reading, clustering);
}
