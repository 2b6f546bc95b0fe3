//! The library in someone else's program. Each test reruns itself in a child, for a clean environment.

use std::rc::Rc;

use selkie::{Answer, Approval, EventKind, Provider, Selkie, ToolResult, mlua};

use crate::support::*;

/// Whether this is the child. If not, the child has run and passed.
fn isolated(test: &str) -> bool {
    if std::env::var_os("SELKIE_TEST_CHILD").is_some() {
        return true;
    }
    let world = World::new();
    let mut child = world.program(std::env::current_exe().unwrap());
    child.args(["--exact", &format!("embedding::{test}")]).env("SELKIE_TEST_CHILD", "1");
    has(Ran::from(child.output().unwrap()).ok(), "1 passed");
    false
}

fn builder(world: &World) -> selkie::Builder {
    Selkie::builder().home(world.path("selkie")).workspace(world.path("work"))
}

#[tokio::test]
async fn a_rust_program_adds_a_tool_answers_the_gate_and_reads_events() {
    if !isolated("a_rust_program_adds_a_tool_answers_the_gate_and_reads_events") {
        return;
    }
    let (world, model) = (World::new(), Model::new([call("double", json!({ "n": 21 })), say("It is 42.")]));
    let approval = Approval::Ask(Rc::new(|question| {
        Box::pin(async move { if question.tool == "double" { Answer::Once } else { Answer::No(None) } })
    }));
    let selkie = builder(&world).model("mock/m").approval(approval).build().unwrap();
    selkie
        .add_provider(Provider { name: "mock".into(), base_url: model.url.clone(), ..Default::default() })
        .unwrap();
    let declaration = json!({ "name": "double", "description": "Double.", "parameters": { "n": "integer" }, "effects": { "asks": "it is new" } });
    selkie
        .add_tool(declaration, async |args| ToolResult::ok((args["n"].as_i64().unwrap() * 2).to_string()))
        .unwrap();
    let mut events = selkie.events();
    let session = selkie.session(Default::default()).await.unwrap();
    assert_eq!(session.ask("Double 21").await.unwrap().text, "It is 42.");
    let mut events = std::iter::from_fn(|| events.try_recv().ok());
    assert!(events.any(|event| matches!(event.kind, EventKind::ToolEnd { output, .. } if output == "42")));
    assert_eq!(session.fork().unwrap().history(), session.history());
}

#[tokio::test]
async fn the_module_works_in_a_hosts_state_and_two_runtimes_share_nothing() {
    if !isolated("the_module_works_in_a_hosts_state_and_two_runtimes_share_nothing") {
        return;
    }
    let ((one, _model), two) = (World::with_model([say("Hello, host.")]), World::new());
    one.plugin("life", "", "return { execute = function() return 'alive' end, destroy = function() selkie.fs.write('gone', 'yes') end }");
    // SAFETY: it only sets the default disposition, and gives the old one.
    let reset = |number| unsafe { libc::signal(number, libc::SIG_DFL) };
    let reset_signals = || [libc::SIGINT, libc::SIGTERM, libc::SIGCHLD].map(reset);
    reset_signals();
    let lua = mlua::Lua::new();
    let (first, second) = (builder(&one).install(&lua).unwrap(), builder(&two).build().unwrap());
    let code = "local selkie = require('selkie')
        selkie.tool({ name = 'mine', description = 'Mine.', run = function() return 'mine' end })
        return selkie.session():ask('Hi').text .. selkie.call('life').output .. selkie.call('shell_exec', { command = 'echo' }).output";
    assert_eq!(lua.load(code).eval::<String>().unwrap(), "Hello, host.alive\n");
    assert_eq!(first.call("lua_run_script", json!({ "code": "return 6 * 7" })).await.output, "42\n");
    assert_eq!(first.call("nothing", json!({})).await.refusal, Some(selkie::Refusal::UnknownTool));
    assert!(first.call("mine", json!({})).await.success && !second.call("mine", json!({})).await.success);
    drop(first);
    assert_eq!(one.read("work/gone"), "yes");
    assert_eq!(reset_signals(), [libc::SIG_DFL; 3]);
}

#[test]
#[cfg(target_os = "linux")]
fn without_pidfds_the_library_still_installs_no_signal_handler() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    if !isolated("without_pidfds_the_library_still_installs_no_signal_handler") {
        return;
    }
    let (rules, missing) =
        ([(libc::SYS_pidfd_open, Vec::new())].into(), SeccompAction::Errno(libc::ENOSYS as u32));
    let filter =
        SeccompFilter::new(rules, SeccompAction::Allow, missing, std::env::consts::ARCH.try_into().unwrap());
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
    let catches_sigchld = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(caught.trim(), 16).unwrap() & (1 << (libc::SIGCHLD - 1)) != 0
    };
    let world = World::new();
    let selkie = builder(&world).build().unwrap();
    let code = "return selkie.process.run({ 'sh', '-c', 'sleep 0.05; exit 3' }).status";
    assert_eq!(selkie.lua().load(code).eval::<i32>().unwrap(), 3);
    assert!(!catches_sigchld());
}

#[test]
#[cfg(target_os = "linux")]
fn a_dropped_runtime_leaves_no_thread_behind() {
    if !isolated("a_dropped_runtime_leaves_no_thread_behind") {
        return;
    }
    let world = World::new();
    let selkie = builder(&world).build().unwrap();
    let busy = "selkie.on('event', function() selkie.sleep(0) end)
        selkie.spawn(selkie.call, 'shell_exec', { command = 'sleep 600' })
        selkie.spawn(selkie.map, { 1, 2 }, function() selkie.sleep(600) end)
        selkie.fs.write('a', 'a') selkie.call('shell_exec', { command = 'true' })";
    selkie.lua().load(busy).exec().unwrap();
    let is_ours = |task: std::fs::DirEntry| {
        std::fs::read_to_string(task.path().join("comm")).is_ok_and(|name| name.starts_with("selkie-"))
    };
    let has_threads = || std::fs::read_dir("/proc/self/task").unwrap().flatten().any(is_ours);
    assert!(has_threads());
    drop(selkie);
    eventually("its threads to end", || !has_threads());
}
