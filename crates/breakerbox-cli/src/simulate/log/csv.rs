//! CSV: the delimiter, the header, and the rows that are not calls.

use std::cmp::Reverse;
use std::io::{Cursor, Read, Take};

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};

use super::columns::{Header, trimmed};
use super::error::{LogError, MAX_ROW_BYTES, unreadable};
use super::fields::is_like_entry;
use super::formats::CSV;
use super::options::LogOptions;
use super::order::LoggedCall;
use super::reader::{OpenLog, RowReader, Rows, Text};

const ADVICE: &str = ", or add a header such as time,status,latency_ms. \
    Besides CSV, a log may be JSON Lines, or the default text log of a known server";
const HEADER_WITHIN_ROWS: usize = 50;
/// Put after the file. A quote that is never closed swallows it, along with all later rows.
const LAST_ROW: &[u8] = b"\0end\0";

#[derive(Clone, Copy)]
pub(super) struct CsvLayout {
    delimiter: u8,
    pub(super) line_end: u8,
    /// The index of the row that looks most like a header.
    header: usize,
    pub(super) has_header: bool,
}

struct CsvRows<'a> {
    reader: Reader<Take<Text<'a>>>,
    layout: CsvLayout,
    header: ByteRecord,
    row: ByteRecord,
    /// The line on which the row ends.
    number: u64,
    /// Set if the row spans lines, to the number of calls that the row should hold.
    spanning: Option<usize>,
}

impl CsvLayout {
    pub(super) fn of(head: &[u8], options: &LogOptions) -> Option<Self> {
        let is_old_mac = head.contains(&b'\r') && !head.contains(&b'\n');
        let line_end = if is_old_mac { b'\r' } else { b'\n' };
        let candidates = b",;\t|".iter().flat_map(|&delimiter| {
            let rows = reader(head, delimiter, line_end).into_byte_records();
            (rows.flatten().take(HEADER_WITHIN_ROWS).enumerate()).map(move |(header, row)| {
                let names = header_of(&row, options).needed_names();
                let has_header = names == 2 && !row.iter().any(is_like_entry);
                let width = if has_header { 0 } else { row.len() };
                let layout = Self {
                    delimiter,
                    line_end,
                    header,
                    has_header,
                };
                (Reverse((names, width)), layout)
            })
        });
        let best = candidates.min_by_key(|(likeness, layout)| (*likeness, layout.header));
        Some(best?.1)
    }
}

/// A carriage return before the line feed stays in the last cell, and is trimmed with it. The
/// reader's count of lines would otherwise lag by one.
fn reader<R: Read>(input: R, delimiter: u8, line_end: u8) -> Reader<R> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .terminator(Terminator::Any(line_end))
        .buffer_capacity(1 << 16)
        .from_reader(input)
}

impl Rows for CsvRows<'_> {
    fn next(&mut self, reader: &mut RowReader<'_>) -> Result<Option<LoggedCall>, LogError> {
        // On the first call, this checks the header's quotes.
        self.check_quotes(reader)?;
        while self.advance(1)? {
            self.check_quotes(reader)?;
            if self.is_comment() {
                if reader.is_call(&self.row) {
                    let what = "calls skipped as comments, since they start with #";
                    reader.tally(what, self.number);
                }
                continue;
            }
            match (self.check_width()).and_then(|()| reader.entry(&self.row, self.number)) {
                Ok(Some(entry)) => return Ok(Some(entry)),
                Err(message) if !self.is_filler() => {
                    return Err(LogError::Row(self.number, message));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

/// Reads as far as the header.
pub(super) fn open<'a>(
    text: Text<'a>,
    layout: CsvLayout,
    options: &LogOptions,
) -> Result<OpenLog<'a>, LogError> {
    let tail = [&[layout.line_end], LAST_ROW, &[layout.line_end]].concat();
    let text: Text<'a> = Box::new(text.chain(Cursor::new(tail)));
    let mut rows = CsvRows {
        reader: reader(text.take(0), layout.delimiter, layout.line_end),
        layout,
        header: ByteRecord::new(),
        row: ByteRecord::new(),
        number: 0,
        spanning: None,
    };
    (0..=layout.header).try_for_each(|_| rows.advance(0).map(drop))?;
    rows.header = rows.row.clone();
    let advice = if layout.has_header { "" } else { ADVICE };
    let columns = header_of(&rows.header, options).columns();
    let mut columns = columns.map_err(|message| LogError::Row(rows.number, message + advice))?;
    columns.points_may_group = layout.delimiter == b';';
    Ok((Box::new(rows), &CSV, columns))
}

impl CsvRows<'_> {
    /// Moves to the next row, or returns `false` at the end. `calls` is 0 for a header and 1 for data.
    #[inline(always)]
    fn advance(&mut self, calls: usize) -> Result<bool, LogError> {
        let (row, line_end) = (self.number + 1, self.layout.line_end);
        self.reader.get_mut().set_limit(MAX_ROW_BYTES);
        let found = self.reader.read_byte_record(&mut self.row);
        let (found, bytes) = (found.map_err(unreadable)?, self.row.as_slice());
        self.number = match line_end {
            b'\n' => self.reader.position().line() - 1,
            _ => row,
        };
        if self.reader.get_ref().limit() == 0 {
            let message = "is over the limit of 16 MB; look for a quote that is never closed";
            return Err(LogError::Row(row, message.into()));
        }
        self.spanning = None;
        if (self.number > row || line_end != b'\n') && bytes.contains(&line_end) {
            if bytes.trim_ascii_end().ends_with(LAST_ROW) {
                let message = "has a quote that is never closed; mend or remove it";
                return Err(LogError::Row(row, message.into()));
            }
            self.spanning = Some(if self.is_comment() { 0 } else { calls });
        }
        Ok(found && bytes != LAST_ROW)
    }

    /// A stray quote runs on to the next one, and the rows between become part of one cell.
    #[inline(always)]
    fn check_quotes(&mut self, reader: &mut RowReader<'_>) -> Result<(), LogError> {
        let Some(expected) = self.spanning.take() else {
            return Ok(());
        };
        let breaks = self.row.as_slice().iter().filter(|byte| **byte == b'\n');
        let first_line = self.number.saturating_sub(breaks.count() as u64);
        if self.calls_within(reader) > expected {
            let message = "has a quote that is not closed on its line, and would swallow the calls \
                           below it; mend or remove it";
            return Err(LogError::Row(first_line, message.into()));
        }
        reader.tally("rows with a quoted cell that spans lines", first_line);
        Ok(())
    }

    /// How many calls the current row would be, without the quotes that span lines.
    fn calls_within(&self, reader: &RowReader<'_>) -> usize {
        let (delimiter, line_end) = (self.layout.delimiter, self.layout.line_end);
        let (mut line, mut calls) = (ByteRecord::new(), 0);
        for cell in &self.row {
            let spans_lines = cell.contains(&line_end);
            for (place, piece) in cell.split(|byte| *byte == line_end).enumerate() {
                calls += usize::from(place > 0 && reader.is_call(&std::mem::take(&mut line)));
                line.extend(piece.split(|byte| spans_lines && *byte == delimiter));
            }
        }
        calls + usize::from(reader.is_call(&line))
    }

    /// A delimiter in a cell without quotes moves all later cells into the wrong columns.
    fn check_width(&self) -> Result<(), String> {
        let (cells, columns) = (self.row.len(), self.header.len());
        if (columns..cells).all(|extra| trimmed(&self.row[extra]).is_empty()) {
            return Ok(());
        }
        let delimiter = char::from(self.layout.delimiter);
        Err(format!(
            "has {cells} cells, but the header has {columns}; put quotes around each cell that holds a {delimiter:?}"
        ))
    }

    fn is_comment(&self) -> bool {
        (self.row.get(0)).is_some_and(|cell| cell.trim_ascii_start().starts_with(b"#"))
    }

    /// Whether the row is empty, or the header once more.
    fn is_filler(&self) -> bool {
        let options = &LogOptions::default();
        self.row.iter().all(|cell| trimmed(cell).is_empty())
            || header_of(&self.row, options).is_like(&header_of(&self.header, options))
    }
}

fn header_of<'a>(row: &ByteRecord, options: &'a LogOptions) -> Header<'a> {
    Header::new(row.iter().map(String::from_utf8_lossy), options, &[])
}
