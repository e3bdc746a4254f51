//! State that a breaker needs only once it has had a transition or a response body. Many breakers
//! never do, so the state is allocated when it is first written.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use super::broken_streams::BrokenStreams;
use super::fleet;
use super::pause::Pause;
use super::traffic::OutageTraffic;
use crate::Transition;
use crate::latency::LatencyEstimate;

#[derive(Default)]
pub(super) struct RareState {
    /// Transitions that have not been delivered to listeners. The circuit adds the breaker's name.
    pub(super) outbox: VecDeque<Transition>,
    /// Kept through an outage under [`Verdict::Evidence`](crate::Verdict::Evidence).
    pub(super) traffic: Option<OutageTraffic>,
    pub(super) broken_streams: BrokenStreams,
    pub(super) pause: Pause,
    /// How long bodies keep their readers waiting.
    pub(super) bodies: LatencyEstimate,
    pub(super) fleet: fleet::FleetCounters,
}

#[derive(Default)]
pub(super) struct LazyRareState(Option<Box<RareState>>);

impl LazyRareState {
    pub(super) fn if_written(&mut self) -> Option<&mut RareState> {
        self.0.as_deref_mut()
    }
}

impl Deref for LazyRareState {
    type Target = RareState;

    fn deref(&self) -> &RareState {
        static BLANK: LazyLock<RareState> = LazyLock::new(RareState::default);
        self.0.as_deref().unwrap_or_else(|| &BLANK)
    }
}

impl DerefMut for LazyRareState {
    fn deref_mut(&mut self) -> &mut RareState {
        self.0.get_or_insert_default()
    }
}
