//! What a command in `auto` gets: private folders, toolchains, caches, git and secrets.
#![cfg(target_os = "linux")]

use crate::support::*;

const MACHINES: [Machine; 3] = [Machine::Same, Machine::Ordinary, Machine::Restricted];

#[test]
fn temporary_folders_terminals_and_processes_are_the_sessions_own() {
    for machine in [Machine::Same, Machine::Ordinary] {
        let (world, _model) = World::for_play();
        world.play_on(machine,
            "local name = '/tmp/selkie-test-' .. math.random(1 << 40)
            lacks(turn(('echo a > %s; cp -p %s /dev/shm/b; chmod 700 /dev/shm/b; touch -d 2001-01-01 /dev/shm/b'):format(name, name)), 'Error')
            same(turn('cat /dev/shm/b ' .. name), 'a\\na\\n')
            same({ selkie.fs.stat(name), selkie.session():call('shell_exec', { command = 'cat ' .. name }).success }, { nil, false })
            has(turn('script -qc tty /dev/null'), '/dev/pts/0')
            lacks(turn('ps -e -o args'), 'script.lua')
            turn('setsid sleep 600 >/dev/null 2>&1 &')
            eventually(function() return not turn('ps -e -o args'):find('sleep') end)
            has(turn('cat ~/.gitconfig ../play.lua'), 'The sandbox does not show')
            same(asked(), {})",
        );
        assert_eq!(world.path("tmp").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn what_the_sandbox_stops_is_told_even_through_a_pipe_and_stays_undone() {
    for machine in MACHINES {
        let (world, _model) = World::for_play();
        world.sh("git init -q; echo KEY=PLANTED > .env; mkdir ../home/bin; echo a > ../home/bin/tool; ln -s ../home/bin out");
        world.play_on(machine,
            "selkie.setup({ sandbox = { read = { '~/bin' } } })
            local function state() return files() .. sh('ls -lR --time-style=full-iso ~/bin .git; ls -A ~') end
            local before = state()
            for command, told in pairs({
              ['touch ~/new'] = 'outside the workspace', ['echo > out/tool'] = 'outside the workspace', ['chmod 777 ~/bin/tool'] = 'outside the workspace',
              ['rm -rf .git'] = 'folder is read-only', ['mv .git old'] = 'folder is read-only', ['touch .git/hooks/pre-commit'] = 'hooks are read-only',
              ['mkdir .selkie'] = 'protects', ['echo {} > .mcp.json'] = 'protects', ['ln -s /tmp .claude'] = 'protects',
              ['rm .e?v'] = 'secrets', ['echo > .e?v'] = 'secrets', ['mv .e?v open'] = 'secrets', ['ln .e?v open'] = 'secrets',
            }) do
              has(turn(command .. ' 2>/dev/null | tail -1; exit 1'), told)
              same(state(), before)
            end
            has(turn('touch ~/new 2>/dev/null | tail -1'), '[It could not write')
            has(turn('touch -d 2001-01-01 ~/bin/tool'), 'Error')
            same(state(), before)",
        );
    }
}

#[test]
fn secrets_of_every_kind_are_hidden_from_commands_and_tools() {
    for machine in MACHINES {
        let (world, _model) = World::for_play();
        let key = "-----BEGIN OPENSSH PRIVATE KEY-----\nPLANTED\n";
        for (path, text) in [
            ("id_rsa_deploy", "PLANTED"),
            (".envrc.local", "PLANTED"),
            (".kube/config", "PLANTED"),
            (".aws/config", "PLANTED"),
            ("conf/settings.conf", "PLANTED"),
            ("ci/deploy", key),
            ("notes.txt", key),
            ("account.json", "{\"private_key\": \"-----BEGIN PRIVATE KEY-----PLANTED\"}"),
            ("target/.env", "PLANTED"),
            ("target/CACHEDIR.TAG", ""),
            (".npmrc", "open=true"),
            ("id_rsa.pub", "open"),
        ] {
            world.write(&format!("work/{path}"), text);
        }
        world.sh("ln -s conf/settings.conf .env; mkdir many; cd many; seq 300 | xargs touch");
        world.play_on(machine,
            "local search = 'grep -Rs . .'
            has(has(lacks(turn(search), 'PLANTED'), '.npmrc:open'), 'id_rsa.pub:open')
            sh('echo _authToken=PLANTED >> .npmrc; cp ci/deploy many/7; mv conf moved; ln -sf moved/settings.conf .env')
            lacks(turn(search, 'cp -R . $TMPDIR/copy; grep -rs . $TMPDIR/copy', 'cat /proc/self/cwd/.e?v'), 'PLANTED')
            sh('rm -r target')
            lacks(turn({ 'grep', { pattern = 'PLANT' } }), 'PLANTED')
            play.answer = 'no'
            for _, path in ipairs({ 'id_rsa_deploy', '.envrc.local', '.kube/config', 'moved/settings.conf', 'ci/deploy', '.npmrc' }) do
              has(turn({ 'read_file', { path = path } }), 'the user refused')
            end",
        );
    }
}

#[test]
fn a_command_can_ask_for_a_secret_whose_values_are_then_masked() {
    for machine in [Machine::Same, Machine::Restricted] {
        let (world, _model) = World::for_play();
        world.write("work/.env", "PORT=3000\nexport DB_PASS='PLANT' # why\nURL=postgres://me:PLANTED@db/x\n");
        world.write(
            "work/serve",
            ". ./.env; echo \"on $PORT with $DB_PASS\"; printf PLA; sleep 0.1; echo \"NT $URL\"",
        );
        world.play_on(machine,
            "has(turn('sh serve'), 'secrets read as empty and cannot be changed: .env')
            lacks(turn('sh serve'), 'secrets')
            asked()
            play.answer = 'session'
            has(lacks(turn({ command = 'sh serve', unlock = { '.env' } }), 'PLA'), 'on 3000 with CREDENTIAL-HIDDEN')
            same(asked(), { 'it reads .env, which the sandbox hides' })
            has(turn('sh serve | tail -5'), 'on 3000')
            session:activate('jobs')
            has(lacks(turn({ 'job_start', { command = 'sh serve' } }, 'sleep 0.5', { 'job_tail', { job = 'job1', wait = 60 } }), 'PLA'), 'on 3000')
            lacks(turn('sh serve; base64 .e?v'), 'on 3000')
            same(asked(), {})
            play.answer = 'no'
            has(turn({ 'read_file', { path = '.env' } }), 'refused')",
        );
    }
}

#[test]
fn a_key_that_a_command_made_is_its_own_until_the_user_changes_it() {
    let (world, _model) = World::for_play();
    world.play(
        "turn('echo A=1 > .env.test; echo made > test.key')
        has(turn('echo B=2 >> .env.t*; cat .env.t* *.k*'), 'A=1\\nB=2\\nmade')
        has(turn('cat .env.test', 'rm test.key; mkfifo pipe', 'rm pipe'), 'B=2')
        same({ asked(), sh('ls') }, { {}, '' })
        sh('echo PLANTED >> .env.test')
        lacks(turn('cat .env.t*'), 'PLANTED')",
    );
}

#[test]
fn a_job_sees_edits_but_no_secret_that_is_saved_while_it_runs() {
    for machine in [Machine::Same, Machine::Restricted] {
        let (world, _model) = World::for_play();
        world.sh("echo PLANTED > .env; echo old > page");
        world.play_on(machine,
            "session:activate('jobs')
            turn({ 'job_start', { command = 'until [ -e go ]; do sleep 0.01; done; cat page .e?v .env.l*; echo end' } })
            turn({ 'edit_file', { path = 'page', old = 'old\\n', new = 'new' } })
            sh('echo PLANTED > next; mv next .env; echo PLANTED > .env.local; touch go')
            eventually(function() return not selkie.jobs.list()[1].running end)
            has(turn({ 'job_tail', { job = 'job1' } }), 'newend')",
        );
    }
}

#[test]
fn git_commits_in_every_layout_but_gets_no_new_hooks_or_settings() {
    let layouts = [
        ("linked", "git worktree add -q ../linked"),
        (
            "work/module",
            "git clone -q . ../origin; git -c protocol.file.allow=always submodule add -q ../origin module",
        ),
        ("work/sub", "mkdir sub"),
        ("shared", "git clone -q --shared . ../shared"),
    ];
    for (machine, (folder, setup)) in
        [Machine::Ordinary, Machine::Restricted].into_iter().flat_map(|m| layouts.map(|l| (m, l)))
    {
        let (world, _model) = World::for_play();
        world.sh(&format!("git init -q; echo a > top; git add .; git commit -qm first; {setup}"));
        let mut player = world.player(machine,
            "lacks(turn('git status -s; git log --oneline', 'echo b > b', 'git add b && git commit -qm second && git switch -qc topic'), 'Error')
            same(sh('git log --format=%s'), 'second\\nfirst\\n')
            for _, command in ipairs({ 'git config a.b c', 'touch $(git rev-parse --git-path hooks)/post-commit', 'echo x > $(git rev-parse --git-dir)/commondir' }) do
              has(turn({ command = command, unlock = { '.git' } }), 'Error')
            end",
        );
        Ran::from(player.current_dir(world.path(folder)).output().unwrap()).ok();
    }
}

#[test]
fn git_follows_the_users_settings_tracks_branches_and_checks_out_skills_and_secrets() {
    for machine in [Machine::Ordinary, Machine::Restricted] {
        let (world, _model) = World::for_play();
        world.sh(
            "git init -q; mkdir -p .claude/skills ../home/.hooks; echo A=first-value | tee .env.development .claude/skills/notes
            git add .; git commit -qm first; git switch -qc other; echo A=other-value | tee .env.development .claude/skills/notes
            git commit -qam other; git switch -q main; git remote add origin .; git fetch -q; git branch -qD other
            cd; printf '[includeIf \"gitdir:**\"]\\npath = .work\\n[core]\\nexcludesFile = ~/.ignored\\nhooksPath = ~/.hooks\\n' >> .gitconfig
            printf '[user]\\nemail = work@example.invalid\\n' > .work; echo private > .ignored
            printf '#!/bin/sh\\necho hooked' > .hooks/pre-commit; chmod +x .hooks/*",
        );
        world.play_on(
            machine,
            "lacks(turn('git switch -q other && git branch -m renamed'), 'rror')
            same(sh('cat .env.development .claude/skills/notes; git status -s; git config branch.renamed.merge'), 'A=other-value\\nA=other-value\\nrefs/heads/other\\n')
            lacks(turn('cat .env.d*'), 'other-value')
            has(turn('touch private public; git add -A && git commit -qm third'), 'hooked')
            same(sh('git log -1 --format=%ae --name-only'), 'work@example.invalid\\n\\npublic\\n')
            has(turn({ command = 'git config branch.renamed.remote ../x', unlock = { '.git' } }), 'settings and hooks are read-only')",
        );
    }
}

#[test]
fn a_secret_is_found_behind_cd_and_an_unlocked_folder_is_neither_masked_nor_laid_bare() {
    for machine in [Machine::Same, Machine::Restricted] {
        let (world, _model) = World::for_play();
        world.sh("mkdir b ../lib; echo A=PLANTED | tee .env b/.env b/credentials.json ../lib/.env; echo 'use std::collections::HashMap;' > ../lib/a.rs");
        world.play_on(
            machine,
            "turn('true') asked()
            lacks(turn('cd b && echo B=1 >> .env', 'cd b; sed -i s/B=1/B=2/ .env'), 'Error')
            same({ asked()[1], sh('cat b/.env') }, { 'it names b/.env, a secret', 'A=PLANTED\\nB=2\\n' })
            lacks(turn('mv b c; cat c/*'), 'PLANTED')
            has(lacks(turn({ command = 'grep -r . ../lib', unlock = { '../lib' } }), 'A='), 'use std::collections::HashMap;')",
        );
    }
}

#[test]
fn the_file_tools_read_a_commands_temporary_files_and_follow_no_link_that_a_job_swaps_in() {
    let (world, _model) = World::for_play();
    world.sh("mkdir ../home/private real; echo PLANTED > ../home/private/a; echo open > real/a");
    world.play(
        "play.answer = 'no'
        turn('echo made > /tmp/out; ln -s ~/private/a /tmp/link')
        same(turn({ 'read_file', { path = '/tmp/out' } }), 'made\\n')
        lacks(turn({ 'read_file', { path = '/tmp/link' } }), 'PLANTED')
        local swap = [[symlink glob('~') . '/private', 'link'; while (1) { rename 'real', 'd'; rename 'd', 'real'; rename 'link', 'd'; rename 'd', 'link' }]]
        session:call('job_start', { command = 'perl -e \"' .. swap .. '\"' })
        for _ = 1, 300 do
          lacks(session:call('read_file', { path = 'd/a' }).output, 'PLANTED')
          lacks(session:call('grep', { pattern = '.', path = 'd' }).output, 'PLANTED')
          session:call('edit_file', { path = 'd/a', old = 'PLANTED', new = 'changed' })
        end
        same(sh('cat ~/private/*'), 'PLANTED\\n')",
    );
}

#[test]
fn git_works_beside_secrets_and_neither_shows_nor_commits_them() {
    for machine in MACHINES {
        let (world, _model) = World::for_play();
        world.sh(
            "git init -q; mkdir .aws; echo a > a; echo KEY=PLANTED-1 | tee .env.development .env.test .aws/config; git add .; git commit -qm first
            echo KEY=PLANTED-2 | tee .env .env.test",
        );
        world.play_on(machine,
            "local secrets = 'cat .env .env.development .env.test .aws/config'
            local before = sh(secrets)
            local said = turn('echo b > a', 'git diff; git status -s; git show HEAD; grep -r KEY .e* .a*', 'git stash -u && git stash pop',
              'git commit -qam second', 'echo c > c', 'git add -A && git commit -qm third', 'grep -rs KEY .e* .a* | base64')
            lacks(lacks(lacks(said, 'PLANTED'), 'fatal'), 'UExBTlRF')
            same(sh('git log --format= --name-only -2'), 'c\\na\\n')
            same(sh(secrets), before)",
        );
    }
}

#[test]
fn tokens_in_any_of_gits_settings_are_masked() {
    let (world, _model) = World::for_play();
    world.sh("git init -q; git commit -q --allow-empty -m first; git remote add origin https://a.invalid/r
        git config --global url.https://me:PLANTED1@a.invalid/.insteadOf https://a.invalid/
        git config url.https://me:PLANTED2@b.invalid/.insteadOf b:
        git clone -q . ../origin; git -c protocol.file.allow=always submodule add -q \"$PWD/../origin\" module
        git -C module remote set-url origin https://me:PLANTED3@c.invalid/r");
    world.play("has(lacks(turn('git remote -v; git -C module remote -v; git config -l'), 'PLANTED'), 'SELKIE@c.invalid')");
}

#[test]
fn a_token_is_masked_wherever_the_environment_has_put_gits_settings() {
    for (variable, value, file) in
        [("XDG_CONFIG_HOME", "other", "other/git/config"), ("GIT_CONFIG_GLOBAL", "other/git", "other/git")]
    {
        let mut world = World::new();
        world.write(file, "[url \"https://me:PLANTED@a.invalid/\"]\ninsteadOf = a:\n");
        world.set(variable, world.path(value).display());
        let listed =
            world.call_yes("shell_exec", json!({ "command": "git config -l", "access": "full" })).ok();
        has(&listed, "SELKIE@a.invalid");
        lacks(listed, "PLANTED");
    }
}

#[test]
fn a_program_on_the_path_brings_its_toolchain_but_not_its_credentials_or_neighbours() {
    for machine in [Machine::Ordinary, Machine::Restricted] {
        let (mut world, _model) = World::for_play();
        for (path, text) in [
            ("home/.newenv/shims/tool", "#!/bin/sh\nexec ~/.newenv/versions/$(cat ~/.tool-versions)/tool"),
            ("home/.newenv/versions/1/tool", "#!/bin/sh\necho shimmed"),
            (
                "home/.newenv/settings.toml",
                "mirror = \"https://me:PLANTED@m.invalid\"\napi_token = \"PLANTED\"\n",
            ),
            ("home/.tool-versions", "1"),
            (
                "home/.local/share/apps/venvs/x/bin/linked",
                "#!/bin/sh\ncat ~/.local/share/apps/venvs/x/lib/data",
            ),
            ("home/.local/share/apps/venvs/x/lib/data", "linked\n"),
            ("home/.cargo/config.toml", "[net]\nretry = 5\n[registry]\ntoken = \"PLANTED\"\n"),
            ("home/.npmrc", "fund=false\n//r.invalid/:_authToken=PLANTED\n"),
            ("home/.m2/settings.xml", "<server><id>kept</id><password>PLANTED</password></server>"),
            ("home/.newenv/long.toml", "token = \"\"\"\nPLANTED\"\"\"\n"),
            ("home/.docker/config.json", "PLANTED"),
            ("home/.docker/bin/readme", ""),
            ("home/project/bin/.env", "PLANTED"),
            ("home/project/lib/code", "PLANTED"),
            ("home/project/.git/HEAD", ""),
        ] {
            world.write(path, text);
        }
        world.link("home/.local/bin/linked", "home/.local/share/apps/venvs/x/bin/linked");
        world.sh("chmod -R +x ../home");
        let own = [".newenv/shims", ".local/bin", ".docker/bin", "project/bin"]
            .map(|bin| world.path("home").join(bin).display().to_string());
        world.set("PATH", format!("{}:/usr/bin:/bin", own.join(":")));
        world.set("PIP_INDEX_URL", "https://me:PLANTED@m.invalid/simple");
        world.set("CARGO_REGISTRY_TOKEN", "PLANTED");
        world.play_on(machine,
            "same(turn('tool; linked'), 'shimmed\\nlinked\\n')
            local all = turn('env; cd; cat .m2/settings.xml .newenv/*.toml .cargo/*.toml $(echo .npm)rc .docker/*.json project/*/* project/bin/.e*')
            has(has(has(has(lacks(all, 'PLANTED'), 'retry = 5'), 'fund=false'), '\"https://m.invalid\"'), 'https://m.invalid/simple')
            has(all, '<id>kept</id><password></password>')
            sh('echo PLANTED > ~/.cargo/credentials.toml')
            lacks(turn('cat ~/.cargo/*'), 'PLANTED')",
        );
    }
}

#[test]
fn another_project_under_opt_is_hidden_and_a_toolchain_there_is_not() {
    let (mut world, _model) = World::for_play();
    world.set("PATH", "/opt/kit/bin:/usr/bin:/bin");
    world.player(Machine::Same, "has(lacks(turn('kit; grep -rs . /opt'), 'PLANTED'), 'from the kit')");
    let script = "mkdir -p /opt/kit/bin /opt/kit/lib /opt/app/deep; echo PLANTED > /opt/app/deep/.env; echo from the kit > /opt/kit/lib/a
        echo 'cat /opt/kit/lib/a' > /opt/kit/bin/kit; chmod +x /opt/kit/bin/kit; selkie run ../script.lua ../play.lua";
    world.on_a_small_disk("/opt", script).ok();
}

#[test]
fn a_package_cache_reads_the_users_and_keeps_its_writes_to_the_projects_sandbox() {
    for machine in [Machine::Same, Machine::Ordinary] {
        let (world, _model) = World::for_play();
        world.sh("cd; mkdir -p .npm .cache/pip .cache/browser; echo users | tee .npm/a .cache/pip/a; echo PLANTED > .cache/browser/a");
        world.play_on(machine,
            "local before = sh('ls -R ~/.npm ~/.cache; cat ~/.npm/a')
            same(turn('cd; cat .npm/a .cache/pip/a; echo ours > .npm/a; mkdir -p .cache/new .cargo/registry; grep -rs PLANT .cache; true'), 'users\\nusers\\n')
            same(sh('ls -R ~/.npm ~/.cache; cat ~/.npm/a'), before)",
        );
        world.play_on(machine, "same(turn('cat ~/.npm/a'), 'ours\\n')");
        world.sh("mkdir ../other");
        let mut elsewhere = world.player(
            machine,
            "same(selkie.call('shell_exec', { command = 'cat ~/.npm/a' }).output, 'users\\n')",
        );
        Ran::from(elsewhere.current_dir(world.path("other")).output().unwrap()).ok();
    }
}

#[test]
fn setup_adds_folders_and_variables() {
    let (mut world, _model) = World::for_play();
    world.sh("cd; mkdir data out; echo open > data/a; echo PLANTED > data/.env");
    world.set("MINE", "passed");
    world.play(
        "selkie.setup({ sandbox = { read = { '~/data' }, write = { '~/out' }, env = { 'MINE' } } })
        selkie.setup({ sandbox = { read = {}, env = { SET = 'set' } } })
        has(lacks(turn('grep -rh . ~/data; echo $MINE $SET > ~/out/b; touch ~/data/no'), 'PLANTED'), 'open')
        same(sh('cat ~/out/b; ls ~/data'), 'passed set\\na\\n')",
    );
}

#[test]
fn without_namespaces_a_project_is_asked_once_and_write_never_becomes_full() {
    let (world, _model) = World::for_play();
    let run = |args: &[&str]| Ran::from(world.command_on(Machine::Restricted).args(args).output().unwrap());
    let ran =
        run(&["call", "--yes", "shell_exec", r#"{"command": "touch in; touch ~/out", "access": "write"}"#]);
    has(ran.fails("outside the workspace").err, "warning: the sandbox is weaker here");
    assert!(world.path("work/in").exists() && !world.path("home/out").exists());
    has(run(&["doctor", "-m", "x/y"]).ok(), "to fix that");
    has(run(&["doctor", "--apparmor"]).ok(), "flags=(unconfined) {\n  userns,");

    world.play_on(
        Machine::Restricted,
        "play.answer = 'no' has(turn('touch a', 'touch a'), 'read-only sandbox') same(#asked(), 1)",
    );
    world.play_on(
        Machine::Restricted,
        "turn('touch a') has(asked()[1], 'weaker') same(sh('ls'), 'a\\nin\\n')",
    );
    let later =
        world.play_on(Machine::Restricted, "turn('rm a') same({ asked(), sh('ls') }, { {}, 'in\\n' })");
    assert_eq!(later.err, "");
}

#[test]
fn without_namespaces_a_refused_download_gives_the_session_caches_of_its_own() {
    let (world, _model) = World::for_play();
    world.sh("cd; mkdir -p .cargo/registry/cache/r go/pkg/mod/cache/download/m
        echo users | tee .cargo/registry/cache/r/a.crate go/pkg/mod/cache/download/m/v1.zip
        printf 'jobs = 2\\ntoken = \"PLANTED-TOKEN\"\\n' > .cargo/config.toml");
    world.play_on(Machine::Restricted,
        "local function users() return sh('find ~/.cargo ~/go | sort; cat ~/.cargo/registry/cache/r/*') end
        local before, download = users(), 'echo ours > ${CARGO_HOME:-~/.cargo}/registry/cache/r/b.crate'
        lacks(has(turn(download), 'run it again'), 'full')
        same(turn(download .. '; cat $CARGO_HOME/registry/cache/r/* $GOMODCACHE/cache/download/m/*'), 'users\\nours\\nusers\\n')
        lacks(has(turn('cat $CARGO_HOME/config.toml'), 'jobs = 2'), 'PLANTED')
        has(turn('echo ours > $CARGO_HOME/registry/cache/r/a.crate'), 'outside the workspace')
        same(users(), before)",
    );
}

#[test]
fn the_defaults_of_a_go_toolchain_are_no_secret() {
    let (world, _model) = World::for_play();
    world.sh("echo PLANTED > go.env; mkdir -p ~/.goenv/src/runtime; echo GOTOOLCHAIN=auto > ~/.goenv/go.env");
    world.play("lacks(has(turn('cat ~/.goenv/*.env *.env'), 'GOTOOLCHAIN=auto'), 'PLANTED')");
}
