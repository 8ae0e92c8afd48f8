//! The module types that a configuration can name.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Once};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::bulk::{
    AsBulkExternalFilter, AsBulkFilter, AsBulkProducer, BulkFilter, BulkOutput, BulkProducer,
    BulkSource,
};
use super::instance::*;
use super::outputs::{AsParallelOutput, AsUnorderedOutput};
use super::{Implementation, OutputKind, ParallelOutput, Setup, UnorderedOutput, params, traits};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Source,
    Conditions,
    Producer,
    Filter,
    Analyzer,
    ExternalWork,
    ExternalFilter,
    Output,
}

impl Role {
    /// The table of the configuration that holds such modules. Each has its own type names.
    pub fn section(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Conditions => "conditions",
            Self::Output => "outputs",
            _ => "modules",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Source => "source",
            Self::Conditions => "conditions",
            Self::Producer => "producer",
            Self::Filter => "filter",
            Self::Analyzer => "analyzer",
            Self::ExternalWork => "ExternalWork",
            Self::ExternalFilter => "ExternalWork filter",
            Self::Output => "output",
        }
    }
}

pub(crate) enum Built {
    Instance(Box<dyn Instance>),
    Conditions(Box<dyn AnyConditions>),
}

type Parse = dyn Fn(&toml::Table, &[&str]) -> Result<Box<dyn Any>> + Send + Sync;
type Build = dyn Fn(&dyn Any, &mut Setup<'_>) -> Result<Built> + Send + Sync;

#[derive(Clone)]
pub(crate) struct ModuleType {
    pub name: String,
    pub role: Role,
    pub serial: bool,
    pub endless: bool,
    pub is_async: bool,
    pub ordered_tables: &'static [&'static str],
    /// The JSON Schema of its parameters.
    pub schema: Arc<dyn Fn() -> serde_json::Value + Send + Sync>,
    pub parse: Arc<Parse>,
    /// Takes what `parse` made.
    pub build: Arc<Build>,
    pub on_cpu: Option<Box<ModuleType>>,
    pub provided: Vec<Arc<dyn Any + Send + Sync>>,
}

impl ModuleType {
    fn new<P: DeserializeOwned + JsonSchema + 'static>(
        name: &str,
        role: Role,
        build: impl Fn(&P, &mut Setup<'_>) -> Result<Built> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.to_owned(),
            role,
            serial: false,
            endless: false,
            is_async: false,
            ordered_tables: &[],
            schema: Arc::new(params::schema::<P>),
            parse: Arc::new(|table, others| Ok(Box::new(params::parse::<P>(table, others)?))),
            build: Arc::new(move |params, setup| {
                build(params.downcast_ref().expect("its own parameters"), setup)
            }),
            on_cpu: None,
            provided: Vec::new(),
        }
    }

    fn of<M: traits::Module, I: Instance + 'static>(
        name: &str,
        role: Role,
        adapt: fn(M) -> I,
    ) -> Self {
        let build = move |params: &M::Params, setup: &mut Setup<'_>| {
            Ok(Built::Instance(Box::new(adapt(M::new(params, setup)?))))
        };
        let serial = M::INSTANCES == traits::Instances::Serial;
        Self { serial, ordered_tables: M::ORDERED_TABLES, ..Self::new(name, role, build) }
    }

    fn source<M: traits::Source>(name: &str, adapt: fn(M) -> AsSource<M>) -> Self {
        Self { serial: false, endless: M::ENDLESS, ..Self::of(name, Role::Source, adapt) }
    }

    fn output<M: traits::Module, I: Instance + 'static>(
        name: &str,
        kind: OutputKind,
        adapt: fn(M) -> I,
    ) -> Self {
        let build = move |params: &M::Params, setup: &mut Setup<'_>| {
            setup.common.output_kind = kind;
            Ok(Built::Instance(Box::new(adapt(M::new(params, setup)?))))
        };
        Self {
            serial: true,
            ordered_tables: M::ORDERED_TABLES,
            ..Self::new(name, Role::Output, build)
        }
    }

    /// The same type, whose modules tell the plan that they take many events in one call.
    fn bulk(self) -> Self {
        let build = self.build;
        let build = move |params: &dyn Any, setup: &mut Setup<'_>| {
            setup.common.is_bulk = true;
            build(params, setup)
        };
        Self { build: Arc::new(build), ..self }
    }

    /// What the help calls it. To the plan, an async module is ExternalWork.
    pub fn role_name(&self) -> &'static str {
        match self.role {
            Role::ExternalWork if self.is_async => "async producer",
            Role::ExternalFilter if self.is_async => "async filter",
            role => role.name(),
        }
    }
}

/// The module types that a configuration can name.
///
/// Sources, conditions, modules and outputs each have their own names. Registering a name again
/// replaces the earlier type, so a program's own types win over bundled ones registered before.
/// That is logged as a warning when the registry is first used.
#[derive(Clone, Default)]
pub struct Registry {
    types: BTreeMap<(&'static str, String), ModuleType>,
    pub(crate) part_formats: BTreeMap<String, super::part::AnyPartFormat>,
    /// By their sources' names, in the order of registration.
    pub(crate) inspectors: Vec<(String, super::inspect::Inspector)>,
    repeats: Vec<Repeat>,
}

/// A name that was registered again.
#[derive(Clone)]
struct Repeat {
    section: &'static str,
    name: String,
    /// Shared with the registry's clones.
    warning: Arc<Once>,
}

impl Registry {
    /// A registry with no types.
    pub fn new() -> Self {
        Self::default()
    }

    fn add(&mut self, kind: ModuleType) -> &mut Self {
        if let Some(earlier) = self.insert(kind) {
            if earlier.role == Role::Source {
                self.inspectors.retain(|(name, _)| *name != earlier.name);
            }
            self.note_repeat(earlier);
        }
        self
    }

    /// Returns the type that it replaces.
    pub(crate) fn insert(&mut self, kind: ModuleType) -> Option<ModuleType> {
        self.types.insert((kind.role.section(), kind.name.clone()), kind)
    }

    fn note_repeat(&mut self, ModuleType { role, name, .. }: ModuleType) {
        self.repeats.push(Repeat { section: role.section(), name, warning: Arc::new(Once::new()) });
    }

    /// Programs register their types before they set up a log, so the warnings wait for a look-up.
    fn warn_of_repeats(&self) {
        for Repeat { section, name, warning } in &self.repeats {
            warning.call_once(|| {
                tracing::warn!(
                    "the type `{name}` is registered twice for [{section}]; the later one is used"
                );
            });
        }
    }

    /// Registers a [`Source`](crate::Source).
    pub fn source<M: traits::Source>(&mut self, name: &str) -> &mut Self {
        self.add(ModuleType::source(name, |source: M| AsSource(source, None)))
    }

    /// Registers a [`BulkSource`].
    pub fn bulk_source<M: BulkSource>(&mut self, name: &str) -> &mut Self {
        self.add(ModuleType::source(name, |source: M| AsSource(source, Some(|it| it))).bulk())
    }

    /// Registers a [`Producer`](crate::Producer).
    pub fn producer<M: traits::Producer>(&mut self, name: &str) -> &mut Self {
        self.add(ModuleType::of(name, Role::Producer, AsProducer::<M>))
    }

    /// Registers a [`Filter`](crate::Filter).
    pub fn filter<M: traits::Filter>(&mut self, name: &str) -> &mut Self {
        self.add(ModuleType::of(name, Role::Filter, AsFilter::<M>))
    }

    /// Registers an [`Analyzer`](crate::Analyzer).
    pub fn analyzer<M: traits::Analyzer>(&mut self, name: &str) -> &mut Self {
        self.add(ModuleType::of(name, Role::Analyzer, AsAnalyzer::<M>))
    }

    /// Registers an [`ExternalWork`](crate::ExternalWork) module.
    pub fn external_work<M: traits::ExternalWork>(&mut self, name: &str) -> &mut Self {
        self.add(ModuleType::of(name, Role::ExternalWork, AsExternalWork::<M>))
    }

    /// Registers an [`ExternalFilter`](crate::ExternalFilter).
    pub fn external_filter<M: traits::ExternalFilter>(&mut self, name: &str) -> &mut Self {
        self.add(ModuleType::of(name, Role::ExternalFilter, AsExternalFilter::<M>))
    }

    /// Registers an [`AsyncProducer`](crate::AsyncProducer).
    pub fn async_producer<M: traits::AsyncProducer>(&mut self, name: &str) -> &mut Self {
        let kind = ModuleType::of(name, Role::ExternalWork, AsAsync::<M>::producer);
        self.add(ModuleType { is_async: true, ..kind })
    }

    /// Registers an [`AsyncFilter`](crate::AsyncFilter).
    pub fn async_filter<M: traits::AsyncFilter>(&mut self, name: &str) -> &mut Self {
        let kind = ModuleType::of(name, Role::ExternalFilter, AsAsync::<M>::filter);
        self.add(ModuleType { is_async: true, ..kind })
    }

    /// Registers an [`Output`](crate::Output).
    pub fn output<M: traits::Output>(&mut self, name: &str) -> &mut Self {
        self.add(ModuleType::output(name, OutputKind::Serial, AsOutput::<M>))
    }

    /// Registers a [`ParallelOutput`].
    pub fn parallel_output<M: ParallelOutput>(&mut self, name: &str) -> &mut Self {
        self.add(ModuleType::output(name, OutputKind::Parallel, AsParallelOutput::<M>))
    }

    /// Registers an [`UnorderedOutput`].
    pub fn unordered_output<M: UnorderedOutput>(&mut self, name: &str) -> &mut Self {
        self.add(ModuleType::output(name, OutputKind::Unordered, AsUnorderedOutput::<M>::plain))
    }

    /// Registers a [`BulkProducer`].
    pub fn bulk_producer<M: BulkProducer>(&mut self, name: &str) -> &mut Self {
        self.add(ModuleType::of(name, Role::Producer, AsBulkProducer::<M>).bulk())
    }

    /// Registers a [`BulkFilter`].
    pub fn bulk_filter<M: BulkFilter>(&mut self, name: &str) -> &mut Self {
        self.add(ModuleType::of(name, Role::Filter, AsBulkFilter::<M>).bulk())
    }

    /// Registers a filter that [gathers](crate::bulk::Gathering) events.
    #[doc(hidden)]
    pub fn bulk_or_external_filter<M: BulkFilter + traits::ExternalFilter>(
        &mut self,
        name: &str,
    ) -> &mut Self {
        let adapt = |module: M| AsBulkExternalFilter(AsExternalFilter(module));
        self.add(ModuleType::of(name, Role::ExternalFilter, adapt).bulk())
    }

    /// Lets the types that are registered by now reach `value`, with [`Setup::provided`]. It is how the
    /// Python package ties a job to its interpreter, and no part of the stable API.
    #[doc(hidden)]
    pub fn provide<T: Send + Sync + 'static>(&mut self, value: Arc<T>) -> &mut Self {
        self.types.values_mut().for_each(|kind| kind.provided.push(value.clone()));
        self
    }

    /// Registers a [`BulkOutput`].
    pub fn bulk_output<M: BulkOutput>(&mut self, name: &str) -> &mut Self {
        let kind = ModuleType::output(name, OutputKind::Unordered, AsUnorderedOutput::<M>::bulk);
        self.add(kind.bulk())
    }

    /// Registers a producer that is implemented by one of several types with the same parameters.
    ///
    /// `choose` is called before each instance's `new`, and must choose the same every time. Both get
    /// the same values from their calls of [`Setup::shared`], in order, so a file is read only once.
    pub fn choice<P: DeserializeOwned + JsonSchema + 'static>(
        &mut self,
        name: &str,
        choose: fn(&P, &mut Setup<'_>) -> Result<Implementation<P>>,
    ) -> &mut Self {
        let build = move |params: &P, setup: &mut Setup<'_>| {
            choose(params, setup)?.build(params, setup).map(Built::Instance)
        };
        self.add(ModuleType::new(name, Role::Producer, build))
    }

    /// Registers a maker of [`Conditions`](crate::Conditions).
    pub fn conditions<C: traits::Conditions>(&mut self, name: &str) -> &mut Self {
        let build = |params: &C::Params, setup: &mut Setup<'_>| {
            setup.produces::<C::Value>();
            Ok(Built::Conditions(Box::new(C::new(params, setup)?)))
        };
        self.add(ModuleType { serial: true, ..ModuleType::new(name, Role::Conditions, build) })
    }

    /// Gives registered types a CPU implementation: the types of the same names that `register`
    /// adds. They take the same parameters, and usually put the host forms of the products.
    ///
    /// They serve on `cpu`, and on `sim` in place of a type with a kernel that has no twin.
    /// With `device.kernels = "source"` they do not.
    pub fn on_cpu(&mut self, register: impl FnOnce(&mut Registry)) -> &mut Self {
        let mut alternatives = Self::new();
        register(&mut alternatives);
        self.repeats.extend(alternatives.repeats);
        for (key, kind) in alternatives.types {
            let main = self.types.entry(key).or_insert_with(|| kind.clone());
            if let Some(earlier) = main.on_cpu.replace(Box::new(kind)) {
                self.note_repeat(*earlier);
            }
        }
        self
    }

    /// Registers a type of the framework's own, which has no parameters.
    pub(crate) fn custom<I: Instance + 'static>(
        &mut self,
        name: &str,
        role: Role,
        make: impl Fn(&mut Setup<'_>) -> Result<I> + Send + Sync + 'static,
    ) {
        let build = move |_: &traits::NoParams, setup: &mut Setup<'_>| {
            Ok(Built::Instance(Box::new(make(setup)?)))
        };
        self.insert(ModuleType {
            serial: role == Role::Output,
            ..ModuleType::new(name, role, build)
        });
    }

    pub(crate) fn types(&self) -> impl Iterator<Item = &ModuleType> {
        self.warn_of_repeats();
        self.types.values()
    }

    pub(crate) fn find(&self, section: &'static str, name: &str) -> Option<&ModuleType> {
        self.warn_of_repeats();
        self.types.get(&(section, name.to_owned()))
    }
}
