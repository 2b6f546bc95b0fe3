//! A provider's key: a fixed one, or one that is fetched again when the server refuses it.

use std::cell::RefCell;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use tokio::sync::OnceCell;

use super::Provider;
use crate::error::{Result, fail};

pub type FetchKey = Box<dyn Fn() -> LocalBoxFuture<'static, Result<String>>>;

pub enum Key {
    Fixed(Option<String>),
    /// Requests that need the key at the same time share one fetch.
    Fetched {
        fetch: FetchKey,
        latest: RefCell<Rc<OnceCell<String>>>,
    },
}

impl Key {
    /// `id` names the model, for the error.
    pub fn new(provider: &Provider, fetch: Option<FetchKey>, id: &str) -> Result<Self> {
        if let Some(fetch) = fetch {
            return Ok(Self::Fetched { fetch, latest: RefCell::default() });
        }
        Ok(Self::Fixed(match (&provider.api_key, &provider.api_key_env) {
            (Some(key), _) => Some(key.clone()),
            (None, None) => None,
            (None, Some(variable)) => match std::env::var(variable) {
                Ok(key) if !key.trim().is_empty() => Some(key),
                _ => fail!("{id} needs a key: set {variable}"),
            },
        }))
    }

    pub async fn get(&self) -> Result<Option<String>> {
        match self {
            Self::Fixed(key) => Ok(key.clone()),
            Self::Fetched { fetch, latest } => {
                let latest = latest.borrow().clone();
                Ok(Some(latest.get_or_try_init(fetch).await?.clone()))
            }
        }
    }

    pub fn known(&self) -> Option<String> {
        match self {
            Self::Fixed(key) => key.clone(),
            Self::Fetched { latest, .. } => latest.borrow().get().cloned(),
        }
    }

    /// Forgets a key that the server has refused. Returns whether there may be another.
    pub fn expire(&self, refused: Option<&String>) -> bool {
        let Self::Fetched { latest, .. } = self else { return false };
        // Another request may have replaced it already.
        if latest.borrow().get() == refused {
            latest.take();
        }
        true
    }
}
