//! Sources and outputs for files: CSV, HepMC and Parquet.

mod at;
mod charge;
#[cfg(feature = "parquet")]
mod columnar;
mod compressed;
mod contents;
mod csv;
mod hepmc;
mod input;
#[cfg(feature = "parquet")]
mod parquet;
mod particles;
mod parts;
pub(crate) mod weights;

use std::path::PathBuf;

use beamfence::{Error, Registry, Result, Setup};

use self::contents::Contents;
pub(crate) use self::csv::{Column, CsvTable};
pub use self::particles::{DeviceParticles, Particles};
pub use self::weights::{DeviceWeights, Weights};

pub(crate) fn register(registry: &mut Registry) {
    registry.source::<csv::CsvSource>("Csv");
    registry.parallel_output::<Contents<csv::CsvOutput, csv::CsvTally>>("Csv");
    registry.part_format::<csv::CsvOutput>("Csv");
    registry.source::<hepmc::HepMc>("HepMC");
    #[cfg(feature = "parquet")]
    {
        registry.source::<parquet::ParquetSource>("Parquet");
        registry.parallel_output::<Contents<parquet::ParquetOutput, parquet::ParquetTallies>>(
            "Parquet",
        );
        registry.part_format::<parquet::ParquetOutput>("Parquet");
    }
}

/// A source's `files`, resolved. A missing one is refused now, not hours into the job.
fn input_files(files: &[PathBuf], setup: &mut Setup) -> Result<Files> {
    if files.is_empty() {
        return Err(Error::parameter("files", "is empty; name at least one file"));
    }
    let paths: Vec<PathBuf> = files.iter().map(|file| setup.path(file)).collect();
    let checked = setup.shared(|| {
        for path in &paths {
            let problem = match path.metadata() {
                Ok(found) if found.is_dir() => "is a folder".to_owned(),
                Ok(_) => continue,
                Err(error) => format!("cannot be opened: {error}"),
            };
            let problem = format_args!("has {}, which {problem}", path.display());
            return Err(Error::parameter("files", problem));
        }
        Ok(())
    });
    checked.map(|_| paths.into_iter())
}

/// The files that a source has yet to open.
type Files = std::vec::IntoIter<PathBuf>;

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
