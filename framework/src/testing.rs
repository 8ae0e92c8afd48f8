//! Testing one module: give it products, run it on any back end, and look at what it put.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::Write;
use std::sync::Arc;

use serde::Serialize;

use crate::backend::cuda;
use crate::embed::Pipeline;
use crate::error::{Context, Result};
use crate::module::{Instance, Role};
use crate::table::DynTable;
use crate::{Backend, Config, Event, Product, Registry, Setup, Tag};

/// The label of the module under test.
const LABEL: &str = "module";
const SIM_SEEDS: u64 = 4;

type Put = Box<dyn Fn(&mut Event<'_>) -> Result + Send>;
type Declare = Arc<dyn Fn(&mut Setup<'_>) -> Put + Send + Sync>;

/// Runs one module over given events.
///
/// ```
/// # use beamfence::prelude::*;
/// # #[derive(Deserialize, JsonSchema)]
/// # struct Params { src: Tag, gain: f32 }
/// # struct Scale(Token<f32>, PutToken<f32>, f32);
/// # impl Module for Scale {
/// #     type Params = Params;
/// #     fn new(params: &Params, setup: &mut Setup) -> Result<Self> {
/// #         Ok(Self(setup.consumes(&params.src), setup.produces(), params.gain))
/// #     }
/// # }
/// # impl Producer for Scale {
/// #     fn produce(&mut self, event: &mut Event) -> Result {
/// #         event.put(&self.1, event.get(&self.0)? * self.2)
/// #     }
/// # }
/// use beamfence::testing::Harness;
///
/// let mut registry = Registry::new();
/// registry.producer::<Scale>("Scale");
/// let scaled = Harness::new(&registry, "Scale", "src = 'x'\ngain = 2")?
///     .input("x", [1.0f32, 2.5])
///     .agree::<f32>("")?;
/// assert_eq!(scaled, [2.0, 5.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Harness {
    registry: Registry,
    config: Config,
    /// By label.
    inputs: BTreeMap<String, Vec<Declare>>,
    /// The number of events that each input has.
    lengths: Vec<usize>,
}

/// Puts one label's inputs.
struct Giver(Vec<Put>);

impl Instance for Giver {
    fn call(&mut self, event: &mut Event<'_>, _: &mut bool) -> Result {
        self.0.iter().try_for_each(|put| put(event))
    }

    fn read(&mut self) -> Result<Option<crate::Record<crate::module::Item>>> {
        Ok(Some(crate::Record::new(crate::module::erase_item(()))))
    }

    fn unpack(&mut self, _: &crate::module::Item, event: &mut Event<'_>) -> Result {
        self.call(event, &mut true)
    }
}

impl Harness {
    /// A module of this type, labelled `module`. `params` is the TOML of its table.
    pub fn new(registry: &Registry, type_name: &str, params: &str) -> Result<Self> {
        let mut config = Config::parse(&format!("[modules.{LABEL}]\n{params}"))?;
        config.set(&format!("modules.{LABEL}.type"), type_name)?;
        config.set("process.threads", 2)?.set("process.streams", 4)?;
        Ok(Self {
            registry: registry.clone(),
            config,
            inputs: BTreeMap::new(),
            lengths: Vec::new(),
        })
    }

    /// Gives the product `tag`, one value for each event. For a device input, give the host form.
    #[must_use]
    pub fn input<T: Product + Clone>(
        mut self,
        tag: impl Into<Tag>,
        values: impl IntoIterator<Item = T>,
    ) -> Self {
        let (tag, values): (Tag, Arc<[T]>) = (tag.into(), values.into_iter().collect());
        self.lengths.push(values.len());
        self.inputs.entry(tag.label().to_owned()).or_default().push(Arc::new(move |setup| {
            let (token, values) = (setup.produces_as(tag.instance()), values.clone());
            Box::new(move |event| {
                event.put(&token, values[(event.id().event - 1) as usize % values.len()].clone())
            })
        }));
        self
    }

    /// Sets a key of the job's configuration: `process.events` for a module without inputs,
    /// `conditions.gains` for its conditions, `device.sim.fail` to inject a fault.
    pub fn set(mut self, key: &str, value: impl Serialize) -> Result<Self> {
        self.config.set(key, value)?;
        Ok(self)
    }

    /// The module's product in each event that has it. `instance` is empty for the unnamed product.
    /// For a device product, ask for its host form.
    pub fn run<T: Product + Clone>(&self, backend: Backend, instance: &str) -> Result<Vec<T>> {
        self.collect(backend, Tag::from(LABEL).with_instance(instance))
    }

    /// A filter's decision in each event.
    pub fn decisions(&self, backend: Backend) -> Result<Vec<bool>> {
        let tables: Vec<DynTable> =
            self.clone().set("paths.passed", [LABEL])?.collect(backend, "paths".into())?;
        tables.iter().map(|table| Ok(table.values::<bool>("passed")? == [true])).collect()
    }

    /// Like [`run`](Self::run), but on `cpu`, on `sim` with several seeds, and on a GPU, each with
    /// commands issued one by one, replayed and batched. It is an error if any two differ. Without
    /// a GPU it says on standard error that `cuda` was skipped.
    pub fn agree<T: Product + Clone + PartialEq + Debug>(&self, instance: &str) -> Result<Vec<T>> {
        let expected: Vec<T> = self.run(Backend::Cpu, instance).context(|| "on cpu")?;
        let mut targets: Vec<(Backend, u64)> =
            (1..=SIM_SEEDS).map(|seed| (Backend::Sim, seed)).collect();
        match cuda::usable_gpus() {
            Ok(_) => targets.push((Backend::Cuda, 1)),
            // Not `eprintln`, which a test runner hides.
            Err(why) => {
                drop(writeln!(std::io::stderr(), "SKIPPED the comparison with cuda: {why}"))
            }
        }
        for (backend, seed) in targets {
            for (submit, batch) in [("eager", 1), ("graph", 1), ("graph", 3)] {
                let setting = format!(
                    "{backend} with submit = \"{submit}\", batch = {batch}, sim.seed = {seed}"
                );
                let variant = self
                    .clone()
                    .set("device.submit", submit)?
                    .set("device.batch", batch)?
                    .set("device.sim.seed", seed)?;
                let found: Vec<T> =
                    variant.run(backend, instance).context(|| format!("on {setting}"))?;
                if let Some(at) = (0..found.len().max(expected.len()))
                    .find(|&at| found.get(at) != expected.get(at))
                {
                    let show = |value: Option<&T>| {
                        value.map_or("nothing".to_owned(), |it| {
                            format!("{it:?}").chars().take(1000).collect()
                        })
                    };
                    let (ours, theirs) = (show(expected.get(at)), show(found.get(at)));
                    crate::bail!(
                        "result {} differs\n  on cpu: {ours}\n  on {setting}: {theirs}",
                        at + 1
                    );
                }
            }
        }
        Ok(expected)
    }

    fn collect<T: Product + Clone>(&self, backend: Backend, tag: Tag) -> Result<Vec<T>> {
        let events = self.lengths.first().copied().unwrap_or(1);
        crate::ensure!(
            self.lengths.iter().all(|&len| len == events),
            "the inputs have different numbers of events: {:?}",
            self.lengths
        );
        let mut pipeline = Pipeline::new(&self.registry, self.config.clone());
        if events == 0 || pipeline.config.get("process.events").is_none() {
            pipeline.config.set("process.events", events)?;
        }
        pipeline.config.set("device.backend", backend)?;
        let mut inputs = self.inputs.clone();
        inputs.entry("source".to_owned()).or_default();
        for (label, declare) in inputs {
            let (role, table) = if label == "source" {
                (Role::Source, label.clone())
            } else {
                (Role::Producer, format!("modules.{label}"))
            };
            let name = format!("input {label}");
            pipeline.registry.custom(&name, role, move |setup| {
                Ok(Giver(declare.iter().map(|declare| declare(setup)).collect()))
            });
            pipeline.config.set(&format!("{table}.type"), name)?;
        }
        let results = pipeline.collect(tag)?;
        pipeline.start()?.finish()?;
        Ok(results.map(|(_, product)| product).collect())
    }
}
