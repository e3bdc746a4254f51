//! Sorts the rows of a log by time, with a limit on the rows in memory.

use std::sync::Arc;

use breakerbox::Outcome;

use super::drops::DroppedCalls;
use super::error::LogError;
use crate::simulate::engine::Engine;
use crate::simulate::request::LoggedRequest;
use crate::simulate::traffic::{MAX_TIME, MAX_YEARS, OfferedCall, SECOND, seconds};
use crate::text::{count, time};

/// Nothing is played until more than this many rows have been read, so that these rows may be in any order.
const FIRST_HELD: usize = 1_000_000;
/// From then on, each sorter holds this many rows back.
const HELD_BACK: usize = 500_000;
/// Rows are played in steps of this many. Larger steps would take more memory, and smaller steps more sorting.
pub(super) const ROWS_A_STEP: usize = 1 << 17;
/// Rows with the same time are played in one step, unless there are more than this many.
const MAX_SIMULTANEOUS: usize = 375_000;

pub(super) struct LoggedCall {
    /// The time in the log, until [`CallOrder`] moves it to the start of the call.
    pub(super) at: i64,
    pub(super) latency: u64,
    pub(super) outcome: Outcome,
    pub(super) status: u16,
    pub(super) route: u32,
    pub(super) request: Option<Arc<LoggedRequest>>,
    pub(super) row: u64,
}

/// Sorts by the logged time, spreads the calls of each whole second over that second, and only then subtracts
/// latencies from end times. In the opposite order, quick calls would gather at the start of each second.
#[derive(Default)]
pub(super) struct CallOrder {
    as_logged: Sorter,
    /// Set if the log has the ends of calls.
    by_start: Option<Sorter>,
    /// The next step is played once `as_logged` holds more than this many rows.
    step_above: usize,
    newest: Option<i64>,
    /// The number of rows whose time is before that of an earlier row, and the largest such gap.
    out_of_order: u64,
    most_behind: u64,
    has_fractions: bool,
    was_spread: bool,
    /// The number of calls that had begun before calls which were already played.
    shortened: u64,
    /// The start and the row of the first call.
    origin: Option<(i64, u64)>,
    /// The start of the latest call, counted from the origin.
    latest: u64,
    drops: DroppedCalls,
}

#[derive(Default)]
struct Sorter {
    held: Vec<LoggedCall>,
    latest_released: Option<i64>,
}

impl CallOrder {
    pub(super) fn new(logged_at_end: bool) -> Self {
        Self {
            by_start: logged_at_end.then(Sorter::default),
            step_above: FIRST_HELD,
            ..Self::default()
        }
    }

    pub(super) fn push(
        &mut self,
        entry: LoggedCall,
        engine: &mut Engine<'_>,
    ) -> Result<(), LogError> {
        match self.newest {
            Some(newest) if newest > entry.at => {
                self.out_of_order += 1;
                self.most_behind = self.most_behind.max(newest.abs_diff(entry.at));
            }
            _ => self.newest = Some(entry.at),
        }
        self.has_fractions |= entry.at % SECOND as i64 != 0;
        self.as_logged.push(entry)?;
        if self.as_logged.held.len() > self.step_above {
            self.play(HELD_BACK, engine)?;
            self.step_above = self.as_logged.held.len() + ROWS_A_STEP;
        }
        Ok(())
    }

    /// Plays the rest, and returns the time at which the last call was made.
    pub(super) fn finish(
        mut self,
        engine: &mut Engine<'_>,
        notes: &mut Vec<String>,
    ) -> Result<u64, LogError> {
        if self.newest.is_none() {
            notes[0] = "has no calls to play".into();
            return Err(LogError::File(notes.join("; ")));
        }
        self.play(0, engine)?;
        let rows = count(self.out_of_order as f64);
        let behind = time(seconds(self.most_behind));
        let sorted = format!("sorted by time; rows out of order: {rows}, by up to {behind}");
        notes.extend((self.out_of_order > 0).then_some(sorted));
        let spread =
            "times are whole seconds, so the calls of each second were spread evenly over it";
        notes.extend(self.was_spread.then(|| spread.into()));
        let (limit, calls) = (count(HELD_BACK as f64), count(self.shortened as f64));
        let shortened = format!(
            "calls that lasted over {limit} rows, and were played as beginning later: {calls}"
        );
        notes.extend((self.shortened > 0).then_some(shortened));
        Ok(self.latest)
    }

    /// Plays the earliest rows, and leaves at least `held_back` rows in each sorter.
    fn play(&mut self, held_back: usize, engine: &mut Engine<'_>) -> Result<(), LogError> {
        let due = self.as_logged.release(held_back);
        if !self.has_fractions {
            for second in self.as_logged.held[..due].chunk_by_mut(|a, b| a.at == b.at) {
                self.was_spread |= second.len() > 1;
                let step = SECOND / second.len() as u64;
                for (entry, place) in second.iter_mut().zip(0..) {
                    entry.at = entry.at.saturating_add_unsigned(place * step);
                }
            }
        }
        let mut rows = self.as_logged.held.drain(..due);
        if let Some(by_start) = &mut self.by_start {
            for mut entry in rows {
                let (end, start) = (entry.at, entry.at.saturating_sub_unsigned(entry.latency));
                // The start of a very long call, such as a WebSocket, may lie in the part that has been played.
                entry.at = start.max(by_start.latest_released.unwrap_or(start));
                entry.latency = end.abs_diff(entry.at);
                self.shortened += u64::from(entry.at > start);
                by_start.held.push(entry);
            }
            let due = by_start.release(held_back);
            rows = by_start.held.drain(..due);
        }
        for entry in rows {
            let (origin, first_row) = *self.origin.get_or_insert((entry.at, entry.row));
            self.latest = self.latest.max(entry.at.abs_diff(origin));
            if self.latest > MAX_TIME {
                let message = format!(
                    "is more than {MAX_YEARS} years after row {first_row}, which is the limit; check both times"
                );
                return Err(LogError::Row(entry.row, message));
            }
            let call = self.drops.judge(OfferedCall {
                at: self.latest,
                latency: entry.latency,
                outcome: entry.outcome,
                status: entry.status,
                route: entry.route,
                request: entry.request.as_ref(),
            });
            engine.offer(call).map_err(LogError::Engine)?;
        }
        Ok(())
    }
}

impl Sorter {
    fn push(&mut self, entry: LoggedCall) -> Result<(), LogError> {
        if self.latest_released.is_some_and(|latest| entry.at < latest) {
            let limit = count(HELD_BACK as f64);
            let message = format!(
                "belongs more than {limit} rows earlier, which is the limit; sort the file by time, oldest first"
            );
            return Err(LogError::Row(entry.row, message));
        }
        self.held.push(entry);
        Ok(())
    }

    /// Sorts the rows, and returns how many of the earliest rows the caller must now take.
    fn release(&mut self, held_back: usize) -> usize {
        self.held.sort_by_key(|entry| entry.at);
        let mut due = self.held.len().saturating_sub(held_back);
        if let Some(next) = self.held.get(due) {
            let earlier = self.held.partition_point(|entry| entry.at < next.at);
            if due - earlier <= MAX_SIMULTANEOUS {
                due = earlier;
            }
        }
        self.latest_released = (self.held[..due].last().map(|it| it.at)).or(self.latest_released);
        due
    }
}
