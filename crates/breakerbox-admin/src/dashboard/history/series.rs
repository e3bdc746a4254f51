//! Calls per second at two resolutions, in a fixed amount of memory.

use serde::Serialize;

const SECONDS: u64 = 180;
const MINUTES: u64 = 60;
/// The current rates are the mean of this many seconds, so that they can be read.
const SMOOTHING: u64 = 2;

/// Successes, failures and rejections per second. NaN, which is `null` in JSON, is "not counted".
pub(super) type Rates = [f32; 3];

/// How far back a chart goes.
#[derive(Clone, Copy, Default)]
pub(crate) enum Range {
    #[default]
    Minutes,
    Hour,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Chart {
    slot_seconds: u64,
    /// Oldest first, and none from before the breaker or the server was there.
    points: Vec<Rates>,
    current: Rates,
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

    /// The chart of a breaker that has been watched during these seconds.
    pub(super) fn chart(&self, watched: std::ops::Range<u64>, range: Range) -> Chart {
        let last = |count| watched.start.max(watched.end.saturating_sub(count))..watched.end;
        let second = |second| self.seconds[(second % SECONDS) as usize];
        let minute = |minute: u64| {
            let seconds = watched.end.min(minute * 60 + 60) - watched.start.max(minute * 60);
            mean(self.minutes[(minute % MINUTES) as usize], seconds)
        };
        let (slot_seconds, points) = match range {
            Range::Minutes => {
                let points = last(SECONDS).map(|at| mean(second(at), 1));
                (1, points.collect())
            }
            Range::Hour if watched.is_empty() => (60, Vec::new()),
            Range::Hour => {
                let end = watched.end.div_ceil(60);
                let start = (watched.start / 60).max(end.saturating_sub(MINUTES));
                (60, (start..end).map(minute).collect())
            }
        };
        let latest = last(SMOOTHING);
        let sum = latest.clone().map(second).fold([f32::NAN; 3], plus);
        Chart {
            slot_seconds,
            points,
            current: mean(sum, latest.end - latest.start),
        }
    }
}

/// The sum of what was counted, and NaN only where nothing was.
pub(super) fn plus(a: Rates, b: Rates) -> Rates {
    std::array::from_fn(|kind| match (a[kind], b[kind]) {
        (rate, other) | (other, rate) if other.is_nan() => rate,
        (a, b) => a + b,
    })
}

/// To hundredths, which keeps replies short and still shows one call in a minute.
fn mean(sum: Rates, seconds: u64) -> Rates {
    sum.map(|sum| (sum / seconds as f32 * 100.0).round() / 100.0)
}
