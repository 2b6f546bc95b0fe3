//! An operation that runs once for all who need it, such as starting a plugin.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, WeakShared};

use crate::capability::Call;
use crate::error::Result;
use crate::executor::{Exclusive, Executor};

/// At most one runs at a time. It goes on for as long as anyone waits for it.
#[derive(Default)]
pub struct SharedOperation(RefCell<Option<Started>>);

struct Started {
    outcome: WeakShared<LocalBoxFuture<'static, Result<()>>>,
    operation: Weak<Operation>,
}

/// In scope while an operation runs.
#[derive(Default)]
struct Operation {
    /// The operations that it has started or waited for.
    needs: RefCell<Vec<Weak<Operation>>>,
    is_over: Cell<bool>,
}

pub enum Waited {
    /// None was running.
    Idle,
    Ended(Result<()>),
    /// The running one has led to this very wait, so it could never end first.
    Circular,
}

impl SharedOperation {
    /// Waits for the operation that is running, if any.
    pub async fn join(&self, executor: &Executor) -> Waited {
        let running = self
            .0
            .borrow()
            .as_ref()
            .and_then(|started| started.outcome.upgrade().zip(started.operation.upgrade()));
        let Some((outcome, operation)) = running.filter(|(_, operation)| !operation.is_over.get()) else {
            return Waited::Idle;
        };
        if let Some(waiter) = executor.scope().get::<Operation>().filter(|waiter| !waiter.is_over.get()) {
            if operation.waits_for(&waiter) {
                return Waited::Circular;
            }
            waiter.needs.borrow_mut().push(Rc::downgrade(&operation));
        }
        Waited::Ended(outcome.await)
    }

    /// Runs `work`, which belongs to no tool call. [`join`](Self::join) must just have found none running.
    pub async fn run(
        &self,
        executor: &Executor,
        work: impl Future<Output = Result<()>> + 'static,
    ) -> Result<()> {
        let (operation, scope) = (Rc::<Operation>::default(), executor.scope());
        let weak = Rc::downgrade(&operation);
        if let Some(starter) = scope.get::<Operation>() {
            starter.needs.borrow_mut().push(weak.clone());
        }
        let mark = Exclusive::default();
        let scope = Call::outside(scope).exclusive(&mark).with::<Operation>(operation.clone());
        // As a task it goes on even if one of those who wait for it is blocked.
        let task = executor.start_as(
            true,
            executor.in_scope(scope, async move {
                let outcome = work.await;
                operation.is_over.set(true);
                drop(mark);
                outcome
            }),
        );
        let outcome = task.boxed_local().shared();
        self.0.replace(outcome.downgrade().map(|outcome| Started { outcome, operation: weak }));
        outcome.await
    }
}

impl Operation {
    fn waits_for(self: &Rc<Self>, other: &Rc<Self>) -> bool {
        let needs = self.needs.borrow();
        let mut running = needs.iter().filter_map(Weak::upgrade).filter(|needed| !needed.is_over.get());
        Rc::ptr_eq(self, other) || running.any(|needed| needed.waits_for(other))
    }
}
