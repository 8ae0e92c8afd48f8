// The kernels of `Calorimeter`. Their twins, in calorimeter.rs, do the same arithmetic.
#include "portable.cuh"

struct Geometry {
    double max_eta;
    unsigned eta_cells, phi_cells;
};

constexpr double STEPS_PER_GEV = 16777216.0;
constexpr double MAX_PT = 1e6;

// Integer atomics make a cell's sum independent of the order of the threads.
__global__ void deposit(const double* px, const double* py, const double* pz, const int* pdg,
                        const unsigned* count, unsigned capacity, Geometry geometry,
                        unsigned long long* cells) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= (count ? min(*count, capacity) : capacity)) return;
    const long long kind = pdg[i] < 0 ? -(long long)pdg[i] : pdg[i];
    if (kind == 12 || kind == 13 || kind == 14 || kind == 16) return;
    const unsigned layer = kind == 11 || kind == 22 || kind == 111 ? 0 : 1;

    const double pt = sqrt(px[i] * px[i] + py[i] * py[i]);
    if (!(pt > 0.0 && pt < MAX_PT)) return;
    const double eta = portable::asinh(pz[i] / pt);
    if (!(fabs(eta) < geometry.max_eta)) return;
    const double phi = portable::azimuth(px[i], py[i], pt);
    const unsigned rows = geometry.eta_cells, columns = geometry.phi_cells;
    const unsigned row = unsigned((eta / geometry.max_eta + 1.0) * 0.5 * rows);
    const unsigned column = unsigned((phi / portable::PI + 1.0) * 0.5 * columns);

    const unsigned long long share = (unsigned long long)(pt * (STEPS_PER_GEV / 64.0));
    for (unsigned n = 0; n < 9; ++n) {
        const unsigned r = row + n / 3 - 1, c = (column + columns + n % 3 - 1) % columns;
        const unsigned shares = (n / 3 == 1 ? 6 : 1) * (n % 3 == 1 ? 6 : 1);
        if (r < rows) atomicAdd(&cells[(layer * rows + r) * columns + c], share * shares);
    }
}

__global__ void digitize(const unsigned long long* cells, Geometry geometry, double noise,
                         unsigned long long seed, double* x, double* y, double* weight, int* layer) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned rows = geometry.eta_cells, columns = geometry.phi_cells;
    if (i >= 2 * rows * columns) return;
    x[i] = (double(2 * (i / columns % rows) + 1) / rows - 1.0) * geometry.max_eta;
    y[i] = (double(2 * (i % columns) + 1) / columns - 1.0) * portable::PI;
    weight[i] = double(cells[i]) / STEPS_PER_GEV + noise * portable::normal(seed, i);
    layer[i] = i / (rows * columns);
}
