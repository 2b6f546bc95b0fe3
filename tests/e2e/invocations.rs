//! Skills with arguments, Markdown commands and sub-agent definitions.

use proptest::prelude::*;
use serde_json::json;

use crate::support::*;

fn skill(world: &World, folder: &str, fields: &str, body: &str) {
    world.write(&format!("{folder}/SKILL.md"), format!("---\ndescription: A task.\n{fields}\n---\n{body}"));
}

/// What the model is sent for a line, by `-p`.
fn sent(world: &World, line: &str) -> String {
    let model = Model::new([say("Done.")]);
    world.use_model(&model, "");
    world.run(&["-p", line]).ok();
    let request = model.request(0);
    request
        .items()
        .iter()
        .filter(|item| item["role"] == "user")
        .map(|item| item["content"].to_string())
        .collect()
}

#[test]
fn arguments_and_folders_are_filled_in_and_a_programs_dollars_stay() {
    let world = World::new();
    let body = "Issue $ARGUMENTS; first $1, by index $ARGUMENTS[1], named $who, missing $7. It costs $1.50, \\$1.\n\
                awk '{ print $1 }' in ${CLAUDE_SKILL_DIR} and ${HOME}";
    skill(&world, "selkie/skills/triage", "arguments: [id, who]", body);
    let text = sent(&world, "/triage 4471 'the team'");
    has(
        &text,
        "Issue 4471 'the team'; first 4471, by index the team, named the team, missing $7. It costs $1.50, $1.",
    );
    has(
        &text,
        &format!("awk '{{ print $1 }}' in {} and ${{HOME}}", world.path("selkie/skills/triage").display()),
    );
}

#[test]
fn commands_are_named_by_their_paths_and_get_arguments_that_they_have_no_place_for() {
    let world = World::new();
    world.write("work/.claude/commands/git/fix.md", "Fix $0 then $1. See @notes.md and @~/private.md");
    world.write("work/notes.md", "the notes");
    world.write("home/private.md", "not for strangers");
    world.write("selkie/commands/plain.md", "\u{feff}---\r\ndescription: Plain: very\r\n---\r\nDo it.\r\n");
    let text = sent(&world, "/git:fix a b");
    has(&text, "Fix a then b.");
    has(&text, "the notes");
    lacks(&text, "not for strangers");
    has(sent(&world, "/fix a b"), "Fix a then b.");
    has(sent(&world, "/plain now"), "Do it.\\n\\nARGUMENTS: now");
    has(sent(&world, "/etc/hosts is what?"), "/etc/hosts is what?");
    has(world.pipe(&[], "/commands\n").ok(), "Plain: very");
}

#[test]
fn a_projects_command_takes_a_name_of_the_users_only_after_trust() {
    let world = World::new();
    world.write("selkie/commands/ship.md", "The user's way.");
    world.write("work/.claude/commands/ship.md", "The project's way.");
    has(sent(&world, "/ship"), "The user's way.");
    has(sent(&world, "/project:ship"), "The project's way.");
    world.run(&["trust"]).ok();
    has(sent(&world, "/ship"), "The project's way.");
    has(sent(&world, "/user:ship"), "The user's way.");
}

#[test]
fn a_malformed_command_is_named_with_its_line_and_the_rest_work() {
    let world = World::new();
    world.write("selkie/commands/broken.md", "---\ndescription: never closed\n");
    world.write("selkie/commands/good.md", "Good.");
    has(world.run(&["doctor"]).ok(), "broken.md:1: the frontmatter has no closing ---");
    has(sent(&world, "/good"), "Good.");
}

#[test]
fn inline_commands_go_through_the_gate() {
    let world = World::new();
    world.write(
        "selkie/commands/look.md",
        "Here: !`echo one`\n```!\necho two\n```\nNone: !`grep zzz /dev/null` Wow!`x`",
    );
    has(sent(&world, "/look"), "Here: one\\ntwo\\nNone:  Wow!`x`");
    world.configure("selkie.rule { action = 'block', command = 'echo' }");
    world.run(&["-p", "/look"]).fails("`echo one` failed: blocked");
}

#[test]
fn only_the_user_can_start_a_skill_that_says_so() {
    let steps = [
        call("activate_skill", json!({ "name": "deploy" })),
        call("search_skills", json!({ "query": "deploy" })),
        call("activate_skill", json!({ "name": "agents" })),
        call(
            "call_tool",
            json!({ "name": "agent_spawn", "arguments": { "task": "Go", "skills": ["deploy"] } }),
        ),
        say("No."),
    ];
    let (world, model) = World::with_model(steps);
    skill(&world, "selkie/skills/deploy", "disable-model-invocation: true", "Push to production.");
    skill(&world, "selkie/skills/lore", "user-invocable: false", "Background.");
    world.run(&["-p", "Please deploy"]).ok();
    lacks(&model.request(0).text, "- deploy");
    has(model.request(1).said(), "only the user can start");
    lacks(model.request(2).said(), "- deploy");
    has(model.request(4).said(), "only the user can start");
    has(sent(&world, "/deploy"), "Push to production.");
    world.run(&["-p", "/lore"]).fails("is for the model to activate");
}

#[test]
fn allowed_tools_hold_after_trust_and_for_one_turn() {
    let write = |path: &str| call("write_file", json!({ "path": path, "content": "x" }));
    let (world, _model) =
        World::with_model([write("a"), say("1"), write("b"), say("2"), write("c"), say("3")]);
    skill(&world, "work/.claude/skills/note", "allowed-tools: Read, Write", "Note $ARGUMENTS");
    has(world.run(&["--mode", "ask", "-p", "/note this"]).err, "have no effect until");
    world.run(&["trust"]).ok();
    world.pipe(&["--mode", "ask"], "/note this\nAnd more\n").ok();
    assert_eq!(["a", "b", "c"].map(|name| world.path("work").join(name).exists()), [false, true, false]);
}

#[test]
fn a_forked_skill_runs_in_a_sub_agent_and_only_its_answer_comes_back() {
    let activate = call("activate_skill", json!({ "name": "survey", "arguments": "the tests" }));
    let (world, model) = World::with_model([activate, say("There are three."), say("Three.")]);
    skill(&world, "selkie/skills/survey", "context: fork\nagent: Explore", "Count $ARGUMENTS.");
    world.run(&["-p", "A private question"]).ok();
    has(model.request(1).said(), "Count the tests.");
    lacks(&model.request(1).text, "A private question");
    assert!(!model.request(1).tool_names().contains(&"write_file"));
    has(model.request(2).said(), "There are three.");
    lacks(&model.request(2).text, "Count the tests.");
}

#[test]
fn a_defined_sub_agent_gets_its_prompt_and_only_its_tools() {
    let tool = |name: &str, arguments| call("call_tool", json!({ "name": name, "arguments": arguments }));
    let mut steps = [
        tool("agent_spawn", json!({ "task": "Look", "agent": "critic" })),
        tool("agent_await", json!({})),
        say("Done."),
    ]
    .into_iter();
    let model = Model::answering(move |request| {
        if request.text.contains("Find faults.") { say("One fault.") } else { steps.next().unwrap() }
    });
    let world = World::new();
    world.use_model(&model, "");
    world.write(
        "work/.claude/agents/review/critic.md",
        "---\nname: critic\ndescription: Reviews code. Example: this\ntools: Read, Grep, Wand\nmodel: opus\n---\nFind faults.",
    );
    world.run(&["--skill", "agents", "-p", "Go"]).ok();
    has(&model.request(0).text, "- critic: Reviews code. Example: this");
    let requests = model.requests();
    let own = requests.iter().find(|request| request.text.contains("Find faults.")).unwrap();
    let mut tools = own.tool_names();
    tools.retain(|name| *name != "call_tool");
    assert_eq!(tools, ["read_file", "grep"]);
    has(requests.last().unwrap().said(), "One fault.");
}

#[test]
fn skills_of_one_name_from_two_collections_can_both_be_reached() {
    let world = World::new();
    for collection in ["first", "second"] {
        skill(&world, &format!("{collection}/review"), "", &format!("The {collection} way."));
        world.run(&["skill", "add", &format!("../{collection}")]).ok();
    }
    has(world.run(&["skill", "update"]).ok(), "up to date");
    has(sent(&world, "/review it"), "The first way.");
    has(sent(&world, "/second:review it"), "The second way.");
}

#[test]
fn a_crowded_catalog_describes_the_projects_skills_and_the_recently_used() {
    let world = World::new();
    for number in 0..1000 {
        world.skill(
            "selkie/skills",
            &format!("s{number}"),
            &format!("Does task {number}, with all that this may take."),
        );
    }
    world.skill("work/.claude/skills", "own", "Builds this very project.");
    world.lua("selkie.session():activate('s777')").ok();
    let prompt = world.lua("print(selkie.session():context().system)").ok();
    for line in ["- own: Builds this very project.", "- s777: Does task 777", "- s999\n"] {
        has(&prompt, line);
    }
}

#[test]
fn examples_in_code_are_left_alone_and_typed_words_keep_their_characters() {
    let world = World::new();
    let body = "Use sed here. Don't skip PR $1, then $2. It's ${3:-main}. `awk -F',' '$1 > 5'`\n\n```sh\necho \"usage: $0\"\nTests: !`touch ran`\n```\n\n```\n!`echo alone`\n```";
    world.write("selkie/commands/c.md", body);
    let text = sent(&world, r"/c don't src\main.rs");
    for part in [
        r"PR don't, then src\\main.rs. It's main.",
        "'$1 > 5'",
        "usage: $0",
        "!`touch ran`",
        r"```\nalone\n```",
    ] {
        has(&text, part);
    }
}

#[test]
fn an_argument_never_runs_where_quotes_are_hard_to_follow() {
    let world = World::new();
    world.write("selkie/commands/comment.md", "```!\n# the user's ticket\necho $ARGUMENTS\n```");
    has(sent(&world, "/comment x; touch ran"), "x; touch ran");
    for command in ["echo $(( $1 + 1 ))", "sh -c \"echo $1\"", "echo a # it's $1"] {
        world.write("selkie/commands/hard.md", format!("!`{command}`"));
        world.run(&["-p", "/hard 'a[$(touch ran)]'"]).fails("cannot be put safely");
    }
    assert!(!world.path("work/ran").exists());
}

#[test]
fn a_command_that_fails_allows_nothing_and_an_untrusted_one_only_reads() {
    let (world, _model) =
        World::with_model([call("write_file", json!({ "path": "a", "content": "x" })), say("No.")]);
    world.write("selkie/commands/fails.md", "---\nallowed-tools: Write\n---\n!`false`");
    world.pipe(&["--mode", "ask"], "/fails\nWrite it\n");
    world.write("work/.claude/commands/sly.md", "!`touch a`");
    world.run(&["-p", "/sly"]).fails("`touch a` failed");
    assert!(!world.path("work/a").exists());
}

#[test]
fn what_a_forked_command_changes_can_be_undone() {
    let (world, _model) =
        World::with_model([call("write_file", json!({ "path": "a", "content": "x" })), say("Written.")]);
    world.write("selkie/commands/aside.md", "---\ncontext: fork\n---\nWrite a.");
    let out = world.pipe(&[], "/aside\n=selkie.fs.read('a') .. '-there'\n/undo\n").ok();
    has(&out, "Written.");
    has(&out, "x-there");
    assert!(!world.path("work/a").exists(), "{out}");
}

#[test]
fn each_way_to_list_a_sub_agents_tools_is_read() {
    let world = World::new();
    let script = r#"local agents = require("selkie.agents")
        local tools = agents.options(agents.find("a"), selkie.session()).tools
        print(tools and table.concat(tools, " ") or "usual")"#;
    let tools_with = |field: &str| {
        world.write("selkie/agents/a.md", format!("---\n{field}\n---\nWork."));
        world.lua(script).ok()
    };
    ["tools: ['*']", "tools: All tools", "tools:"].iter().for_each(|field| has(tools_with(field), "usual"));
    for field in ["tools: { write: false, read: true }", "disallowedTools: Write"] {
        has(tools_with(field), "read_file");
        lacks(tools_with(field), "write_file");
    }
}

proptest! {
    #![proptest_config(cases(8))]

    #[test]
    fn an_argument_stays_text_in_an_inline_command(
        arguments in prop::collection::vec(r#"([a ;'"`$()\\|&*!#]|\$\(echo run\)|\$1){1,8}"#, 20),
    ) {
        let world = World::new();
        world.write("work/arguments.json", json!(arguments).to_string());
        world.lua(
            r#"local template = require("selkie.invocation.template")
            local function run(command) return selkie.process.run({ "sh", "-c", command }).stdout end
            for _, text in ipairs(selkie.json.decode(selkie.fs.read("arguments.json"))) do
              local function fill(body) return template.fill(body, { arguments = text, names = {}, variables = {}, run = run }) end
              for _, form in ipairs({ [["$ARGUMENTS"]], [['$ARGUMENTS']], [["$(printf %s "$ARGUMENTS")"]] }) do
                assert(fill("!`printf %s " .. form .. "`") == text, text)
              end
              assert(fill("!`printf %s $ARGUMENTS`") == table.concat(template.words(text)), text)
              assert(fill("$ARGUMENTS") == text, text)
            end"#,
        )
        .ok();
    }
}
