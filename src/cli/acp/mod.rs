//! `selkie acp`: the Agent Client Protocol, through which an editor or any other program hosts Selkie.

mod editor;
mod hosted;
mod prompt;
mod server;
mod tool_calls;

use std::rc::Rc;

use agent_client_protocol::v1::Responder;
use agent_client_protocol::{self as acp, UntypedMessage, on_receive_notification, on_receive_request};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::app::{App, Outcome};
use super::arguments::Common;
use crate::error::{Context, Error, Result};
use server::Server;

const CANCEL: &str = "session/cancel";
const EXIT: &str = "_selkie/exit";

/// A request, or a notification if there is nobody to respond to.
struct Incoming {
    message: UntypedMessage,
    responder: Option<Responder<Value>>,
    /// Dropped when Lua's thread has got to it.
    _seen: oneshot::Sender<()>,
}

/// The protocol is spoken on the I/O thread, so that a cancellation is heard however busy Lua is.
pub fn serve(app: &App, common: &Common) -> Outcome {
    let (sender, mut inbox) = mpsc::unbounded_channel();
    super::flags::limit_cost(&app.selkie.host, common)?;
    let stopper = app.signals.stopper(&app.selkie.host)?;
    let pass = move |message: UntypedMessage, responder| {
        let (_seen, seen) = oneshot::channel();
        if message.method == CANCEL {
            tokio::spawn(stopper.stop_lua_unless(seen));
        }
        sender.send(Incoming { message, responder, _seen }).map_err(|_| acp::Error::internal_error())
    };
    let (pass_request, (connected, connection)) = (pass.clone(), oneshot::channel());
    let speaking = acp::Agent
        .v1()
        .on_receive_request(
            async move |request, to, _| pass_request(request, Some(to)),
            on_receive_request!(),
        )
        .on_receive_notification(async move |notice, _| pass(notice, None), on_receive_notification!())
        .connect_with(acp::Stdio::new(), async |connection| {
            let _ = connected.send(connection.clone());
            connection.incoming_closed().await;
            Ok(())
        });
    let speaking = app.selkie.host.system.executor.io().spawn(speaking);
    let server = Rc::new(Server::new(
        app,
        common.clone(),
        app.block_on(async { connection.await.context("the editor") })?,
    ));
    let answering = async {
        while let Some(Incoming { message, responder, .. }) = inbox.recv().await {
            if message.method == EXIT {
                return Ok(());
            }
            app.selkie.host.system.executor.spawn(answer(server.clone(), message, responder));
        }
        speaking.await.context("the editor")?.context("the editor")
    };
    app.block_on(answering).map(|()| 0)
}

/// An editor that has gone ends the connection, and with it the server.
async fn answer(server: Rc<Server>, message: UntypedMessage, responder: Option<Responder<Value>>) {
    const INTERNAL_ERROR: i32 = -32603;
    let outcome: Result<Option<Value>> = server.handle(&message.method, message.params).await;
    let failure = |error: Error| acp::Error::new(INTERNAL_ERROR, error.to_string());
    let outcome = outcome.map_err(failure).and_then(|answer| answer.ok_or_else(acp::Error::method_not_found));
    let opened = outcome.as_ref().ok().and_then(|answer| answer["sessionId"].as_str()).map(String::from);
    if let Some(responder) = responder {
        let _ = responder.respond_with_result(outcome);
    }
    if let Some(session) = opened {
        server.greet(&session).await;
    }
}
