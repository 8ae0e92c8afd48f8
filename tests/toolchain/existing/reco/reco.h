#pragma once

#include <cuda_runtime_api.h>

// Adds `pedestal` to each of the `count` values.
void calibrate(float* values, unsigned count, float pedestal, cudaStream_t stream);

// Fits a line to each track's `Hits` values, which lie at the layers' radii.
template <int Hits>
void fit_lines(const float* values, float* radii, float* intercepts, float* slopes, unsigned tracks, cudaStream_t stream);
