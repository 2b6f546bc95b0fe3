//! Seeded property tests of the parsers and of the rule that requests only grow.

use proptest::prelude::*;
use selkie::{Api, parsers};

use crate::support::*;

fn api() -> impl Strategy<Value = (Api, &'static str)> {
    prop::sample::select(vec![(Api::Chat, ""), (Api::Responses, "responses"), (Api::Anthropic, "messages")])
}

/// What a user does to a session. Each is a line of Lua, but for the restart.
const ACTIONS: [&str; 11] = [
    "session:ask('plain')",
    "session:ask('activate')",
    "session:ask('tools')",
    "session:activate('hello')",
    "pcall(session.deactivate, session, 'hello')",
    "pcall(session.ask, session, 'cancel')",
    "session = session:fork()",
    "edit('skills/new' .. math.random(1e9) .. '/SKILL.md', '---\\ndescription: New.\\n---\\n')",
    "edit('caps/hello/SKILL.md', (selkie.fs.read(selkie.folders.config .. '/caps/hello/SKILL.md'):gsub('Say hello', 'Say hello again')))",
    "selkie.tool({ name = 't' .. math.random(1e9), description = 'New.', run = print })",
    RESTART,
];
const RESTART: &str = "-- restart";

proptest! {
    #![proptest_config(cases(36))]

    #[test]
    fn requests_only_grow_whatever_is_done(
        api in prop::sample::select(&APIS[..]),
        reveal in prop::sample::select(&["bridge", "native"][..]),
        actions in prop::collection::vec(prop::sample::select(&ACTIONS[..]), 4..14),
    ) {
        let model = Model::answering(|request| match request.last().to_string() {
            last if last.contains("activate\"") => call("activate_skill", json!({ "name": "hello" })),
            last if last.contains("tools\"}") => calls([("hello_world", json!({})), ("grep", json!({ "pattern": "x" }))]),
            last if last.contains("cancel\"") => calls([("cancel", json!({})), ("hello_world", json!({}))]),
            _ => say("Done."),
        });
        let world = World::new();
        world.use_model(&model, &format!("api = '{api}', reveal = '{reveal}'"));
        world.configure("selkie.tool({ name = 'cancel', description = 'Stop.', run = function(_, call) call.session:cancel() selkie.sleep(600) end })");
        world.hello("selkie/caps");
        let mut name = "first".to_owned();
        for run in [&[ACTIONS[0]], &actions[..], &[ACTIONS[0]]].concat().split(|action| *action == RESTART) {
            let edit = "local function edit(path, text) selkie.fs.write(selkie.folders.config .. '/' .. path, text) selkie.reload() end";
            name = world.lua(&format!("{edit}\nlocal session = selkie.session({{ name = '{name}' }})\n{}\nio.write(session.name)", run.join("\n"))).ok();
        }
        assert_each_extends_the_last(&model);
    }
}

proptest! {
    #![proptest_config(cases(100))]

    #[test]
    fn chat_events_that_look_alike_decode_as_if_each_were_different(
        pieces in prop::collection::vec((0..4usize, 0..7usize), 0..12),
    ) {
        let contents = ["\"a\"", "\"\"", "\"\\u00e9\\\"\"", "null", "[{\"text\":\"b\"}]", "\"\\ud83d\"", "\"c\",\"refusal\":\"d\""];
        let others = ["", "", ",\"reasoning_content\":\"r\"", ",\"tool_calls\":[{\"function\":{\"arguments\":\"1\"}}]"];
        let decode = |step: usize| {
            let event = |(n, &(other, content)): (usize, &(usize, usize))| {
                let (id, content, other) = (n * step, contents[content], others[other]);
                format!("data: {{\"id\":{id},\"choices\":[{{\"delta\":{{\"content\":{content}{other}}}}}]}}\n\n")
            };
            let events = pieces.iter().enumerate().map(event).collect::<String>() + "data: [DONE]\n\n";
            parsers::stream(Api::Chat, [events.as_bytes()]).ok()
        };
        prop_assert_eq!(decode(0), decode(1));
    }

    #[test]
    fn a_stream_split_at_any_byte_decodes_the_same((api, target) in api(), text in "\\PC{0,12}( \\PC{1,4}){0,2}", ending in "\n|\r\n|\r") {
        let reply = Step::Reply { text: text.clone(), calls: vec![("tool".into(), json!({ "text": text }))], input_tokens: 100 };
        let bytes = reply.stream(target, 0).replace('\n', &ending).into_bytes();
        let whole = parsers::stream(api, [&bytes[..]]).unwrap();
        prop_assert_eq!(&whole.0, &text);
        prop_assert_eq!(&parsers::stream(api, bytes.chunks(1)).unwrap(), &whole);
        for at in (0..bytes.len()).step_by(7) {
            prop_assert_eq!(&parsers::stream(api, [&bytes[..at], &bytes[at..]]).unwrap(), &whole);
        }
    }

    #[test]
    fn a_description_loads_whole_whether_bare_quoted_or_json(words in prop::collection::vec("[a-zé表][a-z0-9:#'\"<>\\[\\]{}*,.-]{0,8}", 1..8)) {
        let description = words.join(" ");
        let quoted = json!(description).to_string();
        for front in [format!("name: it\ndescription: {description}"), format!("name: it\ndescription: {quoted}"), json!({ "name": "it", "description": description }).to_string()] {
            prop_assert_eq!(parsers::skill(format!("---\n{front}\n---\n").as_bytes()).unwrap().1, &*description);
        }
    }

    #[test]
    fn the_gate_sees_a_command_wherever_it_hides(layers in prop::collection::vec(0..9usize, 0..4)) {
        let command = layers.iter().fold("needle x".to_owned(), |inner, layer| match layer {
            0 => format!("true && {inner}"),
            1 => format!("echo \"$( {inner} )\""),
            2 => format!("( true; {inner} ) | cat"),
            3 => format!("if true; then {inner}; fi"),
            4 => format!("bash -c '{}'", inner.replace('\'', "'\\''")),
            5 => format!("for a in b; do\n{inner}\ndone"),
            6 => format!("cat <( {inner} )"),
            7 => format!("x=$( {inner} )"),
            _ => format!("f() {{ {inner}; }}"),
        });
        let seen = parsers::commands(&command);
        prop_assert!(seen.is_some_and(|commands| commands.iter().any(|words| words == &["needle", "x"])), "{}", command);
    }

    #[test]
    fn any_part_of_a_log_resumes_with_each_call_answered_once(dropped in prop::collection::vec(any::<bool>(), 30), cut in 0..400usize) {
        let log = std::fs::read_to_string(format!("{ROOT}/tests/fixtures/v1/data/sessions/sample.jsonl")).unwrap();
        let lines = log.split_inclusive('\n').enumerate().filter(|(at, _)| *at == 0 || !dropped[at % 30]);
        let bytes: Vec<u8> = lines.flat_map(|(_, line)| line.bytes()).collect();
        let mut open: Vec<Value> = Vec::new();
        for message in parsers::log(&bytes[..bytes.len().saturating_sub(cut)]).unwrap() {
            if message["role"] == "tool" {
                open.remove(open.iter().position(|id| *id == message["call_id"]).unwrap());
            } else {
                prop_assert!(open.is_empty());
                open.extend(message["calls"].as_array().into_iter().flatten().map(|call| call["id"].clone()));
            }
        }
        prop_assert!(open.is_empty());
    }
}

proptest! {
    #![proptest_config(cases(40))]

    #[test]
    fn pages_of_any_size_join_into_the_file(text in "[aé\n]{0,40}", lines in 1..5usize, bytes in 2..20usize) {
        let world = World::new();
        world.write("work/file", &text);
        let script = format!(
            "local at = {{ line = 1, column = 1 }}
            while at do
              local page = selkie.fs.page('file', {{ line = at.line, column = at.column, lines = {lines}, bytes = {bytes} }})
              assert(#page.text <= {bytes} and select(2, page.text:gsub('\\n', '')) <= {lines})
              io.write(page.text)
              at = page.next
            end"
        );
        let ran = world.lua(&script);
        prop_assert_eq!(ran.ok(), text);
    }
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn thinking_is_set_apart_wherever_the_pieces_break(
        thought in "[a<>/é \n]{0,12}",
        answer in "(<thin|é|b|b<think>)[a<> ]{0,6}",
        has_thought in any::<bool>(),
        width in 1..9usize,
    ) {
        let content = if has_thought { format!("\n<think>{thought}</think>\n\n{answer}") } else { answer.clone() };
        let characters: Vec<_> = content.chars().collect();
        let event = |piece: &[char]| json!({ "choices": [{ "delta": { "content": String::from_iter(piece) } }] });
        let stream: String = characters.chunks(width).map(|piece| format!("data: {}\n\n", event(piece))).collect();
        let stream = stream + "data: [DONE]\n\n";
        let (text, reply) = parsers::stream(Api::Chat, [stream.as_bytes()]).unwrap();
        prop_assert_eq!(&text, &answer);
        prop_assert_eq!(reply["blocks"].as_array().unwrap().len(), 1);
        has(reply, &json!(answer).to_string());
    }
}

proptest! {
    #![proptest_config(cases(12))]

    #[test]
    fn whatever_is_typed_and_pasted_during_a_turn_reaches_the_model_once_and_in_order(
        messages in prop::collection::vec(("[a-zé表🦭][a-zé表🦭 ]{0,40}[a-z]", 0..3usize), 1..6),
    ) {
        let model = Model::answering(|_| Step::Slow(say("One two three.").into()));
        let world = World::new();
        world.use_model(&model, "");
        let mut terminal = Terminal::start(world.command(&[]), 60);
        terminal.enter("Go");
        let mut expected = vec!["Go".to_owned()];
        for (text, way) in messages {
            terminal.press(&match way {
                0 => format!("{text}\r"),
                1 => format!("\x1b[200~{text}\x1b[201~\r"),
                _ => format!("{text}x\x7f\x1b[13u"),
            });
            expected.push(text);
        }
        prop_assert_eq!(terminal.press("\x04").status(), Some(0));
        let request = model.requests().pop().unwrap();
        let said: Vec<_> = request.items().iter().filter(|item| item["role"] == "user").collect();
        prop_assert_eq!(said.len(), expected.len());
        for (item, text) in said.iter().zip(expected) {
            prop_assert!(item["content"].as_str().unwrap().ends_with(&text));
        }
    }
}
