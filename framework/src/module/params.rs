//! From a module's table in the configuration to its `Params`.

use erased_serde::Deserializer;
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
    let mut parsed = None;
    let mut fill = |from: &mut dyn Deserializer<'_>| {
        erased_serde::deserialize(from).map(|params| parsed = Some(params))
    };
    parse_with(table, framework_keys, schema::<P>, &mut fill)?;
    Ok(parsed.expect("it is filled unless there is an error"))
}

/// The type is erased so that this, and the three layers of its deserializer, are compiled once. For
/// each type, they would be most of the time that a crate of modules takes to build.
fn parse_with(
    table: &toml::Table,
    framework_keys: &[&str],
    schema: fn() -> Value,
    fill: &mut dyn FnMut(&mut dyn Deserializer<'_>) -> erased_serde::Result<()>,
) -> Result {
    let (mut unknown, mut track) = (None, serde_path_to_error::Track::new());
    let mut note = |path: serde_ignored::Path<'_>| {
        unknown.get_or_insert_with(|| path.to_string().replace("?.", ""));
    };
    let watched = serde_ignored::Deserializer::new(toml::Value::Table(table.clone()), &mut note);
    let tracked = serde_path_to_error::Deserializer::new(watched, &mut track);
    let parsed = fill(&mut <dyn Deserializer<'_>>::erase(tracked));
    // A misspelt key is the better explanation of a missing one.
    if let Some(key) = unknown {
        let (schema, mut known) = (schema(), Vec::new());
        collect_keys(&schema, &mut known);
        return Err(unknown_parameter(key, known, framework_keys));
    }
    let Err(error) = parsed else { return Ok(()) };
    let (key, message) = (track.path().to_string(), error.to_string());
    // At each level of nesting, toml adds a line that names the key.
    let mut problem = message.trim_end();
    while let Some((before, last)) = problem.rsplit_once('\n')
        && last
            .strip_prefix("in `")
            .and_then(|rest| rest.strip_suffix('`'))
            .is_some_and(|it| !it.contains('`'))
    {
        problem = before.trim_end();
    }
    // A string stands for a list of one, as `--set source.files=a.csv` gives it.
    if problem.ends_with("expected a sequence")
        && let Some(one @ toml::Value::String(_)) = table.get(&key)
    {
        let mut listed = table.clone();
        listed.insert(key, vec![one.clone()].into());
        return parse_with(&listed, framework_keys, schema, fill);
    }
    let key = key.replace('[', ".").replace(']', "");
    let problem = problem.replace("missing field", "missing parameter");
    if key == "." {
        return Err(Error::new(problem));
    }
    Err(Error::new(format_args!("`{key}`: {problem}")).about(key))
}

/// The error for the dotted `key`, which suggests one of the names that the type or the framework has.
pub(crate) fn unknown_parameter<'a>(
    key: String,
    mut known: Vec<&'a str>,
    framework_keys: &[&'a str],
) -> Error {
    let name = key.rsplit('.').next().unwrap_or_default();
    known.extend(framework_keys.iter().filter(|_| name == key));
    let hint = if known.is_empty() {
        "; it takes none".to_owned()
    } else if known.contains(&name) {
        format!("; `{name}` belongs in another table of this type's parameters")
    } else {
        suggest(name, known)
    };
    Error::new(format_args!("unknown parameter `{key}`{hint}")).about(key)
}

fn collect_keys<'a>(schema: &'a Value, keys: &mut Vec<&'a str>) {
    keys.extend(
        schema["properties"].as_object().into_iter().flat_map(|it| it.keys().map(String::as_str)),
    );
    for nested in schema["$defs"].as_object().into_iter().flat_map(|it| it.values()) {
        collect_keys(nested, keys);
    }
}
