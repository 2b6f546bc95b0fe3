//! Where Lua source comes from: files as editors save them, the user's lua/ folder, and the built-in one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mlua::chunk::ChunkMode;
use mlua::{Function, IntoLuaMulti, Lua, Table};

use crate::error::{Context, Result};
use crate::folders::Folders;
use crate::{builtin, package};

/// A file's code, without a byte-order mark and with a shebang line made a comment.
pub fn read_source(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = std::fs::read(path).at(path)?;
    if encoding_rs::Encoding::for_bom(&bytes).is_some() {
        bytes = crate::text::decode(&bytes).into();
    }
    if bytes.starts_with(b"#") {
        bytes.splice(..0, *b"--");
    }
    Ok(bytes)
}

/// One of Selkie's own files, by its path in the repository.
pub fn load_builtin(
    lua: &Lua,
    path: impl AsRef<Path>,
    environment: Option<Table>,
) -> Result<Option<Function>> {
    let Some(code) = builtin::compiled(path) else { return Ok(None) };
    let chunk = lua.load(code).set_mode(ChunkMode::Binary);
    Ok(Some(chunk.set_environment(environment.unwrap_or_else(|| lua.globals())).into_function()?))
}

/// `path` is what errors call the code.
pub fn load(
    lua: &Lua,
    folders: &Folders,
    source: &[u8],
    path: &Path,
    environment: Option<Table>,
) -> Result<Function> {
    let name = format!("@{}", folders.short(path).display());
    let chunk = lua.load(source).set_name(name).set_mode(ChunkMode::Text);
    Ok(chunk.set_environment(environment.unwrap_or_else(|| lua.globals())).into_function()?)
}

/// Has `require` find `selkie`, then modules in the user's lua/, then the built-in ones, then those of packages.
pub fn add_searcher(lua: &Lua, folders: &Arc<Folders>, selkie: &Table) -> Result<()> {
    let package: Table = lua.globals().get("package").context("the Lua state needs its package library")?;
    package.get::<Table>("loaded")?.set("selkie", selkie)?;
    // So that a line from the manual works in init.lua as it stands.
    if !lua.globals().contains_key("selkie")? {
        lua.globals().raw_set("selkie", selkie)?;
    }
    let (folders, own) = (folders.clone(), Some(folders.config.join("lua")).filter(|folder| folder.exists()));
    let searcher = lua.create_function(move |lua, module: String| {
        let file = format!("{}.lua", module.replace('.', "/"));
        let load_file = |path: PathBuf| load(lua, &folders, &read_source(&path)?, &path, None);
        let mut found = match own.as_ref().map(|folder| folder.join(&file)).filter(|path| path.exists()) {
            Some(path) => Some(load_file(path)?),
            None => load_builtin(lua, format!("lua/{file}"), None)?,
        };
        if found.is_none() {
            found = in_packages(&folders, &module).map(load_file).transpose()?;
        }
        found.into_lua_multi(lua)
    })?;
    Ok(package.get::<Table>("searchers")?.raw_insert(2, searcher)?)
}

/// A module's file, as `name.lua` or `name/init.lua`: in the package that it is named after, or else in the first
/// that has it.
fn in_packages(folders: &Folders, module: &str) -> Option<PathBuf> {
    let path = module.replace('.', "/");
    let file_in = |package: &Path| {
        let files = [format!("lua/{path}.lua"), format!("lua/{path}/init.lua")];
        files.into_iter().map(|file| package.join(file)).find(|file| file.exists())
    };
    let namesake = package::folder(folders).join(path.split('/').next().unwrap_or_default());
    file_in(&namesake).or_else(|| package::installed(folders).iter().find_map(|package| file_in(package)))
}

/// Lets `require` find the modules in `folder` first.
pub fn search_in(lua: &Lua, folder: &Path) -> Result<()> {
    let package: Table = lua.globals().get("package")?;
    let (folder, path): (_, String) = (folder.display(), package.get("path")?);
    Ok(package.set("path", format!("{folder}/?.lua;{folder}/?/init.lua;{path}"))?)
}
