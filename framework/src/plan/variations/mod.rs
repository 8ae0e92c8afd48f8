//! Variations: the nominal modules are made first, since what they declare says what to clone.
//! The clones and their paths then join the description, and the rest of the plan takes them as it
//! takes any others.

mod decisions;
mod dependence;
mod expand;
mod outputs;

use std::borrow::Cow;

use self::dependence::Dependence;
use super::build::{self, Made, Parts};
use super::names;
use super::spares::{Spares, StreamCount};
use crate::config::{Description, Variation};
use crate::error::Result;
use crate::module::{JobInfo, Registry};

/// Makes all modules. The description that comes back has the clones too.
pub(super) fn make_modules<'d>(
    registry: &Registry,
    description: &'d Description,
    job: &JobInfo,
    spares: Spares,
) -> Result<(Cow<'d, Description>, Made, StreamCount)> {
    let description = outputs::take_keys(registry, description)?;
    let kinds = build::find_types(registry, &description)?;
    let mut parts = Parts::new(&description, Made::default());
    if description.variations.is_empty() {
        build::modules(&mut parts, &kinds, &description, job)?;
        let streams = spares.make(&mut parts, &kinds, &description, job);
        let made = parts.into_made();
        return Ok((description, made, streams));
    }
    for Variation { name, changed, outputs } in &description.variations {
        if changed.is_empty() && outputs.is_empty() {
            tracing::warn!("variation `{}` changes nothing", name.text);
        }
    }

    let (nominal_kinds, output_kinds) = kinds.split_at(parts.first_output);
    build::modules(&mut parts, nominal_kinds, &description, job)?;
    let mut dependence = Dependence::new(&parts, &description);
    let mut made = parts.into_made();
    let (nominal, table_type) = (made.extent(), decisions::module_type());
    // What outputs and changed modules consume is known only once they are made. If it shows that a
    // module cannot be shared after all, they are made again with that one cloned.
    loop {
        let (mut expanded, originals) = expand::expand(&description, &mut dependence)?;
        let mut kinds = nominal_kinds.to_vec();
        let added = &expanded.modules[description.modules.len()..];
        for (spec, &original) in added.iter().zip(&originals) {
            kinds.push(build::find_type(registry, nominal_kinds[original].role.section(), spec)?);
        }
        let tables = kinds.len()..kinds.len() + added.len() - originals.len();
        kinds.extend(tables.clone().map(|_| &table_type).chain(output_kinds.iter().copied()));
        let mut parts = Parts::new(&expanded, made);
        build::modules(&mut parts, &kinds, &expanded, job)?;

        let cloned_outputs = outputs::clones(&parts, &expanded)?;
        made = parts.into_made();
        for output in cloned_outputs {
            kinds.push(build::find_type(registry, "outputs", &output.module)?);
            expanded.outputs.push(output);
        }
        let mut parts = Parts::new(&expanded, made);
        build::modules(&mut parts, &kinds, &expanded, job)?;

        if dependence.admit_consumers(&parts, &originals, &expanded) {
            let streams = spares.make(&mut parts, &kinds, &expanded, job);
            tables.for_each(|table| parts.modules[table].role = None);
            names::resolve_inputs(&mut parts, &expanded.variations)?;
            let made = parts.into_made();
            outputs::select_shared_paths(&mut expanded);
            return Ok((Cow::Owned(expanded), made, streams));
        }
        made = parts.into_made();
        made.truncate(nominal);
    }
}
