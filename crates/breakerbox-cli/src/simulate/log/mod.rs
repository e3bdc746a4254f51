//! Real traffic: a CSV file with a row for each call.

mod columns;
mod latency;
mod number;
mod order;
mod rows;
mod status;
mod time;

use std::io::Read;
use std::panic::resume_unwind;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use clap::ValueEnum;

use super::text::{printable, shortened};
use super::traffic::Sink;
use crate::Failure;
use columns::{Column, Columns};
use latency::Latencies;
use number::{Mark, Numbers, Unit};
use order::{Entry, Order};
use rows::Rows;
use status::{FailureStatuses, Statuses};
use time::Times;

const ROWS_A_BATCH: usize = 16_384;
/// Enough to keep parsing while half a million sorted rows are played.
const BATCHES_AHEAD: usize = 32;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Logs")]
pub(super) struct Options {
    /// The column of times [default: found by its name]
    #[arg(long, value_name = "NAME")]
    time_column: Option<String>,
    /// The column of statuses or outcomes [default: found by its name]
    #[arg(long, value_name = "NAME")]
    status_column: Option<String>,
    /// The column of latencies, or "none" [default: found by its name]
    #[arg(long, value_name = "NAME")]
    latency_column: Option<String>,
    /// How dates and times are written, such as "%d/%m/%Y %H:%M:%S%.f"
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The unit of times that are numbers
    #[arg(long, value_name = "UNIT")]
    time_unit: Option<Unit>,
    /// The unit of latencies that name none
    #[arg(long, value_name = "UNIT")]
    latency_unit: Option<Unit>,
    /// What stands before the decimals of a number
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<Mark>,
    /// All statuses that are failures, such as 429,500-599,TIMEOUT [default: 5xx and no answer]
    #[arg(long, value_name = "LIST")]
    failure_statuses: Option<FailureStatuses>,
    /// Which moment of a call its time is [default: start]
    #[arg(long, value_name = "MOMENT")]
    logged_at: Option<Moment>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Moment {
    Start,
    End,
}

/// Why a log cannot be played.
enum Fault {
    File(String),
    Row(u64, String),
    Sink(Failure),
}

pub(super) struct Played {
    pub(super) end: u64,
    /// How the file was read, for the user to check.
    pub(super) notes: Vec<String>,
}

pub(super) fn play(
    name: &str,
    file: impl Read + Send,
    options: &Options,
    sink: &mut impl Sink,
) -> Result<Played, Failure> {
    replay(file, options, sink).map_err(|fault| match fault {
        Fault::File(message) => Failure::Input(format!("{}: {message}", printable(name))),
        Fault::Row(row, message) => {
            Failure::Input(format!("{}, row {row}: {message}", printable(name)))
        }
        Fault::Sink(failure) => failure,
    })
}

/// Parsing is over half of the work, so it has a thread of its own.
fn replay(
    file: impl Read + Send,
    options: &Options,
    sink: &mut impl Sink,
) -> Result<Played, Fault> {
    thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
        let parser = scope.spawn(move || parse(file, options, &sender));
        let mut order = Order::default();
        for entry in batches.into_iter().flatten() {
            order.push(entry, sink)?;
        }
        let note = parser.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        let end = order.finish(sink)?;
        let notes = [note].into_iter().chain(order.notes()).collect();
        Ok(Played { end, notes })
    })
}

/// Sends on the rows for as long as they are wanted, and returns a note on how they were read.
fn parse(
    file: impl Read,
    options: &Options,
    batches: &SyncSender<Vec<Entry>>,
) -> Result<String, Fault> {
    let (mut rows, columns) = Rows::open(file, options)?;
    let mut reader = RowReader::new(&columns, options, rows.delimiter());
    let mut batch = Vec::new();
    while rows.advance()? {
        match reader.entry(&rows) {
            Ok(entry) => batch.push(entry),
            Err(_) if rows.is_filler() => {}
            Err(message) => return Err(Fault::Row(rows.number(), message)),
        }
        if batch.len() == ROWS_A_BATCH && batches.send(std::mem::take(&mut batch)).is_err() {
            break;
        }
    }
    _ = batches.send(batch);
    reader.statuses.finish()?;
    Ok(reader.note())
}

struct RowReader<'a> {
    columns: &'a Columns,
    times: Times,
    statuses: Statuses<'a>,
    latencies: Option<(&'a Column, Latencies)>,
    logged_at_end: bool,
}

impl<'a> RowReader<'a> {
    fn new(columns: &'a Columns, options: &'a Options, delimiter: u8) -> Self {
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
            logged_at_end: options.logged_at == Some(Moment::End),
        }
    }

    fn entry(&mut self, rows: &Rows<impl Read>) -> Result<Entry, String> {
        rows.check_width()?;
        let Columns {
            date, time, status, ..
        } = self.columns;
        let row = rows.number();
        let at = match date {
            Some(date) => cell(rows, time, |time| {
                self.times
                    .read(&[rows.cell(date).unwrap_or_default(), time].join(&b' '))
            }),
            None => cell(rows, time, |time| self.times.read(time)),
        }?;
        let outcome = cell(rows, status, |status| self.statuses.read(status, row))?;
        let latency = match &mut self.latencies {
            // Some programs leave out the empty cells at the end of a row.
            Some((column, latencies)) if rows.cell(column).is_some() => {
                cell(rows, column, |latency| latencies.read(latency))?
            }
            _ => 0,
        };
        let start = if self.logged_at_end {
            at.saturating_sub_unsigned(latency)
        } else {
            at
        };
        Ok(Entry {
            start,
            latency,
            outcome,
            row,
        })
    }

    fn note(&self) -> String {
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

/// Reads one cell with `read`, whose complaint finishes a sentence that starts with the cell's text.
fn cell<T>(
    rows: &Rows<impl Read>,
    column: &Column,
    read: impl FnOnce(&[u8]) -> Result<T, String>,
) -> Result<T, String> {
    let text = rows
        .cell(column)
        .ok_or_else(|| format!("ends before the column {column}; mend or remove it"))?;
    read(text).map_err(|complaint| match text {
        [] => format!("the column {column} is empty; mend or remove the row"),
        _ => format!(
            "\"{}\" in the column {column} {complaint}",
            shortened(&String::from_utf8_lossy(text), 60)
        ),
    })
}
