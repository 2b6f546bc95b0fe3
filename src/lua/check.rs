//! Checks skills: frontmatter, groups, and tools declared against tools implemented.
//!
//! The plugin may be a stranger's or the model's, so its file is run only in a confined child.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::confined::{Script, start_script};
use super::host::Host;
use super::loading::read_source;
use crate::declaration::{Declaration, declared_by};
use crate::error::{Context, Error, Result};
use crate::executor::unblock;
use crate::schema::Schema;
use crate::skill::install::Source;
use crate::skill::lint::{self, Finding};
use crate::skill::{PLUGIN, SERVERS, Skill};

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

/// Runs a plugin's file with a stand-in for whatever it requires, and prints the tools that it lists.
const PROBE: &str = r#"
local anything = {}
local function itself() return anything end
setmetatable(anything, { __index = itself, __call = itself, __concat = function() return "" end })
local function plugin(handlers)
  local tools = {}
  for name in pairs(handlers) do tools[#tools + 1] = name end
  return { tools = tools, execute = itself }
end
local function require(name) return name == "selkie.plugin" and plugin or anything end
local globals = setmetatable({ require = require, print = itself, io = anything, os = anything }, { __index = _G })
local module = assert(load(args.source, "=plugin", "t", globals))()
return { executes = type(module) == "table" and module.execute ~= nil, tools = type(module) == "table" and module.tools or nil }
"#;

/// `path` is a SKILL.md, a skill's folder, or a folder of skills.
pub async fn check(host: &Rc<Host>, path: &Path) -> Result<Vec<Finding>> {
    let source = Source::folder(path);
    let skills = unblock(move || source.skills()).await?;
    let neighbours: Vec<_> =
        skills.iter().flatten().filter(|skill| skill.has_plugin()).map(|skill| skill.name.clone()).collect();
    let mut found = Vec::new();
    for skill in skills {
        match skill {
            Ok(skill) => found.extend(check_skill(host, &skill, &neighbours).await),
            Err(error) => found.push(Finding::error(error)),
        }
    }
    Ok(found)
}

async fn check_skill(host: &Rc<Host>, skill: &Skill, neighbours: &[String]) -> Vec<Finding> {
    let mut found = lint::frontmatter(skill);
    for (key, groups) in [("cap_groups", skill.cap_groups()), ("requires", skill.requires())] {
        for group in groups {
            let beside = neighbours.iter().any(|name| name == group.trim_start_matches("cap_"));
            if beside
                || host.agent.registry.capabilities().get(&group).is_some()
                || skill.field(SERVERS).get(&group).is_some()
            {
                continue;
            }
            found.push(match host.agent.registry.library().skills.contains_key(&group) {
                true => Finding::warning(
                    skill.error(key, format!("the skill {group:?} has no plugin, so it reveals nothing")),
                ),
                false => Finding::error(skill.error(key, format!("there is no capability named {group:?}"))),
            });
        }
    }
    let declared = match declared_by(skill) {
        Ok(declared) => declared,
        Err(error) if found.iter().any(|known| known.message == error.to_string()) => return found,
        Err(error) => return found.into_iter().chain([Finding::error(error)]).collect(),
    };
    for Declaration { spec, .. } in &declared {
        let invalid =
            Schema::new(&spec.parameters).context(format_args!("tool {:?}: parameters", spec.name)).err();
        let owners = host
            .agent
            .registry
            .capabilities()
            .owners(&spec.name)
            .map(|owner| owner.name.clone())
            .collect::<Vec<_>>();
        let other = owners.into_iter().find(|owner| *owner != skill.name && skill.has_plugin());
        let clash =
            other.map(|owner| Error::new(format!("the capability {owner:?} has a tool {:?} too", spec.name)));
        found.extend(
            invalid.into_iter().chain(clash).map(|why| Finding::error(skill.tool_error(&spec.name, why))),
        );
    }
    match (declared.is_empty(), skill.folder().join(PLUGIN).is_file()) {
        (true, false) => {}
        (false, false) => {
            let why =
                format!("declares tools but has no Lua plugin ({PLUGIN}), so it loads as knowledge only");
            found.push(Finding::warning(skill.error("tools", why)));
        }
        (_, true) => found
            .extend(check_plugin(host, skill, &declared).await.unwrap_or_else(|e| vec![Finding::error(e)])),
    }
    found
}

async fn check_plugin(host: &Rc<Host>, skill: &Skill, declared: &[Declaration]) -> Result<Vec<Finding>> {
    let path = skill.folder().join(PLUGIN);
    let source = read_source(&path)?;
    host.vm.load(&source, &path)?;
    let args = serde_json::json!({ "source": String::from_utf8_lossy(&source) });
    let probe = Script { code: PROBE.into(), name: "check".into(), args };
    let probe = start_script(host, probe, 1 << 20, false).await?.process;
    let _ = tokio::time::timeout(PROBE_TIMEOUT, probe.wait()).await;
    let said = probe.progress.borrow().stdout.since(0, true).0;
    let in_plugin = |why: String| Error::new(format!("{}:1: {why}", path.display()));
    let Ok(module) = serde_json::from_slice::<serde_json::Value>(&said) else {
        let why = format!(
            "its tools could not be listed without running it: {}",
            String::from_utf8_lossy(&said).trim()
        );
        return Ok(vec![Finding::warning(in_plugin(why))]);
    };
    if module["executes"] != true {
        return Err(in_plugin("must return a table with an execute function".into()));
    }
    if module["tools"].is_null() {
        return Ok(vec![Finding::warning(in_plugin("has no list of tools to compare with SKILL.md".into()))]);
    }
    let implemented: Vec<_> =
        module["tools"].as_array().into_iter().flatten().filter_map(|name| name.as_str()).collect();
    let declared: Vec<_> = declared.iter().map(|tool| tool.spec.name.as_str()).collect();
    let missing = declared.iter().filter(|name| !implemented.contains(name));
    let missing =
        missing.map(|name| skill.tool_error(name, format!("tool {name:?} is declared but not implemented")));
    let extra = implemented.iter().filter(|name| !declared.contains(name));
    let extra =
        extra.map(|name| in_plugin(format!("tool {name:?} is implemented but not declared in SKILL.md")));
    Ok(missing.chain(extra).map(Finding::error).collect())
}
