//! Activating skills, and telling the model of the tools that become visible.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::json;

use super::{Agent, Moment};
use crate::capability::{Capability, Tool};
use crate::error::{Result, fail};
use crate::event::EventKind;
use crate::model::{Content, Message, ToolSpec};
use crate::session::{Activation, Record, Session};
use crate::store;

impl Agent {
    /// Reveals a skill's tools at once, and returns its text. If a tool hands that to the model as its
    /// result, that is how it enters the history. Otherwise it enters as a user message.
    pub async fn activate(&self, session: &Rc<Session>, name: &str) -> Result<String> {
        let skill = self.library().get(name)?.clone();
        let already = || {
            session
                .active_skills()
                .contains(&skill.name)
                .then(|| format!("Skill {:?} is already active.", skill.name))
        };
        if let Some(answer) = already() {
            return Ok(answer);
        }
        self.consult(Moment::Activation, Some(session), || json!({ "skill": skill.name })).await?;
        let capabilities = self.capabilities();
        for capability in capabilities.revealed_by(&skill) {
            capability.tools().await?.iter().try_for_each(|tool| capabilities.check_clash(tool))?;
        }
        let mut text = skill.activation_text(&self.folders)?;
        if !skill.tool_names().is_empty() && capabilities.get(&skill.name).is_none() {
            text += "\n\nThe tools that this skill declares are not available here.";
        }
        if let Some(answer) = already() {
            return Ok(answer);
        }
        self.note_change();
        session.notes.borrow_mut().retain(|note| *note != deactivation(&skill.name));
        session.pending.borrow_mut().push(Activation { skill: skill.name.clone(), text: text.clone() });
        if session.turn().is_none() {
            self.announce(session)?;
            self.save_activations(session).await;
        }
        self.emit(Some(session), EventKind::Activated { skill: skill.name.clone() });
        Ok(text)
    }

    pub async fn deactivate(&self, session: &Session, name: &str) -> Result<()> {
        let skill = self.library().get(name).map_or_else(|_| name.into(), |skill| skill.name.clone());
        if !session.active_skills().contains(&skill) {
            fail!("skill {skill:?} is not active");
        }
        session.pending.borrow_mut().retain(|activation| activation.skill != skill);
        session.record([Record::Deactivation { skill: skill.clone() }])?;
        self.tell(session, deactivation(&skill))?;
        self.save_activations(session).await;
        Ok(())
    }

    /// Appends a note for the model: at once, or in a turn when the calls have their results.
    pub(super) fn tell(&self, session: &Session, note: String) -> Result<()> {
        session.notes.borrow_mut().push(note);
        if session.turn().is_none() { self.announce(session) } else { Ok(()) }
    }

    pub fn visible_capabilities(&self, session: &Session) -> Vec<Rc<Capability>> {
        let active = session.active_skills();
        self.capabilities().visible(&self.library(), session.state().header.tools.as_deref(), &active)
    }

    /// The tools that the model may call now.
    pub fn visible_tools(&self, session: &Session) -> Vec<Rc<Tool>> {
        let lists = self.visible_capabilities(session).into_iter().map(|capability| capability.known());
        let mut tools: Vec<_> = lists
            .flat_map(|list| list.inspect_err(|e| self.warn_once(e)).unwrap_or_default().to_vec())
            .collect();
        if let Some(named) = &session.state().header.tools {
            let singly = self
                .capabilities()
                .known()
                .filter(|tool| named.iter().any(|name| name == tool.name()))
                .collect::<Vec<_>>();
            tools.extend(
                singly
                    .into_iter()
                    .filter(|tool| !tools.iter().any(|t| Rc::ptr_eq(t, tool)))
                    .collect::<Vec<_>>(),
            );
        }
        let mut names = HashSet::new();
        let mut is_first = |tool: &Rc<Tool>| names.insert(tool.name().to_owned());
        tools.retain(|tool| {
            is_first(tool) || self.capabilities().check_clash(tool).inspect_err(|e| self.warn_once(e)).is_ok()
        });
        tools
    }

    /// Lists the tools of visible capabilities that have to be asked for them.
    pub(super) async fn list_tools(&self, session: &Session) {
        for capability in
            self.visible_capabilities(session).iter().filter(|capability| capability.is_listed())
        {
            if let Err(error) = capability.tools().await {
                self.warn_once(error);
            }
        }
    }

    /// Appends what the model has not been told: activations, deactivations, and tools that are new or changed.
    pub(super) fn announce(&self, session: &Session) -> Result<()> {
        let activates = session.pending.borrow().clone();
        let reveals = self.unannounced(session);
        let texts: Vec<_> =
            session.notes.borrow().iter().chain(activates.iter().map(|a| &a.text)).cloned().collect();
        if texts.is_empty() && reveals.is_empty() {
            return Ok(());
        }
        let text =
            if texts.is_empty() { "The available tools have changed.".into() } else { texts.join("\n\n") };
        let message = Message::User(Content { text, reveals, images: Vec::new() }).into();
        session.record([Record::Message { message, activates }])?;
        session.pending.take();
        session.notes.take();
        Ok(())
    }

    /// Appends a tool's result, with the activations whose text it carries.
    pub(super) fn record_result(
        &self,
        session: &Session,
        call_id: String,
        success: bool,
        mut content: Content,
    ) -> Result<()> {
        let carried = |activation: &Activation| activation.is_in(&content.text);
        let (activates, waiting): (Vec<_>, Vec<_>) =
            session.pending.borrow().iter().cloned().partition(carried);
        if !activates.is_empty() {
            content.reveals = self.unannounced(session);
        }
        session.record([Record::Message {
            message: Message::Tool { call_id, success, content }.into(),
            activates,
        }])?;
        session.pending.replace(waiting);
        Ok(())
    }

    /// Mirrors a session's active skills in the store. The log can always rebuild them, so a failure only warns.
    pub(super) async fn save_activations(&self, session: &Session) {
        let active = session.active_skills();
        if session.saved_skills.replace(active.clone()) != active
            && let Err(error) = self.store.set(activations_key(&session.name), &active).await
        {
            self.warn_once(error);
        }
    }

    fn unannounced(&self, session: &Session) -> Vec<Arc<ToolSpec>> {
        let state = session.state();
        // The first prefix will list them all, as will the one that replaces a prefix without tools.
        if state.prefix.as_ref().is_none_or(|prefix| prefix.tools.is_empty()) {
            return Vec::new();
        }
        let specs = self.visible_tools(session).into_iter().map(|tool| tool.declared.spec.clone());
        specs
            .filter(|spec| {
                !state.announced.get(&spec.name).is_some_and(|told| Arc::ptr_eq(told, spec) || told == spec)
            })
            .collect()
    }
}

fn deactivation(skill: &str) -> String {
    format!("Skill {skill:?} is no longer active. Leave its instructions and tools aside.")
}

pub fn activations_key(session: &str) -> String {
    store::key("activations", session)
}
