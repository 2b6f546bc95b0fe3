//! A real model on a real server. Opt in with the URL of a llama.cpp server that has a template with tools:
//!
//!     SELKIE_TEST_SERVER=http://127.0.0.1:PORT/v1 cargo test --release -- --ignored real_model --nocapture

use crate::support::*;

#[test]
#[ignore = "needs SELKIE_TEST_SERVER"]
fn a_real_model_calls_a_lua_plugin_over_every_api() {
    let url = std::env::var("SELKIE_TEST_SERVER").expect("SELKIE_TEST_SERVER is not set");
    for api in APIS {
        let world = World::new();
        let tool = "  - name: get_weather\n    description: Get the current weather in a city.\n    parameters:\n      city: { type: string }";
        world.write(
            "selkie/caps/weather/SKILL.md",
            format!("---\nname: weather\ndescription: Weather.\ntools:\n{tool}\n---\n"),
        );
        world.write(
            "selkie/caps/weather/plugin/init.lua",
            "return { execute = function(_, args) return 'Sunny and 21 C in ' .. args.city end }",
        );
        world.configure(&format!(
            "selkie.provider({{ name = 'real', api = '{api}', base_url = '{url}', reveal = 'append', max_tokens = 200, body = {{ temperature = 0 }} }})
            selkie.context.remove('environment')"
        ));
        let history = world.lua(
            "local session = selkie.session({ model = 'real/model', system = 'You are a helpful assistant.', tools = { 'weather' } })
            session:ask('What is the weather in Paris?', { max_steps = 4 })
            print(selkie.json.encode(session:history()))",
        );
        let history = history.json();
        println!("{api}: {history}");
        assert_eq!(history[1]["calls"][0]["name"], "get_weather");
        has(&history[2]["text"], "Sunny and 21 C in Paris");
        assert_eq!(history[3]["role"], "assistant");
    }
}
