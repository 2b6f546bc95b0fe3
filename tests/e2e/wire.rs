//! Streams as servers really send them.

use crate::support::*;

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "finish_reason": reason }] })
}

fn piece(fields: Value, name: Option<&str>, arguments: Value) -> Value {
    let mut call = fields;
    call["function"] = json!({ "name": name, "arguments": arguments });
    delta(json!({ "tool_calls": [call] }))
}

/// Plays these replies and then a last word, with a tool that echoes its arguments, and gives the last request.
fn after(api: &str, replies: impl IntoIterator<Item = Step>) -> Request {
    let (world, model) = (World::new(), Model::new(replies.into_iter().chain([say("Done.")])));
    world.use_model(&model, &format!("api = '{api}'"));
    world.configure("selkie.tool({ name = 'echo', description = 'Echo.', run = selkie.json.encode })");
    assert_eq!(world.run(&["-p", "Go"]).ok(), "Done.\n");
    model.requests().pop().unwrap()
}

fn results(request: &Request) -> Vec<&str> {
    request.assert_acceptable();
    request
        .items()
        .iter()
        .filter(|item| item["role"] == "tool")
        .map(|item| item["content"].as_str().unwrap())
        .collect()
}

#[test]
fn a_name_that_is_repeated_in_every_piece_starts_no_new_call() {
    let named = |arguments: &str| piece(json!({ "index": 0 }), Some("echo"), json!(arguments));
    let mut events = vec![named("{\"s\":\"\\\"")];
    events.extend(["}", "{"].repeat(40_000).into_iter().map(named));
    events.extend([named("\"}"), named("{}"), finish("stop")]);
    let request = after("chat", [sse(&events)]);
    assert_eq!(results(&request).len(), 2);
    assert!(results(&request)[0].contains("}{}{\"}\n[The output is too long"));
}

#[test]
fn a_reply_with_endless_calls_is_refused() {
    let events: Vec<_> = (0..2000).map(|n| piece(json!({ "index": n }), Some("echo"), json!("{}"))).collect();
    World::with_model([sse(&events)]).0.run(&["-p", "Go"]).fails("more than 1000 tool calls");
}

#[test]
fn calls_are_told_apart_whatever_their_index_and_id() {
    let marks = [
        [json!({ "id": "a" }), json!({ "id": "b" })],
        [json!({ "id": "a", "index": 0 }), json!({ "id": "b", "index": 0 })],
        [json!({ "index": 0 }), json!({ "index": 1 })],
        [json!({}), json!({})],
        [json!({ "id": "same", "index": 0 }), json!({ "id": "same", "index": 1 })],
        [json!({ "id": "same" }), json!({ "id": "same" })],
    ];
    for [first, second] in marks {
        let reply = sse(&[
            piece(first.clone(), Some("echo"), json!("{\"n\":")),
            piece(json!({ "index": first["index"] }), None, json!("1}")),
            piece(second, Some("echo"), json!("{\"n\":2}")),
            finish("stop"),
        ]);
        let request = after("chat", [reply.clone(), reply]);
        assert_eq!(results(&request), [r#"{"n":1}"#, r#"{"n":2}"#].repeat(2), "{first}");
    }
}

#[test]
fn arguments_may_be_an_object_empty_or_null_and_are_replayed_as_text() {
    let events = [json!({ "n": 1 }), json!(""), Value::Null].into_iter().enumerate();
    let events: Vec<_> = events
        .map(|(n, args)| piece(json!({ "index": n }), Some("echo"), args))
        .chain([json!("[DONE]")])
        .collect();
    let request = after("chat", [sse(&events)]);
    assert_eq!(results(&request), [r#"{"n":1}"#, "{}", "{}"]);
    assert_eq!(request.items()[2]["tool_calls"][0]["function"]["arguments"], r#"{"n":1}"#);
}

#[test]
fn arguments_that_were_cut_off_are_explained_and_never_replayed() {
    for (reason, arguments, expected) in [
        ("length", "{\"n\":\"lo", "token limit"),
        ("length", "", "token limit"),
        ("stop", "{n}", "not valid JSON"),
    ] {
        let request = after(
            "chat",
            [sse(&[piece(json!({ "id": "a" }), Some("echo"), json!(arguments)), finish(reason)])],
        );
        has(results(&request)[0], expected);
        assert_eq!(request.items()[2]["tool_calls"][0]["function"]["arguments"], "{}");
    }
}

#[test]
fn odd_chunks_comments_and_crlf_are_tolerated() {
    let usage = json!({ "choices": null, "usage": { "prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 5 } });
    let events = [
        json!({}),
        usage,
        json!({ "choices": [{}] }),
        delta(json!({ "content": "Grüße" })),
        delta(json!(null)),
        finish("stop"),
    ];
    let body: String =
        events.iter().map(|event| format!(": keep-alive\r\n\r\nevent: x\r\ndata:{event}\r\n\r\n")).collect();
    let (world, _model) = World::with_model([raw(200, "", body.trim_end())]);
    let out = world.lua(
        "local r = selkie.session():ask('Go') print(r.text, r.usage.input_tokens, r.usage.cached_tokens)",
    );
    assert_eq!(out.ok(), "Grüße\t9\t5\n");
}

#[test]
fn usage_counts_cached_tokens_alike_on_every_api() {
    for api in APIS {
        let (world, model) = (World::new(), Model::new([say("Hi.")]));
        world.use_model(
            &model,
            &format!("api = '{api}', prices = {{ input = 10000, cached = 1000, output = 100000 }}"),
        );
        let usage = world.lua("print(selkie.json.encode(selkie.session():ask('Go').usage))").json();
        assert_eq!([&usage["input_tokens"], &usage["cached_tokens"], &usage["output_tokens"]], [100, 40, 7]);
        assert!((usage["cost"].as_f64().unwrap() - 1.34).abs() < 1e-9);
    }
}

#[test]
fn an_error_inside_a_200_shows_the_servers_message() {
    let errors = [
        ("chat", json!({ "error": { "message": "out of credit" } })),
        ("chat", json!({ "object": "error", "message": "out of credit" })),
        (
            "anthropic",
            json!({ "type": "error", "error": { "type": "billing_error", "message": "out of credit" } }),
        ),
        (
            "responses",
            json!({ "type": "response.failed", "response": { "error": { "message": "out of credit" } } }),
        ),
    ];
    for (api, error) in errors {
        for step in [
            sse(std::slice::from_ref(&error)),
            raw(200, "content-type: application/json\r\n", &error.to_string()),
        ] {
            let (world, model) = (World::new(), Model::new([step]));
            world.use_model(&model, &format!("api = '{api}'"));
            assert_eq!(world.run(&["-p", "Go"]).fails("mock/m: out of credit").out, "");
        }
    }
}

#[test]
fn reasoning_and_signatures_are_replayed() {
    let signature = json!({ "google": { "thought_signature": "sig" } });
    let thought = |text| delta(json!({ "reasoning_content": text }));
    let signed = piece(json!({ "id": "a", "extra_content": signature }), Some("echo"), json!("{}"));
    let chat = after("chat", [sse(&[thought("Let me "), thought("think."), signed, finish("tool_calls")])]);
    assert_eq!(chat.items()[2]["reasoning_content"], "Let me think.");
    assert_eq!(chat.items()[2]["tool_calls"][0]["extra_content"], signature);

    let reasoning =
        json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "secret" });
    let called = json!({ "type": "function_call", "call_id": "a", "name": "echo", "arguments": "{}", "namespace": "tools" });
    let done = |item: &Value| json!({ "type": "response.output_item.done", "item": item });
    let responses = after(
        "responses",
        [sse(&[done(&reasoning), done(&called), json!({ "type": "response.completed" })])],
    );
    assert_eq!(responses.items()[1..3], [reasoning, called]);
}

#[test]
fn thinking_is_replayed_until_a_new_prefix_starts() {
    let part = |delta| json!({ "type": "content_block_delta", "index": 0, "delta": delta });
    let thinking = sse(&[
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "thinking", "thinking": "" } }),
        part(json!({ "type": "thinking_delta", "thinking": "Hm." })),
        part(json!({ "type": "signature_delta", "signature": "sig" })),
        json!({ "type": "content_block_start", "index": 1, "content_block": { "type": "text", "text": "Yes." } }),
        json!({ "type": "message_stop" }),
    ]);
    let (world, model) = (World::new(), Model::new([thinking, say("2"), say("3")]));
    world.use_model(&model, "api = 'anthropic'");
    ["mock/m", "mock/m", "mock/other"]
        .iter()
        .for_each(|name| drop(world.run(&["-s", "s", "-m", name, "-p", "Go"]).ok()));
    assert_eq!(
        model.request(1).items()[1]["content"][0],
        json!({ "type": "thinking", "thinking": "Hm.", "signature": "sig" })
    );
    assert_eq!(model.request(2).items()[1]["content"], json!([{ "type": "text", "text": "Yes." }]));
}

#[test]
fn a_picture_reaches_every_api_and_a_model_without_eyes_goes_on() {
    for api in APIS {
        let steps = [
            call("read_file", json!({ "path": "a.png" })),
            status(400, json!("image input is not supported")),
            say("Blind."),
        ];
        let (world, model) = (World::new(), Model::new(steps));
        world.use_model(&model, &format!("api = '{api}'"));
        world.write("work/a.png", b"\x89PNG\r\n\x1a\n");
        assert_eq!(world.run(&["-p", "Look", "--image", "a.png"]).ok(), "Blind.\n");
        let pictures = |index| model.request(index).text.matches("iVBORw0K").count();
        assert_eq!([pictures(0), pictures(1), pictures(2)], [1, 2, 0]);
    }
}

#[test]
fn an_answer_that_was_cut_off_is_not_a_success() {
    let (world, _model) =
        World::with_model([sse(&[delta(json!({ "content": "Half of" })), finish("length")])]);
    assert_eq!(world.run(&["-p", "Go"]).fails("token limit").out, "Half of\n");
}
