//! The demo's buttons, which make an upstream fail or overload it.

use std::sync::{Arc, Mutex};

use http::StatusCode;
use serde::{Deserialize, Serialize};

use crate::lock::lock;
use crate::reply::{self, Refusal, Reply};

/// Trouble that viewers of the dashboard can start and end.
pub trait Switch: Send + Sync + 'static {
    /// What tells it from the others.
    fn name(&self) -> &str;
    /// What its button says now.
    fn label(&self) -> String;
    /// Whether it is broken now.
    fn is_broken(&self) -> bool;
    /// Breaks or mends it.
    fn set_broken(&self, broken: bool);
}

#[derive(Deserialize)]
pub(crate) struct Update {
    name: String,
    broken: bool,
}

#[derive(Serialize)]
pub(crate) struct Button {
    name: String,
    broken: bool,
    label: String,
}

#[derive(Default)]
pub(crate) struct Switches(Mutex<Vec<Arc<dyn Switch>>>);

impl Switches {
    pub(crate) fn add(&self, switch: Arc<dyn Switch>) {
        lock(&self.0).push(switch);
    }

    /// A copy, so that no switch is called under the lock.
    fn all(&self) -> Vec<Arc<dyn Switch>> {
        lock(&self.0).clone()
    }

    pub(crate) fn buttons(&self) -> Vec<Button> {
        let button = |switch: &Arc<dyn Switch>| Button {
            name: switch.name().to_owned(),
            broken: switch.is_broken(),
            label: switch.label(),
        };
        self.all().iter().map(button).collect()
    }

    pub(crate) fn update(&self, update: Update) -> Result<Reply, Refusal> {
        let switch = self
            .all()
            .into_iter()
            .find(|switch| switch.name() == update.name);
        let switch = switch.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "no such switch"))?;
        switch.set_broken(update.broken);
        Ok(reply::json(
            &serde_json::json!({ "broken": switch.is_broken() }),
        ))
    }
}
