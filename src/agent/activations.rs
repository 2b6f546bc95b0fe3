//! Activating skills, and telling the model of the tools that become visible.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;

use super::hooks::{Hooks, Moment};
use super::registry::Registry;
use super::scripting::ScriptingLink;
use crate::capability::{Call, Caller, ToolResult};
use crate::error::{Refusal, Result, fail};
use crate::event::{EventKind, Events};
use crate::executor::Executor;
use crate::folders::Folders;
use crate::model::{Content, Message, ToolSpec};
use crate::session::{Activation, Record, Session};
use crate::skill::Skill;
use crate::store::{self, Store};
use crate::system::System;

pub struct Activations {
    /// Whether the store is told of them.
    pub(super) mirrors: Cell<bool>,
    registry: Rc<Registry>,
    hooks: Rc<Hooks>,
    scripting: ScriptingLink,
    folders: Arc<Folders>,
    store: Rc<Store>,
    events: Rc<Events>,
    executor: Rc<Executor>,
}

impl Activations {
    pub(super) fn new(
        system: &System,
        scripting: &ScriptingLink,
        registry: &Rc<Registry>,
        hooks: &Rc<Hooks>,
    ) -> Self {
        Self {
            mirrors: true.into(),
            registry: registry.clone(),
            hooks: hooks.clone(),
            scripting: scripting.clone(),
            folders: system.folders.clone(),
            store: system.store.clone(),
            events: system.events.clone(),
            executor: system.executor.clone(),
        }
    }

    /// Reveals a skill's tools at once, and returns its text. If the running tool returns just that, the text
    /// enters the history as its result. Otherwise it enters as a note.
    pub async fn activate(&self, session: &Rc<Session>, name: &str, arguments: &str) -> Result<String> {
        let skill = self.registry.library().get(name)?.clone();
        check_caller(&skill, &self.executor)?;
        let is_active = || session.active_skills().contains(&skill.name);
        let capabilities = self.registry.capabilities();
        if !is_active() {
            self.hooks.consult(Moment::Activation, Some(session), || json!({ "skill": skill.name })).await?;
            for capability in capabilities.revealed_by(&skill) {
                capability.tools().await?.iter().try_for_each(|tool| capabilities.check_clash(tool))?;
            }
        }
        let mut body = skill.body(&self.folders)?;
        if skill.is_written() {
            let scripting = self.scripting.get()?;
            body =
                scripting.prepare_skill(session.clone(), skill.name.clone(), body, arguments.into()).await?;
        }
        let mut text = skill.with_heading(&body, &self.folders)?;
        for instructions in capabilities.revealed_by(&skill).iter().filter_map(|c| c.instructions()) {
            text = format!("{text}\n\n{instructions}");
        }
        if !skill.tool_names().is_empty() && capabilities.get(&skill.name).is_none() {
            text += "\n\nThe tools that this skill declares are not available here.";
        }
        // Another task may have activated it during those waits. With other arguments, a skill has more to say.
        let has_done_work = skill.field("context") == "fork";
        if is_active()
            && !has_done_work
            && (!skill.is_written() || latest_text(session, &skill.name).as_ref() == Some(&text))
        {
            return Ok(format!("Skill {:?} is already active.", skill.name));
        }

        Call::note_change(&self.executor);
        if let Some(call) = Call::current(&self.executor)
            && call.origin.session_name() == Some(&session.name)
        {
            call.activated.replace(Some(skill.name.clone()));
        }
        {
            let mut untold = session.untold.borrow_mut();
            untold.notes.retain(|note| *note != deactivation_note(&skill.name));
            untold.activations.push(Activation { skill: skill.name.clone(), text: text.clone() });
        }
        if session.turn().is_none() {
            self.announce(session)?;
            session.save().await?;
            self.mirror(session).await;
        }
        self.events.emit(Some(&session.name), EventKind::Activated { skill: skill.name.clone() });
        Ok(text)
    }

    pub async fn deactivate(&self, session: &Session, name: &str) -> Result<()> {
        let skill =
            self.registry.library().get(name).map_or_else(|_| name.into(), |skill| skill.name.clone());
        if !session.active_skills().contains(&skill) {
            fail!("skill {skill:?} is not active");
        }
        session.untold.borrow_mut().take_activation(&skill);
        session.record([Record::Deactivation { skill: skill.clone() }])?;
        self.tell(session, deactivation_note(&skill)).await?;
        self.mirror(session).await;
        Ok(())
    }

    /// The active skills of stored sessions, by name, without reading their logs.
    pub async fn stored(&self) -> Result<Vec<(String, Vec<String>)>> {
        self.store.list(key("")).await
    }

    /// Appends a note for the model: at once, or in a turn when the calls have their results.
    pub(super) async fn tell(&self, session: &Session, note: String) -> Result<()> {
        session.untold.borrow_mut().notes.push(note);
        if session.turn().is_none() {
            self.announce(session)?;
        }
        session.save().await
    }

    /// Appends what the model has not been told: activations, deactivations, and tools that are new or changed.
    pub(super) fn announce(&self, session: &Session) -> Result<()> {
        let reveals = self.unannounced(session);
        let untold = session.untold.take();
        if untold.is_empty() && reveals.is_empty() {
            return Ok(());
        }
        let mut notes = untold.notes;
        notes.extend(untold.activations.iter().map(|activation| activation.text.clone()));
        if notes.is_empty() {
            notes.push("The available tools have changed.".into());
        }
        let message = Message::User(Content { notes, reveals, ..Content::default() });
        session.record([Record::Message { message: message.into(), activates: untold.activations }])
    }

    /// Appends a tool's result. `skill` is the one whose text it is, if any.
    pub(super) fn record_result(
        &self,
        session: &Session,
        call_id: String,
        result: ToolResult,
        skill: Option<&str>,
    ) -> Result<()> {
        let mut content = Content { text: result.text(), images: result.images, ..Content::default() };
        let mut activates = Vec::new();
        if let Some(skill) = skill {
            content.reveals = self.unannounced(session);
            activates.extend(session.untold.borrow_mut().take_activation(skill));
        }
        let message = Message::Tool { call_id, success: result.success, content };
        session.record([Record::Message { message: message.into(), activates }])
    }

    /// Mirrors a session's active skills in the store. The log can always rebuild them, so a failure only warns.
    pub(super) async fn mirror(&self, session: &Session) {
        let active = session.active_skills();
        if self.mirrors.get()
            && session.saved_skills.replace(active.clone()) != active
            && let Err(error) = self.store.set(key(&session.name), &active).await
        {
            self.events.warn_once(error);
        }
    }

    pub(super) async fn forget(&self, session: &str) -> Result<()> {
        self.store.delete(key(session)).await
    }

    fn unannounced(&self, session: &Session) -> Vec<Arc<ToolSpec>> {
        // The first prefix will list them all, as will the one that replaces a prefix without tools.
        if session.state().prefix.as_ref().is_none_or(|prefix| prefix.tools.is_empty()) {
            return Vec::new();
        }
        let mut specs = self.registry.visible_specs(session);
        let announced = &session.state().announced;
        specs.retain(|spec| {
            !announced.get(&spec.name).is_some_and(|told| Arc::ptr_eq(told, spec) || told == spec)
        });
        specs
    }
}

/// Refuses a skill that only the user may activate, if a call of the model's has led here.
pub fn check_caller(skill: &Skill, executor: &Executor) -> Result<()> {
    if skill.is_user_only() && Call::current(executor).is_some_and(|call| call.origin.caller == Caller::Model)
    {
        let name = &skill.name;
        return Err(Refusal::Blocked
            .because(format!("only the user can start the skill {name:?}, by typing /{name}")));
    }
    Ok(())
}

fn latest_text(session: &Session, skill: &str) -> Option<String> {
    let untold = session.untold.borrow();
    match untold.activations.iter().rfind(|activation| activation.skill == skill) {
        Some(activation) => Some(activation.text.clone()),
        None => session.state().active.get(skill).map(|(text, _)| text.clone()),
    }
}

fn deactivation_note(skill: &str) -> String {
    format!("Skill {skill:?} is no longer active. Leave its instructions and tools aside.")
}

fn key(session: &str) -> String {
    store::key("activations", session)
}
