//! From a plug-in's description of a type to an entry of the registry.

use std::sync::Arc;

use super::conditions::PluginConditions;
use super::instance::PluginInstance;
use super::parameters::{Given, Shape};
use super::ports::Module;
use super::{abi, cuda};
use crate::error::{Context, Result};
use crate::module::{Built, ModuleType, Role};

pub(super) fn module_type(kind: &abi::Type<'_>) -> Result<ModuleType> {
    let name = kind.name.text().into_owned();
    crate::ensure!(!name.trim().is_empty(), "one of its types has no name");
    let check = || -> Result<_> {
        let (role, shape) = (kind.role()?, Shape::new(kind.parameters)?);
        check_keys(role, &shape)?;
        Ok((role, shape))
    };
    let (role, shape) = check().context(|| format!("type `{name}`"))?;
    let schema = shape.schema(&kind.parameters.help.text());
    let (functions, hooks) = (kind.functions, kind.hooks);
    Ok(ModuleType {
        name,
        role,
        serial: role == Role::Conditions || kind.flags & abi::SERIAL != 0,
        endless: kind.flags & abi::ENDLESS != 0,
        is_async: false,
        ordered_tables: &[],
        provided: Vec::new(),
        schema: Arc::new(move || schema.clone()),
        parse: Arc::new(move |table, others| {
            Ok(Box::new(Given::new(shape.keys(), table, others)?))
        }),
        build: Arc::new(move |given, setup| {
            let given: &Given = given.downcast_ref().expect("its own parameters");
            setup.common.has_own_kernels = cuda::is_used();
            let module = Arc::new(Module::new(role, functions, given.root(), setup)?);
            Ok(match role {
                Role::Conditions => Built::Conditions(Box::new(PluginConditions::new(module)?)),
                _ => Built::Instance(Box::new(PluginInstance::new(module, hooks))),
            })
        }),
        on_cpu: None,
    })
}

/// The framework takes its own keys out of a module's table, which would leave such a parameter unset.
/// These lists cannot grow, or a plug-in that loads today would not: a type keeps any later key.
fn check_keys(role: Role, shape: &Shape) -> Result {
    let taken: &[&str] = match role {
        Role::Source => {
            &["replay", "replay_events", "first_run", "events_per_lumi", "lumis_per_run"]
        }
        Role::Conditions => &[],
        _ => &["concurrency"],
    };
    for name in shape.keys().iter().map(|key| &key.name) {
        crate::ensure!(
            name != "type" && !taken.contains(&name.as_str()),
            "its parameter `{name}` has the name of one of the framework's keys; rename it"
        );
    }
    Ok(())
}
