//! From a model's name to a model, through the user's providers and the presets.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;
use mlua::{Function, Table, Value};
use tokio::sync::OnceCell;

use super::{Host, json};
use crate::error::{Context, Result, fail};
use crate::event::Level;
use crate::model::{Model, Provider};

/// A provider's fields that are functions.
pub const FUNCTIONS: [&str; 2] = ["detect", "prepare"];

/// Sessions that ask for one model at once share its preparation.
type Slot = Rc<OnceCell<Rc<Model>>>;

#[derive(Default)]
pub struct Models {
    providers: RefCell<IndexMap<String, Table>>,
    ready: RefCell<HashMap<Option<String>, Slot>>,
}

impl Host {
    pub fn add_provider(&self, provider: Table) -> Result<()> {
        self.agent.sandbox.key_variables.borrow_mut().extend(provider.get::<Option<String>>("api_key_env")?);
        self.models.providers.borrow_mut().insert(provider.get("name")?, provider);
        self.models.ready.take();
        Ok(())
    }

    /// The default model's name, if one has been named.
    pub fn default_model(&self) -> Option<String> {
        self.agent.named_model.clone().or_else(|| self.settings.borrow().model.clone())
    }

    pub async fn resolve_model(&self, name: Option<String>) -> Result<Rc<Model>> {
        let name = self.only_model.borrow().clone().or(name).or_else(|| self.default_model());
        let cell = self.models.ready.borrow_mut().entry(name.clone()).or_default().clone();
        let resolve = async || match name {
            Some(name) => self.prepare(&name).await,
            None => self.detect().await,
        };
        cell.get_or_try_init(resolve).await.cloned()
    }

    /// The user's providers, then the presets that they do not replace.
    fn providers(&self) -> Result<IndexMap<String, Table>> {
        let mut providers = self.models.providers.borrow().clone();
        for preset in self.require::<Vec<Table>>("selkie.providers")? {
            providers.entry(preset.get("name")?).or_insert(preset);
        }
        Ok(providers)
    }

    async fn prepare(&self, id: &str) -> Result<Rc<Model>> {
        let (provider, name) = id.split_once('/').unwrap_or((id, ""));
        let own = self.models.providers.borrow().get(provider).cloned();
        let Some(table) =
            own.map_or_else(|| self.providers().map(|all| all.get(provider).cloned()), |own| Ok(Some(own)))?
        else {
            let known = self.providers()?.into_keys().collect::<Vec<_>>().join(", ");
            fail!("unknown model {id:?}: write PROVIDER/NAME, where PROVIDER is one of {known}");
        };
        let name = match (name, table.get::<Option<Function>>("detect")?) {
            ("", Some(detect)) => self.call::<Option<String>>(&detect, true).await?.unwrap_or_default(),
            _ => name.into(),
        };
        if name.is_empty() {
            fail!("unknown model {id:?}: write {provider}/NAME");
        }
        let changes: Option<Table> = match table.get::<Option<Function>>("prepare")? {
            Some(prepare) => {
                self.call(&prepare, name.as_str()).await.context(format_args!("{provider}/{name}"))?
            }
            None => None,
        };
        let (lua, mut fields) = (self.lua()?, serde_json::Map::new());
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
        for (provider, table) in self.providers()? {
            if let Some(detect) = table.get::<Option<Function>>("detect")?
                && let Some(name) = self.call::<Option<String>>(&detect, false).await?
            {
                self.agent.events.log(Level::Info, format!("using {provider}/{name}"));
                return self.prepare(&format!("{provider}/{name}")).await;
            }
        }
        fail!(
            "no model: set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, start Ollama or llama.cpp, \
             or pass `-m local` to run a small model on this machine"
        )
    }
}
