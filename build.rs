//! Does ahead of time what start-up would otherwise do: compiles the built-in Lua, and lays out the binary.

use std::env::{self, VarError};
use std::error::Error;
use std::ffi::{CStr, CString, c_int, c_void};
use std::fs;
use std::path::{Path, PathBuf};

use mlua_sys as lua;
use walkdir::WalkDir;

const LAYOUT: &str = "src/layout.ld";

fn main() -> Result<(), Box<dyn Error>> {
    for path in ["lua", "caps", "skills", "src/lua/glue.lua", "src/lua/changes.lua", LAYOUT] {
        println!("cargo::rerun-if-changed={path}");
    }
    compile_lua(&PathBuf::from(env::var("OUT_DIR")?).join("compiled"))?;
    if is_usual_linux_release()? {
        tune_link(Path::new(&env::var("CARGO_MANIFEST_DIR")?));
    }
    Ok(())
}

fn compile_lua(into: &Path) -> Result<(), Box<dyn Error>> {
    let _ = fs::remove_dir_all(into);
    for entry in ["lua/selkie", "caps", "src/lua"].into_iter().flat_map(WalkDir::new) {
        let path = entry?.into_path();
        // What error messages call the file.
        let name = match path.to_string_lossy().split('/').collect::<Vec<_>>()[..] {
            _ if path.extension().is_none_or(|ending| ending != "lua") => continue,
            ["lua", .., file] => format!("@selkie/{file}"),
            ["caps", _, "plugin", _] => format!("@builtin:{}", path.display()),
            [.., "glue.lua" | "changes.lua"] => "=selkie".into(),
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

/// Another linker or another machine's C library might not take the options below.
fn is_usual_linux_release() -> Result<bool, VarError> {
    let own_linker =
        env::var_os("RUSTC_LINKER").is_some() || !env::var("CARGO_ENCODED_RUSTFLAGS")?.is_empty();
    let native =
        env::var("HOST")? == env::var("TARGET")? && env::var("TARGET")? == "x86_64-unknown-linux-gnu";
    let usual_linker = || printed("ld", "--version").starts_with("GNU ld");
    Ok(native && !own_linker && env::var("PROFILE")? == "release" && usual_linker())
}

/// Start-up is mostly page faults, and each of these saves some.
fn tune_link(root: &Path) {
    let pass = |option: &str| println!("cargo::rustc-link-arg-bins={option}");
    pass(&format!("-T{}", root.join(LAYOUT).display()));
    // The unwinder as part of the binary is one library less to load.
    ["-Wl,--whole-archive", "-lgcc_eh", "-Wl,--no-whole-archive"].into_iter().for_each(pass);
    let glibc = printed("getconf", "GNU_LIBC_VERSION");
    if glibc.strip_prefix("glibc 2.").and_then(|minor| minor.trim().parse::<u32>().ok()) >= Some(36) {
        pass("-Wl,-z,pack-relative-relocs");
    }
}

fn printed(program: &str, argument: &str) -> String {
    let output = std::process::Command::new(program).arg(argument).output();
    output.map(|output| String::from_utf8_lossy(&output.stdout).into()).unwrap_or_default()
}
