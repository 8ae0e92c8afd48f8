//! The sources, modules and outputs that come with beamfence.
