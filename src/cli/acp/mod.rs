//! `selkie acp`: the Agent Client Protocol, through which an editor hosts Selkie.

mod editor;
mod server;

use std::rc::Rc;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, Implementation, InitializeRequest, InitializeResponse,
    LoadSessionRequest, LoadSessionResponse, McpCapabilities, NewSessionRequest, NewSessionResponse,
    PromptCapabilities, PromptRequest, PromptResponse,
};
use agent_client_protocol::{
    self as acp, JsonRpcRequest, JsonRpcResponse, on_receive_notification, on_receive_request,
};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

use super::app::{App, Outcome};
use super::arguments::Common;
use crate::error::{Context, Result};
use crate::session::Delivery;
use server::Server;

/// The protocol's handlers must be `Send`, so they only pass these on to the thread that has Lua.
enum Incoming {
    New(NewSessionRequest, Responder<NewSessionResponse>),
    Load(LoadSessionRequest, Responder<LoadSessionResponse>),
    Prompt(PromptRequest, Responder<PromptResponse>),
    Cancel(CancelNotification),
    Steer(SteerRequest, Responder<Accepted>),
    Queue(QueueRequest, Responder<Accepted>),
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonRpcRequest)]
#[request(method = "_session/steer", response = Accepted)]
struct SteerRequest(PromptRequest);

#[derive(Debug, Clone, Serialize, Deserialize, JsonRpcRequest)]
#[request(method = "_session/queue", response = Accepted)]
struct QueueRequest(PromptRequest);

#[derive(Debug, Clone, Serialize, Deserialize, JsonRpcResponse)]
struct Accepted {}

pub fn serve(app: &App, common: &Common) -> Outcome {
    let (sender, mut inbox) = mpsc::unbounded_channel();
    let pass = move |incoming| sender.send(incoming).map_err(|_| acp::Error::internal_error());
    let [new, load, prompt, cancel, steer, queue] = std::array::from_fn(|_| pass.clone());
    drop(pass);
    let (connected, connection) = oneshot::channel();
    let speaking = acp::Agent
        .v1()
        .on_receive_request(
            async |_: InitializeRequest, to, _| to.respond(abilities()),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request, to, _| new(Incoming::New(request, to)),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request, to, _| load(Incoming::Load(request, to)),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request, to, _| prompt(Incoming::Prompt(request, to)),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request, to, _| steer(Incoming::Steer(request, to)),
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request, to, _| queue(Incoming::Queue(request, to)),
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |notice, _| cancel(Incoming::Cancel(notice)),
            on_receive_notification!(),
        )
        .connect_with(acp::Stdio::new(), async |connection| {
            let _ = connected.send(connection.clone());
            connection.incoming_closed().await;
            Ok(())
        });
    let answering = async {
        let server = Rc::new(Server::new(common.clone(), connection.await.context("the editor")?));
        while let Some(incoming) = inbox.recv().await {
            app.selkie.host.system.executor.spawn(answer(server.clone(), incoming));
        }
        Ok(())
    };
    app.block_on(futures_lite::future::or(async { speaking.await.context("the editor") }, answering))?;
    Ok(0)
}

fn abilities() -> InitializeResponse {
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(McpCapabilities::new().http(true));
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_info(Implementation::new("selkie", env!("CARGO_PKG_VERSION")))
        .agent_capabilities(capabilities)
}

async fn answer(server: Rc<Server>, incoming: Incoming) {
    match incoming {
        Incoming::New(request, to) => respond(to, server.start(request).await),
        Incoming::Load(request, to) => respond(to, server.load(request).await),
        Incoming::Prompt(request, to) => respond(to, server.prompt(request).await),
        Incoming::Steer(request, to) => {
            respond(to, server.add_waiting(request.0, Delivery::Steer).map(|()| Accepted {}))
        }
        Incoming::Queue(request, to) => {
            respond(to, server.add_waiting(request.0, Delivery::Queue).map(|()| Accepted {}))
        }
        Incoming::Cancel(notice) => server.cancel(&notice.session_id),
    }
}

/// An editor that has gone ends the connection, and with it the server.
fn respond<T: JsonRpcResponse>(to: Responder<T>, answer: Result<T>) {
    const INTERNAL_ERROR: i32 = -32603;
    let _ =
        to.respond_with_result(answer.map_err(|error| acp::Error::new(INTERNAL_ERROR, error.to_string())));
}
