//! From clusters to points in space, sorted for the search for doublets.

pub mod twins;

use beamfence::prelude::*;

use self::twins::{BINS, Hit, Ticket};
use super::clusters::twins::Cluster;
use super::detector::Frame;
use super::list::{List, Row};
use super::math::turn;
use super::scan::Scan;

beamfence::table! {
    /// Hits, by layer from the outside in, then sector of azimuth, then cluster.
    pub struct Hits / HitColumns { r: f32, phi: f32, z: f32, cluster: u32 }
}

/// The index holds the first hit of each bin, and then the number of hits.
pub type DeviceHits = List<Hit, Buffer<u32>>;

impl Row for Hit {
    type Table = Hits;

    fn append_to(self, table: &mut Hits) {
        table.r.push(self.r);
        table.phi.push(turn(0, self.azimuth));
        table.z.push(self.z);
        table.cluster.push(self.cluster);
    }
}

/// A grid for kernels that take a hit at a time.
pub fn hit_grid() -> Grid {
    Grid::new(64, 128)
}

/// Turns pixel clusters into hits: points in space.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Params {
    /// A RawToCluster.
    src: Tag,
    /// A PixelGeometry.
    geometry: Tag,
}

impl Default for Params {
    fn default() -> Self {
        Self { src: "clusters".into(), geometry: "geometry".into() }
    }
}

type Locate = Kernel<(In<Cluster>, u32, In<Frame>, Out<Hit>, Out<Ticket>, Out<u32>)>;
type Bin = Kernel<(In<Ticket>, u32, In<u32>, Out<u32>)>;
type Order = Kernel<(In<Hit>, In<Ticket>, u32, In<u32>, In<u32>, Out<Hit>)>;

pub struct PixelHits {
    src: Token<List<Cluster>>,
    geometry: Token<Buffer<Frame>>,
    out: PutToken<DeviceHits>,
    locate: Locate,
    scan: Scan,
    bin: Bin,
    order: Order,
}

impl Module for PixelHits {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let source = || cuda!("hits.cu", "../common.cuh");
        // SAFETY: a cluster's module has a frame, and a frame's layer has bins. Tickets and ranks are
        // unique within a bin, so each thread writes a slot of its own, below the number of clusters.
        let (locate, bin, order) = unsafe {
            (
                setup.kernel(source(), "locate_hits", twins::locate_hits),
                setup.kernel(source(), "bin_hits", twins::bin_hits),
                setup.kernel(source(), "order_hits", twins::order_hits),
            )
        };
        let (src, geometry) = (setup.consumes(&params.src), setup.consumes(&params.geometry));
        Ok(Self {
            src,
            geometry,
            out: setup.produces(),
            locate,
            scan: Scan::new(setup),
            bin,
            order,
        })
    }
}

impl Producer for PixelHits {
    fn produce(&mut self, event: &mut Event) -> Result {
        let (clusters, frames) = (&event.get(&self.src)?.items, event.get(&self.geometry)?);
        let (queue, len, n) = (event.queue(), clusters.len(), clusters.len() as u32);
        let (mut hits, mut tickets, mut bins) =
            (queue.alloc(len)?, queue.alloc(len)?, queue.zeros(BINS + 1)?);
        queue.launch(
            &self.locate,
            hit_grid(),
            (clusters, n, frames, &mut hits, &mut tickets, &mut bins),
        )?;
        self.scan.run(queue, &mut bins, BINS)?;
        let (mut members, mut items) = (queue.alloc(len)?, queue.alloc(len)?);
        queue.launch(&self.bin, hit_grid(), (&tickets, n, &bins, &mut members))?;
        queue.launch(&self.order, hit_grid(), (&hits, &tickets, n, &bins, &members, &mut items))?;
        event.put(&self.out, List { items, rows: Rows::exactly(len), index: bins })
    }
}
