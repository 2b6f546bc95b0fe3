//! The agent loop.

use std::collections::HashMap;
use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Agent, Dispatch, Moment};
use crate::capability::{Caller, ToolResult};
use crate::error::{Error, Result, fail};
use crate::event::EventKind;
use crate::model::{Content, Image, Message, ToolCall, Usage};
use crate::schema::Answers;
use crate::session::{Limits, Record, Session, Turn};

const MAX_CONCURRENT_READS: usize = 16;
/// How often one call may fail, with no success in between, before the turn is stopped.
const MAX_REPEATS: u32 = 5;

/// A message for the agent, with options.
#[derive(Default)]
pub struct Ask {
    /// The user's words.
    pub text: String,
    /// Pictures that go with them.
    pub images: Vec<Image>,
    /// A JSON Schema that the answer must match. It then arrives in [`Reply::data`].
    pub schema: Option<Value>,
    /// How often an answer that does not match goes back to the model. The default is 3.
    pub retries: Option<u32>,
    /// Bounds for this turn, in place of the session's.
    pub limits: Limits,
    /// Gets the text of replies as it streams.
    pub on_text: Option<Box<dyn Fn(String) -> LocalBoxFuture<'static, ()>>>,
}

/// The outcome of a turn.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Reply {
    /// The model's last reply.
    pub text: String,
    /// The checked answer, if there was a schema.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
    /// Summed over the turn's requests.
    pub usage: Usage,
    /// How many requests the turn took.
    pub steps: u64,
    /// Whether the model's token limit cut the text short.
    pub cut: bool,
}

impl Reply {
    pub(crate) const CUT: &str = "the answer was cut off by the model's token limit";
}

impl<T: Into<String>> From<T> for Ask {
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl Agent {
    pub async fn ask(&self, session: &Rc<Session>, ask: Ask) -> Result<Reply> {
        let (turn, claim) = session.begin_turn()?;
        self.note_change();
        self.git_credentials.take();
        let outcome = turn.cancel.run_until_cancelled(Box::pin(self.turn(session, &turn, ask))).await;
        let is_owed = !session.pending.borrow().is_empty() || !session.notes.borrow().is_empty();
        let announced = if is_owed { self.announce(session) } else { Ok(()) };
        let (synced, ()) = tokio::join!(session.sync(), self.save_activations(session));
        drop(claim);
        let reply = outcome.unwrap_or(Err(Error::Interrupted))?;
        announced.and(synced)?;
        let Reply { text, data, usage, .. } = reply.clone();
        let (context, window) = (session.state().tokens, session.context_window());
        self.emit(Some(session), EventKind::TurnEnd { text, data, usage, context, window });
        Ok(reply)
    }

    pub fn warn_if_cut(&self, reply: &Reply) {
        if reply.cut {
            self.events.warn(Reply::CUT);
        }
    }

    async fn turn(&self, session: &Rc<Session>, turn: &Turn, mut ask: Ask) -> Result<Reply> {
        let mut answers = ask.schema.as_ref().map(|schema| Answers::new(schema, ask.retries)).transpose()?;
        let model = self.model_of(session).await?;
        self.start(session).await;
        if let Some(event) =
            self.consult(Moment::UserInput, Some(session), || json!({ "text": ask.text })).await?
        {
            ask.text = event["text"]
                .as_str()
                .ok_or_else(|| Error::new("a user_input hook: text must be a string"))?
                .into();
        }
        self.emit(Some(session), EventKind::TurnStart { model: model.id.clone() });
        self.notify(Moment::TurnStart, session, || json!({ "text": ask.text })).await;

        session.entitle(&ask.text);
        self.list_tools(session).await;
        let context = self.gather_context(session, &ask.text).await?;
        let prefix = self.next_prefix(session, &model, &context.records);
        let parts: Vec<_> = context
            .notes
            .into_iter()
            .chain([ask.text])
            .chain(answers.iter().map(Answers::instruction))
            .collect();
        let message =
            Message::User(Content { text: parts.join("\n\n"), images: ask.images, reveals: Vec::new() });
        session.record(prefix.map(|prefix| Record::Prefix(prefix.into())))?;
        self.announce(session)?;
        let message = turn.request.get_or_init(|| message.into()).clone();
        session.record([Record::message(message)].into_iter().chain(context.records))?;

        let limits = ask.limits.or(session.limits.get());
        let (mut reply, mut failures) = (Reply::default(), HashMap::new());
        loop {
            limits.check(reply.steps, reply.usage.total())?;
            let said = self.request(session, reply.steps, ask.on_text.as_deref()).await?;
            reply.steps += 1;
            reply.usage += said.usage;
            let calls: Vec<_> = said.calls().cloned().collect();
            if !calls.is_empty() {
                self.run_calls(session, &calls, &mut failures).await?;
                continue;
            }
            (reply.text, reply.cut) = (said.text(), said.cut);
            let objection = match answers.as_mut().map(|answers| answers.read(&reply.text)).transpose()? {
                Some(Err(objection)) => Some(objection),
                data => {
                    reply.data = data.and_then(Result::ok);
                    let event = self.consult(Moment::TurnEnd, Some(session), || json!(reply)).await?;
                    event.and_then(|event| event["continue"].as_str().map(String::from))
                }
            };
            match objection {
                Some(text) => session.record([Record::message(Message::user(text))])?,
                None => return Ok(reply),
            }
        }
    }

    /// Runs neighbouring reads side by side and all else in turn. Results are recorded in the order of the calls.
    async fn run_calls(
        &self,
        session: &Rc<Session>,
        calls: &[ToolCall],
        failures: &mut HashMap<String, u32>,
    ) -> Result<()> {
        let requests = calls.iter().map(|call| {
            let (id, name, args) = (call.id.clone(), call.name.clone(), call.args.clone().into());
            (
                call,
                Dispatch { id, name, args, session: Some(session.clone()), caller: Caller::Model }
                    .unwrapped(),
            )
        });
        let tools = if calls.len() > 1 { self.visible_tools(session) } else { Vec::new() };
        let reads = |request: &Dispatch| {
            tools.iter().any(|t| t.name() == request.name && t.declared.effects.only_reads())
        };
        let mut requests = requests.peekable();
        while let Some(first) = requests.next() {
            let concurrent = reads(&first.1);
            let neighbours = std::iter::from_fn(|| requests.next_if(|(_, next)| concurrent && reads(next)));
            let runs = [first].into_iter().chain(neighbours).map(|(call, request)| async move {
                match &call.broken {
                    Some(why) => {
                        (call, ToolResult::failed(format!("the arguments could not be read: {why}")))
                    }
                    None => (call, self.dispatch(request).await),
                }
            });
            let mut results = futures_util::stream::iter(runs).buffered(MAX_CONCURRENT_READS);
            while let Some((call, result)) = results.next().await {
                match result.success {
                    true => failures.clear(),
                    false => *failures.entry(format!("{} {}", call.name, json!(call.args))).or_default() += 1,
                }
                let content = Content { text: result.text(), images: result.images, reveals: Vec::new() };
                self.record_result(session, call.id.clone(), result.success, content)?;
            }
        }
        match failures.iter().find(|(_, count)| **count >= MAX_REPEATS) {
            Some((call, count)) => fail!(
                "stopped: the model made the same failing call {count} times: {}",
                crate::text::clip(call, 200)
            ),
            None => Ok(()),
        }
    }
}
