//! The methods of the `call` that a tool gets.

use std::rc::Weak;

use mlua::LuaString;

use crate::capability::Call;
use crate::error::Result;
use crate::event::{EventKind, MAX_TEXT};
use crate::lua::bind::Module;
use crate::text::{clip, lossy};

pub fn define(selkie: &Module) -> Result<()> {
    let class = selkie.class("call")?;
    class.waiting("progress", async |host, mut args| {
        let (call, text) = (args.this::<Weak<Call>>()?, args.take::<LuaString>("text")?);
        if let Some(call) = call.upgrade() {
            let (events, session) = (&host.system.events, call.origin.session_name());
            let text = clip(&lossy(&text.as_bytes()), MAX_TEXT).into();
            events.emit(session, EventKind::ToolProgress { id: call.origin.id.clone(), text });
            events.handlers.room(session).await;
        }
        Ok(())
    })?;
    class.function("cancelled", |_, mut args| {
        Ok(args.this::<Weak<Call>>()?.upgrade().is_none_or(|call| call.is_cancelled()))
    })?;
    Ok(())
}
