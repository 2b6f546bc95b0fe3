//! What runs inside a confined child.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};

use mlua::{Function, Lua, LuaOptions, LuaString, StdLib, Value};

use super::job::{Job, MAX_CONCURRENT_CALLS, Script};
use crate::error::{Context, Result};
use crate::lua::json;
use crate::process::confined::Ends;

const MAX_MEMORY: usize = 256 << 20;

pub fn main(Ends { mut output, channel }: Ends) -> bool {
    let mut replies = BufReader::new(channel);
    let outcome = match Job::read(&mut replies).context("cannot read the job") {
        Ok((Job::Lua { name, args }, code)) => {
            run(Script { code, name, args }, Ends { output, channel }, replies)
        }
        Ok((Job::Markdown, html)) => convert(&html, output),
        Ok((Job::Pdf, pdf)) => extract_pages(&pdf, channel),
        Err(error) => Err(error),
    };
    if let Err(error) = &outcome {
        let _ = writeln!(output, "{error}");
    }
    outcome.is_ok()
}

fn convert(html: &[u8], mut output: &File) -> Result<()> {
    let converter = htmd::HtmlToMarkdown::builder()
        .skip_tags(vec!["script", "style", "noscript", "svg", "template"])
        .build();
    let markdown = converter.convert(&*String::from_utf8_lossy(html)).context("cannot convert the HTML")?;
    output.write_all(markdown.as_bytes()).context("cannot write")
}

/// The pages go over the socket, because the library prints its own complaints to the output.
fn extract_pages(pdf: &[u8], mut channel: &File) -> Result<()> {
    let pages = pdf_extract::extract_text_from_mem_by_pages(pdf).context("cannot read the PDF")?;
    channel.write_all(serde_json::json!(pages).to_string().as_bytes()).context("cannot write")
}

/// The Lua state is never freed, since a finaliser could loop.
fn run(script: Script, ends: Ends, replies: BufReader<&'static File>) -> Result<()> {
    let libraries = StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::UTF8 | StdLib::COROUTINE;
    let lua: &Lua = Box::leak(Lua::new_with(libraries, LuaOptions::default())?.into());
    lua.set_memory_limit(MAX_MEMORY)?;
    let (host, mut replies) = (lua.create_table()?, replies.lines());
    let write = |mut file: &'static File| {
        lua.create_function_mut(move |_, text: LuaString| Ok(file.write_all(&text.as_bytes())?))
    };
    let load =
        |code: &'static str| -> mlua::Result<Function> { lua.load(code).set_name("=selkie").into_function() };
    host.set("print", write(ends.output)?)?;
    host.set("send", write(ends.channel)?)?;
    host.set("receive", lua.create_function_mut(move |_, ()| Ok(replies.next().transpose()?))?)?;
    host.set(
        "encode",
        lua.create_function(|lua, value: Value| Ok(json::from_lua(lua, &value)?.to_string()))?,
    )?;
    host.set(
        "decode",
        lua.create_function(|lua, text: LuaString| Ok(json::decode(lua, &text.as_bytes())?))?,
    )?;
    host.set("null", Value::NULL)?;
    host.set("array", json::array_mark(lua)?)?;
    host.set("concurrency", MAX_CONCURRENT_CALLS)?;
    host.set("make_map", load(include_str!("../map.lua"))?)?;
    let args = if script.args.is_null() { serde_json::json!({}) } else { script.args };
    let prelude = load(include_str!("prelude.lua"))?;
    Ok(prelude.call((host, lua.create_string(&script.code)?, script.name, json::Data(args)))?)
}
