//! Selkie in other programs: the native module, the pure-Lua client, a C loop and Neovim.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use crate::support::*;

/// A world with `selkie` on its PATH, and the model that tests/hosts expects.
fn hosting() -> (World, Model) {
    let model = Model::answering(|request| {
        let said = request.said();
        let tool = said.lines().find_map(|line| line.strip_prefix("call:"));
        match tool {
            Some(tool) => call(tool, json!({})),
            None if said.contains("JSON Schema") => say(r#"{"count":3}"#),
            None if said.contains("slow ") => Step::Slow(say(said).into()),
            None => say(said),
        }
    });
    let mut world = World::new();
    world.use_model(&model, "");
    let built = Path::new(env!("CARGO_BIN_EXE_selkie")).parent().unwrap();
    world.set(
        "PATH",
        format!("{}:{ROOT}/.ci/tools/conda/bin:{}", built.display(), std::env::var("PATH").unwrap()),
    );
    world.set("LUA_CPATH", format!("{ROOT}/.ci/tools/rocks/lib/lua/5.4/?.so"));
    (world, model)
}

fn passes(command: &mut Command) {
    let ran = Ran::from(command.output().unwrap());
    has(format!("{}{}", ran.out, ran.err), "all passed");
    ran.ok();
}

#[test]
fn the_shared_tests_pass_against_the_module_in_selkies_own_lua() {
    let (world, _model) = hosting();
    passes(&mut world.command(&["run", &format!("{ROOT}/tests/hosts/api.lua")]));
}

/// Selkie's own Lua stands in for a host here, so that the client is tested with nothing installed.
#[test]
fn the_shared_tests_pass_against_the_client() {
    for file in ["api", "child"] {
        let (world, _model) = hosting();
        let script = format!(
            "for name in pairs(package.loaded) do package.loaded[name] = not name:find('^selkie') and package.loaded[name] or nil end
            table.remove(package.searchers, 2)
            package.path = '{ROOT}/client/?.lua'
            dofile('{ROOT}/tests/hosts/{file}.lua')"
        );
        passes(&mut world.script(&script));
    }
}

#[test]
#[ignore = "needs what .ci/run installs"]
fn installed_the_client_passes_in_luajit_and_lua_5_1_and_the_module_in_lua_5_4() {
    for (lua, file) in
        [("luajit", "api"), ("luajit", "child"), ("lua5.1", "api"), ("lua5.1", "child"), ("lua5.4", "api")]
    {
        let (mut world, _model) = hosting();
        if lua != "lua5.4" {
            world.set("LUA_PATH", format!("{ROOT}/.ci/tools/rocks/share/lua/5.1/?.lua"));
        }
        passes(world.program(lua).arg(format!("{ROOT}/tests/hosts/{file}.lua")));
    }
}

#[test]
#[ignore = "needs what .ci/run installs"]
fn installed_a_c_program_runs_frames_during_a_turn() {
    let (world, _model) = hosting();
    world.sh(&format!(
        "cc -Wall -Werror {ROOT}/examples/frame_loop.c $(pkg-config --cflags --libs lua5.4) -o loop"
    ));
    let out = world.sh("./loop 'slow words for many frames'");
    has(&out, "slow words for many frames");
    let frames: u32 = out.lines().last().unwrap().trim_end_matches(" frames").parse().unwrap();
    assert!(frames > 5, "{out}");
}

#[test]
#[ignore = "needs what .ci/run installs"]
fn installed_neovim_stays_responsive_while_an_answer_streams() {
    let (world, model) = hosting();
    let plugin = format!("source {ROOT}/examples/neovim/plugin/selkie.lua");
    passes(world.program("nvim").args([
        "--clean",
        "--headless",
        "--cmd",
        &plugin,
        "-l",
        &format!("{ROOT}/tests/hosts/neovim.lua"),
    ]));
    has(model.request(0).said(), "shop.lua, lines 2 to 2:\n```lua\nreturn totl");
    has(&model.requests().last().unwrap().text, "Rules of the other project.");
}
