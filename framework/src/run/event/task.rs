//! Everything that a worker can be asked to do.

use std::sync::Arc;

use super::ended::EndedEvent;
use crate::error::Result;
use crate::module::{Latch, ModuleTask};
use crate::product::Boxed;
use crate::run::device::Completion;
use crate::run::periods::ConditionForm;
use crate::run::pool::QueuedTask;

pub enum Task {
    /// The stream is between events.
    NextEvent(u32),
    /// It is one of the holders of that stream's event.
    Node {
        stream: u32,
        node: u32,
        step: Step,
    },
    Device(Completion<Waiter>),
    /// A serial module has end hooks due. `admitted`: the task has been given the module's place.
    DueHooks {
        module: u32,
        admitted: bool,
    },
    Write,
    Module(ModuleTask),
}

/// How far a node has got.
pub enum Step {
    /// The nodes that it waits for have finished.
    Ready,
    /// It has been given a place in its module.
    Admitted,
    /// What it was suspended for has ended.
    Resumed(Result),
}

/// What waits for a submission.
pub enum Waiter {
    Node(u32),
    /// A node that waits for promises too.
    Latch(Arc<Latch>),
    Event(Box<EndedEvent>),
    /// A device form, which can be lent once its upload has ended.
    Condition(ConditionForm, Boxed),
}

impl QueuedTask for Task {
    fn ready_node(stream: u32, node: u32) -> Self {
        Self::Node { stream, node, step: Step::Ready }
    }

    fn idle_stream(stream: u32) -> Self {
        Self::NextEvent(stream)
    }
}

impl From<Completion<Waiter>> for Task {
    fn from(completion: Completion<Waiter>) -> Self {
        Self::Device(completion)
    }
}
