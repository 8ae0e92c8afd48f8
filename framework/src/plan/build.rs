//! Making every module of a configuration, with errors that point into its file.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::instances::{check, instantiate, instantiate_more, lacks_a_twin, locate};
use super::names::Viewpoint;
use super::{Action, PlannedConditions, PlannedModule, decisions};
use crate::backend::{KernelCode, KernelForm};
use crate::config::wildcards::Matcher;
use crate::config::{Description, ModuleSpec};
use crate::error::{Error, Place, Result, suggest};
use crate::id::Identity;
use crate::module::tally::Book;
use crate::module::{
    Common, Environment, FileRules, InputFiles, JobInfo, ModuleType, OutputFile, Registry,
};
use crate::product::table::{ColumnType, DynTable, Schema};
use crate::product::{ProductType, Tag};

pub(super) const DECISIONS: &str = "paths";

pub(super) struct Parts<'d> {
    /// Source, conditions, modules, what variations add, outputs, and then `paths`.
    pub modules: Vec<PlannedModule>,
    pub specs: Vec<&'d ModuleSpec>,
    /// The labels that tags can name, which those of outputs are not.
    pub labels: HashMap<&'d str, usize>,
    pub first_output: usize,
    pub path_names: HashSet<&'d str>,
    pub conditions: Vec<PlannedConditions>,
    pub kernels: Vec<Arc<KernelCode>>,
    pub decisions: Schema,
    /// By path, the modules that put `paths:NAME`.
    pub decision_modules: HashMap<&'d str, usize>,
    pub endless_source: bool,
    built: Vec<bool>,
}

/// The first modules of [`Parts`], kept while the description grows by its variations.
#[derive(Default)]
pub(super) struct Made {
    modules: Vec<PlannedModule>,
    conditions: Vec<PlannedConditions>,
    kernels: Vec<Arc<KernelCode>>,
    endless_source: bool,
}

impl Made {
    pub fn extent(&self) -> [usize; 3] {
        [self.modules.len(), self.conditions.len(), self.kernels.len()]
    }

    /// Drops all that was made since it had this [`extent`](Self::extent).
    pub fn truncate(&mut self, [modules, conditions, kernels]: [usize; 3]) {
        self.modules.truncate(modules);
        self.conditions.truncate(conditions);
        self.kernels.truncate(kernels);
    }
}

pub(super) fn place_of<'s>(spec: &'s ModuleSpec, text: &str) -> &'s Place {
    let find = |text: &str| spec.strings.iter().find(|string| string.text == text);
    // A clone's input was written without its variation.
    let nominal = || {
        let (label, rest) = text.split_once('@')?;
        find(&format!("{label}{}", rest.find(':').map_or("", |at| &rest[at..])))
    };
    let label = || find(text.split(':').next()?);
    find(text).or_else(nominal).or_else(label).map_or(&spec.label.place, |string| &string.place)
}

fn sections(description: &Description) -> impl Iterator<Item = (&'static str, &ModuleSpec)> {
    std::iter::once(("source", &description.source))
        .chain(description.conditions.iter().map(|spec| ("conditions", spec)))
        .chain(description.modules.iter().map(|spec| ("modules", spec)))
        .chain(description.outputs.iter().map(|output| ("outputs", &output.module)))
}

impl<'d> Parts<'d> {
    /// With a stand-in for each module that is not `made` yet.
    pub fn new(description: &'d Description, made: Made) -> Self {
        let Made { mut modules, conditions, kernels, endless_source } = made;
        let specs: Vec<&ModuleSpec> = sections(description).map(|(_, spec)| spec).collect();
        let outputs = specs.len() - description.outputs.len()..specs.len();
        let built = (0..=specs.len()).map(|it| it < modules.len() || it == specs.len()).collect();

        let paths = description.paths.iter().flatten().map(|path| path.name.text.as_str());
        let decisions: Schema = paths.clone().map(|name| (name, ColumnType::Bool)).collect();
        let labels = specs.iter().map(|spec| spec.label.text.as_str()).chain([DECISIONS]);
        modules.extend(labels.clone().zip(0..).skip(modules.len()).map(|(label, index)| {
            let who = Arc::new(Identity::new(index, label));
            PlannedModule::new(who, Action::Decisions, "decisions")
        }));
        let table =
            ProductType { schema: Some(decisions.clone()), ..ProductType::of::<DynTable>() };
        modules[specs.len()].declared.products.push((String::new(), table));
        Self {
            labels: labels.zip(0..).filter(|(_, index)| !outputs.contains(index)).collect(),
            first_output: outputs.start,
            path_names: paths.collect(),
            built,
            modules,
            specs,
            conditions,
            kernels,
            decisions,
            decision_modules: HashMap::new(),
            endless_source,
        }
    }

    pub fn into_made(self) -> Made {
        let Self { mut modules, conditions, kernels, endless_source, specs, built, .. } = self;
        modules.truncate(built[..specs.len()].iter().take_while(|built| **built).count());
        Made { modules, conditions, kernels, endless_source }
    }

    fn module_of(&self, tag: &Tag) -> Result<usize> {
        self.labels.get(tag.label()).copied().ok_or_else(|| {
            let mut known: Vec<&str> = self.labels.keys().copied().collect();
            known.retain(|label| !label.contains('@'));
            known.sort_unstable();
            Error::config(format_args!(
                "no module has the label `{}`{}",
                tag.label(),
                suggest(tag.label(), known)
            ))
        })
    }

    /// That of the product `tag`, if it is a tally.
    pub fn book(&self, tag: &Tag) -> Result<Option<&Arc<Book>>> {
        if tag.label() == DECISIONS {
            return Ok(None);
        }
        Ok(self.modules[self.product(tag)?.0].common.book(tag.instance()))
    }

    /// For a product that is consumed in each event.
    pub fn refuse_tally(&self, tag: &Tag) -> Result {
        crate::ensure!(
            self.book(tag)?.is_none(),
            "`{tag}` is a tally of runs or blocks, which is not known while their events run; \
             write it with an output of tallies, or consume a `Lagged` condition that is made of it"
        );
        Ok(())
    }

    /// The module that puts `tag`, and the product's position among that module's.
    pub fn product(&self, tag: &Tag) -> Result<(usize, usize)> {
        if let Some(path) = decisions::path_of(self, tag)? {
            return Ok((self.decision_modules[path], 0));
        }
        let module = self.module_of(tag)?;
        let products = &self.modules[module].declared.products;
        let index = products.iter().position(|(instance, _)| instance == tag.instance());
        index.map(|index| (module, index)).ok_or_else(|| {
            let mut left_out = self.modules[module].common.left_out.iter().flatten();
            if let Some((_, reason)) = left_out.find(|(instance, _)| instance == tag.instance()) {
                return Error::config(format_args!("`{tag}` is left out: {reason}"));
            }
            let known: Vec<Tag> =
                products.iter().map(|(instance, _)| tag.with_instance(instance)).collect();
            let hint = if known.is_empty() {
                "; it puts nothing".to_owned()
            } else {
                suggest(tag.as_str(), known.iter().map(Tag::as_str))
            };
            Error::config(format_args!("module `{}` has no product `{tag}`{hint}", tag.label()))
        })
    }
}

/// What one module can ask while it is made.
pub(super) struct Surroundings<'a> {
    pub parts: &'a Parts<'a>,
    pub kinds: &'a [&'a ModuleType],
    pub description: &'a Description,
    pub matcher: &'a RefCell<Matcher>,
    /// The lists of wildcards that the module's first instance had expanded.
    pub matched: RefCell<HashMap<Vec<Tag>, Vec<Tag>>>,
    index: usize,
    spec: &'a ModuleSpec,
    job: &'a JobInfo,
    /// The modules that have to be made first, because this one asked for their products.
    missing: RefCell<Vec<usize>>,
    reads: RefCell<BTreeSet<PathBuf>>,
    /// Where each string first stands. A source's instances each resolve all of its many files.
    places: OnceCell<HashMap<&'a str, &'a Place>>,
}

impl<'a> Surroundings<'a> {
    fn new(
        parts: &'a Parts<'a>,
        index: usize,
        kinds: &'a [&'a ModuleType],
        description: &'a Description,
        job: &'a JobInfo,
        matcher: &'a RefCell<Matcher>,
    ) -> Self {
        let (spec, (matched, missing, reads, places)) = (parts.specs[index], Default::default());
        Self {
            parts,
            kinds,
            description,
            matcher,
            matched,
            index,
            spec,
            job,
            missing,
            reads,
            places,
        }
    }

    pub fn viewpoint(&self) -> Viewpoint<'a> {
        let variations = &self.description.variations;
        Viewpoint { parts: self.parts, variations, module: self.index }
    }

    pub fn place(&self, text: &str) -> &'a Place {
        let strings = self.spec.strings.iter().rev();
        let places = self.places.get_or_init(|| strings.map(|it| (&*it.text, &it.place)).collect());
        places.get(text).copied().unwrap_or_else(|| place_of(self.spec, text))
    }

    /// Fails unless all these modules are made. This one is then tried again when they are.
    pub fn require(&self, modules: impl Iterator<Item = usize>) -> Result {
        let mut missing = modules.filter(|&module| !self.parts.built[module]).peekable();
        let Some(&first) = missing.peek() else { return Ok(()) };
        self.missing.borrow_mut().extend(missing);
        crate::bail!("module `{}` is not made yet", self.parts.modules[first].who.label)
    }

    fn file_at(&self, path: &Path, place: &Place) -> OutputFile {
        let part = self.job.shard.map(|shard| OutputFile::part_name(path, shard));
        let discard = self.description.process.discard_outputs;
        OutputFile::given_at(part.unwrap_or(path.into()), discard, place.clone())
    }
}

impl Environment for Surroundings<'_> {
    fn job(&self) -> &JobInfo {
        self.job
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        let path = self.place(&path.to_string_lossy()).directory().join(path);
        self.reads.borrow_mut().insert(path.clone());
        path
    }

    fn place_of_text(&self, text: &str) -> Place {
        self.place(text).clone()
    }

    fn nominal(&self) -> Option<&Common> {
        let original = self.viewpoint().original();
        (original != self.index).then(|| &self.parts.modules[original].common)
    }

    fn provided(&self) -> &[Arc<dyn std::any::Any + Send + Sync>] {
        &self.kinds[self.index].provided
    }

    fn file_rules(&self) -> FileRules {
        let Description { process, input, .. } = self.description;
        // Only the source's files are the input. Nothing else could do without one of its own.
        FileRules { threads: process.threads, skips_bad: input.skips_bad_files && self.index == 0 }
    }

    fn output_file(&self, path: &Path) -> Result<OutputFile> {
        let place = place_of(self.spec, &path.to_string_lossy());
        let path = place.directory().join(path);
        let file = self.file_at(&path, place);
        let (label, Some(variation)) = self.viewpoint().origin() else { return Ok(file) };
        let nominal = &self.parts.modules[self.viewpoint().original()];
        if nominal.common.files.iter().all(|other| other.path() != file.path()) {
            return Ok(file);
        } else if !OutputFile::new(path.clone(), false).is_renamed() {
            let advice =
                if self.viewpoint().is_output() { ", or give it `variations = []`" } else { "" };
            let problem = format_args!(
                "it would write to {} as `{label}` does; vary that name{advice}",
                path.display()
            );
            return if file.is_discarded() { Ok(file) } else { Err(Error::new(problem).at(place)) };
        }
        // A clone writes `out.noisy.csv` beside `out.csv`.
        let mut extension = std::ffi::OsString::from(variation);
        extension.extend(path.extension().into_iter().flat_map(|old| [".".as_ref(), old]));
        Ok(self.file_at(&path.with_extension(extension), place))
    }

    fn book(&self, tag: &Tag) -> Result<Option<&Arc<Book>>> {
        let find = || {
            let tag = &self.viewpoint().resolve(tag)?;
            self.require([self.parts.module_of(tag)?].into_iter())?;
            self.parts.book(tag)
        };
        find().map_err(|error| error.at(place_of(self.spec, tag.as_str())))
    }

    fn schema(&self, tag: &Tag) -> Result<Schema> {
        let find = || {
            let tag = &self.viewpoint().resolve(tag)?;
            if decisions::path_of(self.parts, tag)?.is_some() {
                return Ok(decisions::schema());
            }
            let module = self.parts.module_of(tag)?;
            self.require([module].into_iter())?;
            self.parts.refuse_tally(tag)?;
            let kind = &self.parts.modules[module].declared.products[self.parts.product(tag)?.1].1;
            kind.columns().ok_or_else(|| {
                Error::new(format_args!("`{tag}` is a `{}`, which is no table", kind.name()))
            })
        };
        find().map_err(|error| error.at(place_of(self.spec, tag.as_str())))
    }
}

pub(super) fn find_types<'r>(
    registry: &'r Registry,
    description: &Description,
) -> Result<Vec<&'r ModuleType>> {
    sections(description).map(|(section, spec)| find_type(registry, section, spec)).collect()
}

/// Makes the first modules, as many as there are `kinds`, unless they are made already.
pub(super) fn modules(
    parts: &mut Parts<'_>,
    kinds: &[&ModuleType],
    description: &Description,
    job: &JobInfo,
) -> Result {
    parts.endless_source = kinds[0].endless;
    let (matcher, mut has_begun) = (RefCell::default(), vec![false; kinds.len()]);
    for first in 0..kinds.len() {
        // Modules that each wait for the next, with all that they still wait for.
        let mut waiting = vec![(first, Vec::new())];
        while let Some((index, missing)) = waiting.last_mut() {
            let index = *index;
            has_begun[index] = true;
            match missing.pop() {
                None if parts.built[index] => drop(waiting.pop()),
                None => *missing = build(parts, index, kinds, description, job, &matcher)?,
                Some(next) if parts.built[next] => {}
                Some(next) if has_begun[next] => {
                    let label = |module: usize| parts.modules[module].who.label.as_str();
                    let ring = waiting.iter().map(|it| it.0).skip_while(|&other| other != next);
                    let mut ring: Vec<&str> = ring.chain([next]).map(label).collect();
                    ring.reverse();
                    let message = format!(
                        "the modules form a cycle: {}; each consumes the one before",
                        ring.join(" -> ")
                    );
                    return Err(
                        Error::config(message).at(place_of(parts.specs[index], label(next)))
                    );
                }
                Some(next) => waiting.push((next, Vec::new())),
            }
        }
    }
    Ok(())
}

pub(super) fn find_type<'r>(
    registry: &'r Registry,
    section: &'static str,
    spec: &ModuleSpec,
) -> Result<&'r ModuleType> {
    let name = &spec.type_name.text;
    registry.find(section, name).ok_or_else(|| {
        let here = registry.types().filter(|kind| kind.role.section() == section);
        let hint = match registry.types().find(|kind| kind.name == *name) {
            Some(other) => format!("; that type belongs under [{}]", other.role.section()),
            None => suggest(name, here.map(|kind| kind.name.as_str())),
        };
        Error::config(format_args!("unknown type `{name}` in [{section}]{hint}"))
            .at(&spec.type_name.place)
    })
}

/// Makes all instances of one module, or names the modules that have to be made first.
fn build(
    parts: &mut Parts<'_>,
    index: usize,
    kinds: &[&ModuleType],
    description: &Description,
    job: &JobInfo,
    matcher: &RefCell<Matcher>,
) -> Result<Vec<usize>> {
    let (spec, kind) = (parts.specs[index], kinds[index]);
    let mut kernels = std::mem::take(&mut parts.kernels);
    let known_kernels = kernels.len();
    let surroundings = Surroundings::new(parts, index, kinds, description, job, matcher);
    let mut attempt = |form: &ModuleType| {
        kernels.truncate(known_kernels);
        let (module, maker) = instantiate(form, index as u32, spec, &surroundings, &mut kernels)?;
        Ok((PlannedModule { is_on_cpu: !std::ptr::eq(form, kind), ..module }, maker))
    };
    let can = job.backend.capabilities();
    let on_cpu = kind.on_cpu.as_ref().filter(|_| description.device.kernels != KernelForm::Source);
    let made: Result<_> = match on_cpu {
        Some(on_cpu) if can.runs_at_once => attempt(on_cpu),
        // A simulated device is there to test the device code, so that runs wherever it can.
        Some(on_cpu) if !can.runs_cuda => match attempt(kind) {
            Ok((module, _)) if lacks_a_twin(&module) => attempt(on_cpu),
            made => made,
        },
        _ => attempt(kind),
    };
    let (missing, reads) = (surroundings.missing.take(), surroundings.reads.take());
    kernels.truncate(if missing.is_empty() { usize::MAX } else { known_kernels });
    parts.kernels = kernels;
    if !missing.is_empty() {
        return Ok(missing);
    }
    let checked = made.and_then(|made| check(&made.0).map(|()| made));
    let (mut module, maker) = checked.map_err(|error| locate(error, spec, kind))?;
    let InputFiles { paths, others, .. } = &module.common.input_files;
    module.reads = reads.into_iter().chain(paths.iter().chain(others).cloned()).collect();
    if let Some(maker) = maker {
        module.action = Action::Condition { index: parts.conditions.len() as u32, form: 0 };
        parts.conditions.push(PlannedConditions { maker, uploads: Vec::new() });
    }
    (parts.modules[index], parts.built[index]) = (module, true);
    Ok(Vec::new())
}

/// Gives each module that has an instance for each stream `count` more. After an error some have them.
pub(super) fn add_instances(
    parts: &mut Parts<'_>,
    kinds: &[&ModuleType],
    description: &Description,
    job: &JobInfo,
    count: usize,
) -> Result {
    let (matcher, mut kernels) = (RefCell::default(), std::mem::take(&mut parts.kernels));
    let added = kinds.iter().enumerate().try_for_each(|(index, &kind)| {
        if parts.modules[index].serial {
            return Ok(());
        }
        let mut common = std::mem::take(&mut parts.modules[index].common);
        let module = &parts.modules[index];
        let kind = kind.on_cpu.as_deref().filter(|_| module.is_on_cpu).unwrap_or(kind);
        let surroundings = Surroundings::new(parts, index, kinds, description, job, &matcher);
        let made = (module, &mut common);
        let added =
            instantiate_more(kind, parts.specs[index], made, &surroundings, &mut kernels, count);
        let added = added.map_err(|error| error.context(module.title()));
        let reads = surroundings.reads.take();
        parts.modules[index].common = common;
        parts.modules[index].reads.extend(reads);
        added
    });
    parts.kernels = kernels;
    added
}
