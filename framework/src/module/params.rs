//! From a module's table in the configuration to its `Params`.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, Result, suggest};

pub(super) fn schema<P: JsonSchema>() -> Value {
    schemars::schema_for!(P).to_value()
}

/// Refuses unknown keys, whether or not `P` does. Errors are [`about`](Error::about) their key.
/// A slip may as well be for one of the `framework_keys` that were taken out of the table.
pub(super) fn parse<P: DeserializeOwned + JsonSchema>(
    table: &toml::Table,
    framework_keys: &[&str],
) -> Result<P> {
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path<'_>| {
        unknown.get_or_insert_with(|| path.to_string().replace("?.", ""));
    };
    let watched = serde_ignored::Deserializer::new(toml::Value::Table(table.clone()), &mut note);
    let parsed = serde_path_to_error::deserialize::<_, P>(watched);
    // A misspelt key is the better explanation of a missing one.
    if let Some(key) = unknown {
        let (schema, mut known) = (schema::<P>(), Vec::new());
        collect_keys(&schema, &mut known);
        let name = key.rsplit('.').next().unwrap_or_default();
        known.extend(framework_keys.iter().filter(|_| name == key));
        let hint =
            if known.is_empty() { "; it takes none".to_owned() } else { suggest(name, known) };
        return Err(Error::new(format_args!("unknown parameter `{key}`{hint}")).about(key));
    }
    // A string stands for a list of one, as `--set source.files=a.csv` gives it.
    if let Err(error) = &parsed
        && error.inner().message().ends_with("expected a sequence")
        && let key = error.path().to_string()
        && let Some(one @ toml::Value::String(_)) = table.get(&key)
    {
        let mut listed = table.clone();
        listed.insert(key, vec![one.clone()].into());
        return parse(&listed, framework_keys);
    }
    parsed.map_err(|error| {
        let key = error.path().to_string().replace('[', ".").replace(']', "");
        let problem = error.inner().message().replace("missing field", "missing parameter");
        if key == "." {
            Error::new(problem)
        } else {
            Error::new(format_args!("`{key}`: {problem}")).about(key)
        }
    })
}

fn collect_keys<'a>(schema: &'a Value, keys: &mut Vec<&'a str>) {
    keys.extend(
        schema["properties"].as_object().into_iter().flat_map(|it| it.keys().map(String::as_str)),
    );
    for nested in schema["$defs"].as_object().into_iter().flat_map(|it| it.values()) {
        collect_keys(nested, keys);
    }
}
