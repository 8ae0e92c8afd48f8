//! What the begin and end hooks are given, and the merging of per-stream results.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::Helpers;
use crate::device::{Accumulator, Done, Pending, Queue, Recording};
use crate::error::{Context, Error, Result};
use crate::id::{Identity, LumiId};

/// What a hook or a total belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Job,
    Run,
    Lumi,
}

/// One of the six hooks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transition {
    pub level: Level,
    pub begins: bool,
    pub at: LumiId,
}

impl std::fmt::Display for Transition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.begins { "the beginning of " } else { "the end of " })?;
        match self.level {
            Level::Job => f.write_str("the job"),
            Level::Run => write!(f, "run {}", self.at.run),
            Level::Lumi => self.at.fmt(f),
        }
    }
}

/// The context of a begin or end hook.
pub struct Hook<'h> {
    pub(crate) queue: Queue<'h>,
    /// Runs these commands, if there are any, and returns the first error of all the hook's commands.
    pub(crate) run: &'h dyn Fn(Option<Box<Recording>>) -> Result,
    /// The totals of the job, and of the run and the block if the hook is inside one. By [`Level`].
    pub(crate) totals: [Option<&'h Totals>; 3],
    pub(crate) chunk_helpers: &'h Helpers,
    pub(crate) stream: Option<usize>,
    pub(crate) device: usize,
    pub(crate) input_digest: Option<&'h str>,
    pub(crate) range_digest: Option<&'h str>,
    pub(crate) ends_job: bool,
    pub(crate) cut_short: bool,
    pub(crate) interrupted: bool,
    /// The type, level and side of the last default hook that was called with this.
    pub(crate) default_of: Option<(TypeId, Level, bool)>,
}

impl<'h> Hook<'h> {
    /// The body of a hook that the type `M` does not define. The job then calls it for no other instance.
    pub(crate) fn do_nothing<M: 'static>(&mut self, level: Level, begins: bool) -> Result {
        self.default_of = Some((TypeId::of::<M>(), level, begins));
        Ok(())
    }

    /// The index of this instance's stream. `None` for an instance that has no stream.
    pub fn stream(&self) -> Option<usize> {
        self.stream
    }

    /// The position of its queue's device among the job's. Instances that have the same can share
    /// buffers, so that what they only read is uploaded once to each device.
    pub fn device(&self) -> usize {
        self.device
    }

    /// Whether a signal or `duration` has stopped the job before its input or `events` ran out.
    pub fn cut_short(&self) -> bool {
        self.cut_short
    }

    /// Whether it was a signal, or [`Control::stop`](crate::Control::stop), that cut the job short.
    /// An output whose format has metadata notes this in `end_job`.
    pub fn interrupted(&self) -> bool {
        self.interrupted
    }

    /// Stands for what the [fingerprint](crate::JobInfo::fingerprint) leaves out: the files that
    /// wildcards and lists gave, less the bad ones, and the mask. `None` if the job has none of those.
    pub fn input_digest(&self) -> Option<&str> {
        self.input_digest
    }

    /// The queue for device work, which ends before the hook counts as done. Its buffers outlive
    /// events: keep one in the module, and events can read and write it in the order in which
    /// they call the instance. For that, an event that uses a serial module's buffer, unless it is
    /// [shared](crate::device::Buffer::share), stays in the module until its commands have run.
    pub fn queue(&mut self) -> &mut Queue<'h> {
        &mut self.queue
    }

    /// Runs what has been recorded, blocks until it has ended, and opens `pending`.
    pub fn wait<T>(&mut self, pending: Pending<T>) -> Result<T> {
        self.flush()?;
        let scope = self.queue.scope();
        Done::new(self.queue.who(), scope.stamp, scope.event).take(pending)
    }

    /// `len` sums that start at zero, for the kernels of this module's events to add to.
    pub fn accumulator(&mut self, len: usize) -> Result<Accumulator> {
        let sums = self.queue.zeros(len)?;
        // Nothing orders later users, so the zeros must be there before anyone has the handle.
        self.flush().map(|()| Accumulator(sums.share()))
    }

    /// What all events have added. It is an error in a run's or a block's hook, when the kernels of
    /// earlier events may still be running.
    pub fn totals(&mut self, accumulator: &Accumulator) -> Result<Vec<u64>> {
        crate::ensure!(
            self.totals[Level::Run as usize].is_none(),
            "an accumulator can be read only at the end of the job; use a buffer from the hook's \
             queue for totals by run or block"
        );
        let sums = self.queue.download(&accumulator.0)?;
        Ok(self.wait(sums)?.to_vec())
    }

    pub(crate) fn flush(&mut self) -> Result {
        (self.run)(self.queue.take_recording())
    }

    /// Adds this instance's share to the total of the current block, run or job.
    pub fn merge<T: Default + Send + 'static>(
        &mut self,
        total: &Merged<T>,
        add: impl FnOnce(&mut T),
    ) -> Result {
        let totals = self.totals[total.level as usize];
        let totals =
            totals.ok_or_else(|| Error::new("a total was merged outside its run or block"))?;
        let entry = totals.0.lock().entry((total.owner.module, total.index)).or_default().clone();
        let mut entry = entry.lock();
        let entry = entry.get_or_insert_with(|| Box::new((total.clone(), T::default())));
        let pair = (&mut **entry as &mut dyn Any).downcast_mut::<(Merged<T>, T)>();
        let pair = pair.filter(|_| total.owner.uid == self.queue.who().uid).ok_or_else(|| {
            let (owner, user) = (&total.owner.label, &self.queue.who().label);
            Error::new(format_args!("a total of module `{owner}` was used by module `{user}`"))
        })?;
        add(&mut pair.1);
        Ok(())
    }
}

type Finish<T> = Arc<dyn Fn(LumiId, T) -> Result + Send + Sync>;

/// A total that a module's instances add to with [`Hook::merge`]: see
/// [`Setup::per_lumi`](crate::Setup::per_lumi).
pub struct Merged<T> {
    pub(super) level: Level,
    pub(super) owner: Arc<Identity>,
    pub(super) index: usize,
    pub(super) finish: Finish<T>,
}

impl<T> Clone for Merged<T> {
    fn clone(&self) -> Self {
        Self { owner: self.owner.clone(), finish: self.finish.clone(), ..*self }
    }
}

trait Total: Any + Send {
    fn finish(self: Box<Self>, at: LumiId) -> Result;
}

impl<T: Send + 'static> Total for (Merged<T>, T) {
    fn finish(self: Box<Self>, at: LumiId) -> Result {
        let (Merged { finish, owner, level, .. }, total) = *self;
        let when = Transition { level, begins: false, at };
        Error::catch(|| finish(at, total))
            .context(|| format!("module `{}` failed at {when}", owner.label))
    }
}

type Entry = Arc<Mutex<Option<Box<dyn Total>>>>;

/// The totals of one block, run or job, by module and declaration.
#[derive(Default)]
pub(crate) struct Totals(Mutex<BTreeMap<(u32, usize), Entry>>);

impl Totals {
    /// Hands each total to its module. What `enter` returns for that module is kept meanwhile.
    pub fn finish<G>(&self, at: LumiId, enter: impl Fn(u32) -> G) -> Result {
        let entries = std::mem::take(&mut *self.0.lock());
        for ((module, _), entry) in entries {
            let (total, _inside) = (entry.lock().take(), enter(module));
            total.map_or(Ok(()), |total| total.finish(at))?;
        }
        Ok(())
    }
}

/// A number that all instances of a module add to, and that the job's summary shows.
#[derive(Clone, Debug, Default)]
pub struct Counter(pub(crate) Arc<AtomicU64>);

impl Counter {
    /// Adds to it.
    pub fn add(&self, amount: u64) {
        if amount != 0 {
            self.0.fetch_add(amount, Ordering::Relaxed);
        }
    }
}
