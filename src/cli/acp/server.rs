//! The editor's sessions. Each has a Selkie of its own, because each has its own folder and MCP servers.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::rc::Rc;

use agent_client_protocol::Client;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    ContentBlock, EmbeddedResourceResource, HttpHeader, LoadSessionRequest, LoadSessionResponse, McpServer,
    NewSessionRequest, NewSessionResponse, PromptRequest, PromptResponse, SessionId, StopReason,
};
use serde_json::{Value, json};

use super::editor::Editor;
use crate::agent::{Ask, SessionOptions};
use crate::cli::app::{builder, print_to_stderr};
use crate::cli::arguments::Common;
use crate::error::{Error, Result, fail};
use crate::lua::json::Data;
use crate::model::Image;
use crate::runtime::{Selkie, Session, new_state};
use crate::session::{Delivery, Waiting};

pub struct Server {
    common: Common,
    connection: ConnectionTo<Client>,
    sessions: RefCell<HashMap<SessionId, Rc<Hosted>>>,
}

struct Hosted {
    session: Session,
    editor: Rc<Editor>,
    selkie: Selkie,
}

impl Server {
    pub fn new(common: Common, connection: ConnectionTo<Client>) -> Self {
        Self { common, connection, sessions: RefCell::default() }
    }

    pub async fn start(&self, request: NewSessionRequest) -> Result<NewSessionResponse> {
        let hosted = self.open(None, &request.cwd, &request.mcp_servers).await?;
        Ok(NewSessionResponse::new(SessionId::new(hosted.session.name())))
    }

    pub async fn load(&self, request: LoadSessionRequest) -> Result<LoadSessionResponse> {
        let earlier = self.sessions.borrow_mut().remove(&request.session_id);
        if let Some(earlier) = earlier.and_then(Rc::into_inner) {
            earlier.selkie.host.close(std::time::Duration::MAX).await;
        }
        let hosted = self.open(Some(&request.session_id.0), &request.cwd, &request.mcp_servers).await?;
        hosted.editor.replay(&hosted.session.inner.state().messages);
        Ok(LoadSessionResponse::new())
    }

    pub async fn prompt(&self, request: PromptRequest) -> Result<PromptResponse> {
        let hosted = self.find(&request.session_id)?;
        hosted.selkie.reload().await?;
        Ok(PromptResponse::new(match hosted.session.ask(message(request.prompt)).await {
            Ok(reply) if reply.cut => StopReason::MaxTokens,
            Ok(_) => StopReason::EndTurn,
            Err(Error::Interrupted) => StopReason::Cancelled,
            Err(error) => return Err(error),
        }))
    }

    pub fn add_waiting(&self, request: PromptRequest, kind: Delivery) -> Result<()> {
        let (hosted, Ask { text, images, .. }) = (self.find(&request.session_id)?, message(request.prompt));
        hosted.selkie.host.agent.turns.add_waiting(&hosted.session.inner, Waiting::new(kind, text, images))
    }

    fn find(&self, id: &SessionId) -> Result<Rc<Hosted>> {
        self.sessions
            .borrow()
            .get(id)
            .cloned()
            .ok_or_else(|| Error::new(format!("unknown session {:?}", id.0)))
    }

    pub fn cancel(&self, session: &SessionId) {
        if let Some(hosted) = self.sessions.borrow().get(session) {
            hosted.session.cancel();
        }
    }

    async fn open(&self, name: Option<&str>, folder: &Path, servers: &[McpServer]) -> Result<Rc<Hosted>> {
        if !folder.is_absolute() {
            fail!("cwd must be an absolute path");
        }
        let (editor, lua) = (Rc::new(Editor::new(self.connection.clone())), new_state()?);
        let shown = editor.clone();
        let mut builder = builder(&self.common).workspace(folder).on_event(move |event| shown.show(event));
        if !self.common.yes {
            builder = builder.approval(editor.approval());
        }
        print_to_stderr(&lua)?;
        let selkie = builder.start(&lua)?;
        let host = &selkie.host;
        let servers: BTreeMap<_, _> = servers.iter().filter_map(mcp_settings).collect();
        let configure = async {
            host.configure().await?;
            host.vm.call_module::<()>("selkie.mcp", "add_all", Data(servers)).await
        };
        host.system.executor.drive(configure).await?;
        if let Some(name) = name {
            host.agent.sessions.folder.existing(name)?;
        }
        let session =
            selkie.session(SessionOptions { name: name.map(String::from), ..Default::default() }).await?;
        let id = SessionId::new(session.name());
        editor.follow(id.clone());
        let hosted = Rc::new(Hosted { session, editor, selkie });
        self.sessions.borrow_mut().insert(id, hosted.clone());
        Ok(hosted)
    }
}

/// A server's name, and its settings as `selkie.mcp.add` takes them.
fn mcp_settings(server: &McpServer) -> Option<(&str, Value)> {
    let remote = |url: &str, headers: &[HttpHeader]| {
        let headers: BTreeMap<_, _> = headers.iter().map(|header| (&header.name, &header.value)).collect();
        json!({ "url": url, "headers": headers })
    };
    match server {
        McpServer::Stdio(server) => {
            let env: BTreeMap<_, _> =
                server.env.iter().map(|variable| (&variable.name, &variable.value)).collect();
            Some((&server.name, json!({ "command": server.command, "args": server.args, "env": env })))
        }
        McpServer::Http(server) => Some((&server.name, remote(&server.url, &server.headers))),
        McpServer::Sse(server) => Some((&server.name, remote(&server.url, &server.headers))),
        // Selkie does not offer the other transports.
        _ => None,
    }
}

fn message(blocks: Vec<ContentBlock>) -> Ask {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in blocks {
        match block {
            ContentBlock::Text(block) => texts.push(block.text),
            ContentBlock::Image(image) => {
                images.push(Image { media_type: image.mime_type, data: image.data })
            }
            ContentBlock::ResourceLink(link) => texts.push(link.uri),
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(file) => {
                    texts.push(format!("<file path={:?}>\n{}\n</file>", file.uri, file.text));
                }
                EmbeddedResourceResource::BlobResourceContents(file) => texts.push(file.uri),
                _ => {}
            },
            // Selkie does not offer to take audio.
            _ => {}
        }
    }
    Ask { text: texts.join("\n"), images, ..Ask::default() }
}
