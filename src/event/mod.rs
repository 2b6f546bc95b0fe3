//! What the core reports. It never prints: front ends and Lua's handlers get these events.

mod handlers;
mod kinds;

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;

use crate::executor::Executor;
pub use handlers::Handlers;
pub use kinds::{Event, EventKind, Level, MAX_TEXT};

/// A front end's function. It is called at once, so it must be quick and must not call back into Selkie.
pub type Listener = Rc<dyn Fn(&Event)>;

pub struct Events {
    pub handlers: Rc<Handlers>,
    listeners: RefCell<Vec<Listener>>,
    warned: RefCell<HashSet<String>>,
}

impl Events {
    pub fn new(executor: Rc<Executor>, listeners: Vec<Listener>) -> Self {
        Self {
            handlers: Handlers::new(executor).into(),
            listeners: listeners.into(),
            warned: RefCell::default(),
        }
    }

    pub fn listen(&self, listener: Listener) {
        self.listeners.borrow_mut().push(listener);
    }

    pub fn emit(&self, session: Option<&str>, kind: EventKind) {
        let event = Event { kind, session: session.map(String::from) };
        let listeners = self.listeners.borrow().clone();
        for listener in listeners {
            listener(&event);
        }
        self.handlers.queue(&event);
    }

    pub fn log(&self, level: Level, message: impl ToString) {
        self.emit(None, EventKind::Log { level, message: message.to_string() });
    }

    pub fn warn(&self, message: impl ToString) {
        self.log(Level::Warn, message);
    }

    pub fn warn_once(&self, message: impl ToString) {
        let message = message.to_string();
        if self.warned.borrow_mut().insert(message.clone()) {
            self.warn(message);
        }
    }

    pub fn close(&self) {
        self.listeners.take();
        self.handlers.close();
    }
}
