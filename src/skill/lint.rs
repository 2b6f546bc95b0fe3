//! What `skill check` finds in a SKILL.md. Loading is lenient; this is not.

use serde::Serialize;
use serde_json::Value;

use super::{SERVERS, Skill};
use crate::error::Error;
use crate::event::Level;

const AGENT_SKILLS: [&str; 6] =
    ["name", "description", "license", "compatibility", "metadata", "allowed-tools"];
const OURS: [&str; 8] =
    ["triggers", "tools", "danger_patterns", "confirm_patterns", "effects", "visible", "requires", SERVERS];
/// Claude Code's fields that Selkie follows.
const BORROWED: [&str; 7] = [
    "disable-model-invocation",
    "user-invocable",
    "argument-hint",
    "arguments",
    "context",
    "agent",
    "disallowed-tools",
];
const TOOL: [&str; 5] = ["name", "description", "parameters", "idempotent", "effects"];

fn known<'a>() -> impl Iterator<Item = &'a str> {
    AGENT_SKILLS.into_iter().chain(OURS).chain(BORROWED)
}

#[derive(Serialize)]
pub struct Finding {
    /// An error breaks the skill here or the Agent Skills rules. A warning does neither.
    pub level: Level,
    /// Begins with the file and line.
    pub message: String,
}

impl Finding {
    pub fn error(error: Error) -> Self {
        Self { level: Level::Error, message: error.to_string() }
    }

    pub fn warning(error: Error) -> Self {
        Self { level: Level::Warn, message: error.to_string() }
    }
}

pub fn frontmatter(skill: &Skill) -> Vec<Finding> {
    let fields = match skill.fields() {
        Ok(fields) => fields,
        Err(error) => return vec![Finding::error(error)],
    };
    let mut found: Vec<_> = fields
        .repairs
        .iter()
        .map(|(key, fault)| {
            let is_text = key != "metadata" && !OURS.contains(&key.as_str());
            let advice = if is_text { format!("; put the value of {key} in quotes") } else { String::new() };
            Finding::error(Error::new(format!("{}{advice}", skill.fault(fault))))
        })
        .collect();
    let name = &skill.name;
    let length = |key| skill.field(key).as_str().map_or(0, |text| text.chars().count());
    let is_legal =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() && !c.is_uppercase());
    let is_list = |value: &Value| {
        value.is_null()
            || value.is_string()
            || value.as_array().is_some_and(|all| all.iter().all(|v| !v.is_object()))
    };
    let errors = [
        (skill.field("name").is_null(), "name", "has no name"),
        (name.chars().count() > 64, "name", "the name is longer than 64 characters"),
        (
            !name.split(['-', '_']).all(is_legal),
            "name",
            "the name must be lower-case letters and digits, joined by single hyphens",
        ),
        (
            skill.description.chars().count() > 1024,
            "description",
            "the description is longer than 1,024 characters",
        ),
        (length("compatibility") > 500, "compatibility", "compatibility is longer than 500 characters"),
        (
            !matches!(skill.field("metadata"), Value::Null | Value::Object(_)),
            "metadata",
            "metadata must be a map",
        ),
        (
            !matches!(skill.field("visible"), Value::Null | Value::Bool(_)),
            "visible",
            "visible must be true or false",
        ),
        (!is_list(skill.field("triggers")), "triggers", "triggers must be a list of keywords"),
        (!is_list(skill.field("requires")), "requires", "requires must be a list of capabilities"),
    ];
    found.extend(
        errors
            .into_iter()
            .filter(|(wrong, ..)| *wrong)
            .map(|(_, key, why)| Finding::error(skill.error(key, why))),
    );

    let as_yaml = skill.field("description").as_str().map(crate::text::one_line);
    let warnings = [
        (name.contains('_'), "name", "other agents want hyphens in a name, not underscores"),
        (
            skill.folder().file_name().is_none_or(|folder| folder != name.as_str()),
            "name",
            "the name differs from the folder's",
        ),
        (
            as_yaml.is_some_and(|read| read != skill.description),
            "description",
            "other agents cut the description at its #; put it in quotes",
        ),
        (
            skill.opening().is_empty() && !skill.is_visible(),
            "name",
            "there are no instructions below the frontmatter",
        ),
    ];
    found.extend(
        warnings
            .into_iter()
            .filter(|(odd, ..)| *odd)
            .map(|(_, key, why)| Finding::warning(skill.error(key, why))),
    );
    for key in fields.values.keys().filter(|key| !known().any(|known| known == *key)) {
        let hint = crate::text::suggestion(key, known());
        found.push(Finding::warning(skill.error(key, format!("the field {key} is ignored{hint}"))));
    }
    for tool in skill.field("tools").as_array().into_iter().flatten() {
        for key in tool
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys())
            .filter(|key| !TOOL.contains(&key.as_str()))
        {
            let why = format!("a tool's field {key} is ignored; it may have {}", TOOL.join(", "));
            found.push(Finding::warning(skill.error(key, why)));
        }
    }
    found
}
