//! Module instances for streams that a job may come to want.
//!
//! They are made with the others, and not when they are wanted: modules count on every `new` and
//! `begin_job` coming before the first event.

use super::allowance::Allowance;
use super::build::{Parts, add_instances};
use super::{Action, PlannedModule};
use crate::config::Description;
use crate::module::{JobInfo, ModuleType, Role};

/// How many streams a job has instances for.
#[derive(Clone, Debug)]
pub(crate) struct StreamCount {
    pub streams: usize,
    /// Why there are fewer than it could have used.
    pub shortage: Option<String>,
}

/// Comes before the job's first instances are made.
pub(super) struct Spares {
    /// The most streams that the job could use, and what it may spend on them.
    wanted: Option<(usize, Allowance<'static>)>,
}

impl Spares {
    pub fn new(job: &JobInfo, most_streams: usize) -> Self {
        Self { wanted: (most_streams > job.streams).then(|| (most_streams, Allowance::new([]))) }
    }

    /// Every module has its instances for `job.streams`, and is of the type that `kinds` has for it.
    pub fn make(
        self,
        parts: &mut Parts<'_>,
        kinds: &[&ModuleType],
        description: &Description,
        job: &JobInfo,
    ) -> StreamCount {
        let modules = &parts.modules[..kinds.len()];
        let waits = modules.iter().any(|module| can_wait(module, job));
        let Some((most, mut allowance)) = self.wanted.filter(|_| waits) else {
            return StreamCount { streams: job.streams, shortage: None };
        };
        let each = modules.iter().filter(|it| !it.serial).map(|it| it.instance_time).sum();
        allowance.leave_out(modules.iter().map(|it| it.fixed_bytes).sum());
        allowance.note_first(job.streams, each);
        let wanted = (most - job.streams, "more instances of the modules");
        let made = check_indifference(&parts.modules).and_then(|()| {
            allowance.spend(wanted, |count| {
                // An instance of the last round may have been the first to ask.
                check_indifference(&parts.modules)?;
                add_instances(parts, kinds, description, job, count)
                    .map_err(|error| format!("no more instances can be made of {error}"))
            })
        });
        let streams = job.streams + allowance.spares();
        // A round that has failed leaves some modules with more than others.
        for module in parts.modules.iter_mut().filter(|module| !module.serial) {
            let readers = usize::from(module.role == Some(Role::Source));
            module.instances.get_mut().truncate(streams + readers);
        }
        StreamCount { streams, shortage: made.err() }
    }
}

/// Only while events wait for something can more of them than threads be of use.
fn can_wait(module: &PlannedModule, job: &JobInfo) -> bool {
    module.action == Action::Acquire
        || !job.backend.capabilities().runs_at_once && module.has_device_work()
}

/// A module that has seen the number of streams may have sized an array by it, or count its
/// instances against it. Outputs and conditions meet no streams.
fn check_indifference(modules: &[PlannedModule]) -> Result<(), String> {
    let meets_streams =
        |it: &&PlannedModule| !matches!(it.role, Some(Role::Output | Role::Conditions));
    match modules.iter().filter(meets_streams).find(|module| module.common.has_seen_job()) {
        None => Ok(()),
        Some(module) => Err(format!(
            "{} has called `Setup::job`, and so may rely on the number of streams",
            module.title()
        )),
    }
}
