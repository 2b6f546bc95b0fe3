//! Asks the context providers what the model should be told.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use indexmap::IndexMap;

use super::registry::Registry;
use crate::error::{Context as _, Result};
use crate::event::Events;
use crate::model::ToolSpec;
use crate::session::{Record, Scope, Session, Varies};
use crate::system::System;

/// The provider whose text a session's `system` option stands in for.
const OPENING: &str = "system";

type Text = LocalBoxFuture<'static, Result<String>>;

#[allow(clippy::type_complexity, reason = "each is named by its field")]
pub struct ContextProvider {
    pub scope: Scope,
    pub varies: Option<Varies>,
    /// Takes the session, the user's message, and its own last text if the model still has that.
    pub provide: Box<dyn Fn(&Rc<Session>, &str, Option<&str>) -> Text>,
    /// Words the change from an old text to a new one. A session provider that has this is asked every turn.
    pub news: Option<Box<dyn Fn(&str, &str) -> Text>>,
}

/// What the providers have to say before a user message.
#[derive(Default)]
pub struct Gathered {
    /// Goes in front of the message.
    pub notes: Vec<String>,
    pub records: Vec<Record>,
}

pub struct Context {
    pub providers: RefCell<IndexMap<String, Rc<ContextProvider>>>,
    registry: Rc<Registry>,
    events: Rc<Events>,
}

impl Context {
    pub(super) fn new(system: &System, registry: &Rc<Registry>) -> Self {
        Self { providers: RefCell::default(), registry: registry.clone(), events: system.events.clone() }
    }

    pub fn names(&self) -> Vec<String> {
        self.providers.borrow().keys().cloned().collect()
    }

    pub(super) async fn gather(&self, session: &Rc<Session>, input: &str) -> Result<Gathered> {
        let (is_new, opening) = (session.state().prefix.is_none(), session.state().header.system.clone());
        let providers = self.providers.borrow().clone();
        let mut gathered = Gathered::default();
        for (name, provider) in providers {
            let (scope, told) =
                (provider.scope, session.state().context.get(&name).map(|(_, text)| text.clone()));
            let note_varying = |text: &String| {
                if let Some(varies) = provider.varies.filter(|_| !text.is_empty()) {
                    session.varying.borrow_mut().insert(text.clone(), varies);
                }
            };
            told.iter().for_each(note_varying);
            if scope == Scope::Session && !is_new && told.is_some() && provider.news.is_none() {
                continue;
            }
            let provided = match opening.clone().filter(|_| name == OPENING) {
                Some(text) => Ok(text),
                None => (provider.provide)(session, input, told.as_deref()).await,
            };
            let failed = format!("context provider {name:?}");
            let text = match provided.context(&failed) {
                Ok(text) if told.as_ref() == Some(&text) => continue,
                Ok(text) => text,
                Err(error) => {
                    self.events.warn_once(error);
                    continue;
                }
            };
            let note = match (scope, &provider.news, &told) {
                (Scope::Session, ..) if is_new => String::new(),
                (_, Some(news), Some(told)) => {
                    news(told, &text).await.context(&failed).unwrap_or_else(|error| {
                        self.events.warn_once(error);
                        text.clone()
                    })
                }
                _ => text.clone(),
            };
            [&text, &note].into_iter().for_each(note_varying);
            if !note.is_empty() {
                gathered.notes.push(note);
            }
            gathered.records.push(Record::Context { name, scope, text });
        }
        Ok(gathered)
    }

    /// The system prompt, each provider's text and the tool list: as stored, or as a first turn would have them.
    pub async fn preview(&self, session: &Rc<Session>) -> Result<(String, Vec<Said>, Vec<Arc<ToolSpec>>)> {
        let prefix = session.state().prefix.clone();
        if let Some(prefix) = prefix {
            return Ok((prefix.system.clone(), said(session, &[]), prefix.tools.clone()));
        }
        let newer = self.gather(session, "").await?.records;
        Ok((system_prompt(session, &newer), said(session, &newer), self.registry.visible_specs(session)))
    }
}

/// A provider's name, its scope and its latest text.
type Said = (String, Scope, String);

fn said(session: &Session, newer: &[Record]) -> Vec<Said> {
    let mut texts = session.state().context.clone();
    for record in newer {
        if let Record::Context { name, scope, text } = record {
            texts.insert(name.clone(), (*scope, text.clone()));
        }
    }
    texts
        .into_iter()
        .map(|(name, (scope, text))| (name, scope, text))
        .filter(|(.., text)| !text.is_empty())
        .collect()
}

/// What the session providers have said, with `newer` records taken into account.
pub fn system_prompt(session: &Session, newer: &[Record]) -> String {
    let parts = said(session, newer).into_iter().filter(|(_, scope, _)| *scope == Scope::Session);
    parts.map(|(.., text)| text).collect::<Vec<_>>().join("\n\n")
}
