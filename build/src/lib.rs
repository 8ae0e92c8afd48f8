//! Compiles CUDA kernels for beamfence, and wraps them for replay.
