//! What a command and the model's Lua can and cannot do, and how their processes end.
#![cfg(target_os = "linux")]

use std::net::{TcpListener, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use crate::support::*;

fn read_only(world: &World, command: &str) -> Ran {
    world.call("shell_exec", json!({ "command": command }))
}

fn with(access: &str, world: &World, command: &str) -> Ran {
    world.call_yes("shell_exec", json!({ "command": command, "access": access }))
}

fn script(world: &World, code: &str) -> Ran {
    world.call("lua_run_script", json!({ "code": code }))
}

#[test]
fn reading_commands_just_run_also_below_the_repositorys_root() {
    let world = World::new();
    world.write("home/.gitconfig", "[alias]\nlg = log --format=%s\n");
    world.sh("git init -q; mkdir sub; echo a > sub/a; git add .; git commit -qm first");
    let command = json!({ "command": "git lg && git status --short && ls && cat <<< here && cp a $TMPDIR/b && cat $TMPDIR/b" });
    let output = world
        .command(&["call", "shell_exec", &command.to_string()])
        .current_dir(world.path("work/sub"))
        .output();
    assert_eq!(Ran::from(output.unwrap()).ok(), "first\na\nhere\na\n");
    assert_eq!(world.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn a_command_changes_nothing_and_is_told_how_to_ask() {
    let world = World::new();
    let file = world.write("work/a", "a");
    for command in [
        "touch new",
        "echo x > a",
        "rm a",
        "truncate -s0 a",
        "chmod 777 a",
        "mv a $TMPDIR",
        "touch -d 2001-01-01 a",
    ] {
        read_only(&world, command).fails("call again with access \"write\"");
    }
    assert_eq!(
        (world.read("work/a").as_str(), file.metadata().unwrap().permissions().mode() & 0o111),
        ("a", 0)
    );
    world
        .call("shell_exec", json!({ "command": "touch new", "access": "write" }))
        .fails("nobody is there to ask");
}

#[test]
fn a_command_sees_no_home_no_secret_and_no_key() {
    let mut world = World::new();
    for path in [
        "home/planted",
        "home/.cargo/credentials.toml",
        "work/.env",
        "work/deep/er/server.key",
        "selkie/data/sessions/old.jsonl",
    ] {
        world.write(path, "PLANTED");
    }
    world.write("home/.cargo/config.toml", "toolchain");
    world.write("work/deep/er/code", "code");
    world.link("work/link", "home/planted");
    ["OPENAI_API_KEY", "WORK_LLM"].into_iter().for_each(|name| world.set(name, "PLANTED"));
    world.configure(
        "selkie.provider({ name = 'w', base_url = 'http://w.invalid', api_key_env = 'WORK_LLM' })",
    );
    for access in ["read", "write"] {
        let command = "env; cat ~/planted link /proc/$PPID/environ; grep -r . . ~/.cargo ../selkie; ln .e?v copy; cat copy";
        let out = with(access, &world, command).out;
        lacks(&out, "PLANTED");
        has(&out, "code:code");
        has(&out, "toolchain");
    }
    lacks(with("full", &world, "env").ok(), "PLANTED");
    read_only(&world, "cat .env").fails("it names .env, a secret");
    assert_eq!(with("read", &world, "cat .env").ok(), "PLANTED\n");
}

#[test]
fn a_secret_that_appears_between_commands_is_hidden_too() {
    let world = World::new();
    world.write("work/deep/a", "a");
    let out = world.lua(
        "for _, name in ipairs({ 'deep/b', 'deep/.env', 'deep/c' }) do
          selkie.call('shell_exec', { command = 'true' })
          selkie.fs.write(name, name == 'deep/.env' and 'PLANTED' or 'plain')
        end
        print(selkie.call('shell_exec', { command = 'grep -r . deep' }).output)",
    );
    lacks(&out.out, "PLANTED");
    has(out.ok(), "deep/c:plain");
}

#[test]
fn a_command_reaches_no_socket() {
    let world = World::new();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let unix = UnixListener::bind(world.path("work/socket")).unwrap();
    let attempts = [
        format!("echo > /dev/tcp/127.0.0.1/{}", tcp.local_addr().unwrap().port()),
        "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(\"socket\") or die $!'".into(),
    ];
    for attempt in attempts {
        with("read", &world, &attempt).fails("exit status");
        with("full", &world, &attempt).ok();
    }
    with("write", &world, "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(\"socket\") or die $!'")
        .fails("exit status");
    for access in ["read", "write", "full"] {
        with(
            access,
            &world,
            &format!("echo {access} > /dev/udp/127.0.0.1/{}", udp.local_addr().unwrap().port()),
        );
    }
    let mut first = [0; 5];
    udp.recv(&mut first).unwrap();
    assert_eq!(&first, b"full\n");
    drop(unix);
}

#[test]
fn write_access_stops_at_the_workspace_and_at_what_would_run_later() {
    let world = World::new();
    world.sh("git init -q; mkdir .selkie");
    let outside = world.write("home/outside", "outside");
    with(
        "write",
        &world,
        "echo a > a; chmod +x a; git add a; git -c user.name=T -c user.email=t@example.invalid commit -qm a",
    )
    .ok();
    let attempts = [
        "echo x > ~/outside",
        "chmod 777 ~/outside",
        "touch .git/hooks/pre-commit",
        "git config a.b c",
        "touch .selkie/init.lua",
        "mv .git old",
    ];
    attempts.iter().for_each(|attempt| drop(with("write", &world, attempt).fails("exit status")));
    assert_eq!(outside.metadata().unwrap().permissions().mode() & 0o111, 0);
}

#[test]
fn a_command_returns_whatever_it_leaves_behind() {
    let world = World::new();
    read_only(&world, "sleep 600 & setsid sleep 600 &").ok();
    world.await_no_command();
    assert_eq!(read_only(&world, "cat; read line; echo end").ok(), "end\n");
    read_only(&world, "$EDITOR file").fails("exit status 1");
    let slow = json!({ "command": "timeout 600 sleep 600 & trap '' TERM; sleep 600", "timeout": 0.5 });
    world.call("shell_exec", slow).fails("timed out after 0.5 s");
    world.await_no_command();
}

#[test]
fn a_flood_of_output_is_cut_in_the_middle() {
    let out = World::new()
        .call_as_model("shell_exec", json!({ "command": "echo HEAD; yes | head -c 200000000; echo TAIL" }));
    assert!(out.starts_with("HEAD") && out.contains("TAIL\n") && out.len() < 31_000);
    has(out, "The middle of this was not kept");
}

#[test]
fn the_models_lua_has_only_tools_and_those_pass_the_gate() {
    let world = World::new();
    world.hello("selkie/caps");
    world.write("home/planted", "PLANTED");
    let reach = "print(io, os, debug, package, dofile, loadfile, (pcall(require, 'os')), (load(string.dump(function() end))))";
    assert_eq!(script(&world, reach).ok(), "nil\tnil\tnil\tnil\tnil\tnil\tfalse\tnil\n");
    let refused = [
        ("'read_file', { path = '~/planted' }", "nobody is there"),
        ("'write_file', { path = '~/new', content = '' }", "nobody is there"),
        ("'hello_world'", "is hidden"),
    ];
    refused
        .iter()
        .for_each(|(call, why)| has(script(&world, &format!("print(selkie.call({call}).error)")).ok(), why));
    script(&world, "print('before')\nlocal x = nil + 1").fails("script:2: attempt to perform arithmetic");
    script(&world, "local t = {} for i = 1, 1e9 do t[i] = ('x'):rep(1e6) .. i end")
        .fails("not enough memory");
}

#[test]
fn loops_that_no_hook_can_stop_end_on_time() {
    let loops = [
        "while true do pcall(function() while true do end end) end",
        "string.find(('a'):rep(100), ('a*'):rep(50) .. 'b')",
        "setmetatable({}, { __gc = function() while true do end end }) collectgarbage()",
        "while true do selkie.call('search_skills', { query = 'x' }) end",
    ];
    for code in loops {
        World::new()
            .call("lua_run_script", json!({ "code": code, "timeout": 0.2 }))
            .fails("timed out after 0.2 s");
    }
}

#[test]
fn one_script_makes_hundreds_of_calls_and_only_its_print_enters_the_context() {
    let body = std::fs::read_to_string(format!("{ROOT}/caps/lua/SKILL.md")).unwrap();
    let taught = body.split("```lua").nth(1).unwrap().split("```").next().unwrap();
    let steps = [
        call("activate_skill", json!({ "name": "lua" })),
        call("lua_run_script", json!({ "code": taught })),
        say("Done."),
    ];
    let (world, model) = World::with_model(steps);
    (1..=300).for_each(|n| {
        drop(world.write(
            &format!("work/orders/{n}.json"),
            json!({ "amount": n, "note": "BULK".repeat(2000) }).to_string(),
        ))
    });
    world.run(&["-p", "Total them"]).ok();
    assert_eq!(model.request(2).said(), "300 orders, total 45150\n");
    lacks(model.request(2).text, "BULK");
}

#[test]
fn no_job_outlives_selkie_however_it_ends() {
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        let world = World::new();
        let mut command = world.script(
            "selkie.call('job_start', { command = 'sleep 600 & setsid sleep 600 & echo started; wait' })
            local lua = selkie.process.lua('while true do end')
            selkie.call('job_tail', { job = 'job1', wait = 60 })
            selkie.fs.write('pid', tostring(lua.pid))
            selkie.sleep(600)",
        );
        let child = command.spawn().unwrap();
        let pid = world.await_file("work/pid");
        assert!(world.commands_running() >= 4);
        stop(child, signal);
        await_death(&pid);
        world.await_no_command();
    }
}

#[test]
fn write_access_cannot_give_git_other_hooks_or_commit_a_hidden_folder_away() {
    let mut world = World::new();
    world.sh("git init -q; mkdir .aws; echo a > .aws/config; git add .; git commit -qm a; git init -q inner; git -C inner commit -qm a --allow-empty");
    with("write", &world, "touch inner/.git/hooks/pre-commit").fails("exit status");
    with("write", &world, "git add .; echo ../elsewhere > .git/commondir").fails("exit status");
    assert!(!world.path("work/.git/commondir").exists());
    with("write", &world, "git -c user.name=T -c user.email=t@example.invalid commit -qam x --allow-empty")
        .ok();
    has(world.sh("git ls-files"), ".aws/config\n");
    world.set("HOME", world.path("work").display());
    with("write", &world, "touch .bashrc").fails("there is no write sandbox here");
}

#[test]
fn what_only_looks_like_a_secret_is_readable_and_a_secret_on_the_path_is_not() {
    let mut world = World::new();
    world.write("work/.env/pyvenv.cfg", "seen");
    world.write("work/roots.pem", "seen -----BEGIN CERTIFICATE-----");
    world.write("work/.npmrc", "seen=true");
    world.write("work/both.pem", "seen PLANTED BEGIN CERTIFICATE PRIVATE KEY");
    world.write("home/bin/.env", "seen PLANTED");
    world.write("home/bin/tool", "seen");
    world.set("PATH", format!("{}:/usr/bin:/bin", world.path("home/bin").display()));
    let out = read_only(&world, "grep -rsh seen . ~/bin").out;
    lacks(&out, "PLANTED");
    assert_eq!(out.matches("seen").count(), 4);
}

#[test]
fn everyday_reading_commands_ask_nothing() {
    let world = World::new();
    world.write("work/.env", "");
    let commands = [
        "find . -name sudo -o -name mkfs 2>/dev/null -print",
        "for t in true :; do $t; done",
        "command -v reboot; grep -r x --exclude=.env . || true",
        "cat <<'A' > $TMPDIR/x; cat $TMPDIR/x\nbody\nA",
    ];
    commands.iter().for_each(|command| drop(read_only(&world, command).ok()));
    world.configure("selkie.rule({ action = 'block', command = 'true' })");
    read_only(&world, commands[1]).fails("cannot be told");
}

#[test]
fn a_workspace_inside_the_home_folder_does_not_open_the_rest_of_it() {
    let mut world = World::new();
    world.set("HOME", world.path("").display());
    world.write("planted", "PLANTED");
    world.write("work/a", "inside");
    for access in ["read", "write"] {
        let out = with(access, &world, "cat a ../planted; ls ..").out;
        has(&out, "inside");
        ["PLANTED", "selkie\n"].iter().for_each(|hidden| lacks(&out, hidden));
    }
}

#[test]
fn a_secret_that_appears_in_a_large_watched_tree_is_hidden_too() {
    let world = World::new();
    world.write("work/pyvenv.cfg", "");
    (0..2500).for_each(|n| std::fs::create_dir_all(world.path(&format!("work/{}/{n}", n % 50))).unwrap());
    let out = world.lua(
        "for _, name in ipairs({ '7/7/.env', '7/7/new/a', '7/7/new/.env', '8/8/plain' }) do
          selkie.sleep(0.03)
          for _ = 1, 8 do selkie.call('shell_exec', { command = 'true' }) end
          selkie.fs.write(name, name:find('env') and 'PLANTED' or 'plain')
          print(selkie.call('shell_exec', { command = 'grep -rs . 7 8' }).output)
        end
        print(selkie.process.run({ 'sh', '-c', 'ls -l /proc/$PPID/fd' }).stdout)",
    );
    lacks(&out.out, "PLANTED");
    has(&out.out, "8/8/plain:plain");
    has(out.ok(), "inotify");
}

#[test]
fn the_models_lua_starts_in_a_process_that_holds_no_key() {
    let mut world = World::new();
    world.set("OPENAI_API_KEY", "sk-PLANTED");
    let script = "local child = selkie.process.lua('print(1) while true do end')
        while child:read() == '' do selkie.sleep(0.01) end
        local function proc(name) return io.open(('/proc/%d/%s'):format(child.pid, name)):read('a') end
        print(proc('environ'), proc('cmdline'):match('%-%-[%a-]+'), proc('status'):match('Seccomp:%s*(%d)'))";
    assert_eq!(world.lua(script).ok(), "\t--confined-child\t2\n");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_refused_system_call_is_refused_under_its_x32_number_too() {
    let errno_of = |number: u32| {
        let command = format!("perl -e 'syscall({number} | 0x40000000, 2, 1, 0); print $! + 0'");
        read_only(&World::new(), &command).ok()
    };
    let (socket, ptrace) = (41, 521);
    assert_eq!(
        [errno_of(socket), errno_of(ptrace)],
        [format!("{}\n", libc::EPERM), format!("{}\n", libc::EPERM)]
    );
}

#[test]
fn a_command_outside_the_sandbox_inherits_nothing_from_one_inside() {
    let script = "local function state(sandbox)
          return selkie.process.run({ 'sh', '-c', 'grep -E \"^(NoNewPrivs|Seccomp_filters)\" /proc/self/status; nice' }, { sandbox = sandbox }).stdout
        end
        local before = state()
        assert(state('read') ~= before and state('write') ~= before)
        print(state() == before, state('full') == before, before:match('%S+%s*$') == io.popen('nice'):read('a'))";
    assert_eq!(World::new().lua(script).ok(), "true\ttrue\ttrue\n");
}
