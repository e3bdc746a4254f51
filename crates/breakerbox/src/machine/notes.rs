//! State that a breaker needs only once it has had a transition or a response body. Many breakers
//! never do, so the state is allocated when it is first written.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use super::breakage::Breakage;
use super::fleet;
use super::pause::Pause;
use super::traffic::Traffic;
use crate::Transition;
use crate::latency::Latency;

#[derive(Default)]
pub(super) struct Notes {
    /// Transitions that have not been delivered to listeners. The circuit adds the breaker's name.
    pub(super) outbox: VecDeque<Transition>,
    /// Kept through an outage under [`Verdict::Evidence`](crate::Verdict::Evidence).
    pub(super) traffic: Option<Traffic>,
    pub(super) breakage: Breakage,
    pub(super) pause: Pause,
    /// How long bodies keep their readers waiting.
    pub(super) bodies: Latency,
    pub(super) fleet: fleet::Counters,
}

#[derive(Default)]
pub(super) struct LazyNotes(Option<Box<Notes>>);

impl LazyNotes {
    pub(super) fn if_written(&mut self) -> Option<&mut Notes> {
        self.0.as_deref_mut()
    }
}

impl Deref for LazyNotes {
    type Target = Notes;

    fn deref(&self) -> &Notes {
        static BLANK: LazyLock<Notes> = LazyLock::new(Notes::default);
        self.0.as_deref().unwrap_or_else(|| &BLANK)
    }
}

impl DerefMut for LazyNotes {
    fn deref_mut(&mut self) -> &mut Notes {
        self.0.get_or_insert_default()
    }
}
