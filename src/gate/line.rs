//! The user is asked one thing at a time, so questions wait in line.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use tokio::sync::Mutex;

use crate::executor::{Exclusive, Executor, OnDrop};

pub struct Line {
    executor: Rc<Executor>,
    outermost: Rc<Mutex<()>>,
}

/// In scope while a question has its turn. Whatever answers it may ask questions of its own, which wait in this line.
struct InnerLine(Weak<Mutex<()>>);

/// Put this in scope to learn whether code in that scope is waiting for the user.
#[derive(Default)]
pub struct OpenQuestions(Cell<u32>);

impl OpenQuestions {
    pub fn any(&self) -> bool {
        self.0.get() > 0
    }
}

impl Line {
    pub fn new(executor: Rc<Executor>) -> Self {
        Self { executor, outermost: Rc::default() }
    }

    pub async fn in_turn<T>(&self, question: impl Future<Output = T>) -> T {
        let scope = self.executor.scope();
        let open = scope.get::<OpenQuestions>().unwrap_or_default();
        open.0.update(|count| count + 1);
        let _answered = OnDrop(|| open.0.update(|count| count - 1));

        let line = scope.get::<InnerLine>().and_then(|inner| inner.0.upgrade());
        let _turn = line.as_ref().unwrap_or(&self.outermost).lock().await;
        let (inner, mark) = (Rc::default(), Exclusive::default());
        self.executor
            .in_scope(scope.exclusive(&mark).with::<InnerLine>(InnerLine(Rc::downgrade(&inner))), question)
            .await
    }
}
