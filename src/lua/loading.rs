//! Where Lua source comes from: files as editors save them, the user's lua/ folder, and the built-in one.

use std::path::Path;
use std::rc::Rc;

use mlua::chunk::ChunkMode;
use mlua::{FromLuaMulti, Function, IntoLuaMulti, Lua, Table};

use super::Host;
use crate::builtin;
use crate::error::{Context, Result};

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

impl Host {
    pub fn load(&self, source: &[u8], name: &Path, environment: Option<Table>) -> Result<Function> {
        let lua = self.lua()?;
        let name = format!("@{}", self.agent.folders.short(name).display());
        let chunk = lua.load(source).set_name(name).set_mode(ChunkMode::Text);
        Ok(chunk.set_environment(environment.unwrap_or_else(|| lua.globals())).into_function()?)
    }

    pub fn load_file(&self, path: &Path, environment: Option<Table>) -> Result<Function> {
        self.load(&read_source(path)?, path, environment)
    }

    pub fn require<R: FromLuaMulti>(&self, module: &str) -> Result<R> {
        Ok(self.lua()?.globals().get::<Function>("require")?.call(module)?)
    }

    /// Has `require` find `selkie`, then modules in the user's lua/, then the built-in ones.
    pub(super) fn add_searcher(self: &Rc<Self>, lua: &Lua) -> Result<()> {
        let package: Table =
            lua.globals().get("package").context("the Lua state needs its package library")?;
        package.get::<Table>("loaded")?.set("selkie", self.module())?;
        // So that a line from the manual works in init.lua as it stands.
        if !lua.globals().contains_key("selkie")? {
            lua.globals().raw_set("selkie", self.module())?;
        }
        let (host, own) =
            (self.clone(), Some(self.agent.folders.config.join("lua")).filter(|folder| folder.exists()));
        let searcher = lua.create_function(move |lua, module: String| {
            let file = format!("{}.lua", module.replace('.', "/"));
            let found = match own.as_ref().map(|folder| folder.join(&file)).filter(|path| path.exists()) {
                Some(path) => Some(host.load_file(&path, None)?),
                None => load_builtin(lua, format!("lua/{file}"), None)?,
            };
            found.into_lua_multi(lua)
        })?;
        Ok(package.get::<Table>("searchers")?.raw_insert(2, searcher)?)
    }

    /// Lets `require` find the modules in `folder` first.
    pub fn search_in(&self, folder: &Path) -> Result<()> {
        let package: Table = self.lua()?.globals().get("package")?;
        let (folder, path): (_, String) = (folder.display(), package.get("path")?);
        Ok(package.set("path", format!("{folder}/?.lua;{folder}/?/init.lua;{path}"))?)
    }
}
