//! Who holds a bulkhead's slots and who waits for a slot, as plain data.
//!
//! One rule covers priorities, repeats and clients. A slot *yields* to a new call if its holder has
//! a worse rank, or has the same rank and more calls than the new call's client would have. The
//! holder is never interrupted: the new call borrows a slot, or waits for the next free slot.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Waker;

use super::claim::Claim;

/// The calls of one claim.
#[derive(Debug, Default)]
struct ClaimShare {
    /// This stays 0 for the plain claim, whose slots are not recorded.
    held: u32,
    /// The key is the waiter's place in the order of arrival.
    waiters: BTreeMap<u64, Waker>,
}

/// A claim's rank, and its calls that hold a slot or wait.
type YieldOrder = (u8, u32);
/// A claim's rank, its slots, and the place of its first waiter.
type ServiceOrder = (u8, u32, u64);

impl ClaimShare {
    fn size(&self, claim: Claim) -> YieldOrder {
        match claim.has_client() {
            true => (claim.rank(), self.held + self.waiters.len() as u32),
            // Calls with no known client may each come from a different client, so they yield only by rank.
            false => (claim.rank(), 0),
        }
    }

    fn turn(&self, claim: Claim) -> Option<ServiceOrder> {
        Some((claim.rank(), self.held, *self.waiters.keys().next()?))
    }
}

#[derive(Debug, Default)]
pub(super) struct Shares {
    all: BTreeMap<Claim, ClaimShare>,
    /// The last claim here is the first to yield.
    by_size: BTreeSet<(YieldOrder, Claim)>,
    /// The first claim here gets the next slot.
    by_turn: BTreeSet<(ServiceOrder, Claim)>,
    pub(super) held: u32,
    pub(super) waiting: u32,
    arrivals: u64,
    /// The places of waiters that a better claim has displaced, until those waiters are next polled.
    pub(super) displaced: BTreeSet<u64>,
}

impl Shares {
    pub(super) fn hold(&mut self, claim: Claim) {
        self.change(claim, |share| share.held += u32::from(!claim.is_plain()));
    }

    pub(super) fn release(&mut self, claim: Claim) {
        self.change(claim, |share| share.held -= 1);
    }

    /// Whether more than `count` of the slots in use yield to `claim`.
    pub(super) fn yield_more_than(&self, count: u32, claim: Claim, in_use: u32) -> bool {
        let (rank, calls) = self.size_with(claim);
        let mut yielding = match claim.is_critical() {
            true => in_use.saturating_sub(self.held),
            false => 0,
        };
        for other in self.worse_than(claim) {
            if yielding > count {
                break;
            }
            let kept = if other.rank() == rank { calls } else { 0 };
            yielding += self.all[&other].held.saturating_sub(kept);
        }
        yielding > count
    }

    /// Adds a waiter, and returns its place.
    pub(super) fn wait(&mut self, claim: Claim) -> u64 {
        self.arrivals += 1;
        let (place, waker) = (self.arrivals, Waker::noop().clone());
        self.change(claim, |share| share.waiters.insert(place, waker));
        place
    }

    pub(super) fn waker_of(&mut self, claim: Claim, place: u64) -> Option<&mut Waker> {
        self.all.get_mut(&claim)?.waiters.get_mut(&place)
    }

    pub(super) fn stop_waiting(&mut self, claim: Claim, place: u64) -> Option<Waker> {
        self.change(claim, |share| share.waiters.remove(&place))
    }

    /// Gives a slot to the waiter whose turn it is: the best rank, then the client with the fewest
    /// slots, then the earliest arrival.
    pub(super) fn serve_next(&mut self) -> Option<Waker> {
        let ((_, _, place), claim) = *self.by_turn.first()?;
        self.hold(claim);
        self.stop_waiting(claim, place)
    }

    /// Removes the newest waiter of the worst waiting claim, provided that claim is worse than `claim`.
    pub(super) fn displace_for(&mut self, claim: Claim) -> Option<Waker> {
        let newest = |other| Some((other, *self.all[&other].waiters.keys().next_back()?));
        let (other, place) = self.worse_than(claim).find_map(newest)?;
        self.displaced.insert(place);
        self.stop_waiting(other, place)
    }

    /// The claims that are worse than one more call of `claim`, worst first.
    fn worse_than(&self, claim: Claim) -> impl Iterator<Item = Claim> {
        let own = self.size_with(claim);
        let worst_first = self.by_size.iter().rev();
        worst_first.map_while(move |&(size, other)| (size > own).then_some(other))
    }

    /// Where `claim` would stand with one more call. No slot of its own rank yields to a call with no
    /// known client.
    fn size_with(&self, claim: Claim) -> YieldOrder {
        if !claim.has_client() {
            return (claim.rank(), u32::MAX);
        }
        let calls = self.all.get(&claim).map_or(0, |share| share.size(claim).1);
        (claim.rank(), calls + 1)
    }

    /// Every change to a share goes through here, which keeps the sums and the two orders right.
    fn change<T>(&mut self, claim: Claim, change: impl FnOnce(&mut ClaimShare) -> T) -> T {
        let mut share = self.all.remove(&claim).unwrap_or_default();
        self.by_size.remove(&(share.size(claim), claim));
        if let Some(turn) = share.turn(claim) {
            self.by_turn.remove(&(turn, claim));
        }
        self.held -= share.held;
        self.waiting -= share.waiters.len() as u32;

        let value = change(&mut share);

        self.held += share.held;
        self.waiting += share.waiters.len() as u32;
        self.by_turn
            .extend(share.turn(claim).map(|turn| (turn, claim)));
        if share.held > 0 || !share.waiters.is_empty() {
            self.by_size.insert((share.size(claim), claim));
            self.all.insert(claim, share);
        }
        value
    }
}
