//! The entry point of the native module that a stock Lua 5.4 loads with `require("selkie")`.

use mlua::{Lua, Table};

use crate::Selkie;

#[mlua::lua_module]
fn selkie(lua: &Lua) -> mlua::Result<Table> {
    let mut builder = Selkie::builder();
    if let Some(model) = std::env::var("SELKIE_MODEL").ok().filter(|model| !model.is_empty()) {
        builder = builder.model(model);
    }
    let selkie = builder.install(lua)?;
    let module = selkie.module.clone();
    // Finalisers run in reverse order when the state closes, so Selkie closes while its objects still work.
    let close = lua.create_function(move |_, ()| {
        selkie.host.close_now(std::time::Duration::MAX);
        Ok(())
    })?;
    let guard = lua.create_table()?;
    guard.set_metatable(Some(lua.create_table_from([("__gc", close)])?))?;
    lua.set_named_registry_value("selkie.guard", guard)?;
    Ok(module)
}
