//! The functions of lua/selkie/ui/terminal.lua, which describes each.

use std::collections::HashMap;
use std::process::Command;
use std::rc::Rc;

use base64::prelude::*;
use mlua::{Function, LuaString, MultiValue, Table, Value};
use tokio::sync::Notify;

use super::fuzzy::Labels;
use super::view::View;
use super::{attachments, pieces};
use crate::error::{Error, Result};
use crate::lua::{self, Args, Host, Keys, Module};
use crate::session::{Delivery, Session, Waiting};
use crate::terminal::live::editor::Order;
use crate::terminal::live::{Frame, size};
use crate::terminal::{coloured_diff, theme};
use crate::text::{one_line, printable};

pub fn define(host: &Rc<Host>, view: &Rc<View>, table: &Table) -> Result<()> {
    let lua = host.vm.lua()?;
    let module = Module::root(host, &lua)?;
    define_output(&module, view)?;
    define_input(&module, view)?;
    define_waits(&module, view)?;
    define_lookups(&module)?;
    Ok(module.table.for_each(|name: String, function: Function| table.raw_set(name, function))?)
}

fn text(args: &mut Args) -> Result<String> {
    Ok(args.take::<LuaString>("text")?.to_string_lossy())
}

/// Defines a function that gets the view.
fn method<R: mlua::IntoLuaMulti>(
    module: &Module,
    view: &Rc<View>,
    name: &str,
    function: impl Fn(&View, &Host, &mut Args) -> Result<R> + 'static,
) -> Result<()> {
    let view = view.clone();
    module.function(name, move |host, mut args| function(&view, host, &mut args)).map(drop)
}

fn define_output(module: &Module, view: &Rc<View>) -> Result<()> {
    module.function("size", |_, _| Ok(size()))?;
    module.function("rows", |_, mut args| Ok(pieces::rows(&args.take("text")?, size().0)?.len()))?;
    module.function("set_theme", |_, mut args| args.take::<HashMap<_, _>>("styles").map(theme::set))?;
    method(module, view, "print", |view, _, args| {
        let rows = pieces::rows(&args.take("text")?, size().0)?;
        view.print_lines(&(rows.join("\n") + "\n"));
        Ok(())
    })?;
    method(module, view, "print_exactly", |view, _, args| {
        view.print_lines(&(coloured_diff(&text(args)?, usize::MAX) + "\n"));
        Ok(())
    })?;
    method(module, view, "write", |view, _, args| {
        let (text, mut canvas) = (text(args)?, view.terminal.canvas());
        canvas.print(&text);
        canvas.draw();
        Ok(())
    })?;
    method(module, view, "markdown", |view, _, args| {
        let lines = match args.take::<Option<LuaString>>("text")? {
            Some(text) => view.markdown.borrow_mut().push(&text.to_string_lossy(), size().0),
            None => view.markdown.borrow_mut().finish(size().0),
        };
        view.print_lines(&lines);
        Ok(())
    })?;
    method(module, view, "draw", |view, _, args| {
        let (frame, width) = (args.take::<Table>("frame")?, size().0);
        let rows = |part| -> Result<Vec<String>> {
            let texts = frame.get::<Vec<Value>>(part)?.into_iter().map(|text| pieces::rows(&text, width));
            Ok(texts.collect::<Result<Vec<_>>>()?.concat())
        };
        let unfinished =
            if frame.get("shows_reply")? { view.markdown.borrow().preview(width) } else { Vec::new() };
        let frame = Frame {
            above: [unfinished, rows("above")?].concat(),
            prompt: pieces::one_line(&frame.get("prompt")?)?,
            below: rows("below")?
                .into_iter()
                .take(frame.get::<Option<usize>>("most_below")?.unwrap_or(usize::MAX))
                .collect(),
        };
        let mut canvas = view.terminal.canvas();
        canvas.frame = frame;
        canvas.draw();
        Ok(())
    })?;
    method(module, view, "changed", |view, _, _| {
        view.changed.notify_one();
        Ok(())
    })?;
    method(module, view, "hold", |view, _, args| {
        args.take("holds").map(|holds| view.terminal.canvas().hold(holds))
    })?;
    method(module, view, "clear", |view, _, _| {
        view.terminal.canvas().clear_screen();
        Ok(())
    })?;
    method(module, view, "alert", |view, _, args| {
        let message =
            args.take::<Option<LuaString>>("text")?.map(|text| one_line(&printable(&text.to_string_lossy())));
        view.terminal
            .canvas()
            .send(&message.map_or("\x07".into(), |message| format!("\x1b]9;Selkie: {message}\x07")));
        Ok(())
    })?;
    method(module, view, "copy", |view, _, args| {
        view.terminal.canvas().send(&format!("\x1b]52;c;{}\x07", BASE64_STANDARD.encode(text(args)?)));
        Ok(())
    })
}

fn define_input(module: &Module, view: &Rc<View>) -> Result<()> {
    method(module, view, "input", |view, _, _| {
        view.terminal.editor.order(&Order::Report).map(|draft| (draft.text, draft.cursor))
    })?;
    method(module, view, "set_input", |view, host, args| {
        let (text, cursor) = (text(args)?, args.take("cursor")?);
        let remember = args.take::<Option<LuaString>>("remember")?.map(|line| line.to_string_lossy());
        let is_vi = host.user.keys.get() == Some(Keys::Vi);
        view.terminal.editor.order(&Order::Set { text, cursor, remember, is_vi }).map(drop)
    })?;
    method(module, view, "insert", |view, _, args| view.terminal.editor.insert(&text(args)?).map(drop))?;
    module.function("is_vi", |host, _| Ok(host.user.keys.get() == Some(Keys::Vi)))?;
    method(module, view, "bind", |view, _, args| {
        args.take::<Vec<String>>("keys").map(|keys| view.terminal.keyboard.bind(keys.into_iter().collect()))
    })?;
    method(module, view, "release", |view, _, _| {
        view.terminal.keyboard.release(None, false);
        Ok(())
    })?;
    method(module, view, "set_busy", |view, _, args| {
        args.take("is_busy").map(|is_busy| view.terminal.keyboard.set_busy(is_busy))
    })?;
    method(module, view, "submit", |view, _, args| {
        let line = args.take::<Option<LuaString>>("line")?.map(|line| line.to_string_lossy());
        view.submit.send(line).map_err(|_| Error::Interrupted)
    })?;
    module.offloading("add_waiting", async |host, mut args| {
        let session = lua::handle::<Rc<Session>>(&args.take("session")?).ok_or(Error::Interrupted)?;
        let text = text(&mut args)?;
        let kind = if args.take("steers")? { Delivery::Steer } else { Delivery::Queue };
        let ask = attachments::attach(&text, &host.system).await?;
        host.agent
            .turns
            .add_waiting(&session, Waiting { kind, text, full_text: ask.text, images: ask.images })
    })?;
    module
        .function("interrupt", |host, _| {
            host.system.executor.interrupt.notify_waiters();
            Ok(())
        })
        .map(drop)
}

fn define_waits(module: &Module, view: &Rc<View>) -> Result<()> {
    let wake = Rc::new(Notify::new());
    let sleepers = wake.clone();
    module.function("wake", move |_, _| {
        wake.notify_waiters();
        Ok(())
    })?;
    module.waiting("sleep", move |_, _| {
        let woken = sleepers.clone();
        async move {
            woken.notified().await;
            Ok(())
        }
    })?;
    module.waiting("within", async |host, mut args| {
        let seconds = args.take("seconds")?;
        let (limit, function): (_, Function) = (args.seconds("seconds", seconds)?, args.take("fn")?);
        match tokio::time::timeout(limit, host.vm.call::<MultiValue>(&function, ())).await {
            Ok(returned) => returned,
            Err(_) => Err(Error::new("it takes too long")),
        }
    })?;
    let borrower = view.clone();
    module.waiting("run", move |_, mut args| {
        let view = borrower.clone();
        async move {
            let argv: Vec<String> = args.take("argv")?;
            let (program, rest) = argv.split_first().ok_or_else(|| args.bad("argv", "it is empty"))?;
            Ok(view.hand_over(Command::new(program).args(rest)).await?.success())
        }
    })?;
    method(module, view, "lend", |view, _, args| {
        let function: Function = args.take("fn")?;
        let _lent = view.terminal.lend();
        Ok(function.call::<MultiValue>(args.rest())?)
    })
}

fn define_lookups(module: &Module) -> Result<()> {
    module.function("parts", |host, mut args| {
        let (seen, changes) = (args.take::<Option<u64>>("seen")?, host.user.ui_changes.get());
        let parts =
            (seen != Some(changes)).then(|| args.lua.create_table_from(host.user.ui.borrow().clone()));
        Ok((parts.transpose()?, changes))
    })?;
    module.function("set_aside", |host, mut args| {
        let (load, users): (Function, _) = (args.take("load")?, host.user.ui.take());
        let loaded = load.call::<()>(());
        let parts = args.lua.create_table_from(host.user.ui.replace(users))?;
        Ok(loaded.map(|()| parts)?)
    })?;
    module.function("working", |host, _| {
        let sessions =
            host.agent.sessions.folder.all_open().into_iter().filter(|session| session.turn().is_some());
        Ok(sessions
            .map(|session| (session.name.clone(), session.state().header.title.clone()))
            .collect::<HashMap<_, _>>())
    })?;
    module.function("matcher", |_, mut args| {
        let labels = args.take::<Vec<LuaString>>("labels")?.iter().map(LuaString::to_string_lossy).collect();
        let labels = Labels::new(labels, args.take("is_ordered")?);
        Ok(args.lua.create_function(move |_, (query, limit): (LuaString, usize)| {
            let (places, total) = labels.best(&query.to_string_lossy(), limit);
            Ok((places.into_iter().map(|place| place + 1).collect::<Vec<_>>(), total))
        })?)
    })?;
    Ok(())
}
