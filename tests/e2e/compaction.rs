//! Histories that outgrow the window.

use crate::support::*;

fn overflow() -> Step {
    status(400, json!({ "type": "exceed_context_size_error", "message": "too long", "n_ctx": 8192 }))
}

#[test]
fn near_the_window_a_summary_replaces_the_history_but_not_the_skills() {
    let read = |path| call("read_file", json!({ "path": path }));
    let activate = call("activate_skill", json!({ "name": "hello" }));
    let steps = [
        activate,
        read("long"),
        read("short").counted(19_000),
        say("THE SUMMARY"),
        call("hello_world", json!({})),
        say("Done."),
        say("Later."),
    ];
    let (world, model) = (World::new(), Model::new(steps));
    world.use_model(&model, "context_window = 20000");
    world.hello("selkie/caps");
    world.write("work/long", "original line\n".repeat(1000));
    world.write("work/short", "the latest result");
    has(world.run(&["-s", "s", "-p", "The first request"]).err, "compacted");

    has(model.request(3).said(), "\nThe first request\n\n[assistant]");
    let after = model.request(4);
    after.assert_acceptable();
    let skill = model.request(1).said().split("\n\nNew tools").next().unwrap().to_owned();
    assert_eq!(after.items()[0], model.request(0).items()[0]);
    has(&after.items()[1], "THE SUMMARY");
    has(&after.items()[1], "The first request");
    assert_eq!(after.items()[2], json!({ "role": "user", "content": skill }));
    assert_eq!(after.said(), "the latest result");
    lacks(&after.text, "original line");
    assert!(after.tool_names().contains(&"hello_world"));
    assert_eq!(model.request(5).said(), "Hello, world!");

    world.run(&["-s", "s", "-p", "More"]).ok();
    model.request(6).assert_extends(&model.request(5));
    has(world.run(&["session", "show", "s"]).ok(), "original line");
}

#[test]
fn an_overflow_compacts_and_keeps_the_users_words() {
    for api in APIS {
        let (world, model) =
            (World::new(), Model::new([say("An old answer."), overflow(), say("THE SUMMARY"), say("Done.")]));
        world.use_model(&model, &format!("api = '{api}'"));
        let script =
            "local s = selkie.session() s:ask('Old') print(s:ask('The new request').text, s:usage().window)";
        assert_eq!(world.lua(script).ok(), "Done.\t8192\n");
        has(&model.request(3).items()[model.request(3).items().len() - 2], "THE SUMMARY");
        has(model.request(3).last(), "The new request");
    }
}

#[test]
fn a_first_message_that_does_not_fit_is_an_error_and_not_summarised_away() {
    let (world, model) = World::with_model([overflow()]);
    world.run(&["-p", "Go"]).fails("too long");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_history_larger_than_the_window_is_summarised_in_pieces() {
    let model = Model::answering(|request| match request.said() {
        said if !said.contains("<record>") => say("Noted."),
        said if said.len() > 30_000 => overflow(),
        said => say(&format!(
            "saw {}",
            said.match_indices("MARK").map(|(at, _)| &said[at..at + 5]).collect::<String>()
        )),
    });
    let world = World::new();
    world.use_model(&model, "");
    let script = "local s = selkie.session()
        for n = 1, 6 do s:ask('MARK' .. n .. (' filler'):rep(1500)) end
        s:compact() print(#s:history(), s:history()[1].text)";
    has(
        world.lua(script).ok(),
        "1\tThe conversation so far, summarised:\n\nsaw MARK1MARK2MARK3MARK4MARK5MARK6",
    );
}

#[test]
fn a_failed_compaction_loses_nothing_and_a_hook_can_write_the_summary() {
    let (world, _model) = World::with_model([say("Answer."), say(" ")]);
    let script = "selkie.context.remove('project') local s = selkie.session() s:ask('Go')
        print(select(2, pcall(s.compact, s)), #s:history())
        selkie.on('compaction', function(event) return { summary = event.focus .. ' ' .. #event.transcript } end)
        s:compact('mine') print(s:history()[1].text:match('mine %d+'))";
    assert_eq!(world.lua(script).ok(), "cannot compact: the model's summary is empty\t2\nmine 30\n");
}

#[test]
fn a_summary_or_an_answer_that_is_cut_off_does_not_pass_for_whole() {
    let cut =
        || sse(&[json!({ "choices": [{ "delta": { "content": "Half of" }, "finish_reason": "length" }] })]);
    let (world, _model) = World::with_model([cut(), cut(), cut()]);
    let ran = world.lua(
        "local s = selkie.session() s:ask('Go')
        print(select(2, pcall(s.compact, s)), #s:history())
        selkie.call('agent_spawn', { task = 'Go' }) print(selkie.call('agent_await').output)",
    );
    has(&ran.err, "the answer was cut off");
    has(&ran.out, "cut its summary off; raise max_tokens\t2");
    has(ran.ok(), "Half of\n[Cut off");
}

/// A model with a window of 16k tokens, that reads four files at once and then again, and notes what it is shown.
fn reading_in_a_small_window(told: Option<&'static str>) -> Model {
    let mut replies = 0;
    Model::answering(move |request| {
        if request.text.len() > 4 * 16_384 {
            let mut error = json!({ "type": "exceed_context_size_error", "message": "too long" });
            if let Some(field) = told {
                error[field] = json!(16_384);
            }
            return status(400, error);
        } else if request.text.contains("<record>") {
            return say("THE SUMMARY");
        }
        replies += 1;
        let reads = (0..4).map(|file| ("read_file", json!({ "path": format!("{replies}-{file}") })));
        let reply = if replies <= 3 { calls(reads) } else { say("Done.") };
        reply.counted(request.text.len() as u64 / 4)
    })
}

#[test]
fn the_model_sees_every_result_and_all_of_the_users_words() {
    let long_request = (0..3000).map(|n| format!("word {n:04}\n")).collect::<String>();
    let windows = [("context_window = 16384", None), ("", Some("n_ctx")), ("", None)];
    for ((fields, told), request) in
        windows.iter().flat_map(|w| [(w, "Read them."), (w, long_request.trim())])
    {
        let (world, model) = (World::new(), reading_in_a_small_window(*told));
        world.use_model(&model, fields);
        let names: Vec<_> =
            (1..=3).flat_map(|reply| (0..4).map(move |file| format!("{reply}-{file}"))).collect();
        for name in &names {
            world
                .write(&format!("work/{name}"), format!("START {name}\n{}", "a line of text\n".repeat(1100)));
        }
        assert_eq!(world.run(&["-s", "s", "-p", request]).ok(), "Done.\n");

        let mut seen = model.requests();
        if !fields.is_empty() {
            assert!(seen.iter().all(|sent| sent.text.len() <= 4 * 16_384));
        }
        seen.retain(|sent| sent.text.len() <= 4 * 16_384 && !sent.text.contains("<record>"));
        assert_eq!(seen.len(), 4);
        for sent in &seen {
            sent.assert_acceptable();
            has(&sent.text, json!(request).to_string().trim_matches('"'));
        }
        for (sent, read) in seen[1..].iter().zip(names.chunks(4)) {
            read.iter().for_each(|name| has(&sent.text, &format!("START {name}")));
        }
        world.run(&["-s", "s", "-p", "More"]).ok();
    }
}
