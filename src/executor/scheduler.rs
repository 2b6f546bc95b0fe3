//! Decides which task runs next on Lua's thread.
//!
//! It differs from the usual executors in two ways. A task whose timer has fired goes first, so a thousand busy
//! sessions do not make it late. And cancelling a task drops its future at once, so its processes stop at once.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Wake, Waker};
use std::time::Instant;

use futures_util::future::LocalBoxFuture;
use tokio::sync::Notify;

use super::doorbell::Doorbell;
use super::sync::locked;
use crate::error::Result;

/// After this many tasks in a row that a timer woke, another task gets a turn.
const MAX_TIMERS_IN_A_ROW: u32 = 32;

/// Later tasks have higher numbers.
pub type TaskId = u64;

/// When to wake a sleeper, and a number that tells equal times apart.
pub type Alarm = (Instant, u64);

#[derive(Default)]
pub struct Scheduler {
    tasks: RefCell<HashMap<TaskId, Entry>>,
    ready: Arc<Ready>,
    next_id: Cell<TaskId>,
    running: RefCell<Option<Arc<TaskWaker>>>,
    /// tokio's timers wake this thread when it is idle. While it is busy it need not wait for the I/O thread.
    alarms: RefCell<BTreeMap<Alarm, Waker>>,
}

struct Entry {
    /// Taken out while it is being polled.
    future: Option<LocalBoxFuture<'static, ()>>,
    waker: Arc<TaskWaker>,
    /// Its turn came while it was blocked further down the stack.
    missed_turn: bool,
}

#[derive(Default)]
struct Ready {
    queues: Mutex<Queues>,
    arrived: Notify,
}

#[derive(Default)]
struct Queues {
    timers: VecDeque<TaskId>,
    others: VecDeque<TaskId>,
    timers_in_a_row: u32,
    doorbell: Option<Doorbell>,
}

struct TaskWaker {
    id: TaskId,
    ready: Arc<Ready>,
    /// Whether a blocked call may be waiting for it.
    is_awaited: bool,
    is_queued: AtomicBool,
    is_sleeping: AtomicBool,
}

impl Scheduler {
    /// The task does not run until it is woken, or [`run`](Self::run) is called.
    pub fn add(&self, future: LocalBoxFuture<'static, ()>, is_awaited: bool) -> (TaskId, Waker) {
        let id = self.next_id.replace(self.next_id.get() + 1);
        let ready = self.ready.clone();
        let waker =
            Arc::new(TaskWaker { id, ready, is_awaited, is_queued: false.into(), is_sleeping: false.into() });
        self.tasks
            .borrow_mut()
            .insert(id, Entry { future: Some(future), waker: waker.clone(), missed_turn: false });
        (id, waker.into())
    }

    pub fn next_id(&self) -> TaskId {
        self.next_id.get()
    }

    /// Waits until one of the tasks that `may_run` is ready.
    pub async fn next(&self, may_run: impl Fn(TaskId) -> bool) -> TaskId {
        loop {
            self.ring_alarms();
            let arrived = self.ready.arrived.notified();
            if let Some(id) = self.ready.queues().pop(&may_run) {
                return id;
            }
            arrived.await;
        }
    }

    /// A task that is ready now. If there is none, the descriptor stops being readable.
    pub fn next_ready(&self) -> Option<TaskId> {
        self.ring_alarms();
        let mut queues = self.ready.queues();
        let next = queues.pop(|_| true);
        if let (None, Some(doorbell)) = (next, &mut queues.doorbell) {
            doorbell.silence();
        }
        next
    }

    pub fn descriptor(&self) -> Result<RawFd> {
        let mut queues = self.ready.queues();
        let doorbell = match &mut queues.doorbell {
            Some(doorbell) => doorbell,
            none => none.insert(Doorbell::new()?),
        };
        // Tasks may be ready already.
        doorbell.ring();
        Ok(doorbell.descriptor())
    }

    /// Polls a task once.
    pub fn run(&self, id: TaskId) {
        let (mut future, waker) = {
            let mut tasks = self.tasks.borrow_mut();
            let Some(entry) = tasks.get_mut(&id) else { return };
            entry.waker.is_queued.swap(false, Ordering::AcqRel);
            let Some(future) = entry.future.take() else {
                entry.missed_turn = true;
                return;
            };
            (future, entry.waker.clone())
        };
        waker.is_sleeping.store(false, Ordering::Relaxed);
        let outer = self.running.replace(Some(waker.clone()));
        let progress = future.as_mut().poll(&mut Context::from_waker(&waker.clone().into()));
        self.running.replace(outer);

        if progress.is_ready() {
            self.cancel(id);
        } else if let Some(entry) = self.tasks.borrow_mut().get_mut(&id) {
            entry.future = Some(future);
            if std::mem::take(&mut entry.missed_turn) {
                waker.wake();
            }
        }
    }

    /// Has `waker` woken at that time, and puts the running task first then.
    pub fn set_alarm(&self, alarm: Alarm, waker: &Waker) {
        self.alarms.borrow_mut().insert(alarm, waker.clone());
        if let Some(task) = &*self.running.borrow() {
            task.is_sleeping.store(true, Ordering::Relaxed);
        }
    }

    pub fn clear_alarm(&self, alarm: Alarm) {
        self.alarms.borrow_mut().remove(&alarm);
    }

    fn ring_alarms(&self) {
        let mut alarms = self.alarms.borrow_mut();
        while let Some(due) = alarms.first_entry().filter(|first| first.key().0 <= Instant::now()) {
            due.remove().wake();
        }
    }

    pub fn is_awaited(&self, id: TaskId) -> bool {
        self.tasks.borrow().get(&id).is_some_and(|entry| entry.waker.is_awaited)
    }

    pub fn is_running_awaited(&self) -> bool {
        self.running.borrow().as_ref().is_some_and(|waker| waker.is_awaited)
    }

    pub fn has(&self, id: TaskId) -> bool {
        self.tasks.borrow().contains_key(&id)
    }

    pub fn cancel(&self, id: TaskId) {
        // Dropping a future may cancel or start other tasks, so the map must not be borrowed then.
        let entry = self.tasks.borrow_mut().remove(&id);
        drop(entry);
    }

    pub fn cancel_all(&self) {
        drop(self.tasks.take());
    }
}

impl Ready {
    fn queues(&self) -> MutexGuard<'_, Queues> {
        locked(&self.queues)
    }
}

impl Queues {
    fn pop(&mut self, may_run: impl Fn(TaskId) -> bool) -> Option<TaskId> {
        let first = |queue: &mut VecDeque<TaskId>| queue.remove(queue.iter().position(|id| may_run(*id))?);
        if self.timers_in_a_row < MAX_TIMERS_IN_A_ROW
            && let Some(id) = first(&mut self.timers)
        {
            self.timers_in_a_row += 1;
            return Some(id);
        }
        self.timers_in_a_row = 0;
        first(&mut self.others).or_else(|| first(&mut self.timers))
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        if self.is_queued.swap(true, Ordering::AcqRel) {
            return;
        }
        let mut queues = self.ready.queues();
        if self.is_sleeping.load(Ordering::Relaxed) {
            queues.timers.push_back(self.id);
        } else {
            queues.others.push_back(self.id);
        }
        if let Some(doorbell) = &mut queues.doorbell {
            doorbell.ring();
        }
        drop(queues);
        self.ready.arrived.notify_waiters();
    }
}
