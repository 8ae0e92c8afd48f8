//! The name of a product.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A product's name: the label of its module, or `label:instance`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Tag(String);

impl Tag {
    /// The label of the module that puts the product.
    pub fn label(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(label, _)| label)
    }

    /// Which of that module's products it is. Empty for the unnamed one.
    pub fn instance(&self) -> &str {
        self.0.split_once(':').map_or("", |(_, instance)| instance)
    }

    /// Another product of the same module.
    #[must_use]
    pub fn with_instance(&self, instance: &str) -> Self {
        let label = self.label();
        Self(if instance.is_empty() { label.to_owned() } else { format!("{label}:{instance}") })
    }

    /// The tag as it was written.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Tag {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl From<String> for Tag {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
