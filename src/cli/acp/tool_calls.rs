//! What an editor needs to draw a tool call: its kind, the files that it touches, and its diff.

use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{
    Diff, ToolCall, ToolCallContent, ToolCallLocation, ToolCallStatus, ToolKind,
};
use serde_json::Value;

use crate::declaration::Effects;
use crate::lua::Host;
use crate::terminal::gist;

/// Also gives the file that it writes, if there is one.
pub fn start(host: &Host, id: &str, name: &str, args: &Value) -> (ToolCall, Option<PathBuf>) {
    let tool = host.agent.registry.capabilities().known().find(|tool| tool.name() == name);
    let effects = tool.map(|tool| tool.declared.effects.clone()).unwrap_or_default();
    let real = |path: &str| host.system.folders.resolve(path);
    let line = args["offset"].as_u64().and_then(|line| u32::try_from(line).ok());
    let paths = effects.writes.values(args).chain(effects.reads.values(args));
    let mut locations: Vec<_> = paths.map(|path| ToolCallLocation::new(real(path)).line(line)).collect();
    locations.dedup();
    let call = ToolCall::new(id.to_owned(), format!("{name} {}", gist(args)).trim_end())
        .kind(kind(&effects, args))
        .locations(locations)
        .status(ToolCallStatus::InProgress)
        .raw_input(args.clone());
    (call, effects.writes.values(args).next().map(real))
}

fn kind(effects: &Effects, args: &Value) -> ToolKind {
    if !effects.commands.0.is_empty() {
        ToolKind::Execute
    } else if !effects.writes.0.is_empty() {
        ToolKind::Edit
    } else if !effects.urls.0.is_empty() {
        ToolKind::Fetch
    } else if !effects.only_reads() {
        ToolKind::Other
    } else if args.get("pattern").or(args.get("query")).is_some() {
        ToolKind::Search
    } else {
        ToolKind::Read
    }
}

/// One piece for each hunk of a unified diff, with the lines before and after.
pub fn diffs(path: &Path, unified: &str) -> Vec<ToolCallContent> {
    let mut hunks: Vec<(Option<String>, String)> = Vec::new();
    for line in unified.split_inclusive('\n') {
        if line.starts_with("@@") {
            let is_new_file = line.starts_with("@@ -0,0");
            hunks.push(((!is_new_file).then(String::new), String::new()));
        } else if let Some((old, new)) = hunks.last_mut() {
            if let (Some(text), Some(old)) = (line.strip_prefix([' ', '-']), old) {
                old.push_str(text);
            }
            new.push_str(line.strip_prefix([' ', '+']).unwrap_or_default());
        }
    }
    hunks.into_iter().map(|(old, new)| Diff::new(path, new).old_text(old).into()).collect()
}
