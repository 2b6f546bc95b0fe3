//! The finished items of a `selkie.map`, kept in the store until the whole map is done.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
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

impl Checkpoints {
    pub(super) fn new(system: &System) -> Self {
        Self {
            script: RefCell::default(),
            arguments: RefCell::default(),
            in_use: Rc::default(),
            store: system.store.clone(),
            events: system.events.clone(),
            folders: system.folders.clone(),
        }
    }

    /// Also gives the finished items' results, by their index from 1.
    ///
    /// A checkpoint belongs to its name, workspace, script text, arguments and model. In a host program there is no
    /// script, so the `function`'s own code counts too.
    pub async fn open(
        &self,
        name: String,
        function: &[u8],
        model: Option<String>,
        items: &[Value],
    ) -> Result<(Checkpoint, Vec<(usize, Value)>)> {
        let keys =
            items.iter().enumerate().map(|(at, item)| digest(format!("{at} {item}").as_bytes())).collect();
        let code = [digest(&self.script.borrow()), digest(function)];
        let owner = json!([name, self.folders.workspace.to_string_lossy(), code, model]);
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

        let mut stored: HashMap<_, _> =
            self.store.list(store::key(&checkpoint.space, "")).await?.into_iter().collect();
        let starts_afresh = stored.is_empty();
        let finished: Vec<_> = (1..)
            .zip(&checkpoint.keys)
            .filter_map(|(index, key)| Some((index, stored.remove(key)?)))
            .collect();
        let answers = self.open_answers(&checkpoint, &finished).await?;
        self.make_latest(&checkpoint, starts_afresh && answers.unused() == 0).await?;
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

    /// Answers belong to the name, the workspace and the arguments, so they outlast a change to the script.
    async fn open_answers(
        &self,
        checkpoint: &Checkpoint,
        finished: &[(usize, Value)],
    ) -> Result<KeptAnswers> {
        let owner =
            json!([checkpoint.name, self.folders.workspace.to_string_lossy(), *self.arguments.borrow()]);
        let space = format!("answers {}", digest(owner.to_string().as_bytes()));
        let finished = finished.iter().map(|(index, _)| checkpoint.item(*index)).collect();
        KeptAnswers::open(self.store.clone(), space, checkpoint.space.clone(), &finished).await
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
    /// Indexes count from 1.
    pub async fn keep(&self, index: usize, result: &Value) -> Result<()> {
        self.store.set(store::key(&self.space, self.item(index)), result).await
    }

    /// What stands for the item at this index.
    pub fn item(&self, index: usize) -> &str {
        &self.keys[index - 1]
    }

    pub fn answers(&self) -> Rc<KeptAnswers> {
        self.answers.get().expect("it is open").clone()
    }

    pub async fn clear(&self) -> Result<()> {
        self.store.clear(store::key(&self.space, "")).await?;
        self.answers().clear().await
    }
}

impl Drop for Checkpoint {
    fn drop(&mut self) {
        self.in_use.borrow_mut().remove(&self.name);
    }
}
