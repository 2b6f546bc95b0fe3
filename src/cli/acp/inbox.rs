//! Takes in messages on the I/O thread, so that a request to stop is heard however busy Lua is.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use agent_client_protocol::v1::Responder;
use agent_client_protocol::{self as acp, UntypedMessage};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::executor::locked;
use crate::terminal::Stopper;

const EXIT: &str = "_selkie/exit";

pub enum Incoming {
    Message(Box<Message>),
    End,
}

/// A request, or a notification if there is nobody to respond to.
pub struct Message {
    pub content: UntypedMessage,
    pub responder: Option<Responder<Value>>,
    /// Cancelled when the client has asked to stop this prompt.
    pub stop: Arc<CancellationToken>,
}

/// Dropped when Lua's thread has got to a message.
pub type Receipt = oneshot::Sender<()>;

#[derive(Clone)]
pub struct Inbox {
    sender: mpsc::UnboundedSender<(Incoming, Receipt)>,
    stopper: Stopper,
    /// What stops the prompts that are running, by their sessions.
    prompts: Arc<Mutex<HashMap<String, Weak<CancellationToken>>>>,
}

impl Inbox {
    pub fn new(stopper: Stopper) -> (Self, mpsc::UnboundedReceiver<(Incoming, Receipt)>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self { sender, stopper, prompts: Arc::default() }, receiver)
    }

    pub fn add(
        &self,
        content: UntypedMessage,
        responder: Option<Responder<Value>>,
    ) -> Result<(), acp::Error> {
        let session = content.params["sessionId"].as_str().unwrap_or_default();
        let (stop, stops_lua) = match content.method.as_str() {
            EXIT => return self.end(),
            "session/prompt" => (self.begin_prompt(session), false),
            "session/cancel" | "session/close" => (Arc::default(), self.stop_prompts(session)),
            _ => (Arc::default(), false),
        };
        self.send(Incoming::Message(Message { content, responder, stop }.into()), stops_lua)
    }

    pub fn end(&self) -> Result<(), acp::Error> {
        self.send(Incoming::End, true)
    }

    fn begin_prompt(&self, session: &str) -> Arc<CancellationToken> {
        let mut prompts = locked(&self.prompts);
        prompts.retain(|_, stop| stop.strong_count() > 0);
        let stop = prompts.get(session).and_then(Weak::upgrade).unwrap_or_default();
        prompts.insert(session.into(), Arc::downgrade(&stop));
        stop
    }

    /// Returns whether any were running.
    fn stop_prompts(&self, session: &str) -> bool {
        let Some(stop) = locked(&self.prompts).remove(session).and_then(|stop| stop.upgrade()) else {
            return false;
        };
        stop.cancel();
        true
    }

    fn send(&self, incoming: Incoming, stops_lua: bool) -> Result<(), acp::Error> {
        let (receipt, received) = oneshot::channel();
        if stops_lua {
            tokio::spawn(self.stopper.stop_lua_unless(received));
        }
        self.sender.send((incoming, receipt)).map_err(|_| acp::Error::internal_error())
    }
}
