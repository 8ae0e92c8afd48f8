use std::sync::Arc;

use beamfence::Rng;
use beamfence::prelude::*;

use super::Hits;

const HALF_WIDTH: f64 = 250.0;
const SHOWER_WIDTH: f64 = 2.5;

/// Seeded showers and noise, without end. Events range from half to 1.5 times the mean size.
#[derive(Clone, Copy, Deserialize, serde::Serialize, JsonSchema)]
#[serde(default)]
pub(super) struct Params {
    /// The mean number of showers in an event.
    showers: u16,
    /// The hits of one shower, over all layers. Weights fall from 3 at most in its core to 0.2.
    shower_hits: u16,
    /// The mean number of noise hits in an event. Their weights are below 0.4.
    noise: u32,
    /// The layers, each 500 units square.
    layers: u16,
}

impl Default for Params {
    fn default() -> Self {
        Self { showers: 60, shower_hits: 100, noise: 4000, layers: 4 }
    }
}

pub(super) struct ToyHits {
    params: Params,
    out: PutToken<Hits>,
}

impl Module for ToyHits {
    type Params = Params;

    fn new(&params: &Params, setup: &mut Setup) -> Result<Self> {
        if params.layers == 0 {
            return Err(Error::parameter("layers", "must be 1 or more"));
        }
        let mean =
            u64::from(params.showers) * u64::from(params.shower_hits) + u64::from(params.noise);
        if mean > 100_000_000 {
            let problem = format_args!(
                "plus `showers` times `shower_hits` is {mean} hits an event; the limit is 100,000,000"
            );
            return Err(Error::parameter("noise", problem));
        }
        Ok(Self { params, out: setup.produces() })
    }
}

impl ToyHits {
    /// Uses only exactly rounded arithmetic, so that every platform makes the same hits.
    fn generate(&self, mut rng: Rng) -> Result<Hits> {
        let Params { showers, shower_hits, noise, layers } = self.params;
        let size = 0.5 + rng.uniform();
        let scaled = |mean: u32| (f64::from(mean) * size).round() as u32;
        let anywhere = |rng: &mut Rng| (2.0 * rng.uniform() - 1.0) * HALF_WIDTH;
        // A bell of width 1.
        let bell = |rng: &mut Rng| 2.0 * (rng.uniform() + rng.uniform() + rng.uniform()) - 3.0;

        let count = (scaled(showers.into()) * u32::from(shower_hits) + scaled(noise)) as usize;
        // Room for more is asked for in a way that can fail.
        let mut hits = Hits::with_room(if count <= 1 << 20 { count } else { 0 });
        let room =
            [&mut hits.x, &mut hits.y, &mut hits.weight].map(|it| it.try_reserve_exact(count));
        ensure!(
            room.iter().all(|it| it.is_ok()) && hits.layer.try_reserve_exact(count).is_ok(),
            "there is no memory for {count} hits; lower `noise`, `showers` or `shower_hits`"
        );
        let mut add = |x, y, weight, rng: &mut Rng| {
            hits.x.push(x);
            hits.y.push(y);
            hits.weight.push(weight);
            hits.layer.push(rng.below(layers.into()) as i32);
        };
        for _ in 0..scaled(showers.into()) {
            let (x, y, peak) = (anywhere(&mut rng), anywhere(&mut rng), 1.0 + 1.8 * rng.uniform());
            for _ in 0..shower_hits {
                let (u, v) = (bell(&mut rng), bell(&mut rng));
                let weight = 0.2 + peak / (1.0 + u * u + v * v);
                add(x + u * SHOWER_WIDTH, y + v * SHOWER_WIDTH, weight, &mut rng);
            }
        }
        for _ in 0..scaled(noise) {
            add(anywhere(&mut rng), anywhere(&mut rng), 0.4 * rng.uniform(), &mut rng);
        }
        Ok(hits)
    }
}

impl Source for ToyHits {
    /// The hits, if they were made ahead for a replay.
    type Item = Option<Arc<Hits>>;
    const ENDLESS: bool = true;

    fn read(&mut self) -> Result<Option<Record<Self::Item>>> {
        Ok(Some(Record::new(None)))
    }

    fn preload(&mut self, item: &mut Self::Item, _: EventId, rng: Rng) -> Result {
        *item = Some(Arc::new(self.generate(rng)?));
        Ok(())
    }

    fn produce(&mut self, item: &Self::Item, event: &mut Event) -> Result {
        match item {
            Some(hits) => event.put_shared(&self.out, hits.clone()),
            None => event.put(&self.out, self.generate(event.rng())?),
        }
    }
}
