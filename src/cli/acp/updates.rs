//! What the editor is sent: a session's events as updates, and the gate's questions as permission requests.

use std::cell::RefCell;
use std::rc::Rc;

use agent_client_protocol::Client;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{RequestPermissionRequest, SessionNotification};
use serde_json::{Value, json};

use crate::agent::Dispatch;
use crate::capability::Caller;
use crate::event::{Event, EventKind, Level};
use crate::gate::{Answer, Approval, Question};

pub struct Editor {
    connection: ConnectionTo<Client>,
    session: RefCell<String>,
}

impl Editor {
    pub fn new(connection: &ConnectionTo<Client>, session: &str) -> Self {
        Self { connection: connection.clone(), session: RefCell::new(session.into()) }
    }

    pub fn follow(&self, session: &str) {
        self.session.replace(session.into());
    }

    pub fn show(&self, event: &Event) {
        let ours = event.session.as_ref() == Some(&self.session.borrow());
        match &event.kind {
            EventKind::Log { level, message } if *level > Level::Debug => crate::terminal::say(message),
            EventKind::Retry { reason, .. } => {
                self.chunk("agent_thought_chunk", &format!("\n{reason}; trying again\n"))
            }
            EventKind::Text { text } if ours => self.chunk("agent_message_chunk", text),
            EventKind::Reasoning { text } if ours => self.chunk("agent_thought_chunk", text),
            EventKind::ToolStart { id, name, args, .. } => self.start(id, name, args),
            EventKind::ToolEnd { id, success, output, diff, .. } => {
                self.end(
                    id,
                    *success,
                    &diff.as_ref().map_or_else(|| output.clone(), |diff| format!("```diff\n{diff}```")),
                );
            }
            _ => {}
        }
    }

    pub fn replay(&self, history: &[Value]) {
        for message in history {
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            match message["role"].as_str() {
                Some("user") => self.chunk("user_message_chunk", &text(&message["text"])),
                Some("tool") => {
                    self.end(&text(&message["call_id"]), message["success"] == true, &text(&message["text"]))
                }
                _ => self.chunk("agent_message_chunk", &text(&message["text"])),
            }
            for call in message["calls"].as_array().into_iter().flatten() {
                let real = Dispatch::new(text(&call["name"]), call["args"].clone(), None, Caller::Model);
                self.start(&text(&call["id"]), &real.name, &real.args);
            }
        }
    }

    pub fn approval(self: &Rc<Self>) -> Approval {
        let editor = self.clone();
        Approval::Ask(Rc::new(move |question| {
            let editor = editor.clone();
            Box::pin(async move { editor.ask(question).await.unwrap_or(Answer::No(None)) })
        }))
    }

    async fn ask(&self, question: Question) -> Option<Answer> {
        let keeps = question.keeps.join(" and ");
        let choices = [
            ("once", "Allow once".into(), "allow_once", Answer::Once),
            ("session", format!("Allow {keeps} in this session"), "allow_always", Answer::Session),
            ("always", format!("Always allow {keeps} in this project"), "allow_always", Answer::Always),
            ("no", "Refuse".into(), "reject_once", Answer::No(None)),
        ];
        let offered = choices.iter().filter(|(_, _, kind, _)| *kind != "allow_always" || !keeps.is_empty());
        let options: Value = offered
            .map(|(id, name, kind, _)| json!({ "optionId": id, "name": name, "kind": kind }))
            .collect();
        let title = format!("{}: {}", question.tool, question.reasons.join("; "));
        let call = json!({ "toolCallId": question.call_id, "title": title, "rawInput": question.args, "content": content(&question.preview) });
        let request = json!({ "sessionId": *self.session.borrow(), "toolCall": call, "options": options });
        let request: RequestPermissionRequest = serde_json::from_value(request).ok()?;
        let response = json!(self.connection.send_request(request).block_task().await.ok()?);
        choices.into_iter().find(|(id, ..)| response["outcome"]["optionId"] == *id).map(|(.., answer)| answer)
    }

    fn chunk(&self, kind: &str, text: &str) {
        if !text.is_empty() {
            self.update(json!({ "sessionUpdate": kind, "content": { "type": "text", "text": text } }));
        }
    }

    fn start(&self, id: &str, name: &str, args: &Value) {
        self.update(json!({ "sessionUpdate": "tool_call", "toolCallId": id, "title": name, "status": "in_progress", "rawInput": args }));
    }

    fn end(&self, id: &str, success: bool, text: &str) {
        let status = if success { "completed" } else { "failed" };
        self.update(json!({ "sessionUpdate": "tool_call_update", "toolCallId": id, "status": status, "content": content(text) }));
    }

    fn update(&self, update: Value) {
        let notification =
            serde_json::from_value(json!({ "sessionId": *self.session.borrow(), "update": update }));
        // An editor that has gone ends the connection, and with it the server.
        let _ = self.connection.send_notification::<SessionNotification>(
            notification.expect("an update that the protocol knows"),
        );
    }
}

fn content(text: &str) -> Value {
    json!([{ "type": "content", "content": { "type": "text", "text": text } }])
}
