//! What the editor is sent: a session's events as updates, and the gate's questions as permission requests.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use agent_client_protocol::Client;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentChunk, PermissionOption, PermissionOptionKind, RequestPermissionOutcome, RequestPermissionRequest,
    SessionId, SessionNotification, SessionUpdate, ToolCall, ToolCallStatus, ToolCallUpdate,
    ToolCallUpdateFields,
};
use serde_json::Value;

use crate::agent::unwrap_call;
use crate::event::{Event, EventKind, Level};
use crate::gate::{Answer, Approval, Question};
use crate::model::Message;

pub struct Editor {
    connection: ConnectionTo<Client>,
    /// The editor can be sent nothing until its session is open.
    session: OnceCell<SessionId>,
}

impl Editor {
    pub fn new(connection: ConnectionTo<Client>) -> Self {
        Self { connection, session: OnceCell::new() }
    }

    pub fn follow(&self, session: SessionId) {
        self.session.get_or_init(|| session);
    }

    pub fn show(&self, event: &Event) {
        let is_ours = self.session.get().is_some_and(|ours| event.session.as_deref() == Some(&ours.0));
        match &event.kind {
            EventKind::Log { level, message } if *level > Level::Debug => crate::terminal::say(message),
            EventKind::Retry { reason, .. } => {
                self.chunk(SessionUpdate::AgentThoughtChunk, &format!("\n{reason}; trying again\n"));
            }
            EventKind::Text { text } if is_ours => self.chunk(SessionUpdate::AgentMessageChunk, text),
            EventKind::Reasoning { text } if is_ours => self.chunk(SessionUpdate::AgentThoughtChunk, text),
            EventKind::Delivered { text } if is_ours => self.chunk(SessionUpdate::UserMessageChunk, text),
            EventKind::ToolStart { id, name, args, .. } => self.start(id, name, args),
            EventKind::ToolEnd { id, success, diff: Some(diff), .. } => {
                self.end(id, *success, &format!("```diff\n{diff}```"));
            }
            EventKind::ToolEnd { id, success, output, .. } => self.end(id, *success, output),
            _ => {}
        }
    }

    /// Of the user's messages it shows the user's own words, and not the notes that went with them.
    pub fn replay(&self, history: &[Arc<Message>]) {
        for message in history {
            match &**message {
                Message::User(content) => self.chunk(SessionUpdate::UserMessageChunk, &content.text),
                Message::Tool { call_id, success, content } => self.end(call_id, *success, &content.text),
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

        let call = ToolCallUpdateFields::new()
            .title(format!("{}: {}", question.tool, question.reasons.join("; ")))
            .raw_input(question.args)
            .content(vec![question.preview.into()]);
        let options = choices.iter().map(|(option, _)| option.clone()).collect();
        let request = RequestPermissionRequest::new(
            self.session.get()?.clone(),
            ToolCallUpdate::new(question.call_id, call),
            options,
        );
        let response = self.connection.send_request(request).block_task().await.ok()?;
        let RequestPermissionOutcome::Selected(selected) = response.outcome else { return None };
        choices
            .into_iter()
            .find(|(option, _)| option.option_id == selected.option_id)
            .map(|(_, answer)| answer)
    }

    fn chunk(&self, kind: fn(ContentChunk) -> SessionUpdate, text: &str) {
        if !text.is_empty() {
            self.update(kind(ContentChunk::new(text.into())));
        }
    }

    fn start(&self, id: &str, name: &str, args: &Value) {
        let call =
            ToolCall::new(id.to_owned(), name).status(ToolCallStatus::InProgress).raw_input(args.clone());
        self.update(SessionUpdate::ToolCall(call));
    }

    fn end(&self, id: &str, success: bool, text: &str) {
        let status = if success { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
        let fields = ToolCallUpdateFields::new().status(status).content(vec![text.into()]);
        self.update(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_owned(), fields)));
    }

    /// An editor that has gone ends the connection, and with it the server.
    fn update(&self, update: SessionUpdate) {
        if let Some(session) = self.session.get() {
            let _ = self.connection.send_notification(SessionNotification::new(session.clone(), update));
        }
    }
}
