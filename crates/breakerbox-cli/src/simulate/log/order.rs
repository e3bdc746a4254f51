//! Puts the rows of a log in the order of time, holding only so many of them at once.

use breakerbox::Outcome;

use super::Fault;
use crate::simulate::text::{count, time};
use crate::simulate::traffic::{BATCH, Call, MAX_TIME, MAX_YEARS, SECOND, Sink, seconds};

/// When this many rows are held, the earlier half is played.
const MAX_HELD: usize = 1_000_000;

pub(super) struct Entry {
    pub(super) start: i64,
    pub(super) latency: u64,
    pub(super) outcome: Outcome,
    pub(super) row: u64,
}

#[derive(Default)]
pub(super) struct Order {
    held: Vec<Entry>,
    /// The start of the first call that was played, and of the latest.
    played: Option<(i64, i64)>,
    newest_start: Option<i64>,
    /// Rows that are earlier than one above them, and the furthest that any is behind.
    out_of_order: u64,
    most_behind: u64,
    has_fractions: bool,
    was_spread: bool,
    latest_call: u64,
}

impl Order {
    pub(super) fn push(&mut self, entry: Entry, sink: &mut impl Sink) -> Result<(), Fault> {
        if self.played.is_some_and(|(_, latest)| entry.start < latest) {
            let limit = count((MAX_HELD / 2) as f64);
            let message = format!(
                "belongs more than {limit} rows earlier, which is the limit; sort the file by time, oldest first"
            );
            return Err(Fault::Row(entry.row, message));
        }
        match self.newest_start {
            Some(newest) if newest > entry.start => {
                self.out_of_order += 1;
                self.most_behind = self.most_behind.max(newest.abs_diff(entry.start));
            }
            _ => self.newest_start = Some(entry.start),
        }
        self.has_fractions |= entry.start % SECOND as i64 != 0;
        self.held.push(entry);
        if self.held.len() == MAX_HELD {
            self.held.sort_by_key(|entry| entry.start);
            // Calls with the same time stay together, unless they fill the whole half.
            let middle = self.held[MAX_HELD / 2].start;
            let earlier = self.held.partition_point(|entry| entry.start < middle);
            self.play(
                if earlier > MAX_HELD / 8 {
                    earlier
                } else {
                    MAX_HELD / 2
                },
                sink,
            )?;
        }
        Ok(())
    }

    /// Plays the rest, and returns the time at which the last call was made.
    pub(super) fn finish(&mut self, sink: &mut impl Sink) -> Result<u64, Fault> {
        if self.held.is_empty() {
            return Err(Fault::File("has a header, but no calls".into()));
        }
        self.held.sort_by_key(|entry| entry.start);
        self.play(self.held.len(), sink)?;
        Ok(self.latest_call)
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = String> {
        let sorted = format!(
            "sorted by time; rows out of order: {}, by up to {}",
            count(self.out_of_order as f64),
            time(seconds(self.most_behind))
        );
        let spread =
            "times are whole seconds, so the calls of each second were spread evenly over it";
        [
            (self.out_of_order > 0).then_some(sorted),
            self.was_spread.then(|| spread.into()),
        ]
        .into_iter()
        .flatten()
    }

    fn play(&mut self, rows: usize, sink: &mut impl Sink) -> Result<(), Fault> {
        let (first, last) = (&self.held[0], &self.held[rows - 1]);
        let origin = self.played.map_or(first.start, |(origin, _)| origin);
        if last.start.abs_diff(origin) > MAX_TIME {
            let message = format!(
                "is more than {MAX_YEARS} years after row {}, which is the limit; check both times",
                first.row
            );
            return Err(Fault::Row(last.row, message));
        }
        self.played = Some((origin, last.start));

        let mut batch = Vec::with_capacity(BATCH);
        for together in self.held[..rows].chunk_by(|one, other| one.start == other.start) {
            let step = if self.has_fractions {
                0
            } else {
                SECOND / together.len() as u64
            };
            self.was_spread |= step > 0 && together.len() > 1;
            for (entry, place) in together.iter().zip(0..) {
                self.latest_call = self
                    .latest_call
                    .max(entry.start.abs_diff(origin) + place * step);
                batch.push(Call {
                    at: self.latest_call,
                    latency: entry.latency,
                    outcome: entry.outcome,
                });
                if batch.len() == BATCH {
                    sink.calls(&batch).map_err(Fault::Sink)?;
                    batch.clear();
                }
            }
        }
        self.held.drain(..rows);
        sink.calls(&batch).map_err(Fault::Sink)
    }
}
