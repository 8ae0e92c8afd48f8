//! The queue that a module records on: allocation, launches, forks and raw commands.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::Pod;

use super::allocation::{Allocation, Arena, Home};
use super::args::sealed::Packer;
use super::handle::Handle;
use super::lasting::Lasting;
use super::recording::{Op, Recording};
use super::{Args, Buffer, Device, DevicePtr, Done, Kernel, Pending, View, ViewMut};
use crate::backend::{Access, Grid, KernelCode, Limits, Move, RawStream, SIDE_STREAMS};
use crate::error::{Context, Error, Result};
use crate::id::{EventId, Identity};

/// How the modules of one event are ordered. Modules are known by their index.
pub(crate) trait Lineage {
    /// `earlier` has ended, and its commands will run before any of `module`'s.
    fn precedes(&self, earlier: u32, module: u32) -> bool;
    /// `module` consumes a product of `producer`.
    fn feeds(&self, producer: u32, module: u32) -> bool;

    /// Runs what the running `module` has recorded, after the commands of all that precede it, and
    /// holds the thread until then.
    fn run_now(&self, _module: u32, _commands: Box<Recording>) -> Result {
        crate::bail!("an async module waits for the device with `await`")
    }
}

/// Whose memory a queue allocates.
#[derive(Clone, Copy)]
pub(crate) enum Lifetime<'e> {
    Event(&'e Arc<Arena>, &'e dyn Lineage),
    /// With what runs each command as soon as it is recorded, if other hooks may be running too.
    Hook(Option<&'e dyn Fn(Box<Recording>)>),
    Condition,
}

impl Lifetime<'_> {
    #[inline(never)]
    fn new_recording(&self) -> Box<Recording> {
        match self {
            Self::Event(arena, _) => arena.recording(),
            Self::Hook(_) | Self::Condition => Box::default(),
        }
    }
}

pub(crate) struct Scope<'e> {
    pub device: &'e Device,
    pub lifetime: Lifetime<'e>,
    pub stamp: u64,
    pub event: EventId,
}

/// Records a module's device work for one event or one hook.
///
/// Commands run later, in the order recorded, and only if the module succeeds. Host data is
/// captured at the call. In the hook of a run or a block, each command runs before its call returns.
pub struct Queue<'e> {
    pub(super) scope: &'e Scope<'e>,
    pub(super) who: &'e Arc<Identity>,
    recording: Option<Box<Recording>>,
    /// The round trip that brings what is asked for now, from 1. Zero if the module makes none.
    trip: u32,
    forked: bool,
    /// Not `Send`, and invariant, so that it can neither leave the call nor be swapped.
    pinned_to_call: PhantomData<*mut &'e ()>,
}

impl<'e> Queue<'e> {
    /// `awaited`: the framework will wait for these commands, then hand out a [`Done`].
    #[inline]
    pub(crate) fn new(scope: &'e Scope<'e>, who: &'e Arc<Identity>, awaited: bool) -> Self {
        let trip = awaited.into();
        Self { scope, who, recording: None, trip, forked: false, pinned_to_call: PhantomData }
    }

    /// The number of the round trip that is due, and its commands. What follows is for the next.
    pub(crate) fn begin_trip(&mut self) -> Result<(u32, Option<Box<Recording>>)> {
        crate::ensure!(self.trip < u32::MAX, "it made 2^32 round trips in one event");
        self.trip += 1;
        Ok((self.trip - 1, self.recording.take()))
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.trip > 0
    }

    #[inline]
    pub(crate) fn has_recording(&self) -> bool {
        self.recording.is_some()
    }

    #[inline]
    pub(crate) fn take_recording(&mut self) -> Option<Box<Recording>> {
        self.recording.take()
    }

    #[inline]
    pub(crate) fn scope(&self) -> &'e Scope<'e> {
        self.scope
    }

    pub(crate) fn who(&self) -> &'e Identity {
        self.who
    }

    /// Another of the same module and event, with no commands.
    #[inline]
    pub(crate) fn blank(&self) -> Queue<'_> {
        Queue::new(self.scope, self.who, false)
    }

    #[inline]
    pub(super) fn recording(&mut self) -> &mut Recording {
        self.recording.get_or_insert_with(|| self.scope.lifetime.new_recording())
    }

    #[inline]
    pub(super) fn runs_twins(&self) -> bool {
        !self.scope.device.can.runs_cuda
    }

    #[inline]
    pub(super) fn keeps_accesses(&self) -> bool {
        self.forked || self.scope.device.can.checks_accesses
    }

    pub(super) fn push(&mut self, op: Op) {
        let (module, keep) = (self.who.module, self.keeps_accesses());
        let recording = self.recording();
        if let (Op::Move(what), true) = (&op, keep) {
            recording.accesses.extend(what.accesses());
        }
        recording.push(op, module);
        self.run_if_in_hook();
    }

    /// A hook that waited for another's recorded commands would wait for that hook's code, which may
    /// need a lock that the first one holds. So a hook leaves no command recorded and not run.
    #[inline]
    fn run_if_in_hook(&mut self) {
        if let Lifetime::Hook(Some(run)) = self.scope.lifetime {
            self.run_unless_forked(run);
        }
    }

    #[cold]
    fn run_unless_forked(&mut self, run: &dyn Fn(Box<Recording>)) {
        if let Some(recording) = self.recording.take_if(|_| !self.forked) {
            // What was declared with `address` may be for a later command.
            self.recording().lasting.clone_from(&recording.lasting);
            run(recording);
        }
    }

    /// Memory for `len` elements, not cleared. Under `sim` every byte is `0xff`.
    ///
    /// A buffer that is dropped is scratch: its memory serves later commands of the same event.
    pub fn alloc<T: Pod>(&mut self, len: usize) -> Result<Buffer<T>> {
        let buffer = self.reserve::<T>(len)?;
        if self.scope.device.can.checks_accesses {
            let view = buffer.view();
            self.touch(view, true)?;
            self.push(Op::Move(Move::poison(view.address, view.bytes())));
        }
        Ok(buffer)
    }

    /// Memory that the caller's next command fills.
    pub(super) fn reserve<T: Pod>(&mut self, len: usize) -> Result<Buffer<T>> {
        const { assert!(align_of::<T>() <= 16, "elements are aligned to 16 bytes at most") };
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        let Scope { device, lifetime, stamp, event } = *self.scope;
        let (address, home) = match lifetime {
            Lifetime::Event(arena, lineage) => {
                let me = self.who.module;
                let settled =
                    |user| if user == me { !self.forked } else { lineage.precedes(user, me) };
                let region = (bytes > 0).then(|| arena.take(stamp, bytes, settled));
                let region = region.transpose()?;
                // The arena's regions are collected only for events that have recorded.
                self.recording();
                (
                    region.map_or(0, |it| it.address),
                    Home::Event { arena: arena.clone(), region, event },
                )
            }
            Lifetime::Hook(_) | Lifetime::Condition => {
                let constant = matches!(lifetime, Lifetime::Condition);
                let lasting = Lasting::new(&device.memory, bytes, constant)?;
                (lasting.owned.region.address, Home::Lasting(lasting))
            }
        };
        let allocation = Allocation {
            address,
            bytes,
            owner: self.who.clone(),
            stamp,
            home,
            shared: false.into(),
            is_exposed: false.into(),
            has_targets: false.into(),
            links: Default::default(),
        };
        Ok(Buffer::new(Handle::first(allocation), len))
    }

    /// Keeps a value until the event's last fence has passed, also if the module fails. Outside an
    /// event it is dropped at once.
    pub(crate) fn keep(&mut self, value: impl Any + Send) {
        if let Lifetime::Event(arena, _) = self.scope.lifetime {
            arena.keep(Box::new(value));
            // The arena is emptied only after events that have recorded.
            self.recording();
        }
    }

    /// Launches `kernel` with a tuple of arguments.
    pub fn launch<S>(&mut self, kernel: &Kernel<S>, grid: Grid, args: impl Args<S>) -> Result {
        let (code, start) = self.begin_launch(kernel.index, &kernel.owner, &grid)?;
        let packed = args.pack(&mut Packer { queue: self, start, declared: &code.params });
        packed.context(|| format!("kernel `{}`", code.name))?;
        let module = self.who.module;
        let recording = self.recording();
        let args = start..recording.args.len();
        recording.push(Op::Launch { kernel: kernel.index, grid, args }, module);
        self.run_if_in_hook();
        Ok(())
    }

    /// Returns the kernel's code, and where its arguments begin in the recording.
    #[inline(always)]
    fn begin_launch(
        &mut self,
        kernel: u32,
        owner: &Identity,
        grid: &Grid,
    ) -> Result<(&'e KernelCode, usize)> {
        if owner.uid != self.who.uid {
            return Err(foreign_kernel(owner, self.who));
        }
        let (code, loaded) = &self.scope.device.kernels.declared[kernel as usize];
        check_grid(&code.name, grid, &loaded.plain)?;
        Ok((code, self.recording().args.len()))
    }

    /// Calls `branch` for each item, and lets the branches' commands overlap on the device.
    /// Commands recorded after this run after all of them. The host waits for nothing.
    ///
    /// It is an error if one branch writes memory that another uses, or if forks nest.
    pub fn fork<I: IntoIterator>(
        &mut self,
        items: I,
        mut branch: impl FnMut(&mut Self, I::Item) -> Result,
    ) -> Result {
        crate::ensure!(!self.forked, "forks cannot nest");
        self.forked = true;
        let mut starts = Vec::new();
        // Whatever a branch does, even a panic that the module catches, the fork is closed again.
        let recorded = Error::catch(|| {
            items.into_iter().enumerate().try_for_each(|(index, item)| {
                self.push(Op::Branch((index % SIDE_STREAMS) as u8));
                starts.push(self.recording().accesses.len());
                branch(self, item)
            })
        });
        let conflict = if starts.is_empty() { None } else { self.join(&starts) };
        self.forked = false;
        self.run_if_in_hook();
        let Some((first, second)) = conflict else { return recorded };
        recorded?;
        crate::bail!(
            "branches {first} and {second} of a fork race: one writes memory that the other uses"
        )
    }

    /// Closes a fork whose branches' accesses begin at `starts`. Returns two branches that race.
    fn join(&mut self, starts: &[usize]) -> Option<(usize, usize)> {
        self.push(Op::Join);
        let recording = self.recording();
        let conflict = first_conflict(&recording.accesses, starts)?;
        // Should the module go on regardless, the branches run one after the other.
        let fork = recording.commands.iter_mut().rev().skip(1);
        for command in fork.take_while(|command| !matches!(command.op, Op::Join)) {
            if let Op::Branch(side) = &mut command.op {
                *side = 0;
            }
        }
        Some(conflict)
    }

    /// Declares that the next command reads `view` through its address: a [`raw`](Self::raw)
    /// command, or a launch that gets the pointer inside a [`Value`](super::Value).
    pub fn address<'a, T: Pod>(&mut self, view: impl Into<View<'a, T>>) -> Result<DevicePtr<T>> {
        let view = view.into();
        self.touch(view, false).map(|()| view.device_ptr())
    }

    /// Like [`address`](Self::address), for memory that the next command writes.
    pub fn address_mut<'a, T: Pod>(
        &mut self,
        view: impl Into<ViewMut<'a, T>>,
    ) -> Result<DevicePtr<T>> {
        let view = view.into().0;
        self.touch(view, true).map(|()| view.device_ptr())
    }

    /// Lends the CUDA stream to `work`, for a library such as cuBLAS. It is ordered and fenced
    /// like any other command, and never replayed. An error from it counts as a device fault.
    ///
    /// An instance's raw commands for one event all run before those for its next event, so the
    /// library may have one work area for each instance. For that, their submissions are not
    /// batched, and an event stays in a serial or limited module until they have run.
    ///
    /// # Safety
    /// `work` puts all its device work on the lent stream, and does not keep the stream. That work
    /// touches only the library's own memory and what was declared just before with
    /// [`address`](Self::address) and [`address_mut`](Self::address_mut), and those buffers are
    /// still alive at this call.
    pub unsafe fn raw(&mut self, work: impl FnOnce(RawStream<'_>) -> Result + Send + 'static) {
        let closures = &mut self.recording().closures;
        closures.push(Some(Box::new(work)));
        let index = closures.len() - 1;
        self.push(Op::Raw(index));
    }

    /// A value that `assemble` builds from other pending values once they have arrived.
    pub fn later<T>(
        &self,
        assemble: impl FnOnce(&Done) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let Scope { stamp, event, .. } = *self.scope;
        Pending { open: Box::new(assemble), owner: self.who.clone(), stamp, event, trip: self.trip }
    }
}

#[cold]
fn foreign_kernel(owner: &Identity, user: &Identity) -> Error {
    let (owner, user) = (&owner.label, &user.label);
    Error::new(format_args!("a kernel of module `{owner}` was launched by module `{user}`"))
}

#[inline]
pub(super) fn check_grid(kernel: &str, grid: &Grid, limits: &Limits) -> Result {
    Excess::of(grid, limits).map_or(Ok(()), |excess| Err(excess.describe(kernel, grid, limits)))
}

/// The part of a grid that cannot be launched.
enum Excess {
    Threads,
    Blocks,
    SharedBytes,
}

impl Excess {
    #[inline]
    fn of(grid: &Grid, limits: &Limits) -> Option<Self> {
        let Grid { blocks, threads, shared_bytes } = *grid;
        let allowed = 1..=limits.threads_per_block.into();
        if !allowed.contains(&grid.threads_per_block()) || threads[2] > 64 {
            Some(Self::Threads)
        } else if blocks[0] > i32::MAX as u32 || blocks[1].max(blocks[2]) > 65_535 {
            Some(Self::Blocks)
        } else {
            (shared_bytes > limits.shared_bytes).then_some(Self::SharedBytes)
        }
    }

    #[cold]
    fn describe(self, kernel: &str, grid: &Grid, limits: &Limits) -> Error {
        let Grid { blocks, threads, shared_bytes } = *grid;
        let problem = match self {
            Self::Threads => format!(
                "a block of {threads:?} threads cannot be launched: it takes 1 to {}, and 64 at most along z",
                limits.threads_per_block
            ),
            Self::Blocks => format!(
                "a grid of {blocks:?} blocks is beyond CUDA's limits of 2^31 - 1, 65535 and 65535"
            ),
            Self::SharedBytes => format!(
                "{shared_bytes} bytes of dynamic shared memory are more than the {} available",
                limits.shared_bytes
            ),
        };
        Error::new(format_args!("kernel `{kernel}`: {problem}"))
    }
}

/// Two branches with conflicting accesses. Branch `i`'s accesses begin at `starts[i]`.
fn first_conflict(accesses: &[Access], starts: &[usize]) -> Option<(usize, usize)> {
    let ends = starts.iter().skip(1).copied().chain([accesses.len()]);
    let mut all: Vec<(Access, usize)> = (starts.iter().zip(ends).enumerate())
        .flat_map(|(branch, (&start, end))| accesses[start..end].iter().map(move |&a| (a, branch)))
        .collect();
    all.sort_by_key(|(access, _)| access.address);
    all.iter().enumerate().find_map(|(index, (access, branch))| {
        let overlapping = all[index + 1..].iter();
        overlapping
            .take_while(|(other, _)| other.address < access.address + access.bytes)
            .find(|(other, other_branch)| other_branch != branch && other.conflicts_with(access))
            .map(|&(_, other_branch)| (other_branch.min(*branch), other_branch.max(*branch)))
    })
}
