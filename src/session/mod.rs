//! A conversation: its log on disk, and the state that the log replays into.

mod folder;
pub mod log;
mod record;
mod state;

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use crate::error::{Result, fail};
use crate::executor::OnDrop;
use crate::files::undo::Journal;
use crate::model::{Message, Model, Request};
pub use folder::{Listing, Sessions};
use log::Log;
pub use record::{Activation, Header, Record, Scope};
pub use state::State;

/// Bounds on one turn. There are none by default.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub struct Limits {
    /// The most requests to the model.
    pub max_steps: Option<u64>,
    /// The most tokens, sent and generated together.
    pub max_tokens: Option<u64>,
}

impl Limits {
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            max_steps: self.max_steps.or(other.max_steps),
            max_tokens: self.max_tokens.or(other.max_tokens),
        }
    }

    pub(crate) fn check(self, steps: u64, tokens: u64) -> Result<()> {
        match (self.max_steps, self.max_tokens) {
            (Some(most), _) if steps >= most => fail!("stopped at the limit of {most} steps"),
            (_, Some(most)) if tokens >= most => fail!("stopped at the limit of {most} tokens"),
            _ => Ok(()),
        }
    }
}

pub struct Session {
    pub name: String,
    pub journal: Journal,
    pub limits: Cell<Limits>,
    /// The model that the user named, if any. It goes before the one in the log.
    pub wanted_model: RefCell<Option<String>>,
    pub model: RefCell<Option<Rc<Model>>>,
    /// The context window, where the server has told it.
    pub window: Cell<Option<u64>>,
    /// Activations that are in force, but whose text is not in the history yet.
    pub pending: RefCell<Vec<Activation>>,
    /// Other things that the model is to be told before the next request.
    pub notes: RefCell<Vec<String>>,
    /// The active skills as this process last wrote them to the store.
    pub saved_skills: RefCell<Vec<String>>,
    /// Whether the `session_start` hooks have run and the `session_end` hooks have not.
    pub started: Cell<bool>,
    /// Whether the log is closed between turns, so that a batch of sessions does not use up file handles.
    rests: Cell<bool>,
    turn: RefCell<Option<Turn>>,
    log: RefCell<Log>,
    state: RefCell<State>,
    request: RefCell<Request>,
}

#[derive(Clone)]
pub struct Turn {
    pub id: u64,
    pub cancel: CancellationToken,
    /// The user's message, once it is in the history.
    pub request: Rc<OnceCell<Rc<Message>>>,
}

impl Session {
    fn new(name: String, journal: Journal, log: Log, state: State) -> Self {
        Self {
            name,
            journal,
            limits: Cell::default(),
            wanted_model: RefCell::default(),
            model: RefCell::default(),
            window: Cell::default(),
            pending: RefCell::default(),
            notes: RefCell::default(),
            saved_skills: RefCell::default(),
            started: Cell::default(),
            rests: Cell::default(),
            turn: RefCell::default(),
            log: log.into(),
            state: state.into(),
            request: RefCell::default(),
        }
    }

    pub fn state(&self) -> Ref<'_, State> {
        self.state.borrow()
    }

    /// The only way that a session changes: first on disk, then in memory.
    pub fn record(&self, records: impl IntoIterator<Item = Record>) -> Result<()> {
        let records: Vec<_> = records.into_iter().collect();
        if records.is_empty() {
            return Ok(());
        }
        let (mut log, mut state) = (self.log.borrow_mut(), self.state.borrow_mut());
        log.append(&state.header, &records)?;
        if self.rests.get() && self.turn().is_none() {
            log.rest();
        }
        for record in records {
            if matches!(record, Record::Prefix(_) | Record::Compaction { .. }) {
                self.request.take();
            }
            state.apply(record);
        }
        Ok(())
    }

    /// Gives a session that has not been written yet its line in listings.
    pub fn entitle(&self, prompt: &str) {
        let header = &mut self.state.borrow_mut().header;
        if header.title.is_empty() {
            header.title = crate::text::one_line(
                prompt[..prompt.floor_char_boundary(80)].trim().lines().next().unwrap_or_default(),
            );
        }
    }

    pub async fn sync(&self) -> Result<()> {
        let sync = self.log.borrow_mut().sync();
        sync.await
    }

    pub fn set_model(&self, name: String) {
        self.wanted_model.replace(Some(name));
        self.model.take();
        self.window.take();
        self.request.take();
    }

    pub fn context_window(&self) -> Option<u64> {
        self.window.get().or_else(|| self.model.borrow().as_ref()?.provider.context_window)
    }

    pub fn request_body(&self, model: &Model) -> Bytes {
        let state = self.state();
        let prefix = state.prefix.clone().unwrap_or_default();
        self.request.borrow_mut().body(model, &prefix, &state.messages)
    }

    pub fn active_skills(&self) -> Vec<String> {
        let pending = self.pending.borrow();
        self.state()
            .active
            .keys()
            .chain(pending.iter().map(|activation| &activation.skill))
            .cloned()
            .collect()
    }

    pub fn turn(&self) -> Option<Turn> {
        self.turn.borrow().clone()
    }

    /// Claims the session until the guard is dropped. However the turn ends, every call gets a result.
    pub fn begin_turn(&self) -> Result<(Turn, impl Drop)> {
        if self.turn().is_some() {
            fail!("session {:?} is in the middle of a turn; ask a fork of it, or another session", self.name);
        }
        let turn = Turn { id: fastrand::u64(..), cancel: CancellationToken::new(), request: Rc::default() };
        self.turn.replace(Some(turn.clone()));
        let end = move || {
            let results = self.state().interrupted();
            // If this cannot be written, replaying the log supplies the same results.
            let _ = self.record(results.into_iter().map(Record::message));
            self.state.borrow_mut().close_calls();
            self.turn.take();
            if self.rests.get() {
                self.log.borrow_mut().rest();
            }
        };
        Ok((turn, OnDrop(end)))
    }

    pub fn cancel(&self) {
        self.turn().inspect(|turn| turn.cancel.cancel());
    }
}
