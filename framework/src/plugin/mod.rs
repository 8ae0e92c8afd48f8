//! Modules in C++, from libraries that `process.plugins` names.
//!
//! include/beamfence.h is the contract, and abi.rs its mirror. A plug-in's code is trusted to keep
//! that contract, as the header beside it does. It is called only through `Call`, inside
//! `cuda::record` or `cuda::direct`, and calls back only through the table in host.rs.

mod abi;
mod call;
mod conditions;
mod cuda;
mod host;
mod instance;
mod library;
mod object;
mod parameters;
mod ports;
mod products;
mod types;

use std::borrow::Cow;
use std::collections::HashMap;

use self::library::Library;
use crate::config::Located;
use crate::error::{Error, ErrorKind, Result};
use crate::module::Registry;

/// The registry with the types of these libraries too.
pub(crate) fn extend<'r>(registry: &'r Registry, plugins: &[Located]) -> Result<Cow<'r, Registry>> {
    let (mut registry, mut loaded) = (Cow::Borrowed(registry), Vec::new());
    let mut origins = HashMap::new();
    for plugin @ Located { place, .. } in plugins {
        let path = plugin.path();
        let locate = |error: Error| {
            let context = format_args!("plug-in {}", path.display());
            error.context(context).with_kind(ErrorKind::Config).at(place)
        };
        let library = Library::open(&path).map_err(locate)?;
        if loaded.contains(&library) {
            continue;
        }
        loaded.push(library);
        for kind in library.types().map_err(locate)? {
            let (section, name) = (kind.role.section(), kind.name.clone());
            if let Some(other) = origins.insert((section, name.clone()), path.clone()) {
                return Err(locate(Error::new(match other == path {
                    true => format!("it has two types named `{name}`"),
                    false => format!("{} has a type named `{name}` too", other.display()),
                })));
            }
            // A later release may bundle a type of any name, and that must not break a plug-in.
            if registry.to_mut().insert(kind).is_some() {
                tracing::warn!(
                    "plug-in {}: its type `{name}` is used in place of the program's own{place}",
                    path.display()
                );
            }
        }
    }
    Ok(registry)
}
