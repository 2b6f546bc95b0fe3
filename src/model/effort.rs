//! How hard a model thinks, and what that adds to a request.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Model;
use crate::error::{Error, Result};

/// How hard a model thinks before it answers.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[allow(missing_docs, reason = "the levels speak for themselves")]
pub enum Effort {
    /// As hard as the model does when nothing is said.
    #[default]
    Default,
    Off,
    Low,
    Medium,
    High,
    Max,
}

impl Effort {
    pub(crate) fn named(name: &str) -> Result<Self> {
        Self::deserialize(Value::from(name)).map_err(|_| {
            Error::new(format!("there is no effort {name:?}; use off, low, medium, high, max or default"))
        })
    }

    pub(crate) fn is_default(&self) -> bool {
        *self == Self::Default
    }
}

impl Model {
    /// The efforts that it takes, the lowest first.
    pub fn efforts(&self) -> Vec<Effort> {
        let efforts = self.provider.efforts.iter().flatten().map(|(effort, _)| *effort);
        efforts.filter(|effort| !effort.is_default()).collect()
    }

    /// The fields that `wanted` adds to a request's body.
    pub fn effort_fields(&self, wanted: Effort) -> Option<&Map<String, Value>> {
        self.provider.efforts.as_ref()?.get(&self.nearest_effort(wanted))
    }

    /// What to tell the user if this model lacks the effort that they want.
    pub fn effort_warning(&self, wanted: Effort) -> Option<String> {
        let id = &self.id;
        match self.nearest_effort(wanted) {
            used if used == wanted => None,
            Effort::Default if wanted == Effort::Off => None,
            Effort::Default => Some(format!(
                "{id} has no effort setting, so {wanted} is not sent; `selkie models reasoning` lists models that have one"
            )),
            used => {
                let efforts: Vec<_> = self.efforts().iter().map(Effort::to_string).collect();
                Some(format!(
                    "{id} has no effort {wanted}, so {used} is used; it takes {}",
                    efforts.join(", ")
                ))
            }
        }
    }

    /// The lowest effort that is at least `wanted`, or else the highest.
    fn nearest_effort(&self, wanted: Effort) -> Effort {
        if wanted.is_default() {
            return wanted;
        }
        let efforts = self.efforts();
        efforts.iter().find(|effort| **effort >= wanted).or(efforts.last()).copied().unwrap_or_default()
    }
}
