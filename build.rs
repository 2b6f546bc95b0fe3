//! Compiles the built-in Lua to bytecode, so that start-up need not.

use std::env;
use std::error::Error;
use std::ffi::{CStr, CString, c_int, c_void};
use std::fs;
use std::path::{Path, PathBuf};

use mlua_sys as lua;
use walkdir::WalkDir;

fn main() -> Result<(), Box<dyn Error>> {
    for path in ["lua", "caps", "skills", "src/lua/glue.lua", "src/lua/changes.lua", "src/lua/map.lua"] {
        println!("cargo::rerun-if-changed={path}");
    }
    compile_lua(&PathBuf::from(env::var("OUT_DIR")?).join("compiled"))
}

fn compile_lua(into: &Path) -> Result<(), Box<dyn Error>> {
    let _ = fs::remove_dir_all(into);
    for entry in ["lua/selkie", "caps", "src/lua"].into_iter().flat_map(WalkDir::new) {
        let path = entry?.into_path();
        // What error messages call the file.
        let name = match path.to_string_lossy().split('/').collect::<Vec<_>>()[..] {
            _ if path.extension().is_none_or(|ending| ending != "lua") => continue,
            ["lua", ref rest @ ..] => format!("@{}", rest.join("/")),
            ["caps", _, "plugin", _] => format!("@builtin:{}", path.display()),
            [.., "glue.lua" | "changes.lua" | "map.lua"] => "=selkie".into(),
            _ => continue,
        };
        fs::create_dir_all(into.join(&path).parent().unwrap_or(into))?;
        fs::write(into.join(&path), bytecode(&fs::read(&path)?, &CString::new(name)?)?)?;
    }
    Ok(())
}

fn bytecode(source: &[u8], name: &CStr) -> Result<Vec<u8>, String> {
    unsafe extern "C-unwind" fn write(
        _: *mut lua::lua_State,
        piece: *const c_void,
        size: usize,
        code: *mut c_void,
    ) -> c_int {
        // SAFETY: Lua passes `size` bytes, and the vector that `lua_dump` was given.
        unsafe { (*code.cast::<Vec<u8>>()).extend(std::slice::from_raw_parts(piece.cast::<u8>(), size)) };
        0
    }
    let mut code = Vec::<u8>::new();
    // SAFETY: loading leaves either a message or a function on the new state's stack.
    unsafe {
        let state = lua::luaL_newstate();
        if lua::luaL_loadbuffer(state, source.as_ptr().cast(), source.len(), name.as_ptr()) != lua::LUA_OK {
            return Err(CStr::from_ptr(lua::lua_tostring(state, -1)).to_string_lossy().into());
        }
        lua::lua_dump(state, write, (&raw mut code).cast(), 0);
        lua::lua_close(state);
    }
    Ok(code)
}
