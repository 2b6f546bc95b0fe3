//! The table of models: windows, prices, `selkie models`, and the script that makes the table.

use crate::support::*;

fn ids(models: Value) -> Vec<String> {
    models.as_array().unwrap().iter().map(|model| model["id"].as_str().unwrap().into()).collect()
}

#[test]
fn cost_counts_cache_reads_and_writes_at_their_own_prices() {
    let usage = json!({ "input_tokens": 1000, "cache_read_input_tokens": 100_000, "cache_creation_input_tokens": 20_000, "output_tokens": 500 });
    let reply =
        json!({ "content": [{ "type": "text", "text": "Hi." }], "stop_reason": "end_turn", "usage": usage });
    let model = Model::answering(move |_| raw(200, "content-type: application/json\r\n", &reply.to_string()));
    let mut world = World::new();
    world.use_presets(&model);
    let usage_of = |name: &str| {
        world.lua(&format!("local s = selkie.session({{ model = '{name}' }}) s:ask('Go') print(selkie.json.encode(s:usage()))")).json()
    };
    let usage = usage_of("anthropic/claude-haiku-4-5");
    let expected = (1000.0 * 1.0 + 100_000.0 * 0.1 + 20_000.0 * 1.25 + 500.0 * 5.0) / 1e6;
    assert!((usage["cost"].as_f64().unwrap() - expected).abs() < 1e-9, "{usage}");
    assert_eq!((&usage["cache_write_tokens"], &usage["window"]), (&json!(20_000), &json!(200_000)));
    assert_eq!(usage_of("anthropic")["window"], 1_000_000);
    assert_eq!(usage_of("anthropic/claude-later-9")["cost"], Value::Null);
}

#[test]
fn a_long_request_has_its_higher_price_unless_the_user_gives_prices() {
    let (mut world, model) = (World::new(), Model::answering(|_| say("Hi.").counted(300_040)));
    world.use_presets(&model);
    let cost = |world: &World| {
        world
            .lua("print(('%.3f'):format(selkie.session({ model = 'openai/gpt-5.5' }):ask('Go').usage.cost))")
            .ok()
    };
    assert_eq!(cost(&world), "3.000\n");
    world.configure(&format!(
        "selkie.provider({{ name = 'openai', base_url = '{}', prices = {{ input = 1, output = 1 }} }})",
        model.url
    ));
    assert_eq!(cost(&world), "0.300\n");
}

#[test]
fn every_presets_default_model_is_in_the_table() {
    let mut world = World::new();
    world.without_local_servers();
    let known = ids(world.run(&["models", "--all", "--json"]).json());
    world.use_presets(&Model::new([]));
    for name in HOSTED.iter().filter(|name| !matches!(**name, "azure" | "openrouter")) {
        let id = world.lua(&format!("io.write(selkie.session():model('{name}'))")).ok();
        assert!(known.contains(&id), "{id}");
    }
}

#[test]
fn the_list_has_what_the_user_has_a_key_or_a_server_for() {
    let server = Model::answering(|request| match request.head.contains("Bearer wrong") {
        true => status(401, json!("no")),
        false => raw(200, "", r#"{"data":[{"id":"tiny\u001b[2J"},{"id":"an-embedder"}]}"#),
    });
    let mut world = World::new();
    world.without_local_servers();
    world.run(&["models"]).fails("no model is within reach");
    world.run(&["models", "ollama"]).fails("`ollama serve`");
    world.set("GROQ_API_KEY", "k");
    world.set("LMSTUDIO_HOST", server.origin());
    world.configure(&format!(
        "selkie.provider({{ name = 'work', base_url = '{0}' }}) selkie.provider({{ name = 'shut', base_url = '{0}', api_key = 'wrong' }})",
        server.url
    ));
    let ran = world.run(&["models"]);
    has(&ran.err, "cannot list the models of shut: it answers HTTP 401");
    let table = ran.ok();
    for part in ["work/tiny", "lmstudio/tiny", "groq/openai/gpt-oss-120b"] {
        has(&table, part);
    }
    for part in ["anthropic/", "embedder", "\x1b"] {
        lacks(&table, part);
    }
    assert_eq!(
        ids(world.run(&["models", "120B", "reasoning", "--json"]).json()),
        ["groq/openai/gpt-oss-120b"]
    );
    world.run(&["models", "haiku"]).fails("--all also searches");
    has(world.run(&["models", "haiku", "images", "--all"]).ok(), "anthropic/claude-haiku-4-5 ");
    assert_eq!(world.lua("print(selkie.models('oss-120b')[1].context_window)").ok(), "131072\n");
}

#[test]
fn openrouter_lists_its_own_models_and_prices() {
    let entry = json!({ "id": "maker/big", "context_length": 64000, "pricing": { "prompt": "0.000002", "completion": "0.00001" }, "top_provider": null,
        "supported_parameters": ["tools"], "architecture": { "input_modalities": ["text", "image"] } });
    let router = json!({ "id": "openrouter/auto", "context_length": null, "pricing": { "prompt": "-1", "completion": "-1" } });
    let server = Model::new([raw(200, "", &json!({ "data": [entry, router] }).to_string())]);
    let mut world = World::new();
    world.without_local_servers();
    world.configure(&format!(
        "selkie.provider({{ name = 'openrouter', base_url = '{}', api_key = 'k' }})",
        server.url
    ));
    let table = world.run(&["models"]).ok().split_whitespace().collect::<Vec<_>>().join(" ");
    has(table, "openrouter/maker/big 64k - 2 - - 10 tools images openrouter/openrouter/auto - - - - - -");
}

#[test]
fn the_script_makes_a_table_of_the_models_that_can_act_today() {
    let sources = "anthropic azure bedrock_converse deepseek gemini groq mistral openai together_ai vertex_ai-language-models xai";
    let entry = |source: &str| json!({ "litellm_provider": source, "mode": "chat", "supports_function_calling": true, "max_input_tokens": 9000, "input_cost_per_token": 1e-6, "output_cost_per_token": 3e-6 });
    let mut data = json!({ "openai.gpt-x": entry("bedrock_converse") });
    for source in sources.split(' ') {
        data[format!("{}/gpt-x", source.split('-').next().unwrap())] = entry(source);
    }
    for (name, field, value) in [
        ("ended", "deprecation_date", json!("2020-01-01")),
        ("toolless", "supports_function_calling", json!(false)),
        (
            "dearer",
            "scheduled_pricing",
            json!([{ "effective_at": "2020-01-01T08:00:00Z", "input_cost_per_token": 2e-6 }]),
        ),
    ] {
        data[name] = entry("xai");
        data[name][field] = value;
    }
    let world = World::new();
    world.write("work/data.json", data.to_string());
    world.run(&["run", &format!("{ROOT}/scripts/model_table.lua"), "data.json", "1.0"]).ok();
    let rows = world.lua("io.write(dofile('lua/selkie/models/table.lua').xai)").ok();
    assert_eq!(rows, "\ndearer 9000 - 2,-,-,3 - - - -\ngpt-x 9000 - 1,-,-,3 - - - -\n");
}

#[test]
fn reasoning_that_only_the_total_counts_is_output() {
    let usage = json!({ "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 1110 });
    let reply =
        json!({ "choices": [{ "delta": { "content": "Hi." }, "finish_reason": "stop" }], "usage": usage });
    let (world, _model) = World::with_model([sse(&[reply])]);
    assert_eq!(world.lua("print(selkie.session():ask('Go').usage.output_tokens)").ok(), "1010\n");
}
