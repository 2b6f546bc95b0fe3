//! Taking back what a session did: undo, rewind, redo and diffs, also after kills and on a full disk.
#![cfg(target_os = "linux")]

use proptest::prelude::*;

use crate::support::*;

const PROJECT: &str = "mkdir -p src/deep empty; echo one > src/a; echo two > src/deep/b; echo '#!/bin/sh' > run; chmod 755 run
    ln -s src/a link; echo ignored > log; echo log > .gitignore; printf 'x\\0y' > \"$(printf 'odd \\377%%\\n name')\"";
const COMMIT: &str = "git init -q; git add .; sleep 0.05; git commit -qm first; echo untracked > new";
const HAVOC: &str = "sed -i s/one/1/ src/a; mv src/deep moved; chmod 600 run; ln -sfn run link; rm log odd*; rmdir empty; \
    echo file > empty; mkdir -p made/node_modules/x; echo x > made/node_modules/x/i.js; chmod 555 made";

#[test]
fn a_rewind_gives_back_every_byte_mode_and_link_and_a_redo_reverses_it() {
    for (machine, setup) in [(Machine::Same, ""), (Machine::Ordinary, COMMIT), (Machine::Restricted, COMMIT)]
    {
        let (world, _model) = World::for_play();
        world.sh(&format!("{PROJECT}; {setup}"));
        world.play_on(machine, &format!(
            "local function git() return sh('cat .git/index .git/HEAD .git/refs/heads/* 2>/dev/null | cksum; ls -R .git/objects 2>&1 || true') end
            local before, git_before = files(), git()
            lacks(turn([[{HAVOC}]], {{ 'write_file', {{ path = 'fresh/deep/file', content = 'x' }} }}), 'Error')
            turn('rm -r made/node_modules/x; rm -rf src')
            local after = files()
            has(session:rewind(1).summary, 'Restored src/deep/b.')
            same({{ files(), git(), #session:turns() }}, {{ before, git_before, 0 }})
            session:redo()
            same({{ files(), #session:turns() }}, {{ after, 2 }})
            has(session:redo().summary, 'nothing to redo')"
        ));
    }
}

#[test]
fn each_undo_goes_one_changing_turn_further_back_and_each_turn_has_a_diff() {
    let (world, model) = World::for_play();
    world.play(
        "turn('echo 1 > a') turn('cat a') turn('echo 2 > a; echo KEY=hidden > .env') turn('echo 3 >> a')",
    );
    let cli = |args: &[&str]| world.run(&[&["session"], args].concat()).ok();
    assert_eq!(cli(&["diff", "s", "1"]), "--- /dev/null\n+++ b/a\n@@ -0,0 +1 @@\n+1\n");
    assert_eq!(cli(&["diff", "s", "2"]), "");
    has(cli(&["diff"]), " 2\n+3\n");
    let third = cli(&["diff", "s", "3"]);
    has(&third, "b/.env\nIt is a secret");
    lacks(&third, "hidden");
    has(cli(&["turns"]), "  [.env, a]\n");
    for expected in ["2\n", "1\n", ""] {
        cli(&["undo"]);
        assert_eq!(world.read("work/a"), expected);
    }
    has(cli(&["undo"]), "nothing to undo");
    for expected in ["1\n", "2\n", "2\n3\n"] {
        cli(&["redo"]);
        assert_eq!(world.read("work/a"), expected);
    }
    world.run(&["session", "rewind", "s", "9"]).fails("its turns are 1 to 4");
    has(cli(&["rewind", "s", "3", "--history-only"]), "back before turn 3");
    assert_eq!(world.read("work/a"), "2\n3\n");
    cli(&["rewind", "s", "1", "--files-only"]);
    assert!(!world.path("work/a").exists());
    world.run(&["-s", "s", "-p", "Go"]).ok();
    let last = model.requests().pop().unwrap();
    last.assert_extends(&model.request(3));
    lacks(&last.text, "echo 2");
    has(&last.text, "The user took back your changes");
}

#[test]
fn a_rewind_passes_a_compaction_restores_skills_and_goes_on_from_an_earlier_request() {
    let (world, model) = World::for_play();
    world.play(
        "turn('echo 1 > a')
        turn({ 'activate_skill', { name = 'jobs' } })
        session:compact()
        turn('echo 2 > a')
        local used = session:usage().input_tokens
        session:rewind(session:turns()[2])
        same({ session:skills(), session:usage().input_tokens, sh('cat a') }, { {}, used, '1\\n' })
        turn('echo 3 > b')
        has(session:redo().summary, 'has gone on since')
        same({ #session:turns(), sh('cat a b') }, { 2, '2\\n3\\n' })",
    );
    model.requests().pop().unwrap().assert_extends(&model.request(1));
}

#[test]
fn the_users_edits_stay_even_those_made_while_a_command_or_a_job_ran() {
    for machine in [Machine::Same, Machine::Restricted] {
        let (world, _model) = World::for_play();
        world.sh("for name in later between during beside; do echo original > $name; done");
        world.play_on(machine,
            "session:activate('jobs')
            turn('echo agent | tee later between', { 'job_start', { command = 'until [ -e go ]; do sleep 0.01; done; echo job > by-job; sleep 600' } })
            sh('echo user | tee between beside; touch go')
            eventually(function() return selkie.fs.stat('by-job') end)
            local user = selkie.spawn(function()
              eventually(function() return selkie.fs.stat('started') end)
              sh('echo user > during')
            end)
            turn('touch started; until grep -q user during; do sleep 0.01; done; echo agent > between')
            sh('echo user > later')
            local summary = session:rewind(1).summary
            same(sh('cat later between during beside; ls'), ('user\\n'):rep(4) .. 'beside\\nbetween\\nduring\\ngo\\nlater\\n')
            for _, name in ipairs({ 'later', 'between', 'during' }) do
              same(selkie.fs.read(summary:match('Kept [^\\n]* is (%S+/' .. name .. ')%.')), 'original\\n')
            end",
        );
    }
}

#[test]
fn an_edit_by_the_user_stays_even_if_a_command_that_still_runs_wrote_the_file_before() {
    let (world, _model) = World::for_play();
    world.sh("echo one | tee a b");
    world.play(
        "session:activate('jobs')
        local function sealed(name) return sh('cat ../selkie/data/snapshots/listings/*/running-* || true'):find('sealed[^\\n]*/' .. name .. '\"') end
        turn({ 'job_start', { command = 'sed -i s/one/two/ a; while :; do echo line; sleep 0.01; done > log' } })
        eventually(function() return sealed('a') end)
        sh('echo user >> a')
        local user = selkie.spawn(function()
          eventually(function() return sealed('b') end)
          sh('echo user >> b')
        end)
        turn('sed -i s/one/two/ b; until grep -q user b; do sleep 0.01; done')
        turn('echo c > c')
        has(session:undo().summary, 'Removed c.')
        same(selkie.fs.read(session:undo().summary:match('Kept b, which has changed since. The earlier version is (%S+)%.')), 'one\\n')
        has(session:undo().summary, 'Kept a')
        same(sh('cat a b; test ! -e c'), 'two\\nuser\\ntwo\\nuser\\n')",
    );
}

#[test]
fn a_restored_program_does_not_look_newer_than_its_source() {
    let (world, _model) = World::for_play();
    world.sh("cp /bin/sh program; echo source > main.c");
    world.play("turn('rm program; echo edited > main.c') session:undo()");
    world.sh("cmp program /bin/sh && test main.c -nt program && test -z \"$(find program -mtime -1)\"");
}

#[test]
fn only_what_a_build_makes_is_left_out_and_no_rewind_deletes_even_that() {
    let (world, _model) = World::for_play();
    world.sh(
        "git init -q; mkdir -p web/node_modules bot/lib vendor/node_modules many; echo patched > web/node_modules/a
        touch bot/pyvenv.cfg; echo mine > bot/main.py; echo later > vendor/node_modules/a; cd many; seq 300 | xargs touch",
    );
    world.play(
        "local before = files()
        turn('mv web frontend; rm bot/main.py; mkdir -p new/node_modules')
        sh('echo mine > new/node_modules/notes; git add vendor')
        turn('rm -r vendor')
        turn('mkdir __pycache__')
        has(session:undo().summary, 'Restored vendor/node_modules/a.')
        local place = session:undo().summary:match('new/node_modules, so it was moved to (%S+)%.')
        same({ files(), selkie.fs.read(place .. '/notes') }, { before, 'mine\\n' })",
    );
}

#[test]
fn a_fork_can_take_back_what_it_shares_and_turns_are_listed_while_the_session_is_open() {
    let (world, _model) = World::for_play();
    world.sh("git init -q; mkdir closed; chmod 555 closed");
    world.play_on(
        Machine::Ordinary,
        "turn('chmod u+w closed; echo a > closed/a; chmod u-w closed', 'git add .')
        has(sh('/proc/$PPID/exe session turns; /proc/$PPID/exe session diff 1'), '[closed/a]\\n--- /dev/null')
        has(has(session:fork():rewind(1).summary, 'Removed closed/a.'), 'index stay as they are')
        same(sh('ls closed; stat -c %a closed'), '555\\n')",
    );
}

#[test]
fn the_original_survives_a_formatter_a_failed_write_and_a_late_sub_agent() {
    let (world, _model) = World::for_play();
    world.sh("echo original | tee a b; echo x > closed; chmod 444 closed");
    world.play(
        "turn({ 'read_file', { path = 'a' } }, { 'read_file', { path = 'closed' } })
        local off = selkie.on('tool_result', function() sh('echo formatted > a') end)
        turn({ 'write_file', { path = 'a', content = 'agent' } })
        off()
        has(turn({ 'write_file', { path = 'closed', content = 'y' } }), 'read-only')
        local summary = session:undo().summary
        same({ sh('cat a'), selkie.fs.read(summary:match('That version is (%S+)%.')) }, { 'original\\n', 'formatted\\n' })

        local late = { { 'shell_exec', { command = 'until [ -e ../work/go ]; do sleep 0.01; done; echo late > b' } } }
        session:activate('agents')
        turn({ 'agent_spawn', { task = 'CALLS ' .. selkie.json.encode(late) .. ' END' } })
        turn('echo agent > a')
        sh('touch go')
        session:call('agent_await')
        same(sh('cat b'), 'late\\n')
        session:rewind(3)
        same(sh('cat a b'), 'original\\noriginal\\n')",
    );
}

#[test]
fn two_sessions_in_one_workspace_take_back_only_their_own() {
    let (world, _model) = World::for_play();
    world.play(
        "local other = selkie.session()
        local wait = 'echo x > %s; until [ -e %s ]; do sleep 0.01; done'
        local theirs = selkie.spawn(other.call, other, 'shell_exec', { command = wait:format('theirs', 'ours') })
        turn(wait:format('ours', 'theirs'))
        theirs:await()
        same(session:undo().summary, 'Removed ours.')
        same(sh('ls'), 'theirs\\n')",
    );
}

#[test]
fn what_git_has_is_borrowed_unless_it_has_other_bytes_and_outlives_git() {
    for format in ["sha1", "sha256"] {
        let (world, _model) = World::for_play();
        world.sh(&format!(
            "git init -q --object-format={format}; echo '* text=auto' > .gitattributes; printf 'a\\r\\nb\\r\\n' > windows
            mkdir node_modules; echo vendored > node_modules/kept; for n in $(seq 400); do echo $n > $n; done
            sleep 0.05; git add . 2>/dev/null; git commit -qm first"
        ));
        world.play(
            "local before = files()
            turn('true')
            same(sh('find ../selkie/data/snapshots/content -type f | wc -l'), '1\\n')
            turn('rm -r windows node_modules 1*')
            sh('rm -rf .git')
            turn('rm 2*')
            session:rewind(1)
            same(files(), before)",
        );
    }
}

#[test]
fn a_turn_that_changes_nothing_stores_nothing() {
    let (world, _model) = World::for_play();
    world.sh("seq 300 | xargs touch");
    let stored = || {
        world.sh("cd ../selkie/data; find snapshots undo -type f -printf '%p %s\\n' 2>/dev/null | grep -v pruned | sort")
    };
    world.run(&["-p", "Hello"]).ok();
    assert_eq!(stored(), "");
    world.play("turn('echo a > a')");
    let before = stored();
    world.play("turn('ls') turn('cat a; touch a')");
    assert_eq!(stored(), before);
}

#[test]
fn a_file_too_large_to_keep_is_read_only_and_one_that_a_command_made_is_set_aside() {
    let (world, _model) = World::for_play();
    world.sh("mkdir data; truncate -s 300M data/large");
    world.play(
        "for _, command in ipairs({ 'rm data/large', 'echo > data/large', 'mv data other' }) do
          has(turn(command), command:find('mv') and 'the sandbox protects' or 'too large')
        end
        turn('truncate -s 300M made; echo a > data/small')
        local place = session:undo().summary:match('moved to (%S+)%.')
        same({ sh('ls . data'), selkie.fs.stat(place).size, selkie.fs.stat('data/large').size }, { '.:\\ndata\\n\\ndata:\\nlarge\\n', 300 << 20, 300 << 20 })
        session:redo()
        same({ asked(), selkie.fs.stat('made').size }, { {}, 300 << 20 })
        sh('truncate -s 1100M huge')
        has(session:call('write_file', { path = 'huge', content = '' }).error, 'too large to keep')",
    );
}

#[test]
fn where_no_snapshot_can_be_made_commands_say_so_once_and_ask() {
    for (setup, reason) in [
        ("touch closed; chmod 0 closed", "closed cannot be read"),
        ("for n in $(seq 600); do truncate -s 60M $n; done", "more than 1 GiB"),
        ("ln -s .. ../home/up; true", "holds the home folder"),
    ] {
        let (mut world, _model) = World::for_play();
        world.sh(&format!("echo a > a; {setup}"));
        let is_home = reason.contains("home");
        if is_home {
            world.set("HOME", world.path("work").display());
        }
        let ran = world.play_on(
            Machine::Ordinary,
            &format!(
                "has(turn('rm a'), 'read-only sandbox')
            play.answer = 'no'
            has(turn({{ command = 'rm a', access = 'write' }}), '{}')
            same(sh('cat a'), 'a\\n')",
                if is_home { "no write sandbox here" } else { "the user refused" }
            ),
        );
        has(&ran.err, reason);
        assert_eq!(ran.err.matches("warning").count(), 1);
    }
}

#[test]
fn a_command_that_closes_a_file_or_a_folder_can_be_undone() {
    let (world, _model) = World::for_play();
    world.sh("mkdir d; echo a | tee a d/b");
    world.play_on(
        Machine::Ordinary,
        "local before = files() turn('chmod 0 a d') session:undo() same(files(), before)",
    );
}

#[test]
fn a_write_through_a_hard_link_is_undone_under_both_names() {
    let (world, _model) = World::for_play();
    world.sh("mkdir many; echo old > many/a; ln many/a b; cd many; seq 300 | xargs touch");
    world.play("turn('echo new > b; rm b') session:undo() same(sh('cat many/a b'), 'old\\nold\\n')");
}

#[test]
fn a_full_disk_runs_no_change_that_it_cannot_keep_and_loses_none() {
    let (world, _model) = World::for_play();
    world.sh("head -c 3000000 /dev/urandom > big; cp big ../big");
    let fill = "local function fill() sh('cat /dev/zero > ../selkie/data/snapshots/filler || true') end";
    world.player(
        Machine::Same,
        &format!(
            "{fill} local function free() sh('rm ../selkie/data/snapshots/filler') end
        fill()
        has(turn('rm big'), 'read-only sandbox')
        has(session:call('write_file', {{ path = 'big', content = 'x' }}).error, 'nothing was changed')
        free()
        local filler = selkie.spawn(function()
          eventually(function() return selkie.fs.stat('started') end)
          fill()
          sh('touch full')
        end)
        turn('touch started; until [ -e full ]; do sleep 0.01; done; head -c 100000 /dev/urandom > big')
        has(turn('rm big'), 'read-only sandbox')
        free()
        session:rewind(3)
        sh('cmp big ../big')"
        ),
    );
    let ran = world.on_a_small_disk("selkie/data/snapshots", "selkie run ../script.lua ../play.lua");
    has(&ran.err, "No space left");
    ran.ok();
}

#[test]
fn a_kill_at_any_moment_of_commands_or_of_a_rewind_loses_nothing() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..kills() {
        let (world, _model) = World::for_play();
        world.sh(&format!(
            "for n in $(seq 60); do echo $n > $n; done; {}",
            if round % 2 == 0 { COMMIT } else { "" }
        ));
        let listing = "find . -name .git -prune -o -type f -exec cksum {} + | sort";
        let before = world.sh(listing);
        let work = "turn('echo > /dev/null') io.open('../ready', 'w'):write('.'):close()
            while true do
              turn('for n in [0-9]*; do echo x >> $n; done; mkdir -p d; mv 1* d; mv d/* .', { 'write_file', { path = '7', content = 'tool', append = true } })
              if math.random(2) == 1 then session:undo() end
            end";
        let child = world.player(Machine::Same, work).spawn().unwrap();
        world.await_file("ready");
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..300_000)));
        lacks(stop(child, libc::SIGKILL).err, "error");
        world.await_no_command();
        let summary = world.run(&["session", "rewind", "s", "1"]).ok();
        assert_eq!(world.sh(listing), before, "round {round}: {summary}");
    }
}

#[test]
fn old_versions_are_pruned_and_recent_ones_stay() {
    let (world, _model) = World::for_play();
    world.sh("echo ancient > a; echo recent > b");
    world.play("turn('echo 1 > a') local other = selkie.session({ name = 't' }) other:call('shell_exec', { command = 'rm b' })");
    let versions = || world.sh("find ../selkie/data/snapshots/content -type f | wc -l");
    assert_eq!(versions(), "3\n");
    world.sh("cd ../selkie/data; find snapshots/content snapshots/pruned undo/s.jsonl -exec touch -d '40 days ago' {} +");
    world.run(&["session", "list"]).ok();
    assert_eq!(versions(), "2\n");
    has(world.run(&["session", "undo", "s"]).ok(), "nothing to undo");
    world.run(&["session", "undo", "t"]).ok();
    assert_eq!(world.read("work/b"), "recent\n");
}

fn step() -> impl Strategy<Value = String> {
    let path = || prop::sample::select(&["a", "b", "d", "d/a", "d/e", "d/e/a", "many/7", "many"][..]);
    let verbs = [
        "echo $RANDOM > A",
        "echo more >> A",
        "rm -rf A",
        "mkdir -p A",
        "mv -T A B",
        "cp -rT A B",
        "ln -sfnT B A",
        "ln A B",
        "chmod 700 A",
        "chmod 555 A",
        "chmod -R u+w .",
    ];
    (prop::sample::select(verbs.to_vec()), path(), path())
        .prop_map(|(verb, a, b)| verb.replace(" A", &format!(" {a}")).replace(" B", &format!(" {b}")))
}

proptest! {
    #![proptest_config(cases(16))]

    /// With many files the kernel reports the changes, and with few the tree is read again.
    #[test]
    fn any_turn_can_be_rewound_to_and_redone(
        turns in prop::collection::vec(prop::collection::vec(step(), 1..6), 2..6),
        count in prop::sample::select(&[10, 300][..]),
    ) {
        let (world, _model) = World::for_play();
        world.sh(&format!("mkdir -p d/e many; echo a | tee a d/a d/e/a; cd many; seq {count} | xargs touch"));
        let turns: Vec<_> = turns.iter().map(|steps| format!("[[{}]]", steps.join("; "))).collect();
        world.play_on(Machine::Ordinary, &format!(
            "local function files() return sh([[find . -printf '%p %y %m %l\\n' -type f -exec cksum {{}} + | sort]]) end
            local states = {{ files() }}
            for _, command in ipairs({{ {} }}) do
              turn(command)
              states[#states + 1] = files()
            end
            for number = #states - 1, 1, -1 do
              session:rewind(number)
              same(files(), states[number])
              session:redo()
              same(files(), states[#states])
            end",
            turns.join(", ")
        ));
    }
}
