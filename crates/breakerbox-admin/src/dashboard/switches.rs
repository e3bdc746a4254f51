//! The demo's buttons, which make an upstream fail or overload it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use derive_more::Debug;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A fault or an overload that viewers of the demo's dashboard can start and end.
#[derive(Debug)]
pub struct Switch {
    name: &'static str,
    labels: [String; 2],
    is_on: AtomicBool,
    was_pressed: AtomicBool,
    #[debug(skip)]
    on_change: Box<dyn Fn(bool) + Send + Sync>,
}

#[derive(Serialize)]
pub(crate) struct Button {
    name: &'static str,
    broken: bool,
    label: String,
}

/// The body of a request that presses a button.
#[derive(Deserialize)]
pub(crate) struct Press {
    name: String,
    broken: bool,
}

impl Switch {
    /// Creates a switch that is off. `labels` are the button's texts while the switch is off and while it is on.
    pub fn new(
        name: &'static str,
        labels: [String; 2],
        on_change: impl Fn(bool) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            name,
            labels,
            is_on: false.into(),
            was_pressed: false.into(),
            on_change: Box::new(on_change),
        })
    }

    /// Whether the fault is on.
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Whether a viewer has ever pressed the button.
    pub fn was_pressed(&self) -> bool {
        self.was_pressed.load(Relaxed)
    }

    /// Turns the fault on or off.
    pub fn set(&self, is_on: bool) {
        if self.is_on.swap(is_on, Relaxed) != is_on {
            (self.on_change)(is_on);
        }
    }

    pub(crate) fn button(&self) -> Button {
        let broken = self.is_on();
        Button {
            name: self.name,
            broken,
            label: self.labels[usize::from(broken)].clone(),
        }
    }
}

impl Press {
    /// Returns the answer, or `None` if there is no such switch.
    pub(crate) fn apply(&self, switches: &[Arc<Switch>]) -> Option<Value> {
        let switch = switches.iter().find(|it| it.name == self.name)?;
        switch.was_pressed.store(true, Relaxed);
        switch.set(self.broken);
        Some(json!({ "broken": self.broken }))
    }
}
