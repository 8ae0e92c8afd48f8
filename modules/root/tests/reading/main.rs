//! Reading real files, whole and damaged.

mod support;
mod uproot;
