//! The three modes, and which answers are kept for commands as they are really written.
#![cfg(target_os = "linux")]

use crate::support::*;

#[test]
fn auto_changes_the_workspace_unasked_and_ask_asks_for_each_change() {
    let (world, model) = World::for_play();
    world.play(
        "local write = { 'write_file', { path = 'w', content = 'w' } }
        lacks(turn('mkdir d; echo a > d/a', { command = 'rm -rf d', access = 'write' }, write), 'Error')
        has(turn({ command = 'touch no', access = 'read' }), 'read-only sandbox')
        same({ session:mode(), asked(), sh('ls') }, { 'auto', {}, 'w\\n' })

        session:mode('ask')
        has(turn('ls', 'touch no'), 'call again with access \"write\"')
        same(asked(), {})
        turn({ command = 'touch yes', access = 'write' }, write)
        same(asked(), { 'it can change the workspace', 'it changes w' })
        play.answer = 'session'
        turn(write, { 'write_file', { path = 'other', content = '' } })
        same(#asked(), 1)
        session:rewind(4)
        same(sh('ls'), 'w\\n')
        has(select(2, pcall(session.mode, session, 'yolo')), 'use auto, ask or plan')",
    );
    assert_each_extends_the_last(&model);
    has(model.requests().pop().unwrap().text, "[Mode: ask.");
}

#[test]
fn the_flag_goes_before_init_and_a_sessions_own_mode_before_both() {
    let world = World::new();
    world.configure("selkie.setup({ mode = 'ask' })");
    world.write(
        "work/modes.lua",
        "print(selkie.session():mode(), selkie.session({ mode = 'auto' }):fork():mode())",
    );
    assert_eq!(world.run(&["run", "modes.lua"]).ok(), "ask\tauto\n");
    assert_eq!(world.run(&["--mode", "plan", "run", "modes.lua"]).ok(), "plan\tauto\n");
    let write = json!({ "path": "a", "content": "" });
    world.call("write_file", write.clone()).fails("nobody is there");
    world.run(&["call", "--yes", "--mode", "plan", "write_file", &write.to_string()]).fails("plan mode");
}

#[test]
fn plan_refuses_changes_by_any_way_and_never_raises_a_commands_access() {
    let (world, _model) = World::for_play();
    world.configure(
        "selkie.rule({ action = 'allow', command = 'touch', access = 'full' })
        selkie.tool({ name = 'unknown', description = 'It declares nothing.', run = function() return 'ran' end })",
    );
    world.play(
        "sh('git init -q; echo text > a')
        session:mode('plan')
        session:activate('lua') session:activate('agents')
        has(turn('cat a', { 'read_file', { path = 'a' } }), 'text\\n\\ntext')
        local write = { 'write_file', { path = 'b', content = '' } }
        for _, step in ipairs({ write, { command = 'ls', access = 'write' }, { command = 'ls', access = 'full' }, { 'unknown', { x = 1 } },
          { 'lua_run_script', { code = 'print(selkie.call(\"write_file\", { path = \"b\", content = \"\" }).error)' } } }) do
          has(turn(step), 'this is plan mode')
        end
        has(turn('touch b'), 'In plan mode commands only read')
        has(turn({ command = 'git add a', unlock = { '.git' } }), 'Read-only')
        turn({ 'agent_spawn', { task = 'CALLS ' .. selkie.json.encode({ write }) .. ' END' } }, { 'agent_await', { id = 'agent1' } })
        same({ sh('ls'), asked(), session:mode() }, { 'a\\n', {}, 'plan' })",
    );
}

#[test]
fn the_repl_switches_modes_accepts_a_plan_and_rewinds() {
    let write = call("shell_exec", json!({ "command": "echo made > a" }));
    let (world, model) = World::with_model([say("The plan."), say("A better plan."), write, say("Done.")]);
    let mut terminal = Terminal::start(world.command(&[]), 80);
    terminal.prompted("Make \x1b[Z").expect("ask ").prompted("\x1b[Z").expect("plan ").enter("it");
    terminal.expect("Go ahead with this plan?").expect("> ").press("use tabs\r");
    terminal.expect("A better plan.").expect("> ").press("1\r").expect("Done.");
    has(model.request(0).said(), "answer with a plan for the user to accept.]\n\nMake it");
    has(model.request(1).said(), "use tabs");
    terminal
        .enter("/mode")
        .expect("auto")
        .enter("/diff")
        .expect("+made")
        .enter("/rewind")
        .expect("1. Make it  a")
        .press("\x1b")
        .hides("Go back to before");
    terminal.enter("/rewind 1").shows("Removed a.").enter("\x03/redo").expect("Restored a.");
    assert_eq!((terminal.prompted("\x04").status(), world.read("work/a")), (Some(0), "made\n".into()));
    assert_each_extends_the_last(&model);
}

#[test]
fn a_hook_sees_what_a_call_would_do() {
    let script = "selkie.on('tool_call', function(event) print(selkie.json.encode(event.effects)) return { block = true } end)
        selkie.call('shell_exec', { command = 'ls', access = 'write' })";
    let effects = World::new().lua(script).json();
    assert_eq!(
        [&effects["commands"], &effects["access"], &effects["read_only"]],
        [&json!(["ls"]), &json!("write"), &json!(false)]
    );
}

#[test]
fn a_kept_answer_covers_filters_folders_and_variables_and_holds_at_the_first_try() {
    let (world, _model) = World::for_play();
    world.sh("mkdir sub; ln -s ../home out; echo private > ../home/private");
    world.play(
        "play.answer = 'always'
        turn({ command = 'stat ok 2>&1 | tail -30', access = 'full' })
        same({ #asked(), sh('SELKIE_HOME=../selkie /proc/$PPID/exe approvals') }, { 1, '1. `stat ok ...` with full access\\n' })
        for _, command in ipairs({
          'stat ok ~/private',
          'cd sub && RUST_BACKTRACE=1 stat ok ~/private 2>&1 | grep -v -A 1 nothing | sort -r | head -n 20',
          'set -e; export CI=1; stat ok ~/private | sed -n 1,20p || echo \"status $?\"',
          'stat ok ~/private <<EOF\\ntext\\nEOF',
          'stat ok ~/private \"$(cat <<\\'EOF\\'\\n`text`\\nEOF\\n)\"',
        }) do
          has(turn(command), 'regular file')
        end
        same(asked(), {})
        play.answer = 'no'
        for _, command in ipairs({
          'stat ok; cat ~/private', 'stat ok | grep -r private ~', 'stat ok | grep -e x ~/private', 'stat ok | tail -n 1 ~/private',
          'stat ok | sort -o ~/made', 'stat ok | uniq - ~/made', 'stat ok | sed -n 1w~/made', 'stat ok; echo ~/*', 'stat ok | sh',
          'cd out && stat ok', 'cd .. && stat ok', 'cd sub; cd ../..; stat ok', 'LD_PRELOAD=x stat ok', 'export PATH=.; stat ok',
          'stat ok > ~/made', 'stat ok | cat <<E ~/private\\nE', 'stat ok | grep {x,~/private}', 'stat ok | tail -$N',
        }) do
          has(turn({ command = command, access = 'full' }), 'the user refused')
        end

        play.answer = 'always'
        asked()
        for _ = 1, 2 do turn({ command = 'bash <<EOF\\ntrue\\nEOF', access = 'full' }) end
        same(#asked(), 2)",
    );
}

#[test]
fn one_answer_covers_everyday_git_and_what_no_snapshot_holds_asks_each_time() {
    let (world, _model) = World::for_play();
    world.sh("git init -q; echo a > a; git add a; git commit -qm first");
    world.play(
        "lacks(turn('git status; git log | head; git branch -a; git stash list; git diff'), 'sandbox')
        same(asked(), {})
        play.answer = 'session'
        turn('git add a', 'echo b > a && git add -A && GIT_EDITOR=true git commit -m \"$(cat <<\\'EOF\\'\\nSecond\\n\\nWhy.\\nEOF\\n)\" && git log --oneline | head -3')
        lacks(turn('git switch -qc topic', 'echo work > a', 'git stash -q && git stash pop -q'), 'Error')
        turn('git checkout -qf main')
        same({ #asked(), sh('cat a; git log --format=%s') }, { 1, 'b\\nSecond\\nfirst\\n' })
        session:undo()
        same(sh('cat a'), 'work\\n')

        play.answer = 'no'
        for _, command in ipairs({ 'git reset --hard', 'git branch -D topic', 'git stash clear', 'git reflog expire --all', 'git push',
          'git -c core.fsmonitor=x add a', 'git rebase -x true HEAD~', 'git add a; rm -rf .git/objects', 'git add a; echo > .git/HEAD', 'cd .git; git add a > HEAD', 'git checkout -B topic' }) do
          has(turn(command), 'the user refused')
        end
        has(turn('sh -c \"$(echo Z2l0IHRhZyB4 | base64 -d)\"'), 'unlock [\".git\"]')
        play.answer = 'once'
        turn({ command = 'sh -c \"$(echo Z2l0IHRhZyB4 | base64 -d)\"', unlock = { '.git' } })
        same(sh('git tag'), 'x\\n')

        session:mode('ask')
        selkie.rule({ action = 'allow', command = 'git checkout' })
        asked()
        turn('git checkout -q topic', 'git checkout -f')
        same(asked(), { 'it throws away work that is not committed' })",
    );
}

#[test]
fn a_path_that_a_rule_asks_about_and_a_folder_without_a_snapshot_are_not_changed_unasked() {
    let (world, _model) = World::for_play();
    world.sh("mkdir -p db/migrations ../data; echo a | tee db/migrations/1.sql ../data/a");
    world.configure("selkie.rule({ action = 'ask', tool = 'edit_file', path = 'db/migrations/**' })");
    world.play(
        "local before = files()
        for _, command in ipairs({ 'find . -name *.sql | xargs sed -i s/a/b/', 'cd db/mig*; touch 2.sql', 'mv db other' }) do
          has(turn(command), 'rules guards')
        end
        same({ files(), asked() }, { before, {} })
        selkie.setup({ sandbox = { write = { '../data' } } })
        play.answer = 'no'
        has(turn('rm -rf ../data/*'), 'the user refused')",
    );
}

#[test]
fn rules_let_the_file_tools_write_in_ask_mode_and_keep_commands_offline() {
    let (world, _model) = World::for_play();
    world.configure(
        "selkie.setup({ mode = 'ask' })
        selkie.rule({ action = 'allow', tool = 'write_file' })
        selkie.rule({ action = 'block', tool = 'shell_exec', host = '*' })",
    );
    world.play(
        "turn({ 'write_file', { path = 'w', content = 'w' } })
        same({ asked(), sh('ls') }, { {}, 'w\\n' })
        session:mode('auto')
        local server = selkie.http.serve(0, function() return { body = 'served' } end)
        has(turn('curl -sSp --noproxy \"\" ' .. server.url), 'blocked')
        same(asked(), {})",
    );
}
