//! Admitted calls that have not ended yet.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

pub(super) struct Flight<P> {
    pub(super) end: u64,
    pub(super) call: P,
}

/// Returns calls in the order of their ends. Calls that end together come in the order of their starts.
pub(super) struct InFlight<P> {
    /// Most calls end in the order they began, and need no heap.
    in_order: VecDeque<Flight<P>>,
    overtaking: BinaryHeap<Overtaking<P>>,
    overtaken: u64,
}

struct Overtaking<P> {
    flight: Flight<P>,
    number: u64,
}

impl<P> InFlight<P> {
    pub(super) fn new() -> Self {
        Self {
            in_order: VecDeque::new(),
            overtaking: BinaryHeap::new(),
            overtaken: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.in_order.len() + self.overtaking.len()
    }

    pub(super) fn push(&mut self, flight: Flight<P>) {
        if self
            .in_order
            .back()
            .is_none_or(|last| last.end <= flight.end)
        {
            self.in_order.push_back(flight);
        } else {
            self.overtaken += 1;
            self.overtaking.push(Overtaking {
                flight,
                number: self.overtaken,
            });
        }
    }

    /// The call that ends first, if it has ended by `now`.
    pub(super) fn pop_ended(&mut self, now: u64) -> Option<Flight<P>> {
        // Each call in the heap ends before some call in the queue, so an empty queue means an empty heap.
        let first = self.in_order.front()?.end;
        match self.overtaking.peek().map(|next| next.flight.end) {
            Some(end) if end < first && end <= now => self.overtaking.pop().map(|next| next.flight),
            _ if first <= now => self.in_order.pop_front(),
            _ => None,
        }
    }
}

/// Reversed, since the heap gives its greatest first.
impl<P> Ord for Overtaking<P> {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.flight.end, other.number).cmp(&(self.flight.end, self.number))
    }
}

impl<P> PartialOrd for Overtaking<P> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<P> PartialEq for Overtaking<P> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<P> Eq for Overtaking<P> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_come_back_by_end_and_then_by_start() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut in_flight, mut expected, mut ended) = (InFlight::new(), Vec::new(), Vec::new());
        for now in 0..2_020 {
            if now < 2_000 {
                let end = now + random.u64(0..20);
                expected.push((end, now));
                in_flight.push(Flight { end, call: now });
            }
            while let Some(flight) = in_flight.pop_ended(now) {
                ended.push((now, flight.call));
            }
        }
        expected.sort_by_key(|(end, _)| *end);
        assert_eq!(ended, expected);
    }
}
