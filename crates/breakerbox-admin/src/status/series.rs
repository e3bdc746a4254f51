//! Requests per second at two resolutions, in a fixed amount of memory.

use std::ops::Range;

use super::json::{Chart, Rates};

const SECONDS: u64 = 180;
const MINUTES: u64 = 60;
/// The current rates are a mean over this many seconds, so that the figures do not flicker.
const SMOOTHING: u64 = 2;

/// The requests that were served, failed and were refused in a second.
pub(super) type Point = [f32; 3];

/// How far back a chart goes.
#[derive(Clone, Copy, Default)]
pub(super) enum ChartRange {
    #[default]
    Minutes,
    Hour,
}

/// Two ring buffers, indexed by the seconds and the minutes since the server started. A minute holds the sum of its
/// seconds.
pub(super) struct Series {
    seconds: [Point; SECONDS as usize],
    minutes: [Point; MINUTES as usize],
}

impl Series {
    pub(super) const IDLE: Self = Self {
        seconds: [[0.0; 3]; SECONDS as usize],
        minutes: [[0.0; 3]; MINUTES as usize],
    };

    /// Stores `rates` for each of `seconds`, which must follow the seconds that were stored last.
    pub(super) fn fill(&mut self, seconds: Range<u64>, rates: Point) {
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

    /// The mean rates over the end of the `watched` seconds.
    pub(super) fn current(&self, watched: Range<u64>) -> Rates {
        let latest = self.latest(watched, SMOOTHING);
        let seconds = latest.clone().count().max(1);
        let [served, failed, refused] = mean(latest.fold([0.0; 3], plus), seconds as u64);
        Rates {
            served,
            failed,
            refused,
        }
    }

    fn latest(&self, watched: Range<u64>, count: u64) -> impl Iterator<Item = Point> + Clone {
        let latest = watched.start.max(watched.end.saturating_sub(count))..watched.end;
        latest.map(|second| self.seconds[(second % SECONDS) as usize])
    }

    pub(super) fn chart(&self, watched: Range<u64>, range: ChartRange) -> Chart {
        let minute = |minute: u64| {
            let seconds = watched.end.min(minute * 60 + 60) - watched.start.max(minute * 60);
            mean(self.minutes[(minute % MINUTES) as usize], seconds)
        };
        let (slot_seconds, points) = match range {
            ChartRange::Minutes => {
                let points = self.latest(watched, SECONDS).map(|it| mean(it, 1));
                (1, points.collect())
            }
            ChartRange::Hour if watched.is_empty() => (60, Vec::new()),
            ChartRange::Hour => {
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

fn plus(a: Point, b: Point) -> Point {
    std::array::from_fn(|kind| a[kind] + b[kind])
}

/// Rounds the mean to hundredths, which keeps replies short and still shows one request in a minute.
fn mean(sum: Point, seconds: u64) -> Point {
    sum.map(|sum| (sum / seconds as f32 * 100.0).round() / 100.0)
}
