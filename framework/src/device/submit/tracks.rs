//! From the forks and branches among a recording's commands to the routes that a driver follows.

use super::super::recording::Op;
use crate::backend::{Route, SIDE_STREAMS};

/// The tracks that independent modules are dealt to. Each has further ones for a module's own fork.
pub(super) const MOST_BRANCHES: u8 = 16;
/// The signal at the start of a module's own fork. Those below it are for the branches.
pub(super) const FORK_START: u8 = u8::MAX;

/// A command that only orders others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    Route(Route),
    Branch(u8),
    Join,
}

impl Flow {
    pub fn of(op: &Op) -> Option<Self> {
        match *op {
            Op::Route(route) => Some(Self::Route(route)),
            Op::Branch(side) => Some(Self::Branch(side)),
            Op::Join => Some(Self::Join),
            Op::Launch { .. } | Op::Move(_) | Op::Raw(_) | Op::Cut => None,
        }
    }
}

/// Where a sequence of commands has got to.
#[derive(Default)]
pub(super) struct Router {
    /// The track of the module whose commands these are.
    pub branch: u8,
    forked: [bool; SIDE_STREAMS],
}

impl Router {
    pub fn is_in_fork(&self) -> bool {
        self.forked.contains(&true)
    }

    pub fn routes(&mut self, flow: Flow) -> smallvec::SmallVec<[Route; 8]> {
        let first_side = MOST_BRANCHES + self.branch * SIDE_STREAMS as u8;
        let mut routes = smallvec::SmallVec::new();
        match flow {
            Flow::Route(route) => {
                if let Route::On(track) = route {
                    self.branch = track;
                }
                routes.push(route);
            }
            Flow::Branch(side) => {
                if !self.is_in_fork() {
                    routes.push(Route::Signal(FORK_START));
                }
                routes.push(Route::On(first_side + side));
                if !std::mem::replace(&mut self.forked[usize::from(side)], true) {
                    routes.push(Route::Await(FORK_START));
                }
            }
            Flow::Join => {
                routes.push(Route::On(self.branch));
                let sides = (first_side..).zip(std::mem::take(&mut self.forked));
                routes.extend(sides.filter_map(|(side, used)| used.then_some(Route::Join(side))));
            }
        }
        routes
    }
}
