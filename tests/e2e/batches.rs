//! Maps under rate limits and budgets, and the answers that a checkpoint keeps.

use std::time::Instant;

use serde_json::json;

use crate::support::*;

/// Each reply then costs a dollar or a little more.
const PRICES: &str = "prices = { input = 0, output = 1e6 }";

fn echoing() -> (World, Model) {
    let (world, mut count) = (World::new(), 0);
    let model = Model::answering(move |request| {
        count += 1;
        say(&format!("{} #{count}", request.said()))
    });
    world.use_model(&model, PRICES);
    (world, model)
}

fn batch(items: &str, body: &str, options: &str) -> String {
    format!(
        "local function ask(text) return selkie.session({{ tools = {{}} }}):ask(text).text end
        local results = selkie.map({items}, function(item, index) {body} end, {{ {options} }})
        print(selkie.json.encode(results))"
    )
}

#[test]
fn a_map_slows_down_to_a_rate_limit_and_finishes() {
    let (start, mut accepted) = (Instant::now(), 0);
    // Ten at once, and then a hundred a second.
    let model = Model::answering(move |_| {
        if f64::from(accepted) >= 10.0 + start.elapsed().as_secs_f64() * 100.0 {
            return status(429, json!({ "message": "Rate limit reached" }));
        }
        accepted += 1;
        say("Done.")
    });
    let world = World::new();
    // Without the limiter, some item would use these up.
    world.use_model(&model, "retries = 4");
    let items = "(function() local all = {} for n = 1, 400 do all[n] = n end return all end)()";
    let ran = world.lua(&batch(items, "return ask('Go')", "limit = 32"));
    assert!(ran.err.matches("retry").count() <= 5, "{}", ran.err);
    assert_eq!(ran.ok().matches("Done.").count(), 400);
    assert!(model.requests().len() < 480, "{}", model.requests().len());
}

#[test]
fn a_mended_script_pays_only_for_requests_that_are_new() {
    let (world, model) = echoing();
    let options = "checkpoint = 'c', limit = 1";
    let items = "{ 'a', 'b', 'c', 'd' }";
    world
        .lua(&batch(items, "local text = ask(item) assert(index < 3, 'a bug') return text", options))
        .fails("a bug");
    assert_eq!(model.requests().len(), 3);

    let mended = world.lua(&batch(items, "return ask(index == 2 and 'changed' or item):upper()", options));
    has(&mended.err, "3 kept answers");
    assert_eq!(mended.json(), json!(["A #1", "CHANGED #4", "C #3", "D #5"]));
    // A finished script keeps nothing.
    has(world.lua(&batch(items, "return ask(item)", options)).ok(), "a #6");
}

#[test]
fn answers_are_kept_until_the_script_has_succeeded() {
    let (world, _model) = echoing();
    let script = batch("{ 'a' }", "return ask(item)", "checkpoint = 'c'");
    has(world.lua(&format!("{script} error('a typo')")).fails("a typo").out, "a #1");
    has(world.lua(&format!("{script} os.exit(0)")).ok(), "a #1");
    assert_eq!(world.lua(&format!("{script} {script}")).ok(), "[\"a #2\"]\n[\"a #3\"]\n");
}

#[test]
fn finished_items_run_again_when_a_module_or_the_instructions_change() {
    let (world, _model) = echoing();
    let map = batch("{ 1, 2 }", "assert(index == 1) print(ask(prompt))", "checkpoint = 'c', limit = 1");
    let run = || world.lua(&format!("local prompt = require('prompt') {map}")).fails("item 2").out;
    world.write("selkie/lua/prompt.lua", "return 'old'");
    assert_eq!([run(), run()], ["old #1\n", ""]);
    world.write("selkie/lua/prompt.lua", "return 'new'");
    assert_eq!(run(), "new #2\n");
    world.write("work/AGENTS.md", "Be brief.");
    assert_eq!(run(), "new #3\n");
}

#[test]
fn a_resumed_map_gives_the_same_file_as_an_unbroken_one() {
    let world = World::new();
    world.write("work/in.csv", "z,a\nx,p\ny,q\n");
    let script = "local rows = selkie.csv.read('in.csv')
        local returned = selkie.map(rows, function(row, index)
          assert(index == 1 or io.open('go'))
          row.label = row.z:upper()
          return row
        end, { checkpoint = 'c', limit = 1 })
        selkie.csv.write('changed.csv', rows)
        selkie.csv.write('returned.csv', returned)";
    world.lua(script).fails("item 2");
    world.write("work/go", "");
    has(world.lua(script).err, "reused 1 of 2");
    for file in ["work/changed.csv", "work/returned.csv"] {
        assert_eq!(world.read(file), "z,a,label\nx,p,X\ny,q,Y\n");
    }
}

#[test]
fn kept_answers_outlast_the_date_and_the_files_but_not_the_instructions() {
    let (mut world, model) = echoing();
    let run = |world: &World, ending: &str| {
        let body = format!("selkie.session():ask('Look') error('{ending}')");
        world.lua(&batch("{ 1 }", &body, "checkpoint = 'c'")).fails(ending);
        model.requests().len()
    };
    world.set("TZ", "EAST-14");
    assert_eq!(run(&world, "first"), 1);
    world.set("TZ", "WEST+12");
    world.write("work/new.txt", "");
    assert_eq!(run(&world, "second"), 1);
    world.write("work/AGENTS.md", "Be brief.");
    assert_eq!(run(&world, "third"), 2);
}

#[test]
fn samples_of_one_prompt_stay_different() {
    let (world, _model) = echoing();
    let script = batch(
        "{ 1, 1, 1, 1 }",
        "assert(index < 3 or io.open('go')) return ask('x')",
        "checkpoint = 'c', limit = 1",
    );
    world.lua(&script).fails("item 3");
    world.write("work/go", "");
    assert_eq!(world.lua(&script).json(), json!(["x #1", "x #2", "x #3", "x #4"]));
}

#[test]
fn an_answer_that_an_unchanged_script_rejects_is_asked_for_again() {
    let (world, _model) = echoing();
    let script = batch(
        "{ 1 }",
        "local text = ask('x') assert(text ~= 'x #1', 'bad answer') return text",
        "checkpoint = 'c'",
    );
    world.lua(&script).fails("bad answer");
    assert_eq!(world.lua(&script).json(), json!(["x #2"]));
}

#[test]
fn a_map_stops_at_its_budget_and_keeps_what_is_finished() {
    let (world, model) = echoing();
    let options = "checkpoint = 'c', limit = 1, on_error = 'collect', max_cost = 0.5";
    let script = batch("{ 'a', 'b' }", "return ask(item)", options);
    world.lua(&script).fails("stopped at the limit of $0.5 (the map's max_cost)");
    assert_eq!(model.requests().len(), 1);
    assert_eq!(world.lua(&script).json(), json!(["a #1", "b #2"]));
}

#[test]
fn a_sessions_budget_covers_its_turns_and_its_sub_agents() {
    let (world, model) = echoing();
    world
        .lua("local s = selkie.session({ max_cost = 0.5 }) s:ask('one') s:ask('two')")
        .fails("the session's max_cost");
    assert_eq!(model.requests().len(), 1);

    let (world, model) = World::with_model([call("delegate", json!({})), say("Never sent.")]);
    world.use_model(&model, PRICES);
    let script = "selkie.tool { name = 'delegate', description = 'D.', run = function() print(pcall(function() selkie.session():ask('x') end)) end }
        selkie.session():ask('Go', { max_cost = 0.5 })";
    has(world.lua(script).fails("the turn's max_cost").out, "the turn's max_cost");
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn a_budget_without_prices_stops_and_says_why() {
    let (world, _model) = World::with_model([say("One."), say("Two.")]);
    world
        .lua("local s = selkie.session({ max_cost = 5 }) s:ask('one') s:ask('two')")
        .fails("without the model's prices");
}

#[test]
fn the_progress_bar_shows_rate_time_left_and_cost() {
    let (world, _model) = echoing();
    let script = batch(
        "{ 1, 2, 3 }",
        "if index == 3 then selkie.sleep(60) end selkie.sleep(0.2) return ask('x')",
        "limit = 1",
    );
    Terminal::start(world.script(&script), 100).shows("2/3").shows("/s · ").shows("left · $");
}
