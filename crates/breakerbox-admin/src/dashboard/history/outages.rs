//! Outages: from the trouble that opens a circuit to its closing, however many rounds of probes lie between.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use breakerbox::internals::fleet::Identity;
use breakerbox::{Breaker, Reason, Registry, Snapshot};
use jiff::Timestamp;

use super::Traffic;
use super::late::LateCalls;
use crate::dashboard::Limited;
use crate::reading::Status;

pub(super) const KEPT_PER_BREAKER: usize = 20;
pub(super) const KEPT_IN_ALL: usize = 20_000;
/// A circuit that opens again this soon after closing is still in the same outage.
const RELAPSE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub(crate) struct Outage {
    /// Grows with each outage.
    pub(crate) id: u64,
    pub(crate) at: Timestamp,
    began: Duration,
    /// `None` if the circuit was forced open.
    pub(crate) cause: Option<Reason>,
    pub(crate) end: Option<End>,
    pub(crate) openings: u32,
    /// With those that opened the circuit.
    pub(crate) failed: u64,
    pub(crate) refused: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct End {
    pub(crate) time: Duration,
    /// `None` if the breaker has left the registry.
    pub(crate) reason: Option<Reason>,
}

impl Outage {
    pub(crate) fn length(&self, now: Duration) -> Duration {
        (self.end.map_or(now, |end| end.time)).saturating_sub(self.began)
    }
}

#[derive(Default)]
pub(crate) struct Outages {
    by_name: HashMap<Arc<str>, Record>,
    /// The last is the breaker that must give up an outage when there are too many in all.
    ranks: BTreeSet<(Rank, Arc<str>)>,
    count: usize,
    next_id: u64,
}

/// How many outages a breaker has, whether the latest is over, and how long ago that began.
type Rank = (usize, bool, Reverse<u64>);

#[derive(Default)]
struct Record {
    /// Oldest first.
    outages: Vec<Outage>,
    /// Set while the latest outage goes on, or may yet.
    watch: Option<Box<Watch>>,
    /// When an outage that is over last took a call. The next cannot reach back before that.
    settled: Duration,
}

struct Watch {
    breaker: Identity,
    /// The latest opening.
    opened: (Duration, Option<Reason>),
    /// The totals up to which the outage has been charged.
    failures: u64,
    rejected: u64,
    /// Those of its limit.
    refusals: Option<u64>,
    /// The failures before those that the outage began with, until the next sample looks back.
    earlier_failures: Option<u64>,
    late: Option<LateCalls>,
}

impl Outages {
    /// Takes in an outage that began before there was a listener.
    pub(super) fn adopt(&mut self, breaker: &Breaker, now: Duration) {
        let snapshot = breaker.snapshot();
        let status = Status::of(snapshot.state, snapshot.mode);
        if status.rejects() {
            let cause = snapshot.reason.filter(|_| status.is_tripped());
            self.begin(breaker, cause, snapshot.time_in_state, now);
        }
    }

    pub(super) fn begin(
        &mut self,
        breaker: &Breaker,
        cause: Option<Reason>,
        age: Duration,
        now: Duration,
    ) {
        let (snapshot, began, id) = (breaker.snapshot(), now.saturating_sub(age), self.next_id);
        self.next_id += 1;
        self.change(breaker.name(), |record| {
            if record.resume(breaker, cause, now) {
                return record.charge(&snapshot);
            }
            record.finish(None, now);
            if let Some(end) = record.outages.last().and_then(|it| it.end) {
                record.settled = record.settled.max(end.time);
            }
            let failed = match cause {
                Some(Reason::FailureRate | Reason::SlowCallRate) => snapshot.failures,
                _ => snapshot.consecutive_failures,
            };
            record.outages.reserve_exact(1);
            record.outages.push(Outage {
                id,
                at: Timestamp::now().checked_sub(age).unwrap_or_default(),
                began,
                cause,
                end: None,
                openings: 1,
                failed,
                refused: 0,
            });
            record.watch = Some(Box::new(Watch {
                breaker: Identity::of(breaker),
                opened: (began, cause),
                failures: snapshot.total_failures,
                rejected: snapshot.total_rejected,
                refusals: None,
                earlier_failures: cause.map(|_| snapshot.total_failures.saturating_sub(failed)),
                late: None,
            }));
            if record.outages.len() > KEPT_PER_BREAKER {
                record.drop_one();
            }
        });
        if self.count > KEPT_IN_ALL
            && let Some((_, name)) = self.ranks.last().cloned()
        {
            self.change(&name, Record::drop_one);
        }
    }

    pub(super) fn end(&mut self, breaker: &Breaker, reason: Reason, now: Duration) {
        self.change(breaker.name(), |record| {
            if record.is_ongoing() && record.watches(breaker) {
                let snapshot = breaker.snapshot();
                record.charge(&snapshot);
                record.finish(Some(reason), now);
                if let Some(watch) = &mut record.watch {
                    watch.late = LateCalls::at_closing(&snapshot, now);
                }
            }
        });
    }

    /// Brings the counts up to date, and ends the outages whose end no transition will tell.
    pub(super) fn refresh(
        &mut self,
        registry: &Registry,
        traffic: &Traffic,
        limits: &BTreeMap<String, Limited>,
        now: Duration,
    ) {
        let mut ended = Vec::new();
        for (name, record) in &mut self.by_name {
            let (Some(watch), Some(latest)) = (&mut record.watch, record.outages.last_mut()) else {
                continue;
            };
            watch.look_back(latest, traffic, record.settled);
            if latest.end.is_none_or(|end| end.time >= traffic.sampled_at) {
                watch.charge_limit(latest, limits.get(&**name));
            }
            let breaker = registry.find(name).filter(|it| watch.breaker.is(it));
            if let Some(end) = latest.end {
                if let Some((late, breaker)) = watch.late.take().zip(breaker) {
                    let failed;
                    (failed, watch.late) = late.advance(&breaker.snapshot(), now);
                    if failed > 0 {
                        latest.failed += failed;
                        watch.failures += failed;
                        record.settled = now;
                    }
                }
                record
                    .watch
                    .take_if(|it| it.late.is_none() && !is_recent(end, now));
            } else if let Some(breaker) = breaker {
                let snapshot = breaker.snapshot();
                record.charge(&snapshot);
                if !Status::of(snapshot.state, snapshot.mode).rejects() {
                    ended.push((Arc::clone(name), snapshot.reason));
                }
            } else {
                ended.push((Arc::clone(name), None));
            }
        }
        for (name, reason) in ended {
            self.change(&name, |record| record.finish(reason, now));
        }
    }

    /// Oldest first.
    pub(crate) fn of(&self, name: &str) -> &[Outage] {
        self.by_name.get(name).map_or(&[], |it| &it.outages)
    }

    /// Each breaker's outages, oldest first.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&Arc<str>, &[Outage])> {
        (self.by_name.iter()).map(|(name, record)| (name, &record.outages[..]))
    }

    /// When and why the circuit last left the closed state, if it has not closed since.
    pub(crate) fn opening_of(&self, name: &str) -> Option<(Duration, Option<Reason>)> {
        let record = self.by_name.get(name).filter(|it| it.is_ongoing())?;
        Some(record.watch.as_ref()?.opened)
    }

    /// Changes a breaker's record, and keeps the count and the ranks in step.
    fn change(&mut self, name: &str, change: impl FnOnce(&mut Record)) {
        let (name, mut record) =
            (self.by_name.remove_entry(name)).unwrap_or_else(|| (name.into(), Record::default()));
        if let Some(rank) = record.rank() {
            self.ranks.remove(&(rank, Arc::clone(&name)));
        }
        self.count -= record.outages.len();
        change(&mut record);
        self.count += record.outages.len();
        if let Some(rank) = record.rank() {
            self.ranks.insert((rank, Arc::clone(&name)));
            self.by_name.insert(name, record);
        }
    }
}

impl Record {
    fn rank(&self) -> Option<Rank> {
        let latest = self.outages.last()?;
        Some((self.outages.len(), latest.end.is_some(), Reverse(latest.id)))
    }

    fn is_ongoing(&self) -> bool {
        self.outages.last().is_some_and(|it| it.end.is_none())
    }

    fn watches(&self, breaker: &Breaker) -> bool {
        self.watch.as_ref().is_some_and(|it| it.breaker.is(breaker))
    }

    /// Goes on with the latest outage, if this opening belongs to it.
    fn resume(&mut self, breaker: &Breaker, cause: Option<Reason>, now: Duration) -> bool {
        let (Some(watch), Some(latest)) = (&mut self.watch, self.outages.last_mut()) else {
            return false;
        };
        let is_relapse = |end| is_recent(end, now) && latest.cause.is_some() == cause.is_some();
        let belongs = watch.breaker.is(breaker) && latest.end.is_none_or(is_relapse);
        if belongs && latest.end.take().is_some() {
            latest.openings = latest.openings.saturating_add(1);
            watch.opened = (now, cause);
        }
        belongs
    }

    /// Adds the calls since it was last charged to the latest outage.
    fn charge(&mut self, snapshot: &Snapshot) {
        if let (Some(watch), Some(latest)) = (&mut self.watch, self.outages.last_mut()) {
            latest.failed += snapshot.total_failures - watch.failures;
            latest.refused += snapshot.total_rejected - watch.rejected;
            (watch.failures, watch.rejected) = (snapshot.total_failures, snapshot.total_rejected);
        }
    }

    fn finish(&mut self, reason: Option<Reason>, time: Duration) {
        if let Some(latest) = self.outages.last_mut() {
            latest.end.get_or_insert(End { time, reason });
        }
    }

    /// Drops the shortest of the older half, so that many short outages leave a long one.
    fn drop_one(&mut self) {
        let older = 0..self.outages.len().div_ceil(2);
        if let Some(index) = older.min_by_key(|index| self.outages[*index].length(Duration::MAX)) {
            self.outages.remove(index);
            self.outages.shrink_to_fit();
        }
    }
}

impl Watch {
    /// Takes a new outage back to where the trouble began. A circuit may open long after that, as
    /// when calls hang until they time out, and only the samples can tell.
    fn look_back(&mut self, outage: &mut Outage, traffic: &Traffic, earliest: Duration) {
        let Some(earlier_failures) = self.earlier_failures.take() else {
            return;
        };
        let mut unrelated = match outage.cause {
            Some(Reason::Evidence) => traffic.failures_when_calm(&self.breaker),
            _ => earlier_failures,
        };
        if let Some(healthy) = traffic.last_healthy(&self.breaker)
            && let Some(lead) = outage.began.checked_sub(healthy.time)
            && healthy.time >= earliest
        {
            outage.began = healthy.time;
            outage.at = outage.at.checked_sub(lead).unwrap_or(outage.at);
            unrelated = unrelated.min(healthy.failures);
            self.refusals = healthy.refusals;
        }
        outage.failed += earlier_failures.saturating_sub(unrelated);
    }

    fn charge_limit(&mut self, outage: &mut Outage, limit: Option<&Limited>) {
        let refusals = limit.map(|it| it.refusals);
        // A reload may put another limit in this one's place, with a lower count.
        if let Some((now, before)) = refusals.zip(std::mem::replace(&mut self.refusals, refusals)) {
            outage.refused += now.saturating_sub(before);
        }
    }
}

fn is_recent(end: End, now: Duration) -> bool {
    now.saturating_sub(end.time) <= RELAPSE
}
