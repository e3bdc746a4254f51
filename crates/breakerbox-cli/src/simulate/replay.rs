//! Plays a log's requests through the gateway's judges: the route's, and that of each service.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use breakerbox::{Outcome, Registry, Settings, State};
use breakerbox_gateway::internals::BreakerRules;
use breakerbox_gateway::internals::judge::{self, Judge, Part, Patience, Results};
use breakerbox_tower::internals::Blame;

use super::in_flight::InFlight;
use super::policies::ClientPolicies;
use super::request::{LoggedAttempt, LoggedRequest};
use super::routes::{NO_ROUTE, RulesByRoute};
use super::score::RunScore;
use super::services::LoggedServices;
use super::status::{CLIENT_LEFT, NO_STATUS, UNKNOWN, UNREACHABLE, verdict};
use super::traffic::{MAX_TIME, OfferedCall, SECOND};

/// How often the gateway checks whether a call to an instance has hung, and for how long the replay does so.
const HANG_CHECK_INTERVAL: u64 = SECOND / 2;
const LAST_HANG_CHECK: u64 = 120 * SECOND;

/// How long the gateway waits for the answer to a client that has left, unless the route has a time limit.
const WAIT_AFTER_LEAVING: u64 = 30 * SECOND;

const MAX_NAMES: usize = 100;

/// The rules of a route that sets none. Instances are judged by these too.
static USUAL_RULES: LazyLock<BreakerRules> = LazyLock::new(BreakerRules::default);

pub(super) struct GatewayReplay<'a> {
    policies: &'a ClientPolicies,
    guarded: Option<&'a RulesByRoute>,
    judge: Arc<Judge>,
    services: LoggedServices,
    /// The attempts in flight, each filed under the time of its next event.
    attempts: InFlight<Box<OpenAttempt<'a>>>,
    endpoints: Arc<Mutex<Openings>>,
    instances: Arc<Mutex<Openings>>,
    charged_to_clients: u64,
}

/// The changes from closed to open in one registry.
#[derive(Default)]
struct Openings {
    count: u64,
    names: BTreeSet<String>,
}

struct OpenAttempt<'a> {
    request: Arc<LoggedRequest>,
    rules: &'a BreakerRules,
    /// Here the attempt's times count from the start of the log.
    attempt: LoggedAttempt,
    has_begun: bool,
    /// Set for a repeated attempt that must pass the route's breaker anew.
    is_repeat: bool,
    client_leaves_at: Option<u64>,
    route: Option<judge::JudgedCall>,
    instance: Option<judge::JudgedCall>,
}

impl<'a> GatewayReplay<'a> {
    pub(super) fn new(
        policies: &'a ClientPolicies,
        guarded: Option<&'a RulesByRoute>,
        instance_breaker: Option<&Settings>,
        seed: u64,
    ) -> Self {
        let usual = Settings::consecutive(3, Duration::from_secs(5));
        let instance_breaker = instance_breaker.cloned().unwrap_or(usual);
        let (of_instances, instances) = watched_registry(policies, instance_breaker, seed);
        let (of_endpoints, endpoints) = watched_registry(policies, Settings::default(), seed);
        let first_route = guarded.and_then(|it| it.rules(NO_ROUTE));
        let isolates = !first_route.is_some_and(|it| it.has_single_circuit);
        let breaker = Some(policies.breaker.clone());
        Self {
            policies,
            guarded,
            judge: Judge::of_route(&of_endpoints, breaker, isolates, Results::default()),
            services: LoggedServices::new(of_instances),
            attempts: InFlight::new(),
            endpoints,
            instances,
            charged_to_clients: 0,
        }
    }

    fn ask_route(&self, request: &LoggedRequest) -> Option<judge::JudgedCall> {
        let slot = self.policies.slot().ok()?;
        self.judge.admit(&request.to_judge(), slot).ok()
    }

    /// Does what is due at `now`, and plans what comes next.
    fn step(&mut self, mut running: Box<OpenAttempt<'a>>, now: u64) {
        let LoggedAttempt { start, end, .. } = running.attempt;
        if !running.has_begun && now >= start {
            running.has_begun = true;
            if running.is_repeat {
                running.route = self.ask_route(&running.request);
                if running.route.is_none() {
                    return;
                }
            }
            let request = &running.request;
            let service = request.upstream.as_ref().and_then(|it| it.service);
            running.instance = (service.zip(running.attempt.instance))
                .and_then(|(service, it)| self.services.begin(service, it, &request.to_judge()));
        } else if running.client_leaves_at.take_if(|at| *at <= now).is_some() {
            running.settle_if_hung();
        } else if now >= end {
            self.charged_to_clients += u64::from(running.settle() == Some(Part::Client));
            return;
        } else if let Some(call) = &mut running.instance {
            call.settle_if_hung(Patience::Waiting);
        }
        let is_watched = running.instance.is_some() && now < start + LAST_HANG_CHECK;
        let times = [
            Some(start).filter(|_| !running.has_begun),
            running.client_leaves_at,
            is_watched.then_some(now + HANG_CHECK_INTERVAL),
        ];
        let next = times.into_iter().flatten().fold(end, u64::min);
        self.attempts.push(next.max(now), running);
    }

    /// Returns whether the call is admitted.
    pub(super) fn admit(&mut self, call: &OfferedCall<'_>) -> bool {
        let request = call.request.expect("each call of this log has a request");
        let Some(mut admitted) = self.ask_route(request) else {
            return false;
        };
        if call.status == UNKNOWN {
            let fails = call.outcome == Outcome::Failure && !admitted.is_probe;
            admitted.settle(if fails { Blame::Server } else { Blame::Caller }, None);
            return !admitted.is_probe;
        }
        let rules = self.guarded.and_then(|it| it.rules(call.route));
        let rules = rules.unwrap_or(&USUAL_RULES);
        let limit = (rules.time_limit).map(|it| it.as_nanos().min(MAX_TIME.into()) as u64);
        let sole = [sole_attempt(call, request, limit)];
        let attempts = match &request.upstream {
            Some(upstream) if !upstream.attempts.is_empty() => &upstream.attempts,
            _ => &sole[..],
        };
        let mut admitted = Some(admitted);
        for (attempt, is_counted) in attempts.iter().zip(counted(attempts, rules)) {
            let mut attempt = *attempt;
            let asked_at = attempt.start * u64::from(rules.counts_each_attempt);
            if let Some(deadline) = limit.map(|it| asked_at + it).filter(|it| *it < attempt.end) {
                (attempt.outcome, attempt.status) = (Outcome::Failure, NO_STATUS);
                (attempt.start, attempt.end) = (attempt.start.min(deadline), deadline);
            }
            let has_left = call.status == CLIENT_LEFT && call.latency < attempt.end;
            (attempt.start, attempt.end) = (call.at + attempt.start, call.at + attempt.end);
            let route = admitted.take_if(|_| is_counted);
            let running = OpenAttempt {
                request: Arc::clone(request),
                rules,
                attempt,
                has_begun: false,
                is_repeat: is_counted && route.is_none(),
                client_leaves_at: has_left.then_some(call.at + call.latency),
                route,
                instance: None,
            };
            self.step(Box::new(running), call.at);
        }
        true
    }

    /// Plays the events that are due by `now`.
    pub(super) fn advance(&mut self, now: u64) {
        while let Some((end, call)) = self.attempts.pop_ended(now) {
            self.policies.clock.set(end);
            self.step(call, end);
        }
    }

    /// The number of attempts in flight.
    pub(super) fn len(&self) -> usize {
        self.attempts.len()
    }

    /// Adds the figures of clients, endpoints and instances.
    pub(super) fn add_parts(&self, result: &mut RunScore) {
        let score = &mut result.score;
        let endpoints = self.endpoints.lock().expect("nothing panics with the lock");
        let instances = self.instances.lock().expect("nothing panics with the lock");
        (score.endpoint_openings, score.instance_openings) = (endpoints.count, instances.count);
        score.charged_to_clients = self.charged_to_clients;
        result.endpoints_cut_off = endpoints.names.clone();
    }
}

impl OpenAttempt<'_> {
    /// Called when the client has left, or another attempt has won.
    fn settle_if_hung(&mut self) {
        self.route.take_if(|_| self.rules.ignores_drops);
        for call in self.instance.iter_mut().chain(&mut self.route) {
            call.settle_if_hung(Patience::Left);
        }
    }

    /// Records the result with the service's judge, and then with the route's judge, which ignores a failure that was
    /// blamed on an instance. Returns what the failure was blamed on.
    fn settle(&mut self) -> Option<Part> {
        let attempt = &self.attempt;
        if attempt.status == CLIENT_LEFT {
            self.settle_if_hung();
            return None;
        }
        let settle = |call: &mut judge::JudgedCall, blame| {
            call.is_client_error = (400..500).contains(&attempt.status);
            let part = call.settle(blame, attempt.retry_after);
            call.held.record(Outcome::Success);
            part
        };
        let part = (self.instance.as_mut()).and_then(|it| settle(it, blame(attempt, &USUAL_RULES)));
        let route = self.route.as_mut()?;
        match blame(attempt, self.rules) {
            Blame::Nobody => settle(route, Blame::Nobody),
            _ if part == Some(Part::Instance) => {
                route.settle_as_instances_fault();
                part
            }
            // A breaker counts the failures of one request once, so only the judge records this failure.
            blame @ (Blame::Server | Blame::Connection) if self.is_repeat && !route.is_probe => {
                Some(route.charge(blame, attempt.retry_after.is_some()).0)
            }
            blame => settle(route, blame),
        }
    }
}

fn blame(attempt: &LoggedAttempt, rules: &BreakerRules) -> Blame {
    match (verdict(rules, attempt.status), attempt.outcome) {
        (Some(verdict), _) => verdict.blame,
        _ if attempt.status == UNREACHABLE => Blame::Connection,
        (_, Outcome::Success) => Blame::Nobody,
        (_, Outcome::Failure) => Blame::Server,
        _ => Blame::Caller,
    }
}

/// The attempt of a call whose log lists none.
///
/// The gateway goes on waiting after a client has left. If the report counts the call as hung, it is
/// taken to run into the time limit.
fn sole_attempt(
    call: &OfferedCall<'_>,
    request: &LoggedRequest,
    limit: Option<u64>,
) -> LoggedAttempt {
    let (end, status) = match (call.status, call.outcome) {
        (CLIENT_LEFT, Outcome::Failure) => (
            limit.unwrap_or(call.latency + WAIT_AFTER_LEAVING),
            NO_STATUS,
        ),
        _ => (call.latency, call.status),
    };
    LoggedAttempt {
        instance: request.upstream.as_ref().and_then(|it| it.instance),
        start: 0,
        end,
        outcome: call.outcome,
        status,
        retry_after: None,
    }
}

/// For each attempt, whether the route's breaker records its result. At least one attempt is recorded.
fn counted(attempts: &[LoggedAttempt], rules: &BreakerRules) -> impl Iterator<Item = bool> {
    let rank = |place: &usize| (attempts[*place].status != CLIENT_LEFT, attempts[*place].end);
    let deciding = (0..attempts.len()).max_by_key(rank);
    let mut first_unseen = 0;
    (0..attempts.len()).map(move |place| {
        if !rules.counts_each_attempt {
            return Some(place) == deciding;
        }
        // A request that could not connect moves on to another instance, unseen by any filter.
        let tried = &attempts[first_unseen..=place];
        let is_new = |next: &LoggedAttempt| tried.iter().all(|it| it.instance != next.instance);
        let moves_on =
            attempts[place].status == UNREACHABLE && attempts.get(place + 1).is_some_and(is_new);
        if !moves_on {
            first_unseen = place + 1;
        }
        !moves_on
    })
}

fn watched_registry(
    policies: &ClientPolicies,
    defaults: Settings,
    seed: u64,
) -> (Registry, Arc<Mutex<Openings>>) {
    let registry = Registry::builder().clock(policies.clock.clone()).seed(seed);
    let registry = registry.defaults(defaults).build();
    let registry = registry.expect("the settings have been checked");
    let openings = Arc::<Mutex<Openings>>::default();
    let shared = Arc::clone(&openings);
    registry.subscribe(move |transition| {
        if (transition.from, transition.to) == (State::Closed, State::Open) {
            let mut openings = shared.lock().expect("nothing panics with the lock");
            openings.count += 1;
            if openings.names.len() < MAX_NAMES {
                openings.names.insert(transition.name.trim().into());
            }
        }
    });
    (registry, openings)
}
