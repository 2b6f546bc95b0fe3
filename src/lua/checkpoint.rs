//! The finished items of a `selkie.map`, kept in the store until the whole map is done.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::agent::reuse::KeptAnswers;
use crate::error::{Result, fail};
use crate::event::{Events, Level};
use crate::folders::Folders;
use crate::store::{self, Store};
use crate::system::System;
use crate::text::digest;

pub struct Checkpoints {
    /// The text and arguments of the script that is being run, if any.
    pub script: RefCell<Vec<u8>>,
    pub arguments: RefCell<Vec<String>>,
    /// The names that maps are using now.
    in_use: Rc<RefCell<HashSet<String>>>,
    /// The spaces of the answers of the maps that the script has completed. It may still fail, and need them again.
    completed: RefCell<HashSet<String>>,
    store: Rc<Store>,
    events: Rc<Events>,
    folders: Arc<Folders>,
}

/// Dropping it frees its name.
pub struct Checkpoint {
    /// Set as it opens.
    answers: OnceCell<Rc<KeptAnswers>>,
    name: String,
    space: String,
    /// For each item, a digest of its place and content.
    keys: Vec<String>,
    in_use: Rc<RefCell<HashSet<String>>>,
    store: Rc<Store>,
}

/// What a map runs, beside the script.
pub struct Code {
    /// In a host program there is no script, so the function's own code counts too.
    pub function: Vec<u8>,
    /// Digests of the user's modules and instructions, by their names.
    pub sources: BTreeMap<String, String>,
}

pub struct Finished {
    /// From 1.
    pub index: usize,
    pub result: Value,
    /// The item, if the function has changed it.
    pub changed: Option<Value>,
}

impl Checkpoints {
    pub(super) fn new(system: &System) -> Self {
        Self {
            script: RefCell::default(),
            arguments: RefCell::default(),
            in_use: Rc::default(),
            completed: RefCell::default(),
            store: system.store.clone(),
            events: system.events.clone(),
            folders: system.folders.clone(),
        }
    }

    /// A checkpoint belongs to its name, workspace, script text, arguments and model.
    pub async fn open(
        &self,
        name: String,
        code: &Code,
        model: Option<String>,
        items: &[Value],
    ) -> Result<(Checkpoint, Vec<Finished>)> {
        let keys = items.iter().enumerate().map(|(at, item)| item_key(at, item)).collect();
        let digests = [digest(&self.script.borrow()), digest(&code.function)];
        let owner = json!([name, self.folders.workspace.to_string_lossy(), digests, model]);
        let space = format!("checkpoint {}", digest(owner.to_string().as_bytes()));
        if !self.in_use.borrow_mut().insert(name.clone()) {
            fail!("another map is using {name:?}");
        }
        let checkpoint = Checkpoint {
            answers: OnceCell::new(),
            name,
            space,
            keys,
            in_use: self.in_use.clone(),
            store: self.store.clone(),
        };

        self.forget_items_if_changed(&checkpoint, &code.sources).await?;
        let finished = checkpoint.finished().await?;
        let answers = self.open_answers(&checkpoint, code, &finished).await?;
        self.make_latest(&checkpoint, finished.is_empty() && answers.unused() == 0).await?;
        if answers.unused() > 0 {
            let (name, count) = (&checkpoint.name, answers.unused());
            self.events.log(
                Level::Info,
                format!("checkpoint {name:?}: {count} kept answers will not be paid for again"),
            );
        }
        checkpoint.answers.get_or_init(|| answers.into());
        if !finished.is_empty() {
            let (name, reused) = (&checkpoint.name, finished.len());
            self.events
                .log(Level::Info, format!("checkpoint {name:?}: reused {reused} of {} items", items.len()));
        }
        Ok((checkpoint, finished))
    }

    /// Deletes a checkpoint whose map is done. During a script its answers stay until the script has succeeded.
    pub async fn complete(&self, checkpoint: &Checkpoint) -> Result<()> {
        checkpoint.forget_items().await?;
        self.store.delete(checkpoint.sources_key()).await?;
        self.completed.borrow_mut().insert(checkpoint.answers().space.clone());
        let is_in_script = !self.script.borrow().is_empty();
        if is_in_script { Ok(()) } else { self.end_script(true).await }
    }

    pub async fn end_script(&self, has_succeeded: bool) -> Result<()> {
        let completed = self.completed.take();
        if has_succeeded {
            for space in completed {
                self.store.clear(store::key(&space, "")).await?;
            }
        }
        Ok(())
    }

    /// Only the sources of both runs are compared, since a module may be loaded in one run and not in the other.
    async fn forget_items_if_changed(
        &self,
        checkpoint: &Checkpoint,
        sources: &BTreeMap<String, String>,
    ) -> Result<()> {
        let earlier: BTreeMap<String, String> =
            self.store.get(checkpoint.sources_key()).await?.unwrap_or_default();
        let changed = earlier.iter().find(|(name, old)| sources.get(*name).is_some_and(|new| new != *old));
        if let Some((source, _)) = changed {
            let name = &checkpoint.name;
            self.events
                .log(Level::Info, format!("checkpoint {name:?}: all items run, since {source} changed"));
            checkpoint.forget_items().await?;
        }
        self.store.set(checkpoint.sources_key(), sources).await
    }

    /// Answers belong to the name, the workspace and the arguments, so they outlast a change to the script.
    async fn open_answers(
        &self,
        checkpoint: &Checkpoint,
        code: &Code,
        finished: &[Finished],
    ) -> Result<KeptAnswers> {
        let owner =
            json!([checkpoint.name, self.folders.workspace.to_string_lossy(), *self.arguments.borrow()]);
        let space = format!("answers {}", digest(owner.to_string().as_bytes()));
        // A script that runs a map for the second time wants new answers.
        if self.completed.borrow_mut().remove(&space) {
            self.store.clear(store::key(&space, "")).await?;
        }
        let script = digest(json!([checkpoint.space, code.sources]).to_string().as_bytes());
        let finished = finished.iter().map(|item| checkpoint.item(item.index)).collect();
        KeptAnswers::open(self.store.clone(), space, script, &finished).await
    }

    /// Warns if it starts afresh although the last checkpoint of its name has finished items.
    async fn make_latest(
        &self,
        Checkpoint { name, space, .. }: &Checkpoint,
        starts_afresh: bool,
    ) -> Result<()> {
        let key = store::key("latest checkpoint", &format!("{name} {}", self.folders.workspace.display()));
        match self.store.get::<String>(key.clone()).await? {
            Some(earlier) if earlier == *space => return Ok(()),
            Some(earlier) if starts_afresh => {
                if let left @ 1.. = self.store.list::<Value>(store::key(&earlier, "")).await?.len() {
                    let why =
                        "the script, its arguments or the model have changed; change them back to use those";
                    self.events.warn(format!("checkpoint {name:?} has {left} finished items, but {why}"));
                }
            }
            _ => {}
        }
        self.store.set(key, space).await
    }
}

impl Checkpoint {
    /// Indexes count from 1. `item` is the item as the function has left it.
    pub async fn keep(&self, index: usize, result: &Value, item: Option<&Value>) -> Result<()> {
        if let Some(changed) = item.filter(|item| item_key(index - 1, item) != self.item(index)) {
            self.store.set(store::key(&self.changes_space(), self.item(index)), changed).await?;
        }
        self.store.set(store::key(&self.space, self.item(index)), result).await
    }

    /// What stands for the item at this index.
    pub fn item(&self, index: usize) -> &str {
        &self.keys[index - 1]
    }

    pub fn answers(&self) -> Rc<KeptAnswers> {
        self.answers.get().expect("it is open").clone()
    }

    async fn finished(&self) -> Result<Vec<Finished>> {
        let read = async |space: &str| -> Result<HashMap<String, Value>> {
            Ok(self.store.list(store::key(space, "")).await?.into_iter().collect())
        };
        let (mut results, mut changes) = (read(&self.space).await?, read(&self.changes_space()).await?);
        let finished = |(index, key)| {
            Some(Finished { index, result: results.remove(key)?, changed: changes.remove::<String>(key) })
        };
        Ok((1..).zip(&self.keys).filter_map(finished).collect())
    }

    async fn forget_items(&self) -> Result<()> {
        self.store.clear(store::key(&self.space, "")).await?;
        self.store.clear(store::key(&self.changes_space(), "")).await
    }

    fn changes_space(&self) -> String {
        format!("changed items of {}", self.space)
    }

    fn sources_key(&self) -> String {
        store::key("checkpoint sources", &self.space)
    }
}

fn item_key(place: usize, item: &Value) -> String {
    digest(format!("{place} {item}").as_bytes())
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        self.in_use.borrow_mut().remove(&self.name);
    }
}
