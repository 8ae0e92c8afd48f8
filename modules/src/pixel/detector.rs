//! The detector: four barrel layers of flat pixel modules, and the format of their readout.
//!
//! Lengths are in cm, momenta in GeV and charges in electrons. The kernels repeat the constants they need.

use std::f64::consts::TAU;

use bytemuck::{Pod, Zeroable};

pub const LAYERS: usize = 4;
/// The distance from the beam to the middle of a ladder.
pub const RADII: [f64; LAYERS] = [2.9, 6.8, 10.9, 16.0];
/// A layer is a regular polygon with this many sides.
pub const LADDERS: [u32; LAYERS] = [12, 28, 44, 64];
pub const MODULES_PER_LADDER: u32 = 8;
pub const MODULES: u32 = first_module(LAYERS);

/// Rows count around the beam, columns along it.
pub const ROWS: u32 = 160;
pub const COLUMNS: u32 = 416;
pub const ROW_PITCH: f32 = 0.01;
pub const COLUMN_PITCH: f32 = 0.015;
pub const MODULE_LENGTH: f64 = COLUMNS as f64 * COLUMN_PITCH as f64;
pub const THICKNESS: f64 = 0.0285;
/// The sideways drift of charge in the magnetic field, per unit of depth.
pub const LORENTZ_TANGENT: f64 = 0.4;
/// A layer's thickness in radiation lengths is 2%, which scatters 1 GeV by this many radians.
pub const SCATTERING: f32 = 0.0017;
/// Transverse momentum times curvature, in a field of 3.8 T.
pub const BENDING: f32 = 0.011_392;

const CHIP_ROWS: u32 = 80;
const CHIP_COLUMNS: u32 = 52;
const CHIPS_PER_MODULE: u32 = 16;
pub const CHIPS: usize = (MODULES * CHIPS_PER_MODULE) as usize;
/// A readout board serves this many consecutive modules, one on each of its links.
pub const LINKS: u32 = 64;
pub const BOARDS: usize = MODULES.div_ceil(LINKS) as usize;
/// In a cabling map: a link whose words are ignored.
pub const NO_MODULE: u16 = u16::MAX;

/// Modules are numbered by layer, then ladder, then z.
pub const fn first_module(layer: usize) -> u32 {
    if layer == 0 { 0 } else { first_module(layer - 1) + LADDERS[layer - 1] * MODULES_PER_LADDER }
}

/// The direction in which a ladder faces.
pub fn ladder_angle(layer: usize, ladder: u32) -> f64 {
    TAU * f64::from(ladder) / f64::from(LADDERS[layer])
}

/// Where the first column of a ladder's `position`th module begins.
pub fn module_edge(position: u32) -> f64 {
    (f64::from(position) - f64::from(MODULES_PER_LADDER / 2)) * MODULE_LENGTH
}

/// A pixel's address. Readout is in this type's order, on which clustering relies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub module: u32,
    pub column: u32,
    pub row: u32,
}

impl Address {
    /// The index of the readout chip, among all of the detector's.
    pub fn chip(self) -> usize {
        (self.module * CHIPS_PER_MODULE + self.column / CHIP_COLUMNS * 2 + self.row / CHIP_ROWS)
            as usize
    }

    /// A raw word holds, from the top: a spare bit, link (6 bits), column (9), row (8), ADC count (8).
    pub fn pack(self, adc: u8) -> u32 {
        ((self.module % LINKS) << 25) | (self.column << 16) | (self.row << 8) | u32::from(adc)
    }

    /// The inverse of [`Self::pack`], given the module on each link of each board. `None` for a
    /// word that names no pixel, or one of a module that is not cabled.
    pub fn unpack(board: usize, word: u32, cabling: &[u16]) -> Option<(Self, u8)> {
        let (link, column, row) = (word >> 25, (word >> 16) & 511, (word >> 8) & 255);
        let module = (link < LINKS).then(|| cabling[board * LINKS as usize + link as usize])?;
        (module != NO_MODULE && column < COLUMNS && row < ROWS)
            .then_some((Self { module: module.into(), column, row }, word as u8))
    }
}

/// A chip's response: charge = (ADC count - pedestal) * slope.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Gain {
    pub pedestal: f32,
    pub slope: f32,
}

impl Gain {
    /// The true response, which varies from chip to chip by up to a fifth.
    pub fn of_chip(chip: usize) -> Self {
        let hash = (chip as u32).wrapping_mul(2_654_435_761);
        Self { pedestal: (10 + (hash >> 28)) as f32, slope: (120 + ((hash >> 16) & 63)) as f32 }
    }
}

/// Where a module is.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Frame {
    /// The direction in which it faces, as an integer angle (see `math`).
    pub facing: u32,
    pub radius: f32,
    /// The centre of pixel (0, 0) along the rows, less the mean Lorentz drift.
    pub across: f32,
    /// The centre of pixel (0, 0) along the beam.
    pub z: f32,
    /// How many layers lie outside it.
    pub depth: u32,
}

/// Every module's frame, in order.
pub fn frames() -> Vec<Frame> {
    let first_row = (0.5 - f64::from(ROWS / 2)) * f64::from(ROW_PITCH);
    let mut frames = Vec::with_capacity(MODULES as usize);
    for layer in 0..LAYERS {
        for ladder in 0..LADDERS[layer] {
            frames.extend((0..MODULES_PER_LADDER).map(|position| Frame {
                facing: ((u64::from(ladder) << 32) / u64::from(LADDERS[layer])) as u32,
                radius: RADII[layer] as f32,
                across: (first_row - 0.5 * THICKNESS * LORENTZ_TANGENT) as f32,
                z: module_edge(position) as f32 + 0.5 * COLUMN_PITCH,
                depth: (LAYERS - 1 - layer) as u32,
            }));
        }
    }
    frames
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_name_a_real_pixel_or_none() {
        let mut cabling: Vec<_> = (0..MODULES as u16).collect();
        cabling.resize(BOARDS * LINKS as usize, NO_MODULE);
        let unpack = |word| Address::unpack(BOARDS - 1, word, &cabling);
        let last = Address { module: MODULES - 1, column: COLUMNS - 1, row: ROWS - 1 };
        assert_eq!((unpack(last.pack(7)), last.chip()), (Some((last, 7)), CHIPS - 1));
        for one_more in [1 << 8, 1 << 16, 1 << 25, 1 << 31] {
            assert_eq!(unpack(last.pack(7) + one_more), None);
        }
    }
}
