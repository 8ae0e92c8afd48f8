//! Telling the source which of its columns are consumed, and each consumer where its columns are.

use std::collections::{HashMap, HashSet};

use super::{Plan, PlannedModule};
use crate::error::{Error, ErrorKind, Result};
use crate::module::{Consumed, Want};
use crate::product::table::Schema;
use crate::product::{Conversion, ProductType};

/// What one input of a module needs of a product.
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

/// For each of the source's products, the columns that modules which can run consume.
fn consumed_columns(modules: &[PlannedModule]) -> Vec<Option<Schema>> {
    let products = &modules[0].declared.products;
    let mut uses: Vec<Vec<&ColumnUse>> = vec![Vec::new(); products.len()];
    let running = modules.iter().filter(|module| module.node.is_some());
    for used in running.flat_map(|module| &module.column_uses).filter(|it| it.product.0 == 0) {
        uses[used.product.1].push(used);
    }
    let consumed = |((_, kind), uses): (&(String, ProductType), Vec<&ColumnUse>)| {
        let declared = kind.schema.as_ref().filter(|_| !uses.is_empty())?;
        let mut names = HashSet::new();
        for used in uses {
            names.extend(used.columns.as_ref().unwrap_or(declared).iter().map(|(name, _)| name));
        }
        Some(declared.iter().filter(|(name, _)| names.contains(name)).collect())
    };
    products.iter().zip(uses).map(consumed).collect()
}

/// Has the source prepare its input, and narrows the tables that it asks to.
pub(super) fn narrow_source(plan: &mut Plan) -> Result {
    let modules = &mut plan.modules;
    let (columns, source) = (consumed_columns(modules), &modules[0]);
    let narrowed = vec![false; columns.len()];
    let books = &source.common.books;
    let mut consumed = Consumed { source: &source.binding, columns, narrowed, books };
    let prepare = || {
        let mut instances = source.instances.lock();
        instances.last_mut().expect("a source has a reader").prepare_input(&mut consumed)
    };
    Error::catch(prepare).map_err(|error| {
        let context = format!("{} ({})", source.title(), source.type_name);
        error.context(context).with_kind(ErrorKind::Config).at(&source.place)
    })?;
    let Consumed { columns, narrowed, .. } = consumed;
    for (index, (_, kind)) in modules[0].declared.products.iter_mut().enumerate() {
        if narrowed[index] {
            kind.schema.clone_from(&columns[index]);
        }
    }
    // The source's products have the first slots.
    forget_slots(plan, |slot| narrowed[slot] && columns[slot].is_none());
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
