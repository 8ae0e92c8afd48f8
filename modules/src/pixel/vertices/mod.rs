//! From tracks to the places along the beam where collisions happened.

mod twins;

use beamfence::prelude::*;

use self::twins::{Sums, VertexCuts};
use super::tracks::{DeviceTracks, track_grid};
use super::within;

beamfence::table! {
    /// Collision points on the beam line, by falling `sum_pt2`.
    pub struct Vertices / DeviceVertices {
        /// Position along the beam, in cm.
        z: f32,
        /// The standard deviation of `z`.
        z_error: f32,
        /// The sum of its tracks' squared transverse momenta, in GeV².
        sum_pt2: f32,
        /// How many tracks it has.
        tracks: u32,
    }
}

beamfence::table! {
    /// For each track, the row of its vertex, or -1.
    pub struct Assignment / DeviceAssignment { vertex: i32 }
}

/// Groups tracks into vertices by their density along the beam. Puts the vertices, hardest first,
/// and `assignment` with a row for each track.
#[derive(Deserialize, JsonSchema)]
#[serde(default)]
pub struct Params {
    /// The tracks.
    src: Tag,
    /// How far apart along the beam two neighbouring tracks may be, in cm.
    max_distance: f32,
    /// The largest square of that distance, in units of its variance.
    max_chi2: f32,
    /// A track counts with at most this transverse momentum, in GeV, so that one fake cannot pick the hardest vertex.
    max_pt: f32,
    /// The fewest tracks that make a vertex.
    min_tracks: u32,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            src: "tracks".into(),
            max_distance: 0.05,
            max_chi2: 9.0,
            max_pt: 20.0,
            min_tracks: 2,
        }
    }
}

type Cuts = Value<VertexCuts>;
type Density = Kernel<(In<f32>, In<f32>, In<u32>, Cuts, Out<u32>, Out<Sums>)>;
type Link = Kernel<(In<f32>, In<f32>, In<u32>, Cuts, In<u32>, Out<u32>)>;
type Sum = Kernel<(In<f32>, In<f32>, In<f32>, In<u32>, Cuts, In<u32>, Out<u32>, Out<Sums>)>;
type Rank = Kernel<(
    In<u32>,
    Cuts,
    In<u32>,
    In<Sums>,
    Out<i32>,
    Out<f32>,
    Out<f32>,
    Out<f32>,
    Out<u32>,
    Out<u32>,
)>;

pub struct PixelVertices {
    src: Token<DeviceTracks>,
    out: PutToken<DeviceVertices>,
    assignment: PutToken<DeviceAssignment>,
    cuts: VertexCuts,
    density: Density,
    link: Link,
    sum: Sum,
    rank: Rank,
}

impl Module for PixelVertices {
    type Params = Params;

    fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
        let source = || cuda!("vertices.cu", "../common.cuh");
        // SAFETY: blocks are whole warps, and `produce` gives every buffer an element for each track that
        // there is room for. Parents lead to denser or earlier tracks, so they end. Vertices have
        // distinct ranks, and are no more than the tracks.
        let (density, link, sum, rank) = unsafe {
            (
                setup.kernel(source(), "measure_density", twins::measure_density),
                setup.kernel(source(), "link_tracks", twins::link_tracks),
                setup.kernel(source(), "sum_tracks", twins::sum_tracks),
                setup.kernel(source(), "rank_vertices", twins::rank_vertices),
            )
        };
        Ok(Self {
            src: setup.consumes(&params.src),
            out: setup.produces(),
            assignment: setup.produces_as("assignment"),
            cuts: VertexCuts {
                max_distance: within("max_distance", params.max_distance, 0.0..=100.0)?,
                max_chi2: within("max_chi2", params.max_chi2, 0.0..=1e6)?,
                max_pt: within("max_pt", params.max_pt, 0.0..=1000.0)?,
                min_tracks: within("min_tracks", params.min_tracks, 1..=1000)?,
                capacity: 0,
            },
            density,
            link,
            sum,
            rank,
        })
    }
}

impl Producer for PixelVertices {
    fn produce(&mut self, event: &mut Event) -> Result {
        let DeviceTracks { pt, z0, z0_error, rows, .. } = event.get(&self.src)?;
        let (queue, n, room) = (event.queue(), rows.count(), rows.capacity());
        // Tracks may come from any module, and the kernels trust these lengths.
        ensure!(
            [pt, z0, z0_error].iter().all(|column| column.len() >= room),
            "a column of the tracks is too short"
        );
        let cuts = VertexCuts { capacity: room.try_into()?, ..self.cuts };
        let warp_per_track = Grid::new(48, 256);

        let (mut density, mut parents, mut sums) =
            (queue.alloc(room)?, queue.alloc(room)?, queue.alloc(room)?);
        queue.launch(
            &self.density,
            warp_per_track,
            (z0, z0_error, n, cuts, &mut density, &mut sums),
        )?;
        queue.launch(
            &self.link,
            warp_per_track,
            (z0, z0_error, n, cuts, &density, &mut parents),
        )?;
        let mut seeds = density;
        queue.launch(
            &self.sum,
            track_grid(),
            (z0, z0_error, pt, n, cuts, &parents, &mut seeds, &mut sums),
        )?;

        let mut assignment = DeviceAssignment::alloc(queue, rows.clone())?;
        let (mut vertices, mut found) =
            (DeviceVertices::alloc(queue, Rows::exactly(room))?, queue.alloc(1)?);
        let DeviceVertices { z, z_error, sum_pt2, tracks, .. } = &mut vertices;
        let args = (
            n,
            cuts,
            &seeds,
            &sums,
            &mut assignment.vertex,
            z,
            z_error,
            sum_pt2,
            tracks,
            &mut found,
        );
        queue.launch(&self.rank, warp_per_track, args)?;
        event.put(&self.out, DeviceVertices { rows: Rows::on_device(found, room), ..vertices })?;
        event.put(&self.assignment, assignment)
    }
}
