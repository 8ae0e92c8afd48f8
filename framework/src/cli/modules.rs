//! `modules`: the registered types, their parameters and their products.

use std::fmt::Write;

use serde_json::Value;

use super::plugins::Plugins;
use super::terminal::print;
use crate::Registry;
use crate::error::{Error, Result, suggest};
use crate::module::{ModuleType, Role, Want};
use crate::product::ProductType;
use crate::product::table::Schema;
use crate::scan::grid::distinct;

#[derive(clap::Args, Debug)]
pub(super) struct Modules {
    /// The type to describe
    #[arg(value_name = "TYPE")]
    name: Option<String>,
    #[command(flatten)]
    plugins: Plugins,
}

impl Modules {
    pub(super) fn run(self, registry: &Registry) -> Result {
        let registry = &*self.plugins.added_to(registry)?;
        let Some(name) = self.name else { return print(list(registry)) };
        let pages: Vec<_> = registry.types().filter(|kind| kind.name == name).map(page).collect();
        if pages.is_empty() {
            let hint = suggest(&name, registry.types().map(|kind| kind.name.as_str()));
            return Err(Error::config(format_args!("unknown type `{name}`{hint}")));
        }
        print(pages.join("\n"))
    }
}

fn list(registry: &Registry) -> String {
    let width = |of: fn(&ModuleType) -> usize| registry.types().map(of).max().unwrap_or(0);
    let (names, roles) = (width(|kind| kind.name.len()), width(|kind| kind.role_name().len()));
    let mut text = String::new();
    for section in ["source", "conditions", "modules", "outputs"] {
        for kind in registry.types().filter(|kind| kind.role.section() == section) {
            let about = prose(&(kind.schema)());
            let sentence = about.split(". ").next().unwrap_or_default().trim_end_matches('.');
            let line = format!("{:names$}  {:roles$}  {sentence}", kind.name, kind.role_name());
            _ = writeln!(text, "{}", line.trim_end());
        }
    }
    text + "\n`beamfence modules TYPE` shows a type's parameters and products.\n"
}

fn page(kind: &ModuleType) -> String {
    let schema = (kind.schema)();
    let table = match kind.role {
        Role::Source => "source".to_owned(),
        role => format!("{}.LABEL", role.section()),
    };
    let mut text = format!(
        "{} ({}, in [{table}])\n{}",
        kind.name,
        kind.role_name(),
        wrapped(&prose(&schema), 2)
    );
    let mut listed = String::new();
    parameters(&schema, &schema, "", &mut listed);
    text += if listed.is_empty() { "\nParameters: none\n" } else { "\nParameters:\n" };
    text + &listed + &declarations(kind, &schema).unwrap_or_default()
}

/// A description on one line, without the brackets of rustdoc's links.
fn prose(schema: &Value) -> String {
    let words: Vec<&str> =
        schema["description"].as_str().unwrap_or_default().split_whitespace().collect();
    words.join(" ").replace("[`", "`").replace("`]", "`")
}

fn wrapped(text: &str, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < 100) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(" ".repeat(indent) + word),
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}

fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The forms that a value may take, with references followed and `null` left out.
fn forms<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    let resolve = |schema: &'a Value| {
        let target =
            schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
        let schema = target.unwrap_or(schema);
        let is_choice = schema["anyOf"].is_array() || schema["oneOf"].is_array();
        let list = elements(&schema["anyOf"]).iter().chain(elements(&schema["oneOf"]));
        list.chain((!is_choice).then_some(schema))
    };
    // An optional choice of which one form is a reference has three levels.
    resolve(schema)
        .flat_map(resolve)
        .flat_map(resolve)
        .filter(|form| form["type"] != "null")
        .collect()
}

fn type_of(form: &Value) -> &str {
    let names = elements(&form["type"]).iter().chain([&form["type"]]);
    names.filter_map(Value::as_str).find(|name| *name != "null").unwrap_or("any value")
}

/// The key and its value, if `form` is a table that has just one, as a variant of an enum is.
fn only_key(form: &Value) -> Option<(&String, &Value)> {
    let keys = form["properties"].as_object().filter(|keys| keys.len() == 1)?;
    keys.iter().find(|(key, _)| elements(&form["required"]).iter().any(|needed| needed == *key))
}

/// The distinct words for what a value may be. `depth` ends those of a type that holds itself.
fn type_texts(root: &Value, schema: &Value, depth: usize) -> Vec<String> {
    distinct(forms(root, schema).into_iter().flat_map(|form| match type_of(form) {
        _ if !form["const"].is_null() => vec![form["const"].to_string()],
        _ if form["enum"].is_array() => {
            elements(&form["enum"]).iter().map(Value::to_string).collect()
        }
        "array" if depth < 3 && form["items"].is_object() => {
            match &type_texts(root, &form["items"], depth + 1)[..] {
                [only] => vec![format!("list of {only}")],
                several => vec![format!("list of ({})", several.join(" | "))],
            }
        }
        "array" => vec!["list".into()],
        "object" => vec!["table".into()],
        name => vec![name.into()],
    }))
}

fn type_text(root: &Value, schema: &Value) -> String {
    type_texts(root, schema, 0).join(" | ")
}

/// Describes the forms of the value at `path`: each choice as it is written, and the keys of tables.
fn describe_forms(root: &Value, schema: &Value, path: &str, text: &mut String) {
    let forms = forms(root, schema);
    let mut tables = String::new();
    for form in &forms {
        let written = match only_key(form).filter(|_| forms.len() > 1) {
            Some((key, value)) => {
                for inner in self::forms(root, value) {
                    parameters(root, inner, &format!("{path}.{key}."), &mut tables);
                }
                format!("{{ {key} = {} }}", type_text(root, value))
            }
            None if form["const"].is_string() && form["description"].is_string() => {
                form["const"].to_string()
            }
            None => {
                parameters(root, form, &format!("{path}."), &mut tables);
                continue;
            }
        };
        let about = [*form, only_key(form).map_or(*form, |(_, value)| value)].map(prose);
        *text += &match about.iter().find(|about| !about.is_empty()) {
            Some(about) => wrapped(&format!("{written}: {about}"), 8),
            None => wrapped(&written, 8),
        };
    }
    *text += &tables;
}

/// Lists the keys of a table, and below each those of the tables that it holds.
fn parameters(root: &Value, table: &Value, prefix: &str, text: &mut String) {
    for (name, schema) in table["properties"].as_object().into_iter().flatten() {
        let need = match &schema["default"] {
            _ if elements(&table["required"]).iter().any(|key| key == name) => {
                "required".to_owned()
            }
            Value::Null => "optional".to_owned(),
            // An `f32` has been widened, which shows digits that nobody wrote.
            Value::Number(n)
                if n.is_f64() && n.as_f64().is_some_and(|x| f64::from(x as f32) == x) =>
            {
                format!("default {:?}", n.as_f64().unwrap_or_default() as f32)
            }
            default => format!("default {default}"),
        };
        _ = writeln!(text, "  {prefix}{name}: {}, {need}", type_text(root, schema));
        *text += &wrapped(&prose(schema), 6);
        if prefix.matches('.').count() >= 3 {
            continue;
        }
        describe_forms(root, schema, &format!("{prefix}{name}"), text);
        for form in forms(root, schema) {
            for (inner, step) in [("items", "[]"), ("additionalProperties", ".NAME")] {
                describe_forms(root, &form[inner], &format!("{prefix}{name}{step}"), text);
            }
        }
    }
}

/// A value for a required parameter. A string is the parameter's name and a zero byte: that shows which
/// parameter a tag came from, and no file can be opened or created under it.
fn stand_in(root: &Value, name: &str, schema: &Value, depth: usize) -> Option<Value> {
    let form = *forms(root, schema).first()?;
    let depth = depth.checked_sub(1)?;
    Some(match type_of(form) {
        _ if !form["const"].is_null() => form["const"].clone(),
        _ if form["enum"].is_array() => form["enum"][0].clone(),
        "string" => format!("{name}\0").into(),
        "boolean" => false.into(),
        "array" => vec![stand_in(root, name, &form["items"], depth)?].into(),
        "object" => {
            let keys = elements(&form["required"]).iter().filter_map(Value::as_str);
            let entry = |key: &str| {
                Some((key.to_owned(), stand_in(root, key, &form["properties"][key], depth)?))
            };
            Value::Object(keys.map(entry).collect::<Option<_>>()?)
        }
        _ if form["minimum"].as_f64().is_some_and(|least| least > 1.0) => form["minimum"].clone(),
        _ if form["maximum"].as_f64().is_some_and(|most| most < 1.0) => form["maximum"].clone(),
        _ => 1.into(),
    })
}

fn with_columns(name: &str, schema: Option<&Schema>) -> String {
    let columns = schema.iter().flat_map(|schema| schema.iter());
    let columns: Vec<_> =
        columns.map(|(name, kind)| format!("{}: {kind}", name.replace('\0', ""))).collect();
    if columns.is_empty() { name.to_owned() } else { format!("{name} ({})", columns.join(", ")) }
}

/// Products are declared by code, so this makes an instance. That fails for a type that needs its
/// real inputs or files; its description must then do.
fn declarations(kind: &ModuleType, schema: &Value) -> Option<String> {
    let params = toml::Table::try_from(stand_in(schema, "", schema, 8)?).ok()?;
    let (declared, _, kernels) = kind.probe(&params).ok()?;
    let product = |product: &ProductType| with_columns(&product.name(), product.schema.as_ref());
    let inputs = declared.inputs.iter().map(|(tag, want)| {
        let what = match want {
            Want::Typed(kind) => product(kind),
            Want::Table(picked) | Want::DeviceTable(picked) => {
                with_columns("any table", picked.as_ref())
            }
            Want::Any => "any product".into(),
        };
        format!("  {}: {what}\n", tag.as_str().replace('\0', ""))
    });
    let label = if kind.role == Role::Source { "source" } else { "LABEL" };
    let products = declared.products.iter().map(|(instance, kind)| {
        let colon = if instance.is_empty() { "" } else { ":" };
        format!("  {label}{colon}{}: {}\n", instance.replace('\0', ""), product(kind))
    });
    let kernels = kernels.iter().map(|kernel| {
        let on_host = kernel.twin.is_some() || kind.on_cpu.is_some();
        format!(
            "  {} in {}{}\n",
            kernel.name,
            kernel.unit.name,
            if on_host { "" } else { " (needs a GPU or a C++ compiler)" }
        )
    });
    let parts: [(_, String); 3] = [
        ("Consumes", inputs.collect()),
        ("Products", products.collect()),
        ("Kernels", kernels.collect()),
    ];
    let parts = parts.into_iter().filter(|(_, lines)| !lines.is_empty());
    Some(parts.map(|(title, lines)| format!("\n{title}:\n{lines}")).collect())
}
