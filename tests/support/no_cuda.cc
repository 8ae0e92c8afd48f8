// Lets a plug-in with no CUDA calls have device tables, which are host memory on `cpu` and `sim`.
extern "C" void beamfence_cuda_cpp_must_be_linked() {}
