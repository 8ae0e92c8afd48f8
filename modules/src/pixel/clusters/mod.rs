//! From raw words to clusters of touching pixels: the one stage whose counts the host learns.

pub mod twins;

use beamfence::prelude::*;
use beamfence::{Counter, Download, Forms};

use self::twins::{Cluster, Digi, Moments};
use super::conditions::{Calibration, DeviceCalibration};
use super::detector::BOARDS;
use super::list::{List, Row};
use super::scan::Scan;
use super::simulation::RawEvent;

beamfence::table! {
    /// A row for each raw word. One that was ignored has no charge, and -1 is no cluster.
    pub struct Digis / DigiColumns { module: u16, column: u16, row: u16, charge: u16, cluster: i32 }
}

beamfence::table! {
    /// Clusters, in the order of their first pixels.
    pub struct Clusters / ClusterColumns { module: u32, size: u32, charge: u32, column: f32, row: f32 }
}

impl Row for Cluster {
    type Table = Clusters;

    fn append_to(self, table: &mut Clusters) {
        table.module.push(self.module);
        table.size.push(self.size);
        table.charge.push(self.charge);
        table.column.push(self.column);
        table.row.push(self.row);
    }
}

pub struct DeviceDigis {
    digis: Buffer<Digi>,
    membership: Buffer<i32>,
}

impl Product for DeviceDigis {
    fn forms(forms: &mut Forms<Self>) {
        forms.download();
    }
}

impl Download for DeviceDigis {
    type Host = Digis;

    fn download(&self, queue: &mut Queue<'_>) -> Result<Pending<Digis>> {
        let (digis, membership) = (queue.download(&self.digis)?, queue.download(&self.membership)?);
        Ok(queue.later(|done| {
            let digis = done.take(digis)?;
            let field = |get: fn(&Digi) -> u16| digis.iter().map(get).collect();
            Ok(Digis {
                module: field(|digi| digi.module),
                column: field(|digi| digi.column),
                row: field(|digi| digi.row),
                charge: field(|digi| digi.charge),
                cluster: done.take(membership)?.to_vec(),
            })
        }))
    }
}

/// Unpacks and calibrates raw pixel words, and groups pixels that touch at a side or a corner.
/// Puts the clusters, and `digis` with a row for each word.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Params {
    /// The raw words.
    src: Tag,
    /// A PixelCalibration.
    calibration: Tag,
    /// A group of pixels with fewer electrons is no cluster.
    min_charge: u32,
}

impl Default for Params {
    fn default() -> Self {
        Self { src: "source".into(), calibration: "calibration".into(), min_charge: 4000 }
    }
}

type Unpack = Kernel<(
    In<u32>,
    u32,
    Value<[u32; BOARDS]>,
    In<Calibration>,
    Out<Digi>,
    Out<u32>,
    Out<Moments>,
    Out<u32>,
)>;
type Sum = Kernel<(In<Digi>, u32, In<u32>, Out<u32>, Out<Moments>)>;
type Fill = Kernel<(In<Digi>, u32, In<u32>, In<Moments>, In<u32>, Out<Cluster>, Out<i32>)>;

pub struct RawToCluster {
    src: Token<RawEvent>,
    calibration: Token<DeviceCalibration>,
    clusters: PutToken<List<Cluster>>,
    digis: PutToken<DeviceDigis>,
    min_charge: u32,
    ignored: Counter,
    unpack: Unpack,
    connect: Kernel<(In<Digi>, u32, Out<u32>)>,
    sum: Sum,
    select: Kernel<(In<Moments>, u32, u32, Out<u32>)>,
    scan: Scan,
    fill: Fill,
}

impl Module for RawToCluster {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let source = || cuda!("clusters.cu", "../common.cuh");
        // SAFETY: every buffer has an element for each word, whatever the words hold. Addresses are
        // checked before they index the calibration, parents are indices of words, and what several
        // threads write is written atomically.
        let (unpack, connect, sum, select, fill) = unsafe {
            (
                setup.kernel(source(), "unpack", twins::unpack),
                setup.kernel(source(), "connect_pixels", twins::connect_pixels),
                setup.kernel(source(), "sum_pixels", twins::sum_pixels),
                setup.kernel(source(), "select_clusters", twins::select_clusters),
                setup.kernel(source(), "fill_clusters", twins::fill_clusters),
            )
        };
        Ok(Self {
            src: setup.consumes(&params.src),
            calibration: setup.consumes(&params.calibration),
            clusters: setup.produces(),
            digis: setup.produces_as("digis"),
            min_charge: params.min_charge,
            ignored: setup.counter("ignored_words"),
            unpack,
            connect,
            sum,
            select,
            scan: Scan::new(setup),
            fill,
        })
    }
}

impl ExternalWork for RawToCluster {
    /// The products, and the numbers of clusters and of ignored words.
    type State = (Buffer<Cluster>, DeviceDigis, Pending<HostBuffer<u32>>);

    fn acquire(&mut self, event: &mut Acquire) -> Result<Self::State> {
        let (raw, calibration) = (event.get(&self.src)?, &event.get(&self.calibration)?.0);
        let (queue, grid) = (event.queue(), Grid::new(128, 256));
        let (len, n) = (raw.words.len(), raw.words.len() as u32);

        let words = queue.upload_pinned(&raw.words)?;
        let (mut digis, mut parents, mut moments) =
            (queue.alloc(len)?, queue.alloc(len)?, queue.alloc(len)?);
        // The scan's total and the count of ignored words lie side by side, to come back in one copy.
        let mut offsets = queue.alloc(len + 2)?;
        let mut ignored = offsets.slice_mut(len + 1..);
        queue.fill(&mut ignored, 0)?;
        let args =
            (&words, n, raw.boards, calibration, &mut digis, &mut parents, &mut moments, ignored);
        queue.launch(&self.unpack, grid, args)?;
        queue.launch(&self.connect, grid, (&digis, n, &mut parents))?;

        let (mut roots, mut clusters, mut membership) =
            (words, queue.alloc(len)?, queue.alloc(len)?);
        queue.launch(&self.sum, grid, (&digis, n, &parents, &mut roots, &mut moments))?;
        queue.launch(&self.select, grid, (&moments, n, self.min_charge, &mut offsets))?;
        self.scan.run(queue, &mut offsets, len)?;
        queue.launch(
            &self.fill,
            grid,
            (&digis, n, &roots, &moments, &offsets, &mut clusters, &mut membership),
        )?;
        Ok((clusters, DeviceDigis { digis, membership }, queue.download(offsets.slice(len..))?))
    }

    fn produce(
        &mut self,
        event: &mut Event,
        (mut items, digis, counts): Self::State,
        done: &Done,
    ) -> Result {
        let counts = done.take(counts)?;
        items.truncate(counts[0] as usize);
        self.ignored.add(counts[1].into());
        event.put(&self.clusters, List { rows: Rows::exactly(items.len()), items, index: () })?;
        event.put(&self.digis, digis)
    }
}
