//! Adapts a tool's JSON Schema to what a provider accepts.
//!
//! What has to go is said in the description instead. Arguments are checked against the original schema.

use serde_json::{Map, Value, json};

use super::object;
use crate::model::Quirks;

/// Providers refuse these at the root, where they want a plain object.
const CHOICES: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const NOT_AT_ROOT: [&str; 3] = ["enum", "const", "not"];
/// The keywords whose value maps names to schemas.
const SCHEMAS_BY_NAME: [&str; 5] =
    ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
/// The keywords whose value is a schema or a list of them.
const SUBSCHEMAS: [&str; 12] = [
    "items",
    "prefixItems",
    "contains",
    "additionalProperties",
    "propertyNames",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
];
/// The keywords that tell the model nothing, so they go without a note.
const UNINFORMATIVE: [&str; 6] =
    ["$schema", "$id", "$comment", "$defs", "definitions", "additionalProperties"];
/// Inlined references could otherwise multiply without end.
const MAX_INLINED: usize = 500;
const MAX_NOTE: usize = 500;

type Schema = Map<String, Value>;

pub fn adapt(original: &Value, quirks: &Quirks) -> Value {
    let mut adapter = Adapter { original, quirks, open: Vec::new(), inlined: 0 };
    let mut root = adapter.flattened(object(original.clone()));
    for keyword in NOT_AT_ROOT {
        move_to_description(&mut root, keyword);
    }
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    adapter.adapt(&mut root);
    root.into()
}

struct Adapter<'a> {
    original: &'a Value,
    quirks: &'a Quirks,
    /// The references that are being inlined around the current place.
    open: Vec<Value>,
    inlined: usize,
}

impl Adapter<'_> {
    /// One object schema with the properties of all that `schema` combines.
    fn flattened(&mut self, mut schema: Schema) -> Schema {
        let depth = self.open.len();
        self.inline(&mut schema);
        for keyword in CHOICES {
            let Some(Value::Array(parts)) = schema.shift_remove(keyword) else { continue };
            let parts: Vec<_> = parts.into_iter().map(|part| self.flattened(object(part))).collect();
            let is_choice = keyword != "allOf";
            for part in &parts {
                add_properties(&mut schema, part, is_choice);
            }
            let needs: Vec<_> = parts.iter().map(required).collect();
            let mut always = required(&schema);
            for name in needs.iter().flatten() {
                if !always.contains(name) && (!is_choice || needs.iter().all(|names| names.contains(name))) {
                    always.push(name.clone());
                }
            }
            if is_choice && needs.iter().flatten().any(|name| !always.contains(name)) {
                describe(&mut schema, &format!("Give the arguments of one of these sets: {}.", json!(needs)));
            }
            if !always.is_empty() {
                schema.insert("required".into(), always.into());
            }
        }
        self.open.truncate(depth);
        schema
    }

    fn adapt(&mut self, schema: &mut Schema) {
        let (depth, unsupported) = (self.open.len(), &self.quirks.unsupported_keywords);
        if unsupported.iter().any(|keyword| keyword == "$ref") {
            self.inline(schema);
        }
        if unsupported.iter().any(|keyword| keyword == "const")
            && let Some(value) = schema.shift_remove("const")
        {
            schema.insert("enum".into(), json!([value]));
        }
        if let Some(Value::Array(values)) = schema.get("enum").filter(|_| self.quirks.string_enums) {
            match values.iter().all(Value::is_string) {
                true => drop(schema.entry("type").or_insert("string".into())),
                false => move_to_description(schema, "enum"),
            }
        }
        for keyword in unsupported {
            move_to_description(schema, keyword);
        }
        if schema.get("type").is_some_and(is_array_type) {
            schema.entry("items").or_insert_with(|| json!({}));
        }
        for (keyword, value) in schema {
            let inner: Vec<_> = match value {
                Value::Object(by_name) if SCHEMAS_BY_NAME.contains(&&**keyword) => {
                    by_name.values_mut().collect()
                }
                _ if !SUBSCHEMAS.contains(&&**keyword) => continue,
                Value::Array(schemas) => schemas.iter_mut().collect(),
                schema => vec![schema],
            };
            inner.into_iter().filter_map(Value::as_object_mut).for_each(|schema| self.adapt(schema));
        }
        self.open.truncate(depth);
    }

    /// Replaces a reference with what it refers to. Inside itself a schema keeps only its type.
    fn inline(&mut self, schema: &mut Schema) {
        while let Some(reference) = schema.shift_remove("$ref") {
            let pointer = reference.as_str().and_then(|reference| reference.strip_prefix('#'));
            let Some(Value::Object(target)) = pointer.and_then(|pointer| self.original.pointer(pointer))
            else {
                return;
            };
            let is_whole = !self.open.contains(&reference) && self.inlined < MAX_INLINED;
            for (keyword, value) in target.iter().filter(|(keyword, _)| is_whole || *keyword == "type") {
                schema.entry(keyword).or_insert_with(|| value.clone());
            }
            self.open.push(reference);
            self.inlined += 1;
        }
    }
}

/// Where the parts of a choice disagree about a property, it may be any of theirs.
fn add_properties(schema: &mut Schema, part: &Schema, is_choice: bool) {
    let Some(Value::Object(more)) = part.get("properties") else { return };
    let Value::Object(properties) = schema.entry("properties").or_insert_with(|| json!({})) else { return };
    for (name, new) in more {
        let old = properties.entry(name).or_insert_with(|| new.clone());
        if is_choice && old != new {
            let is_bare_choice = old.as_object().is_some_and(|old| old.len() == 1);
            match old.get_mut("anyOf").and_then(Value::as_array_mut).filter(|_| is_bare_choice) {
                Some(choices) if choices.contains(new) => {}
                Some(choices) => choices.push(new.clone()),
                None => *old = json!({ "anyOf": [old, new] }),
            }
        }
    }
}

fn required(schema: &Schema) -> Vec<Value> {
    schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default()
}

fn is_array_type(kind: &Value) -> bool {
    kind == "array" || kind.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == "array"))
}

fn move_to_description(schema: &mut Schema, keyword: &str) {
    if let Some(value) = schema.shift_remove(keyword)
        && !UNINFORMATIVE.contains(&keyword)
    {
        describe(schema, &format!("({keyword}: {value})"));
    }
}

fn describe(schema: &mut Schema, note: &str) {
    let old = schema.get("description").and_then(Value::as_str).unwrap_or_default();
    let new = format!("{old} {}", crate::text::clip(note, MAX_NOTE));
    schema.insert("description".into(), new.trim_start().into());
}
