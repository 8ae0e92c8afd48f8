//! Stands in for the standard headers that kernels include most, which NVRTC lacks.

/// Declares what nvcc gives every source without an `#include`: the contents of `<cmath>`, `<limits>`
/// and `<climits>`, and `std::min` with its kin.
pub(in crate::backend) const MATH: &str = "#include <beamfence-math.cuh>\n#include <beamfence-limits.cuh>\n\
    #include <beamfence-algorithm.cuh>\n";

const INTEGERS: &str = "#include <beamfence-integers.cuh>\n";
const RANGES: &str = "#include <beamfence-ranges.cuh>\n";
const ALGORITHM: &str = "#include <beamfence-algorithm.cuh>\n";

/// These go before the folders of `-I`, where the host's would clash with what NVRTC declares
/// itself: `assert`, `printf` and C's math functions. The rest of `<cmath>` is in [`MATH`].
pub(super) const BUILT_IN: [(&str, &str); 15] = [
    ("beamfence-algorithm.cuh", include_str!("algorithm.cuh")),
    ("beamfence-integers.cuh", include_str!("integers.cuh")),
    ("beamfence-limits.cuh", include_str!("limits.cuh")),
    ("beamfence-math.cuh", include_str!("math.cuh")),
    ("beamfence-ranges.cuh", include_str!("ranges.cuh")),
    ("cstdint", INTEGERS),
    ("stdint.h", INTEGERS),
    ("cstddef", INTEGERS),
    ("stddef.h", INTEGERS),
    ("cassert", "\n"),
    ("assert.h", "\n"),
    ("cstdio", "\n"),
    ("stdio.h", "\n"),
    ("cmath", "\n"),
    ("math.h", "\n"),
];

/// These give way to the user's files of the same names.
pub(super) const STAND_INS: [(&str, &str); 10] = [
    ("algorithm", ALGORITHM),
    ("utility", ALGORITHM),
    ("cfloat", RANGES),
    ("float.h", RANGES),
    ("climits", RANGES),
    ("limits.h", RANGES),
    ("limits", "#include <beamfence-limits.cuh>\n"),
    ("numbers", include_str!("numbers.cuh")),
    ("cstdlib", "\n"),
    ("stdlib.h", "\n"),
];
