//! Keys, endpoints, and networks that fail.

use crate::support::*;

const STREAM: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n";

#[test]
fn faults_are_retried_visibly_and_never_run_a_tool_twice() {
    for (api, target) in [("chat", ""), ("responses", "responses"), ("anthropic", "messages")] {
        let counted = Step::Reply {
            text: "Lost words ".into(),
            calls: vec![("count".into(), json!({}))],
            input_tokens: 100,
        };
        let stream = counted.stream(target, 0);
        let last_call = stream.rfind("{}").unwrap();
        let cut = format!("{STREAM}{}", &stream[..last_call + stream[last_call..].find("\n\n").unwrap() + 2]);
        let faults = [
            status(429, json!("slow down")),
            Step::Raw(cut.clone()),
            counted,
            Step::Raw(String::new()),
            Step::Stall(cut),
        ];
        let (world, model) = (
            World::new(),
            Model::new(faults.into_iter().chain([status(529, json!("overloaded")), say("Done.")])),
        );
        world.use_model(&model, &format!("api = '{api}', idle_timeout = 1"));
        world.configure("selkie.tool({ name = 'count', description = 'Count.', run = function() io.open('n', 'a'):write('x'):close() return 'ok' end })");
        let ran = world.run(&["-p", "Go"]);
        [
            "HTTP 429: slow down; retry 1 in 0.0 s",
            "cut off; retry 2",
            "connection broke",
            "sent nothing for 1 s",
        ]
        .iter()
        .for_each(|part| has(&ran.err, part));
        assert_eq!(ran.ok(), "Done.\n");
        assert_eq!(world.read("work/n"), "x");
    }
}

#[test]
fn retries_are_bounded_and_a_long_wait_is_not_sat_out() {
    let (world, model) = World::with_model(vec![status(503, json!("down")); 9]);
    world.run(&["-p", "Go"]).fails("error: mock/m: HTTP 503: down");
    assert_eq!(model.requests().len(), 5);
    let (world, _model) = World::with_model([
        raw(400, "x-should-retry: true\r\n", "again"),
        raw(500, "x-should-retry: false\r\n", "final"),
    ]);
    world.run(&["-p", "Go"]).fails("error: mock/m: HTTP 500: final");
    let (world, _model) = World::with_model([raw(429, "retry-after: 3600\r\n", "later")]);
    world.run(&["-p", "Go"]).fails("it asks to wait 3600 s");
}

#[test]
fn a_refusal_is_not_retried_and_the_session_stays_usable() {
    let (world, model) = World::with_model([
        status(401, json!({ "message": "bad key" })),
        status(404, json!("no such model")),
        say("Back."),
    ]);
    world.run(&["-s", "s", "-p", "One"]).fails("HTTP 401: bad key (check the API key)");
    world.run(&["-s", "s", "-p", "Two"]).fails("HTTP 404: no such model");
    assert_eq!(world.run(&["-s", "s", "-p", "Three"]).ok(), "Back.\n");
    assert_each_extends_the_last(&model);
}

#[test]
fn a_missing_key_a_dead_endpoint_and_an_unknown_model_are_each_named() {
    let (mut world, dead) = (World::new(), dead_url());
    for variable in ["OLLAMA_HOST", "LLAMACPP_HOST", "LMSTUDIO_HOST", "ANTHROPIC_BASE_URL"] {
        world.set(variable, &dead);
    }
    world.run(&["-m", "anthropic/x", "-p", "Go"]).fails("needs a key: set ANTHROPIC_API_KEY");
    world.run(&["-m", "nope/x", "-p", "Go"]).fails("unknown model \"nope/x\"");
    world.run(&["-m", "lmstudio/x", "-p", "Go"]).fails(&format!("cannot connect to {dead}"));
    world.run(&["-p", "Go"]).fails("no model: set a key");
}

#[test]
fn presets_read_the_usual_variables_and_the_first_key_serves() {
    let (mut world, model) = (World::new(), Model::new([say("1"), say("2")]));
    world.set("OPENAI_BASE_URL", &model.url);
    world.set("OPENAI_API_KEY", "sk-open\n");
    has(world.run(&["-p", "Go"]).err, "using openai/");
    assert_eq!(model.request(0).target, "/v1/chat/completions");
    has(model.request(0).head, "authorization: Bearer sk-open\r\n");
    world.set("ANTHROPIC_BASE_URL", model.origin());
    world.set("ANTHROPIC_API_KEY", "sk-ant");
    world.run(&["-p", "Go"]).ok();
    assert_eq!(model.request(1).target, "/v1/messages");
    has(model.request(1).head, "x-api-key: sk-ant\r\n");
    has(model.request(1).text, "defer_loading");
}

#[test]
fn a_proxy_from_the_environment_is_used() {
    let (mut world, proxy) = (World::new(), Model::new([say("Through.")]));
    let behind = dead_url();
    world.set("HTTP_PROXY", proxy.origin());
    world.set("OPENAI_BASE_URL", &behind);
    assert_eq!(world.run(&["-m", "openai/m", "-p", "Go"]).ok(), "Through.\n");
    assert_eq!(proxy.request(0).target, format!("{behind}/chat/completions"));
}

#[test]
#[cfg(target_os = "linux")]
#[allow(deprecated, reason = "the provider that Selkie is built with")]
fn https_needs_a_trusted_certificate_for_the_right_name() {
    use std::io::{Read, Write};

    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};

    let pem = format!("{ROOT}/tests/fixtures/loopback.pem");
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let (certificate, key) =
        (CertificateDer::from_pem_file(&pem).unwrap(), PrivateKeyDer::from_pem_file(&pem).unwrap());
    let config = std::sync::Arc::new(config.with_single_cert(vec![certificate], key).unwrap());
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let mut stream =
                rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), socket);
            if stream.read(&mut [0; 16]).is_ok() {
                let _ = write!(stream, "{STREAM}{}", say("Secure.").stream("", 0));
                let _ = stream.read_to_end(&mut Vec::new());
            }
        }
    });
    let mut world = World::new();
    let ask = |world: &World, host: &str| {
        let mut command = world.command(&["-m", "openai/m", "-p", "Go"]);
        Ran::from(command.env("OPENAI_BASE_URL", format!("https://{host}:{port}")).output().unwrap())
    };
    ask(&world, "127.0.0.1").fails("certificate");
    world.set("SSL_CERT_FILE", pem);
    assert_eq!(ask(&world, "127.0.0.1").ok(), "Secure.\n");
    ask(&world, "localhost").fails("certificate");
}

#[test]
fn an_endless_event_is_refused() {
    let (world, _model) = World::with_model([Step::Stall(format!("{STREAM}data: {}", "x".repeat(17 << 20)))]);
    world.run(&["-p", "Go"]).fails("larger than the limit of 16 MiB");
}
