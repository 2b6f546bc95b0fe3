//! Runs the tool calls of one reply.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use futures_util::{FutureExt, StreamExt};

use super::activations::Activations;
use super::dispatcher::{Dispatch, Dispatcher, Outcome, unwrap_call};
use super::registry::Registry;
use super::repeats::Repeats;
use super::window::{MIN_RESULT_BYTES, room_for_results};
use crate::capability::{CallOrigin, Caller, Reader, ToolResult};
use crate::error::Result;
use crate::executor::Executor;
use crate::model::{Image, ToolCall};
use crate::session::Session;

const MAX_CONCURRENT_READS: usize = 16;

pub struct Calls {
    pub dispatcher: Rc<Dispatcher>,
    pub registry: Rc<Registry>,
    pub activations: Rc<Activations>,
    pub executor: Rc<Executor>,
}

/// Shares the window out among a reply's results. What a short one leaves goes to those that start after it.
struct Room {
    bytes: Cell<usize>,
    calls: Cell<usize>,
    most_for_one: usize,
}

impl Calls {
    /// Runs neighbouring reads side by side and all else in turn. Results are recorded in the order of the calls.
    pub async fn run(&self, session: &Rc<Session>, calls: &[ToolCall], repeats: &mut Repeats) -> Result<()> {
        let room = Room::new(session, calls.len());
        repeats.begin_reply(session.state().compactions);
        for group in self.groups(session, calls) {
            session.save().await?;
            let started = Instant::now();
            let runs = group
                .iter()
                .map(|call| self.run_one(session, call, &room).map(move |outcome| (call, outcome)));
            let mut outcomes = futures_util::stream::iter(runs).buffered(MAX_CONCURRENT_READS);
            while let Some((call, outcome)) = outcomes.next().await {
                let Outcome { mut result, skill } = outcome?;
                repeats.note(call, &mut result, started.elapsed());
                self.activations.record_result(session, call.id.clone(), result, skill.as_deref())?;
            }
        }
        if let Some(nudge) = repeats.end_reply()? {
            self.activations.tell(session, nudge.into()).await?;
        }
        Ok(())
    }

    fn groups<'a>(&self, session: &Session, calls: &'a [ToolCall]) -> Vec<&'a [ToolCall]> {
        let tools = self.registry.visible_tools(session);
        let only_reads = |call: &ToolCall| {
            let (name, _) = unwrap_call(call.name.clone(), call.args.clone().into());
            tools.iter().any(|tool| tool.name() == name && tool.declared.effects.only_reads())
        };
        calls.chunk_by(|first, second| only_reads(first) && only_reads(second)).collect()
    }

    /// The call is a task of its own, so that its neighbours go on even if its Lua blocks.
    async fn run_one(&self, session: &Rc<Session>, call: &ToolCall, room: &Room) -> Result<Outcome> {
        let share = room.take();
        let mut outcome = match &call.broken {
            Some(why) => Outcome {
                result: ToolResult::failed(format!("the arguments could not be read: {why}")),
                skill: None,
            },
            None => {
                let (name, args) = unwrap_call(call.name.clone(), call.args.clone().into());
                let (id, session, reader) =
                    (call.id.clone(), Some(session.clone()), Reader::Model { room: share });
                let request = Dispatch {
                    name,
                    args,
                    origin: CallOrigin { id, session, caller: Caller::Model, reader },
                };
                let dispatcher = self.dispatcher.clone();
                self.executor.start(async move { Ok(dispatcher.dispatch(request).await) }).await?
            }
        };
        match Image::fit_all(std::mem::take(&mut outcome.result.images)).await {
            Ok(images) => outcome.result.images = images,
            Err(error) => outcome.result.output += &format!("\n[The images are left out: {error}]"),
        }
        room.give_back(share.saturating_sub(outcome.result.output.len()));
        Ok(outcome)
    }
}

impl Room {
    fn new(session: &Session, calls: usize) -> Self {
        // As many bytes as the window has tokens is a quarter of it.
        let most_for_one = session.context_window().map_or(usize::MAX, |tokens| tokens as usize);
        Self {
            bytes: room_for_results(session).unwrap_or(usize::MAX).into(),
            calls: calls.into(),
            most_for_one: most_for_one.min(Reader::ANY_MODEL.limit()),
        }
    }

    fn take(&self) -> usize {
        let share = (self.bytes.get() / self.calls.get()).min(self.most_for_one).max(MIN_RESULT_BYTES);
        self.bytes.update(|bytes| bytes.saturating_sub(share));
        self.calls.update(|calls| calls - 1);
        share
    }

    fn give_back(&self, unused: usize) {
        self.bytes.update(|bytes| bytes.saturating_add(unused));
    }
}
