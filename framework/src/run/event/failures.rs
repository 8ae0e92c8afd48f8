//! What a module's failure in an event does to the job: `process.on_error`.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::stream::Stream;
use crate::error::{Error, ErrorKind};
use crate::id::EventId;
use crate::plan::Plan;
use crate::run::device::Devices;
use crate::run::status::Status;

const MOST_WARNINGS: u64 = 100;

pub(super) struct Failures {
    skips_events: bool,
    failed_events: AtomicU64,
    plan: Arc<Plan>,
    devices: Arc<Devices>,
    status: Arc<Status>,
}

impl Failures {
    pub fn new(
        skips_events: bool,
        plan: Arc<Plan>,
        devices: Arc<Devices>,
        status: Arc<Status>,
    ) -> Self {
        Self { skips_events, failed_events: 0.into(), plan, devices, status }
    }

    #[cold]
    pub fn module_failed(&self, stream: &Stream, module: u32, event: EventId, error: Error) {
        let is_first = stream.progress.note_failure();
        let error = self.plan.modules[module as usize].blame(format_args!("in {event}"), error);
        if error.kind() == ErrorKind::Device {
            self.devices.fail(self.devices.placement(stream.index).device, &error);
        } else if !self.skips_events || error.ends_job() {
            self.status.fail(error);
        } else if is_first {
            self.log_skipped(&error);
        }
    }

    /// Any other error than a bad event may have left the output's file in pieces, so it ends the job.
    #[cold]
    pub fn output_failed(&self, error: Error, is_first_of_event: bool) {
        if !self.skips_events || !error.is_bad_event() {
            self.status.fail(error);
        } else if is_first_of_event {
            self.log_skipped(&error);
        }
    }

    fn log_skipped(&self, error: &Error) {
        match self.failed_events.fetch_add(1, Relaxed) {
            ..MOST_WARNINGS => tracing::warn!("{error}"),
            MOST_WARNINGS => {
                tracing::warn!(
                    "more events have failed; they are counted, and logged at debug level"
                )
            }
            _ => tracing::debug!("{error}"),
        }
    }

    /// Drops a product. A panic in its destructor counts as a failure of its producer.
    ///
    /// # Safety
    /// Its producer and all of its consumers have finished, and no one else releases or takes it.
    #[inline]
    pub unsafe fn drop_product(&self, stream: &Stream, slot: u32, event: EventId) {
        // SAFETY: that is step 3 of the store's order.
        if let Err(error) = Error::catch_panic(|| unsafe { stream.store.release(slot) }) {
            let after = self.plan.modules.partition_point(|it| it.binding.first_product <= slot);
            self.module_failed(
                stream,
                after as u32 - 1,
                event,
                error.context("dropping its product"),
            );
        }
    }
}
