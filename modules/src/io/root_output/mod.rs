//! The `Root` output: a ROOT file with an RNTuple each of events, runs and luminosity blocks.

mod entries;
mod merge;
mod output;
mod quotients;
mod texts;

use beamfence::table::Column;
use beamfence::tally::Per;
use beamfence::{Chunks, Result};
use beamfence_root::write::{FileWriter, Layout};

use self::entries::{Clusters, entry};
pub(super) use self::output::RootOutput;
pub(super) use self::texts::{Texts, written_as};
use super::column_output::{Batches, Ledgers, Metadata, add_exact_sums, for_each_period};

/// The RNTuples have the names of NanoAOD's trees.
const EVENTS: &str = "Events";
const PERIODS: [(Per, &str); 2] = [(Per::Run, "Runs"), (Per::Lumi, "LuminosityBlocks")];

/// Half of what a record can hold.
const MOST_EXACT_BYTES: usize = 512 << 20;

/// The fields of the RNTuples that a file has.
#[derive(Clone, Default)]
struct Layouts {
    events: Option<Layout>,
    /// For each of [`PERIODS`].
    periods: [Option<Layout>; 2],
}

/// Writes what follows the events.
fn finish(
    mut file: FileWriter,
    layouts: &Layouts,
    ledgers: &Ledgers,
    mut metadata: Metadata,
) -> Result {
    for ((per, name), layout) in PERIODS.into_iter().zip(&layouts.periods) {
        let Some(layout) = layout else { continue };
        let chunks = Chunks::on_this_thread(file.ntuple(name, layout)?);
        let mut batches = Batches::new(Clusters(layout.clone()), chunks);
        for_each_period(ledgers, per, |sums| {
            let quotients = quotients::values(layout, sums)?;
            let values = sums.iter().copied().chain(quotients.iter().map(|it| Column::F64(it)));
            batches.add_row(entry(layout, &Vec::from_iter(values)))
        })?;
        file = batches.finish()?.finish()?;
    }
    if !ledgers.is_empty() {
        add_exact_sums(&mut metadata, ledgers, MOST_EXACT_BYTES)?;
    }
    texts::write(&mut file, &metadata)?;
    Ok(file.finish()?)
}
