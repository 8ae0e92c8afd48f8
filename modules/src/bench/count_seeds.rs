use beamfence::prelude::*;

use crate::calo::ClusterLabels;

pub(super) struct CountSeeds {
    src: Token<ClusterLabels>,
    expect: usize,
}

/// Reads the result of `Clue` on the host and checks it: the end of the `clue` workload.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Params {
    /// The label of the `Clue` module.
    src: Tag,
    /// The number of clusters that every event must have.
    expect: usize,
}

impl Module for CountSeeds {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        Ok(Self { src: setup.consumes(&params.src), expect: params.expect })
    }
}

impl Analyzer for CountSeeds {
    fn analyze(&mut self, event: &Event) -> Result {
        let ClusterLabels { cluster, is_seed } = event.get(&self.src)?;
        let seeds = is_seed.iter().map(|&seed| u32::from(seed)).sum::<u32>() as usize;
        let numbered = (cluster.iter().copied().fold(-1, i32::max) + 1) as usize;
        ensure!(
            seeds == self.expect && numbered == seeds,
            "there are {seeds} seeds and {numbered} cluster numbers, not {}",
            self.expect
        );
        Ok(())
    }
}
