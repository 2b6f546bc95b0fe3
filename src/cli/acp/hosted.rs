//! One session of an editor or a host program, with the Selkie that runs it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use agent_client_protocol::v1::schema::{HttpHeader, McpServer, PromptRequest};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::RwLock;
use tokio_util::sync::CancellationToken;

use super::editor::Editor;
use super::prompt;
use crate::agent::SessionOptions;
use crate::capability::Call;
use crate::cli::arguments::Common;
use crate::cli::flags;
use crate::error::{Error, Result};
use crate::lua::json::{self, Data};
use crate::lua::{Host, Module, handle};
use crate::runtime::Selkie;
use crate::session::Session;

const FOR_EDITORS: &str = "selkie.acp.editor";
const FOR_HOSTS: &str = "selkie.acp.host";

/// The parameters of `session/new`, `session/load` and `session/resume`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Opening {
    pub cwd: PathBuf,
    session_id: Option<String>,
    #[serde(default)]
    mcp_servers: Vec<McpServer>,
    #[serde(default, rename = "_meta")]
    meta: Value,
}

pub struct Hosted {
    pub session: Rc<Session>,
    pub editor: Rc<Editor>,
    opening: Opening,
    /// Each prompt that is running holds it for reading.
    prompts: RwLock<()>,
    was_cancelled: Cell<bool>,
    selkie: Selkie,
}

impl Opening {
    /// Whether the client speaks Selkie's extension.
    pub fn is_extended(&self) -> bool {
        self.meta["selkie"].is_object()
    }

    pub fn name(&self) -> Option<&str> {
        self.session_id.as_deref().or(self.meta["selkie"]["options"]["name"].as_str())
    }
}

impl Hosted {
    pub async fn open(selkie: Selkie, editor: Rc<Editor>, flags: &Common, opening: Opening) -> Result<Self> {
        let host = &selkie.host;
        editor.connect(host);
        let open = async {
            flags::configure(host, flags).await?;
            let servers: BTreeMap<_, _> = opening.mcp_servers.iter().filter_map(mcp_settings).collect();
            if !servers.is_empty() {
                host.vm.call_module::<()>("selkie.mcp", "add_all", Data(servers)).await?;
            }
            if let Some(name) = &opening.session_id {
                host.agent.sessions.folder.existing(name)?;
            }
            if !opening.is_extended() {
                let options = SessionOptions { name: opening.session_id.clone(), ..Default::default() };
                return host.agent.sessions.open(options, false).await;
            }
            let arguments =
                (client(host, &editor)?, Data(&opening.meta["selkie"]), opening.session_id.as_deref());
            handle(&host.vm.call_module(FOR_HOSTS, "open", arguments).await?).ok_or(Error::Interrupted)
        };
        let session: Rc<Session> = host.system.executor.drive(open).await?;
        editor.follow(&session.name);
        Ok(Self { session, editor, opening, prompts: RwLock::default(), was_cancelled: false.into(), selkie })
    }

    pub fn host(&self) -> &Rc<Host> {
        &self.selkie.host
    }

    /// Whether it is already set up as `opening` asks.
    pub fn serves(&self, opening: &Opening) -> bool {
        let Opening { cwd, mcp_servers, meta, .. } = &self.opening;
        (cwd, mcp_servers, meta) == (&opening.cwd, &opening.mcp_servers, &opening.meta)
    }

    /// The answer to the request that has opened it.
    pub async fn describe(&self) -> Result<Value> {
        if self.editor.is_extended {
            return Ok(json!({ "sessionId": self.session.name }));
        }
        self.call_lua(FOR_EDITORS, "describe", &Value::Null).await
    }

    /// Sends the commands at once, and the models when they have been listed.
    pub async fn greet(&self) {
        if !self.editor.is_extended {
            self.update("commands").await;
            self.update("list_models").await;
        }
    }

    /// Sets the mode, the model or the effort.
    pub async fn change(&self, params: &Value) -> Result<Value> {
        let answer = self.call_lua(FOR_EDITORS, "change", params).await?;
        self.update("changes").await;
        Ok(answer)
    }

    pub fn cancel(&self) {
        self.was_cancelled.set(true);
        self.session.cancel();
    }

    pub async fn close(&self) {
        self.cancel();
        drop(self.prompts.write().await);
        self.host().close(Duration::MAX).await;
    }

    pub async fn prompt(&self, request: PromptRequest, stop: &CancellationToken) -> Result<Value> {
        // A client need not wait for the end of a prompt that it has cancelled.
        if self.was_cancelled.take() {
            drop(self.prompts.write().await);
        }
        let _running = self.prompts.read().await;
        let work = async {
            if stop.is_cancelled() {
                Err(Error::Interrupted)
            } else if self.editor.is_extended {
                self.ask_for_host(request).await
            } else {
                self.ask_for_editor(request, stop).await
            }
        };
        // The cancellation itself waits in line, and the turn must not send another request meanwhile.
        let cancel_early = async {
            stop.cancelled().await;
            self.session.cancel();
            std::future::pending().await
        };
        let outcome = futures_lite::future::or(cancel_early, work).await;
        match outcome {
            Err(error) if stop.is_cancelled() || matches!(error, Error::Interrupted) => {
                Ok(json!({ "stopReason": "cancelled" }))
            }
            outcome => outcome,
        }
    }

    /// Calls a module's function with the session and `params`.
    pub async fn call_lua(&self, module: &str, name: &str, params: &Value) -> Result<Value> {
        let Host { vm, system, .. } = &**self.host();
        let called = vm.call_module(module, name, (vm.objects.session(&self.session)?, Data(params)));
        json::from_lua(&vm.lua()?, &system.executor.drive(called).await?)
    }

    async fn ask_for_host(&self, request: PromptRequest) -> Result<Value> {
        let options = request.meta.and_then(|mut meta| meta.remove("selkie"));
        let text = prompt::message(request.prompt, &self.host().system.folders).text;
        let reply = self.call_lua(FOR_HOSTS, "ask", &json!({ "text": text, "options": options })).await?;
        let reason = if reply["cut"] == true { "max_tokens" } else { "end_turn" };
        Ok(json!({ "stopReason": reason, "_meta": { "selkie": reply } }))
    }

    async fn ask_for_editor(&self, request: PromptRequest, stop: &CancellationToken) -> Result<Value> {
        let Host { agent, system, .. } = &**self.host();
        self.selkie.reload().await?;
        let mut ask = prompt::message(request.prompt, &system.folders);
        let mut asks_model = true;
        if ask.text.starts_with('/') {
            let line = ask.text.as_str().into();
            let command = self.call_lua(FOR_EDITORS, "run_command", &line);
            let result = stop.run_until_cancelled(command).await.ok_or(Error::Interrupted)??;
            self.editor.say(result["text"].as_str().unwrap_or_default());
            asks_model = result["ask"].is_string();
            ask.text = result["ask"].as_str().unwrap_or_default().into();
        }
        let mut outcome = Ok("end_turn");
        if stop.is_cancelled() {
            outcome = Err(Error::Interrupted);
        } else if asks_model {
            outcome = match system.executor.drive(agent.turns.ask(&self.session, ask)).await {
                Ok(reply) => Ok(if reply.cut { "max_tokens" } else { "end_turn" }),
                Err(Error::Limit(reason)) => {
                    self.editor.say(&format!("\n\nSelkie {reason}."));
                    Ok("max_turn_requests")
                }
                Err(error) => Err(error),
            };
        }
        self.update("changes").await;
        outcome.map(|reason| json!({ "stopReason": reason }))
    }

    /// Sends the updates that a function of lua/selkie/acp/editor.lua gives.
    async fn update(&self, function: &str) {
        match self.call_lua(FOR_EDITORS, function, &Value::Null).await {
            Ok(updates) => {
                updates.as_array().into_iter().flatten().for_each(|update| self.editor.update(update))
            }
            Err(Error::Interrupted) => {}
            Err(error) => self.host().system.events.warn(error),
        }
    }
}

/// A table whose function `request(method, params)` waits for the client's answer.
fn client(host: &Rc<Host>, editor: &Rc<Editor>) -> Result<mlua::Table> {
    let (lua, editor) = (host.vm.lua()?, editor.clone());
    let client = Module::root(host, &lua)?;
    client.waiting("request", move |host, mut args| {
        let editor = editor.clone();
        async move {
            // The host may have done anything, so a tool that fails is not tried again.
            Call::note_change(&host.system.executor);
            editor.request(&args.take::<String>("method")?, args.json("params")?).await.map(Data)
        }
    })?;
    Ok(client.table)
}

/// A server's name, and its settings as `selkie.mcp.add` takes them.
fn mcp_settings(server: &McpServer) -> Option<(&str, Value)> {
    let remote = |kind: &str, url: &str, headers: &[HttpHeader]| {
        let headers: BTreeMap<_, _> = headers.iter().map(|header| (&header.name, &header.value)).collect();
        json!({ "type": kind, "url": url, "headers": headers })
    };
    match server {
        McpServer::Stdio(server) => {
            let env: BTreeMap<_, _> =
                server.env.iter().map(|variable| (&variable.name, &variable.value)).collect();
            Some((&server.name, json!({ "command": server.command, "args": server.args, "env": env })))
        }
        McpServer::Http(server) => Some((&server.name, remote("http", &server.url, &server.headers))),
        McpServer::Sse(server) => Some((&server.name, remote("sse", &server.url, &server.headers))),
        // Selkie does not offer the other transports.
        _ => None,
    }
}
