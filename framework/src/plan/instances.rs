//! Making one module's instances, and checking what they declare.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use super::{Action, PlannedModule};
use crate::backend::KernelCode;
use crate::config::{ModuleSpec, keys};
use crate::error::{Error, ErrorKind, Result};
use crate::id::Identity;
use crate::module::{
    AnyConditions, Built, Common, CostMeter, Declarations, Environment, ModuleType, Role, Setup,
};
use crate::product::Tag;

pub(super) fn locate(mut error: Error, spec: &ModuleSpec, kind: &ModuleType) -> Error {
    let is_labelled = kind.role != Role::Source;
    if is_labelled
        && error.parameter_key() == Some("like")
        && (kind.schema)()["properties"].get("like").is_none()
    {
        error = Error::parameter("like", "stands in place of `type`; give only one of the two");
    }
    let key =
        error.parameter_key().and_then(|key| spec.keys.iter().find(|(other, _)| other == key));
    let what = match kind.role {
        Role::Source => "the source".to_owned(),
        Role::Output => format!("output `{}`", spec.label.text),
        _ => format!("module `{}`", spec.label.text),
    };
    let place = key.map_or(&spec.label.place, |(_, place)| place);
    let error = error.at_mark(|text| {
        let strings = spec.strings.iter().filter(|it| it.text == text).map(|it| &it.place);
        strings.filter(|it| it.follows(place)).min_by_key(|it| it.span.start)
    });
    error.context(format_args!("{what} ({})", kind.name)).with_kind(ErrorKind::Config).at(place)
}

fn parse(kind: &ModuleType, spec: &ModuleSpec) -> Result<Box<dyn Any>> {
    let framework_keys: Vec<&str> = match kind.role.section() {
        "source" => keys::INPUT.iter().map(|key| key.name).collect(),
        "modules" => keys::MODULE.iter().map(|key| key.name).collect(),
        "outputs" => vec!["select", "variations"],
        _ => Vec::new(),
    };
    Error::catch(|| (kind.parse)(&spec.params, &framework_keys))
}

/// Tokens are trusted to have the types that the first instance declared.
fn check_agreement(first: &Declarations, later: &Declarations) -> Result {
    crate::ensure!(first.agrees_with(later), "its instances declare different inputs or products");
    Ok(())
}

type Instantiated = (PlannedModule, Option<Box<dyn AnyConditions>>);

pub(super) fn instantiate(
    kind: &ModuleType,
    index: u32,
    spec: &ModuleSpec,
    environment: &dyn Environment,
    kernels: &mut Vec<Arc<KernelCode>>,
) -> Result<Instantiated> {
    let whole = kind.serial.then(CostMeter::start);
    let params = parse(kind, spec)?;
    let who = Identity::new(index, &spec.label.text);
    let mut module = PlannedModule::new(Arc::new(who.clone()), Action::Call, &kind.name);
    let (mut common, mut maker) = (Common::default(), None);
    let count = if kind.serial {
        1
    } else {
        environment.job().streams + usize::from(kind.role == Role::Source)
    };
    module.instances.get_mut().reserve_exact(count);
    let mut spare = Declarations::default();
    for instance in 0..count {
        let (declared, started) =
            (std::mem::take(&mut spare), (instance + 1 == count).then(Instant::now));
        let mut setup =
            Setup { who: module.who.clone(), environment, common: &mut common, kernels, declared };
        match Error::catch(|| (kind.build)(&*params, &mut setup))? {
            Built::Instance(built) => module.instances.get_mut().push(built),
            Built::Conditions(built) => maker = Some(built),
        }
        if let Some(started) = started {
            module.instance_time =
                started.elapsed().saturating_sub(setup.declared.shared_cost.time);
        }
        if instance == 0 {
            module.declared = setup.declared;
        } else {
            check_agreement(&module.declared, &setup.declared)?;
            spare = setup.declared.emptied();
        }
    }
    module.fixed_bytes = whole.map_or(module.declared.shared_cost, CostMeter::stop).bytes;
    let limits = [kind.serial.then_some(1), spec.concurrency, module.declared.concurrency];
    let concurrency = limits.into_iter().flatten().min();
    let place = spec.label.place.clone();
    let role = common.chosen_role.unwrap_or(kind.role);
    let action = match role {
        Role::Source => Action::Unpack,
        Role::ExternalWork | Role::ExternalFilter => Action::Acquire,
        Role::Output => Action::Select(0),
        _ => Action::Call,
    };
    Ok((
        PlannedModule {
            role: Some(role),
            action,
            serial: kind.serial,
            concurrency,
            common,
            place,
            ..module
        },
        maker,
    ))
}

/// Adds `count` instances to a module that is made. Its `common` part has been taken out of it.
pub(super) fn instantiate_more(
    kind: &ModuleType,
    spec: &ModuleSpec,
    (module, common): (&PlannedModule, &mut Common),
    environment: &dyn Environment,
    kernels: &mut Vec<Arc<KernelCode>>,
    count: usize,
) -> Result {
    let (params, files) = (parse(kind, spec)?, common.files.len());
    for _ in 0..count {
        let (who, declared) = (module.who.clone(), Declarations::default());
        let mut setup = Setup { who, environment, common, kernels, declared };
        let built = Error::catch(|| (kind.build)(&*params, &mut setup));
        let declared = setup.declared;
        // The job's files must not depend on how many spare streams it can afford.
        let has_own_file = common.files.drain(files..).count() > 0;
        crate::ensure!(!has_own_file, "each of its instances has an output file of its own");
        if let Built::Instance(built) = built? {
            check_agreement(&module.declared, &declared)?;
            module.instances.lock().push(built);
        }
    }
    Ok(())
}

pub(super) fn lacks_a_twin(module: &PlannedModule) -> bool {
    module.common.kernels.iter().any(|(_, code)| code.twin.is_none())
}

pub(super) fn check(module: &PlannedModule) -> Result {
    let (inputs, products) = (module.declared.inputs.len(), &module.declared.products);
    match module.role {
        Some(Role::Source) => crate::ensure!(inputs == 0, "a source cannot consume products"),
        Some(Role::Conditions) => crate::ensure!(
            inputs == 0 && products.len() == 1,
            "conditions cannot consume or put products"
        ),
        Some(Role::Analyzer | Role::Output) => {
            crate::ensure!(products.is_empty(), "it is of a kind that cannot put products")
        }
        _ => {}
    }
    for (index, (instance, _)) in products.iter().enumerate() {
        let twice = products[..index].iter().any(|(other, _)| other == instance);
        crate::ensure!(
            !twice,
            "it declares two products named `{}`",
            Tag::from(&*module.who.label).with_instance(instance)
        );
    }
    Ok(())
}
