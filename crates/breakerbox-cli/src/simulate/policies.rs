//! One client's policies under test, with their own clock and a record of the breaker's transitions.

use std::pin::Pin;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use breakerbox::adapter::Permits;
use breakerbox::internals::Claim;
use breakerbox::{Breaker, Bulkhead, BulkheadPermit, Clock, Mode, Rejected, Sleep, State, Timer};

use super::contenders::{BulkheadKind, Contender};
use crate::output::CommandError;

/// A manual clock that can be set to any time. It takes no lock, since it is read several times for each call.
#[derive(Clone, Default)]
pub(super) struct SimulatedClock(Arc<AtomicU64>);

impl SimulatedClock {
    pub(super) fn set(&self, nanos: u64) {
        self.0.store(nanos, Relaxed);
    }
}

impl Clock for SimulatedClock {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}

/// The simulator polls waiting calls at each event, so a sleep never needs to wake its task.
impl Timer for SimulatedClock {
    fn sleep_until(&self, _: Duration) -> Sleep {
        Box::pin(std::future::pending())
    }
}

/// An attempt's wait for the slot of a less important call.
pub(super) type SlotWait = Pin<Box<dyn Future<Output = Result<BulkheadPermit, Rejected>>>>;

/// What a scenario tells a client's bulkhead.
#[derive(Clone, Copy, Default)]
pub(super) struct BulkheadHints {
    /// The pipeline's timeout.
    pub(super) timeout: Option<u64>,
    /// The client's share of twice the dependency's workers.
    pub(super) sized_limit: u32,
}

pub(super) struct ClientPolicies {
    pub(super) breaker: Breaker,
    pub(super) bulkhead: Option<Bulkhead>,
    pub(super) clock: SimulatedClock,
    /// The states that the breaker has entered, each with its time.
    pub(super) transitions: mpsc::Receiver<(u64, State)>,
}

impl ClientPolicies {
    pub(super) fn new(
        contender: &Contender,
        seed: u64,
        hints: BulkheadHints,
    ) -> Result<Self, CommandError> {
        let clock = SimulatedClock::default();
        let (sender, transitions) = mpsc::channel();
        let time = clock.0.clone();
        let invalid = |error| CommandError::Input(format!("{}: {error}", contender.name));
        let bulkhead = contender.limit.map(|limit| match limit {
            BulkheadKind::Adaptive => Bulkhead::adaptive_builder().clock(clock.clone()),
            BulkheadKind::Fixed(calls) => Bulkhead::builder(calls),
            BulkheadKind::Sized => Bulkhead::builder(hints.sized_limit.max(1)),
        });
        let bulkhead = bulkhead.map(|it| it.build()).transpose().map_err(invalid)?;
        if let Some((bulkhead, timeout)) = bulkhead.as_ref().zip(hints.timeout) {
            bulkhead.set_timeout(Duration::from_nanos(timeout));
        }
        let breaker = Breaker::builder()
            .settings(contender.settings.clone().unwrap_or_default())
            .clock(clock.clone())
            .seed(seed)
            .on_state_change(move |transition| _ = sender.send((time.load(Relaxed), transition.to)))
            .build()
            .map_err(invalid)?;
        if contender.settings.is_none() {
            breaker.set_mode(Mode::Disabled);
        }
        Ok(Self {
            breaker,
            bulkhead,
            clock,
            transitions,
        })
    }

    /// Admits an attempt by the steps that a pipeline takes.
    pub(super) fn admit(&self) -> Result<Permits, Rejected> {
        self.admit_with(self.slot()?)
    }

    /// Gives the slot that `claim` can have at once, if there is a bulkhead, or else the wait for a slot.
    pub(super) fn ask_for_slot(&self, claim: Claim) -> Result<Option<BulkheadPermit>, SlotWait> {
        let Some(bulkhead) = &self.bulkhead else {
            return Ok(None);
        };
        bulkhead.take_free_slot(claim).map(Some).ok_or_else(|| {
            let (bulkhead, clock) = (bulkhead.clone(), self.clock.clone());
            Box::pin(async move { bulkhead.acquire_async_as(claim, Some(&clock), None).await })
                as SlotWait
        })
    }

    pub(super) fn admit_with(&self, slot: Option<BulkheadPermit>) -> Result<Permits, Rejected> {
        let mut permits = Permits {
            slot,
            ..Permits::default()
        };
        permits.admit([None, Some(&self.breaker)], None)?;
        Ok(permits)
    }

    /// `None` if there is no bulkhead.
    pub(super) fn slot(&self) -> Result<Option<BulkheadPermit>, Rejected> {
        (self.bulkhead.as_ref().map(Bulkhead::try_acquire)).transpose()
    }

    pub(super) fn limit(&self) -> Option<u32> {
        self.bulkhead.as_ref()?.limit()
    }
}
