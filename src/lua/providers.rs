//! From a model's name to a model. lua/selkie/models works out its fields from the user's providers and the presets.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;
use mlua::{Function, Table, Value};
use tokio::sync::OnceCell;

use super::configuration::swap_entry;
use super::json;
use super::vm::{Callback, Vm};
use crate::error::{Context, Error, Result};
use crate::model::{FetchKey, Model, Provider};
use crate::process::sandbox::Sandbox;
use crate::system::System;

/// Sessions that ask for one model at once share its preparation.
type Slot = Rc<OnceCell<Rc<Model>>>;

pub struct Providers {
    /// The model that `selkie.setup` has named.
    pub configured_model: RefCell<Option<String>>,
    /// The model that every name leads to, so that tests stay offline.
    pub only_model: RefCell<Option<String>>,
    /// The models of the recording that is playing, if one is. Every name then leads to one of them.
    pub replayed: RefCell<Option<Vec<Rc<Model>>>>,
    pub embedding_model: RefCell<Option<String>>,
    /// The model that the user named for this run.
    named_model: Option<String>,
    added: RefCell<IndexMap<String, Table>>,
    ready: RefCell<HashMap<Option<String>, Slot>>,
    vm: Rc<Vm>,
    sandbox: Rc<Sandbox>,
}

impl Providers {
    pub(super) fn new(system: &System, vm: &Rc<Vm>, named_model: Option<String>) -> Self {
        Self {
            configured_model: RefCell::default(),
            only_model: RefCell::default(),
            replayed: RefCell::default(),
            embedding_model: RefCell::default(),
            named_model,
            added: RefCell::default(),
            ready: RefCell::default(),
            vm: vm.clone(),
            sandbox: system.sandbox.clone(),
        }
    }

    /// Exchanges the provider of this name with `held`.
    pub fn swap(&self, name: &String, held: &mut Option<Table>) {
        if let Some(Ok(Value::String(variable))) = held.as_ref().map(|provider| provider.get("api_key_env")) {
            self.hide_from_commands(variable.to_string_lossy());
        }
        swap_entry(&self.added, name, held);
        self.ready.take();
    }

    /// The default model's name, if one has been named.
    pub fn default_model(&self) -> Option<String> {
        self.named_model.clone().or_else(|| self.configured_model.borrow().clone())
    }

    pub async fn resolve(&self, name: Option<String>) -> Result<Rc<Model>> {
        if let Some(models) = &*self.replayed.borrow() {
            return closest(models, name.or_else(|| self.default_model()));
        }
        let name = self.only_model.borrow().clone().or(name).or_else(|| self.default_model());
        let cell = self.ready.borrow_mut().entry(name.clone()).or_default().clone();
        cell.get_or_try_init(|| self.prepare(name)).await.cloned()
    }

    /// The models that the user can reach and that match `query`, or with `all` every one that is known.
    pub async fn list(&self, query: String, all: bool) -> Result<Table> {
        self.vm.call_module("selkie.models.listing", "list", (self.added(), query, all)).await
    }

    async fn prepare(&self, id: Option<String>) -> Result<Rc<Model>> {
        let (name, fields, fetch_key): (String, Table, Option<Function>) =
            self.vm.call_module("selkie.models.resolve", "model", (self.added(), id)).await?;
        let id = format!("{}/{name}", fields.get::<String>("name")?);
        let fields = json::from_lua(&self.vm.lua()?, &Value::Table(fields)).context(&id)?;
        let provider: Provider = serde_path_to_error::deserialize(fields).context(&id)?;
        if let Some(variable) = &provider.api_key_env {
            self.hide_from_commands(variable.clone());
        }
        let fetch_key = fetch_key.map(|function| -> FetchKey {
            let callback = Callback::new(&self.vm, function);
            Box::new(move || callback.call(|_, _| Ok(()), |_, key: String| Ok(key)))
        });
        Ok(Model::new(provider, &name, fetch_key)?.into())
    }

    fn added(&self) -> Vec<Table> {
        self.added.borrow().values().cloned().collect()
    }

    fn hide_from_commands(&self, key_variable: String) {
        self.sandbox.key_variables.borrow_mut().insert(key_variable);
    }
}

/// The recorded model of that name or provider, or else the first.
fn closest(models: &[Rc<Model>], name: Option<String>) -> Result<Rc<Model>> {
    let named = |is_it: fn(&Model, &str) -> bool| {
        models.iter().find(|model| name.as_ref().is_some_and(|name| is_it(model, name)))
    };
    let found =
        named(|model, name| model.id == name).or_else(|| named(|model, name| model.provider.name == name));
    found.or(models.first()).cloned().ok_or_else(|| Error::new("the recording holds no request"))
}
