//! Failures in a row, where a stream that breaks takes back the latest success.

use super::counts::Sample;

/// The latest results are `earlier` failures, then `successes`, then `failures`.
#[derive(Clone, Copy, Default)]
pub(super) struct Streak {
    failures: u64,
    successes: u32,
    earlier: u32,
}

impl Streak {
    pub(super) fn len(self) -> u64 {
        self.failures
    }

    pub(super) fn add(&mut self, sample: Sample) {
        if !sample.failed {
            return self.add_successes(1);
        }
        self.failures += 1;
        if sample.follow_up && self.successes > 0 {
            self.successes -= 1;
            if self.successes == 0 {
                self.failures += u64::from(std::mem::take(&mut self.earlier));
            }
        }
    }

    pub(super) fn add_successes(&mut self, successes: u64) {
        let narrow = |count| u32::try_from(count).unwrap_or(u32::MAX);
        if self.failures > 0 {
            (self.earlier, self.successes) = (narrow(std::mem::take(&mut self.failures)), 0);
        }
        self.successes = self.successes.saturating_add(narrow(successes));
    }
}
