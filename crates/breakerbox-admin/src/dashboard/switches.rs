//! The demo's buttons, which make an upstream fail or overload it.

use std::sync::{Arc, Mutex};

use http::StatusCode;
use serde::{Deserialize, Serialize};

use crate::lock::lock;
use crate::reply::{self, ErrorReply, Reply};

/// A fault or an overload that viewers of the demo's dashboard can start and end.
pub trait Switch: Send + Sync + 'static {
    /// The switch's unique name.
    fn name(&self) -> &str;
    /// The current text of the switch's button.
    fn label(&self) -> String;
    /// Whether the fault is on.
    fn is_broken(&self) -> bool;
    /// Turns the fault on or off.
    fn set_broken(&self, broken: bool);
}

#[derive(Deserialize)]
pub(crate) struct SwitchUpdate {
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

    /// Copies the list, so that no switch is called under the lock.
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

    pub(crate) fn update(&self, update: SwitchUpdate) -> Result<Reply, ErrorReply> {
        let switch = self.all().into_iter().find(|it| it.name() == update.name);
        let switch =
            switch.ok_or_else(|| ErrorReply::new(StatusCode::NOT_FOUND, "no such switch"))?;
        switch.set_broken(update.broken);
        Ok(reply::json(
            &serde_json::json!({ "broken": switch.is_broken() }),
        ))
    }
}
