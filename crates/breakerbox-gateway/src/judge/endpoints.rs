//! A bounded table of the endpoints of one breaker or service, each with its results.

use std::collections::BTreeMap;
use std::time::Duration;

use breakerbox::internals::Latency;
use breakerbox::{Breaker, Mode, Registry, State};

use super::request::{IDENTIFIER, Request};
use super::standing::{Standing, Table};

const MAX_ENDPOINTS: usize = 128;
const MAX_BREAKERS: usize = 64;

/// Once the table has this many endpoints, a new endpoint must be asked for twice to get a place.
const FIRST_ENDPOINTS: usize = 16;

/// How many endpoints are remembered as having been asked for once.
const MAX_CANDIDATES: u64 = 1024;

/// An endpoint loses its breaker once it has not failed for this long, unless it is still cut off.
const BREAKER_MEMORY: Duration = Duration::from_secs(300);

/// The same while there is no room for another breaker.
const SHORT_MEMORY: Duration = Duration::from_secs(15);

/// The key of the one entry for all endpoints that have no place of their own.
const OTHERS: u64 = 0;
const OTHERS_NAME: &str = "(other paths)";

#[derive(Default)]
pub(super) struct Endpoint {
    name: String,
    used_at: Duration,
    failed_at: Duration,
    breaker: Option<Registered>,
    pub(super) standing: Standing,
    /// How its clients or its instances have fared with it.
    pub(super) members: Table,
    pub(super) latency: Latency,
    /// The age of the oldest long poll that has been seen lately, and when the last was seen.
    pub(super) long_poll: (Duration, Duration),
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
    /// Keys that have been asked for once, each under the remainder that gives its place.
    candidates: BTreeMap<u64, u64>,
    breakers: usize,
    swept_at: Duration,
}

impl Endpoints {
    /// The key of the entry that stands for the request's endpoint, whose own key is `key`.
    pub(super) fn find(&mut self, key: u64, request: &Request<'_>, now: Duration) -> u64 {
        if now >= self.swept_at + BREAKER_MEMORY / 5 {
            self.swept_at = now;
            self.forget_idle_breakers(BREAKER_MEMORY, now);
        }
        let has_place = self.entries.contains_key(&key) || self.make_place(key);
        let key = if has_place { key } else { OTHERS };
        let entry = self.entries.entry(key).or_insert_with(|| Endpoint {
            name: if has_place {
                request.endpoint()
            } else {
                OTHERS_NAME.to_owned()
            },
            ..Endpoint::default()
        });
        entry.used_at = now;
        key
    }

    fn make_place(&mut self, key: u64) -> bool {
        // Failing paths must not get around the breaker of the other paths by taking turns in the table.
        if self.breakers >= MAX_BREAKERS && self.get(OTHERS).is_cut_off() {
            return false;
        }
        if self.entries.len() >= FIRST_ENDPOINTS
            && self.candidates.insert(key % MAX_CANDIDATES, key) != Some(key)
        {
            return false;
        }
        if self.entries.len() >= MAX_ENDPOINTS {
            let spare = self
                .entries
                .iter()
                .filter(|(key, it)| **key != OTHERS && it.breaker.is_none());
            let (&oldest, _) = spare
                .min_by_key(|(_, it)| (it.standing.succeeded_at(), it.used_at))
                .expect("most have no breaker");
            self.entries.remove(&oldest);
        }
        true
    }

    /// An endpoint may lose its place while its call runs, and is then one of the other paths.
    pub(super) fn get(&mut self, key: u64) -> &mut Endpoint {
        let key = if self.entries.contains_key(&key) {
            key
        } else {
            OTHERS
        };
        self.entries.entry(key).or_insert_with(|| Endpoint {
            name: OTHERS_NAME.to_owned(),
            ..Endpoint::default()
        })
    }

    /// The standings of the other endpoints that have been seen since `time`, and are not cut off.
    pub(super) fn siblings(&self, key: u64, time: Duration) -> impl Iterator<Item = &Standing> {
        let others = self
            .entries
            .iter()
            .filter(move |(known, it)| **known != key && !it.is_cut_off());
        others
            .map(|(_, it)| &it.standing)
            .filter(move |it| it.was_seen_since(time))
    }

    /// With no room for more breakers, a failing endpoint shares that of the other paths.
    pub(super) fn breaker(&self, key: u64) -> Option<Breaker> {
        let entry = self.entries.get(&key)?;
        let shares = self.breakers >= MAX_BREAKERS && entry.standing.rate() > 0.5;
        let shared = || {
            self.entries
                .get(&OTHERS)
                .filter(|_| shares)?
                .breaker
                .as_ref()
        };
        Some(entry.breaker.as_ref().or_else(shared)?.0.clone())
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
            let name = format!("{} {}", route.name(), entry.name);
            // A registry that has no room for the name still gives a breaker.
            let breaker = registry.configure(&name, route.settings());
            Registered(
                breaker.unwrap_or_else(|_| registry.get(&name)),
                registry.clone(),
            )
        });
        let breaker = registered.0.clone();
        self.breakers += usize::from(is_new);
        breaker
    }

    /// Gives the breakers the settings of `route`, or takes them away if there is none.
    pub(super) fn follow(&mut self, route: Option<&Breaker>) {
        self.retain_breakers(|breaker, _| {
            route.is_some_and(|it| breaker.reconfigure(it.settings()).is_ok())
        });
    }

    fn forget_idle_breakers(&mut self, memory: Duration, now: Duration) {
        self.retain_breakers(|breaker, entry| {
            let needed_at = if entry.is_cut_off() {
                entry.used_at
            } else {
                entry.failed_at
            };
            now < needed_at + memory || breaker.mode() != Mode::Auto
        });
    }

    fn retain_breakers(&mut self, keeps: impl Fn(&Breaker, &Endpoint) -> bool) {
        for entry in self.entries.values_mut() {
            if entry
                .breaker
                .as_ref()
                .is_some_and(|it| !keeps(&it.0, entry))
            {
                entry.breaker = None;
                self.breakers -= 1;
            }
        }
    }
}

impl Endpoint {
    pub(super) fn is_cut_off(&self) -> bool {
        (self.breaker.as_ref()).is_some_and(|it| it.0.state() != State::Closed)
    }

    pub(super) fn is_one_path(&self) -> bool {
        self.name != OTHERS_NAME && !self.name.contains(IDENTIFIER)
    }
}
