//! A CUDA stream with its side streams, and following routes on those.

use super::figures::Figures;
use super::tracks::{Flow, Router};
use crate::backend::{Driver, Fence, FenceUse, Route, StreamHandle};
use crate::error::Result;

/// Its lock keeps a submission's commands together. Streams and fences are made at their first use.
#[derive(Default)]
pub(super) struct Lane {
    /// By track. The first is the lane's own.
    streams: Vec<Option<StreamHandle>>,
    signals: Vec<(u8, Fence)>,
    scratch_fence: Option<Fence>,
    /// How many submissions it has been given.
    pub launches: u64,
    pub figures: Figures,
}

/// Where the commands of a submission have got to.
pub(super) struct Course {
    pub router: Router,
    pub stream: StreamHandle,
}

impl Course {
    pub fn new(stream: StreamHandle) -> Self {
        Self { router: Router::default(), stream }
    }
}

impl Lane {
    pub fn stream(&mut self, driver: &dyn Driver) -> Result<StreamHandle> {
        self.track(driver, 0)
    }

    /// Those that have been made.
    pub fn streams(&self) -> impl Iterator<Item = StreamHandle> {
        self.streams.iter().flatten().copied()
    }

    fn track(&mut self, driver: &dyn Driver, track: u8) -> Result<StreamHandle> {
        let track = usize::from(track);
        self.streams.resize(self.streams.len().max(track + 1), None);
        let known = &mut self.streams[track];
        Ok(*known.insert(known.map_or_else(|| driver.stream(), Ok)?))
    }

    fn signal(&mut self, driver: &dyn Driver, signal: u8) -> Result<Fence> {
        if let Some(&(_, fence)) = self.signals.iter().find(|it| it.0 == signal) {
            return Ok(fence);
        }
        driver.fence(FenceUse::Query).inspect(|&fence| self.signals.push((signal, fence)))
    }

    /// A fence behind the stream's work so far. It serves until the next call, which is enough for a
    /// wait: that takes the record that is current when it is issued.
    pub fn fence_behind(&mut self, driver: &dyn Driver, stream: StreamHandle) -> Result<Fence> {
        let fence = self.scratch_fence.map_or_else(|| driver.fence(FenceUse::Query), Ok)?;
        driver.record(*self.scratch_fence.insert(fence), stream).map(|()| fence)
    }

    pub fn follow(&mut self, driver: &dyn Driver, course: &mut Course, flow: Flow) -> Result {
        for route in course.router.routes(flow) {
            match route {
                Route::On(track) => course.stream = self.track(driver, track)?,
                Route::Signal(signal) => {
                    driver.record(self.signal(driver, signal)?, course.stream)?
                }
                Route::Await(signal) => driver.wait(course.stream, self.signal(driver, signal)?)?,
                Route::Join(track) => {
                    let side = self.track(driver, track)?;
                    driver.wait(course.stream, self.fence_behind(driver, side)?)?;
                }
            }
        }
        Ok(())
    }
}
