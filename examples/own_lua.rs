//! Installs the `selkie` module in a Lua state that the program already has.
//!
//!     cargo run --example own_lua -- ollama/qwen3

use selkie::Selkie;
use selkie::mlua::Lua;

const SCRIPT: &str = r#"
local selkie = require("selkie")
selkie.tool({ name = "player", description = "The player's name.", run = player })
return selkie.session({ tools = { "player" } }):ask("Greet the player.").text
"#;

fn main() -> selkie::Result<()> {
    let lua = Lua::new();
    lua.globals().set("player", lua.create_function(|_, ()| Ok("Player One"))?)?;
    // The module works for as long as this is kept.
    let _selkie = Selkie::builder().model(std::env::args().nth(1).expect("name a model")).install(&lua)?;
    println!("{}", lua.load(SCRIPT).eval::<String>()?);
    Ok(())
}
