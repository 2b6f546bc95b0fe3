//! Uses the crate: adds a Rust tool, and prints events as they come.
//!
//!     cargo run --example rust_tool -- ollama/qwen3

use selkie::{EventKind, Selkie, ToolResult};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> selkie::Result<()> {
    let selkie = Selkie::builder().model(std::env::args().nth(1).expect("name a model")).build()?;
    let declaration =
        json!({ "name": "cores", "description": "Count this machine's cores.", "effects": "read_only" });
    selkie.add_tool(declaration, async |_| match std::thread::available_parallelism() {
        Ok(cores) => ToolResult::ok(cores.to_string()),
        Err(error) => ToolResult::failed(error),
    })?;

    let mut events = selkie.events();
    let printing = async {
        while let Some(event) = events.recv().await {
            match event.kind {
                EventKind::Text { text } => print!("{text}"),
                EventKind::ToolEnd { name, output, .. } => println!("[{name}: {output}]"),
                EventKind::TurnEnd { usage, .. } => return Ok(usage),
                _ => {}
            }
        }
        Err(selkie::Error::Interrupted)
    };
    let session = selkie.session(Default::default()).await?;
    let (_reply, usage) = tokio::try_join!(session.ask("How many cores are there?"), printing)?;
    println!("\n{} tokens out", usage.output_tokens);
    Ok(())
}
