//! Admitted calls that have not ended yet.

use std::collections::{BTreeMap, VecDeque};

use crate::output::CommandError;

const MAX_IN_FLIGHT: usize = 1_000_000;

/// Returns calls in the order of their ends. Calls that end together come in the order of their starts.
pub(super) struct InFlight<C> {
    /// Most calls end in the order in which they began, and need no sorting.
    in_order: VecDeque<(u64, C)>,
    /// The other calls, by their ends and their serial numbers.
    overtaking: BTreeMap<(u64, u64), C>,
    next_number: u64,
}

impl<C> InFlight<C> {
    pub(super) fn new() -> Self {
        Self {
            in_order: VecDeque::new(),
            overtaking: BTreeMap::new(),
            next_number: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.in_order.len() + self.overtaking.len()
    }

    pub(super) fn push(&mut self, end: u64, call: C) {
        if self.in_order.back().is_none_or(|last| last.0 <= end) {
            self.in_order.push_back((end, call));
        } else {
            self.overtaking.insert((end, self.next_number), call);
            self.next_number += 1;
        }
    }

    /// The call that ends first, with its end, if that call has ended by `now`.
    pub(super) fn pop_ended(&mut self, now: u64) -> Option<(u64, C)> {
        // Each overtaking call ends before some call in the queue, so an empty queue means that no call is left.
        let first = self.in_order.front()?.0;
        match self.overtaking.first_entry() {
            Some(next) if next.key().0 < first && next.key().0 <= now => {
                Some((next.key().0, next.remove()))
            }
            _ if first <= now => self.in_order.pop_front(),
            _ => None,
        }
    }
}

pub(super) fn check_in_flight(calls: usize) -> Result<(), CommandError> {
    if calls > MAX_IN_FLIGHT {
        return Err(CommandError::Input(format!(
            "more than {MAX_IN_FLIGHT} calls are in flight at once, which is the limit; \
             check the rate, and the units of times and latencies"
        )));
    }
    Ok(())
}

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
                in_flight.push(end, now);
            }
            while let Some((_, began)) = in_flight.pop_ended(now) {
                ended.push((now, began));
            }
        }
        expected.sort_by_key(|(end, _)| *end);
        assert_eq!(ended, expected);
    }
}
