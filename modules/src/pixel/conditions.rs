//! What reconstruction knows about the detector.

use std::ops::RangeInclusive;

use beamfence::device::DevicePtr;
use beamfence::prelude::*;
use beamfence::{Forms, Upload};
use bytemuck::{Pod, Zeroable};

use super::detector::{BOARDS, CHIPS, Frame, Gain, LINKS, MODULES, NO_MODULE, frames};
use super::within;

const CABLES: usize = BOARDS * LINKS as usize;
const ALWAYS: RangeInclusive<LumiId> =
    LumiId { run: 0, lumi: 0 }..=LumiId { run: u32::MAX, lumi: u32::MAX };

/// The position of every pixel module.
#[derive(Deserialize, JsonSchema)]
pub struct GeometryParams {}

pub struct PixelGeometry;

impl Conditions for PixelGeometry {
    type Params = GeometryParams;
    type Value = Vec<Frame>;

    fn new(_: &GeometryParams, _: &mut Setup) -> Result<Self> {
        Ok(Self)
    }

    fn interval(&self, _: LumiId) -> Result<RangeInclusive<LumiId>> {
        Ok(ALWAYS)
    }

    fn produce(&self, _: LumiId) -> Result<Vec<Frame>> {
        Ok(frames())
    }
}

/// The pixel detector's cabling map, and the gain and pedestal of every readout chip.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CalibrationParams {
    /// Modules whose pixels are ignored. They are numbered from 0 by layer, then ladder, then z.
    dead_modules: Vec<u32>,
}

pub struct PixelCalibration {
    cabling: Vec<u16>,
}

pub struct HostCalibration {
    cabling: Vec<u16>,
    gains: Vec<Gain>,
}

impl Product for HostCalibration {}

impl Conditions for PixelCalibration {
    type Params = CalibrationParams;
    type Value = HostCalibration;

    fn new(params: &CalibrationParams, _: &mut Setup) -> Result<Self> {
        let mut cabling: Vec<_> = (0..MODULES as u16).collect();
        cabling.resize(CABLES, NO_MODULE);
        for &module in &params.dead_modules {
            cabling[within("dead_modules", module, 0..=MODULES - 1)? as usize] = NO_MODULE;
        }
        Ok(Self { cabling })
    }

    fn interval(&self, _: LumiId) -> Result<RangeInclusive<LumiId>> {
        Ok(ALWAYS)
    }

    fn produce(&self, _: LumiId) -> Result<HostCalibration> {
        Ok(HostCalibration {
            cabling: self.cabling.clone(),
            gains: (0..CHIPS).map(Gain::of_chip).collect(),
        })
    }
}

/// What a kernel sees of the calibration.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Calibration {
    cabling: DevicePtr<u16>,
    gains: DevicePtr<Gain>,
}

impl Calibration {
    /// In a twin: the module on each link, and the gain of each chip.
    ///
    /// # Safety
    /// `self` is in the buffer of a [`DeviceCalibration`] that is an argument of the launch.
    pub unsafe fn tables(&self) -> (&[u16], &[Gain]) {
        // SAFETY: that buffer retains tables of these lengths, which nothing writes.
        unsafe { (self.cabling.as_slice(CABLES), self.gains.as_slice(CHIPS)) }
    }
}

/// One [`Calibration`], which keeps its tables alive.
pub struct DeviceCalibration(pub Buffer<Calibration>);

impl Product for DeviceCalibration {
    fn forms(forms: &mut Forms<Self>) {
        forms.upload::<HostCalibration>();
    }
}

impl Upload<HostCalibration> for DeviceCalibration {
    fn upload(host: &HostCalibration, queue: &mut Queue<'_>) -> Result<Self> {
        let (cabling, gains) = (queue.upload(&host.cabling)?, queue.upload(&host.gains)?);
        let mut calibration = queue
            .upload(&[Calibration { cabling: cabling.device_ptr(), gains: gains.device_ptr() }])?;
        calibration.retain(&cabling)?;
        calibration.retain(&gains)?;
        Ok(Self(calibration))
    }
}
