//! What a log's records add up to. Whatever they are, each call ends up with exactly one result.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::record::{Activation, Header, Record, Scope};
use super::rewinds::Standing;
use crate::model::{Content, Message, Prefix, ToolSpec, Usage};
use crate::text::clip;

const INTERRUPTED: &str = "interrupted: the call was stopped, and may have done part of its work";
const SHORTENED: &str = "\n[This was cut to fit the context window. Ask for it again in smaller parts.]";
/// Room for that note, and for the mark at the cut.
const SHORTENING_NOTES: usize = SHORTENED.len() + 40;

#[derive(Clone, Default)]
pub struct State {
    pub header: Header,
    pub prefix: Option<Arc<Prefix>>,
    pub messages: Vec<Arc<Message>>,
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
    /// The estimated part of that which the prefix takes.
    pub prefix_tokens: u64,
    /// All turns, compacted ones too, less those that a version 1 log holds: it has no record of them.
    pub turns: Vec<PastTurn>,
    /// The rewinds that a redo can still reverse, the latest last.
    pub rewound: Vec<u64>,
    pub compactions: usize,
    unanswered: Vec<String>,
}

#[derive(Clone)]
pub struct PastTurn {
    pub id: u64,
    /// The user's own words.
    pub words: String,
    /// Seconds since 1970.
    pub time: i64,
}

impl State {
    pub fn replay(header: Header, records: Vec<Record>) -> Self {
        let Standing { records, rewound, usage } = Standing::of(records);
        let mut state = Self { header, ..Self::default() };
        records.into_iter().for_each(|record| state.apply(record));
        state.close_calls();
        Self { rewound, usage, ..state }
    }

    pub fn apply(&mut self, record: Record) {
        match record {
            Record::Turn { id, time } => {
                self.rewound.clear();
                self.turns.push(PastTurn { id, words: String::new(), time });
            }
            Record::Message { message, activates } => {
                if let Message::User(content) = &*message
                    && let Some(turn) = self.turns.last_mut().filter(|turn| turn.words.is_empty())
                {
                    turn.words.clone_from(&content.text);
                }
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
            Record::Compaction { summary, kept, usage, request } => {
                self.usage += usage;
                self.compactions += 1;
                let mut opening = request.unwrap_or_default();
                opening.notes.insert(0, summary);
                self.compact(opening, kept);
            }
            Record::Shortening { bytes } => self.shorten(bytes),
            Record::Fork { .. } => {
                self.close_calls();
                self.usage = Usage::default();
            }
            // A rewind or a redo takes effect when the log is replayed.
            Record::Decision { .. } | Record::Rewind { .. } | Record::Redo {} => {}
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

    /// The places and texts of the results that came after the last reply. A skill's text does not count.
    pub fn latest_results(&self) -> Vec<(usize, &str)> {
        let mut results = Vec::new();
        for (at, message) in self.messages.iter().enumerate().rev() {
            match &**message {
                Message::Assistant(_) => break,
                Message::Tool { content, .. } if self.skill_at(at).is_none() => {
                    results.push((at, &*content.text))
                }
                _ => {}
            }
        }
        results
    }

    /// The active skill whose text the message at this place holds.
    pub fn skill_at(&self, place: usize) -> Option<&str> {
        self.active.iter().find(|(_, (_, at))| *at == place).map(|(skill, _)| skill.as_str())
    }

    fn shorten(&mut self, bytes: usize) {
        let too_long = self.latest_results().into_iter().filter(|(_, text)| text.len() > bytes);
        for at in too_long.map(|(at, _)| at).collect::<Vec<_>>() {
            if let Message::Tool { content, .. } = Arc::make_mut(&mut self.messages[at]) {
                content.text =
                    clip(&content.text, bytes.saturating_sub(SHORTENING_NOTES)).into_owned() + SHORTENED;
            }
        }
        self.recount();
    }

    fn push(&mut self, message: Arc<Message>) {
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
        self.prefix_tokens =
            (prefix.system.len() + prefix.tools.iter().map(|tool| tool.size()).sum::<usize>()) as u64 / 4;
        self.tokens = self.prefix_tokens;
        self.messages.clone().iter().for_each(|message| self.note(message));
        self.announced.extend(prefix.tools.iter().map(|tool| (tool.name.clone(), tool.clone())));
    }

    fn compact(&mut self, opening: Content, kept: usize) {
        self.close_calls();
        let mut cut = self.messages.len().saturating_sub(kept);
        cut += self.messages[cut..]
            .iter()
            .take_while(|message| matches!(***message, Message::Tool { .. }))
            .count();
        let tail = self.messages.split_off(cut);
        self.messages = vec![Message::User(opening).into()];
        let restored = self.active.values().filter(|(_, at)| *at < cut).count();
        for (text, at) in self.active.values_mut() {
            if *at < cut {
                *at = self.messages.len();
                self.messages.push(Message::note(text.clone()).into());
            } else {
                *at = *at - cut + 1 + restored;
            }
        }
        self.messages.extend(tail);
        // What the turn providers said may be gone, so they say it again.
        self.context.retain(|_, (scope, _)| *scope == Scope::Session);
        if let Some(prefix) = &mut self.prefix {
            Arc::make_mut(prefix).since = self.messages.len();
        }
        self.recount();
    }
}
