//! Requests per second at two resolutions, in a fixed amount of memory.

use serde::Serialize;

const SECONDS: u64 = 180;
const MINUTES: u64 = 60;
/// The current rates are the mean of this many seconds, so that they can be read.
const SMOOTHING: u64 = 2;

/// The requests that were served, failed and were refused in a second.
pub(super) type Rates = [f32; 3];

/// How far back a chart goes.
#[derive(Clone, Copy, Default)]
pub(super) enum Range {
    #[default]
    Minutes,
    Hour,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Chart {
    slot_seconds: u64,
    /// Oldest first, and none from before the unit or the server was there.
    points: Vec<Rates>,
}

/// Two rings, indexed by the seconds and minutes since the server's start.
pub(super) struct Series {
    seconds: [Rates; SECONDS as usize],
    minutes: [Rates; MINUTES as usize],
}

impl Series {
    pub(super) const IDLE: Self = Self {
        seconds: [[0.0; 3]; SECONDS as usize],
        minutes: [[0.0; 3]; MINUTES as usize],
    };

    /// Takes the rates of these seconds, which follow the last that it took.
    pub(super) fn fill(&mut self, seconds: std::ops::Range<u64>, rates: Rates) {
        let oldest_kept = seconds.end.saturating_sub((MINUTES + 1) * 60);
        for second in seconds.start.max(oldest_kept)..seconds.end {
            self.seconds[(second % SECONDS) as usize] = rates;
            let minute = &mut self.minutes[(second / 60 % MINUTES) as usize];
            *minute = match second % 60 {
                0 => rates,
                _ => plus(*minute, rates),
            };
        }
    }

    /// The rates of the latest seconds among those that have been `watched`.
    pub(super) fn current(&self, watched: std::ops::Range<u64>) -> Rates {
        let latest = self.latest(watched, SMOOTHING);
        let seconds = latest.clone().count().max(1);
        mean(latest.fold([0.0; 3], plus), seconds as u64)
    }

    fn latest(
        &self,
        watched: std::ops::Range<u64>,
        count: u64,
    ) -> impl Iterator<Item = Rates> + Clone {
        let latest = watched.start.max(watched.end.saturating_sub(count))..watched.end;
        latest.map(|second| self.seconds[(second % SECONDS) as usize])
    }

    /// The chart of the seconds that have been `watched`.
    pub(super) fn chart(&self, watched: std::ops::Range<u64>, range: Range) -> Chart {
        let minute = |minute: u64| {
            let seconds = watched.end.min(minute * 60 + 60) - watched.start.max(minute * 60);
            mean(self.minutes[(minute % MINUTES) as usize], seconds)
        };
        let (slot_seconds, points) = match range {
            Range::Minutes => {
                let points = self.latest(watched, SECONDS).map(|it| mean(it, 1));
                (1, points.collect())
            }
            Range::Hour if watched.is_empty() => (60, Vec::new()),
            Range::Hour => {
                let end = watched.end.div_ceil(60);
                let start = (watched.start / 60).max(end.saturating_sub(MINUTES));
                (60, (start..end).map(minute).collect())
            }
        };
        Chart {
            slot_seconds,
            points,
        }
    }
}

fn plus(a: Rates, b: Rates) -> Rates {
    std::array::from_fn(|kind| a[kind] + b[kind])
}

/// To hundredths, which keeps replies short and still shows one request in a minute.
fn mean(sum: Rates, seconds: u64) -> Rates {
    sum.map(|sum| (sum / seconds as f32 * 100.0).round() / 100.0)
}
