//! A plug-in's maker of conditions. Its functions are `const`, and are called on several threads at once.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::abi;
use super::call::{Call, Context};
use super::object::{Recipe, hold};
use super::ports::{Module, Output};
use super::products::{InCondition, Made};
use crate::device::Device;
use crate::error::Result;
use crate::id::LumiId;
use crate::module::AnyConditions;
use crate::product::Boxed;

pub(super) struct PluginConditions(Arc<Module>);

impl PluginConditions {
    pub fn new(module: Arc<Module>) -> Result<Self> {
        let count = module.ports.outputs.len();
        crate::ensure!(count == 1, "conditions put one product, and it declares {count}");
        Ok(Self(module))
    }
}

impl AnyConditions for PluginConditions {
    fn find_interval(&self, at: LumiId) -> Result<RangeInclusive<LumiId>> {
        let interval = self.0.functions.interval.expect("its role has this function");
        let (mut first, mut last) = (abi::Lumi::default(), abi::Lumi::default());
        // SAFETY: the instance is of the function's type.
        let body =
            |call: &mut Call| unsafe { interval(self.0.pointer(), call, &mut first, &mut last) };
        Call::direct(None, Context::At(at, None, &self.0.ports), body)?;
        Ok(first.into()..=last.into())
    }

    fn produce(&self, at: LumiId) -> Result<Boxed> {
        const DECLARED: &str = "its one token is of this form";
        let module = self.0.clone();
        if !matches!(module.ports.outputs[..], [Output::PerDevice]) {
            let Made::Table(table) = make(&module, at, None)? else { unreachable!("{DECLARED}") };
            return Ok(Box::new(table));
        }
        Ok(Box::new(Recipe(Box::new(move |device| {
            let device = hold(device);
            module.place_on(&device);
            let Made::Object(object) = make(&module, at, Some(&device))? else {
                unreachable!("{DECLARED}")
            };
            Ok(object)
        }))))
    }
}

fn make(module: &Arc<Module>, at: LumiId, device: Option<&Arc<Device>>) -> Result<Made> {
    let mut made = Vec::new();
    let context = Context::Condition(InCondition { at, module, device, made: &mut made });
    // SAFETY: the instance is of the function's type, and only a source is given an item.
    let body = |call: &mut Call| unsafe {
        (module.functions.process)(module.pointer(), call, std::ptr::null())
    };
    Call::direct(device.map(Arc::as_ref), context, body)?;
    crate::ensure!(made.len() == 1, "it put {} values for {at}, and must put one", made.len());
    Ok(made.remove(0))
}
