//! The digest by which shards and attempts are known to be of one job.

use serde_json::{Map, Value};

use crate::config::{Description, ModuleSpec};
use crate::module::Registry;

/// It covers what changes the results, and not how that is spelled.
pub(super) fn fingerprint(registry: &Registry, description: &Description) -> String {
    let process = &description.process;
    let mut computed = description.resolved.clone();
    if let Value::Object(tables) = &mut computed {
        tables.remove("device");
        tables.remove("include");
        if let Some(Value::Object(input)) = tables.get_mut("input") {
            input.remove("split");
            if input.is_empty() {
                tables.remove("input");
            }
        }
        let outcome =
            serde_json::json!([process.events, process.warmup, process.seed, process.skip_errors]);
        tables.insert("process".to_owned(), outcome);
        let orders = orders(registry, description);
        if !orders.is_empty() {
            tables.insert("orders".to_owned(), orders.into());
        }
    }
    computed.sort_all_objects();
    unify_numbers(&mut computed);
    crate::digest::of_json(&computed)
}

/// Makes `20.0` into `20`. A negative zero stays, since it can give other results.
fn unify_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(unify_numbers),
        Value::Object(table) => table.values_mut().for_each(unify_numbers),
        Value::Number(number) if number.is_f64() => {
            let is_whole = |x: &f64| (*x as i64 as f64).to_bits() == x.to_bits();
            if let Some(whole) = number.as_f64().filter(is_whole) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

/// The keys as they are written, of each [ordered table](crate::Module::ORDERED_TABLES). They are
/// taken from the modules' own parameters, since `like` and variations have a say in the order.
fn orders(registry: &Registry, description: &Description) -> Map<String, Value> {
    let mut orders = Map::new();
    let mut add = |section, variation: &str, spec: &ModuleSpec| {
        let Some(kind) = registry.find(section, &spec.type_name.text) else { return };
        for key in kind.ordered_tables {
            let (path, mut found) = (Vec::from_iter(key.split('.')), Map::new());
            find_orders(&spec.params, &path, "", &mut found);
            if !found.is_empty() {
                let name = format!("{section}.{}@{variation}.{key}", spec.label.text);
                orders.insert(name, found.into());
            }
        }
    };
    add("source", "", &description.source);
    description.modules.iter().for_each(|spec| add("modules", "", spec));
    description.outputs.iter().for_each(|output| add("outputs", "", &output.module));
    for variation in &description.variations {
        let name = &variation.name.text;
        variation.changed.iter().for_each(|spec| add("modules", name, spec));
        variation.outputs.iter().for_each(|output| add("outputs", name, &output.module));
    }
    orders
}

/// Adds to `found` the keys of the tables at `path` below `table`, whose own dotted key is `at`.
fn find_orders(table: &toml::Table, path: &[&str], at: &str, found: &mut Map<String, Value>) {
    let Some((first, rest)) = path.split_first() else {
        found.insert(at.to_owned(), table.keys().cloned().collect());
        return;
    };
    for (key, value) in table.iter().filter(|(key, _)| *first == "*" || key == first) {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for (index, inner) in items.iter().filter_map(toml::Value::as_table).enumerate() {
            find_orders(inner, rest, &format!("{at}.{key:?}.{index}"), found);
        }
    }
}
