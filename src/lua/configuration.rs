//! What init.lua has set up, so that it can be taken off when the file is read again, and put back if that fails.

use std::cell::RefCell;
use std::hash::Hash;

use indexmap::IndexMap;
use mlua::Lua;
use tokio_util::sync::CancellationToken;

use super::host::Host;
use super::vm::caller;

/// Each call exchanges what is set now with what it holds, so a second call reverses the first.
pub type Swap = Box<dyn FnMut(&Host)>;

#[derive(Default)]
pub struct Configuration {
    swaps: Vec<Swap>,
    /// Ends the tasks that init.lua has spawned.
    pub tasks: CancellationToken,
}

/// In scope while an init.lua runs.
pub struct Recording {
    pub configuration: RefCell<Configuration>,
    /// How deep init.lua's own code is. A plugin that it starts is deeper, and keeps what it sets up.
    pub depth: u32,
}

impl Configuration {
    /// How many changes it holds.
    pub fn len(&self) -> usize {
        self.swaps.len()
    }

    /// Takes out the changes that came after the first `count`.
    pub fn split_off(&mut self, count: usize) -> Self {
        Self { swaps: self.swaps.split_off(count), ..Self::default() }
    }

    pub fn take_off(&mut self, host: &Host) {
        self.swaps.iter_mut().rev().for_each(|swap| swap(host));
    }

    pub fn put_back(&mut self, host: &Host) {
        self.swaps.iter_mut().for_each(|swap| swap(host));
    }
}

impl Host {
    /// Makes a change by calling `swap`, and keeps that if the change is init.lua's.
    pub fn apply(&self, lua: &Lua, mut swap: impl FnMut(&Host) + 'static) {
        swap(self);
        self.remember(lua, swap);
    }

    /// Keeps the way to reverse a change that has just been made, if the change is init.lua's.
    pub fn remember(&self, lua: &Lua, swap: impl FnMut(&Host) + 'static) {
        self.if_configuring(lua, |configuration| configuration.swaps.push(Box::new(swap)));
    }

    /// Selkie's own modules are loaded only once, so what they set up stays.
    pub fn if_configuring<T>(&self, lua: &Lua, change: impl FnOnce(&mut Configuration) -> T) -> Option<T> {
        let recording = self.system.executor.scope().get::<Recording>()?;
        let is_builtin = caller(lua).is_some_and(|place| is_builtin_module(&place));
        (recording.depth == self.vm.depth() && !is_builtin)
            .then(|| change(&mut recording.configuration.borrow_mut()))
    }
}

/// By the name that errors give the file. The user's copy of one of them counts too.
fn is_builtin_module(place: &str) -> bool {
    place.starts_with("selkie/") || place.contains("/lua/selkie/")
}

/// Exchanges the entry under `key` with `held`. An entry that is replaced keeps its place.
pub fn swap_entry<K: Hash + Eq + Clone, V>(map: &RefCell<IndexMap<K, V>>, key: &K, held: &mut Option<V>) {
    *held = match held.take() {
        Some(value) => map.borrow_mut().insert(key.clone(), value),
        None => map.borrow_mut().shift_remove(key),
    };
}
