//! A command's network: the session's own loopback, the user's ports, and other hosts through the proxy.
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::*;

/// Serves one line to each connection, on a port that it prints.
const SERVER: &str = r#"use IO::Socket::INET; $| = 1;
    my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1", LocalPort => $ARGV[0] // 0, Listen => 5, ReuseAddr => 1) or die $!;
    print $server->sockport, "\n";
    while (my $client = $server->accept) { while (<$client>) { last if /^\r?$/ } print $client "HTTP/1.0 200 OK\r\n\r\nfrom inside\n" }"#;

/// The user's own proxy. It answers every request itself, and keeps their heads.
fn users_proxy(world: &mut World) -> Arc<Mutex<String>> {
    let (listener, heard) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<String>>::default());
    for name in ["HTTP_PROXY", "HTTPS_PROXY"] {
        world.set(name, format!("http://me:PLANTED@{}", listener.local_addr().unwrap()));
    }
    world.set("NO_PROXY", "127.0.0.1");
    let kept = heard.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok);
            let mut head =
                || lines.by_ref().take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n") + "\n";
            let first = head();
            kept.lock().unwrap().push_str(&first);
            if first.starts_with("CONNECT") {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
                head();
            }
            let _ = stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 7\r\nconnection: close\r\n\r\nserved\n");
        }
    });
    heard
}

#[test]
fn a_jobs_port_is_open_to_its_session_and_the_user_but_not_to_another_session() {
    for machine in [Machine::Same, Machine::Ordinary, Machine::Restricted] {
        let (world, _model) = World::for_play();
        world.write("work/server.pl", SERVER);
        // A port that the job picked in its own network might belong to another test's server out here.
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        world.write("work/port", free.to_string());
        world.play_on(machine,
            "session:activate('jobs')
            local port = turn({ 'job_start', { command = 'perl server.pl ' .. selkie.fs.read('port') } }, { 'job_tail', { job = 'job1', wait = 60 } }):match('(%d+)\\n\\n%[cursor')
            local url = 'http://127.0.0.1:' .. port
            local function from_host() return pcall(selkie.http.request, url) end
            asked()
            eventually(from_host)
            same({ turn('curl -sS localhost:' .. port), select(2, from_host()).body, asked() }, { 'from inside\\n', 'from inside\\n', {} })
            play.answer = 'no'
            has(selkie.session():call('shell_exec', { command = 'curl -sS ' .. url }).error, 'the user refused')
            turn({ 'job_stop', { job = 'job1' } })
            eventually(function() return not from_host() end)",
        );
    }
}

#[test]
fn a_port_of_the_users_machine_asks_once_while_the_command_waits() {
    for machine in [Machine::Ordinary, Machine::Restricted] {
        let (world, _model) = World::for_play();
        world.play_on(machine,
            "local hits = 0
            local server = selkie.http.serve(0, function() hits = hits + 1 return { body = 'from outside' } end)
            local raw = ('exec 3<>/dev/tcp/127.0.0.1/%d && printf \"GET / HTTP/1.0\\\\r\\\\n\\\\r\\\\n\" >&3 && cat <&3'):format(server.port)
            turn('true') asked()
            play.answer = 'no'
            has(turn(raw .. ' | tail -1'), 'refused')
            has(turn({ command = raw, access = 'read' }), 'Error')
            has(turn('curl -sS --noproxy \"\" ' .. server.url), 'the user refused')
            same({ hits, #asked() }, { 0, 2 })

            selkie.setup({ approve = function(question)
              has(question.reasons[1], 'localhost:' .. server.port)
              hits = hits + 100
              selkie.sleep(1.5)
              return 'session'
            end })
            has(turn({ command = raw .. '; curl -sS ' .. server.url, timeout = 1 }), 'from outsidefrom outside')
            has(turn(raw), 'from outside')
            same(hits, 103)",
        );
    }
}

#[test]
fn another_host_asks_once_and_is_reached_through_the_users_proxy() {
    for machine in [Machine::Ordinary, Machine::Restricted] {
        let (mut world, _model) = World::for_play();
        let heard = users_proxy(&mut world);
        world.configure("selkie.rule({ action = 'allow', host = '*.open.test' }) selkie.rule({ action = 'block', host = 'bad.test' })");
        world.play_on(machine,
            "lacks(turn('env'), 'PLANTED') asked()
            same(turn('for n in 1 2 3; do curl -sSp http://a.test/ & done; wait; curl -sS http://a.test/plain'), ('served\\n'):rep(4))
            same(#asked(), 1)
            same({ turn('curl -sS http://x.open.test'), asked() }, { 'served\\n', {} })
            has(turn('curl -sSp http://bad.test | tail -1'), 'bad.test:80: blocked')
            play.answer = 'no'
            has(turn('curl -sSp http://b.test; curl -sSp http://b.test'), 'the user refused')
            same(#asked(), 1)",
        );
        let heard = heard.lock().unwrap();
        ["CONNECT a.test:80", "GET http://a.test/plain", "Basic bWU6UExBTlRFRA=="]
            .iter()
            .for_each(|part| has(&heard, part));
        ["bad.test", "b.test"].iter().for_each(|host| lacks(&heard, host));
    }
}

#[test]
fn a_client_that_ignores_the_proxy_fails_and_the_model_is_told_why() {
    // The session's network has only loopback, so these go nowhere.
    let (world, _model) = World::for_play();
    world.play(
        "has(turn('curl -sS --noproxy \"*\" http://a.test 2>/dev/null | tail -1'), 'without the proxy')
        same(asked(), {})",
    );
}

#[test]
fn a_package_managers_two_hosts_are_one_question_and_a_third_is_another() {
    let (mut world, _model) = World::for_play();
    users_proxy(&mut world);
    world.write("work/pip", "#!/bin/sh\nfor host; do curl -sS http://$host.test; done");
    world.write("work/wget", std::fs::read(world.sh("command -v curl").trim()).unwrap());
    world.write("work/cargo", "#!/bin/sh\ncurl -sS http://list.test; ./wget -sS http://script.test");
    world.sh("chmod +x *");
    world.play(
        "turn('./pip index files')
        same(asked(), { 'it sends a request to index.test, and a yes also covers the one other host that pip downloads from' })
        turn('./cargo')
        same(#asked(), 2)
        play.answer = 'always'
        turn('./pip index', './pip index files')
        same(#asked(), 1)
        turn('./pip third')
        same(#asked(), 1)",
    );
    has(world.run(&["approvals"]).ok(), "2. requests to files.test");
}

#[test]
fn a_server_can_take_a_port_that_the_user_has_too() {
    let (world, _model) = World::for_play();
    world.write("work/server.pl", SERVER);
    world.play(
        "local port = selkie.http.serve(0, function() return { body = 'from outside' } end).port
        local command = 'echo > /dev/udp/127.0.0.1/PORT; perl server.pl PORT > port & until [ -s port ]; do sleep 0.01; done; curl -s localhost:PORT'
        same({ turn((command:gsub('PORT', port))), asked() }, { 'from inside\\n', {} })",
    );
}
