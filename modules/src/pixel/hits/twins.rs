//! The twins of `hits.cu`.

use bytemuck::{Pod, Zeroable};

use crate::pixel::clusters::twins::Cluster;
use crate::pixel::detector::{COLUMN_PITCH, Frame, LAYERS, ROW_PITCH};
use crate::pixel::math::{rotate, small_atan};

/// Each layer is divided into this many bins of azimuth.
pub const SECTORS: usize = 256;
pub const BINS: usize = LAYERS * SECTORS;

/// A cluster's position in space.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Hit {
    pub azimuth: u32,
    pub r: f32,
    pub z: f32,
    pub cluster: u32,
}

/// A hit's bin, and how many hits reached that bin before it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Ticket {
    bin: u32,
    arrival: u32,
}

/// Bins run from the outermost layer (depth 0) inwards, and later lists inherit that order. So a full list
/// loses part of the first layer, and some tracks, rather than the last layer and all of them.
pub fn bin(depth: usize, azimuth: u32) -> usize {
    depth * SECTORS + (azimuth >> 24) as usize
}

pub fn locate_hits(
    clusters: &[Cluster],
    n: u32,
    frames: &[Frame],
    hits: &mut [Hit],
    tickets: &mut [Ticket],
    bins: &mut [u32],
) {
    for (i, cluster) in clusters[..n as usize].iter().enumerate() {
        let frame = frames[cluster.module as usize];
        let across = frame.across + cluster.row * ROW_PITCH;
        let azimuth = rotate(frame.facing, small_atan(across / frame.radius));
        let r = (frame.radius * frame.radius + across * across).sqrt();
        hits[i] = Hit { azimuth, r, z: frame.z + cluster.column * COLUMN_PITCH, cluster: i as u32 };
        let bin = bin(frame.depth as usize, azimuth);
        tickets[i] = Ticket { bin: bin as u32, arrival: bins[bin] };
        bins[bin] += 1;
    }
}

pub fn bin_hits(tickets: &[Ticket], n: u32, bins: &[u32], members: &mut [u32]) {
    for (i, ticket) in tickets[..n as usize].iter().enumerate() {
        members[(bins[ticket.bin as usize] + ticket.arrival) as usize] = i as u32;
    }
}

pub fn order_hits(
    hits: &[Hit],
    tickets: &[Ticket],
    n: u32,
    bins: &[u32],
    members: &[u32],
    ordered: &mut [Hit],
) {
    for (i, ticket) in tickets[..n as usize].iter().enumerate() {
        let (begin, end) =
            (bins[ticket.bin as usize] as usize, bins[ticket.bin as usize + 1] as usize);
        let rank = members[begin..end].iter().filter(|&&member| (member as usize) < i).count();
        ordered[begin + rank] = hits[i];
    }
}
