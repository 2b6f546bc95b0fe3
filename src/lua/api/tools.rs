//! `selkie.tool`, `selkie.capability` and `selkie.call`.

use std::rc::Rc;

use mlua::{Function, MultiValue, Table, Value};
use serde_json::json;

use crate::agent::Dispatch;
use crate::capability::{
    Call, Caller, Capability, Handler, Lister, Listing, Preview, Tool, ToolResult, Tools,
};
use crate::declaration::Declaration;
use crate::error::{Context, Error, Result};
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::host::Host;
use crate::lua::json::{self, Data};
use crate::lua::results::tool_result;
use crate::lua::vm::Callback;
use crate::session::Session;
use crate::skill::{Origin, Skill};

pub fn define(selkie: &Module) -> Result<()> {
    selkie.function("tool", |host, mut args| {
        let table = args.take("tool")?;
        let capability = host.agent.registry.add_tool(tool(host, &args, table, None)?)?;
        remember_registration(host, &args, capability);
        Ok(())
    })?;
    selkie.function("capability", capability)?.function("capabilities", capabilities)?;
    selkie.waiting("call", |host, args| {
        let session = Call::current(&host.system.executor).and_then(|call| call.origin.session.clone());
        dispatch(host, args, session)
    })?;
    Ok(())
}

pub async fn dispatch(
    host: Rc<Host>,
    mut args: Args,
    session: Option<Rc<Session>>,
) -> Result<Data<ToolResult>> {
    let (name, arguments) = (args.take("name")?, args.json("args")?);
    let arguments = match arguments {
        serde_json::Value::Null => json!({}),
        serde_json::Value::Object(_) => arguments,
        _ => return Err(args.bad("args", "expected a table of named arguments")),
    };
    Ok(Data(
        host.agent.dispatcher.dispatch(Dispatch::new(name, arguments, session, Caller::Script)).await.result,
    ))
}

fn tool(host: &Rc<Host>, args: &Args, table: Table, capability: Option<&str>) -> Result<Tool> {
    let fields = args.fields("tool", Some(table))?;
    let (name, description): (String, String) = (fields.take("name")?, fields.take("description")?);
    let (run, parameters) = (Callback::new(&host.vm, fields.take("run")?), fields.schema("parameters")?);
    let preview = fields.take::<Option<Function>>("preview")?.map(|preview| Callback::new(&host.vm, preview));
    let mut declared = json!({ "name": name, "description": description, "parameters": parameters });
    for key in ["effects", "idempotent", "lenient"] {
        declared[key] = json::from_lua(&args.lua, &fields.take(key)?)?;
    }
    fields.done()?;
    let declared =
        Declaration::parse(&declared, &json!(null)).map_err(|problem| args.bad("tool", problem))?;
    let run: Handler = Rc::new(move |call| {
        run.call(
            |objects, lua| Ok((json::to_lua(lua, call.cleared.args())?, objects.call(&call)?)),
            tool_result,
        )
    });
    let preview = preview.map(|preview| {
        Rc::new(move |args| preview.call(|_, _| Ok(Data(args)), |_, text| Ok(text))) as Preview
    });
    Ok(Tool::new(declared, capability.unwrap_or(&name), run, preview))
}

/// Returns a function that has the tools listed again.
fn capability(host: &Rc<Host>, mut args: Args) -> Result<Function> {
    let fields = args.options("capability")?;
    let (name, description): (String, String) = (fields.take("name")?, fields.take("description")?);
    let (instructions, visible): (Option<String>, bool) =
        (fields.take("instructions")?, fields.take("visible")?);
    let tools: Value = fields.take("tools")?;
    fields.done()?;

    let (lua, owner, weak) = (args.lua.clone(), name.clone(), Rc::downgrade(host));
    let convert = move |lua: &mlua::Lua, tables: Vec<Table>| -> Result<Tools> {
        let (host, args) = (
            weak.upgrade().ok_or(Error::Interrupted)?,
            Args::new("selkie.capability".into(), lua, MultiValue::new()),
        );
        tables.into_iter().map(|table| tool(&host, &args, table, Some(&owner)).map(Rc::new)).collect()
    };
    let capability = match tools {
        Value::Function(list) => {
            let (list, what) = (Callback::new(&host.vm, list), format!("capability {name:?}"));
            let lister: Lister = Box::new(move || {
                let convert = convert.clone();
                let to_listing = move |lua: &mlua::Lua, (tables, instructions)| {
                    Ok(Listing { tools: convert(lua, tables)?, instructions })
                };
                let (listed, what) = (list.call(|_, _| Ok(()), to_listing), what.clone());
                Box::pin(async move { listed.await.context(what) })
            });
            Capability::listed(&name, visible, lister)
        }
        Value::Table(tables) => {
            let tools = convert(&lua, tables.sequence_values().collect::<mlua::Result<_>>()?)?;
            Capability::declared(&name, visible, None, move || Ok(tools))
        }
        _ => return Err(args.bad("tools", "expected a list of tools, or a function that returns one")),
    };
    let text = format!(
        "---\n{}\n---\n{}",
        json!({ "name": name, "description": description }),
        instructions.unwrap_or_default()
    );
    let skill =
        (!visible).then(|| Skill::new(text.into(), format!("lua:{name}").into(), Origin::Lua)).transpose()?;
    host.agent.registry.register(capability.clone(), skill.map(Rc::new))?;
    remember_registration(host, &args, name);
    Ok(lua.create_function(move |_, ()| {
        capability.forget();
        Ok(())
    })?)
}

fn remember_registration(host: &Host, args: &Args, capability: String) {
    let mut held = None;
    host.remember(&args.lua, move |host| match held.take() {
        None => held = host.agent.registry.unregister(&capability),
        Some((capability, skill)) => {
            if let Err(error) = host.agent.registry.register(capability, skill) {
                host.system.events.warn(error);
            }
        }
    });
}

fn capabilities(host: &Rc<Host>, _: Args) -> Result<Data<Vec<serde_json::Value>>> {
    let describe = |capability: &Rc<Capability>| {
        let tools = capability.known().unwrap_or_default();
        let specs: Vec<_> = tools.iter().map(|tool| &tool.declared.spec).collect();
        json!({ "name": capability.name, "visible": capability.visible, "tools": specs })
    };
    Ok(Data(host.agent.registry.capabilities().0.values().map(describe).collect()))
}
