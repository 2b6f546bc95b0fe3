//! Functions of values alone: `selkie.json`, `selkie.text` and `selkie.time`.

use std::rc::Rc;

use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};
use mlua::{LuaString, Table, Value};

use crate::error::{Error, Result};
use crate::executor::unblock;
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::confined;
use crate::lua::host::Host;
use crate::lua::json;
use crate::lua::meaning::BY_WORDS;
use crate::rank::Corpus;
use crate::skill::frontmatter;

/// Comparing texts that have more bytes than this together can take long, so it is done off Lua's thread.
const SMALL_DIFF: usize = 8 << 10;

pub fn define(selkie: &Module) -> Result<()> {
    define_json(selkie)?;
    let text = selkie.module("text")?;
    text.offloading("diff", diff)?;
    text.function("clip", |_, mut args| {
        Ok(crate::text::clip(&lossy(&mut args, "text")?, args.take("limit")?).into_owned())
    })?;
    text.function("html", |_, mut args| {
        Ok(crate::html::from_markdown(&args.take::<LuaString>("markdown")?.to_string_lossy()))
    })?;
    text.function("digest", |_, mut args| {
        Ok(crate::text::digest(&args.take::<LuaString>("text")?.as_bytes()))
    })?;
    text.function("words", |_, mut args| Ok(shlex::split(&lossy(&mut args, "text")?)))?;
    text.function("matches", |_, mut args| {
        let (text, regex) = (lossy(&mut args, "text")?, lossy(&mut args, "regex")?);
        let regex = fancy_regex::Regex::new(&regex).map_err(|error| args.bad("regex", error))?;
        regex.is_match(&text).map_err(|error| args.bad("regex", error))
    })?;
    text.function("frontmatter", read_frontmatter)?;
    text.waiting("search", search)?;
    text.function("rank", rank)?
        .function("closest", closest)?
        .waiting("markdown", markdown)?
        .waiting("pdf", pdf)?;
    let time = selkie.module("time")?;
    time.function("now", |_, _| Ok(seconds(Timestamp::now())))?
        .function("parse", parse)?
        .function("next", next)?;
    Ok(())
}

fn define_json(selkie: &Module) -> Result<()> {
    let module = selkie.module("json")?;
    module.function("encode", |_, mut args| {
        let value = args.json("value")?;
        let pretty = args
            .take::<Option<Table>>("options")
            .ok()
            .flatten()
            .is_some_and(|o| o.get("pretty").unwrap_or(false));
        Ok(if pretty { format!("{value:#}") } else { value.to_string() })
    })?;
    module.function("decode", |_, mut args| {
        let text: LuaString = args.take("text")?;
        let options = args.take::<Option<Table>>("options").ok().flatten();
        if options.is_some_and(|options| options.get("comments").unwrap_or(false)) {
            return Ok(json::to_lua(&args.lua, &crate::text::json_with_comments(&text.to_string_lossy())?)?);
        }
        json::decode(&args.lua, &text.as_bytes())
    })?;
    module.function("array", |_, mut args| {
        let table = args.take::<Option<Table>>("items")?.map_or_else(|| args.lua.create_table(), Ok)?;
        table.set_metatable(Some(json::array_mark(&args.lua)?))?;
        Ok(table)
    })?;
    Ok(module.table.raw_set("null", Value::NULL)?)
}

fn lossy(args: &mut Args, name: &str) -> Result<String> {
    Ok(args.take::<LuaString>(name)?.to_string_lossy())
}

/// Gives the fields, the body, and what is wrong, with lines counted from the top of the text.
fn read_frontmatter(
    _: &Rc<Host>,
    mut args: Args,
) -> Result<(Table, String, json::Data<Vec<serde_json::Value>>)> {
    let text = lossy(&mut args, "text")?;
    if text.trim_start().lines().next().is_none_or(|line| line.trim_end() != "---") {
        return Ok((args.lua.create_table()?, text, json::Data(Vec::new())));
    }
    let (front, body) = frontmatter::split(&text).map_err(|why| Error::new(format!("1: {why}")))?;
    let above = text[..front.start].lines().count();
    let fields = frontmatter::parse(&text[front.clone()])
        .map_err(|fault| Error::new(format!("{}: {}", above + fault.line, fault.message)))?;
    let mut values = fields.values;
    // These are sentences, whatever else YAML would make of them.
    for key in ["description", "argument-hint"] {
        if values.get(key).is_some_and(|value| !value.is_string()) {
            values[key] = frontmatter::raw(&text[front.clone()], key).into();
        }
    }
    let repairs = fields.repairs.iter().map(|(key, fault)| {
        serde_json::json!({ "key": key, "line": above + fault.line, "message": fault.message })
    });
    Ok((json::record(&args.lua, &values.into())?, text[body..].into(), json::Data(repairs.collect())))
}

fn rank(_: &Rc<Host>, mut args: Args) -> Result<Vec<usize>> {
    let (query, texts) = (lossy(&mut args, "query")?, args.take::<Vec<mlua::BString>>("texts")?);
    let texts: Vec<_> = texts.iter().map(|text| String::from_utf8_lossy(text)).collect();
    let best = Corpus::new(texts.iter().map(|text| [&**text]), [1.0])
        .search(&query, args.take::<Option<_>>("limit")?.unwrap_or(10));
    Ok(best.into_iter().map(|index| index + 1).collect())
}

async fn search(host: Rc<Host>, mut args: Args) -> Result<Vec<usize>> {
    let (query, texts) = (lossy(&mut args, "query")?, args.take::<Vec<mlua::BString>>("texts")?);
    let texts: Vec<_> = texts.iter().map(|text| crate::text::lossy(text)).collect();
    let limit = args.take::<Option<usize>>("limit")?.unwrap_or(10);
    let by_words = Corpus::new(texts.iter().map(|text| [&**text]), [1.0]).search(&query, limit.max(BY_WORDS));
    Ok(host.mix(&query, &texts, by_words).await.into_iter().take(limit).map(|index| index + 1).collect())
}

fn closest(_: &Rc<Host>, mut args: Args) -> Result<Option<String>> {
    let (wanted, names): (_, Vec<String>) = (lossy(&mut args, "wanted")?, args.take("names")?);
    Ok(crate::text::closest(&wanted, names.iter().map(String::as_str)).map(String::from))
}

async fn diff(_: Rc<Host>, mut args: Args) -> Result<String> {
    let (old, new) = (lossy(&mut args, "old")?, lossy(&mut args, "new")?);
    if old.len() + new.len() <= SMALL_DIFF {
        return Ok(crate::files::diff(&old, &new));
    }
    unblock(move || Ok(crate::files::diff(&old, &new))).await
}

async fn markdown(host: Rc<Host>, mut args: Args) -> Result<mlua::BString> {
    confined::markdown(&host, &args.take::<mlua::BString>("html")?).await.map(Into::into)
}

async fn pdf(host: Rc<Host>, mut args: Args) -> Result<json::Data<Vec<String>>> {
    confined::pdf_pages(&host, &args.take::<mlua::BString>("bytes")?).await.map(json::Data)
}

fn seconds(time: Timestamp) -> f64 {
    time.as_duration().as_secs_f64()
}

fn zone(args: &mut Args) -> Result<TimeZone> {
    let name: Option<String> = args.take("zone")?;
    name.map_or_else(
        || Ok(TimeZone::system()),
        |name| TimeZone::get(&name).map_err(|error| args.bad("zone", error)),
    )
}

fn parse(_: &Rc<Host>, mut args: Args) -> Result<f64> {
    let (text, zone): (String, _) = (args.take("text")?, zone(&mut args)?);
    let local =
        || Ok::<_, jiff::Error>(text.parse::<civil::DateTime>()?.to_zoned_datetime(zone)?.timestamp());
    let time = text.parse::<Timestamp>().or_else(|_| local());
    time.map(seconds)
        .map_err(|_| args.bad("text", format!("{text:?} is not a time such as 2030-01-31 09:00")))
}

fn next(_: &Rc<Host>, mut args: Args) -> Result<f64> {
    let (expression, after): (String, f64) = (args.take("cron")?, args.take("after")?);
    let cron: croner::Cron = expression.parse().map_err(|error| args.bad("cron", error))?;
    let after = Timestamp::from_second(after as i64)
        .map_err(|error| args.bad("after", error))?
        .to_zoned_datetime(zone(&mut args)?);
    let next = cron.find_next_occurrence(&after, false).map_err(|error| args.bad("cron", error))?;
    Ok(seconds(next.timestamp()))
}
