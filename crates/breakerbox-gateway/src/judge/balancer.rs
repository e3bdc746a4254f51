//! Choosing among a service's instances.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use breakerbox::{Mode, Registry, State};

use super::instance::{Check, Health, Instance};
use super::{Call, Judge, Request, Results, Scope};

/// Sends each request to the least busy instance that is well.
pub struct Balancer {
    pub(crate) judge: Arc<Judge>,
    /// The place of the first among equals.
    turn: AtomicUsize,
    choices: AtomicU64,
}

/// The least is chosen.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_out: bool,
    check: Check,
    tries: usize,
    /// The instance's share is limited, and it has had that share for now.
    is_held_back: bool,
    load: usize,
    has_no_limit: bool,
}

/// An instance that a request keeps busy until this is dropped.
pub struct Choice<'a> {
    /// The instance's place among those of the balancer.
    pub place: usize,
    health: &'a Health,
    began: u64,
}

impl Balancer {
    /// The instances keep their order.
    pub fn new(registry: &Registry, instances: Vec<Instance>, results: Results) -> Self {
        let numbers = instances.iter().map(|it| it.health.chosen_at.load(Relaxed));
        Self {
            choices: numbers.max().unwrap_or(0).into(),
            turn: AtomicUsize::new(0),
            judge: Judge::new(registry, Scope::Service(instances), results),
        }
    }

    /// Begins a call to the best instance whose place is not among `failed`, and adds it to the
    /// instances that the request has `tried`.
    ///
    /// If no breaker admits the call or no instance is well, all are tried but those forced open. Whether
    /// the service as a whole is called is for the route's breaker to say, and its probes must get through.
    pub fn choose(
        &self,
        request: &Request<'_>,
        is_websocket: bool,
        failed: &[usize],
        tried: &mut Vec<u64>,
    ) -> Option<(Choice<'_>, Call)> {
        let (instances, first) = (self.judge.instances(), self.turn.load(Relaxed));
        let mut without_probe = Vec::new();
        loop {
            let best = |holds_back: bool| {
                let places = (first..instances.len()).chain(0..first);
                let ranks = places
                    .filter(|it| !failed.contains(it))
                    .filter_map(|place| {
                        let (key, has_probe) =
                            (instances[place].key(), !without_probe.contains(&place));
                        let mut rank = self.rank(&instances[place], has_probe, is_websocket)?;
                        rank.tries = tried.iter().filter(|it| **it == key).count();
                        rank.is_held_back &= holds_back;
                        Some((rank, place))
                    });
                ranks.min_by_key(|(rank, _)| *rank)
            };
            let (mut rank, mut place) = best(true)?;
            // Holding an instance back is no help if the request would wait at a stalled one.
            if instances[place].health.is_stalled() {
                (rank, place) = best(false)?;
            }
            let instance = &instances[place];
            let (keys, _) = self.judge.look_up(request, instance.key());
            let breaker = Some(&instance.breaker).filter(|_| !rank.is_out);
            let Ok(call) = Call::admit(&self.judge, keys, [breaker, None], None) else {
                without_probe.push(place);
                continue;
            };
            let health = &*instance.health;
            self.turn.store((place + 1) % instances.len(), Relaxed);
            (health.chosen_at).store(self.choices.fetch_add(1, Relaxed) + 1, Relaxed);
            tried.push(instance.key());
            let choice = Choice {
                place,
                health,
                began: health.begin_request(),
            };
            return Some((choice, call));
        }
    }

    /// Begins a call to the instance at `place`, for a replay in which the choice has been made.
    pub fn begin_at(&self, place: usize, request: &Request<'_>) -> Call {
        let instance = &self.judge.instances()[place];
        let (keys, _) = self.judge.look_up(request, instance.key());
        let admit = |breaker| Call::admit(&self.judge, keys, [breaker, None], None);
        let call = admit(Some(&instance.breaker)).or_else(|_| admit(None));
        call.expect("only breakers refuse")
    }

    fn rank(
        &self,
        Instance { breaker, health }: &Instance,
        has_probe: bool,
        is_websocket: bool,
    ) -> Option<Rank> {
        let state = breaker.state();
        if state != State::Closed {
            health.note_out();
        }
        let is_out = state == State::Open || !has_probe;
        if is_out && breaker.mode() == Mode::ForcedOpen {
            return None;
        }
        let weight = (health.weight(is_websocket)).filter(|_| state == State::Closed);
        let choices = self.choices.load(Relaxed);
        let passed_over = choices.saturating_sub(health.chosen_at.load(Relaxed)) as f64;
        let siblings = (self.judge.instances().len() - 1) as f64;
        let sockets = usize::from(is_websocket) * Arc::strong_count(&health.sockets);
        Some(Rank {
            is_out,
            check: health.check(),
            tries: 0,
            is_held_back: weight.is_some_and(|weight| passed_over * weight < siblings),
            load: health.busy.load(Relaxed) as usize + sockets,
            has_no_limit: weight.is_none(),
        })
    }
}

impl Choice<'_> {
    /// The instance has answered, perhaps with an error of any kind, such as a 404 or a 429.
    pub fn add_reply(self, is_error: bool) {
        self.health.add_reply(self.began, is_error);
    }
}

impl Drop for Choice<'_> {
    fn drop(&mut self) {
        self.health.busy.fetch_sub(1, Relaxed);
    }
}
