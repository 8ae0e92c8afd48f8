//! What a CUDA stream has been given.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Work;
use super::steps::Reason;

#[derive(Clone, Default)]
pub(crate) struct Figures {
    pub submissions: u64,
    pub event_submissions: u64,
    pub kernels: u64,
    pub replayed: u64,
    pub(super) eager: BTreeMap<Reason, u64>,
    pub graph_launches: u64,
    pub graphs_built: u64,
    pub uploaded: u64,
    pub downloaded: u64,
    pub time: Duration,
}

impl Figures {
    pub(super) fn count(&mut self, members: &[&mut Work], started: Instant) {
        self.submissions += 1;
        self.event_submissions += members.len() as u64;
        for load in members.iter().map(|work| work.steps.load) {
            self.kernels += load.kernels;
            self.uploaded += load.uploaded;
            self.downloaded += load.downloaded;
        }
        self.time += started.elapsed();
    }
}
