//! `selkie.skills`.

use std::path::PathBuf;
use std::rc::Rc;

use mlua::{Lua, Table};

use crate::capability::Call;
use crate::error::Result;
use crate::executor::unblock;
use crate::lua::args::Args;
use crate::lua::bind::Module;
use crate::lua::check::check;
use crate::lua::host::Host;
use crate::lua::json::{self, Data};
use crate::skill::install::{Source, folder_name};
use crate::skill::{Origin, Skill, trust};

pub fn define(selkie: &Module) -> Result<()> {
    let skills = selkie.module("skills")?;
    skills.function("list", |host, args| list(&args.lua, host.agent.registry.library().skills.values()))?;
    skills.waiting("search", async |host, mut args| {
        let (query, limit): (String, Option<usize>) = (args.take("query")?, args.take("limit")?);
        list(&args.lua, &host.search_skills(&query, limit.unwrap_or(10)).await)
    })?;
    skills.function("triggered", |host, mut args| {
        let text: String = args.take("text")?;
        list(&args.lua, host.agent.registry.library().triggered(&text))
    })?;
    skills.function("fitting", |host, mut args| {
        let text: String = args.take("text")?;
        list(&args.lua, host.agent.registry.library().fitting(&text))
    })?;
    skills.function("read", |host, mut args| {
        let library = host.agent.registry.library();
        let skill = library.get(&args.take::<String>("name")?)?;
        crate::agent::check_caller(skill, &host.system.executor)?;
        skill.activation_text(&host.system.folders)
    })?;
    skills.function("origin", |host, mut args| {
        Ok(host.agent.registry.library().find(&args.take::<String>("name")?).map(|skill| Data(skill.origin)))
    })?;
    skills.function("get", |host, mut args| {
        let library = host.agent.registry.library();
        let skill = library.get(&args.take::<String>("name")?)?;
        let entry: Table = list(&args.lua, [skill])?.raw_get(1)?;
        let fields = skill.fields().map(|fields| fields.values.clone()).unwrap_or_default();
        entry.raw_set("fields", json::record(&args.lua, &fields.into())?)?;
        entry.raw_set("package_name", skill.package.as_deref())?;
        Ok(entry)
    })?;
    selkie.function("packages", |host, _| Ok(Data(host.agent.registry.library().packages.clone())))?;
    skills.function("generation", |host, _| Ok(host.agent.registry.generation()))?;
    skills.waiting("check", async |host, mut args| {
        let path = host.system.folders.resolve(args.take::<PathBuf>("path")?);
        check(&host, &path).await.map(Data)
    })?;
    skills.waiting("install", install)?.offloading("files", files)?;
    Ok(())
}

fn list<'a>(lua: &Lua, skills: impl IntoIterator<Item = &'a Rc<Skill>>) -> Result<Table> {
    let [name, description, path, builtin] =
        ["name", "description", "path", "builtin"].map(|key| lua.create_string(key));
    let (name, description, path, builtin) = (&name?, &description?, &path?, &builtin?);
    let entry = |skill: &Rc<Skill>| {
        let table = lua.create_table_with_capacity(0, 4)?;
        table.raw_set(name, skill.name.as_str())?;
        table.raw_set(description, skill.description.as_str())?;
        table.raw_set(path, skill.path.as_path())?;
        table.raw_set(builtin, skill.origin == Origin::Builtin)?;
        let is_projects = matches!(skill.origin, Origin::Project | Origin::Untrusted);
        for (key, is_set) in [
            ("project", is_projects),
            ("user_only", skill.is_user_only()),
            ("model_only", skill.is_model_only()),
        ] {
            if is_set {
                table.raw_set(key, true)?;
            }
        }
        if let Some(hint) = skill.argument_hint() {
            table.raw_set("argument_hint", hint)?;
        }
        Ok(table)
    };
    let list = lua.create_sequence_from(skills.into_iter().map(entry).collect::<mlua::Result<Vec<_>>>()?)?;
    list.set_metatable(Some(json::array_mark(lua)?))?;
    Ok(list)
}

fn source(host: &Host, args: &mut Args) -> Result<Source> {
    Ok(Source::folder(&host.system.folders.resolve(args.take::<PathBuf>("path")?)))
}

async fn install(host: Rc<Host>, mut args: Args) -> Result<Vec<String>> {
    let source = source(&host, &mut args)?;
    Call::note_change(&host.system.executor);
    let folders = host.system.folders.clone();
    let names = unblock(move || {
        let mut names = Vec::new();
        for skill in source.skills()?.into_iter().collect::<Result<Vec<_>>>()? {
            source.install(
                &skill,
                &folders.config.join("skills").join(folder_name(&skill.name)?),
                &folders,
            )?;
            names.push(skill.name);
        }
        Ok(names)
    })
    .await?;
    host.reload().await?;
    Ok(names)
}

async fn files(host: Rc<Host>, mut args: Args) -> Result<Vec<PathBuf>> {
    let source = source(&host, &mut args)?;
    unblock(move || {
        let mut files = Vec::new();
        for skill in source.skills()?.into_iter().flatten() {
            files.extend(trust::skill_code(&skill));
            files.push(skill.path);
        }
        files.sort();
        files.dedup();
        Ok(files)
    })
    .await
}
