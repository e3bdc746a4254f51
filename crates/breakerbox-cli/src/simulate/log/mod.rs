//! Real traffic. A format (`csv`, or `lines` of JSON or the common format) yields rows, `reader`
//! makes calls of them, and `order` sorts and plays those.

mod columns;
mod csv;
mod fields;
mod latency;
mod lines;
mod number;
mod order;
mod reader;
mod status;
mod time;

use std::io::{Cursor, Read};
use std::panic::resume_unwind;
use std::sync::mpsc;
use std::thread;

use clap::ValueEnum;

use super::routes::Routes;
use super::text::{decoded, printable};
use super::traffic::Sink;
use crate::Failure;
use columns::Columns;
use number::{Mark, Unit};
use order::{Entry, Order};
use reader::RowReader;
use status::Listed;

const ROWS_A_BATCH: usize = 16_384;
/// Enough to keep parsing while half a million sorted rows are played.
const BATCHES_AHEAD: usize = 32;
/// The start of the file, in which a header is looked for.
pub(super) const HEAD_BYTES: u64 = 1 << 16;
const MAX_ROW_BYTES: u64 = 1 << 24;
const NO_REQUESTS: &str = "has no request: a whole JSON object on one line, with a time and a status. \
    Try --time-column and --status-column; the gateway needs access-log: true and --log-format json";

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Logs")]
pub(super) struct Options {
    /// The column or JSON key of times [default: found by its name, as all columns are]
    #[arg(long, value_name = "NAME")]
    time_column: Option<String>,
    /// That of statuses or outcomes
    #[arg(long, value_name = "NAME")]
    status_column: Option<String>,
    /// That of latencies, or "none"
    #[arg(long, value_name = "NAME")]
    latency_column: Option<String>,
    /// That of paths, for --path
    #[arg(long, value_name = "NAME")]
    path_column: Option<String>,
    /// That of routes, for --route and --config
    #[arg(long, value_name = "NAME")]
    route_column: Option<String>,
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
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    failure_statuses: Vec<Listed>,
    /// Which moment of a call its time is [default: the server's custom; start for CSV]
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

type Text<'a> = Box<dyn Read + Send + 'a>;
type Opened<'a> = Result<(Box<dyn Format + 'a>, Columns), Fault>;

trait Format: Send {
    /// The next call that is wanted, or `None` at the end of the file.
    fn next(&mut self, reader: &mut RowReader<'_>) -> Result<Option<Entry>, Fault>;
}

/// Returns when the last call was made, and notes on how the file was read, for the user to check.
pub(super) fn play(
    name: &str,
    file: impl Read + Send,
    options: &Options,
    routes: &Routes<'_>,
    sink: &mut impl Sink,
) -> Result<(u64, Vec<String>), Failure> {
    let played = open(file, options).and_then(|(rows, columns)| {
        let reader = RowReader::new(&columns, options, routes).map_err(Fault::File)?;
        replay(rows, reader, Order::new(columns.has_ends), sink)
    });
    let name = printable(name);
    played.map_err(|fault| match fault {
        Fault::File(message) => Failure::Input(format!("{name}: {message}")),
        Fault::Row(row, message) => Failure::Input(format!("{name}, row {row}: {message}")),
        Fault::Sink(failure) => failure,
    })
}

fn open<'a>(file: impl Read + Send + 'a, options: &Options) -> Opened<'a> {
    let (mut rest, mut head) = (decoded(file), Vec::new());
    let mut read = |bytes, head: &mut _| rest.by_ref().take(bytes).read_to_end(head);
    read(HEAD_BYTES, &mut head).map_err(unreadable)?;
    let refuse = |message: &str| Fault::File(message.into());
    let layout = csv::Layout::of(&head, options).ok_or(refuse("is empty"))?;
    let (is_binary, mut start) = (head.contains(&0), String::new());
    if !layout.has_header {
        read(MAX_ROW_BYTES, &mut head).map_err(unreadable)?;
        start = String::from_utf8_lossy(&head).into();
    }
    let text = Box::new(Cursor::new(head).chain(rest));
    let is_json = |line: &str| line.trim().starts_with('{') || line.contains("breakerbox_gateway");
    match lines::settle(&start, layout.line_end, options).transpose()? {
        Some((cells, columns)) => Ok((lines::open(text, layout.line_end, cells), columns)),
        None if is_binary => Err(refuse("is not text; unpack it, or save it as CSV in UTF-8")),
        None if start.lines().any(is_json) => Err(refuse(NO_REQUESTS)),
        None => csv::open(text, layout, options),
    }
}

/// Parsing is over half of the work, so it has a thread of its own.
fn replay(
    mut rows: Box<dyn Format + '_>,
    mut reader: RowReader<'_>,
    mut order: Order,
    sink: &mut impl Sink,
) -> Result<(u64, Vec<String>), Fault> {
    thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
        let parser = scope.spawn(move || {
            loop {
                let mut batch = Vec::with_capacity(ROWS_A_BATCH);
                while batch.len() < ROWS_A_BATCH
                    && let Some(entry) = rows.next(&mut reader)?
                {
                    batch.push(entry);
                }
                let is_last = batch.len() < ROWS_A_BATCH;
                if sender.send(batch).is_err() || is_last {
                    return reader.finish();
                }
            }
        });
        for entry in batches.into_iter().flatten() {
            order.push(entry, sink)?;
        }
        let mut notes = parser.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok((order.finish(sink, &mut notes)?, notes))
    })
}

fn unreadable(error: impl std::fmt::Display) -> Fault {
    Fault::File(format!("cannot be read ({error})"))
}
