//! The finished items of a `selkie.map`, kept in the store until the whole map is done.

use std::collections::HashMap;

use mlua::{Function, Value};
use serde_json::{Value as Json, json};

use super::{Host, json};
use crate::error::{Context, Result, fail};
use crate::store;
use crate::text::digest;

pub struct Checkpoint<'a> {
    host: &'a Host,
    name: String,
    space: String,
    /// For each item, a digest of its place and content.
    keys: Vec<String>,
    results: HashMap<String, Json>,
}

impl<'a> Checkpoint<'a> {
    /// A checkpoint belongs to its name, workspace, script text, arguments and model.
    pub async fn open(host: &'a Host, name: String, function: &Function, items: &[Value]) -> Result<Self> {
        let lua = host.lua()?;
        let key = |(index, item)| {
            let item = json::from_lua(&lua, item).context(format_args!("item {}", index + 1))?;
            Ok(digest(format!("{index} {item}").as_bytes()))
        };
        let keys = items.iter().enumerate().map(key).collect::<Result<_>>()?;
        // In a host program there is no script, so the function's own code stands for it.
        let code = [host.script.borrow().as_slice(), &function.dump(true)].map(digest);
        let owner = json!([name, host.agent.folders.workspace.to_string_lossy(), code, host.default_model()]);
        let space = format!("checkpoint {}", digest(owner.to_string().as_bytes()));
        let results = host.agent.store.list(store::key(&space, "")).await?.into_iter().collect();
        if host.checkpoints.borrow().contains(&name) {
            fail!("another map is using {name:?}");
        }
        host.checkpoints.borrow_mut().push(name.clone());
        let checkpoint = Self { host, name, space, keys, results };
        checkpoint.become_latest().await.map(|()| checkpoint)
    }

    /// Warns if it starts afresh although the last checkpoint of its name has finished items.
    async fn become_latest(&self) -> Result<()> {
        let (agent, name) = (&self.host.agent, &self.name);
        let key = store::key("latest checkpoint", &format!("{name} {}", agent.folders.workspace.display()));
        match agent.store.get::<String>(key.clone()).await? {
            Some(earlier) if earlier == self.space => return Ok(()),
            Some(earlier) if self.results.is_empty() => {
                if let left @ 1.. = agent.store.list::<Json>(store::key(&earlier, "")).await?.len() {
                    let why =
                        "the script, its arguments or the model have changed; change them back to use those";
                    agent.events.warn(format!("checkpoint {name:?} has {left} finished items, but {why}"));
                }
            }
            _ => {}
        }
        agent.store.set(key, &self.space).await
    }

    /// Indexes count from 1.
    pub fn result(&self, index: usize) -> Option<&Json> {
        self.results.get(&self.keys[index - 1])
    }

    pub async fn keep(&self, index: usize, result: &Value) -> Result<()> {
        let result = json::from_lua(&self.host.lua()?, result).context("the result cannot be kept")?;
        self.host.agent.store.set(store::key(&self.space, &self.keys[index - 1]), &result).await
    }

    pub async fn clear(&self) -> Result<()> {
        self.host.agent.store.clear(store::key(&self.space, "")).await
    }
}

impl Drop for Checkpoint<'_> {
    fn drop(&mut self) {
        self.host.checkpoints.borrow_mut().retain(|name| *name != self.name);
    }
}
