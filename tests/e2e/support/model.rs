//! A loopback server that speaks the three model APIs, or any HTTP, from a script.
//!
//! It refuses what a provider would refuse. That fails the test, even if Selkie recovers from it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{provider, refusals};

#[derive(Clone)]
pub enum Step {
    Reply {
        text: String,
        calls: Vec<(String, Value)>,
        input_tokens: u64,
    },
    /// Bytes as they are. The connection is closed afterwards.
    Raw(String),
    /// These bytes, and then silence.
    Stall(String),
    /// A reply with a pause after each event.
    Slow(Box<Step>),
}

#[derive(Clone)]
pub struct Request {
    pub target: String,
    pub head: String,
    pub text: String,
    pub body: Value,
    pub connection: usize,
}

pub struct Model {
    /// Once these are set, a listing of models gets them, and does not count as a request.
    pub listed: Arc<std::sync::OnceLock<Value>>,
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    refused: Arc<Mutex<Vec<String>>>,
}

pub fn say(text: &str) -> Step {
    Step::Reply { text: text.into(), calls: Vec::new(), input_tokens: 100 }
}

pub fn call(name: &str, args: Value) -> Step {
    calls([(name, args)])
}

pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Step {
    let calls = calls.into_iter().map(|(name, args)| (name.into(), args)).collect();
    Step::Reply { text: String::new(), calls, input_tokens: 100 }
}

pub fn raw(code: u16, headers: &str, body: &str) -> Step {
    Step::Raw(format!(
        "HTTP/1.1 {code} X\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    ))
}

pub fn status(code: u16, error: Value) -> Step {
    raw(code, "retry-after: 0\r\ncontent-type: application/json\r\n", &json!({ "error": error }).to_string())
}

pub fn sse(events: &[Value]) -> Step {
    raw(200, "content-type: text/event-stream\r\n", &frames(events))
}

impl Step {
    pub fn counted(mut self, tokens: u64) -> Self {
        if let Self::Reply { input_tokens, .. } = &mut self {
            *input_tokens = tokens;
        }
        self
    }

    /// The event stream of a reply, for the API whose path ends like `target`.
    pub fn stream(&self, target: &str, serial: usize) -> String {
        frames(&self.events(target, serial))
    }

    fn events(&self, target: &str, serial: usize) -> Vec<Value> {
        let Self::Reply { text, calls, input_tokens } = self else {
            unreachable!("only a reply is rendered")
        };
        let calls: Vec<_> = (0..)
            .zip(calls)
            .map(|(n, (name, args))| (format!("call_{serial}_{n}"), name, args.to_string()))
            .collect();
        let words = text.split_inclusive(' ');
        let mut events = Vec::new();
        if target.ends_with("responses") {
            events.extend(words.map(|word| json!({ "type": "response.output_text.delta", "delta": word })));
            let message = json!({ "type": "message", "content": [{ "type": "output_text", "text": text }] });
            let calls = calls.iter().map(|(id, name, args)| json!({ "type": "function_call", "call_id": id, "name": name, "arguments": args }));
            events.extend(
                [message]
                    .into_iter()
                    .chain(calls)
                    .map(|item| json!({ "type": "response.output_item.done", "item": item })),
            );
            let usage = json!({ "input_tokens": input_tokens, "input_tokens_details": { "cached_tokens": 40 }, "output_tokens": 7 });
            events.push(json!({ "type": "response.completed", "response": { "status": "completed", "usage": usage } }));
        } else if is_messages(target) {
            let usage = json!({ "input_tokens": input_tokens - 40, "cache_read_input_tokens": 40 });
            events.push(json!({ "type": "message_start", "message": { "usage": usage } }));
            let start = |index: usize, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
            let delta = |index: usize, delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
            events.push(start(1, json!({ "type": "text", "text": "" })));
            events.extend(words.map(|word| delta(1, json!({ "type": "text_delta", "text": word }))));
            for (index, (id, name, args)) in (2..).zip(&calls) {
                events.push(start(index, json!({ "type": "tool_use", "id": id, "name": name })));
                events.push(delta(index, json!({ "type": "input_json_delta", "partial_json": args })));
            }
            events.push(json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": { "output_tokens": 7 } }));
            events.push(json!({ "type": "message_stop" }));
        } else {
            let chunk = |delta| json!({ "choices": [{ "delta": delta }] });
            events.extend(words.map(|word| chunk(json!({ "content": word }))));
            for (index, (id, name, args)) in calls.iter().enumerate() {
                events.push(chunk(
                    json!({ "tool_calls": [{ "index": index, "id": id, "function": { "name": name } }] }),
                ));
                events.push(chunk(
                    json!({ "tool_calls": [{ "index": index, "function": { "arguments": args } }] }),
                ));
            }
            let usage = json!({ "prompt_tokens": input_tokens, "prompt_tokens_details": { "cached_tokens": 40 }, "completion_tokens": 7 });
            events.extend([
                json!({ "choices": [{ "finish_reason": "stop" }], "usage": usage }),
                json!("[DONE]"),
            ]);
        }
        events
    }
}

pub fn is_messages(target: &str) -> bool {
    target.ends_with("messages") || target.ends_with(":streamRawPredict")
}

fn frames(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("data: {}\n\n", event.as_str().map_or_else(|| event.to_string(), String::from)))
        .collect()
}

impl Model {
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        let mut steps = Vec::from_iter(steps).into_iter();
        Self::answering(move |_| steps.next().unwrap_or_else(|| status(400, json!("the script has ended"))))
    }

    pub fn answering(answer: impl FnMut(&Request) -> Step + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self {
            url: format!("http://{}/v1", listener.local_addr().unwrap()),
            requests: Arc::default(),
            refused: Arc::default(),
            listed: Arc::default(),
        };
        let (requests, refused) = (model.requests.clone(), model.refused.clone());
        let (answer, listed) = (Arc::new(Mutex::new(answer)), model.listed.clone());
        std::thread::spawn(move || {
            for (connection, stream) in listener.incoming().flatten().enumerate() {
                let (requests, refused, answer) = (requests.clone(), refused.clone(), answer.clone());
                let listed = listed.clone();
                std::thread::spawn(move || {
                    serve(stream, connection, |request| {
                        if let Some(models) = listed.get().filter(|_| request.head.starts_with("GET")) {
                            return (raw(200, "", &json!({ "data": models }).to_string()), 0);
                        }
                        let step = match refusals::check(request) {
                            Ok(()) => answer.lock().unwrap()(request),
                            Err(reason) => {
                                refused.lock().unwrap().push(format!("{}: {reason}", request.target));
                                status(400, json!({ "message": reason }))
                            }
                        };
                        let mut requests = requests.lock().unwrap();
                        requests.push(request.clone());
                        (step, requests.len())
                    })
                });
            }
        });
        model
    }

    pub fn origin(&self) -> &str {
        self.url.trim_end_matches("/v1")
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The reasons of its refusals so far, which then no longer fail the test.
    pub fn take_refusals(&self) -> Vec<String> {
        std::mem::take(&mut self.refused.lock().unwrap())
    }

    #[track_caller]
    pub fn request(&self, index: usize) -> Request {
        self.requests()[index].clone()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        let refusals = self.take_refusals();
        assert!(refusals.is_empty() || std::thread::panicking(), "a provider would refuse: {refusals:#?}");
    }
}

fn serve(stream: TcpStream, connection: usize, answer: impl Fn(&Request) -> (Step, usize)) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            reader.read_line(&mut head).ok().filter(|count| *count > 0)?;
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut text = String::new();
        (&mut reader)
            .take(length.unwrap_or(0))
            .read_to_string(&mut text)
            .ok()
            .filter(|read| *read as u64 == length.unwrap_or(0))?;
        let (target, body) =
            (head.split(' ').nth(1)?.into(), serde_json::from_str(&text).unwrap_or_default());
        let request = Request { target, head, text, body, connection };
        let write = |bytes: &str| (&stream).write_all(bytes.as_bytes()).ok();
        match answer(&request) {
            (Step::Raw(bytes), _) => return write(&bytes),
            (Step::Stall(bytes), _) => {
                return write(&bytes).and_then(|()| reader.read(&mut [0]).ok().map(drop));
            }
            (Step::Slow(reply), serial) => {
                write("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")?;
                for event in reply.events(&request.target, serial) {
                    write(&frames(&[event]))?;
                    std::thread::sleep(std::time::Duration::from_millis(20));
                }
                return None;
            }
            (reply, serial) => {
                let body = frames(&provider::with_reasoning(&request, reply.events(&request.target, serial)));
                write(&format!(
                    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                ))?;
            }
        }
    }
}

impl Request {
    pub fn items(&self) -> &[Value] {
        self.body.get("messages").or(self.body.get("input")).unwrap().as_array().unwrap()
    }

    pub fn last(&self) -> &Value {
        self.items().last().unwrap()
    }

    /// The last message's text, in Chat Completions.
    pub fn said(&self) -> &str {
        self.last()["content"].as_str().unwrap()
    }

    pub fn tool_names(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.map(|tool| tool.get("function").unwrap_or(tool)["name"].as_str().unwrap()).collect()
    }

    /// Checks, among the rest, that each call is followed by its one result and that no id is used twice.
    #[track_caller]
    pub fn assert_acceptable(&self) {
        refusals::check(self).unwrap();
    }

    /// Byte for byte: all of `earlier` but its closing brackets begins this one.
    #[track_caller]
    pub fn assert_extends(&self, earlier: &Self) {
        let start = earlier.text.strip_suffix("]}").unwrap();
        assert!(self.text.starts_with(start), "\n{}\ndoes not extend\n{}", self.text, earlier.text);
    }
}

#[track_caller]
pub fn assert_each_extends_the_last(model: &Model) {
    let requests = model.requests();
    assert!(requests.len() > 1);
    requests.windows(2).for_each(|pair| pair[1].assert_extends(&pair[0]));
}
