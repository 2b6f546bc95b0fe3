//! Task-local values: what the running code is inside of, such as a tool call or an event handler.

use std::any::Any;
use std::rc::Rc;

/// At most one value of each type is visible: the innermost. A task starts in the scope that spawned it.
#[derive(Clone, Default)]
pub struct Scope(Option<Rc<Frame>>);

struct Frame {
    value: Rc<dyn Any>,
    outer: Scope,
}

impl Scope {
    pub fn with<T: 'static>(self, value: impl Into<Rc<T>>) -> Self {
        Self(Some(Rc::new(Frame { value: value.into(), outer: self })))
    }

    pub fn get<T: 'static>(&self) -> Option<Rc<T>> {
        let frame = self.0.as_ref()?;
        frame.value.clone().downcast().ok().or_else(|| frame.outer.get())
    }
}
