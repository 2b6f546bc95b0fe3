//! What a log's records add up to. Whatever they are, each call ends up with exactly one result.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;

use super::record::{Activation, Header, Record, Scope};
use crate::model::{Content, Message, Prefix, ToolSpec, Usage};

const INTERRUPTED: &str = "interrupted: the call was stopped, and may have done part of its work";

#[derive(Clone, Default)]
pub struct State {
    pub header: Header,
    pub prefix: Option<Rc<Prefix>>,
    pub messages: Vec<Rc<Message>>,
    /// By skill: the text of its activation, and the place of the message that holds it.
    pub active: IndexMap<String, (String, usize)>,
    /// By provider: what it said last.
    pub context: IndexMap<String, (Scope, String)>,
    /// The tools that the model has been told of.
    pub announced: HashMap<String, Arc<ToolSpec>>,
    pub call_ids: HashSet<String>,
    pub usage: Usage,
    /// The size of the context: the provider's last count, plus an estimate for what came after.
    pub tokens: u64,
    unanswered: Vec<String>,
}

impl State {
    pub fn replay(header: Header, records: Vec<Record>) -> Self {
        let mut state = Self { header, ..Self::default() };
        records.into_iter().for_each(|record| state.apply(record));
        state.close_calls();
        state
    }

    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Message { message, activates } => {
                if let Message::Tool { call_id, .. } = &*message {
                    let Some(at) = self.unanswered.iter().position(|id| id == call_id) else { return };
                    self.unanswered.remove(at);
                } else {
                    self.close_calls();
                }
                for Activation { skill, text } in activates {
                    self.active.insert(skill, (text, self.messages.len()));
                }
                self.push(message);
            }
            Record::Prefix(prefix) => {
                self.prefix = Some(prefix);
                self.recount();
            }
            Record::Deactivation { skill } => drop(self.active.shift_remove(&skill)),
            Record::Context { name, scope, text } => drop(self.context.insert(name, (scope, text))),
            Record::Compaction { summary, kept, usage } => {
                self.usage += usage;
                self.compact(summary, kept);
            }
            Record::Fork { .. } => {
                self.close_calls();
                self.usage = Usage::default();
            }
            Record::Decision { .. } => {}
        }
    }

    /// Results for the calls that have none.
    pub fn interrupted(&self) -> Vec<Message> {
        let content = Content { text: INTERRUPTED.into(), ..Content::default() };
        let result =
            |id: &String| Message::Tool { call_id: id.clone(), success: false, content: content.clone() };
        self.unanswered.iter().map(result).collect()
    }

    pub fn close_calls(&mut self) {
        self.interrupted().into_iter().for_each(|result| self.push(result.into()));
        self.unanswered.clear();
    }

    fn push(&mut self, message: Rc<Message>) {
        self.note(&message);
        if let Message::Assistant(reply) = &*message {
            self.unanswered = reply.calls().map(|call| call.id.clone()).collect();
            self.call_ids.extend(self.unanswered.iter().cloned());
            self.usage += reply.usage;
            if reply.usage.input_tokens > 0 {
                self.tokens = reply.usage.total();
            }
        }
        self.messages.push(message);
    }

    fn note(&mut self, message: &Message) {
        self.tokens = self.tokens.saturating_add(message.tokens());
        let reveals = message.content().into_iter().flat_map(|content| &content.reveals);
        self.announced.extend(reveals.map(|tool| (tool.name.clone(), tool.clone())));
    }

    fn recount(&mut self) {
        let prefix = self.prefix.clone().unwrap_or_default();
        self.announced.clear();
        self.tokens =
            (prefix.system.len() + prefix.tools.iter().map(|tool| tool.size()).sum::<usize>()) as u64 / 4;
        self.messages.clone().iter().for_each(|message| self.note(message));
        self.announced.extend(prefix.tools.iter().map(|tool| (tool.name.clone(), tool.clone())));
    }

    fn compact(&mut self, summary: String, kept: usize) {
        self.close_calls();
        let mut cut = self.messages.len().saturating_sub(kept);
        cut += self.messages[cut..]
            .iter()
            .take_while(|message| matches!(***message, Message::Tool { .. }))
            .count();
        let tail = self.messages.split_off(cut);
        self.messages = vec![Message::user(summary).into()];
        let restored = self.active.values().filter(|(_, at)| *at < cut).count();
        for (text, at) in self.active.values_mut() {
            if *at < cut {
                *at = self.messages.len();
                self.messages.push(Message::user(text.clone()).into());
            } else {
                *at = *at - cut + 1 + restored;
            }
        }
        self.messages.extend(tail);
        // What the turn providers said may be gone, so they say it again.
        self.context.retain(|_, (scope, _)| *scope == Scope::Session);
        if let Some(prefix) = &mut self.prefix {
            Rc::make_mut(prefix).since = self.messages.len();
        }
        self.recount();
    }
}
