//! What the editor is sent: a session's events as updates, and the gate's questions as permission requests.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentChunk, PermissionOption, PermissionOptionKind, SessionUpdate, ToolCallStatus, ToolCallUpdate,
    ToolCallUpdateFields,
};
use agent_client_protocol::{Client, UntypedMessage};
use serde::Serialize;
use serde_json::{Value, json};

use super::tool_calls;
use crate::agent::unwrap_call;
use crate::error::{Error, Result};
use crate::event::{Event, EventKind, Level};
use crate::gate::{Answer, Approval, Question};
use crate::lua::{Host, Prompt, Prompter};
use crate::model::{Message, fresh_call_id};

pub struct Editor {
    /// A client of Selkie's extension gets events as they are, in place of updates.
    pub is_extended: bool,
    connection: ConnectionTo<Client>,
    host: OnceCell<Weak<Host>>,
    /// The editor can be sent no update until its session is open.
    session: OnceCell<String>,
    /// The file that each running call writes.
    written: RefCell<HashMap<String, PathBuf>>,
}

impl Editor {
    pub fn new(connection: ConnectionTo<Client>, is_extended: bool) -> Self {
        Self {
            is_extended,
            connection,
            host: OnceCell::new(),
            session: OnceCell::new(),
            written: RefCell::default(),
        }
    }

    pub fn connect(&self, host: &Rc<Host>) {
        self.host.get_or_init(|| Rc::downgrade(host));
    }

    pub fn follow(&self, session: &str) {
        self.session.get_or_init(|| session.into());
    }

    pub fn show(&self, event: &Event) {
        if self.is_extended {
            return self.notify("_selkie/event", json!({ "sessionId": self.session.get(), "event": event }));
        }
        let is_ours = event.session.is_some() && event.session.as_ref() == self.session.get();
        match &event.kind {
            EventKind::Log { level, message } if *level > Level::Debug => crate::terminal::say(message),
            EventKind::Retry { reason, .. } => {
                self.chunk(SessionUpdate::AgentThoughtChunk, &format!("\n{reason}; trying again\n"));
            }
            EventKind::Text { text } if is_ours => self.chunk(SessionUpdate::AgentMessageChunk, text),
            EventKind::Reasoning { text } if is_ours => self.chunk(SessionUpdate::AgentThoughtChunk, text),
            EventKind::Delivered { text } if is_ours => self.chunk(SessionUpdate::UserMessageChunk, text),
            EventKind::ToolStart { id, name, args, .. } => self.start(id, name, args),
            EventKind::ToolEnd { id, success, output, diff, .. } => {
                self.end(id, *success, output, diff.as_deref())
            }
            EventKind::TurnEnd { context, window: Some(window), .. } if is_ours => {
                self.update(json!({ "sessionUpdate": "usage_update", "used": context, "size": window }));
            }
            _ => {}
        }
    }

    /// Of the user's messages it shows the user's own words, and not the notes that went with them.
    pub fn replay(&self, history: &[Arc<Message>]) {
        for message in history {
            match &**message {
                Message::User(content) => self.chunk(SessionUpdate::UserMessageChunk, &content.text),
                Message::Tool { call_id, success, content } => {
                    self.end(call_id, *success, &content.text, None)
                }
                Message::Assistant(reply) => {
                    self.chunk(SessionUpdate::AgentMessageChunk, &reply.text());
                    for call in reply.calls() {
                        let (name, args) = unwrap_call(call.name.clone(), call.args.clone().into());
                        self.start(&call.id, &name, &args);
                    }
                }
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

    pub fn prompter(self: &Rc<Self>) -> Prompter {
        let editor = self.clone();
        Rc::new(move |prompt| {
            let editor = editor.clone();
            Box::pin(async move { editor.prompt(prompt).await })
        })
    }

    /// Shows a text as the agent's.
    pub fn say(&self, text: &str) {
        self.chunk(SessionUpdate::AgentMessageChunk, text);
    }

    /// Adds the session's id to `params`, and waits for the answer.
    pub async fn request(&self, method: &str, mut params: Value) -> Result<Value> {
        params["sessionId"] = json!(self.session.get());
        let sent = self.connection.send_request(UntypedMessage { method: method.into(), params });
        sent.block_task().await.map_err(|error| Error::new(error.message))
    }

    /// An editor can only be offered choices, as if they were permissions.
    async fn prompt(&self, Prompt { question, choices }: Prompt) -> Option<String> {
        if self.is_extended {
            let answer =
                self.request("_selkie/prompt", json!({ "question": question, "choices": choices })).await;
            return answer.ok()?["answer"].as_str().map(String::from);
        } else if choices.is_empty() {
            return None;
        }
        let option =
            |choice: &String| PermissionOption::new(choice.clone(), choice, PermissionOptionKind::AllowOnce);
        let call = ToolCallUpdate::new(fresh_call_id(), ToolCallUpdateFields::new().title(question));
        let answer = self.choose(call, choices.iter().map(option).collect(), Value::Null).await?;
        answer["outcome"]["optionId"].as_str().map(String::from)
    }

    /// `meta` goes under `_meta.selkie`.
    async fn choose(
        &self,
        call: ToolCallUpdate,
        options: Vec<PermissionOption>,
        meta: Value,
    ) -> Option<Value> {
        self.session.get()?;
        let params = json!({ "toolCall": call, "options": options, "_meta": { "selkie": meta } });
        self.request("session/request_permission", params).await.ok()
    }

    async fn ask(&self, question: Question) -> Option<Answer> {
        use PermissionOptionKind::{AllowAlways, AllowOnce, RejectOnce};
        let mut choices = vec![(PermissionOption::new("once", "Allow once", AllowOnce), Answer::Once)];
        if !question.keeps.is_empty() {
            let keeps = question.keeps.join(" and ");
            let (session, always) =
                (format!("Allow {keeps} in this session"), format!("Always allow {keeps} in this project"));
            choices.push((PermissionOption::new("session", session, AllowAlways), Answer::Session));
            choices.push((PermissionOption::new("always", always, AllowAlways), Answer::Always));
        }
        choices.push((PermissionOption::new("no", "Refuse", RejectOnce), Answer::No(None)));

        let meta = json!(question);
        let call = ToolCallUpdateFields::new()
            .title(format!("{}: {}", question.tool, question.reasons.join("; ")))
            .raw_input(question.args)
            .content(vec![question.preview.into()]);
        let options = choices.iter().map(|(option, _)| option.clone()).collect();
        let response = self.choose(ToolCallUpdate::new(question.call_id, call), options, meta).await?;
        match choices
            .into_iter()
            .find(|(option, _)| response["outcome"]["optionId"] == *option.option_id.0)?
        {
            (_, Answer::No(_)) => {
                Some(Answer::No(response["_meta"]["selkie"]["reason"].as_str().map(String::from)))
            }
            (_, answer) => Some(answer),
        }
    }

    fn chunk(&self, kind: fn(ContentChunk) -> SessionUpdate, text: &str) {
        if !text.is_empty() {
            self.update(kind(ContentChunk::new(text.into())));
        }
    }

    fn start(&self, id: &str, name: &str, args: &Value) {
        let Some(host) = self.host.get().and_then(Weak::upgrade) else { return };
        let (call, written) = tool_calls::start(&host, id, name, args);
        self.written.borrow_mut().extend(written.map(|path| (id.into(), path)));
        self.update(SessionUpdate::ToolCall(call));
    }

    fn end(&self, id: &str, success: bool, output: &str, diff: Option<&str>) {
        let content = match (diff.filter(|diff| !diff.is_empty()), self.written.borrow_mut().remove(id)) {
            (Some(diff), Some(path)) => tool_calls::diffs(&path, diff),
            (Some(diff), None) => vec![format!("```diff\n{diff}```").into()],
            (None, _) => vec![output.into()],
        };
        let status = if success { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
        let fields = ToolCallUpdateFields::new().status(status).content(content);
        self.update(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_owned(), fields)));
    }

    pub fn update(&self, update: impl Serialize) {
        if let Some(session) = self.session.get() {
            self.notify("session/update", json!({ "sessionId": session, "update": update }));
        }
    }

    /// An editor that has gone ends the connection, and with it the server.
    fn notify(&self, method: &str, params: Value) {
        let _ = self.connection.send_notification(UntypedMessage { method: method.into(), params });
    }
}
