//! Messages that wait to go into a session.

use std::cell::RefCell;

use serde::Serialize;

use crate::model::Image;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// Before the running turn's next request.
    Steer,
    /// As a turn of its own, after the running one.
    Queue,
}

#[derive(Clone, Serialize)]
pub struct Waiting {
    pub kind: Delivery,
    /// The message as the user wrote it.
    pub text: String,
    /// What the model is to read, with the files that the message attaches.
    #[serde(skip)]
    pub full_text: String,
    #[serde(skip)]
    pub images: Vec<Image>,
}

#[derive(Default)]
pub struct Inbox(RefCell<Vec<Waiting>>);

impl Waiting {
    pub fn new(kind: Delivery, text: String, images: Vec<Image>) -> Self {
        Self { kind, full_text: text.clone(), text, images }
    }
}

impl Inbox {
    pub fn add(&self, message: Waiting) {
        self.0.borrow_mut().push(message);
    }

    pub fn all(&self) -> Vec<Waiting> {
        self.0.borrow().clone()
    }

    pub fn has(&self, kind: Delivery) -> bool {
        self.0.borrow().iter().any(|message| message.kind == kind)
    }

    /// The oldest of this kind.
    pub fn take(&self, kind: Delivery) -> Option<Waiting> {
        let mut messages = self.0.borrow_mut();
        let at = messages.iter().position(|message| message.kind == kind)?;
        Some(messages.remove(at))
    }

    /// For a message that was taken and did not get into the history.
    pub fn put_back(&self, message: Waiting) {
        self.0.borrow_mut().insert(0, message);
    }

    pub fn take_all(&self) -> Vec<Waiting> {
        self.0.take()
    }
}
