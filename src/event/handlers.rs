//! Delivers events to handlers that may wait, without ever making the emitter wait for one.
//!
//! A handler gets the events of one session one at a time and in order, and likewise those of no session. Different
//! sessions do not wait for each other. Code that emits many events awaits [`Handlers::room`] between them.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::{Rc, Weak};

use futures_util::future::LocalBoxFuture;
use tokio::sync::Notify;

use super::kinds::Event;
use crate::executor::{Exclusive, Executor, OnDrop, Scope, wait_until};

/// How many of a session's events may wait for one handler before that session waits too.
const MAX_BACKLOG: usize = 64;

type Handler = Box<dyn Fn(&Event) -> LocalBoxFuture<'static, ()>>;

pub struct Handlers {
    executor: Rc<Executor>,
    subscriptions: RefCell<Vec<Rc<Subscription>>>,
    /// Emitted, but not yet given to a handler or put in a backlog.
    emitted: RefCell<VecDeque<Delivery>>,
    /// Whether a task will deliver those, in case no Lua runs that would.
    has_task: Cell<bool>,
}

pub struct Subscription {
    handler: Handler,
    is_cancelled: Cell<bool>,
    /// By session. There is one for as long as the handler is busy with that session.
    backlogs: RefCell<HashMap<Option<String>, Rc<Backlog>>>,
}

#[derive(Default)]
struct Backlog {
    deliveries: RefCell<VecDeque<Delivery>>,
    handled: Cell<usize>,
    advanced: Notify,
}

struct Delivery {
    event: Event,
    to: Rc<Subscription>,
    /// The handlers whose work led to the event.
    causes: Vec<Weak<Subscription>>,
}

/// In scope while a handler runs.
struct Handling {
    /// The handler itself, and those that led to it. What it emits goes to none of them, so there are no loops.
    handlers: Vec<Weak<Subscription>>,
    /// A task that the handler has spawned can outlive it.
    is_over: Cell<bool>,
}

impl Handlers {
    pub(super) fn new(executor: Rc<Executor>) -> Self {
        Self {
            executor,
            subscriptions: RefCell::default(),
            emitted: RefCell::default(),
            has_task: Cell::new(false),
        }
    }

    pub fn add(&self, handler: Handler) -> Weak<Subscription> {
        let subscription = Subscription { handler, is_cancelled: false.into(), backlogs: RefCell::default() };
        Rc::downgrade(self.subscriptions.borrow_mut().push_mut(subscription.into()))
    }

    /// A call of the handler that is under way goes on. The events that wait for it are dropped.
    pub fn remove(&self, subscription: &Weak<Subscription>) {
        if let Some(subscription) = subscription.upgrade() {
            subscription.is_cancelled.set(true);
            self.subscriptions.borrow_mut().retain(|other| !Rc::ptr_eq(other, &subscription));
        }
    }

    pub(super) fn queue(self: &Rc<Self>, event: &Event) {
        if self.subscriptions.borrow().is_empty() {
            return;
        }
        if !self.has_task.replace(true) {
            let handlers = Rc::downgrade(self);
            self.executor.spawn(self.executor.in_scope(Scope::default(), async move {
                if let Some(handlers) = handlers.upgrade() {
                    handlers.has_task.set(false);
                    handlers.deliver();
                }
            }));
        }
        let causes = self.handling().map(|handling| handling.handlers.clone()).unwrap_or_default();
        for to in self.subscriptions.borrow().iter() {
            if !causes.iter().any(|cause| cause.as_ptr() == Rc::as_ptr(to)) {
                let delivery = Delivery { event: event.clone(), to: to.clone(), causes: causes.clone() };
                self.emitted.borrow_mut().push_back(delivery);
            }
        }
    }

    /// Runs each idle handler up to its first wait. Lua is given control only after this, so a handler that never
    /// waits has seen all that happened before.
    pub fn deliver(&self) {
        if self.emitted.borrow().is_empty() || self.handling().is_some() {
            return;
        }
        while let Some(delivery) = pop(&self.emitted) {
            match delivery.to.backlog(&delivery.event.session) {
                Some(backlog) => backlog.push(delivery),
                None => self.executor.spawn_now(work_through(self.executor.clone(), delivery)),
            }
        }
    }

    /// Waits while a handler is too far behind with this session.
    pub async fn room(&self, session: Option<&str>) {
        for backlog in self.backlogs_to_wait_for(Some(session)) {
            wait_until(&backlog.advanced, || backlog.deliveries.borrow().len() < MAX_BACKLOG).await;
        }
    }

    /// Waits until the session's events so far have been handled.
    pub async fn finish(&self, session: &str) {
        finish(self.backlogs_to_wait_for(Some(Some(session)))).await;
    }

    /// Waits until all events so far have been handled.
    pub async fn finish_all(&self) {
        finish(self.backlogs_to_wait_for(None)).await;
    }

    pub(super) fn close(&self) {
        self.subscriptions.take();
        self.emitted.take();
    }

    /// Those of one session, or else of all. A handler, a question and a starting plugin wait for none, since that
    /// handler may be waiting for them.
    fn backlogs_to_wait_for(&self, session: Option<Option<&str>>) -> Vec<Rc<Backlog>> {
        self.deliver();
        let subscriptions = self.subscriptions.borrow();
        if subscriptions.is_empty() || self.executor.scope().is_exclusive() {
            return Vec::new();
        }
        match session.map(|session| session.map(String::from)) {
            Some(session) => subscriptions.iter().filter_map(|to| to.backlog(&session)).collect(),
            None => subscriptions.iter().flat_map(|to| to.backlogs.borrow().clone().into_values()).collect(),
        }
    }

    fn handling(&self) -> Option<Rc<Handling>> {
        self.executor.scope().get::<Handling>().filter(|handling| !handling.is_over.get())
    }
}

impl Subscription {
    fn backlog(&self, session: &Option<String>) -> Option<Rc<Backlog>> {
        self.backlogs.borrow().get(session).cloned()
    }
}

impl Backlog {
    fn push(&self, delivery: Delivery) {
        let mut deliveries = self.deliveries.borrow_mut();
        if !deliveries.back_mut().is_some_and(|last| last.event.kind.absorb(&delivery.event.kind)) {
            deliveries.push_back(delivery);
        }
    }
}

/// Waits for the events that are in these backlogs now, and not for later ones, which might never end.
async fn finish(backlogs: Vec<Rc<Backlog>>) {
    let goal = |backlog: &Rc<Backlog>| backlog.handled.get() + 1 + backlog.deliveries.borrow().len();
    let goals: Vec<_> = backlogs.iter().map(goal).collect();
    for (backlog, goal) in backlogs.iter().zip(goals) {
        wait_until(&backlog.advanced, || backlog.handled.get() >= goal).await;
    }
}

/// Handles `first`, and then the events of its session that have come meanwhile.
async fn work_through(executor: Rc<Executor>, first: Delivery) {
    let (to, session, backlog) = (first.to.clone(), first.event.session.clone(), Rc::<Backlog>::default());
    to.backlogs.borrow_mut().insert(session.clone(), backlog.clone());
    let _idle = OnDrop(|| {
        to.backlogs.borrow_mut().remove(&session);
        backlog.deliveries.take();
        backlog.handled.set(usize::MAX);
        backlog.advanced.notify_waiters();
    });
    let mut next = Some(first);
    while let Some(Delivery { event, mut causes, .. }) = next.filter(|_| !to.is_cancelled.get()) {
        causes.push(Rc::downgrade(&to));
        let handling = Rc::new(Handling { handlers: causes, is_over: false.into() });
        let mark = Exclusive::default();
        let scope = Scope::default().exclusive(&mark).with::<Handling>(handling.clone());
        executor.in_scope(scope, (to.handler)(&event)).await;
        handling.is_over.set(true);
        backlog.handled.update(|count| count + 1);
        next = pop(&backlog.deliveries);
        backlog.advanced.notify_waiters();
    }
}

fn pop(deliveries: &RefCell<VecDeque<Delivery>>) -> Option<Delivery> {
    deliveries.borrow_mut().pop_front()
}
