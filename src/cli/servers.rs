//! `selkie mcp add`, `remove`, `list`, `login` and `logout`. Files are edited in place, so comments stay.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};

use super::arguments::NewServer;
use super::{App, Outcome, done, usage};
use crate::error::{Result, fail};
use crate::folders::Folders;
use crate::skill::trust::MCP_FILE;
use crate::{files, text};

/// The keys under which programs list servers, ours first.
const KEYS: [&str; 2] = ["mcpServers", "servers"];

/// Prints what a function of lua/selkie/mcp/reports.lua says.
pub fn report(app: &App, function: &str, name: Option<&str>) -> Outcome {
    let said: String = app.block_on(app.selkie.host.vm.call_module("selkie.mcp.reports", function, name))?;
    done(text::printable(&said))
}

pub fn add(app: &App, new: &NewServer) -> Outcome {
    let (folders, name) = (&app.selkie.host.system.folders, &new.name);
    let settings = match settings_of(new) {
        Ok(settings) => settings,
        Err(error) => return Ok(usage(error)),
    };
    let path = file_of(folders, new.project);
    let root = parse(&path)?;
    let servers =
        servers_in(&root).unwrap_or_else(|| root.object_value_or_set().object_value_or_set(KEYS[0]));
    if servers.get(name).is_some() {
        fail!("{} has a server {name:?} already; `selkie mcp remove {name}` takes it out", path.display());
    }
    servers.append(name, settings);
    if !new.project {
        // It may hold keys.
        files::open_private(&path)?;
    }
    files::write(&path, root.to_string().as_bytes())?;
    let next =
        if new.project { "`selkie trust` lets it run" } else { "`selkie mcp list` checks that it works" };
    done(format!("Added {name} to {}. {next}.", path.display()))
}

pub fn remove(app: &App, name: &str) -> Outcome {
    let folders = &app.selkie.host.system.folders;
    for path in [file_of(folders, false), file_of(folders, true)] {
        let root = parse(&path)?;
        let Some(server) = servers_in(&root).and_then(|servers| servers.get(name)) else { continue };
        let url = server.object_value().and_then(|settings| settings.get("url")?.value()?.as_string_lit());
        if let Some(Ok(url)) = url.map(|url| url.decoded_value()) {
            crate::mcp::oauth::forget(&url, folders)?;
        }
        server.remove();
        files::write(&path, root.to_string().as_bytes())?;
        return done(format!("Removed {name} from {}.", path.display()));
    }
    fail!("neither your mcp.json nor the project's {MCP_FILE} has a server {name:?}")
}

fn file_of(folders: &Folders, is_projects: bool) -> PathBuf {
    folders.resolve(if is_projects {
        folders.repository.join(MCP_FILE)
    } else {
        folders.config.join("mcp.json")
    })
}

fn parse(path: &Path) -> Result<CstRootNode> {
    // This names the line of a mistake, and refuses a file that holds something other than an object.
    let text = text::decode(&files::read_if_present(path)?.unwrap_or_default());
    if !text.trim().is_empty() {
        crate::package::read_json::<serde_json::Map<_, _>>(path)?;
    }
    CstRootNode::parse(&text, &Default::default()).map_err(crate::error::Error::new)
}

/// Under one of the usual keys, or else at the top if the file lists its servers there.
fn servers_in(root: &CstRootNode) -> Option<CstObject> {
    let top = root.object_value()?;
    let is_server = |settings: CstObject| {
        ["command", "url", "serverUrl", "httpUrl"].iter().any(|key| settings.get(key).is_some())
    };
    let has_servers = top.properties().iter().any(|entry| entry.object_value().is_some_and(is_server));
    let nested = top.object_value("mcp").and_then(|mcp| mcp.object_value("servers"));
    KEYS.iter().find_map(|key| top.object_value(key)).or(nested).or(has_servers.then_some(top))
}

fn settings_of(new: &NewServer) -> Result<CstInputValue> {
    if new.name.is_empty() || !new.name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
        fail!("a server's name is letters, digits, _ and -");
    }
    let (first, arguments) = (new.target[0].as_str(), &new.target[1..]);
    let mut fields: Vec<(&str, CstInputValue)> = Vec::new();
    if first.starts_with("http://") || first.starts_with("https://") {
        if !arguments.is_empty() || !new.env.is_empty() {
            fail!("a server with a URL takes no arguments and no --env");
        }
        fields.extend(new.transport.as_deref().map(|transport| ("type", transport.into())));
        fields.push(("url", first.into()));
    } else if !new.header.is_empty() || new.transport.as_ref().is_some_and(|transport| transport != "stdio") {
        fail!("--header and --transport are for a server with an http:// or https:// URL");
    } else {
        fields.extend([("command", first.into()), ("args", arguments.to_vec().into())]);
    }
    for (key, given, separator, form) in
        [("env", &new.env, '=', "NAME=VALUE"), ("headers", &new.header, ':', "'Name: value'")]
    {
        let mut pairs = Vec::new();
        for pair in given {
            let Some((name, value)) = pair.split_once(separator) else { fail!("give {key} as {form}") };
            pairs.push((name.trim().to_owned(), value.trim_start().into()));
        }
        if !pairs.is_empty() {
            fields.push((key, CstInputValue::Object(pairs)));
        }
    }
    Ok(CstInputValue::Object(fields.into_iter().map(|(key, value)| (key.into(), value)).collect()))
}
