//! What a CUDA stream has been given.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::super::recording::Op;
use super::Work;
use super::steps::Reason;
use crate::backend::Move;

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
        for command in members.iter().flat_map(|work| &work.recording.commands) {
            match &command.op {
                Op::Launch { .. } => self.kernels += 1,
                Op::Move(what) if what.kind == Move::UPLOAD => self.uploaded += what.bytes,
                Op::Move(what) if what.kind == Move::DOWNLOAD => self.downloaded += what.bytes,
                _ => {}
            }
        }
        self.time += started.elapsed();
    }
}
