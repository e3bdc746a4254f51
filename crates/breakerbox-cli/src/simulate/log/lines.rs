//! Logs that servers write: a line for each request, among other lines.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use breakerbox::Outcome;
use regex_automata::meta::Regex;

use super::columns::{Column, Columns, Header, Role};
use super::fault::{Fault, MAX_ROW_BYTES, unreadable};
use super::fields::{compile, fields, is_like_entry, unwrapped};
use super::formats::{FORMATS, Format};
use super::number::Unit;
use super::options::Options;
use super::order::Entry;
use super::reader::{BROKEN, NO_REQUEST, Row, RowReader, Rows, Source, Text};
use super::status::Statuses;

const SAMPLED_REQUESTS: usize = 20;
const NO_UNIT: &str = "has a number that may be a duration or a size; give its unit with \
    --latency-unit (us for Apache's %D), or pass --latency-column none";

type Settled = (Cells, &'static Format, Columns);

struct Lines<'a> {
    text: BufReader<Text<'a>>,
    line_end: u8,
    line: Vec<u8>,
    number: u64,
    cells: Cells,
}

/// A line's values, by the keys of one request.
pub(super) struct Cells {
    pattern: Option<Regex>,
    places: BTreeMap<String, usize>,
    values: Vec<String>,
    /// The places of those without which a line is no request.
    required: Vec<usize>,
}

impl Row for Cells {
    fn cell(&self, column: &Column) -> Option<&[u8]> {
        Some(self.values[column.index].trim().as_bytes())
    }
}

impl Rows for Lines<'_> {
    fn next(&mut self, reader: &mut RowReader<'_>) -> Result<Option<Entry>, Fault> {
        loop {
            self.line.clear();
            self.number += 1;
            let at_fault = |message| Fault::Row(self.number, message);
            let mut text = self.text.by_ref().take(MAX_ROW_BYTES);
            let length = text.read_until(self.line_end, &mut self.line);
            match length.map_err(unreadable)? as u64 {
                0 => return Ok(None),
                MAX_ROW_BYTES => return Err(at_fault("is over the limit of 16 MB".into())),
                _ => {}
            }
            if let Some(note) = self
                .cells
                .fill(&unwrapped(&String::from_utf8_lossy(&self.line)))
            {
                reader.tally(note, self.number);
            } else if let Some(entry) = reader.entry(&self.cells, self.number).map_err(at_fault)? {
                return Ok(Some(entry));
            }
        }
    }
}

/// Takes the fullest of the first requests: the very first may lack a duration, or be a greeting with
/// a `status`. An error outweighs only those without a duration.
pub(super) fn settle(
    head: &str,
    line_end: u8,
    options: &Options,
) -> Option<Result<Settled, Fault>> {
    let patterns = LazyCell::new(|| Vec::from_iter(FORMATS.iter().map(|it| compile(it.pattern))));
    let settle = |(line, row)| {
        let line = &*unwrapped(line);
        let json = all_fields(None, line);
        let settled = FORMATS
            .iter()
            .zip(&*patterns)
            .find_map(|(format, pattern)| {
                let text = pattern.as_ref().map(|it| all_fields(Some(it), line));
                let all = text.as_ref().unwrap_or(&json).as_ref()?;
                let is_marked = format
                    .marks
                    .split_whitespace()
                    .all(|it| all.contains_key(it));
                is_marked.then(|| Cells::of(all.clone(), format, pattern, options).transpose())?
            });
        Some(settled?.map_err(|message| Fault::Row(row, message)))
    };
    let lines = head.split_terminator(char::from(line_end));
    let requests = lines.zip(1..).filter_map(settle);
    requests.take(SAMPLED_REQUESTS).min_by_key(|it| match it {
        Ok((_, _, it)) => {
            let lacks = |role| it.of(role).is_none();
            (lacks(Role::Latency), 1 + u8::from(lacks(Role::Path)))
        }
        Err(_) => (true, 0),
    })
}

fn all_fields(pattern: Option<&Regex>, line: &str) -> Option<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    let keep = &mut |key: &str, value: &str| _ = all.insert(key.to_owned(), value.to_owned());
    fields(pattern, line, keep).then_some(all)
}

pub(super) fn open(text: Text<'_>, line_end: u8, (cells, format, columns): Settled) -> Source<'_> {
    let lines = Lines {
        text: BufReader::new(text),
        line_end,
        line: Vec::new(),
        number: 0,
        cells,
    };
    (Box::new(lines), format, columns)
}

impl Cells {
    /// Returns why the line is passed over, if it is.
    fn fill(&mut self, line: &str) -> Option<&'static str> {
        self.values.iter_mut().for_each(String::clear);
        let fits = fields(self.pattern.as_ref(), line, &mut |key, value| {
            if let Some(place) = self.places.get(key) {
                value.clone_into(&mut self.values[*place]);
            }
        });
        let lacks = |place: &usize| matches!(&*self.values[*place], "" | "-" | "null");
        let is_broken = !fits && is_like_entry(line.as_bytes());
        (!fits || self.required.iter().any(lacks)).then_some(if is_broken {
            BROKEN
        } else {
            NO_REQUEST
        })
    }

    /// `None` if the line is no request.
    fn of(
        mut all: BTreeMap<String, String>,
        format: &'static Format,
        pattern: &Option<Regex>,
        options: &Options,
    ) -> Result<Option<Settled>, String> {
        for key in format.sometimes.split_whitespace() {
            all.entry(key.into()).or_default();
        }
        let header = Header::new(all.keys(), options, format.keys);
        let places = all.keys().cloned().zip(0..).collect();
        let values = Vec::from_iter(all.into_values());
        // Lines of any kind may have an `error`, or a `status` such as "ready".
        let is_status = |it: &&Column| {
            let mut statuses = Statuses::new(&options.failure_statuses, it.truth_means(), false);
            statuses.read(values[it.index].as_bytes(), 0).is_ok()
                && it.truth_means() != Some(Outcome::Failure)
        };
        let is_sure = options.status_column.is_some() || !format.cases.is_empty();
        if header.needed_names() < 2
            || !(is_sure || header.candidates(Role::Status).iter().any(is_status))
        {
            return Ok(None);
        }
        let mut columns = header.columns()?;
        if let Some(latency) = columns.of(Role::Latency)
            && options.latency_unit.or(latency.unit).is_none()
        {
            let sample = &values[latency.index];
            // A server can be told to write another unit than its custom, which the sample then shows.
            columns.latency_unit = match (format.unit, sample.parse::<u64>()) {
                (None, Ok(_)) if pattern.is_some() => return Err(NO_UNIT.into()),
                (Some(Unit::S), Ok(1..)) => None,
                (Some(Unit::Ms), Err(_)) if sample.starts_with("0.") => None,
                (custom, _) => custom,
            };
        }
        let required = [Role::Time, Role::Status, Role::Path].map(|role| columns.of(role));
        let cells = Self {
            pattern: pattern.clone(),
            places,
            values,
            required: required.iter().flatten().map(|it| it.index).collect(),
        };
        Ok(Some((cells, format, columns)))
    }
}
