//! From a row to a call.

use std::io::Read;

use breakerbox::Outcome;

use super::columns::{Column, Columns};
use super::latency::Latencies;
use super::number::{Numbers, Unit};
use super::order::Entry;
use super::rows::{Row, Rows};
use super::status::Statuses;
use super::time::{self, Times};
use super::{Fault, Options};
use crate::simulate::text::{count, shortened};

pub(super) struct RowReader<'a> {
    columns: &'a Columns,
    times: Times,
    statuses: Statuses<'a>,
    latencies: Option<(&'a Column, Latencies)>,
    /// Columns that may hold the time instead, until the first call has settled it.
    rivals: &'a [Column],
    spanning: Tally,
    commented_calls: Tally,
}

/// Rows that the user should hear of.
#[derive(Default)]
struct Tally {
    rows: u64,
    first: Option<u64>,
}

impl Tally {
    fn add(&mut self, row: u64) {
        self.rows += 1;
        self.first.get_or_insert(row);
    }

    fn note(&self, what: &str) -> Option<String> {
        let (rows, first) = (count(self.rows as f64), self.first?);
        Some(format!("{what}: {rows}, the first at row {first}"))
    }
}

impl<'a> RowReader<'a> {
    pub(super) fn new(columns: &'a Columns, options: &'a Options, delimiter: u8) -> Self {
        let numbers = Numbers::new(options.decimal_mark, delimiter);
        let latencies = |column: &'a Column| {
            (
                column,
                Latencies::new(options.latency_unit.or(column.unit), numbers),
            )
        };
        Self {
            columns,
            times: Times::new(
                options.time_format.clone(),
                options.time_unit.or(columns.time.unit),
                numbers,
            ),
            statuses: Statuses::new(
                options.failure_statuses.as_ref(),
                columns.status.truth_means,
            ),
            latencies: columns.latency.as_ref().map(latencies),
            rivals: &columns.time_rivals,
            spanning: Tally::default(),
            commented_calls: Tally::default(),
        }
    }

    /// The call in the current row, unless that is a comment or other filler.
    pub(super) fn read(&mut self, rows: &Rows<impl Read>) -> Result<Option<Entry>, Fault> {
        let row = rows.current();
        let is_comment = row.is_comment();
        self.check_quotes(rows, usize::from(!is_comment))?;
        if is_comment {
            if self.is_call(row) {
                self.commented_calls.add(rows.number());
            }
            return Ok(None);
        }
        match rows
            .check_width()
            .and_then(|()| self.entry(row, rows.number()))
        {
            Ok(entry) => Ok(Some(entry)),
            Err(_) if rows.is_filler() => Ok(None),
            Err(message) => Err(Fault::Row(rows.number(), message)),
        }
    }

    /// A stray quote runs on to the next one, and the rows between become part of one cell. Then
    /// more of the row's lines read as calls than the `expected` number.
    pub(super) fn check_quotes(
        &mut self,
        rows: &Rows<impl Read>,
        expected: usize,
    ) -> Result<(), Fault> {
        if !rows.spans_lines() {
            return Ok(());
        }
        if rows
            .lines()
            .filter(|line| self.is_call(line))
            .nth(expected)
            .is_some()
        {
            let message = "has a quote that is not closed on its line, and would swallow the calls \
                           below it; mend or remove it";
            return Err(Fault::Row(rows.first_line(), message.into()));
        }
        self.spanning.add(rows.first_line());
        Ok(())
    }

    /// Learns nothing from the row about the formats of its columns.
    fn is_call(&self, row: &Row) -> bool {
        outcome(row, self.columns, &mut self.statuses.clone(), 0).is_ok()
            && logged_time(row, self.columns, &mut self.times.clone()).is_ok()
    }

    fn entry(&mut self, row: &Row, number: u64) -> Result<Entry, String> {
        if !self.rivals.is_empty() {
            self.check_rivals(row)?;
        }
        let at = logged_time(row, self.columns, &mut self.times)?;
        let outcome = outcome(row, self.columns, &mut self.statuses, number)?;
        let latency = match &mut self.latencies {
            // Some programs leave out the empty cells at the end of a row.
            Some((column, latencies)) if row.cell(column).is_some() => {
                cell(row, column, |latency| latencies.read(latency))?
            }
            _ => 0,
        };
        self.rivals = &[];
        Ok(Entry {
            at,
            latency,
            outcome,
            row: number,
        })
    }

    /// Beside a date, a small number under `time` is as likely to be how long the call took.
    fn check_rivals(&self, row: &Row) -> Result<(), String> {
        let time = &self.columns.time;
        if !row
            .cell(time)
            .is_some_and(|text| time::may_be_duration(text, time.unit))
        {
            return Ok(());
        }
        let holds_time = |column: &&Column| {
            column.is_named_as_time() || row.cell(column).is_some_and(time::is_date)
        };
        match self.rivals.iter().find(holds_time) {
            Some(rival) => Err(format!(
                "both {rival} and {time} could be the time; choose with --time-column, \
                 and if {time} is how long a call took, pass it as --latency-column"
            )),
            None => Ok(()),
        }
    }

    /// Returns notes on how the rows were read.
    pub(super) fn finish(&self) -> Result<Vec<String>, Fault> {
        self.statuses.finish()?;
        let notes = [
            Some(self.sources()),
            self.statuses.note(),
            self.spanning
                .note("rows with a quoted cell that spans lines"),
            self.commented_calls
                .note("calls skipped as comments, since they start with #"),
        ];
        Ok(notes.into_iter().flatten().collect())
    }

    fn sources(&self) -> String {
        let named = |column: &Column, unit: Option<Unit>| match unit {
            Some(unit) => format!("{column} in {}", unit.name()),
            None => column.to_string(),
        };
        let time = named(&self.columns.time, self.times.unit());
        let latency = self
            .latencies
            .as_ref()
            .map_or("no latencies".into(), |(column, latencies)| {
                format!("latencies from {}", named(column, latencies.unit()))
            });
        format!(
            "times from {time}, outcomes from {}, {latency}",
            self.columns.status
        )
    }
}

fn logged_time(row: &Row, columns: &Columns, times: &mut Times) -> Result<i64, String> {
    cell(row, &columns.time, |time| match &columns.date {
        Some(date) => times.read(&[row.cell(date).unwrap_or_default(), time].join(&b' ')),
        None => times.read(time),
    })
}

fn outcome(
    row: &Row,
    columns: &Columns,
    statuses: &mut Statuses<'_>,
    number: u64,
) -> Result<Outcome, String> {
    if statuses.holds_errors() && row.cell(&columns.status).is_none() {
        return Ok(Outcome::Success);
    }
    cell(row, &columns.status, |status| statuses.read(status, number))
}

/// Reads one cell with `read`, whose complaint finishes a sentence that starts with the cell's text.
fn cell<T>(
    row: &Row,
    column: &Column,
    read: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, String> {
    let text = row
        .cell(column)
        .ok_or_else(|| format!("ends before the column {column}; mend or remove it"))?;
    read(text).map_err(|complaint| about_cell(text, column, &complaint))
}

#[cold]
fn about_cell(text: &[u8], column: &Column, complaint: &str) -> String {
    match text {
        [] => format!("the column {column} is empty; mend or remove the row"),
        _ => format!(
            "\"{}\" in the column {column} {complaint}",
            shortened(&String::from_utf8_lossy(text), 60)
        ),
    }
}
