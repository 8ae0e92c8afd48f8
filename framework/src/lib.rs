//! beamfence
