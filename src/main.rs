//! The `beamfence` binary.

fn main() {}
