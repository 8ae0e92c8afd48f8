//! Telling the source and the modules which of their columns are consumed, and each consumer where its
//! columns are.

use std::collections::{HashMap, HashSet};

use super::build::Parts;
use super::{Plan, PlannedModule, graph};
use crate::config::Description;
use crate::error::{Error, ErrorKind, Result};
use crate::module::{Consumed, Instance, Narrowed, Role, Want};
use crate::product::table::Schema;
use crate::product::{Conversion, ProductType};

/// What one input of a module needs of a product.
#[derive(Clone)]
pub(crate) struct ColumnUse {
    /// The module that puts the product, and the product's position among that module's.
    product: (usize, usize),
    /// The names of the columns, which the product need not have. `None` is all.
    columns: Option<Schema>,
    /// The module itself takes the columns by position, and no conversion takes them by name for it.
    is_picked: bool,
}

impl ColumnUse {
    /// `first_copy` is the first step from the product to the form that is wanted.
    pub(super) fn new(
        product: (usize, usize),
        want: &Want,
        first_copy: Option<&(Conversion, ProductType)>,
    ) -> Self {
        let (columns, is_picked) = match (want, first_copy) {
            (Want::Table(picked) | Want::DeviceTable(picked), _) => {
                (picked.clone(), picked.is_some())
            }
            (Want::Any, _) => (Some(Schema::none()), false),
            (Want::Typed(_), Some((Conversion::Columns(_), to))) if to.needs_only_own_columns => {
                (to.schema.clone(), false)
            }
            (Want::Typed(_), _) => (None, false),
        };
        Self { product, columns, is_picked }
    }
}

/// For each of a module's products, the columns that `uses` need of it, if any needs it.
fn consumed_columns<'u>(
    module: &PlannedModule,
    uses: impl Iterator<Item = &'u ColumnUse>,
) -> Vec<Option<Schema>> {
    let products = &module.declared.products;
    let mut by_product: Vec<Vec<&ColumnUse>> = vec![Vec::new(); products.len()];
    uses.for_each(|used| by_product[used.product.1].push(used));
    let consumed = |((_, kind), uses): (&(String, ProductType), Vec<&ColumnUse>)| {
        let declared = kind.schema.as_ref().filter(|_| !uses.is_empty())?;
        let mut names = HashSet::new();
        for used in uses {
            names.extend(used.columns.as_ref().unwrap_or(declared).iter().map(|(name, _)| name));
        }
        Some(declared.iter().filter(|(name, _)| names.contains(name)).collect())
    };
    products.iter().zip(by_product).map(consumed).collect()
}

/// Tells a module which `columns` of its products are consumed, and notes what it then does without.
fn narrow(module: &mut PlannedModule, columns: &[Option<Schema>]) -> Result<Narrowed> {
    let (binding, books) = (&module.binding, &module.common.books[..]);
    let tell = |instance: &mut Box<dyn Instance>| {
        let mut consumed = Consumed { binding, columns, books, narrowed: Narrowed::default() };
        instance.prepare_input(&mut consumed).map(|()| consumed.narrowed)
    };
    let tell_all = || {
        let mut instances = module.instances.lock();
        let Some((last, others)) = instances.split_last_mut() else {
            return Ok(Narrowed::default());
        };
        let narrowed = tell(last)?;
        // Of a source, only the last instance reads.
        for instance in others.iter_mut().filter(|_| module.role != Some(Role::Source)) {
            crate::ensure!(tell(instance)? == narrowed, "its instances narrow different tables");
        }
        Ok(narrowed)
    };
    let narrowed = Error::catch(tell_all).map_err(|error| {
        let context = format!("{} ({})", module.title(), module.type_name);
        error.context(context).with_kind(ErrorKind::Config).at(&module.place)
    })?;
    for &product in &narrowed.products {
        module.declared.products[product].1.schema.clone_from(&columns[product]);
    }
    for (&input, kept) in &narrowed.inputs {
        module.declared.inputs[input].1 = Want::Table(Some(kept.clone()));
        let used = &mut module.column_uses[input];
        (used.columns, used.is_picked) = (Some(kept.clone()), true);
    }
    Ok(narrowed)
}

/// Narrows the modules that can run, each after all of its consumers. That comes before the graph is
/// made, since the downloads in it depend on the result. Modules in a cycle are left for it to refuse.
pub(super) fn narrow_modules(parts: &mut Parts<'_>, description: &Description) -> Result {
    let mut can_run = graph::run_unasked(parts, description);
    let modules = &mut parts.modules;
    let mut untold_consumers = vec![0; modules.len()];
    for used in modules.iter().flat_map(|module| &module.column_uses) {
        untold_consumers[used.product.0] += 1;
    }
    let mut uses: Vec<Vec<ColumnUse>> = vec![Vec::new(); modules.len()];
    let mut ready = Vec::from_iter((0..modules.len()).filter(|&it| untold_consumers[it] == 0));
    while let Some(index) = ready.pop() {
        let module = &mut modules[index];
        if can_run[index] && module.role.is_some_and(|role| role.section() == "modules") {
            narrow(module, &consumed_columns(module, uses[index].iter()))?;
        }
        for used in &module.column_uses {
            let (producer, _) = used.product;
            if can_run[index] {
                can_run[producer] = true;
                uses[producer].push(used.clone());
            }
            untold_consumers[producer] -= 1;
            ready.extend((untold_consumers[producer] == 0).then_some(producer));
        }
    }
    Ok(())
}

/// Has the source prepare its input, and narrows the tables that it asks to.
pub(super) fn narrow_source(plan: &mut Plan) -> Result {
    let running = plan.modules.iter().filter(|module| module.node.is_some());
    let uses = running.flat_map(|module| &module.column_uses).filter(|used| used.product.0 == 0);
    let columns = consumed_columns(&plan.modules[0], uses);
    let narrowed = narrow(&mut plan.modules[0], &columns)?.products;
    // The source's products have the first slots.
    forget_slots(plan, |slot| narrowed.contains(&slot) && columns[slot].is_none());
    Ok(())
}

/// Spares each event the source's hold on products that are never put, of which a file may have hundreds,
/// and on those whose consumers all run in every event: they end after it, and the last drops the product.
fn forget_slots(plan: &mut Plan, is_never_put: impl Fn(usize) -> bool) {
    let mut held = plan.list(&plan.nodes[0].holds).to_vec();
    let mut is_left_to_consumers: HashMap<u32, bool> = HashMap::new();
    for node in &plan.nodes[1..] {
        for &slot in plan.list(&node.holds) {
            *is_left_to_consumers.entry(slot).or_insert(true) &= !node.conditional;
        }
    }
    held.retain(|slot| {
        let lets_go = is_left_to_consumers.get(slot) == Some(&true);
        plan.slot_holders[*slot as usize] -= u32::from(lets_go);
        !lets_go && !is_never_put(*slot as usize)
    });
    let holds = &mut plan.nodes[0].holds;
    holds.end = holds.start + held.len() as u32;
    plan.lists[holds.start as usize..holds.end as usize].copy_from_slice(&held);
}

/// Tells the modules that can run where the columns that they picked are in each product.
pub(super) fn locate_picked(modules: &mut [PlannedModule]) -> Result {
    for index in 0..modules.len() {
        if modules[index].node.is_none() {
            continue;
        }
        for (input, used) in std::mem::take(&mut modules[index].column_uses).iter().enumerate() {
            let Some(picked) = used.columns.as_ref().filter(|_| used.is_picked) else { continue };
            let (module, product) = used.product;
            let put = modules[module].declared.products[product].1.columns();
            let put = put.expect("the columns were picked from it");
            let positions = picked.iter().map(|(name, _)| Ok(put.find(name)?.0));
            modules[index].binding.pick_columns(input, positions.collect::<Result<_>>()?);
        }
    }
    Ok(())
}
