//! Files in and files out, through the binary: CSV, HepMC, Parquet, histograms and shards.

mod absurd;
mod adding;
mod ahead;
mod analysis;
#[path = "../support/capped.rs"]
mod capped;
mod commits;
mod compression;
mod corrections;
mod csv_files;
mod datasets;
mod event_numbers;
mod hepmc;
mod histograms;
mod inspect;
mod jets;
mod limits;
mod numbers;
mod parquet;
mod resume;
mod root;
mod scratch;
mod selections;
mod shards;
mod skims;
mod slurm;
#[path = "../support/mod.rs"]
mod support;
mod threads;
mod trigger;
mod whole_files;
