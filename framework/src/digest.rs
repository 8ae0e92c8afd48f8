//! SHA-256 as text.

use sha2::{Digest, Sha256};

pub(crate) fn of_text(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The first half of the digits, as summaries and shards' parts store them.
pub(crate) fn of_json(value: &serde_json::Value) -> String {
    of_text(&value.to_string())[..32].to_owned()
}
