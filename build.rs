//! Does ahead of time what start-up would otherwise do: compiles the built-in Lua, and lays out the binary.

use std::env::{self, VarError};
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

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
    let lua = mlua::Lua::new();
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
        let compiled =
            lua.load(fs::read(&path)?).set_name(name).into_function().map_err(|e| e.to_string())?;
        fs::create_dir_all(into.join(&path).parent().unwrap_or(into))?;
        fs::write(into.join(&path), compiled.dump(false))?;
    }
    Ok(())
}

/// Another linker or another machine's C library might not take the options below.
fn is_usual_linux_release() -> Result<bool, VarError> {
    let own_linker =
        env::var_os("RUSTC_LINKER").is_some() || !env::var("CARGO_ENCODED_RUSTFLAGS")?.is_empty();
    let native =
        env::var("HOST")? == env::var("TARGET")? && env::var("TARGET")? == "x86_64-unknown-linux-gnu";
    Ok(native && !own_linker && env::var("PROFILE")? == "release")
}

/// Start-up is mostly page faults, and each of these saves some.
fn tune_link(root: &Path) {
    let pass = |option: &str| println!("cargo::rustc-link-arg-bins={option}");
    pass(&format!("-T{}", root.join(LAYOUT).display()));
    // The unwinder as part of the binary is one library less to load.
    ["-Wl,--whole-archive", "-lgcc_eh", "-Wl,--no-whole-archive"].into_iter().for_each(pass);
    let glibc = std::process::Command::new("getconf").arg("GNU_LIBC_VERSION").output();
    let minor = |text: &str| text.strip_prefix("glibc 2.")?.trim().parse::<u32>().ok();
    if glibc.is_ok_and(|answer| minor(&String::from_utf8_lossy(&answer.stdout)) >= Some(36)) {
        pass("-Wl,-z,pack-relative-relocs");
    }
}
