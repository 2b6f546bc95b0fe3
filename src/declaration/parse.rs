//! A tool as it is declared, in a SKILL.md or in Lua.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::effects::Effects;
use super::pattern::Pattern;
use crate::error::Result;
use crate::model::{CALL_TOOL, ToolSpec};
use crate::skill::Skill;

/// What all three APIs accept.
const MAX_NAME: usize = 64;

#[derive(Clone)]
pub struct Declaration {
    pub spec: Arc<ToolSpec>,
    pub idempotent: bool,
    /// Whether a schema that cannot be compiled lets all arguments through, for the tool to judge.
    pub lenient: bool,
    pub effects: Effects,
    pub patterns: Rc<[Pattern]>,
}

impl Declaration {
    /// `shared` are the effects of a tool that declares none of its own.
    pub fn parse(tool: &Value, shared: &Value) -> Result<Self, String> {
        let name = tool["name"].as_str().ok_or("a tool has no name")?;
        let legal = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if !legal || name.is_empty() || name.len() > MAX_NAME || name == CALL_TOOL {
            return Err(format!(
                "tool {name:?} needs a name of 1 to {MAX_NAME} letters, digits, _ or -, other than {CALL_TOOL}"
            ));
        }
        let description = tool["description"].as_str().map(str::trim).filter(|text| !text.is_empty());
        let description = description.ok_or_else(|| format!("tool {name:?} has no description"))?.into();
        let in_tool = |problem| format!("tool {name:?}: {problem}");
        let parameters = parameters(&tool["parameters"]).map_err(in_tool)?;
        let effects = Effects::parse(tool.get("effects").unwrap_or(shared)).map_err(in_tool)?;
        let is_undeclared = |argument: &&String| parameters["properties"][argument].is_null();
        if let Some(unknown) =
            effects.arguments().find(is_undeclared).filter(|_| tool.get("effects").is_some())
        {
            return Err(in_tool(format!("effects names {unknown:?}, which is not one of its parameters")));
        }
        let spec = Arc::new(ToolSpec { name: name.into(), description, parameters });
        Ok(Self {
            spec,
            idempotent: tool["idempotent"] == true,
            lenient: tool["lenient"] == true,
            effects,
            patterns: Rc::new([]),
        })
    }
}

/// The tools that a skill's frontmatter declares, each under its patterns.
pub fn declared_by(skill: &Skill) -> Result<Vec<Declaration>> {
    let tools = match skill.strict_field("tools")? {
        Value::Null => &[],
        Value::Array(tools) => tools.as_slice(),
        _ => return Err(skill.error("tools", "tools must be a list of name, description and parameters")),
    };
    let (patterns, shared): (Rc<[Pattern]>, _) =
        (Pattern::all_of(skill)?.into(), skill.strict_field("effects")?);
    let declare = |tool: &Value| match Declaration::parse(tool, shared) {
        Ok(declaration) => Ok(Declaration { patterns: patterns.clone(), ..declaration }),
        Err(problem) => Err(skill.tool_error(tool["name"].as_str().unwrap_or("tools"), problem)),
    };
    tools.iter().map(declare).collect()
}

/// JSON Schema as it is, or a flat map of name to `{type, description, required}` made into one.
fn parameters(written: &Value) -> Result<Value, String> {
    let fields = match written {
        Value::Object(fields) => fields.clone(),
        Value::Null => Map::new(),
        Value::Array(none) if none.is_empty() => Map::new(),
        _ => return Err("parameters must be a JSON Schema, or a map of name to type and description".into()),
    };
    if written["type"] == "object" {
        let mut schema = written.clone();
        // Some servers insist on it.
        schema["properties"] = fields.get("properties").cloned().unwrap_or_else(|| json!({}));
        return Ok(schema);
    }
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, field) in fields {
        let mut field = match field {
            Value::Object(field) => field,
            Value::String(kind) => Map::from_iter([("type".into(), kind.into())]),
            _ => return Err(format!("parameter {name:?} must be a map with a type")),
        };
        let flag =
            field.get("required").is_some_and(Value::is_boolean).then(|| field.shift_remove("required"));
        if flag.flatten().is_none_or(|flag| flag == true) {
            required.push(name.clone());
        }
        // OpenAI rejects an array that does not say what it holds.
        if field.get("type").is_some_and(|kind| kind == "array") {
            field.entry("items").or_insert_with(|| json!({}));
        }
        properties.insert(name, field.into());
    }
    let mut schema = json!({ "type": "object", "properties": properties });
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    Ok(schema)
}
