//! Sources and outputs for files: CSV, HepMC, Parquet and ROOT.

#[cfg(feature = "parquet")]
pub(crate) mod arrays;
mod at;
mod charge;
#[cfg(any(feature = "parquet", feature = "root"))]
mod column_output;
#[cfg(any(feature = "parquet", feature = "root"))]
mod columnar;
pub(crate) mod compressed;
mod contents;
pub(crate) mod correction_file;
mod csv;
mod distinct;
mod hepmc;
mod input;
#[cfg(feature = "root")]
mod nano_sums;
#[cfg(feature = "parquet")]
mod parquet;
mod particles;
mod parts;
#[cfg(feature = "root")]
mod root;
#[cfg(feature = "root")]
mod root_output;
pub(crate) mod weights;

use beamfence::Registry;

use self::contents::Contents;
pub(crate) use self::csv::{Column, CsvTable};
pub use self::particles::{DeviceParticles, Particles};
pub use self::weights::{DeviceWeights, Weights};

pub(crate) fn register(registry: &mut Registry) {
    registry.inspector::<correction_file::CorrectionFile>("correctionlib");
    registry.source::<csv::CsvSource>("Csv").inspector::<csv::CsvSource>("Csv");
    registry.parallel_output::<Contents<csv::CsvOutput, csv::CsvTally>>("Csv");
    registry.part_format::<csv::CsvOutput>("Csv");
    registry.source::<hepmc::HepMc>("HepMC").inspector::<hepmc::HepMc>("HepMC");
    #[cfg(feature = "parquet")]
    {
        registry
            .bulk_source::<parquet::ParquetSource>("Parquet")
            .inspector::<parquet::ParquetSource>("Parquet");
        registry.parallel_output::<Contents<parquet::ParquetOutput, parquet::ParquetTallies>>(
            "Parquet",
        );
        registry.part_format::<parquet::ParquetOutput>("Parquet");
    }
    #[cfg(feature = "root")]
    {
        registry.bulk_source::<root::RootSource>("Root").inspector::<root::RootSource>("Root");
        registry.parallel_output::<root_output::RootOutput>("Root");
        registry.part_format::<root_output::RootOutput>("Root");
    }
}

/// Property tests draw the same cases in every run.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
