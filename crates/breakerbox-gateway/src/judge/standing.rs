//! The recent results (the *standing*) of a client, an endpoint or an instance, and their comparison with its
//! siblings.

use std::time::Duration;

/// A part stands out if chance would give it so many failures less often than once in this many times.
const ODDS: f32 = 100.0;

/// The weight of one result in a failure rate.
const WEIGHT: f32 = 0.25;

/// Successes that are this old no longer show that a part is succeeding now.
const FRESH: Duration = Duration::from_secs(2);

/// A part needs this many results, and no recent failure, to count as succeeding steadily.
const STEADY_RESULTS: u8 = 8;

/// A refusal by an open circuit makes a part's failure rate unknown, but only once the part's last result
/// is this old. Otherwise short cooldowns would erase the evidence of an outage at each opening.
const STALE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    /// One bit for each of the latest results. A set bit is a failure, and the lowest bit is the newest.
    history: u16,
    results: u8,
    /// The recent failure rate. It is `None` while an open circuit keeps the part from getting a new result.
    rate: Option<f32>,
    seen_at: Duration,
    result_at: Duration,
    succeeded_at: Duration,
}

impl Standing {
    pub(super) fn add(&mut self, has_failed: bool, now: Duration) {
        self.history = self.history << 1 | u16::from(has_failed);
        self.results = (self.results + 1).min(u16::BITS as u8);
        // A failure weighs more on a part that has been quiet. Otherwise the old successes of quiet parts would
        // make a general outage look like the fault of the busiest part.
        let age = now.saturating_sub(self.result_at).div_duration_f32(FRESH);
        self.rate = Some(match (self.rate, has_failed) {
            (None, _) => f32::from(has_failed),
            (Some(rate), true) => rate + (1.0 - rate) * age.clamp(WEIGHT, 1.0),
            (Some(rate), false) => rate - rate * WEIGHT,
        });
        (self.seen_at, self.result_at) = (now, now);
        if !has_failed {
            self.succeeded_at = now;
        }
    }

    /// Records a refusal. An open circuit makes an old failure rate unknown, since old results cannot show which
    /// part is to blame for a failed probe.
    pub(super) fn add_refusal(&mut self, is_open: bool, now: Duration) {
        self.rate = self
            .rate
            .filter(|_| !is_open || now < self.result_at + STALE);
        self.seen_at = now;
    }

    pub(super) fn rate(&self) -> f32 {
        self.rate.unwrap_or(0.0)
    }

    pub(super) fn was_seen_since(&self, time: Duration) -> bool {
        !self.seen_at.is_zero() && self.seen_at >= time
    }

    pub(super) fn succeeded_at(&self) -> Duration {
        self.succeeded_at
    }

    pub(super) fn failures_in_a_row(&self) -> u32 {
        self.history.trailing_ones()
    }

    /// Whether none of the part's latest results is a failure.
    pub(super) fn is_clean(&self) -> bool {
        self.history == 0
    }

    /// Whether the part is in use now and has no recent failure. It must also have enough results, unless
    /// an open circuit keeps it from getting more.
    pub(super) fn is_steady(&self, now: Duration) -> bool {
        let is_proven = self.results >= STEADY_RESULTS || self.rate.is_none();
        self.is_clean() && is_proven && now < self.seen_at + FRESH
    }

    /// Whether the part's latest results, taken over any length, have more failures than `rate` explains.
    pub(super) fn is_worse_than(&self, rate: f32) -> bool {
        // A new part has few results. If all of them are failures, the part is at fault when half of its siblings
        // succeed.
        if self.results >= 2 && self.history.count_ones() == u32::from(self.results) && rate <= 0.5
        {
            return true;
        }
        // This is a likelihood-ratio test of the run's own failure rate against `rate`.
        let evidence = |count: f32, own: f32, expected: f32| match count > 0.0 {
            true => count * (own / expected).ln(),
            false => 0.0,
        };
        (1..=self.results).any(|length| {
            let failures = (self.history << (u16::BITS - u32::from(length))).count_ones() as f32;
            let (successes, own) = (f32::from(length) - failures, failures / f32::from(length));
            let sum = evidence(failures, own, rate) + evidence(successes, 1.0 - own, 1.0 - rate);
            own > rate && sum >= ODDS.ln()
        })
    }
}

/// The mean failure rate of `siblings`, in which each counts once however busy it is.
///
/// Siblings that an open circuit has refused are assumed to succeed, so that a few broken parts cannot keep the
/// circuit open by failing each probe. Refused siblings that have failed before count as a single sibling, so that
/// a few probes are enough to confirm an outage.
pub(super) fn mean_rate<'a>(siblings: impl Iterator<Item = &'a Standing>) -> Option<f32> {
    let (mut sum, mut count, mut any_in_doubt) = (0.0, 0_u16, false);
    for sibling in siblings {
        sum += sibling.rate();
        let is_in_doubt = sibling.rate.is_none() && !sibling.is_clean();
        count += u16::from(!is_in_doubt);
        any_in_doubt |= is_in_doubt;
    }
    let count = count + u16::from(any_in_doubt);
    (count > 0).then(|| sum / f32::from(count))
}

/// The standings of the `SIZE` clients or instances that were seen last, the latest first.
#[derive(Default)]
pub(super) struct StandingTable<const SIZE: usize = 32>(Vec<(u64, Standing)>);

impl<const SIZE: usize> StandingTable<SIZE> {
    pub(super) fn update(&mut self, key: u64) -> &mut Standing {
        let place = self.0.iter().position(|(known, _)| *known == key);
        let place = place.unwrap_or_else(|| {
            self.0.truncate(SIZE - 1);
            self.0.push((key, Standing::default()));
            self.0.len() - 1
        });
        self.0[..=place].rotate_right(1);
        &mut self.0[0].1
    }

    /// Keys without results get only a quarter of the table, so that many refused clients push out few results.
    pub(super) fn add_refusal(&mut self, key: u64, is_open: bool, now: Duration) {
        let mut waiting = (0..self.0.len()).filter(|place| self.0[*place].1.results == 0);
        if self.0.iter().all(|(known, _)| *known != key)
            && let Some(place) = waiting.nth(SIZE / 4 - 1)
        {
            self.0.remove(place);
        }
        self.update(key).add_refusal(is_open, now);
    }

    /// Forgets a client that an open circuit had refused, and whose probe got a 4xx. That client would otherwise go
    /// on counting as a sibling that succeeds.
    pub(super) fn forget_if_waiting(&mut self, key: u64) {
        self.0.retain(|it| it.0 != key || it.1.rate.is_some());
    }

    /// A key that the table lacks has an empty standing.
    pub(super) fn get(&self, key: u64) -> Standing {
        let found = self.0.iter().find(|(known, _)| *known == key);
        found.map(|(_, standing)| *standing).unwrap_or_default()
    }

    /// Whether the key is missing from a full table, so that its results may have been pushed out.
    pub(super) fn has_forgotten(&self, key: u64) -> bool {
        self.0.len() == SIZE && self.0.iter().all(|(known, _)| *known != key)
    }

    /// The standings of all other keys that have been seen since `time`.
    pub(super) fn siblings(&self, key: u64, time: Duration) -> impl Iterator<Item = &Standing> {
        let others = self.0.iter().filter(move |(known, _)| *known != key);
        others
            .map(|(_, standing)| standing)
            .filter(move |it| it.was_seen_since(time))
    }
}
