//! Answers each method of the protocol, and keeps the sessions that are open.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use agent_client_protocol::Client;
use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, Implementation, InitializeResponse, McpCapabilities, PromptCapabilities, PromptRequest,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::editor::Editor;
use super::hosted::{Hosted, Opening};
use super::prompt;
use crate::cli::app::{App, builder, close_on_exit, print_to_stderr};
use crate::cli::arguments::Common;
use crate::error::{Error, Result, fail};
use crate::lua::Host;
use crate::runtime::new_state;
use crate::session::{Delivery, Listing, Waiting};

/// The version of the methods that begin with `_selkie/`, and of what stands under `_meta.selkie`.
const EXTENSION_VERSION: u32 = 1;
const MAX_LISTED: usize = 200;

pub struct Server {
    flags: Common,
    connection: ConnectionTo<Client>,
    /// The command's own Selkie. It runs no session, but the others share its limiters and its signals.
    main: Rc<Host>,
    sessions: RefCell<HashMap<String, Rc<Hosted>>>,
    /// The sessions that are closing, each with a token that is cancelled when its log is free.
    closing: RefCell<HashMap<String, CancellationToken>>,
}

impl Server {
    pub fn new(app: &App, flags: Common, connection: ConnectionTo<Client>) -> Self {
        Self {
            flags,
            connection,
            main: app.selkie.host.clone(),
            sessions: RefCell::default(),
            closing: RefCell::default(),
        }
    }

    /// Gives nothing for a method that it does not know.
    pub async fn handle(
        self: &Rc<Self>,
        method: &str,
        params: Value,
        stop: &CancellationToken,
    ) -> Result<Option<Value>> {
        let hosted = || self.find(params["sessionId"].as_str().unwrap_or_default());
        Ok(Some(match method {
            "initialize" => abilities(),
            "session/new" => self.open(parse(&params)?).await?.describe().await?,
            "session/load" | "session/resume" => {
                if !params["sessionId"].is_string() {
                    fail!("sessionId is missing");
                }
                let hosted = self.open(parse(&params)?).await?;
                if method == "session/load" {
                    hosted.editor.replay(&hosted.session.state().messages);
                }
                hosted.describe().await?
            }
            "session/list" => self.list(params["cwd"].as_str().map(PathBuf::from)).await?,
            "session/close" => {
                self.close(params["sessionId"].as_str().unwrap_or_default()).await;
                json!({})
            }
            "session/prompt" => hosted()?.prompt(parse(&params)?, stop).await?,
            "session/cancel" => {
                hosted()?.cancel();
                json!({})
            }
            "session/set_mode" | "session/set_config_option" => hosted()?.change(&params).await?,
            "_session/steer" | "_session/queue" => {
                let (hosted, request): (_, PromptRequest) = (hosted()?, parse(&params)?);
                let kind = if method == "_session/steer" { Delivery::Steer } else { Delivery::Queue };
                let ask = prompt::message(request.prompt, &hosted.host().system.folders);
                hosted
                    .host()
                    .agent
                    .turns
                    .add_waiting(&hosted.session, Waiting::new(kind, ask.text, ask.images))?;
                json!({})
            }
            "_selkie/register" => hosted()?.call_lua("selkie.acp.host", "register", &params).await?,
            "_selkie/method" => hosted()?.call_lua("selkie.acp.host", "method", &params).await?,
            _ => return Ok(None),
        }))
    }

    /// Sends what an editor can take only once it knows the session.
    pub async fn greet(&self, session: &str) {
        if let Ok(hosted) = self.find(session) {
            hosted.greet().await;
        }
    }

    fn find(&self, id: &str) -> Result<Rc<Hosted>> {
        self.sessions.borrow().get(id).cloned().ok_or_else(|| Error::new(format!("unknown session {id:?}")))
    }

    /// Each session has a Selkie of its own, because each has its own folder and MCP servers.
    async fn open(self: &Rc<Self>, opening: Opening) -> Result<Rc<Hosted>> {
        if !opening.cwd.is_absolute() && !opening.is_extended() {
            fail!("cwd must be an absolute path");
        }
        if let Some(name) = opening.name() {
            if let Ok(open) = self.find(name)
                && open.serves(&opening)
            {
                return Ok(open);
            }
            self.close(name).await;
        }
        let (editor, lua) =
            (Rc::new(Editor::new(self.connection.clone(), opening.is_extended())), new_state()?);
        let shown = editor.clone();
        let mut builder =
            builder(&self.flags).workspace(&opening.cwd).on_event(move |event| shown.show(event));
        (builder.limiters, builder.running) =
            (self.main.system.limiters.clone(), self.main.vm.running.clone());
        builder.prompter = Some(editor.prompter());
        if !self.flags.yes {
            builder = builder.approval(editor.approval());
        }
        print_to_stderr(&lua)?;
        // Standard input is the client's.
        lua.load("io.stdin = io.input('/dev/null')").exec()?;
        let selkie = builder.start(&lua)?;
        let (server, own) = (Rc::downgrade(self), Rc::downgrade(&selkie.host));
        close_on_exit(&lua, move || {
            let sessions =
                server.upgrade().map(|server| server.sessions.borrow().clone()).unwrap_or_default();
            sessions.values().map(|hosted| hosted.host().clone()).chain(own.upgrade()).collect()
        })?;
        if let Some(budget) = self.main.agent.models.budget.get() {
            selkie.host.agent.models.budget.get_or_init(|| budget.clone());
        }
        let hosted = Rc::new(Hosted::open(selkie, editor, &self.flags, opening).await?);
        self.sessions.borrow_mut().insert(hosted.session.name.clone(), hosted.clone());
        Ok(hosted)
    }

    /// Returns when the session's log is free, even if another request has begun to close it.
    async fn close(&self, id: &str) {
        let open = self.sessions.borrow_mut().remove(id);
        let Some(hosted) = open else {
            let closing = self.closing.borrow().get(id).cloned();
            if let Some(closed) = closing {
                closed.cancelled().await;
            }
            return;
        };
        let closed = CancellationToken::new();
        self.closing.borrow_mut().insert(id.into(), closed.clone());
        hosted.close().await;
        drop(hosted);
        self.closing.borrow_mut().remove(id);
        closed.cancel();
    }

    async fn list(&self, folder: Option<PathBuf>) -> Result<Value> {
        let folder = folder.map(|folder| self.main.system.folders.resolve(folder));
        let is_wanted = move |found: &Listing| {
            found.parent.is_none()
                && !found.scripted
                && folder.as_ref().is_none_or(|folder| *folder == found.workspace)
        };
        let entry = |found: Listing| json!({ "sessionId": found.name, "cwd": found.workspace.to_string_lossy(), "title": found.title, "updatedAt": found.updated });
        let found = self.main.agent.sessions.folder.list(MAX_LISTED, is_wanted).await?;
        Ok(json!({ "sessions": found.into_iter().map(entry).collect::<Value>() }))
    }
}

fn parse<T: DeserializeOwned>(params: &Value) -> Result<T> {
    serde_path_to_error::deserialize(params).map_err(|error| Error::new(format!("wrong parameters: {error}")))
}

fn abilities() -> Value {
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true).sse(true));
    let response = InitializeResponse::new(ProtocolVersion::V1)
        .agent_info(Implementation::new("selkie", env!("CARGO_PKG_VERSION")))
        .agent_capabilities(capabilities);
    let mut response = json!(response);
    response["agentCapabilities"]["sessionCapabilities"] = json!({ "list": {}, "resume": {}, "close": {} });
    response["agentCapabilities"]["_meta"] = json!({ "selkie": { "version": EXTENSION_VERSION } });
    response
}
