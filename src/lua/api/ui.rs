//! `selkie.ui`: the functions that draw the REPL and answer its keys. lua/selkie/ui calls them.

use std::rc::Rc;

use mlua::{Function, IntoLua, Table, Value};

use crate::error::Result;
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::configuration::swap_entry;
use crate::lua::host::Host;

const MODIFIERS: [&str; 3] = ["ctrl", "alt", "shift"];
const NAMED_KEYS: &str = "enter escape tab space backspace delete insert up down left right home end pageup pagedown \
    f1 f2 f3 f4 f5 f6 f7 f8 f9 f10 f11 f12";

pub fn define(selkie: &Module) -> Result<()> {
    let ui = selkie.module("ui")?;
    for name in ["status", "prompt", "question"] {
        ui.function(name, move |host, mut args| {
            let draw: Function = args.take("draw")?;
            set(host, &args, name.into(), draw)
        })?;
    }
    ui.function("render", |host, mut args| {
        let (tool, draw): (String, Function) = (args.take("tool")?, args.take("draw")?);
        set(host, &args, format!("render {tool}"), draw)
    })?;
    ui.function("key", key)?.function("theme", theme)?;
    ui.deferred("selkie.ui.api", &["print", "notify", "pick"])?;
    Ok(())
}

fn set(host: &Host, args: &Args, name: String, part: impl IntoLua) -> Result<()> {
    let mut held = Some(part.into_lua(&args.lua)?);
    host.apply(&args.lua, move |host| {
        swap_entry(&host.user.ui, &name, &mut held);
        host.user.ui_changes.update(|count| count + 1);
    });
    Ok(())
}

fn key(host: &Rc<Host>, mut args: Args) -> Result<()> {
    let (written, action): (String, Function) = (args.take("key")?, args.take("action")?);
    let Some(name) = key_name(&written) else {
        return Err(args.bad(
            "key",
            format!("there is no key {written:?}; write it like \"ctrl-y\", \"alt-up\" or \"f2\""),
        ));
    };
    set(host, &args, format!("key {name}"), action)
}

/// The name with its modifiers in the usual order, if there is such a key.
fn key_name(written: &str) -> Option<String> {
    let written = written.to_lowercase();
    let (mut rest, mut modifiers) = (written.as_str(), Vec::new());
    while let Some((modifier, after)) =
        rest.split_once(['-', '+']).filter(|(first, _)| MODIFIERS.contains(first))
    {
        modifiers.push(modifier);
        rest = after;
    }
    let key = if rest == "esc" { "escape" } else { rest };
    let exists = key.chars().count() == 1 || NAMED_KEYS.split(' ').any(|name| name == key);
    let ordered = MODIFIERS.into_iter().filter(|modifier| modifiers.contains(modifier));
    exists.then(|| ordered.chain([key]).collect::<Vec<_>>().join("-"))
}

fn theme(host: &Rc<Host>, mut args: Args) -> Result<()> {
    for pair in args.take::<Table>("styles")?.pairs::<Value, Value>() {
        let (Value::String(name), Value::String(style)) = pair? else {
            return Err(args.bad("styles", "expected a table such as { accent = \"bold cyan\" }"));
        };
        set(host, &args, format!("style {}", name.to_string_lossy()), style)?;
    }
    Ok(())
}
