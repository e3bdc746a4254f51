//! Reads traffic from a log. `csv` and `lines` split the file into rows, `reader` turns each row into a call, and
//! `order` sorts and plays the calls.

mod columns;
mod csv;
mod drops;
mod error;
mod fields;
mod formats;
mod latency;
mod lines;
mod number;
mod options;
mod order;
mod reader;
mod status;
mod time;

use std::io::{Cursor, Read};
use std::panic::resume_unwind;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use super::engine::{Engine, Playback};
use super::routes::RouteLookup;
use crate::output::CommandError;
use crate::text::{decoded, printable};
use error::{LogError, MAX_ROW_BYTES, unreadable};
pub(super) use options::LogOptions;
use order::{CallOrder, LoggedCall, ROWS_A_STEP};
use reader::{OpenLog, RowReader, Rows};

const ROWS_A_BATCH: usize = 16_384;
/// Enough to keep parsing while a step of sorted rows is played.
const BATCHES_AHEAD: usize = ROWS_A_STEP / ROWS_A_BATCH;
/// The start of the file, in which a header is looked for.
pub(super) const HEAD_BYTES: u64 = 1 << 16;
const NO_REQUESTS: &str = "has no request: a whole JSON object on one line, with a time and a status. \
    Try --time-column and --status-column; the gateway needs access-log: true";

/// A log whose format and columns have been found.
pub(super) struct Log<'a> {
    name: &'a str,
    rows: Box<dyn Rows + 'a>,
    reader: RowReader<'a>,
}

impl<'a> Log<'a> {
    pub(super) fn open(
        name: &'a str,
        file: impl Read + Send + 'a,
        options: &'a LogOptions,
        routes: &'a RouteLookup<'a>,
    ) -> Result<Self, CommandError> {
        let opened = open(file, options).and_then(|(rows, format, columns)| {
            let reader =
                RowReader::new(format, columns, options, routes).map_err(LogError::File)?;
            Ok(Self { name, rows, reader })
        });
        opened.map_err(|error| describe(error, name))
    }

    /// Failures are blamed as in the gateway if the log has paths, clients or instances.
    pub(super) fn playback(&self) -> Playback {
        match self.reader.has_requests {
            true => Playback::Requests,
            false => Playback::Calls,
        }
    }

    /// Returns when the last call was made, and fills `notes` with how the file was read, for the user to check.
    pub(super) fn play(
        self,
        engine: &mut Engine<'_>,
        notes: &mut Vec<String>,
    ) -> Result<u64, CommandError> {
        let mut order = CallOrder::new(self.reader.has_ends);
        let played = thread::scope(|scope| {
            // Parsing is over half of the work, so it has a thread of its own.
            let (sender, batches) = mpsc::sync_channel(BATCHES_AHEAD);
            let parser = scope.spawn(|| parse(self.rows, self.reader, sender));
            for entry in batches.into_iter().flatten() {
                order.push(entry, engine)?;
            }
            *notes = parser.join().unwrap_or_else(|panic| resume_unwind(panic))?;
            order.finish(engine, notes)
        });
        played.map_err(|error| describe(error, self.name))
    }
}

fn describe(error: LogError, name: &str) -> CommandError {
    let name = printable(name);
    match error {
        LogError::File(message) => CommandError::Input(format!("{name}: {message}")),
        LogError::Row(row, message) => CommandError::Input(format!("{name}, row {row}: {message}")),
        LogError::Engine(failure) => failure,
    }
}

fn open<'a>(file: impl Read + Send + 'a, options: &LogOptions) -> Result<OpenLog<'a>, LogError> {
    let (mut rest, mut head) = (decoded(file), Vec::new());
    let mut read = |bytes, head: &mut _| rest.by_ref().take(bytes).read_to_end(head);
    read(HEAD_BYTES, &mut head).map_err(unreadable)?;
    let refuse = |message: &str| LogError::File(message.into());
    let layout = csv::CsvLayout::of(&head, options).ok_or(refuse("is empty"))?;
    let (is_binary, mut start) = (head.contains(&0), String::new());
    if !layout.has_header {
        read(MAX_ROW_BYTES, &mut head).map_err(unreadable)?;
        start = String::from_utf8_lossy(&head).into();
    }
    let text = Box::new(Cursor::new(head).chain(rest));
    let is_json = |line: &str| line.trim().starts_with('{') || line.contains("breakerbox_gateway");
    match lines::detect(&start, layout.line_end, options).transpose()? {
        Some(detected) => Ok(lines::open(text, layout.line_end, detected)),
        None if is_binary => Err(refuse("is not text; unpack it, or save it as CSV in UTF-8")),
        None if start.lines().any(is_json) => Err(refuse(NO_REQUESTS)),
        None => csv::open(text, layout, options),
    }
}

/// Sends the log's calls in batches, and returns the notes on how they were read.
fn parse(
    mut rows: Box<dyn Rows + '_>,
    mut reader: RowReader<'_>,
    sender: SyncSender<Vec<LoggedCall>>,
) -> Result<Vec<String>, LogError> {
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
}
