//! What a module declares when it is made.

use std::any::Any;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::cost::{Cost, CostMeter};
use super::tally::{Book, LaggedToken};
use super::{ColumnPicker, Counter, FileRules, InputFiles, Level, Merged, OutputFile, OutputKind};
use crate::backend::{Backend, HostKernel, KernelCode};
use crate::device::{Cuda, Kernel, Parameter, Signature, Twin, Untyped, erase_twin};
use crate::error::{Place, Result};
use crate::id::{Identity, LumiId};
use crate::product::table::{DeviceDynTable, DynTable, Schema};
use crate::product::{
    AnyToken, DeviceTableToken, Key, Product, ProductType, PutToken, TableToken, Tag, Token,
};

/// Facts about the job, for instance for a file's metadata.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobInfo {
    /// The version of beamfence.
    pub version: &'static str,
    /// The back end in use.
    pub backend: Backend,
    /// The number of EDM streams that the job starts with. It gets no more if a source or a module
    /// has called [`Setup::job`], or the program [`Job::info`](crate::Job::info).
    pub streams: usize,
    /// `process.seed`.
    pub seed: u64,
    /// Index and count, if the job is one shard of several.
    pub shard: Option<(u32, u32)>,
    /// The configuration after includes and overrides, as JSON.
    pub configuration: String,
    /// Equal for jobs that compute the same thing, whatever their threads, streams, device or shard.
    pub fingerprint: String,
}

/// What the plan knows about a module's surroundings.
pub(crate) trait Environment: super::Catalog {
    fn job(&self) -> &JobInfo;
    fn resolve(&self, path: &Path) -> PathBuf;
    fn output_file(&self, path: &Path) -> Result<OutputFile>;
    fn schema(&self, tag: &Tag) -> Result<Schema>;
    /// That of the product `tag`, if it is a tally. Like `schema`, this has its module made first.
    fn book(&self, tag: &Tag) -> Result<Option<&Arc<Book>>>;
    /// Where this string stands among the module's parameters.
    fn place_of_text(&self, _text: &str) -> Place {
        Place::default()
    }
    /// That of the module of which this one is a variation's clone.
    fn nominal(&self) -> Option<&Common> {
        None
    }
    fn provided(&self) -> &[Arc<dyn Any + Send + Sync>] {
        &[]
    }
    fn file_rules(&self) -> FileRules {
        FileRules { threads: 1, skips_bad: false }
    }
}

#[derive(Clone)]
pub(crate) enum Want {
    Typed(Box<ProductType>),
    /// With the columns that were picked, or else whole.
    Table(Option<Schema>),
    DeviceTable(Option<Schema>),
    Any,
}

impl PartialEq for Want {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Typed(ours), Self::Typed(theirs)) => {
                ours.id == theirs.id && ours.foreign == theirs.foreign
            }
            (Self::Table(ours), Self::Table(theirs)) => ours == theirs,
            (Self::DeviceTable(ours), Self::DeviceTable(theirs)) => ours == theirs,
            _ => matches!((self, other), (Self::Any, Self::Any)),
        }
    }
}

/// What one instance has declared.
#[derive(Default)]
pub(crate) struct Declarations {
    pub inputs: Vec<(Tag, Want)>,
    pub products: Vec<(String, ProductType)>,
    pub expected_time: Option<Duration>,
    pub concurrency: Option<usize>,
    pub(super) shared: usize,
    pub totals: usize,
    /// That of making what all instances share.
    pub shared_cost: Cost,
}

impl Declarations {
    /// For the next instance, which then need not allocate its lists.
    pub fn emptied(mut self) -> Self {
        self.inputs.clear();
        self.products.clear();
        Self { inputs: self.inputs, products: self.products, ..Self::default() }
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        fn products((name, kind): &(String, ProductType)) -> impl PartialEq {
            // Most names are empty, and some processors take long to compare two such dangling strings.
            (Some(name).filter(|name| !name.is_empty()), kind.id, &kind.schema, &kind.foreign)
        }
        self.inputs == other.inputs
            && self.products.iter().map(products).eq(other.products.iter().map(products))
    }
}

/// What all instances of one module have in common.
#[derive(Default)]
pub(crate) struct Common {
    shared: Vec<Arc<dyn Any + Send + Sync>>,
    /// With their indices among the job's kernels.
    pub kernels: Vec<(u32, Arc<KernelCode>)>,
    /// It can launch kernels that it does not declare, as a plug-in with CUDA code does.
    pub has_own_kernels: bool,
    pub counters: Vec<(String, Counter)>,
    pub files: Vec<OutputFile>,
    pub input_files: InputFiles,
    /// Only of a source: its `read` never waits.
    pub never_waits: bool,
    /// Only of a source.
    pub input_names: Option<super::InputNames>,
    /// By the position of a table among its products: whether that has one row or is a list, if it has said.
    pub has_one_row: std::collections::BTreeMap<usize, bool>,
    /// Only of a source: the products that it cannot put, each with the reason.
    pub left_out: Option<Vec<(String, String)>>,
    /// It can take many events in one call.
    pub is_bulk: bool,
    pub gathering: Option<super::bulk::Gathering>,
    /// That of its implementation, if its type has a choice of those.
    pub chosen_role: Option<super::Role>,
    /// If it has batches: the threads for them, which a running job puts there.
    pub batch_helpers: Option<Arc<OnceLock<super::Helpers>>>,
    /// What `check` says of it.
    pub explanation: Option<String>,
    /// Only of an output.
    pub output_kind: OutputKind,
    /// Only of an output: it does nothing with an event.
    pub needs_no_events: bool,
    /// The tallies that it makes, reads at the end, and reads at a lag.
    pub books: Vec<Arc<Book>>,
    pub read_books: Vec<Arc<Book>>,
    pub lagged: Vec<LaggedToken>,
    /// It is of the one kind whose events wait for a lagged value.
    pub(super) may_lag: bool,
    /// By [`Level`]: whether it has a [`Merged`] total.
    pub has_total: [bool; 3],
    pub can_resume: bool,
    pub(super) has_asked_for_part: AtomicBool,
    has_seen_job: AtomicBool,
}

impl Common {
    /// That of its product of this name, if that is a tally.
    pub fn book(&self, instance: &str) -> Option<&Arc<Book>> {
        self.books.iter().find(|book| book.tag.instance() == instance)
    }

    /// Whether it has called [`Setup::job`].
    pub fn has_seen_job(&self) -> bool {
        self.has_seen_job.load(Ordering::Relaxed)
    }

    /// Whether it writes, in a shard, a part that `merge` can join.
    pub fn writes_part(&self) -> bool {
        self.has_asked_for_part.load(Ordering::Relaxed)
    }
}

/// Where a module's `new` declares its inputs, products, kernels and shared state.
pub struct Setup<'s> {
    pub(crate) who: Arc<Identity>,
    pub(crate) environment: &'s dyn Environment,
    pub(crate) common: &'s mut Common,
    pub(crate) kernels: &'s mut Vec<Arc<KernelCode>>,
    pub(crate) declared: Declarations,
}

impl Setup<'_> {
    /// The module's label in the configuration. That of a variation's clone is `LABEL@VARIATION`.
    pub fn label(&self) -> &str {
        &self.who.label
    }

    /// Facts about the job.
    ///
    /// They include the number of streams. So once a source or a module has asked, the framework
    /// adds none, which can cost a GPU job most of its speed. [`backend`](Self::backend) and
    /// [`seed`](Self::seed) have no such effect, and neither has a call by an output or by conditions.
    pub fn job(&self) -> &JobInfo {
        self.common.has_seen_job.store(true, Ordering::Relaxed);
        self.environment.job()
    }

    /// The back end in use.
    pub fn backend(&self) -> Backend {
        self.environment.job().backend
    }

    /// `process.seed`.
    pub fn seed(&self) -> u64 {
        self.environment.job().seed
    }

    fn key(&self, count: usize) -> Key {
        Key { uid: self.who.uid, index: count as u32 - 1, owner: self.who.clone() }
    }

    pub(super) fn want(&mut self, tag: &Tag, want: Want) -> Key {
        self.declared.inputs.push((tag.clone(), want));
        self.key(self.declared.inputs.len())
    }

    /// Declares an input: a product or a condition. If it was put in another form of `T`, on the
    /// host or on the device, the plan inserts one copy for all its consumers.
    pub fn consumes<T: Product>(&mut self, tag: &Tag) -> Token<T> {
        Token(self.want(tag, Want::Typed(Box::new(ProductType::of::<T>()))), PhantomData)
    }

    /// Declares an input that can be any table, to be read on the host.
    pub fn consumes_table(&mut self, tag: &Tag) -> Result<TableToken> {
        let schema = self.environment.schema(tag)?;
        Ok(TableToken(self.want(tag, Want::Table(None)), schema))
    }

    /// Declares an input that can be any table, to be read on the device.
    pub fn consumes_device_table(&mut self, tag: &Tag) -> Result<DeviceTableToken> {
        let schema = self.environment.schema(tag)?;
        Ok(DeviceTableToken(self.want(tag, Want::DeviceTable(None)), schema))
    }

    /// Begins to declare an input that is some columns of any table. A source need not read the
    /// others, so this is quicker than taking the whole table, and nothing in them can fail an event.
    pub fn pick_columns(&self, tag: &Tag) -> Result<ColumnPicker> {
        Ok(ColumnPicker::new(tag.clone(), self.environment.schema(tag)?))
    }

    /// Like [`consumes_table`](Self::consumes_table), for the picked columns alone.
    pub fn consumes_columns(&mut self, columns: ColumnPicker) -> TableToken {
        let picked = columns.picked();
        TableToken(self.want(&columns.tag, Want::Table(Some(picked.clone()))), picked)
    }

    /// Like [`consumes_device_table`](Self::consumes_device_table), for the picked columns alone.
    pub fn consumes_device_columns(&mut self, columns: ColumnPicker) -> DeviceTableToken {
        let picked = columns.picked();
        DeviceTableToken(self.want(&columns.tag, Want::DeviceTable(Some(picked.clone()))), picked)
    }

    /// Makes this module run after the one that puts `tag`, whatever its type. Nothing is copied.
    pub fn depends_on(&mut self, tag: &Tag) -> AnyToken {
        AnyToken(self.want(tag, Want::Any))
    }

    pub(super) fn offer<T>(&mut self, instance: &str, kind: ProductType) -> PutToken<T> {
        self.declared.products.push((instance.to_owned(), kind));
        PutToken(self.key(self.declared.products.len()), PhantomData)
    }

    /// Declares the product whose tag is the module's label.
    pub fn produces<T: Product>(&mut self) -> PutToken<T> {
        self.produces_as("")
    }

    /// Declares the product `label:instance`.
    pub fn produces_as<T: Product>(&mut self, instance: &str) -> PutToken<T> {
        self.offer(instance, ProductType::of::<T>())
    }

    /// Declares a table with these columns. `instance` is empty for the unnamed product.
    pub fn produces_table(&mut self, instance: &str, schema: &Schema) -> PutToken<DynTable> {
        self.offer(
            instance,
            ProductType { schema: Some(schema.clone()), ..ProductType::of::<DynTable>() },
        )
    }

    /// Like [`produces_table`](Self::produces_table), for a table on the device.
    pub fn produces_device_table(
        &mut self,
        instance: &str,
        schema: &Schema,
    ) -> PutToken<DeviceDynTable> {
        self.offer(
            instance,
            ProductType { schema: Some(schema.clone()), ..ProductType::of::<DeviceDynTable>() },
        )
    }

    /// Declares a kernel by its C++ name, such as `scale` or `fit<4>`, with the Rust `twin` that
    /// stands in for it on `cpu` and `sim`. The parameters `S` are checked against the compiled
    /// kernel at load.
    ///
    /// # Safety
    /// With every grid and argument that this module launches it with, the kernel touches only the
    /// memory of its arguments and what they retain, writes none that it was given to read, and has
    /// no race among its own threads.
    pub unsafe fn kernel<S: Signature>(
        &mut self,
        source: Cuda,
        name: &str,
        twin: impl Twin<S>,
    ) -> Kernel<S> {
        self.declare_kernel(source, name, S::parameters(), Some(erase_twin(twin)))
    }

    /// Like [`kernel`](Self::kernel), with no twin. On `cpu` and `sim` the kernel then runs from
    /// its source, which needs a C++ compiler, unless the module has a
    /// [CPU implementation](crate::Registry::on_cpu).
    ///
    /// # Safety
    /// As for [`kernel`](Self::kernel).
    pub unsafe fn cuda_kernel<S: Signature>(&mut self, source: Cuda, name: &str) -> Kernel<S> {
        self.declare_kernel(source, name, S::parameters(), None)
    }

    /// Like [`cuda_kernel`](Self::cuda_kernel), for parameters that are known only at load.
    ///
    /// # Safety
    /// As for [`kernel`](Self::kernel).
    pub unsafe fn untyped_kernel(
        &mut self,
        source: Cuda,
        name: &str,
        parameters: Vec<Parameter>,
    ) -> Kernel<Untyped> {
        self.declare_kernel(source, name, parameters, None)
    }

    fn declare_kernel<S: 'static>(
        &mut self,
        Cuda(unit): Cuda,
        name: &str,
        parameters: Vec<Parameter>,
        twin: Option<Box<dyn HostKernel>>,
    ) -> Kernel<S> {
        let params = parameters.into_iter().map(|parameter| parameter.0).collect();
        let code = KernelCode {
            unit,
            name: name.to_owned(),
            params,
            signature: std::any::TypeId::of::<S>(),
            twin,
        };
        // Instances share their kernels, or events of different streams could not share launches.
        let known = self.common.kernels.iter().find(|(_, other)| other.is_same(&code));
        let index = known.map(|(index, _)| *index).unwrap_or_else(|| {
            let (index, code) = (self.kernels.len() as u32, Arc::new(code));
            self.kernels.push(code.clone());
            self.common.kernels.push((index, code));
            index
        });
        Kernel::new(index, self.who.clone())
    }

    /// State that all instances of this module share. `make` runs for the first instance only.
    pub fn shared<T: Send + Sync + 'static>(
        &mut self,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        if self.declared.shared == self.common.shared.len() {
            let meter = CostMeter::start();
            self.common.shared.push(Arc::new(make()?));
            self.declared.shared_cost += meter.stop();
        }
        let value = self.common.shared[self.declared.shared].clone();
        self.declared.shared += 1;
        value
            .downcast()
            .map_err(|_| crate::Error::new("its instances ask for different shared state"))
    }

    /// For a variation's clone: the state of this type that its nominal module has made with
    /// [`shared`](Self::shared). Through it, all variations can write one file.
    pub fn shared_by_nominal<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        self.environment.nominal()?.shared.iter().find_map(|it| it.clone().downcast().ok())
    }

    /// The value of this type that the program has [provided](crate::Registry::provide).
    #[doc(hidden)]
    pub fn provided<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        self.environment.provided().iter().find_map(|it| it.clone().downcast().ok())
    }

    /// A path from the parameters, resolved against the file or the command line that gave it.
    /// It counts as an input, which the job refuses to replace.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.environment.resolve(path.as_ref())
    }

    /// Declares a file that the job writes, by a path from the parameters. The framework refuses to
    /// replace one without `--force`, names a shard's part, and keeps scans away from it.
    pub fn output_file(&mut self, path: impl AsRef<Path>) -> Result<OutputFile> {
        let file = self.environment.output_file(path.as_ref())?;
        let known = self.common.files.iter().find(|other| other.path() == file.path()).cloned();
        Ok(known.unwrap_or_else(|| {
            self.common.files.push(file.clone());
            file
        }))
    }

    /// The module's counter of this name.
    pub fn counter(&mut self, name: &str) -> Counter {
        let counters = &mut self.common.counters;
        let index = counters.iter().position(|(other, _)| other == name).unwrap_or_else(|| {
            counters.push((name.to_owned(), Counter::default()));
            counters.len() - 1
        });
        counters[index].1.clone()
    }

    fn total<T>(
        &mut self,
        level: Level,
        finish: impl Fn(LumiId, T) -> Result + Send + Sync + 'static,
    ) -> Merged<T> {
        self.declared.totals += 1;
        self.common.has_total[level as usize] = true;
        Merged {
            level,
            owner: self.who.clone(),
            index: self.declared.totals,
            finish: Arc::new(finish),
        }
    }

    /// A total for each luminosity block, which instances add to in their hooks with
    /// [`Hook::merge`](crate::Hook::merge). `finish` gets it once, after the last `end_lumi`.
    ///
    /// A block that the input comes back to gets another total, and a shard's has only its own
    /// events, of which the job warns. A [tally](crate::tally) is whole in both cases.
    pub fn per_lumi<T>(
        &mut self,
        finish: impl Fn(LumiId, T) -> Result + Send + Sync + 'static,
    ) -> Merged<T> {
        self.total(Level::Lumi, finish)
    }

    /// Like [`per_lumi`](Self::per_lumi), for each run.
    pub fn per_run<T>(
        &mut self,
        finish: impl Fn(u32, T) -> Result + Send + Sync + 'static,
    ) -> Merged<T> {
        self.total(Level::Run, move |at, total| finish(at.run, total))
    }

    /// Like [`per_lumi`](Self::per_lumi), for the job. It finishes before output files are renamed.
    pub fn per_job<T>(
        &mut self,
        finish: impl Fn(T) -> Result + Send + Sync + 'static,
    ) -> Merged<T> {
        self.total(Level::Job, move |_, total| finish(total))
    }

    /// Lets at most this many events be inside the module at once. The key `concurrency` in the
    /// configuration can lower it.
    pub fn limit_concurrency(&mut self, events: usize) {
        self.declared.concurrency = Some(events.max(1));
    }

    /// For a source whose `read` never waits for another program, or for the answer to an event. Tiny
    /// events are then read several at a time even on one thread.
    pub fn reads_without_waiting(&mut self) {
        self.common.never_waits = true;
    }

    /// For an output that does nothing with an event, such as one that writes only tallies. It then
    /// does not keep the job from running [many events at once](crate::bulk), and may not get those.
    pub fn needs_no_events(&mut self) {
        self.common.needs_no_events = true;
    }

    /// Has `beamfence check` show a line about this module, such as which way it has chosen to run.
    pub fn explain(&mut self, text: impl std::fmt::Display) {
        self.common.explanation.get_or_insert_with(|| text.to_string());
    }

    /// How long the module takes for an event, so that the critical path runs first.
    pub fn expected_time(&mut self, time: Duration) {
        self.declared.expected_time = Some(time);
    }
}
