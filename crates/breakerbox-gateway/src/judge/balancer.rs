//! Choosing among a service's instances.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use breakerbox::{Mode, Registry, State};

use super::instance::{Check, Health, Instance};
use super::{Judge, JudgedCall, JudgedRequest, Results, Scope};

/// Sends each request to the least busy healthy instance.
pub struct Balancer {
    pub(crate) judge: Arc<Judge>,
    /// The index of the instance that is preferred when ranks are equal.
    turn: AtomicUsize,
    choices: AtomicU64,
}

/// The instance with the lowest rank is chosen. The fields are compared in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_out: bool,
    check: Check,
    tries: usize,
    /// Whether the instance has a limited share, and has used up that share for now.
    is_held_back: bool,
    load: usize,
    has_no_limit: bool,
}

/// Counts a request in its instance's load until this is dropped.
pub struct Choice<'a> {
    /// The instance's index in the balancer.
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

    /// Begins a call to the best instance whose index is not in `failed`, and adds that instance to `tried`.
    ///
    /// If no breaker admits the call or no instance is healthy, all instances are tried unless they are forced
    /// open. The route's breaker decides whether the service is called at all, and its probes must get through.
    pub fn choose(
        &self,
        request: &JudgedRequest<'_>,
        is_websocket: bool,
        failed: &[usize],
        tried: &mut Vec<u64>,
    ) -> Option<(Choice<'_>, JudgedCall)> {
        let (instances, first) = (self.judge.instances(), self.turn.load(Relaxed));
        // An instance that drops its WebSockets always has the fewest, and would draw all new WebSockets.
        let drops_sockets =
            |it: &Instance| it.health.sockets.are_short_lived() && it.is_in_rotation();
        let counts_sockets = is_websocket && !instances.iter().any(drops_sockets);
        let mut without_probe = Vec::new();
        loop {
            let best = |holds_back: bool| {
                let places = (first..instances.len()).chain(0..first);
                let ranks = places
                    .filter(|it| !failed.contains(it))
                    .filter_map(|place| {
                        let (key, has_probe) =
                            (instances[place].key(), !without_probe.contains(&place));
                        let mut rank = self.rank(&instances[place], has_probe, counts_sockets)?;
                        rank.tries = tried.iter().filter(|it| **it == key).count();
                        rank.is_held_back &= holds_back;
                        Some((rank, place))
                    });
                ranks.min_by_key(|(rank, _)| *rank)
            };
            let (mut rank, mut place) = best(true)?;
            // Limits on shares are ignored if they would send the request to a stalled instance.
            if instances[place].health.is_stalled() {
                (rank, place) = best(false)?;
            }
            let instance = &instances[place];
            let (keys, _) = self.judge.look_up(request, Some(instance.key()));
            let breaker = Some(&instance.breaker).filter(|_| !rank.is_out);
            let Ok(call) = JudgedCall::admit(&self.judge, keys, [breaker, None], None) else {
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
    pub fn begin_at(&self, place: usize, request: &JudgedRequest<'_>) -> JudgedCall {
        let instance = &self.judge.instances()[place];
        let (keys, _) = self.judge.look_up(request, Some(instance.key()));
        let admit = |breaker| JudgedCall::admit(&self.judge, keys, [breaker, None], None);
        let call = admit(Some(&instance.breaker)).or_else(|_| admit(None));
        call.expect("only breakers refuse")
    }

    fn rank(
        &self,
        Instance { breaker, health }: &Instance,
        has_probe: bool,
        counts_sockets: bool,
    ) -> Option<Rank> {
        let state = breaker.state();
        if state != State::Closed {
            health.note_out();
        }
        let is_out = state == State::Open || !has_probe;
        if is_out && breaker.mode() == Mode::ForcedOpen {
            return None;
        }
        let weight = (health.weight(counts_sockets)).filter(|_| state == State::Closed);
        let choices = self.choices.load(Relaxed);
        let passed_over = choices.saturating_sub(health.chosen_at.load(Relaxed)) as f64;
        let siblings = (self.judge.instances().len() - 1) as f64;
        let sockets = usize::from(counts_sockets) * Arc::strong_count(&health.sockets);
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
    /// Records that the instance has answered. `is_error` covers errors of any kind, such as a 404 or a 429.
    pub fn add_reply(self, is_error: bool) {
        self.health.add_reply(self.began, is_error);
    }
}

impl Drop for Choice<'_> {
    fn drop(&mut self) {
        self.health.busy.fetch_sub(1, Relaxed);
    }
}
