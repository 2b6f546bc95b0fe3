//! `selkie acp`: the Agent Client Protocol, through which an editor hosts Selkie.
//!
//! Each of the editor's sessions has a Selkie of its own, because each has its own folder and MCP servers.

mod updates;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use agent_client_protocol::v1::schema::{
    CancelNotification, InitializeRequest, LoadSessionRequest, NewSessionRequest, PromptRequest,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    self as acp, Client, JsonRpcResponse, on_receive_notification, on_receive_request,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::arguments::Common;
use super::{App, Outcome};
use crate::agent::{Ask, SessionOptions};
use crate::error::{Context, Error, Result, fail};
use crate::lua::json::Data;
use crate::model::Image;
use crate::runtime::{Selkie, Session, new_state};
use updates::Editor;

#[derive(Clone, Copy)]
enum Method {
    New,
    Load,
    Prompt,
    Cancel,
}

type Reply = Box<dyn FnOnce(Result<Value>) + Send>;

/// The protocol's handlers must be `Send`, so they only pass requests on.
#[derive(Clone)]
struct Inbox(mpsc::UnboundedSender<(Method, Value, Reply)>);

struct Hosted {
    session: Session,
    selkie: Selkie,
}

struct Server {
    common: Common,
    connection: ConnectionTo<Client>,
    sessions: RefCell<HashMap<String, Rc<Hosted>>>,
}

pub fn serve(app: &App, common: &Common) -> Outcome {
    let (sender, mut inbox) = mpsc::unbounded_channel();
    let [new, load, prompt, cancel] = [(); 4].map(|()| Inbox(sender.clone()));
    let (connected, connection) = oneshot::channel();
    let speaking = acp::Agent
        .v1()
        .on_receive_request(
            async |_: InitializeRequest, to, _| to.respond_with_result(typed(Ok(abilities()))),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |r: NewSessionRequest, to, _| new.pass(Method::New, json!(r), to),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |r: LoadSessionRequest, to, _| load.pass(Method::Load, json!(r), to),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |r: PromptRequest, to, _| prompt.pass(Method::Prompt, json!(r), to),
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |n: CancelNotification, _| cancel.send(Method::Cancel, json!(n), Box::new(drop)),
            on_receive_notification!(),
        )
        .connect_with(acp::Stdio::new(), async |connection| {
            let _ = connected.send(connection.clone());
            connection.incoming_closed().await;
            Ok(())
        });
    let answering = async {
        let connection = connection.await.context("the editor")?;
        let server = Rc::new(Server { common: common.clone(), connection, sessions: RefCell::default() });
        while let Some((method, params, reply)) = inbox.recv().await {
            let server = server.clone();
            app.selkie.host.spawn(async move { reply(server.answer(method, params).await) });
        }
        Ok(())
    };
    app.block_on(futures_lite::future::or(async { speaking.await.context("the editor") }, answering))
        .map(|()| 0)
}

fn abilities() -> Value {
    json!({
        "protocolVersion": 1,
        "agentInfo": { "name": "selkie", "version": env!("CARGO_PKG_VERSION") },
        "agentCapabilities": {
            "loadSession": true,
            "promptCapabilities": { "image": true, "embeddedContext": true },
            "mcpCapabilities": { "http": true },
        },
    })
}

fn typed<T: DeserializeOwned>(value: Result<Value>) -> acp::Result<T> {
    let value = value.and_then(|value| serde_json::from_value(value).context("the answer"));
    value.map_err(|error| acp::Error::new(-32603, error.to_string()))
}

impl Inbox {
    fn pass<T: JsonRpcResponse + DeserializeOwned>(
        &self,
        method: Method,
        params: Value,
        to: Responder<T>,
    ) -> acp::Result<()> {
        self.send(method, params, Box::new(|answer| drop(to.respond_with_result(typed(answer)))))
    }

    fn send(&self, method: Method, params: Value, reply: Reply) -> acp::Result<()> {
        self.0.send((method, params, reply)).map_err(|_| acp::Error::internal_error())
    }
}

impl Server {
    async fn answer(&self, method: Method, params: Value) -> Result<Value> {
        let name = params["sessionId"].as_str().unwrap_or_default();
        let hosted = || {
            self.sessions
                .borrow()
                .get(name)
                .cloned()
                .ok_or_else(|| Error::new(format!("unknown session {name:?}")))
        };
        match method {
            Method::New => Ok(json!({ "sessionId": self.open(None, &params).await?.session.name() })),
            Method::Load => {
                self.sessions.borrow_mut().remove(name);
                let history = self.open(Some(name), &params).await?.session.history();
                Editor::new(&self.connection, name).replay(&history);
                Ok(json!({}))
            }
            Method::Cancel => hosted().map(|hosted| hosted.session.cancel()).map(|()| Value::Null),
            Method::Prompt => {
                let hosted = hosted()?;
                hosted.selkie.reload().await?;
                let reason = match hosted.session.ask(message(&params["prompt"])).await {
                    Ok(reply) if reply.cut => "max_tokens",
                    Ok(_) => "end_turn",
                    Err(Error::Interrupted) => "cancelled",
                    Err(error) => return Err(error),
                };
                Ok(json!({ "stopReason": reason }))
            }
        }
    }

    async fn open(&self, name: Option<&str>, params: &Value) -> Result<Rc<Hosted>> {
        let Some(folder) = params["cwd"].as_str().map(Path::new).filter(|folder| folder.is_absolute()) else {
            fail!("cwd must be an absolute path");
        };
        let (editor, lua) = (Rc::new(Editor::new(&self.connection, "")), new_state()?);
        let shown = editor.clone();
        let mut builder =
            super::builder(&self.common).workspace(folder).on_event(move |event| shown.show(event));
        if !self.common.yes {
            builder = builder.approval(editor.approval());
        }
        super::print_to_stderr(&lua)?;
        let selkie = builder.install(&lua)?;
        let servers = params["mcpServers"].as_array().into_iter().flatten();
        let servers: Value = servers
            .map(|server| (server["name"].as_str().unwrap_or_default(), mcp_settings(server)))
            .collect();
        selkie.host.call_module::<()>("selkie.mcp", "add_all", Data(servers))?;
        name.map(|name| selkie.host.agent.sessions.existing(name)).transpose()?;
        let session =
            selkie.session(SessionOptions { name: name.map(String::from), ..Default::default() }).await?;
        editor.follow(session.name());
        let hosted = Rc::new(Hosted { session, selkie });
        self.sessions.borrow_mut().insert(hosted.session.name().into(), hosted.clone());
        Ok(hosted)
    }
}

/// The protocol lists variables and headers as pairs, where the usual settings have maps.
fn mcp_settings(server: &Value) -> Value {
    let mut settings = server.clone();
    for key in ["env", "headers"] {
        let pairs = server[key].as_array().into_iter().flatten();
        settings[key] =
            pairs.map(|pair| (pair["name"].as_str().unwrap_or_default(), pair["value"].clone())).collect();
    }
    settings
}

fn message(blocks: &Value) -> Ask {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in blocks.as_array().into_iter().flatten() {
        let (text, resource) =
            (|value: &Value| value.as_str().unwrap_or_default().to_owned(), &block["resource"]);
        match block["type"].as_str() {
            Some("image") => {
                images.push(Image { media_type: text(&block["mimeType"]), data: text(&block["data"]) })
            }
            Some("resource") => {
                texts.push(format!("<file path={}>\n{}\n</file>", resource["uri"], text(&resource["text"])))
            }
            Some("resource_link") => texts.push(text(&block["uri"])),
            _ => texts.push(text(&block["text"])),
        }
    }
    Ask { text: texts.join("\n"), images, ..Ask::default() }
}
