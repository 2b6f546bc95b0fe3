//! `selkie.provider`, `selkie.models`, `selkie.embed`, and recordings.

use std::path::PathBuf;
use std::rc::Rc;

use mlua::{Function, Table, Value};

use crate::error::Result;
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::host::Host;
use crate::lua::json::Data;
use crate::model::{Provider, Quirks};

pub fn define(selkie: &Module) -> Result<()> {
    selkie.function("provider", provider)?.waiting("models", models)?.waiting("embed", embed)?;
    selkie.function("record", |host, mut args| host.record(&args.take::<PathBuf>("path")?))?;
    selkie.function("replay", |host, mut args| host.replay(&args.take::<PathBuf>("path")?))?;
    Ok(())
}

/// Checks the fields now, so that a mistake is reported at its line and not at the first request.
fn provider(host: &Rc<Host>, mut args: Args) -> Result<()> {
    let table: Table = args.take("provider")?;
    let checks: Table = args.lua.globals().get::<Function>("require")?.call("selkie.models.check")?;
    let (plain, problem): (Option<Table>, Option<Table>) =
        checks.get::<Function>("provider")?.call(&table)?;
    if let Some(problem) = problem {
        return Err(args.bad(&problem.get::<String>("field")?, problem.get::<String>("message")?));
    }
    let Provider { quirks, .. } = args.fields("provider", plain)?.rest()?;
    Quirks::new(&quirks).map_err(|error| args.bad("provider", error))?;
    let (name, mut held): (String, _) = (table.get("name")?, Some(table));
    host.apply(&args.lua, move |host| host.providers.swap(&name, &mut held));
    Ok(())
}

async fn models(host: Rc<Host>, mut args: Args) -> Result<Value> {
    let query = args.take::<Option<String>>("query")?.unwrap_or_default();
    let options = args.options("options")?;
    let all = options.take::<Option<bool>>("all")?.unwrap_or_default();
    options.done()?;
    host.providers.list(query, all).await.map(Value::Table)
}

async fn embed(host: Rc<Host>, mut args: Args) -> Result<Data<Vec<Vec<f32>>>> {
    let texts: Vec<_> =
        args.take::<Vec<mlua::BString>>("texts")?.iter().map(|text| crate::text::lossy(text)).collect();
    if let Some(index) = texts.iter().position(String::is_empty) {
        return Err(args.bad("texts", format!("text {} is empty", index + 1)));
    }
    let options = args.options("options")?;
    let name = options.take("model")?;
    options.done()?;
    host.agent.models.embed(&*host.embedding_model(name).await?, &texts).await.map(Data)
}
