//! A bounded table of the endpoints of one breaker or service, each with its results.

use std::collections::BTreeMap;
use std::time::Duration;

use breakerbox::{Breaker, Mode, Registry};

use super::durations::Durations;
use super::request::{IDENTIFIER, JudgedRequest};
use super::standing::{Standing, StandingTable};

const MAX_ENDPOINTS: usize = 128;
const MAX_BREAKERS: usize = 64;

/// Once the table has this many endpoints, a new endpoint must be requested twice to get a place.
const FIRST_ENDPOINTS: usize = 16;

/// How many endpoints are remembered as having been requested once.
const MAX_CANDIDATES: u64 = 1024;

/// An endpoint loses its breaker once it has not failed for this long, unless it is still cut off.
const BREAKER_MEMORY: Duration = Duration::from_secs(300);

/// This replaces `BREAKER_MEMORY` while there is no room for another breaker.
const SHORT_MEMORY: Duration = Duration::from_secs(15);

/// The key of the shared entry for all endpoints that have no place in the table.
const OTHERS: u64 = 0;
const OTHERS_NAME: &str = "(other paths)";

#[derive(Default)]
pub(super) struct Endpoint {
    /// This is `None` for the shared entry, `(other paths)`.
    name: Option<String>,
    pub(super) is_one_url: bool,
    used_at: Duration,
    failed_at: Duration,
    breaker: Option<Registered>,
    pub(super) standing: Standing,
    /// The results of each client and each instance on this endpoint.
    pub(super) clients: StandingTable,
    pub(super) instances: StandingTable,
    pub(super) durations: Durations,
    /// When a body last stalled after its client had left. This is `None` if such a body has resumed since.
    pub(super) stalled_at: Option<Duration>,
}

/// A breaker that is in the registry until this is dropped.
struct Registered(Breaker, Registry);

impl Drop for Registered {
    fn drop(&mut self) {
        self.1.remove(self.0.name());
    }
}

#[derive(Default)]
pub(super) struct Endpoints {
    entries: BTreeMap<u64, Endpoint>,
    /// The keys that have been requested once, indexed by the key modulo `MAX_CANDIDATES`.
    candidates: BTreeMap<u64, u64>,
    breakers: usize,
    swept_at: Duration,
}

impl Endpoints {
    /// Returns the key of the entry under which the request is counted. `key` is the key of the request's own
    /// endpoint.
    pub(super) fn find(&mut self, key: u64, request: &JudgedRequest<'_>, now: Duration) -> u64 {
        if now >= self.swept_at + BREAKER_MEMORY / 5 {
            self.swept_at = now;
            self.forget_idle_breakers(BREAKER_MEMORY, now);
        }
        // A new path may differ from known paths in only one segment, such as a user's name.
        let places = (!self.place(key, request, None)).then(|| 0..request.segments(None).count());
        let similar = places.into_iter().flatten().rev().find_map(|place| {
            let wider = request.endpoint_key(Some(place));
            (wider != key && self.place(wider, request, Some(place))).then_some(wider)
        });
        let key = self.stand_in(similar.unwrap_or(key));
        let entry = self.get(key);
        entry.is_one_url = entry.is_one_url && !request.target.contains('?');
        entry.used_at = now;
        key
    }

    /// Gives the key a place in the table if it qualifies, and returns whether the key has a place.
    fn place(&mut self, key: u64, request: &JudgedRequest<'_>, folded: Option<usize>) -> bool {
        if self.entries.contains_key(&key) {
            return true;
        }
        let has_place = self.make_place(key);
        if has_place {
            let name = request.endpoint(folded);
            let entry = self.entries.entry(key).or_default();
            (entry.is_one_url, entry.name) = (!name.contains(IDENTIFIER), Some(name));
        }
        has_place
    }

    fn stand_in(&self, key: u64) -> u64 {
        let has_place = self.entries.contains_key(&key);
        if has_place { key } else { OTHERS }
    }

    fn make_place(&mut self, key: u64) -> bool {
        // Failing paths must not evade the breaker of `(other paths)` by replacing each other in the table.
        if self.breakers >= MAX_BREAKERS && self.get(OTHERS).is_cut_off() {
            return false;
        }
        if self.entries.len() >= FIRST_ENDPOINTS
            && self.candidates.insert(key % MAX_CANDIDATES, key) != Some(key)
        {
            return false;
        }
        if self.entries.len() >= MAX_ENDPOINTS {
            let spare =
                (self.entries.iter()).filter(|it| *it.0 != OTHERS && it.1.breaker.is_none());
            let oldest = spare.min_by_key(|(_, it)| (it.standing.succeeded_at(), it.used_at));
            let oldest = *oldest.expect("most have no breaker").0;
            self.entries.remove(&oldest);
        }
        true
    }

    /// An endpoint may lose its place while its call is in flight. The call then counts under `(other paths)`.
    pub(super) fn get(&mut self, key: u64) -> &mut Endpoint {
        self.entries.entry(self.stand_in(key)).or_default()
    }

    /// The standings of the other endpoints that have been seen since `time`, and are not cut off.
    pub(super) fn siblings(&self, key: u64, time: Duration) -> Vec<Standing> {
        let others = self.entries.iter().filter(|(known, _)| **known != key);
        let others = others.filter(|(_, it)| it.standing.was_seen_since(time) && !it.is_cut_off());
        others.map(|(_, it)| it.standing).collect()
    }

    /// The endpoint's breaker. If there is no room for more breakers, a failing endpoint shares the breaker of
    /// `(other paths)`.
    pub(super) fn breaker(&self, key: u64) -> Option<Breaker> {
        let entry = (self.breakers > 0).then(|| self.entries.get(&key))??;
        let shares = self.breakers >= MAX_BREAKERS && entry.standing.rate() > 0.5;
        let shared = || self.entries.get(&OTHERS)?.breaker.as_ref();
        let registered = entry.breaker.as_ref().or_else(|| shares.then(shared)?);
        Some(registered?.0.clone())
    }

    /// The breaker for a failure of the endpoint. A new breaker gets the settings of `route`.
    pub(super) fn breaker_for_failure(
        &mut self,
        key: u64,
        route: &Breaker,
        registry: &Registry,
        now: Duration,
    ) -> Breaker {
        if self.breakers >= MAX_BREAKERS {
            self.forget_idle_breakers(SHORT_MEMORY, now);
        }
        let has_room = self.breakers < MAX_BREAKERS || self.get(key).breaker.is_some();
        let entry = self.get(if has_room { key } else { OTHERS });
        let is_new = entry.breaker.is_none();
        entry.failed_at = now;
        let registered = entry.breaker.get_or_insert_with(|| {
            let name = entry.name.as_deref().unwrap_or(OTHERS_NAME);
            let name = format!("{} {name}", route.name());
            // A registry that has no room for the name still gives a breaker.
            _ = registry.configure(&name, route.settings());
            Registered(registry.get(&name), registry.clone())
        });
        let breaker = registered.0.clone();
        self.breakers += usize::from(is_new);
        breaker
    }

    pub(super) fn breakers(&self) -> impl Iterator<Item = (String, Breaker)> {
        let with_name =
            |it: &Endpoint| Some((it.name().to_owned(), it.breaker.as_ref()?.0.clone()));
        self.entries.values().filter_map(with_name)
    }

    /// Gives the endpoints' breakers the settings of `route`, or removes them if `route` is `None`.
    pub(super) fn follow(&mut self, route: Option<&Breaker>) {
        self.retain_breakers(|breaker, _| {
            route.is_some_and(|it| breaker.reconfigure(it.settings()).is_ok())
        });
    }

    fn forget_idle_breakers(&mut self, memory: Duration, now: Duration) {
        self.retain_breakers(|breaker, entry| {
            let is_in_use = entry.is_cut_off() && now < entry.used_at + memory;
            is_in_use || now < entry.failed_at + memory || breaker.mode() != Mode::Auto
        });
    }

    fn retain_breakers(&mut self, keeps: impl Fn(&Breaker, &Endpoint) -> bool) {
        for entry in self.entries.values_mut() {
            if (entry.breaker.as_ref()).is_some_and(|it| !keeps(&it.0, entry)) {
                entry.breaker = None;
                self.breakers -= 1;
            }
        }
    }
}

impl Endpoint {
    pub(super) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(OTHERS_NAME)
    }

    pub(super) fn is_cut_off(&self) -> bool {
        (self.breaker.as_ref()).is_some_and(|it| it.0.may_reject())
    }
}
