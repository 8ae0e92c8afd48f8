//! `--plugin`, for the commands that read no configuration.

use std::borrow::Cow;

use crate::Registry;
use crate::config::Located;
use crate::error::{Place, Result};

#[derive(clap::Args, Debug)]
pub(super) struct Plugins {
    /// Adds the types of this plug-in; may be repeated
    #[arg(long = "plugin", value_name = "LIBRARY")]
    libraries: Vec<String>,
}

impl Plugins {
    pub fn added_to(self, registry: &Registry) -> Result<Cow<'_, Registry>> {
        let located =
            self.libraries.into_iter().map(|text| Located { text, place: Place::default() });
        crate::plugin::extend(registry, &located.collect::<Vec<_>>())
    }
}
