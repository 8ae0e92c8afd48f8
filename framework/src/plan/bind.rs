//! Giving every product a slot and every input its product, with copies where forms differ.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;

use super::build::{Parts, place_of};
use super::columns::{self, ColumnUse};
use super::copies::{Convert, ConvertOnDevice, DOWNLOAD};
use super::routes::{self, Route};
use super::{Action, PlannedModule};
use crate::config::Description;
use crate::error::{Error, ErrorKind, Result};
use crate::id::Identity;
use crate::module::{Instance, Want};
use crate::product::table::CastKernel;
use crate::product::{Binding, Conversion, ProductType, Tag};

pub(super) struct Slot {
    pub module: usize,
    pub kind: ProductType,
    pub tag: Tag,
}

/// One input of a module, with the route to it from its product's slot.
struct Input {
    module: usize,
    tag: Tag,
    slot: usize,
    route: Route,
}

pub(super) fn inputs(
    parts: &mut Parts<'_>,
    description: &Description,
    streams: usize,
) -> Result<Vec<Slot>> {
    let mut slots = Vec::new();
    for (index, module) in parts.modules.iter_mut().enumerate() {
        module.binding = Binding::new(&module.who, slots.len() as u32);
        let label = Tag::from(&*module.who.label);
        let slot = |(instance, kind): &(String, ProductType)| Slot {
            module: index,
            kind: kind.clone(),
            tag: label.with_instance(instance),
        };
        slots.extend(module.declared.products.iter().map(slot));
    }
    let mut inputs = Vec::new();
    for module in 0..parts.specs.len() {
        for (tag, want) in parts.modules[module].declared.inputs.clone() {
            let (slot, route, used) = find_route(parts, &slots, &tag, &want)
                .map_err(|it| locate(it, parts, module, &tag))?;
            parts.modules[module].column_uses.push(used);
            inputs.push(Input { module, tag, slot, route });
        }
    }
    columns::narrow_modules(parts, description)?;
    narrow_downloads(&mut inputs, parts, &slots);
    let mut copies: HashMap<(usize, TypeId), usize> = HashMap::new();
    for Input { module, tag, mut slot, route, .. } in inputs {
        for (conversion, kind) in route {
            slot = match copies.get(&(slot, kind.id)) {
                Some(&copy) => copy,
                None => {
                    copies.insert((slot, kind.id), slots.len());
                    insert_copy(parts, &mut slots, slot, (conversion, kind), streams)
                        .map_err(|error| locate(error, parts, module, &tag))?
                }
            };
        }
        parts.modules[module].binding.add_input(tag, slot as u32, &slots[slot].kind);
    }
    Ok(slots)
}

fn locate(error: Error, parts: &Parts<'_>, module: usize, tag: &Tag) -> Error {
    let context = format!("module `{}`", parts.modules[module].full_label());
    let place = place_of(parts.specs[module], tag.as_str());
    error.context(context).with_kind(ErrorKind::Config).at(place)
}

/// The slot of the product `tag`, the route from there, and the columns that this needs of it.
fn find_route(
    parts: &Parts<'_>,
    slots: &[Slot],
    tag: &Tag,
    want: &Want,
) -> Result<(usize, Route, ColumnUse)> {
    let (module, product) = parts.product(tag)?;
    parts.refuse_tally(tag)?;
    let slot = parts.modules[module].binding.first_product as usize + product;
    let mut route = routes::find(&slots[slot].kind, want, tag)?;
    let used = ColumnUse::new((module, product), want, route.first());
    if matches!(parts.modules[module].action, Action::Condition { .. }) {
        route = routes::in_one_step(route);
    }
    Ok((slot, route, used))
}

/// `inputs` are in the order in which `parts` declares them.
fn narrow_downloads(inputs: &mut [Input], parts: &Parts<'_>, slots: &[Slot]) {
    let declared = parts.modules.iter().flat_map(|module| &module.declared.inputs);
    let mut by_slot: HashMap<usize, Vec<_>> = HashMap::new();
    for (input, (_, want)) in inputs.iter_mut().zip(declared).filter(|it| !it.0.route.is_empty()) {
        by_slot.entry(input.slot).or_default().push((&mut input.route, want));
    }
    for (slot, routes) in by_slot {
        routes::narrow_download(&slots[slot].kind, routes);
    }
}

fn insert_copy(
    parts: &mut Parts<'_>,
    slots: &mut Vec<Slot>,
    from: usize,
    (conversion, kind): (Conversion, ProductType),
    streams: usize,
) -> Result<usize> {
    let (suffix, type_name, mut action) = match &conversion {
        Conversion::Download(_) | Conversion::DownloadColumns(_) => {
            ("host", DOWNLOAD, Action::Acquire)
        }
        Conversion::Upload(_) | Conversion::ColumnsAndUpload(..) => {
            ("device", "upload", Action::Call)
        }
        Conversion::DeviceColumns(it) if it.may_wait() => {
            ("columns", "conversion", Action::Acquire)
        }
        Conversion::DeviceColumns(_) | Conversion::Columns(_) => {
            ("columns", "conversion", Action::Call)
        }
    };
    let tag = slots[from].tag.clone();
    let mut label = format!("{tag}@{suffix}");
    if parts.modules[parts.specs.len()..].iter().any(|other| other.who.label == label) {
        label = format!("{label}.{}", parts.modules.len());
    }
    if let Action::Condition { index, form } = parts.modules[slots[from].module].action {
        crate::ensure!(
            form == 0 && conversion.starts_on_host(),
            "conditions `{tag}` can only be copied from the host to the device"
        );
        let uploads = &mut parts.conditions[index as usize].uploads;
        uploads.push(conversion.clone());
        action = Action::Condition { index, form: uploads.len() as u32 };
    }
    let index = parts.modules.len();
    let mut module =
        PlannedModule::new(Arc::new(Identity::new(index as u32, &label)), action, type_name);
    module.place = parts.modules[slots[from].module].place.clone();
    module.binding = Binding::new(&module.who, slots.len() as u32);
    module.binding.add_input(tag.clone(), from as u32, &slots[from].kind);
    module.declared.products.push((String::new(), kind.clone()));
    if !matches!(action, Action::Condition { .. }) {
        let kernel = matches!(&conversion, Conversion::DeviceColumns(it) if it.needs_kernel())
            .then(|| CastKernel::declare(&mut parts.kernels, module.who.clone()));
        let instance = |_| -> Box<dyn Instance> {
            match conversion.clone() {
                Conversion::DeviceColumns(conversion) => {
                    Box::new(ConvertOnDevice { conversion, kernel: kernel.clone() })
                }
                other => Box::new(Convert::new(other)),
            }
        };
        *module.instances.get_mut() = (0..streams).map(instance).collect();
    }
    parts.modules.push(module);
    slots.push(Slot { module: index, kind, tag });
    Ok(slots.len() - 1)
}
