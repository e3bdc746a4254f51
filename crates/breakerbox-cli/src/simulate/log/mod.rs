//! Real traffic: a CSV file with a row for each call.

mod columns;
mod latency;
mod number;
mod order;
mod reader;
mod rows;
mod status;
mod time;

use std::io::Read;
use std::mem::replace;
use std::panic::resume_unwind;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use clap::ValueEnum;

use super::text::printable;
use super::traffic::Sink;
use crate::Failure;
use number::{Mark, Unit};
use order::{Entry, Order};
use reader::RowReader;
use rows::Rows;
use status::FailureStatuses;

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
        let mut order = Order::new(options.logged_at == Some(Moment::End));
        for entry in batches.into_iter().flatten() {
            order.push(entry, sink)?;
        }
        let mut notes = parser.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        let end = order.finish(sink)?;
        notes.extend(order.notes());
        Ok(Played { end, notes })
    })
}

/// Sends on the rows for as long as they are wanted, and returns notes on how they were read.
fn parse(
    file: impl Read,
    options: &Options,
    batches: &SyncSender<Vec<Entry>>,
) -> Result<Vec<String>, Fault> {
    let (mut rows, columns) = Rows::open(file, options)?;
    let mut reader = RowReader::new(&columns, options, rows.delimiter());
    reader.check_quotes(&rows, 0)?;
    let empty_batch = || Vec::with_capacity(ROWS_A_BATCH);
    let mut batch = empty_batch();
    while rows.advance()? {
        if let Some(entry) = reader.read(&rows)? {
            batch.push(entry);
        }
        if batch.len() == ROWS_A_BATCH && batches.send(replace(&mut batch, empty_batch())).is_err()
        {
            break;
        }
    }
    _ = batches.send(batch);
    reader.finish()
}
