//! Errors and odd endings as the providers word them, and what Selkie does about each.

use crate::support::*;

fn error(code: u16, body: Value) -> Step {
    raw(code, "content-type: application/json\r\n", &body.to_string())
}

fn saying(code: u16, message: &str) -> Step {
    error(code, json!({ "error": { "message": message } }))
}

fn ending(delta: Value, reason: &str) -> Step {
    sse(&[json!({ "choices": [{ "delta": delta, "finish_reason": reason }] }), json!("[DONE]")])
}

#[test]
fn each_wording_of_an_overflow_leads_to_a_compaction() {
    let upstream =
        json!({ "error": { "message": "prompt is too long: 200251 tokens > 200000 maximum" } }).to_string();
    for overflow in [
        error(
            400,
            json!({ "error": { "message": "Provider returned error", "metadata": { "raw": upstream } } }),
        ),
        error(
            400,
            json!({ "error": "Trying to keep the first 9000 tokens when context the overflows. However, the model is loaded with context length of only 4096 tokens" }),
        ),
        saying(400, "prompt too long; exceeded max context length by 312 tokens"),
        error(
            400,
            json!({ "code": "invalid-argument", "error": "This model's maximum prompt length is 131072 but the request contains 537812 tokens." }),
        ),
        saying(422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8193."),
        saying(400, "Please reduce the length of the messages or completion."),
        saying(429, "Request too large for gpt-5.5 on tokens per min (TPM): Limit 30000, Requested 31538."),
        error(
            400,
            json!([{ "error": { "message": "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)." } }]),
        ),
        error(400, json!({ "message": "Input is too long for requested model." })),
    ] {
        let (world, model) = World::with_model([say("One."), overflow, say("The summary."), say("Two.")]);
        assert_eq!(
            world.lua("local s = selkie.session() s:ask('One') print(s:ask('Two').text)").ok(),
            "Two.\n"
        );
        has(model.request(3).text, "The summary.");
    }
}

#[test]
fn what_cannot_succeed_is_not_tried_again_and_names_the_next_step() {
    let quota =
        json!({ "error": { "message": "You exceeded your current quota.", "code": "insufficient_quota" } });
    let daily = json!([{ "error": { "message": "Quota exceeded.", "details": [{ "quotaId": "GenerateRequestsPerDayPerProject" }, { "retryDelay": "2s" }] } }]);
    for (failure, advice) in [
        (saying(400, "Your credit balance is too low to access the Anthropic API."), "add credit"),
        (error(429, quota), "add credit"),
        (error(429, daily), "raise the quota"),
        (saying(402, "Insufficient Balance"), "add credit"),
        (saying(401, "invalid x-api-key"), "check the API key"),
        (saying(400, "API key not valid. Please pass a valid API key."), "check the API key"),
        (saying(400, "x/y is not a valid model ID"), "`selkie models mock` lists models"),
        (saying(404, "model: claude-none"), "`selkie models mock` lists models"),
    ] {
        let (world, model) = (World::new(), Model::new([failure, say("Back.")]));
        world.use_model(&model, "api = 'anthropic', reveal = 'native'");
        assert_eq!(world.run(&["-s", "s", "-p", "Go"]).fails(advice).err.lines().count(), 1);
        assert_eq!(model.requests().len(), 1);
        world.run(&["-s", "s", "-p", "Again"]).ok();
        assert_each_extends_the_last(&model);
    }
}

#[test]
fn a_rate_limit_is_waited_out_for_as_long_as_the_server_says() {
    let wait = |delay| {
        error(429, json!([{ "error": { "message": "Slow down.", "details": [{ "retryDelay": delay }] } }]))
    };
    let (world, _model) = World::with_model([wait("0.1s"), wait("57s")]);
    let waits = world.lua(
        "local session = selkie.session()
        selkie.on('event', function(event)
          if event.type == 'retry' then print(event.delay) end
          if event.attempt == 2 then session:cancel() end
        end)
        pcall(session.ask, session, 'Go')",
    );
    assert_eq!(waits.ok(), "0.1\n57.0\n");
    let (world, model) = (World::new(), Model::answering(|_| status(529, json!("Overloaded"))));
    world.use_model(&model, "retries = 1");
    world.run(&["-p", "Go"]).fails("Overloaded (try again later");
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn a_fallback_that_does_not_help_is_not_kept() {
    let refusal = || saying(400, "Something is wrong.");
    let (world, model) = (World::new(), Model::new([refusal(), refusal(), say("Back.")]));
    world.use_model(&model, "api = 'anthropic', reveal = 'native'");
    lacks(world.run(&["-s", "s", "-p", "Go"]).fails("Something is wrong").err, "bridge");
    lacks(model.request(1).text, "defer_loading");
    world.run(&["-s", "s", "-p", "Again"]).ok();
    model.request(2).assert_extends(&model.request(0));
}

#[test]
fn a_refused_effort_or_optional_field_is_left_out_with_one_warning() {
    for field in ["reasoning_effort", "stream_options"] {
        let model = Model::answering(move |request| match request.body.get(field) {
            Some(_) => saying(400, &format!("Unrecognized request argument supplied: {field}")),
            None => say("Done."),
        });
        let world = World::new();
        world.use_model(&model, "");
        let ran = world.lua("local s = selkie.session({ effort = 'low' }) s:ask('One') s:ask('Two')");
        assert_eq!(ran.err.matches("this session goes on without").count(), 1, "{}", ran.err);
        ran.ok();
        assert_eq!(model.requests().len(), 3);
    }
}

#[test]
fn one_refused_image_does_not_turn_off_the_others() {
    let read = |path| call("read_file", json!({ "path": path }));
    let (world, model) = World::with_model([
        read("a.png"),
        read("b.png"),
        saying(400, "Could not process image"),
        read("c.png"),
        say("Done."),
    ]);
    for (name, width) in [("a", 10), ("b", 20), ("c", 9000)] {
        world.write(&format!("work/{name}.png"), png(width, 9));
    }
    has(world.run(&["-p", "Look"]).err, "without the images that it refused");
    assert_eq!(model.request(4).text.matches("data:image/png").count(), 2);
}

#[test]
fn a_reply_without_an_answer_is_never_a_success_and_is_never_replayed() {
    for api in APIS {
        let (world, model) = (World::new(), Model::answering(|_| say("")));
        world.use_model(&model, &format!("api = '{api}'"));
        world.run(&["-p", "Go"]).fails("3 empty replies in a row");
    }
    let thought = || json!({ "reasoning_content": "Hm." });
    let (world, _model) = World::with_model([ending(thought(), "stop"), say("Done.")]);
    assert_eq!(world.run(&["-p", "Go"]).ok(), "Done.\n");
    let (world, _model) = World::with_model([ending(thought(), "max_tokens")]);
    world.run(&["-p", "Go"]).fails("reached its token limit before it began to answer");
}

#[test]
fn a_reply_that_has_reached_its_limit_is_cut_whatever_the_server_says() {
    let (world, model) = (World::new(), Model::new([say("Counting to")]));
    world.use_model(&model, "api = 'responses', max_tokens = 7");
    assert_eq!(world.lua("print(selkie.session():ask('Go').cut)").ok(), "true\n");
}

#[test]
fn an_abnormal_ending_is_an_error_with_its_explanation() {
    let (world, model) = (World::new(), Model::answering(|_| ending(json!({ "content": "Half" }), "abort")));
    world.use_model(&model, "retries = 1");
    world.run(&["-p", "Go"]).fails("ended its reply with \"abort\"");
    assert_eq!(model.requests().len(), 2);
    let (world, _model) = World::with_model([ending(json!({}), "content_filter")]);
    world.run(&["-p", "Go"]).fails("ended its reply with \"content_filter\"");

    let delta =
        json!({ "stop_reason": "refusal", "stop_details": { "explanation": "It is about weapons." } });
    let model = Model::new([sse(&[
        json!({ "type": "message_delta", "delta": delta }),
        json!({ "type": "message_stop" }),
    ])]);
    world.use_model(&model, "api = 'anthropic'");
    world.run(&["-p", "Go"]).fails("\"refusal\": It is about weapons.");
}

#[test]
fn a_call_that_the_server_itself_rejects_goes_back_to_the_model() {
    let undeclared = json!({ "error": { "message": "attempted to call tool 'ls' which was not in request.tools", "code": "tool_use_failed" } });
    for (failure, words) in [
        (error(400, undeclared.clone()), "'ls'"),
        (sse(&[undeclared]), "'ls'"),
        (ending(json!({}), "function_call_filter: MALFORMED_FUNCTION_CALL"), "MALFORMED"),
    ] {
        let (world, model) = World::with_model([failure.clone(), say("Done.")]);
        assert_eq!(world.run(&["-p", "Go"]).ok(), "Done.\n");
        has(model.request(1).said(), words);
        let (world, _model) = World::with_model(vec![failure; 3]);
        world.run(&["-p", "Go"]).fails(words);
    }
}

#[test]
fn a_provider_adds_wordings_of_its_own() {
    let (world, model) = (World::new(), Model::new([saying(500, "Tokens are used up")]));
    world.use_model(&model, "quirks = { errors = { ['used up'] = 'credit' } }");
    world.run(&["-p", "Go"]).fails("add credit");
}

#[test]
fn searxng_without_json_gets_a_hint() {
    let (mut world, service) = (World::new(), Model::new([raw(403, "", "<h1>Forbidden</h1>")]));
    world.set("SEARXNG_URL", service.origin());
    world.call_yes("web_search", json!({ "query": "seals" })).fails("`search.formats`");
}

#[test]
fn an_account_that_may_not_see_summaries_keeps_its_effort() {
    let refusal = json!({ "message": "Your organization must be verified to generate reasoning summaries.", "param": "reasoning.summary" });
    let (world, model) = (World::new(), Model::new([status(400, refusal), say("Done.")]));
    world.use_model(&model, "api = 'responses'");
    world.run(&["--effort", "high", "-p", "Go"]).ok();
    assert_eq!(model.request(1).body["reasoning"], json!({ "effort": "high" }));
    let model = Model::new([saying(400, "Unknown parameter: 'reasoning'."), say("Done.")]);
    world.use_model(&model, "api = 'responses'");
    has(world.run(&["--effort", "high", "-p", "Go"]).err, "without the effort high");
}

#[test]
fn an_unknown_ending_is_not_paid_for_twice_and_can_be_declared_harmless() {
    let (world, model) = (World::new(), Model::answering(|_| ending(json!({ "content": "All." }), "fin")));
    world.use_model(&model, "");
    world.run(&["-p", "Go"]).fails("`quirks.finish_reasons`");
    assert_eq!(model.requests().len(), 1);
    world.use_model(&model, "quirks = { finish_reasons = { 'fin' } }");
    assert_eq!(world.run(&["-p", "Go"]).ok(), "All.\n");
}

#[test]
fn a_key_is_taken_out_of_an_error_even_where_the_error_is_shortened() {
    let (world, model) = (World::new(), Model::new([saying(401, &"key-0123456789abcdef,".repeat(300))]));
    world.use_model(&model, "api_key = 'key-0123456789abcdef'");
    let err = world.run(&["-p", "Go"]).fails("[hidden]").err;
    assert!(!err.contains("key-") && !err.contains("def,"), "{err}");
}
