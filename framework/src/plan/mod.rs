//! From a checked configuration to flat arrays: the only user of petgraph.
//!
//! `build` makes the modules, and `variations` their clones. `bind` gives their inputs slots and inserts
//! copies. `graph` checks them together with the `paths`, and `order` numbers them so that a lower number
//! is on a longer path to the event's end. `columns` then tells the source what is consumed of it.

mod allowance;
mod bind;
mod build;
mod bulk;
mod catalog;
mod columns;
mod copies;
mod cycles;
mod deadlock;
mod decisions;
mod graph;
mod inputs;
mod instances;
mod names;
mod order;
mod outline;
mod paths;
mod precedence;
mod routes;
mod segments;
mod siblings;
mod spares;
mod stretch;
mod tallies;
mod variations;

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

pub(crate) use self::allowance::{Allowance, Supply};
pub(crate) use self::bulk::Turn;
use self::columns::ColumnUse;
#[cfg(feature = "cli")]
pub(crate) use self::cycles::find_ring;
pub(crate) use self::inputs::Inputs;
pub(crate) use self::outline::Outline;
#[cfg(feature = "cli")]
pub(crate) use self::outline::{EdgeKind, layers};
use self::paths::Paths;
use self::precedence::Precedence;
pub(crate) use self::segments::Segment;
use self::segments::Segments;
pub(crate) use self::spares::StreamCount;
pub(crate) use self::stretch::Stretch;
use crate::backend::KernelCode;
use crate::config::Description;
use crate::error::{Error, ErrorKind, Place, Result};
use crate::id::Identity;
use crate::module::{
    AnyConditions, Common, Declarations, Instance, JobInfo, OutputKind, Registry, Role,
};
use crate::product::table::Schema;
use crate::product::{Binding, Conversion, ProductType};

/// What the scheduler does at a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Has the source turn what it has read into products.
    Unpack,
    Call,
    Acquire,
    /// Marks the event for this output. The writing comes after the event's end.
    Select(u32),
    /// Puts all paths' decisions.
    Decisions,
    /// Puts this path's decision.
    Decision(u32),
    /// Finds or makes one form of a condition. Form 0 is the value itself.
    Condition {
        index: u32,
        form: u32,
    },
}

/// A module from the configuration, or one that the plan inserted.
pub(crate) struct PlannedModule {
    pub who: Arc<Identity>,
    /// `None` if it was inserted.
    pub role: Option<Role>,
    pub action: Action,
    pub type_name: String,
    pub place: Place,
    pub declared: Declarations,
    pub common: Common,
    /// The paths that it resolved through `Setup::path` or `Setup::input_files`.
    pub reads: BTreeSet<PathBuf>,
    pub binding: Binding,
    /// One for each declared input, while the plan is made.
    pub column_uses: Vec<ColumnUse>,
    pub serial: bool,
    pub concurrency: Option<usize>,
    /// One if it is serial, else one for each stream. A source has one more, last, that reads.
    /// The scheduler takes them all.
    pub instances: Mutex<Vec<Box<dyn Instance>>>,
    /// How long one instance takes to make.
    instance_time: Duration,
    /// The memory that it takes however many streams there are.
    fixed_bytes: u64,
    /// They are of its type's CPU implementation.
    is_on_cpu: bool,
    /// `None` if nothing that can run needs it.
    pub node: Option<u32>,
}

impl PlannedModule {
    fn new(who: Arc<Identity>, action: Action, type_name: &str) -> Self {
        Self {
            who,
            role: None,
            action,
            type_name: type_name.to_owned(),
            place: Place::default(),
            declared: Declarations::default(),
            common: Common::default(),
            reads: BTreeSet::new(),
            binding: Binding::default(),
            column_uses: Vec::new(),
            serial: false,
            concurrency: None,
            instances: Mutex::default(),
            instance_time: Duration::ZERO,
            fixed_bytes: 0,
            is_on_cpu: false,
            node: None,
        }
    }

    /// The label in summaries. Outputs have their own names, so theirs are prefixed.
    pub fn full_label(&self) -> String {
        let prefix = if self.role == Some(Role::Output) { "outputs." } else { "" };
        format!("{prefix}{}", self.who.label)
    }

    /// How a message names it.
    pub fn title(&self) -> String {
        match self.role {
            Some(Role::Source) => "the source".to_owned(),
            Some(Role::Output) => format!("output `{}`", self.who.label),
            _ => format!("module `{}`", self.who.label),
        }
    }

    /// Makes `error` say that this module failed, and when.
    pub fn blame(&self, when: impl std::fmt::Display, error: Error) -> Error {
        let kind = match error.kind() {
            kind @ (ErrorKind::Device | ErrorKind::Timeout) => kind,
            _ => ErrorKind::Module,
        };
        let (title, type_name) = (self.title(), &self.type_name);
        error.context(format_args!("{title} ({type_name}) failed {when}")).with_kind(kind)
    }

    /// Whether it looks like a module with device work. Any module can have some.
    pub fn may_use_device(&self) -> bool {
        self.action != Action::Call || self.has_device_work()
    }

    /// Whether it has a kernel, or puts a product on the device.
    pub fn has_device_work(&self) -> bool {
        let puts_device_form = self.declared.products.iter().any(|(_, it)| it.download.is_some());
        !self.common.kernels.is_empty() || self.common.has_own_kernels || puts_device_form
    }

    /// For an output: whether the events that it selects have to come one by one.
    pub fn takes_single_events(&self) -> bool {
        !self.common.is_bulk && !self.common.needs_no_events
    }

    fn is_download(&self) -> bool {
        self.role.is_none() && self.type_name == copies::DOWNLOAD
    }

    /// How many events may be inside it at once, if events have to queue for it.
    pub fn gate_places(&self) -> Option<usize> {
        self.concurrency.filter(|_| self.role.is_some_and(|role| role.section() == "modules"))
    }
}

pub(crate) struct PlannedConditions {
    pub maker: Box<dyn AnyConditions>,
    /// The device forms that modules consume: form 1 and up.
    pub uploads: Vec<Conversion>,
}

/// A list in [`Plan::lists`].
pub(crate) type List = Range<u32>;

/// A node is *counted* if it and all of its producers run in every event: it is ready once they have
/// counted it down. All others are *conditional*, and cost nothing until an event's paths want them.
pub(crate) struct Node {
    pub action: Action,
    pub module: u32,
    /// How many nodes count it down.
    pub waits: u32,
    pub conditional: bool,
    /// Paths or conditional nodes may be waiting for it.
    pub is_reported: bool,
    /// It is a module that may well allocate device memory.
    pub may_use_device: bool,
    /// It puts a product that is dropped after its last consumer.
    pub frees_products: bool,
    /// The conditional nodes that consume its products.
    pub consumers: List,
    /// The nodes that it counts down.
    pub successors: List,
    /// Those that it waits for, the source, and those before it on its paths as far as paths agree.
    predecessors: List,
    /// The nodes whose products it consumes.
    pub producers: List,
    /// Those of them that run only on demand.
    pub demands: List,
    /// The nodes that it waits for: its producers, and what its sibling downloads add.
    pub awaited: List,
    /// If it is a download, the next of those that share its submission.
    pub next_sibling: Option<u32>,
    /// The slots that it holds until it has ended.
    pub holds: List,
    /// Its steps in [`Plan::paths`], or if it puts decisions, the last steps of those paths. Sorted.
    pub steps: List,
}

/// All that a small module's call needs of its node and its module, in a few bytes.
pub(crate) struct Call {
    pub binding: Binding,
    pub module: u32,
    /// It is a call with no gate, for which the scheduler has a short cut.
    pub plain: bool,
    /// Whether the node's `holds` has any slots.
    pub holds_slots: bool,
}

impl Call {
    fn new(node: &Node, module: &PlannedModule) -> Self {
        Self {
            binding: module.binding.clone(),
            module: node.module,
            plain: module.action == Action::Call && module.concurrency.is_none(),
            holds_slots: !node.holds.is_empty(),
        }
    }
}

pub(crate) struct Plan {
    pub modules: Vec<PlannedModule>,
    pub streams: StreamCount,
    pub conditions: Vec<PlannedConditions>,
    pub kernels: Vec<Arc<KernelCode>>,
    /// The source is first.
    pub nodes: Vec<Node>,
    /// By node.
    pub calls: Vec<Call>,
    /// How it runs many events at once, or why it cannot.
    pub bulk: Result<Vec<Turn>, String>,
    lists: Vec<u32>,
    pub slot_types: Arc<[Option<ProductType>]>,
    /// How many nodes hold each slot. Zero if it is kept to the event's end.
    pub slot_holders: Vec<u32>,
    /// The counted nodes, in order.
    pub counted: Vec<u32>,
    /// The conditional nodes that run in every event, but have to wait for one that does not.
    pub wanted_always: Vec<u32>,
    /// Whether a product that has to be dropped can have a consumer that does not run.
    pub has_leftovers: bool,
    /// The configuration's modules that can run, in order, each with its node.
    pub configured: Vec<(u32, u32)>,
    /// Module indices.
    pub outputs: Vec<u32>,
    /// The slots that outputs consume, sorted.
    pub written_slots: Vec<u32>,
    pub paths: Paths,
    pub decisions: Schema,
    pub endless_source: bool,
    pub inputs: Inputs,
    pub configuration_files: Vec<PathBuf>,
    pub plugins: Vec<PathBuf>,
    precedence: OnceLock<Precedence>,
    segments: OnceLock<Segments>,
}

impl Plan {
    /// It has instances for `job.streams`, and for up to `most_streams` if they may be of use.
    pub fn new(
        registry: &Registry,
        description: &Description,
        job: &JobInfo,
        most_streams: usize,
    ) -> Result<Self> {
        let registry = &*crate::plugin::extend(registry, &description.process.plugins)?;
        let spares = spares::Spares::new(job, most_streams);
        let (description, made, streams) =
            variations::make_modules(registry, description, job, spares)?;
        let description = &*description;
        let mut parts = build::Parts::new(description, made);
        decisions::insert_modules(&mut parts);
        let slots = bind::inputs(&mut parts, description, streams.streams)?;
        tallies::connect(&mut parts, &slots, description)?;
        let mut plan = order::nodes(parts, slots, description, streams)?;
        tallies::check_shard(&plan.modules, job)?;
        columns::narrow_source(&mut plan)?;
        plan.inputs = Inputs::new(&plan.modules[0], description, plan.endless_source)?;
        columns::locate_picked(&mut plan.modules)?;
        let call = |node: &Node| Call::new(node, &plan.modules[node.module as usize]);
        plan.calls = plan.nodes.iter().map(call).collect();
        plan.bulk = bulk::turns(&plan, &description.process);
        if plan.bulk.is_ok() && plan.gatherings().next().is_some() {
            // Its calls are large already, and each further stream would hold as many events again.
            plan.streams = StreamCount { streams: job.streams, shortage: None };
        }
        Ok(plan)
    }

    #[inline]
    pub fn list(&self, list: &List) -> &[u32] {
        &self.lists[list.start as usize..list.end as usize]
    }

    /// The downloads after `node` that share its submission.
    pub fn later_siblings(&self, node: u32) -> impl Iterator<Item = u32> {
        let next = |node: &u32| self.nodes[*node as usize].next_sibling;
        std::iter::successors(next(&node), next)
    }

    #[inline]
    pub fn output(&self, output: u32) -> &PlannedModule {
        &self.modules[self.outputs[output as usize] as usize]
    }

    #[inline]
    pub fn output_kind(&self, output: u32) -> OutputKind {
        self.output(output).common.output_kind
    }

    /// Whether some output takes events in input order.
    pub fn needs_order(&self) -> bool {
        (0..self.outputs.len() as u32).any(|it| self.output_kind(it) != OutputKind::Unordered)
    }

    pub fn precedence(&self) -> &Precedence {
        self.precedence.get_or_init(|| Precedence::new(self))
    }

    /// The segment of the commands that `node` records: in its first call, or once it is `resumed`.
    pub fn segment(&self, node: u32, resumed: bool) -> Segment {
        self.segments.get_or_init(|| Segments::new(self)).of(node, resumed)
    }

    /// The longest chain of nodes, where each module takes `time(module)`.
    pub fn critical_path(&self, time: impl Fn(u32) -> f64) -> f64 {
        let mut ends: Vec<f64> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            let start = self
                .list(&node.predecessors)
                .iter()
                .map(|&it| ends[it as usize])
                .fold(0.0, f64::max);
            ends.push(start + time(node.module));
        }
        ends.into_iter().fold(0.0, f64::max)
    }
}
