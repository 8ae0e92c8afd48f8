//! Compiles the kernel with nvcc, since NVRTC has none of the headers that it includes.

fn main() {
    beamfence_build::Kernels::new("src/window.cu")
        .kernel("filters::spread<4, float>")
        .compile("window");
}
