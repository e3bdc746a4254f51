//! Turns the breakers' totals into rates, for each breaker and for all together.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use breakerbox::internals::fleet::Identity;
use breakerbox::internals::latency;
use breakerbox::{Breaker, Mode, Snapshot, State};

use super::series::{Chart, Range, Rates, Series, plus};
use crate::dashboard::Limited;

/// Further breakers have no chart of their own, but count in that of all.
pub(super) const MAX_SERIES: usize = 10_000;
/// A limit is said to be refusing for this many seconds after it has refused a call.
const REFUSING_SECONDS: u64 = 5;
/// The shortest stall that the dashboard shows, however quick calls usually are.
const MIN_SILENCE: Duration = Duration::from_secs(5);

pub(crate) struct Traffic {
    origin: Duration,
    pub(super) sampled_at: Duration,
    /// The whole seconds from the origin to the last sample.
    seconds: u64,
    all: Box<Series>,
    /// Not by name, so that a breaker that takes another's place starts afresh.
    tracks: HashMap<Identity, Track>,
}

#[derive(Default)]
struct Track {
    /// The first second for which its rates are known.
    since: u64,
    /// The end of the last.
    until: u64,
    totals: [u64; 3],
    /// Those of its limit, if it had one at the last sample.
    refusals: Option<u64>,
    refusing_until: u64,
    failures_when_calm: u64,
    healthy: Option<Healthy>,
    /// Made at the first call.
    series: Option<Box<Series>>,
}

/// A breaker's totals at the end of the last second in which most of its calls succeeded, or in
/// which none failed and no more were waiting than before. Any trouble began after it.
#[derive(Clone, Copy)]
pub(super) struct Healthy {
    pub(super) time: Duration,
    successes: u64,
    pub(super) failures: u64,
    /// Those of its limit.
    pub(super) refusals: Option<u64>,
    in_flight: u64,
}

impl Traffic {
    /// The calls that these breakers have had so far belong to no second.
    pub(super) fn new(breakers: &[Breaker], now: Duration) -> Self {
        let tracks = breakers.iter().map(|breaker| {
            let snapshot = breaker.snapshot();
            let track = Track {
                totals: totals(&snapshot),
                failures_when_calm: snapshot.total_failures,
                ..Track::default()
            };
            (Identity::of(breaker), track)
        });
        Self {
            origin: now,
            sampled_at: now,
            seconds: 0,
            all: Box::new(Series::IDLE),
            tracks: tracks.collect(),
        }
    }

    pub(super) fn next_due(&self) -> Duration {
        let elapsed = Duration::from_secs(self.seconds.saturating_add(1));
        self.origin.saturating_add(elapsed)
    }

    /// Spreads the calls since the last sample over the seconds that have ended since.
    pub(super) fn record(
        &mut self,
        breakers: &[Breaker],
        limits: &BTreeMap<String, Limited>,
        now: Duration,
    ) {
        self.sampled_at = now;
        let seconds = self.seconds..(now - self.origin).as_secs();
        self.seconds = seconds.end;
        // Not the time since the last sample: if that was late, a moment's burst would fill a second.
        let elapsed = (seconds.end - seconds.start) as f32;
        let kept = self.tracks.values().filter(|it| it.series.is_some());
        let mut room = MAX_SERIES - kept.count();
        let mut all = None;
        for breaker in breakers {
            let track = self.tracks.entry(Identity::of(breaker));
            let track = track.or_insert_with(|| Track {
                since: seconds.start,
                ..Track::default()
            });
            track.until = seconds.end;
            let refusals = limits.get(breaker.name()).map(|limit| limit.refusals);
            let rates = track.advance(&breaker.snapshot(), refusals, elapsed, now);
            all = Some(all.map_or(rates, |all| plus(all, rates)));
            if track.series.is_none() && rates != [0.0; 3] {
                match room.checked_sub(1) {
                    Some(left) => (room, track.series) = (left, Some(Box::new(Series::IDLE))),
                    None => track.since = seconds.end,
                }
            }
            if let Some(series) = &mut track.series {
                series.fill(seconds.clone(), rates);
            }
        }
        self.tracks.retain(|_, track| track.until == seconds.end);
        self.all.fill(seconds, all.unwrap_or_default());
    }

    pub(crate) fn chart_of_all(&self, range: Range) -> Chart {
        self.all.chart(0..self.seconds, range)
    }

    pub(crate) fn chart_of(&self, breaker: &Breaker, range: Range) -> Chart {
        let track = self.tracks.get(&Identity::of(breaker));
        let series = track.and_then(|track| track.series.as_deref());
        let since = track.map_or(self.seconds, |track| track.since);
        (series.unwrap_or(&Series::IDLE)).chart(since..self.seconds, range)
    }

    /// Whether the breaker's limit has just refused a call.
    pub(crate) fn is_refusing(&self, breaker: &Breaker) -> bool {
        let track = self.tracks.get(&Identity::of(breaker));
        track.is_some_and(|track| self.seconds < track.refusing_until)
    }

    /// For how long calls have been piling up without any result, as they do when a dependency hangs.
    pub(crate) fn silence_of(&self, breaker: &Breaker, snapshot: &Snapshot) -> Option<Duration> {
        let healthy = self.last_healthy(&Identity::of(breaker))?;
        let is_silent = totals(snapshot)[..2] == [healthy.successes, healthy.failures]
            && in_flight(snapshot) > healthy.in_flight;
        let is_unusual = |silence: &Duration| {
            *silence >= MIN_SILENCE.max(2 * latency(breaker).usual().unwrap_or_default())
        };
        Some(self.sampled_at - healthy.time).filter(|silence| is_silent && is_unusual(silence))
    }

    pub(super) fn last_healthy(&self, breaker: &Identity) -> Option<Healthy> {
        self.tracks.get(breaker)?.healthy
    }

    /// A breaker's failures at the last sample at which it was not gathering evidence.
    pub(super) fn failures_when_calm(&self, breaker: &Identity) -> u64 {
        (self.tracks.get(breaker)).map_or(0, |track| track.failures_when_calm)
    }
}

impl Track {
    /// Takes new totals, and returns the rates since the old ones.
    fn advance(
        &mut self,
        snapshot: &Snapshot,
        refusals: Option<u64>,
        elapsed: f32,
        now: Duration,
    ) -> Rates {
        let before = std::mem::replace(&mut self.totals, totals(snapshot));
        let mut calls: [u64; 3] = std::array::from_fn(|kind| self.totals[kind] - before[kind]);
        // A reload may put another limit in this one's place, with a lower count.
        let refused = refusals.zip(std::mem::replace(&mut self.refusals, refusals));
        if let Some(refused @ 1..) = refused.map(|(now, before)| now.saturating_sub(before)) {
            calls[2] += refused;
            self.refusing_until = self.until + REFUSING_SECONDS;
        }
        if snapshot.evidence == Some(0.0) || snapshot.state != State::Closed {
            self.failures_when_calm = snapshot.total_failures;
        }
        let (in_flight, lost) = (in_flight(snapshot), calls[1] + calls[2]);
        let is_piling_up = self.healthy.is_some_and(|it| in_flight > it.in_flight);
        if calls[0] > lost || (lost == 0 && !is_piling_up) {
            self.healthy = Some(Healthy {
                time: now,
                successes: snapshot.total_successes,
                failures: snapshot.total_failures,
                refusals,
                in_flight,
            });
        }
        let mut rates = calls.map(|calls| calls as f32 / elapsed);
        if snapshot.mode == Mode::Disabled && calls[..2] == [0, 0] {
            rates[..2].fill(f32::NAN);
        }
        rates
    }
}

/// Only a timed breaker knows of any. A disabled one counts no results, so its calls would seem to hang.
fn in_flight(snapshot: &Snapshot) -> u64 {
    let timings = (snapshot.timings.as_ref()).filter(|_| snapshot.mode != Mode::Disabled);
    timings.map_or(0, |it| it.in_flight)
}

fn totals(snapshot: &Snapshot) -> [u64; 3] {
    [
        snapshot.total_successes,
        snapshot.total_failures,
        snapshot.total_rejected,
    ]
}
