//! From a model's name to a model, through the user's providers and the presets.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;
use mlua::{Function, Table, Value};
use tokio::sync::OnceCell;

use super::json;
use super::vm::Vm;
use crate::error::{Context, Result, fail};
use crate::event::{Events, Level};
use crate::model::{Model, Provider};
use crate::process::sandbox::Sandbox;
use crate::system::System;

/// A provider's fields that are functions.
pub const FUNCTIONS: [&str; 2] = ["detect", "prepare"];

/// Sessions that ask for one model at once share its preparation.
type Slot = Rc<OnceCell<Rc<Model>>>;

pub struct Providers {
    /// The model that `selkie.setup` has named.
    pub configured_model: RefCell<Option<String>>,
    /// The model that every name leads to, so that tests stay offline.
    pub only_model: RefCell<Option<String>>,
    /// The model that the user named for this run.
    named_model: Option<String>,
    added: RefCell<IndexMap<String, Table>>,
    ready: RefCell<HashMap<Option<String>, Slot>>,
    vm: Rc<Vm>,
    sandbox: Rc<Sandbox>,
    events: Rc<Events>,
}

impl Providers {
    pub(super) fn new(system: &System, vm: &Rc<Vm>, named_model: Option<String>) -> Self {
        Self {
            configured_model: RefCell::default(),
            only_model: RefCell::default(),
            named_model,
            added: RefCell::default(),
            ready: RefCell::default(),
            vm: vm.clone(),
            sandbox: system.sandbox.clone(),
            events: system.events.clone(),
        }
    }

    pub fn add(&self, provider: Table) -> Result<()> {
        self.sandbox.key_variables.borrow_mut().extend(provider.get::<Option<String>>("api_key_env")?);
        self.added.borrow_mut().insert(provider.get("name")?, provider);
        self.ready.take();
        Ok(())
    }

    /// The default model's name, if one has been named.
    pub fn default_model(&self) -> Option<String> {
        self.named_model.clone().or_else(|| self.configured_model.borrow().clone())
    }

    pub async fn resolve(&self, name: Option<String>) -> Result<Rc<Model>> {
        let name = self.only_model.borrow().clone().or(name).or_else(|| self.default_model());
        let cell = self.ready.borrow_mut().entry(name.clone()).or_default().clone();
        let resolve = async || match name {
            Some(name) => self.prepare(&name).await,
            None => self.detect().await,
        };
        cell.get_or_try_init(resolve).await.cloned()
    }

    /// The user's providers, then the presets that they do not replace.
    async fn all(&self) -> Result<IndexMap<String, Table>> {
        let mut providers = self.added.borrow().clone();
        for preset in self.vm.require::<Vec<Table>>("selkie.providers").await? {
            providers.entry(preset.get("name")?).or_insert(preset);
        }
        Ok(providers)
    }

    /// `id` is the model's whole name, for the error.
    async fn find(&self, provider: &str, id: &str) -> Result<Table> {
        if let Some(own) = self.added.borrow().get(provider) {
            return Ok(own.clone());
        }
        let mut all = self.all().await?;
        let Some(preset) = all.shift_remove(provider) else {
            let known = all.into_keys().collect::<Vec<_>>().join(", ");
            fail!("unknown model {id:?}: write PROVIDER/NAME, where PROVIDER is one of {known}");
        };
        Ok(preset)
    }

    async fn prepare(&self, id: &str) -> Result<Rc<Model>> {
        let (provider, name) = id.split_once('/').unwrap_or((id, ""));
        let table = self.find(provider, id).await?;
        let name = match (name, table.get::<Option<Function>>("detect")?) {
            ("", Some(detect)) => self.vm.call::<Option<String>>(&detect, true).await?.unwrap_or_default(),
            _ => name.into(),
        };
        if name.is_empty() {
            fail!("unknown model {id:?}: write {provider}/NAME");
        }
        let changes: Option<Table> = match table.get::<Option<Function>>("prepare")? {
            Some(prepare) => {
                self.vm.call(&prepare, name.as_str()).await.context(format_args!("{provider}/{name}"))?
            }
            None => None,
        };
        let (lua, mut fields) = (self.vm.lua()?, serde_json::Map::new());
        for pair in
            [Some(&table), changes.as_ref()].into_iter().flatten().flat_map(Table::pairs::<String, Value>)
        {
            let (key, value) = pair?;
            match (FUNCTIONS.contains(&&*key), value) {
                (true, _) => {}
                (_, Value::Boolean(false)) => drop(fields.remove(&key)),
                (_, value) => drop(fields.insert(key, json::from_lua(&lua, &value)?)),
            }
        }
        let provider: Provider =
            serde_path_to_error::deserialize(serde_json::Value::Object(fields)).context(id)?;
        Ok(Model::new(provider, &name)?.into())
    }

    async fn detect(&self) -> Result<Rc<Model>> {
        for (provider, table) in self.all().await? {
            if let Some(detect) = table.get::<Option<Function>>("detect")?
                && let Some(name) = self.vm.call::<Option<String>>(&detect, false).await?
            {
                self.events.log(Level::Info, format!("using {provider}/{name}"));
                return self.prepare(&format!("{provider}/{name}")).await;
            }
        }
        fail!(
            "no model: set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, start Ollama or llama.cpp, \
             or pass `-m local` to run a small model on this machine"
        )
    }
}
