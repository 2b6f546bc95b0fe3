//! The hosted presets, against a server that plays each provider and refuses what it would.

use proptest::prelude::*;

use crate::support::*;

const MODELS: [&str; 22] = [
    "anthropic",
    "anthropic/claude-haiku-4-5",
    "anthropic/claude-opus-5",
    "anthropic/claude-later-9",
    "openai",
    "openai/gpt-5.2-pro",
    "openai/gpt-4.1",
    "chat/gpt-5.5",
    "gemini",
    "gemini/gemini-2.5-flash",
    "openrouter/anthropic/claude-sonnet-5.5",
    "openrouter",
    "deepseek",
    "groq",
    "xai",
    "mistral",
    "together",
    "azure/gpt-5.5",
    "bedrock",
    "bedrock/global.openai.gpt-5.5",
    "vertex",
    "vertex/claude-sonnet-5-5",
];
const EFFORTS: [&str; 6] = ["default", "off", "low", "medium", "high", "max"];

/// Like the schemas that MCP servers ship.
const AWKWARD_TOOL: &str = r##"selkie.tool({ name = 'awkward', description = 'Takes a page or a block.', run = function() return 'taken' end,
  parameters = selkie.json.decode([[{
    "$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object",
    "$defs": { "id": { "type": "string", "pattern": "^(?!-)[a-z]+$" }, "tree": { "type": "array", "items": { "$ref": "#/$defs/tree" } } },
    "oneOf": [
      { "properties": { "kind": { "const": "page" }, "page": { "$ref": "#/$defs/id" }, "tags": { "type": "array" } }, "required": ["kind", "page"] },
      { "properties": { "kind": { "const": "block" }, "depth": { "enum": [1, 2] }, "tree": { "$ref": "#/$defs/tree" } }, "required": ["kind", "depth"], "additionalProperties": false }
    ] }]]) })"##;

/// The model does what the user's last word says.
fn playing() -> (World, Model) {
    let model = Model::answering(|request| match request.last().to_string() {
        last if last.contains("activate!\"") => call("activate_skill", json!({ "name": "hello" })),
        last if last.contains("tools!\"") => {
            calls([("awkward", json!({ "kind": "page", "page": "a" })), ("no such.tool", json!({}))])
        }
        last if last.contains("look!\"") => call("read_file", json!({ "path": "wide.png" })),
        last if last.contains("cancel!\"") => calls([("cancel", json!({})), ("awkward", json!({}))]),
        _ => say("Done."),
    });
    let mut world = World::new();
    world.use_presets(&model);
    world.hello("selkie/caps");
    world.write("work/wide.png", png(8100, 20));
    world.configure(AWKWARD_TOOL);
    world.configure(&format!(
        "selkie.provider({{ name = 'chat', extends = 'openai', base_url = '{}/openai/v1' }})
        selkie.tool({{ name = 'cancel', description = 'Stop.', run = function(_, call) call.session:cancel() selkie.sleep(600) end }})",
        model.origin()
    ));
    (world, model)
}

fn last_body(model: &Model) -> Value {
    model.requests().pop().unwrap().body
}

#[test]
fn every_preset_takes_tools_an_activation_and_an_image_and_shows_its_reasoning() {
    for name in MODELS {
        let (world, model) = playing();
        let thought = world.lua(&format!(
            "selkie.on('event', function(event) io.write(event.type == 'reasoning' and event.text or '') end)
            local session = selkie.session({{ model = '{name}' }})
            for _, text in ipairs({{ 'tools!', 'activate!', 'look!' }}) do assert(session:ask(text).text == 'Done.') end"
        ));
        assert_eq!(thought.ok(), "Let me see.".repeat(6), "{name}");
        let request = model.request(5);
        has(&request.text, "taken");
        has(&request.text, "image/png");
        assert!(name.starts_with("chat") || request.head.contains(&format!("key-of-{}", request.provider())));
    }
}

#[test]
fn every_model_accepts_every_effort() {
    let (world, model) = playing();
    for name in MODELS {
        let turns = EFFORTS.map(|effort| format!("session:effort('{effort}') session:ask('tools!')"));
        world
            .lua(&format!("local session = selkie.session({{ model = '{name}' }}) {}", turns.join(" ")))
            .ok();
    }
    assert_eq!(model.requests().len(), MODELS.len() * EFFORTS.len() * 2);
}

fn action() -> impl Strategy<Value = String> {
    let fixed = [
        "session:ask('plain')",
        "session:ask('tools!')",
        "session:ask('activate!')",
        "session:ask('look!')",
        "assert(not pcall(session.ask, session, 'cancel!'))",
        "session:compact()",
        "session = session:fork()",
        "session:close() session = selkie.session({ name = session.name })",
    ];
    prop_oneof![
        3 => prop::sample::select(fixed.to_vec()).prop_map(String::from),
        2 => prop::sample::select(&MODELS[..]).prop_map(|name| format!("session:model('{name}') session:ask('tools!')")),
        1 => prop::sample::select(&EFFORTS[..]).prop_map(|effort| format!("session:effort('{effort}')")),
    ]
}

proptest! {
    #![proptest_config(cases(40))]

    #[test]
    fn no_provider_refuses_a_session_however_its_model_and_effort_change(
        first in prop::sample::select(&MODELS[..]),
        actions in prop::collection::vec(action(), 10..30),
    ) {
        let (world, model) = playing();
        let start = format!("local session = selkie.session({{ model = '{first}' }}) session:ask('plain')");
        let ran = world.lua(&format!("{start}\n{}\nsession:ask('plain')", actions.join("\n")));
        prop_assert_eq!(model.take_refusals(), Vec::<String>::new());
        ran.ok();
    }
}

#[test]
fn the_server_does_refuse_a_preset_without_its_quirks() {
    for (name, reason) in [("mistral", "extra inputs"), ("gemini", "unknown name"), ("openai", "lookaround")]
    {
        let (world, model) = playing();
        let url = format!("{}/{name}/v1", model.origin());
        world.configure(&format!(
            "selkie.provider({{ name = '{name}', extends = false, base_url = '{url}' }})"
        ));
        world.run(&["-m", &format!("{name}/gemini-x"), "-p", "tools!"]).fails("HTTP 400");
        has(&model.take_refusals()[0], reason);
    }
}

#[test]
fn an_effort_is_sent_in_each_models_own_way() {
    let (world, model) = playing();
    for (name, effort, pointer, sent) in [
        ("anthropic", "max", "/output_config/effort", json!("max")),
        ("anthropic", "default", "/thinking/display", json!("summarized")),
        ("anthropic/claude-opus-5", "off", "/thinking/type", json!("disabled")),
        ("anthropic/claude-haiku-4-5", "medium", "/thinking/budget_tokens", json!(8192)),
        ("openai", "max", "/reasoning", json!({ "effort": "xhigh", "summary": "auto" })),
        ("chat/gpt-5.5", "off", "/reasoning_effort", json!("none")),
        ("gemini", "low", "/extra_body/google/thinking_config/thinking_level", json!("low")),
        ("openrouter", "high", "/reasoning/effort", json!("high")),
        ("deepseek", "off", "/thinking/type", json!("disabled")),
    ] {
        let ran = world.run(&["-m", name, "--effort", effort, "-p", "Go"]);
        lacks(&ran.err, "warning");
        ran.ok();
        assert_eq!(last_body(&model).pointer(pointer), Some(&sent), "{name}");
    }
}

#[test]
fn an_effort_that_the_model_lacks_gives_one_message_and_the_nearest() {
    let (world, model) = playing();
    let ran = world.run(&["-m", "deepseek", "--effort", "medium", "-p", "tools!"]);
    assert_eq!(
        ran.err.matches("has no effort medium, so high is used; it takes off, low, high, max").count(),
        1
    );
    assert_eq!(last_body(&model)["reasoning_effort"], "high");
    has(world.run(&["-m", "openai/gpt-4.1", "--effort", "low", "-p", "Go"]).err, "has no effort setting");
    world.lua("selkie.session():effort('huge')").fails("use off, low, medium, high, max or default");
}

#[test]
fn a_session_keeps_its_effort_and_a_fork_and_a_sub_agent_follow_it() {
    let model = Model::answering(|request| match request.said() {
        said if said.ends_with("spawn") => call("agent_spawn", json!({ "task": "Work on it" })),
        said if said.contains("agent1") && request.last()["role"] == "tool" && !said.contains("Done.") => {
            call("agent_await", json!({ "id": "agent1" }))
        }
        _ => say("Done."),
    });
    let world = World::new();
    world.use_model(&model, "");
    world.run(&["-s", "s", "--effort", "high", "-p", "One"]).ok();
    world.run(&["-s", "s", "-p", "Two"]).ok();
    world
        .lua("local fork = selkie.session({ name = 's' }):fork() fork:activate('agents') fork:ask('spawn')")
        .ok();
    assert!(model.requests().iter().any(|request| request.said().contains("Work on it")));
    assert!(model.requests().iter().all(|request| request.body["reasoning_effort"] == "high"));
}

#[test]
fn a_schema_is_adapted_on_the_wire_and_arguments_are_checked_against_the_original() {
    let wrong = json!({ "kind": "page", "depth": 1 });
    let (mut world, model) = (World::new(), Model::new([call("awkward", wrong), say("Done.")]));
    world.use_presets(&model);
    world.configure(AWKWARD_TOOL);
    world.run(&["-m", "gemini", "-p", "Go"]).ok();
    let request = model.request(1);
    let tool =
        request.body["tools"].as_array().unwrap().iter().find(|tool| tool["function"]["name"] == "awkward");
    let schema = &tool.unwrap()["function"]["parameters"];
    assert_eq!(schema["required"], json!(["kind"]));
    assert_eq!(schema["properties"]["page"]["type"], "string");
    has(&schema["properties"]["depth"]["description"], "[1,2]");
    lacks(request.said(), "taken");
    has(request.said(), "awkward");
}

#[test]
fn claude_is_cached_through_a_router_and_in_the_clouds() {
    let (world, model) = playing();
    world.run(&["-m", "openrouter/anthropic/claude-sonnet-5.5", "-p", "Go"]).ok();
    assert_eq!(last_body(&model)["cache_control"]["type"], "ephemeral");
    for (name, target) in [
        ("bedrock", "/bedrock/anthropic/v1/messages"),
        (
            "vertex/claude-sonnet-5-5",
            "/vertex/v1/projects/demo/locations/global/publishers/anthropic/models/claude-sonnet-5-5:streamRawPredict",
        ),
    ] {
        world.run(&["-m", name, "-p", "tools!"]).ok();
        let request = model.requests().pop().unwrap();
        assert_eq!(request.target, target);
        assert_eq!(request.last()["content"][1]["cache_control"]["type"], "ephemeral");
        assert_eq!(request.text.matches("cache_control").count(), 2);
    }
}

#[test]
fn another_address_for_openai_gets_responses_only_where_the_model_needs_it() {
    let (mut world, model) = (World::new(), Model::answering(|_| say("Done.")));
    world.set("OPENAI_BASE_URL", format!("{}/openai/v1", model.origin()));
    for (name, path) in [("qwen", "completions"), ("gpt-5.5", "completions"), ("gpt-5.6", "responses")] {
        world.run(&["-m", &format!("openai/{name}"), "-p", "Go"]).ok();
        assert!(model.requests().pop().unwrap().target.ends_with(path), "{name}");
    }
}

#[test]
fn a_preset_is_extended_under_its_own_name_or_another() {
    let (mut world, model) = (World::new(), Model::answering(|_| say("Done.")));
    world.without_local_servers();
    world.set("ANTHROPIC_BASE_URL", &model.url);
    world.set("ANTHROPIC_API_KEY", "usual-key");
    world.set("WORK_KEY", "work-key");
    world.configure(
        "selkie.provider({ name = 'work', extends = 'anthropic', api_key_env = 'WORK_KEY', reveal = false })
        selkie.provider({ name = 'anthropic', max_tokens = 4000, headers = { ['x-team'] = 'blue' } })",
    );
    has(world.run(&["-p", "Go"]).err, "using anthropic/claude");
    for part in ["x-team: blue", "x-api-key: usual-key"] {
        has(model.request(0).head, part);
    }
    assert_eq!(model.request(0).body["max_tokens"], 4000);
    has(model.request(0).text, "defer_loading");
    world.run(&["-m", "work", "-p", "Go"]).ok();
    has(model.request(1).head, "x-api-key: work-key");
    assert_eq!(model.request(1).body["max_tokens"], 128_000);
    lacks(model.request(1).text, "defer_loading");
    world.lua("selkie.provider({ name = 'x', extends = 'antropic' })").fails("one of anthropic, openai");
    world.lua("selkie.provider({ name = 'groq', quirks = { call_ids = '(' } })").fails("call_ids");
}

#[test]
fn a_provider_of_the_users_own_under_a_presets_name_needs_none_of_the_presets_settings() {
    for name in ["local", "vllm", "azure", "mistral", "together", "xai", "bedrock", "vertex", "ollama"] {
        let (mut world, model) = (World::new(), Model::answering(|_| say("Done.")));
        world.set("PATH", world.path("bin").display());
        world.configure(&format!("selkie.provider({{ name = '{name}', base_url = '{}' }})", model.url));
        assert_eq!(world.run(&["-m", &format!("{name}/m"), "-p", "Go"]).ok(), "Done.\n", "{name}");
        lacks(model.requests().pop().unwrap().head, "authorization");
    }
}

#[test]
fn a_key_from_a_function_or_a_command_is_fetched_once_and_again_when_it_expires() {
    for source in [
        "function() return selkie.process.run({ 'sh', selkie.folders.home .. '/next-key' }).stdout end",
        "{ command = 'sh next-key' }",
        "{ 'sh', 'next-key' }",
    ] {
        let mut served = 0;
        let model = Model::answering(move |request| {
            let is_valid =
                request.head.contains(if served < 2 { "Bearer token-1\r" } else { "Bearer token-2\r" });
            served += usize::from(is_valid);
            if is_valid { say("Done.") } else { status(401, json!("expired")) }
        });
        let world = World::new();
        world.write("home/next-key", "echo >>~/fetches; echo token-$(grep -c '' ~/fetches)");
        world.use_model(&model, &format!("api_key = {source}"));
        world
            .lua("selkie.map({ 1, 2 }, function() selkie.session():ask('Go') end) selkie.session():ask('Go')")
            .ok();
        assert_eq!((world.read("home/fetches").len(), model.requests().len()), (2, 4), "{source}");
    }
}

#[test]
fn a_key_that_cannot_be_fetched_or_stays_wrong_gives_one_message() {
    let (world, model) = (World::new(), Model::answering(|_| status(401, json!("wrong key secret-token-1"))));
    for (source, message) in [
        ("{ command = 'echo log in first >&2; exit 3' }", "failed: exit status 3: log in first"),
        ("{ 'no-such-program' }", "the key command failed"),
        ("function() end", "the key function must give the key"),
        ("function() return 'secret-token-1' end", "wrong key [hidden] (check the API key)"),
    ] {
        world.use_model(&model, &format!("api_key = {source}"));
        assert_eq!(world.run(&["-p", "Go"]).fails(message).err.lines().count(), 1);
    }
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn the_clouds_take_their_tokens_from_their_own_programs_and_name_a_missing_setting() {
    let (mut world, model) = (World::new(), Model::answering(|_| say("Done.")));
    world.set("PATH", world.path("bin").display());
    world.run(&["-m", "azure", "-p", "Go"]).fails("write azure/DEPLOYMENT");
    world.run(&["-m", "azure/gpt-5.5", "-p", "Go"]).fails("set AZURE_OPENAI_ENDPOINT");
    world.run(&["-m", "vertex", "-p", "Go"]).fails("set GOOGLE_CLOUD_PROJECT");
    world.run(&["-m", "bedrock", "-p", "Go"]).fails("set AWS_BEARER_TOKEN_BEDROCK");
    world.write("bin/az", "#!/bin/sh\necho token-of-$2");
    world.write("bin/gcloud", "#!/bin/sh\necho token-of-$2");
    world.sh("/bin/chmod +x ../bin/*");
    world.set("AZURE_OPENAI_ENDPOINT", format!("{}/azure/", model.origin()));
    world.set("GOOGLE_VERTEX_BASE_URL", format!("{}/vertex", model.origin()));
    world.set("GOOGLE_CLOUD_PROJECT", "demo");
    world.run(&["-m", "azure/gpt-5.5", "-p", "Go"]).ok();
    assert_eq!(model.request(0).target, "/azure/openai/v1/responses");
    has(model.request(0).head, "Bearer token-of-get-access-token");
    world.run(&["-m", "vertex/claude-opus-5", "-p", "Go"]).ok();
    has(model.request(1).head, "Bearer token-of-print-access-token");
}

#[test]
fn the_users_own_fields_for_thinking_win_over_a_presets_default() {
    let (world, model) = playing();
    let url = format!("{}/gemini/v1", model.origin());
    world.configure(&format!(
        "selkie.provider({{ name = 'gemini', base_url = '{url}', body = {{ reasoning_effort = 'low' }} }})"
    ));
    world.run(&["-m", "gemini", "-p", "Go"]).ok();
    assert_eq!(last_body(&model)["extra_body"], Value::Null);
}

#[test]
fn no_command_sees_a_clouds_token() {
    let mut world = World::new();
    for variable in ["AWS_BEARER_TOKEN_BEDROCK", "AZURE_OPENAI_AD_TOKEN"] {
        world.set(variable, "cloud-token");
    }
    let seen = world.call_yes("shell_exec", json!({ "command": "env", "access": "full" })).ok();
    has(&seen, "HOME=");
    lacks(seen, "_TOKEN");
}
