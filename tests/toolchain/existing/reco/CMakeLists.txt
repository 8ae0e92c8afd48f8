# Libraries that know nothing of beamfence.
add_library(geometry OBJECT geometry.cu)
add_library(fit STATIC fit.cu)
set_target_properties(geometry fit PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
target_link_libraries(fit PRIVATE geometry)
target_include_directories(fit PUBLIC .)
target_include_directories(fit SYSTEM PRIVATE "${EIGEN}")
target_compile_options(fit PRIVATE --expt-relaxed-constexpr --diag-suppress=20012)
add_library(reco::fit ALIAS fit)

add_library(calibration SHARED calibration.cu)
target_compile_options(calibration PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--default-stream=per-thread>")
