//! A session that is open in this process.

use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::inbox::Inbox;
use super::limits::{Budget, Limits};
use super::mode::ModeChoice;
use super::record::Record;
use super::state::State;
use super::untold::Untold;
use super::writer::{Then, Writer};
use crate::error::{Result, fail};
use crate::executor::OnDrop;
use crate::model::{Effort, Message, Model, Request};
use crate::snapshot::Journal;

pub struct Session {
    pub name: String,
    pub journal: Arc<Journal>,
    pub limits: Cell<Limits>,
    pub budget: RefCell<Option<Rc<Budget>>>,
    /// What context providers have said that another run would word otherwise.
    pub varying: RefCell<HashMap<String, Varies>>,
    pub mode: Rc<ModeChoice>,
    pub model: RefCell<ModelChoice>,
    /// The effort that the user named for this session, if any. It goes before the one in the log.
    pub effort: Cell<Option<Effort>>,
    pub untold: RefCell<Untold>,
    pub inbox: Inbox,
    /// The active skills as this process last wrote them to the store.
    pub saved_skills: RefCell<Vec<String>>,
    /// Whether the `session_start` hooks have run and the `session_end` hooks have not.
    pub started: Cell<bool>,
    /// If not, the log is closed between turns, so that a batch of sessions does not use up file handles.
    keeps_log_open: bool,
    turn: RefCell<Option<Turn>>,
    /// Is replaced when a turn ends.
    turn_mark: RefCell<Rc<()>>,
    is_rewinding: Cell<bool>,
    writer: Writer,
    state: RefCell<State>,
    request: RefCell<Request>,
}

/// What a context provider's text differs by, although the request is the same to the user.
#[derive(Clone, Copy, PartialEq, PartialOrd, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Varies {
    /// As the date does. No comparison of requests counts it.
    Run,
    /// As the user's skills do. A recording does not count it.
    Machine,
}

#[derive(Clone, Default)]
pub struct ModelChoice {
    /// The model that the user named, if any. It goes before the one in the log.
    pub wanted: Option<String>,
    pub resolved: Option<Rc<Model>>,
    /// The context window, where the server has told it.
    pub window: Option<u64>,
}

#[derive(Clone)]
pub struct Turn {
    pub id: u64,
    pub cancel: CancellationToken,
    /// The user's message, once it is in the history.
    pub request: Rc<OnceCell<Arc<Message>>>,
}

/// Stands for one turn of one session, which may not have begun yet.
pub struct TurnToken(Weak<()>);

impl TurnToken {
    pub fn has_ended(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl PartialEq for TurnToken {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Session {
    pub(super) fn new(
        name: String,
        journal: Journal,
        writer: Writer,
        state: State,
        keeps_log_open: bool,
    ) -> Self {
        Self {
            name,
            journal: journal.into(),
            limits: Cell::default(),
            budget: RefCell::default(),
            varying: RefCell::default(),
            mode: Rc::default(),
            is_rewinding: Cell::default(),
            model: RefCell::default(),
            effort: Cell::default(),
            untold: RefCell::default(),
            inbox: Inbox::default(),
            saved_skills: RefCell::default(),
            started: Cell::default(),
            keeps_log_open,
            turn: RefCell::default(),
            turn_mark: RefCell::default(),
            writer,
            state: state.into(),
            request: RefCell::default(),
        }
    }

    pub fn state(&self) -> Ref<'_, State> {
        self.state.borrow()
    }

    /// The only way that a session changes. Nothing may act on the change until [`save`](Self::save) has returned.
    pub fn record(&self, records: impl IntoIterator<Item = Record>) -> Result<()> {
        let records: Vec<_> = records.into_iter().collect();
        if records.is_empty() {
            return Ok(());
        }
        let mut state = self.state.borrow_mut();
        self.writer.add(&state.header, &records)?;
        for record in records {
            if matches!(record, Record::Prefix(_) | Record::Compaction { .. } | Record::Shortening { .. }) {
                self.request.take();
            }
            state.apply(record);
        }
        Ok(())
    }

    /// Ends when all that has been recorded is in the log, where a kill cannot lose it.
    pub fn save(&self) -> impl Future<Output = Result<()>> + use<> {
        self.writer.write(Then { sync: false, close: self.closes_log() })
    }

    /// Like [`save`](Self::save), but a power cut cannot lose it either.
    pub fn sync(&self) -> impl Future<Output = Result<()>> + use<> {
        self.writer.write(Then { sync: true, close: self.closes_log() })
    }

    /// Whether nothing has been recorded yet.
    pub(super) fn is_blank(&self) -> bool {
        !self.writer.has_header()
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

    pub fn set_model(&self, name: String) {
        self.model.replace(ModelChoice { wanted: Some(name), ..ModelChoice::default() });
        self.request.take();
    }

    pub fn stored_effort(&self) -> Effort {
        self.state().prefix.as_ref().map(|prefix| prefix.effort).unwrap_or_default()
    }

    pub fn context_window(&self) -> Option<u64> {
        let model = self.model.borrow();
        model.window.or_else(|| model.resolved.as_ref()?.provider.context_window)
    }

    pub fn request_body(&self, model: &Model) -> Bytes {
        let state = self.state();
        let prefix = state.prefix.clone().unwrap_or_default();
        self.request.borrow_mut().body(model, &prefix, &state.messages)
    }

    pub fn active_skills(&self) -> Vec<String> {
        let mut skills: Vec<_> = self.state().active.keys().cloned().collect();
        for activation in &self.untold.borrow().activations {
            if !skills.contains(&activation.skill) {
                skills.push(activation.skill.clone());
            }
        }
        skills
    }

    pub fn turn(&self) -> Option<Turn> {
        self.turn.borrow().clone()
    }

    /// The running turn, or else the next.
    pub fn turn_token(&self) -> TurnToken {
        TurnToken(Rc::downgrade(&self.turn_mark.borrow()))
    }

    /// The user's message of the running turn.
    pub fn current_request(&self) -> Option<Arc<Message>> {
        self.turn()?.request.get().cloned()
    }

    /// Keeps a turn from starting until the guard is dropped.
    pub fn claim(&self) -> Result<impl Drop> {
        self.check_idle()?;
        self.is_rewinding.set(true);
        Ok(OnDrop(|| self.is_rewinding.set(false)))
    }

    /// For a rewind, after which the log is replayed.
    pub fn replace_state(&self, state: State) {
        self.state.replace(state);
        self.request.take();
        self.untold.take();
    }

    /// Claims the session until the guard is dropped. However the turn ends, every call gets a result.
    pub fn begin_turn(&self) -> Result<(Turn, impl Drop)> {
        self.check_idle()?;
        let turn =
            Turn { id: self.journal.begin_turn(), cancel: CancellationToken::new(), request: Rc::default() };
        self.turn.replace(Some(turn.clone()));
        let end = move || {
            // If these cannot be written, replaying the log supplies the same results.
            let _ = self.answer_open_calls();
            self.turn.take();
            self.turn_mark.take();
            drop(self.save());
        };
        Ok((turn, OnDrop(end)))
    }

    /// Records that the calls which have no result were interrupted.
    pub fn answer_open_calls(&self) -> Result<()> {
        let results = self.state().interrupted();
        self.record(results.into_iter().map(Record::message))
    }

    pub fn cancel(&self) {
        if let Some(turn) = self.turn() {
            turn.cancel.cancel();
        }
    }

    fn check_idle(&self) -> Result<()> {
        if self.turn().is_some() {
            fail!("session {:?} is in the middle of a turn; ask a fork of it, or another session", self.name);
        } else if self.is_rewinding.get() {
            fail!("session {:?} is being rewound", self.name);
        }
        Ok(())
    }

    fn closes_log(&self) -> bool {
        !self.keeps_log_open && self.turn().is_none()
    }
}
