//! `selkie acp`: the Agent Client Protocol, through which an editor or any other program hosts Selkie.

mod editor;
mod hosted;
mod inbox;
mod prompt;
mod server;
mod tool_calls;

use std::rc::Rc;

use agent_client_protocol::{self as acp, on_receive_notification, on_receive_request};
use tokio::sync::oneshot;

use super::app::{App, Outcome};
use super::arguments::Common;
use crate::error::{Context, Error};
use inbox::{Inbox, Incoming, Message, Receipt};
use server::Server;

pub fn serve(app: &App, common: &Common) -> Outcome {
    let host = &app.selkie.host;
    super::flags::limit_cost(host, common)?;
    let (inbox, mut arrivals) = Inbox::new(app.signals.stopper(host)?);
    let (requests, notices, (connected, connection)) = (inbox.clone(), inbox.clone(), oneshot::channel());
    let speaking = acp::Agent
        .v1()
        .on_receive_request(
            async move |request, to, _| requests.add(request, Some(to)),
            on_receive_request!(),
        )
        .on_receive_notification(async move |notice, _| notices.add(notice, None), on_receive_notification!())
        .connect_with(acp::Stdio::new(), async move |connection| {
            let _ = connected.send(connection.clone());
            connection.incoming_closed().await;
            inbox.end()
        });
    let speaking = host.system.executor.io().spawn(speaking);
    let connection = app.block_on(async { connection.await.context("the editor") })?;
    let server = Rc::new(Server::new(app, common.clone(), connection));
    let answering = async {
        while let Some((incoming, receipt)) = arrivals.recv().await {
            match incoming {
                Incoming::Message(message) => {
                    host.system.executor.spawn(answer(server.clone(), *message, receipt))
                }
                Incoming::End => return Ok(()),
            };
        }
        speaking.await.context("the editor")?.context("the editor")
    };
    app.block_on(answering).map(|()| 0)
}

async fn answer(server: Rc<Server>, Message { content, responder, stop }: Message, receipt: Receipt) {
    const INTERNAL_ERROR: i32 = -32603;
    drop(receipt);
    let outcome = server.handle(&content.method, content.params, &stop).await;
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
