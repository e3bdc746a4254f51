//! Logs that servers write: a line for each request, among other lines.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use super::columns::{Column, Columns, Header, Server};
use super::fields::{fields, is_like_entry};
use super::number::Unit;
use super::order::Entry;
use super::reader::{Row, RowReader, is_missing};
use super::{Fault, Format, MAX_ROW_BYTES, Options, Text, unreadable};

/// A line with all of these keys is by that server.
const SERVERS: [(Server, &str); 8] = [
    (Server::Gateway, "target complete duration_ms"),
    (Server::Caddy, "logger request.uri"),
    (Server::Envoy, "response_flags"),
    (Server::Envoy, "start_time response_code"),
    (Server::Nginx, "request_time"),
    (Server::Nginx, "upstream_response_time"),
    (Server::Nginx, "time_local"),
    (Server::Nginx, "time_iso8601"),
];
const MAX_KEYS: usize = 1_000;
const SAMPLED_REQUESTS: usize = 20;
const OTHER: &str = "lines passed over, since they are not requests";
const BROKEN: &str = "lines passed over, since they are cut short or in another format";
const NO_UNIT: &str = "has a number that may be a duration or a size; give its unit with \
    --latency-unit (us for Apache's %D), or pass --latency-column none";

type Settled = Result<(Cells, Columns), Fault>;

struct Lines<'a> {
    text: BufReader<Text<'a>>,
    line_end: u8,
    line: Vec<u8>,
    number: u64,
    cells: Cells,
}

/// A line's values, by the keys of one request.
pub(super) struct Cells {
    is_json: bool,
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

impl Format for Lines<'_> {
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
            if let Some(note) = self.cells.fill(&String::from_utf8_lossy(&self.line)) {
                reader.tally(note, self.number);
            } else if let Some(entry) = reader.entry(&self.cells, self.number).map_err(at_fault)? {
                return Ok(Some(entry));
            }
        }
    }
}

/// Takes the fullest of the first requests: the very first may lack a duration, or be a greeting with
/// a `status`. An error outweighs only those without a duration.
pub(super) fn settle(head: &str, line_end: u8, options: &Options) -> Option<Settled> {
    let settle = |(line, row)| {
        let read = |is_json| Cells::of(line, is_json, options).transpose();
        Some((read(true).or_else(|| read(false))?).map_err(|it| Fault::Row(row, it)))
    };
    let requests = head.split(char::from(line_end)).zip(1..).filter_map(settle);
    requests.take(SAMPLED_REQUESTS).min_by_key(|it| match it {
        Ok((_, it)) => (it.latency.is_none(), 1 + u8::from(it.path.is_err())),
        Err(_) => (true, 0),
    })
}

pub(super) fn open(text: Text<'_>, line_end: u8, cells: Cells) -> Box<dyn Format + '_> {
    Box::new(Lines {
        text: BufReader::new(text),
        line_end,
        line: Vec::new(),
        number: 0,
        cells,
    })
}

impl Cells {
    /// Returns why the line is passed over, if it is.
    fn fill(&mut self, line: &str) -> Option<&'static str> {
        self.values.iter_mut().for_each(String::clear);
        let fits = fields(self.is_json, line, &mut |key, value| {
            if let Some(place) = self.places.get(key) {
                value.clone_into(&mut self.values[*place]);
            }
        });
        let lacks = |place: &usize| is_missing(self.values[*place].as_bytes());
        let is_broken = !fits && is_like_entry(line.as_bytes());
        (!fits || self.required.iter().any(lacks)).then_some(if is_broken { BROKEN } else { OTHER })
    }

    /// `None` if the line is no request.
    fn of(line: &str, is_json: bool, options: &Options) -> Result<Option<(Self, Columns)>, String> {
        use Server::*;
        let mut all = BTreeMap::new();
        let fits = fields(is_json, line, &mut |key, value| {
            all.extend((all.len() < MAX_KEYS).then(|| (key.to_owned(), value.to_owned())));
        });
        if !fits {
            return Ok(None);
        }
        let has = |key: &str| all.contains_key(key);
        let server = SERVERS.iter().find(|(_, marks)| marks.split(' ').all(has));
        let server = server.map(|it| it.0).or((!is_json).then_some(Apache));
        let mut options = options.clone();
        let is_there = |key: &&str| server.is_some() && has(key);
        let first = |keys: &str| keys.split(' ').find(is_there).map(String::from);
        let finest = first("msec time_iso8601 start_time");
        options.time_column = options.time_column.or(finest);
        options.latency_column = options.latency_column.or(first("request_time"));
        // Some lines lack these. Caddy logs a request twice if it met an error, once without a size.
        if let Some(server @ (Gateway | Caddy)) = server {
            let key = if server == Gateway { "route" } else { "size" };
            all.entry(key.into()).or_default();
        }
        let header = Header::new(all.keys());
        let places = all.keys().cloned().zip(0..).collect();
        let values = Vec::from_iter(all.into_values());
        if !header.is_request(&values, &options) {
            return Ok(None);
        }
        let mut columns = header.columns(&options)?;
        if let Some(latency) = &mut columns.latency {
            match (server, values[latency.index].parse::<u64>()) {
                _ if options.latency_unit.or(latency.unit).is_some() => {}
                (Some(Apache), Ok(_)) => return Err(NO_UNIT.into()),
                (None | Some(Apache | Envoy), _) | (_, Ok(1..)) => {}
                _ => latency.unit = Some(Unit::S),
            }
        }
        // Envoy and Apache stamp a request as it arrives, and others as they write its line.
        let is_end = !matches!(server, Some(Envoy | Apache)) && !columns.time.is_start();
        columns.has_ends |= is_end && options.logged_at.is_none();
        columns.server = server;
        let own = |owner, key| header.named(key).filter(|_| server == Some(owner));
        columns.upstream = own(Gateway, "upstream").filter(|_| options.status_column.is_none());
        columns.head = own(Gateway, "headers_ms").filter(|_| options.latency_column.is_none());
        let others = columns.path.clone().into_iter().chain(own(Caddy, "size"));
        let mut required = vec![columns.time.index, columns.status.index];
        required.extend(others.map(|it| it.index));
        let cells = Self {
            is_json,
            places,
            values,
            required,
        };
        Ok(Some((cells, columns)))
    }
}
