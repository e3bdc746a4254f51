//! Sorts the rows of a log by time, with a limit on the rows in memory.

use std::sync::Arc;

use breakerbox::Outcome;

use super::error::LogError;
use crate::simulate::drops::Drops;
use crate::simulate::request::LoggedRequest;
use crate::simulate::text::{count, time};
use crate::simulate::traffic::{BATCH, Call, MAX_TIME, MAX_YEARS, SECOND, Sink, seconds};

/// When this many rows are held, the earlier half is played.
const MAX_HELD: usize = 1_000_000;

#[derive(Clone)]
pub(super) struct Entry {
    /// The time in the log, until [`Order`] moves it to the start of the call.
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
pub(super) struct Order {
    as_logged: Sorter,
    player: Player,
    newest: Option<i64>,
    /// The number of rows whose time is before that of an earlier row, and the largest such gap.
    out_of_order: u64,
    most_behind: u64,
}

#[derive(Default)]
struct Sorter {
    held: Vec<Entry>,
    latest_released: Option<i64>,
}

/// Takes rows that are sorted by the time in the log.
#[derive(Default)]
struct Player {
    has_fractions: bool,
    was_spread: bool,
    /// Set if the log has the ends of calls.
    by_start: Option<Sorter>,
    calls: Calls,
}

/// Takes rows that are sorted by their starts.
#[derive(Default)]
struct Calls {
    origin: Option<i64>,
    latest: u64,
    drops: Drops,
}

impl Order {
    pub(super) fn new(logged_at_end: bool) -> Self {
        let mut order = Self::default();
        order.player.by_start = logged_at_end.then(Sorter::default);
        order
    }

    pub(super) fn push(&mut self, entry: Entry, sink: &mut impl Sink) -> Result<(), LogError> {
        match self.newest {
            Some(newest) if newest > entry.at => {
                self.out_of_order += 1;
                self.most_behind = self.most_behind.max(newest.abs_diff(entry.at));
            }
            _ => self.newest = Some(entry.at),
        }
        self.player.has_fractions |= entry.at % SECOND as i64 != 0;
        self.as_logged
            .push(entry, |rows| self.player.play(rows, sink))
    }

    /// Plays the rest, and returns the time at which the last call was made.
    pub(super) fn finish(
        mut self,
        sink: &mut impl Sink,
        notes: &mut Vec<String>,
    ) -> Result<u64, LogError> {
        if self.newest.is_none() {
            notes[0] = "has no calls to play".into();
            return Err(LogError::File(notes.join("; ")));
        }
        let player = &mut self.player;
        player.play(self.as_logged.sorted(), sink)?;
        if let Some(by_start) = &mut player.by_start {
            player.calls.make(by_start.sorted(), sink)?;
        }
        let rows = count(self.out_of_order as f64);
        let behind = time(seconds(self.most_behind));
        let sorted = format!("sorted by time; rows out of order: {rows}, by up to {behind}");
        notes.extend((self.out_of_order > 0).then_some(sorted));
        let spread =
            "times are whole seconds, so the calls of each second were spread evenly over it";
        notes.extend(player.was_spread.then(|| spread.into()));
        Ok(player.calls.latest)
    }
}

impl Sorter {
    fn push(
        &mut self,
        entry: Entry,
        release: impl FnOnce(&mut [Entry]) -> Result<(), LogError>,
    ) -> Result<(), LogError> {
        if self.latest_released.is_some_and(|latest| entry.at < latest) {
            let limit = count((MAX_HELD / 2) as f64);
            let message = format!(
                "belongs more than {limit} rows earlier, which is the limit; sort the file by time, oldest first"
            );
            return Err(LogError::Row(entry.row, message));
        }
        self.held.push(entry);
        if self.held.len() == MAX_HELD {
            // Calls with the same time stay together, unless they fill the whole half.
            let middle = self.sorted()[MAX_HELD / 2].at;
            let earlier = self.held.partition_point(|entry| entry.at < middle);
            let rows = if earlier > MAX_HELD / 8 {
                earlier
            } else {
                MAX_HELD / 2
            };
            self.latest_released = Some(self.held[rows - 1].at);
            release(&mut self.held[..rows])?;
            self.held.drain(..rows);
        }
        Ok(())
    }

    fn sorted(&mut self) -> &mut [Entry] {
        self.held.sort_by_key(|entry| entry.at);
        &mut self.held
    }
}

impl Player {
    fn play(&mut self, rows: &mut [Entry], sink: &mut impl Sink) -> Result<(), LogError> {
        if !self.has_fractions {
            for second in rows.chunk_by_mut(|one, other| one.at == other.at) {
                self.was_spread |= second.len() > 1;
                let step = SECOND / second.len() as u64;
                for (entry, place) in second.iter_mut().zip(0..) {
                    entry.at = entry.at.saturating_add_unsigned(place * step);
                }
            }
        }
        let Some(by_start) = &mut self.by_start else {
            return self.calls.make(rows, sink);
        };
        for entry in rows {
            entry.at = entry.at.saturating_sub_unsigned(entry.latency);
            by_start.push(entry.clone(), |rows| self.calls.make(rows, sink))?;
        }
        Ok(())
    }
}

impl Calls {
    fn make(&mut self, rows: &[Entry], sink: &mut impl Sink) -> Result<(), LogError> {
        let (first, last) = (&rows[0], &rows[rows.len() - 1]);
        let origin = *self.origin.get_or_insert(first.at);
        if last.at.abs_diff(origin) > MAX_TIME {
            let message = format!(
                "is more than {MAX_YEARS} years after row {}, which is the limit; check both times",
                first.row
            );
            return Err(LogError::Row(last.row, message));
        }
        let mut batch = Vec::with_capacity(BATCH);
        for rows in rows.chunks(BATCH) {
            batch.clear();
            batch.extend(rows.iter().map(|entry| {
                self.latest = self.latest.max(entry.at.abs_diff(origin));
                self.drops.judge(Call {
                    at: self.latest,
                    latency: entry.latency,
                    outcome: entry.outcome,
                    status: entry.status,
                    route: entry.route,
                    request: entry.request.as_ref(),
                })
            }));
            sink.calls(&batch).map_err(LogError::Sink)?;
        }
        Ok(())
    }
}
