//! From bytes to rows: the delimiter, the header, and the rows that are not calls.

use std::io::{self, Cursor, Read};

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::columns::{Column, Columns, Header};
use super::{Fault, Options};

const DELIMITERS: [u8; 4] = *b",;\t|";
const HEADER_WITHIN_ROWS: usize = 50;
const HEAD_BYTES: u64 = 1 << 16;
const MAX_ROW_BYTES: u64 = 1 << 24;
/// Put after the file. A quote that is never closed swallows it, along with all later rows.
const LAST_ROW: &[u8] = b"\0end\0";

pub(super) struct Rows<R> {
    reader: Reader<Input<R>>,
    dialect: Dialect,
    header: ByteRecord,
    row: Row,
    records: u64,
    spans_lines: bool,
}

#[derive(Default)]
pub(super) struct Row(ByteRecord);

impl Row {
    #[inline]
    pub(super) fn cell(&self, column: &Column) -> Option<&[u8]> {
        self.0.get(column.index).map(trimmed)
    }

    pub(super) fn is_comment(&self) -> bool {
        self.0
            .get(0)
            .is_some_and(|cell| cell.trim_ascii_start().starts_with(b"#"))
    }
}

type Input<R> = io::Take<io::Chain<io::Chain<Cursor<Vec<u8>>, Decoded<R>>, Cursor<Vec<u8>>>>;
type Decoded<R> = encoding_rs_io::DecodeReaderBytes<R, Vec<u8>>;

#[derive(Clone, Copy)]
struct Dialect {
    delimiter: u8,
    line_end: u8,
}

impl Dialect {
    /// A carriage return before the line feed stays in the last cell, and is trimmed with it. The
    /// reader's count of lines would otherwise lag by one.
    fn reader<R: Read>(self, input: R) -> Reader<R> {
        ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(self.delimiter)
            .terminator(Terminator::Any(self.line_end))
            .buffer_capacity(HEAD_BYTES as usize)
            .from_reader(input)
    }

    /// The dialect and the place of the row that looks most like a header.
    fn of(head: &[u8], options: &Options) -> Option<(Self, usize)> {
        let line_end = if head.contains(&b'\n') || !head.contains(&b'\r') {
            b'\n'
        } else {
            b'\r'
        };
        let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
            let dialect = Self {
                delimiter,
                line_end,
            };
            let rows = dialect
                .reader(head)
                .into_byte_records()
                .flatten()
                .take(HEADER_WITHIN_ROWS);
            rows.enumerate()
                .map(move |(place, row)| (Header::new(&row).likeness(options), place, dialect))
        });
        let best =
            candidates.min_by_key(|(likeness, place, _)| (std::cmp::Reverse(*likeness), *place));
        best.map(|(_, place, dialect)| (dialect, place))
    }
}

impl<R: Read> Rows<R> {
    /// Reads as far as the header.
    pub(super) fn open(file: R, options: &Options) -> Result<(Self, Columns), Fault> {
        let mut text = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file);
        let mut head = Vec::new();
        text.by_ref()
            .take(HEAD_BYTES)
            .read_to_end(&mut head)
            .map_err(unreadable)?;
        if head.contains(&0) {
            return Err(Fault::File(
                "is not text; unpack it, or save it as CSV in UTF-8".into(),
            ));
        }
        let (dialect, place) = Dialect::of(&head, options).ok_or(Fault::File("is empty".into()))?;
        let tail = [&[dialect.line_end], LAST_ROW, &[dialect.line_end]].concat();
        let input = Cursor::new(head)
            .chain(text)
            .chain(Cursor::new(tail))
            .take(0);
        let (header, row) = Default::default();
        let mut rows = Self {
            reader: dialect.reader(input),
            dialect,
            header,
            row,
            records: 0,
            spans_lines: false,
        };
        for _ in 0..=place {
            rows.advance()?;
        }
        rows.header = rows.row.0.clone();
        let columns = Header::new(&rows.header).columns(options);
        let columns = columns.map_err(|message| Fault::Row(rows.number(), message))?;
        Ok((rows, columns))
    }

    /// Moves to the next row, if there is one.
    pub(super) fn advance(&mut self) -> Result<bool, Fault> {
        let row = self.number() + 1;
        self.reader.get_mut().set_limit(MAX_ROW_BYTES);
        let found = self
            .reader
            .read_byte_record(&mut self.row.0)
            .map_err(unreadable)?;
        self.records += 1;
        if self.reader.get_ref().limit() == 0 {
            let limit = MAX_ROW_BYTES >> 20;
            return Err(Fault::Row(
                row,
                format!("is over the limit of {limit} MB; look for a quote that is never closed"),
            ));
        }
        let bytes = self.row.0.as_slice();
        let may_span = self.number() > row || self.dialect.line_end != b'\n';
        self.spans_lines = may_span && bytes.contains(&self.dialect.line_end);
        if self.spans_lines
            && bytes
                .strip_suffix(&[self.dialect.line_end])
                .is_some_and(|bytes| bytes.ends_with(LAST_ROW))
        {
            return Err(Fault::Row(
                row,
                "has a quote that is never closed; mend or remove it".into(),
            ));
        }
        Ok(found && bytes != LAST_ROW)
    }

    /// The line on which the current row ends.
    pub(super) fn number(&self) -> u64 {
        match self.dialect.line_end {
            b'\n' => self.reader.position().line() - 1,
            _ => self.records,
        }
    }

    pub(super) fn delimiter(&self) -> u8 {
        self.dialect.delimiter
    }

    pub(super) fn current(&self) -> &Row {
        &self.row
    }

    pub(super) fn spans_lines(&self) -> bool {
        self.spans_lines
    }

    /// The line on which the current row starts.
    pub(super) fn first_line(&self) -> u64 {
        let breaks = self.row.0.as_slice().iter().filter(|byte| **byte == b'\n');
        match self.dialect.line_end {
            b'\n' => self.number() - breaks.count() as u64,
            _ => self.number(),
        }
    }

    /// The rows that the current one would be, without the quotes that span lines.
    pub(super) fn lines(&self) -> impl Iterator<Item = Row> {
        let Dialect {
            delimiter,
            line_end,
        } = self.dialect;
        let mut pieces = self.row.0.iter().flat_map(move |cell| {
            let spans_lines = cell.contains(&line_end);
            cell.split_inclusive(move |byte| *byte == line_end)
                .chain((cell.is_empty() || cell.ends_with(&[line_end])).then_some(&[][..]))
                .flat_map(move |line| line.split(move |byte| spans_lines && *byte == delimiter))
        });
        std::iter::from_fn(move || {
            let mut line = ByteRecord::new();
            for piece in pieces.by_ref() {
                line.push_field(piece);
                if piece.ends_with(&[line_end]) {
                    break;
                }
            }
            (!line.is_empty()).then_some(Row(line))
        })
    }

    /// A delimiter in a cell without quotes moves all later cells into the wrong columns.
    pub(super) fn check_width(&self) -> Result<(), String> {
        let (cells, columns) = (self.row.0.len(), self.header.len());
        if (columns..cells).all(|extra| trimmed(&self.row.0[extra]).is_empty()) {
            return Ok(());
        }
        let delimiter = char::from(self.dialect.delimiter);
        Err(format!(
            "has {cells} cells, but the header has {columns}; put quotes around each cell that holds a {delimiter:?}"
        ))
    }

    /// Whether the row is empty, or the header once more.
    pub(super) fn is_filler(&self) -> bool {
        let cells = || self.row.0.iter().map(trimmed);
        cells().all(<[u8]>::is_empty) || Header::new(&self.row.0) == Header::new(&self.header)
    }
}

/// Without the blanks around it, and without quotes that a blank before them hid from the reader.
#[inline]
fn trimmed(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner.trim_ascii(),
        [0xc2, 0xa0, inner @ ..] | [inner @ .., 0xc2, 0xa0] => inner.trim_ascii(),
        cell => cell,
    }
}

fn unreadable(error: impl std::fmt::Display) -> Fault {
    Fault::File(format!("cannot be read ({error})"))
}
