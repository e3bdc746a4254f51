//! With a limit in force: keeping the queue short, and testing what the usual latency really is.

// Each round the limit becomes the concurrency at which calls would take `TARGET` usual latencies,
// plus `SLACK`. Once calls have timed out, it aims no higher than half of the timeout. After
// failures it falls to the concurrency that succeeded, and grows in small steps.

use super::tally::{MIN_ROUND, Tally};
use super::usual::{SLACK, TARGET, Usual};

const MIN_LIMIT: f64 = 1.0;
/// The most that the limit grows by in a round, as a share: usually, and just after failures.
const MAX_GROWTH: f64 = 1.0;
const MIN_GROWTH: f64 = 0.05;
/// The fewest and the most rounds between tests.
const TEST_INTERVAL: (u32, u32) = (6, 96);
/// Other clients' queues look like a slower dependency. So a test raises the usual latency by no more
/// than this, unless throughput has been lost.
const CAUTIOUS_RAISE: f64 = 1.25;
const QUIET_ROUNDS_TO_LET_GO: u32 = 4;

pub(super) struct Limited {
    pub(super) limit: f64,
    growth: f64,
    /// The limit of the latest round that had no failures beyond the usual.
    safe_limit: f64,
    /// The highest limit since the last test.
    peak_limit: f64,
    /// A throughput well below this is a loss that needs explaining.
    expected: f64,
    had_loss: bool,
    /// How long callers wait before they give up, as far as failures have shown it.
    patience: f64,
    test: Option<Test>,
    test_interval: u32,
    rounds_to_test: u32,
    quiet_rounds: u32,
}

/// A cut to below what the throughput needs. While throughput holds, the delay was a queue. Once it
/// falls there is none left, and what calls then take is the usual latency.
#[derive(Clone, Copy)]
struct Test {
    throughput: f64,
    concurrency: f64,
    is_for_loss: bool,
}

impl Limited {
    /// `expected` is the throughput before it.
    pub(super) fn new(limit: f64, expected: f64, usual: &Usual) -> Self {
        // A latency from the first moments of an overload may be far off, either way.
        let test_interval = if !usual.is_settled || usual.is_doubtful {
            0
        } else {
            TEST_INTERVAL.1
        };
        Self {
            limit: limit.max(MIN_LIMIT),
            growth: MAX_GROWTH,
            safe_limit: 0.0,
            peak_limit: 0.0,
            expected,
            had_loss: false,
            patience: f64::INFINITY,
            test: None,
            test_interval,
            rounds_to_test: test_interval,
            quiet_rounds: 0,
        }
    }

    pub(super) fn is_round_over(&self, round: &Tally, usual: &Usual) -> bool {
        let latency = round.latency().max(MIN_ROUND);
        let is_failing = usual.is_failing(round) && round.failures >= 6.0;
        if is_failing && (self.test.is_none() || round.samples == 0.0) {
            return round.elapsed >= latency.max(usual.latency);
        }
        // A test for a loss costs traffic, and looks for a large difference.
        let turns = if self.test.is_some_and(|test| test.is_for_loss) {
            4.0
        } else {
            8.0
        };
        round.samples >= usual.sample_size().min(turns * self.limit)
            && round.elapsed >= 1.5 * latency
    }

    /// The circuit has opened again under this limit.
    pub(super) fn back_off(&mut self) {
        self.limit = (self.limit / 2.0).round().max(2.0).min(self.limit);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.quiet_rounds >= QUIET_ROUNDS_TO_LET_GO
    }

    pub(super) fn adjust(&mut self, round: &Tally, usual: &mut Usual) {
        // Calls that do not end are in no result.
        let concurrency = round.concurrency().max(round.floor);
        let is_failing = usual.is_failing(round);
        self.learn_patience(round, is_failing, usual);
        if round.samples == 0.0 {
            // Errors that come at once, and no success, are an outage and no queue.
            if concurrency > self.limit / 2.0 {
                self.limit = (self.limit / 2.0).max(MIN_LIMIT);
            }
            return;
        }
        // Calls come in batches and the dependency idles between them, so a queue in one is harmless.
        if round.floor < 1.0 && concurrency < self.limit / 2.5 && !is_failing {
            self.test = None;
            self.quiet_rounds = if round.has_refused {
                0
            } else {
                self.quiet_rounds + 1
            };
            if round.has_refused {
                self.grow_to(f64::INFINITY, 3.0);
            }
            return;
        }
        if let Some(test) = self.test.take() {
            return self.conclude(test, round, concurrency, usual);
        }
        let target = (self.patience / 2.0).clamp(usual.times(1.1), usual.times(TARGET));
        let room = target / round.latency();
        let is_cutting = is_failing || room < 1.0;
        self.quiet_rounds = match is_cutting || round.has_refused {
            true => 0,
            false => self.quiet_rounds + 1,
        };
        if round.has_refused {
            self.rounds_to_test = self.rounds_to_test.saturating_sub(1);
            let has_lost = is_cutting && round.most_throughput() < 0.75 * self.expected;
            // Under a small limit, one round can be bad by chance.
            let is_sure = std::mem::replace(&mut self.had_loss, has_lost)
                || round.most_throughput() < 0.5 * self.expected;
            let has_lost = has_lost && is_sure;
            let cuts_in_vain = room < 1.0 && self.limit < 0.75 * self.peak_limit - SLACK;
            if has_lost || cuts_in_vain || self.rounds_to_test == 0 {
                return self.start_test(
                    round,
                    concurrency,
                    has_lost || !usual.is_settled || usual.is_doubtful,
                    usual,
                );
            }
        }
        usual.learn(round);
        // Shares shift between clients, so a peak is not expected back.
        self.expected = self.expected.max(usual.throughput / 2.0);
        let has_no_queue = round.latency() < usual.times(1.1);
        let wanted = concurrency
            * if has_no_queue {
                room.max(1.0 + MAX_GROWTH)
            } else {
                room
            }
            + SLACK;
        if is_failing {
            // A dependency that sheds has an edge, which the last step may just have crossed.
            let least = self.safe_limit.min(self.limit - 1.0).min(0.95 * self.limit);
            self.limit = (round.good_concurrency().ceil().max(least))
                .min(self.limit)
                .min(wanted);
            (self.growth, self.safe_limit) = (MIN_GROWTH, 0.8 * self.limit);
        } else {
            // Shedding that the limit half prevents must not creep into the usual share.
            if !round.has_refused || round.failure_share() < usual.failure_share {
                usual.learn_failures(round);
            }
            if room < 1.0 || round.has_refused {
                self.grow_to(wanted, 1.0);
                self.peak_limit = self.peak_limit.max(self.limit.min(self.safe_limit));
            }
        }
        self.limit = self.limit.max(MIN_LIMIT);
    }

    fn grow_to(&mut self, wanted: f64, haste: f64) {
        self.safe_limit = self.limit;
        self.limit = wanted.min(self.limit + (self.limit * self.growth * haste).max(1.0));
        self.growth = (2.0 * self.growth).min(MAX_GROWTH);
    }

    fn learn_patience(&mut self, round: &Tally, is_failing: bool, usual: &mut Usual) {
        let waited = round.failure_seconds / round.failures.max(1.0);
        if is_failing && waited > round.latency().max(usual.times(1.5)) {
            self.patience = waited;
            // With so many timeouts, what passed for the usual latency may have been a queue.
            if round.failure_share() > 0.3 {
                usual.restart(usual.latency.min(waited / 3.0));
            }
        }
        // They may have been slow errors, and no timeouts.
        self.patience *= 1.01;
    }

    fn start_test(&mut self, round: &Tally, concurrency: f64, is_for_loss: bool, usual: &Usual) {
        let throughput = round.throughput();
        self.test = Some(Test {
            throughput,
            concurrency,
            is_for_loss,
        });
        let share = (0.7 * usual.latency / round.latency()).clamp(0.4, 0.6);
        self.limit = (concurrency * share).round().max(MIN_LIMIT);
    }

    fn conclude(&mut self, test: Test, round: &Tally, concurrency: f64, usual: &mut Usual) {
        let holds = round.throughput() > 0.82 * test.throughput;
        let before = usual.latency;
        let highest = match (holds, test.is_for_loss) {
            (true, _) => before,
            (false, true) => f64::INFINITY,
            (false, false) => before * CAUTIOUS_RAISE,
        };
        let bearable = (0.45 * self.patience).max(before);
        usual.restart(round.latency().min(highest).min(bearable));
        if holds && self.limit > MIN_LIMIT && round.has_refused {
            return self.start_test(round, concurrency, test.is_for_loss, usual);
        }
        if test.is_for_loss {
            usual.failure_share = round.failure_share();
        }
        let (shortest, longest) = TEST_INTERVAL;
        self.test_interval = match (0.75..1.33).contains(&(usual.latency / before)) {
            true => (4 * self.test_interval).clamp(4 * shortest, longest),
            false => shortest,
        };
        (self.rounds_to_test, self.peak_limit) = (self.test_interval, 0.0);
        (self.expected, usual.throughput) = (self.expected.min(test.throughput), test.throughput);
        let most = (1.0 + MAX_GROWTH) * test.concurrency + SLACK;
        self.limit = usual.limit_for(test.throughput).min(most);
    }
}
