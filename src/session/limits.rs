//! Bounds on steps, tokens and cost.

use std::cell::Cell;
use std::rc::Rc;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::executor::Scope;

/// Bounds on one turn. There are none by default.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub struct Limits {
    /// The most requests to the model.
    pub max_steps: Option<u64>,
    /// The most tokens, sent and generated together.
    pub max_tokens: Option<u64>,
    /// The most dollars, with those of sub-agents. As a session's option it is for all its turns together.
    pub max_cost: Option<f64>,
}

impl Limits {
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            max_steps: self.max_steps.or(other.max_steps),
            max_tokens: self.max_tokens.or(other.max_tokens),
            max_cost: self.max_cost.or(other.max_cost),
        }
    }

    pub(crate) fn check(self, steps: u64, tokens: u64) -> Result<()> {
        let reached = match (self.max_steps, self.max_tokens) {
            (Some(most), _) if steps >= most => format!("{most} steps"),
            (_, Some(most)) if tokens >= most => format!("{most} tokens"),
            _ => return Ok(()),
        };
        Err(Error::Limit(format!("stopped at the limit of {reached}")))
    }
}

/// Dollars that some piece of work may spend.
pub struct Budget {
    /// Whose it is, as an error names it.
    owner: &'static str,
    limit: f64,
    spent: Cell<f64>,
    /// Whether a reply has come whose cost is not known.
    is_unpriced: Cell<bool>,
    has_refused: Cell<bool>,
}

/// In scope: the budgets of all the work that the running code is part of.
struct Budgets(Vec<Rc<Budget>>);

impl Budget {
    pub fn new(owner: &'static str, limit: f64) -> Result<Rc<Self>> {
        if limit.is_nan() || limit < 0.0 {
            return Err(Error::new(format!("{owner} must be 0 or more dollars")));
        }
        Ok(Rc::new(Self {
            owner,
            limit,
            spent: Cell::default(),
            is_unpriced: false.into(),
            has_refused: false.into(),
        }))
    }

    /// Those of `scope` and of `more`, each once.
    pub fn all(scope: &Scope, more: impl IntoIterator<Item = Option<Rc<Self>>>) -> Vec<Rc<Self>> {
        let mut all = scope.get::<Budgets>().map(|outer| outer.0.clone()).unwrap_or_default();
        for budget in more.into_iter().flatten() {
            if !all.iter().any(|other| Rc::ptr_eq(other, &budget)) {
                all.push(budget);
            }
        }
        all
    }

    /// A scope in which these budgets hold too.
    pub fn within(scope: Scope, more: impl IntoIterator<Item = Option<Rc<Self>>>) -> Scope {
        let all = Self::all(&scope, more);
        if all.is_empty() { scope } else { scope.with::<Budgets>(Budgets(all)) }
    }

    /// Refuses a request once the money is gone.
    pub fn check(&self) -> Result<()> {
        if self.spent.get() >= self.limit || self.is_unpriced.get() {
            self.has_refused.set(true);
        }
        self.refusal().map_or(Ok(()), Err)
    }

    /// The error, if it has refused a request.
    pub fn refusal(&self) -> Option<Error> {
        let (owner, limit, spent) = (self.owner, self.limit, self.spent.get());
        let reason = if !self.has_refused.get() {
            return None;
        } else if spent >= limit {
            format!("stopped at the limit of ${limit} ({owner}); ${spent:.4} is spent")
        } else {
            format!(
                "stopped, because {owner} cannot be kept without the model's prices; give `prices` to `selkie.provider`"
            )
        };
        Some(Error::Limit(reason))
    }

    pub fn charge(&self, cost: Option<f64>) {
        self.spent.update(|spent| spent + cost.unwrap_or_default());
        self.is_unpriced.update(|was| was || cost.is_none());
    }
}
