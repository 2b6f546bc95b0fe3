//! `selkie models` and `selkie doctor --live`.

use mlua::Value;
use serde_json::json;

use super::{App, Outcome, done};
use crate::error::fail;
use crate::lua::json;
use crate::terminal;
use crate::text::printable;

pub fn list(app: &App, query: &str, all: bool, as_json: bool) -> Outcome {
    let host = &app.selkie.host;
    let models = app.block_on(host.providers.list(query.into(), all))?;
    if as_json {
        return done(json::from_lua(app.selkie.lua(), &Value::Table(models))?.to_string());
    } else if models.is_empty() && query.is_empty() {
        fail!(
            "no model is within reach: set a key or start a local server; `selkie models --all` lists the known ones"
        );
    } else if models.is_empty() {
        fail!(
            "no model matches {query:?}{}",
            if all { "" } else { "; --all also searches those that you have no key for" }
        );
    }
    let table: String = app.block_on(host.vm.call_module("selkie.models.listing", "format", models))?;
    done(printable(&table))
}

pub fn check_live(app: &App) -> Outcome {
    let host = &app.selkie.host;
    let model = app.block_on(host.providers.resolve(None))?;
    let provider = &model.provider;
    let facts = json!({
        "id": model.id,
        "api": provider.api,
        "reveal": provider.reveal,
        "window": provider.context_window,
        "is_local": provider.direct,
    });
    let facts = json::record(app.selkie.lua(), &facts)?;
    let (report, has_passed): (String, bool) =
        app.block_on(host.vm.call_module("selkie.live", "check", facts))?;
    terminal::print_line(&printable(&report))?;
    Ok(u8::from(!has_passed))
}
