//! `schema`: the JSON Schema of configurations, with the parameters of every registered type.

use serde_json::{Map, Value, json};

use crate::Registry;
use crate::config::keys::{self, Key, Kind};

/// Nothing is `required`, since a file may leave any key to its includes or to `--set`.
pub(super) fn schema(registry: &Registry) -> Value {
    let strings = json!({"type": ["array", "string"], "items": {"type": "string"}});
    let described = |mut schema: Value, text: &str| {
        schema["description"] = text.into();
        schema
    };
    let mut definitions = Map::new();
    let mut module = |section, own| module(registry, section, own, &mut definitions);
    let labelled =
        |entry, text| described(json!({"type": "object", "additionalProperties": entry}), text);
    let select = described(
        strings.clone(),
        "Write the events that pass any of these paths. `*` and `?` are wildcards, and `!` leaves \
         some out. Default: all.",
    );
    // A type may have a parameter of this name, which need not be a list.
    let chosen = json!({
        "description": "Write the output again for these variations. Default: those that it depends on.",
    });
    let output_keys = Map::from_iter([("select".into(), select), ("variations".into(), chosen)]);
    // The types are not known here, so neither are the keys below a label.
    let changes = json!({"type": "object", "additionalProperties": {"type": "object"}});
    let variation = json!({
        "type": "object",
        "properties": {"conditions": changes, "modules": changes, "outputs": changes},
        "patternProperties": {"^(conditions|modules|outputs)\\.": true},
        "additionalProperties": false,
    });
    let properties = json!({
        "include": described(strings.clone(), "Files to read first. This file's keys win."),
        "override": described(json!({"type": "object"}), "Dotted keys that win over the rest of this file."),
        "process": section(keys::PROCESS),
        "device": section(keys::DEVICE),
        "source": module("source", properties(keys::INPUT)),
        "input": section(keys::INPUT_TABLE),
        "conditions": labelled(module("conditions", Map::new()), "Data with intervals of validity, by label."),
        "modules": labelled(module("modules", properties(keys::MODULE)), "Modules, by label."),
        "sequences": labelled(strings.clone(), "Lists of labels that paths and other sequences can name."),
        "paths": labelled(strings, "Lists of labels and sequences. `!` inverts a decision, and `-` ignores it."),
        "variations": labelled(variation, "Changed keys, by name. Each clones the modules that depend on its changes."),
        "outputs": labelled(module("outputs", output_keys), "Outputs, by label."),
    });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "beamfence configuration",
        "type": "object",
        "properties": properties,
        "additionalProperties": false,
        "$defs": definitions,
    })
}

fn section(keys: &[Key]) -> Value {
    json!({"type": "object", "properties": properties(keys), "additionalProperties": false})
}

fn properties(keys: &[Key]) -> Map<String, Value> {
    let property = |key: &Key| {
        let mut schema = match key.kind {
            Kind::Integer(least, most) => {
                json!({"type": "integer", "minimum": least, "maximum": most})
            }
            Kind::IntegerOrAuto(least, most) => json!({"anyOf": [
                {"type": "integer", "minimum": least, "maximum": most},
                {"const": "auto"},
            ]}),
            Kind::Limit => json!({"type": "integer", "minimum": -1}),
            Kind::Flag => json!({"type": "boolean"}),
            Kind::Choice(names) => json!({"enum": names}),
            Kind::Time(_) => json!({"type": ["string", "number"]}),
            Kind::Bytes => json!({"type": ["string", "integer"]}),
            Kind::File => json!({"type": "string"}),
            Kind::Files | Kind::EventIds => {
                json!({"type": ["array", "string"], "items": {"type": "string"}})
            }
            Kind::Shard => json!({"type": "string", "pattern": "^[0-9]+/[0-9]+$"}),
            Kind::Devices => {
                json!({"type": ["array", "integer"], "items": {"type": "integer"}, "uniqueItems": true})
            }
            Kind::Section(keys) => section(keys),
        };
        schema["description"] = key.help.into();
        (key.name.to_owned(), schema)
    };
    keys.iter().map(property).collect()
}

/// A table whose `type` says which parameters it has beside the framework's `own` keys.
fn module(
    registry: &Registry,
    section: &str,
    mut own: Map<String, Value>,
    definitions: &mut Map<String, Value>,
) -> Value {
    let (mut names, mut cases) = (Vec::new(), Vec::new());
    for (index, kind) in registry.types().filter(|kind| kind.role.section() == section).enumerate()
    {
        let id = format!("{section}-{index}");
        let mut params = (kind.schema)();
        relocate(&mut params, &id);
        if let Some(object) = params.as_object_mut() {
            object.retain(|key, _| {
                !["$schema", "required", "additionalProperties"].contains(&key.as_str())
            });
            let is_closed =
                !["oneOf", "anyOf", "allOf"].iter().any(|key| object.contains_key(*key));
            object.insert("additionalProperties".into(), (!is_closed).into());
            own.keys().map(String::as_str).chain(["type"]).for_each(|key| {
                if key != "variations" || params["properties"][key].is_null() {
                    params["properties"][key] = true.into();
                }
            });
        }
        for property in params["properties"].as_object_mut().into_iter().flat_map(Map::values_mut) {
            if property["type"] == "array" && property["items"]["type"] == "string" {
                property["type"] = json!(["array", "string"]);
            }
        }
        definitions.insert(id.clone(), params);
        cases.push(json!({
            "if": {"properties": {"type": {"const": kind.name}}, "required": ["type"]},
            "then": {"$ref": format!("#/$defs/{id}")},
        }));
        names.push(&kind.name);
    }
    own.insert(
        "type".into(),
        json!({"description": "`beamfence modules` lists the types.", "enum": names}),
    );
    let mut schema = json!({"type": "object", "properties": own});
    if section != "source" {
        // Beside a `type` it is that type's parameter, which need not be a string.
        let help = "In place of `type`: the label whose type and keys this table starts from.";
        schema["properties"]["like"] = json!({"description": help});
        let is_label = json!({"properties": {"like": {"type": "string"}}});
        cases.push(json!({"if": {"required": ["type"]}, "else": is_label}));
    }
    if !cases.is_empty() {
        schema["allOf"] = cases.into();
    }
    schema
}

/// Points a schema's references to its own parts at where it will stand.
fn relocate(schema: &mut Value, id: &str) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| relocate(item, id)),
        Value::Object(object) => {
            for (key, value) in object {
                match value.as_str().and_then(|target| target.strip_prefix('#')) {
                    Some(target) if key == "$ref" => {
                        *value = format!("#/$defs/{id}{target}").into()
                    }
                    _ => relocate(value, id),
                }
            }
        }
        _ => {}
    }
}
