//! Sets apart the reasoning that some models write at the start of their text, as `<think>...</think>`.

use crate::model::wire::stream::{Delta, Emit};

/// A reply that begins with more white space than this has no reasoning.
const MAX_SPACE: usize = 64;

#[derive(Default)]
pub struct Thinking {
    open: String,
    close: String,
    place: Place,
    /// What may turn out to be part of a tag.
    held: String,
}

#[derive(Default)]
enum Place {
    #[default]
    Start,
    Inside,
    /// In the white space between the reasoning and the answer.
    After,
    Answer,
}

impl Thinking {
    pub fn new(tag: &str) -> Self {
        Self { open: format!("<{tag}>"), close: format!("</{tag}>"), ..Self::default() }
    }

    pub fn is_inside(&self) -> bool {
        matches!(self.place, Place::Inside)
    }

    /// Emits what is reasoning in the next piece of text, and returns what is not.
    pub fn take(&mut self, piece: String, emit: Emit) -> String {
        match self.place {
            Place::Answer => piece,
            Place::Start => self.take_at_start(&piece, emit),
            Place::Inside => self.take_inside(&piece, emit),
            Place::After => {
                let answer = piece.trim_start();
                if !answer.is_empty() {
                    self.place = Place::Answer;
                }
                answer.into()
            }
        }
    }

    /// The text that was still held back when the reply ended.
    pub fn finish(&mut self) -> String {
        let held = std::mem::take(&mut self.held);
        if matches!(self.place, Place::Start) { held } else { String::new() }
    }

    fn take_at_start(&mut self, piece: &str, emit: Emit) -> String {
        let text = std::mem::take(&mut self.held) + piece;
        let space = text.len() - text.trim_start().len();
        if space <= MAX_SPACE {
            if let Some(thought) = text[space..].strip_prefix(&self.open) {
                self.place = Place::Inside;
                return self.take_inside(thought, emit);
            } else if self.open.starts_with(&text[space..]) {
                self.held = text;
                return String::new();
            }
        }
        self.place = Place::Answer;
        text
    }

    fn take_inside(&mut self, piece: &str, emit: Emit) -> String {
        let mut thought = std::mem::take(&mut self.held) + piece;
        let mut rest = String::new();
        if let Some(end) = thought.find(&self.close) {
            rest = thought.split_off(end).split_off(self.close.len());
            self.place = Place::After;
        } else if let Some(tag) = thought.rfind('<').filter(|at| self.close.starts_with(&thought[*at..])) {
            self.held = thought.split_off(tag);
        }
        if !thought.is_empty() {
            emit(Delta::Reasoning(thought));
        }
        if rest.is_empty() { rest } else { self.take(rest, emit) }
    }
}
