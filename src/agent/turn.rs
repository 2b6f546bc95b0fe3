//! The agent loop.

use std::cell::Cell;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use serde_json::json;

use super::activations::Activations;
use super::ask::{Ask, Reply};
use super::calls::Calls;
use super::context::Context;
use super::hooks::{Hooks, Moment};
use super::prefix;
use super::repeats::Repeats;
use super::scripting::ScriptingLink;
use super::sessions::Sessions;
use super::step::Steps;
use crate::capability::Call;
use crate::error::{Error, Result, fail};
use crate::event::{EventKind, Events};
use crate::executor::{Executor, OnDrop};
use crate::model::{Content, Image, Message};
use crate::schema::Answers;
use crate::session::{Budget, Delivery, Record, Session, Turn, Waiting};
use crate::snapshot::Snapshots;

/// The time that a request gets to go out before a search of the workspace competes with it for the cores.
const HEAD_START: Duration = Duration::from_millis(5);

pub struct Turns {
    pub(super) scripting: ScriptingLink,
    pub(super) steps: Steps,
    pub(super) calls: Calls,
    pub(super) sessions: Rc<Sessions>,
    pub(super) context: Rc<Context>,
    pub(super) activations: Rc<Activations>,
    pub(super) hooks: Rc<Hooks>,
    pub(super) snapshots: Rc<Snapshots>,
    pub(super) events: Rc<Events>,
    pub(super) executor: Rc<Executor>,
}

impl Turns {
    /// Runs a turn, and then one for each message that has been queued. Gives the first one's reply.
    pub async fn ask(&self, session: &Rc<Session>, ask: Ask) -> Result<Reply> {
        let reply = self.take_turn(session, ask).await?;
        self.ask_waiting(session).await?;
        Ok(reply)
    }

    /// Runs a turn for each waiting message. One that came too late to steer starts a turn too.
    pub async fn ask_waiting(&self, session: &Rc<Session>) -> Result<()> {
        // An event handler may have begun a turn of its own, which then takes them.
        while session.turn().is_none()
            && let Some(next) =
                session.inbox.take(Delivery::Steer).or_else(|| session.inbox.take(Delivery::Queue))
        {
            self.events.emit(Some(&session.name), EventKind::Delivered { text: next.text });
            let ask = Ask { text: next.full_text, images: next.images, ..Ask::default() };
            if self.take_turn(session, ask).await?.cut {
                self.events.warn(Reply::CUT);
            }
        }
        Ok(())
    }

    pub fn add_waiting(&self, session: &Session, message: Waiting) -> Result<()> {
        if message.text.trim().is_empty() && message.images.is_empty() {
            fail!("the message is empty");
        }
        let text = message.text.clone();
        session.inbox.add(message);
        self.events.emit(Some(&session.name), EventKind::Waiting { text });
        Ok(())
    }

    /// When it returns, the log is on disk and the session's events have been handled.
    async fn take_turn(&self, session: &Rc<Session>, ask: Ask) -> Result<Reply> {
        // If this fails, what a job has changed so far counts for the new turn.
        let _ = self.snapshots.settle().await;
        let own =
            ask.limits.max_cost.map(|dollars| Budget::new("the turn's max_cost", dollars)).transpose()?;
        // Sub-agents start in this scope, and so spend from the same budgets.
        let scope = Budget::within(self.executor.scope(), [session.budget.borrow().clone(), own]);
        let (turn, claim) = session.begin_turn()?;
        Call::note_change(&self.executor);
        self.calls.dispatcher.forget_credentials();
        let outcome = turn
            .cancel
            .run_until_cancelled(self.executor.in_scope(scope, self.run(session, &turn, ask)))
            .await;
        let synced = self.wind_up(session).await;
        drop(claim);
        let saved = session.save().await;

        let outcome =
            outcome.unwrap_or(Err(Error::Interrupted)).and_then(|reply| synced.and(saved).and(Ok(reply)));
        if let Ok(Reply { text, data, usage, .. }) = outcome.clone() {
            let (context, window) = (session.state().tokens, session.context_window());
            self.events.emit(Some(&session.name), EventKind::TurnEnd { text, data, usage, context, window });
        }
        self.events.handlers.finish(&session.name).await;
        outcome
    }

    async fn run(&self, session: &Rc<Session>, turn: &Turn, mut ask: Ask) -> Result<Reply> {
        let mut answers = ask.schema.as_ref().map(|schema| Answers::new(schema, ask.retries)).transpose()?;
        let request = Content {
            text: std::mem::take(&mut ask.text),
            images: Image::fit_all(std::mem::take(&mut ask.images)).await?,
            closing_note: answers.as_ref().map(Answers::instruction),
            ..Content::default()
        };
        self.begin(session, turn, request).await?;

        let limits = ask.limits.or(session.limits.get());
        let (mut reply, mut repeats, mut reminders) = (Reply::default(), Repeats::default(), 0);
        let mut empty_replies = 0;
        loop {
            limits.check(reply.steps, reply.usage.total())?;
            if self.steer(session).await? {
                repeats = Repeats::default();
            }
            reply.steps += 1;
            let said = tokio::select! {
                biased;
                said = self.steps.take(session, reply.steps, ask.on_text.as_ref()) => said?,
                never = self.prepare_meanwhile(session), if reply.steps == 1 => match never {},
            };
            reply.usage += said.usage;
            if said.is_empty() {
                empty_replies += 1;
                self.steps.after_empty(session, &said, empty_replies)?;
                continue;
            }
            empty_replies = 0;
            let calls: Vec<_> = said.calls().cloned().collect();
            if !calls.is_empty() {
                self.calls.run(session, &calls, &mut repeats).await?;
                reminders = 0;
                continue;
            }
            if session.inbox.has(Delivery::Steer) {
                continue;
            }
            (reply.text, reply.cut) = (said.text(), said.cut);
            let fits_schema = answers.as_ref().is_some_and(|answers| answers.check(&reply.text).is_ok());
            if !fits_schema && let Some(note) = self.reminder(session, &reply.text, reminders).await? {
                reminders += 1;
                session.record([Record::message(Message::note(note))])?;
                continue;
            }
            match self.objection(session, &mut reply, answers.as_mut()).await? {
                Some(note) => session.record([Record::message(Message::note(note))])?,
                None => return Ok(reply),
            }
        }
    }

    /// Gets the sandbox and the snapshot ready while the model answers.
    async fn prepare_meanwhile(&self, session: &Session) -> Infallible {
        self.executor.sleep(HEAD_START).await;
        self.calls.dispatcher.prepare(session);
        std::future::pending().await
    }

    /// Appends the user's message, with all that goes before it.
    async fn begin(&self, session: &Rc<Session>, turn: &Turn, mut request: Content) -> Result<()> {
        let Steps { models, registry, .. } = &self.steps;
        let model = models.of(session).await?;
        self.sessions.start(session).await;
        request.text = self.after_input_hooks(session, request.text).await?;
        self.events.emit(Some(&session.name), EventKind::TurnStart { model: model.id.clone() });
        self.hooks.notify(Moment::TurnStart, session, || json!({ "text": request.text })).await;

        session.entitle(&request.text);
        registry.list_tools(session).await;
        self.calls.dispatcher.load_mode(Some(session)).await?;
        let context = self.context.gather(session, &request.text).await?;
        request.notes = context.notes;
        session.record([Record::Turn { id: turn.id, time: jiff::Timestamp::now().as_second() }])?;
        session.record(prefix::next(
            registry,
            session,
            &model,
            models.effort_for(session),
            &context.records,
        ))?;
        self.activations.announce(session)?;
        session
            .record([Record::message(turn.request.get_or_init(|| Message::User(request).into()).clone())])?;
        session.record(context.records)
    }

    async fn after_input_hooks(&self, session: &Rc<Session>, text: String) -> Result<String> {
        match self.hooks.consult(Moment::UserInput, Some(session), || json!({ "text": text })).await? {
            None => Ok(text),
            Some(event) => match event["text"].as_str() {
                Some(text) => Ok(text.into()),
                None => fail!("a user_input hook: text must be a string"),
            },
        }
    }

    /// Appends the steering messages. Returns whether there were any.
    async fn steer(&self, session: &Rc<Session>) -> Result<bool> {
        let mut has_steered = false;
        while let Some(message) = session.inbox.take(Delivery::Steer) {
            // If the turn ends before the message is in the history, it goes on waiting.
            let unsent = Cell::new(Some(message.clone()));
            let _keep =
                OnDrop(|| unsent.take().into_iter().for_each(|message| session.inbox.put_back(message)));
            // One that a hook has blocked would only be blocked again.
            let text = self
                .after_input_hooks(session, message.full_text)
                .await
                .inspect_err(|_| drop(unsent.take()))?;
            let images = Image::fit_all(message.images).await?;
            self.calls.dispatcher.load_mode(Some(session)).await?;
            let context = self.context.gather(session, &text).await?;
            let content = Content { text, images, notes: context.notes, ..Content::default() };
            session.record([Record::message(Message::User(content))].into_iter().chain(context.records))?;
            unsent.take();
            self.events.emit(Some(&session.name), EventKind::Delivered { text: message.text });
            has_steered = true;
        }
        Ok(has_steered)
    }

    /// What to tell a model that has described a tool call instead of making it.
    async fn reminder(&self, session: &Session, answer: &str, reminders: u32) -> Result<Option<String>> {
        let tools = self.steps.registry.visible_tools(session);
        if tools.is_empty() {
            return Ok(None);
        }
        let tools: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
        let turn = json!({ "tools": tools, "mode": session.mode.get().to_string(), "reminders": reminders });
        self.scripting.get()?.review_answer(answer.into(), turn).await
    }

    /// What else sends the model back to work, if anything does: the schema, or else a `turn_end` hook.
    async fn objection(
        &self,
        session: &Rc<Session>,
        reply: &mut Reply,
        answers: Option<&mut Answers>,
    ) -> Result<Option<String>> {
        if let Some(answers) = answers {
            match answers.read(&reply.text)? {
                Ok(data) => reply.data = Some(data),
                Err(objection) => return Ok(Some(objection)),
            }
        }
        let event = self.hooks.consult(Moment::TurnEnd, Some(session), || json!(reply)).await?;
        Ok(event.and_then(|event| event["continue"].as_str().map(String::from)))
    }

    /// Puts on disk all that the turn did, however it ended.
    async fn wind_up(&self, session: &Session) -> Result<()> {
        session.answer_open_calls()?;
        if let Err(error) = self.snapshots.end_turn(session.journal.clone()).await {
            self.events.warn_once(format!("some of the turn's changes are not noted for undo: {error}"));
        }
        if !session.untold.borrow().is_empty() {
            self.activations.announce(session)?;
        }
        tokio::join!(session.sync(), self.activations.mirror(session)).0
    }
}
