//! Reading real files, whole and damaged.

mod branches;
mod damage;
mod memory;
mod support;
mod uproot;
