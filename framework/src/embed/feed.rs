//! The source whose events the embedding program sends.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use parking_lot::{Condvar, Mutex};

use super::Pipeline;
use crate::error::{Error, Result};
use crate::module::{Instance, Item, Role, erase_item};
use crate::{Control, Event, Product, PutToken, Record};

/// The values that may wait for a stream before `send` blocks.
const CAPACITY: usize = 256;

/// Sends events into a [`Pipeline`]. Dropping it ends the input.
pub struct Feed<T: Product>(Arc<Channel<T>>);

struct Channel<T> {
    /// The values, and whether no more may be sent.
    state: Mutex<(VecDeque<T>, bool)>,
    has_room: Condvar,
    job: OnceLock<Control>,
}

pub(super) trait Inlet: Send + Sync {
    fn connect(&self, job: Control);
    /// What was sent before is still read.
    fn close(&self);
}

impl<T: Send> Inlet for Channel<T> {
    fn connect(&self, job: Control) {
        self.job.get_or_init(|| job);
    }

    fn close(&self) {
        self.state.lock().1 = true;
        self.has_room.notify_all();
        self.job.get().inspect(|job| job.wake());
    }
}

impl<T: Product> Feed<T> {
    /// Sends one event. Once the pipeline has started, this blocks while 256 others are waiting.
    /// It is an error if the job has ended.
    pub fn send(&self, value: T) -> Result {
        let Channel { state, has_room, job } = &*self.0;
        let mut state = state.lock();
        has_room.wait_while(&mut state, |(values, closed)| {
            !*closed && values.len() >= CAPACITY && job.get().is_some()
        });
        crate::ensure!(!state.1, "the job has ended, and takes no more events");
        state.0.push_back(value);
        drop(state);
        job.get().inspect(|job| job.wake());
        Ok(())
    }
}

impl<T: Product> Drop for Feed<T> {
    fn drop(&mut self) {
        self.0.close();
    }
}

struct Fed<T> {
    channel: Arc<Channel<T>>,
    out: PutToken<T>,
}

impl<T: Product> Instance for Fed<T> {
    /// Streams wait for a value in a queue, so a slow feeder holds no worker.
    fn is_ready(&mut self) -> bool {
        let (values, closed) = &*self.channel.state.lock();
        *closed || !values.is_empty()
    }

    fn read(&mut self) -> Result<Option<Record<Item>>> {
        let value = self.channel.state.lock().0.pop_front();
        self.channel.has_room.notify_one();
        Ok(value.map(|value| Record::new(erase_item(Mutex::new(Some(value))))))
    }

    fn unpack(&mut self, item: &Item, event: &mut Event<'_>) -> Result {
        let value = item.downcast_ref::<Mutex<Option<T>>>().and_then(|value| value.lock().take());
        event.put(&self.out, value.ok_or_else(|| Error::new("a value is fed once"))?)
    }
}

pub(super) fn install<T: Product>(pipeline: &mut Pipeline) -> Result<(Feed<T>, Arc<dyn Inlet>)> {
    let channel = Arc::new(Channel {
        state: Mutex::default(),
        has_room: Condvar::new(),
        job: OnceLock::new(),
    });
    let shared = channel.clone();
    pipeline.registry.custom("Feed", Role::Source, move |setup| {
        crate::ensure!(
            setup.environment.job().shard.is_none(),
            "a fed job cannot be sharded; send each process its share"
        );
        Ok(Fed { channel: shared.clone(), out: setup.produces() })
    });
    // The numbering of runs and blocks applies to any source.
    let kept = ["first_run", "events_per_lumi", "lumis_per_run"].into_iter();
    let mut source: toml::Table = kept
        .filter_map(|key| Some((key.to_owned(), pipeline.config.get(&format!("source.{key}"))?)))
        .collect();
    source.insert("type".to_owned(), "Feed".into());
    pipeline.config.remove("source");
    pipeline.config.set("source", source)?;
    Ok((Feed(channel.clone()), channel))
}
