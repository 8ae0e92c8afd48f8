//! The output that hands products to the embedding program.

use std::sync::{Arc, Weak};

use crossbeam_channel::{Receiver, Sender};

use super::Pipeline;
use crate::error::Result;
use crate::module::{Instance, Role};
use crate::{EventId, Optional, Product, Tag, Token, Written};

/// One product of each event, in input order. `next` blocks until there is one or the job has ended.
///
/// Results that are not taken pile up: they never hold the job back.
pub struct Results<T>(Receiver<(EventId, T)>);

impl<T> Results<T> {
    /// The next result, if it is there already.
    pub fn try_next(&mut self) -> Option<(EventId, T)> {
        self.0.try_recv().ok()
    }
}

impl<T> Iterator for Results<T> {
    type Item = (EventId, T);

    fn next(&mut self) -> Option<Self::Item> {
        self.0.recv().ok()
    }
}

struct Collector<T> {
    product: Optional<Token<T>>,
    /// Weak, because a job that has timed out never drops its modules.
    sender: Weak<Sender<(EventId, T)>>,
}

impl<T: Product + Clone> Instance for Collector<T> {
    fn write(&mut self, event: &Written<'_>) -> Result {
        if let Some((sender, product)) = self.sender.upgrade().zip(event.get(&self.product)?) {
            // The program may have dropped its `Results`.
            let _ = sender.send((event.id(), product.clone()));
        }
        Ok(())
    }
}

pub(super) fn install<T: Product + Clone>(
    pipeline: &mut Pipeline,
    tag: Tag,
    index: usize,
) -> Result<(Results<T>, Box<dyn Send>)> {
    let (sender, receiver) = crossbeam_channel::unbounded();
    let (sender, name) = (Arc::new(sender), format!("collect_{index}"));
    let weak = Arc::downgrade(&sender);
    pipeline.registry.custom(&name, Role::Output, move |setup| {
        Ok(Collector { product: setup.consumes::<T>(&tag).optional(), sender: weak.clone() })
    });
    pipeline.config.set(&format!("outputs.{name}.type"), &name)?;
    Ok((Results(receiver), Box::new(sender)))
}
