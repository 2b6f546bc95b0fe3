//! Task-local values: what the running code is inside of, such as a tool call or an event handler.

use std::any::Any;
use std::rc::{Rc, Weak};

/// At most one value of each type is visible: the innermost. A task starts in the scope that spawned it.
#[derive(Clone, Default)]
pub struct Scope(Option<Rc<Frame>>);

struct Frame {
    value: Rc<dyn Any>,
    outer: Scope,
}

/// Marks work that others may be waiting for, such as a question or the start of a plugin, until it is dropped.
#[derive(Default)]
pub struct Exclusive(Rc<()>);

struct InExclusive(Vec<Weak<()>>);

impl Scope {
    pub fn exclusive(self, mark: &Exclusive) -> Self {
        let mut marks = self.get::<InExclusive>().map(|outer| outer.0.clone()).unwrap_or_default();
        marks.push(Rc::downgrade(&mark.0));
        self.with::<InExclusive>(InExclusive(marks))
    }

    /// Whether others may be waiting for the code in this scope. It must then not wait for them.
    pub fn is_exclusive(&self) -> bool {
        self.get::<InExclusive>().is_some_and(|marks| marks.0.iter().any(|mark| mark.strong_count() > 0))
    }

    pub fn with<T: 'static>(self, value: impl Into<Rc<T>>) -> Self {
        Self(Some(Rc::new(Frame { value: value.into(), outer: self })))
    }

    pub fn get<T: 'static>(&self) -> Option<Rc<T>> {
        let frame = self.0.as_ref()?;
        frame.value.clone().downcast().ok().or_else(|| frame.outer.get())
    }
}
