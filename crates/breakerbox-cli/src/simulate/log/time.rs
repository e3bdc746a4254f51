//! When a call was made: a number, or a date with a time of day.

use std::time::Duration;

use jiff::civil::{Date, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::number::{Number, Numbers, Unit, split_decimals, split_number};

const DAY_FIRST: [&str; 6] = [
    "%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y", "%d.%m.%y", "%d.%m.%Y",
];
const MONTH_FIRST: [&str; 4] = ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y"];
const YEAR_FIRST: [&str; 3] = ["%y/%m/%d", "%y-%m-%d", "%y.%m.%d"];
const OTHER_DATES: [&str; 8] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d/%b/%Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%b %d, %Y",
    "%a, %d %b %Y",
];
const BETWEEN: [&str; 4] = [" ", ":", ", ", " @ "];
const TIMES_OF_DAY: [&str; 2] = ["%H:%M:%S%.f", "%I:%M:%S%.f %p"];
const ZONES: [&str; 5] = ["", " %z", " %:z", " UTC", " GMT"];

/// The days that a spreadsheet counts from 1900 to the years 1982 to 2119.
const SPREADSHEET_DAYS: std::ops::Range<u64> = 30_000..80_000;

const HALF_A_DAY: u128 = Duration::from_secs(12 * 3_600).as_nanos();

/// No time since 1973 is a smaller number of nanoseconds.
const EARLIEST_EPOCH_TIME: i128 = 100_000_000_000_000_000;

#[derive(Clone)]
pub(super) struct Times {
    /// The format of dates that are not ISO 8601: given, or found at the first of them.
    format: Option<String>,
    format_is_given: bool,
    stated_unit: Option<Unit>,
    numbers: Numbers,
    /// What the first time was, and all others must be.
    kind: Option<Kind>,
    previous: Option<i128>,
    latest_second: Option<Second>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Number(Unit),
    WithOffset,
    Local,
    TimeOfDay,
}

type Reading = (i128, Kind);

/// An ISO 8601 time without its decimals. In a busy log, the next row differs only in those.
#[derive(Clone)]
struct Second {
    date_and_time: [u8; 19],
    zone: Vec<u8>,
    reading: Reading,
}

impl Times {
    pub(super) fn new(format: Option<String>, stated_unit: Option<Unit>, numbers: Numbers) -> Self {
        Self {
            format_is_given: format.is_some(),
            format,
            stated_unit,
            numbers,
            kind: None,
            previous: None,
            latest_second: None,
        }
    }

    pub(super) fn unit(&self) -> Option<Unit> {
        match self.kind? {
            Kind::Number(unit) => Some(unit),
            Kind::WithOffset | Kind::Local | Kind::TimeOfDay => None,
        }
    }

    /// Nanoseconds since 1970, or since whenever the log counts from.
    pub(super) fn read(&mut self, text: &[u8]) -> Result<i64, String> {
        let (nanos, kind) = self.reading(text)?;
        if kind == Kind::TimeOfDay
            && self
                .previous
                .replace(nanos)
                .is_some_and(|previous| previous.abs_diff(nanos) > HALF_A_DAY)
        {
            return Err(
                "may be on another day than the row before it; add the date to each time".into(),
            );
        }
        match *self.kind.get_or_insert(kind) {
            first if first == kind => {
                i64::try_from(nanos).map_err(|_| "is not in the years 1678 to 2261".into())
            }
            first => Err(format!(
                "is {}, but the first time was {}; write all times alike",
                kind.describe(),
                first.describe()
            )),
        }
    }

    fn reading(&mut self, text: &[u8]) -> Result<Reading, String> {
        if let Some(format) = self.format.as_deref().filter(|_| self.format_is_given) {
            return formatted(format, text)
                .map_err(|error| format!("does not fit --time-format: {error}"));
        }
        let is_date = matches!(self.kind, Some(Kind::WithOffset | Kind::Local));
        if !is_date && let Some(number) = self.numbers.read(text)? {
            let unit = self.unit_of(number)?;
            return Ok((unit.nanos(number), Kind::Number(unit)));
        }
        if let Some(format) = &self.format {
            let unlike = |_| format!("is not written like the times before it, as {format}");
            return formatted(format, text)
                .or_else(|error| iso(text).ok_or(error))
                .map_err(unlike);
        }
        if let Some(reading) = self.iso_like_latest(text).or_else(|| iso(text)) {
            return Ok(reading);
        }
        let (format, reading) = find_format(text)?;
        self.format = Some(format);
        Ok(reading)
    }

    fn iso_like_latest(&mut self, text: &[u8]) -> Option<Reading> {
        let (date_and_time @ [.., b':', _, _], [b'.', rest @ ..]) =
            text.split_first_chunk::<19>()?
        else {
            return None;
        };
        let (fraction, zone) = split_decimals(rest)?;
        let fraction = i128::from(fraction);
        let is_same =
            |second: &Second| second.date_and_time == *date_and_time && second.zone == zone;
        if !self.latest_second.as_ref().is_some_and(is_same) {
            let (nanos, kind) = iso(text)?;
            self.latest_second = Some(Second {
                date_and_time: *date_and_time,
                zone: zone.into(),
                reading: (nanos - fraction, kind),
            });
        }
        let (nanos, kind) = self.latest_second.as_ref()?.reading;
        Some((nanos + fraction, kind))
    }

    /// Any time from 1973 to 2261 shows its unit by its size.
    fn unit_of(&self, number: Number) -> Result<Unit, String> {
        Ok(match (self.stated_unit, number.whole) {
            (Some(unit), _) => unit,
            (None, days) if self.kind.is_none() && SPREADSHEET_DAYS.contains(&days) => {
                return Err("may be seconds, or a spreadsheet's count of days; \
                            say which with --time-unit s or d"
                    .into());
            }
            (None, ..100_000_000_000) => Unit::S,
            (None, ..100_000_000_000_000) => Unit::Ms,
            (None, ..100_000_000_000_000_000) => Unit::Us,
            (None, _) => Unit::Ns,
        })
    }
}

impl Kind {
    fn describe(self) -> String {
        match self {
            Self::Number(unit) => format!("a number of {}", unit.name()),
            Self::WithOffset => "a date with an offset from UTC".into(),
            Self::Local => "a date with no offset from UTC".into(),
            Self::TimeOfDay => "a time of day".into(),
        }
    }
}

/// Whether the text is a number that is too small to count from 1970.
pub(super) fn may_be_duration(text: &[u8], unit: Option<Unit>) -> bool {
    split_number(text).is_some_and(|(whole, rest)| {
        let number = Number {
            whole,
            billionths: 0,
        };
        rest.iter()
            .all(|byte| matches!(byte, b'.' | b',' | b'0'..=b'9'))
            && unit.unwrap_or(Unit::S).nanos(number) < EARLIEST_EPOCH_TIME
    })
}

/// Whether the text is a date with a time of day, in any order of day, month and year.
pub(super) fn is_date(text: &[u8]) -> bool {
    iso(text).is_some() || !fitting_formats(text).is_empty()
}

fn iso(text: &[u8]) -> Option<Reading> {
    // With hours and minutes alone, a minute's calls would all be made at once.
    if text.get(13) == Some(&b':') && text.get(16) != Some(&b':') {
        return None;
    }
    let pieces = Pieces::parse(text).ok()?;
    since_1970(pieces.date(), pieces.time()?, pieces.to_numeric_offset()).ok()
}

fn formatted(format: &str, text: &[u8]) -> Result<Reading, jiff::Error> {
    let parts = strtime::parse(format, text)?;
    if parts.year().is_some() || parts.day().is_some() {
        return since_1970(parts.to_date()?, parts.to_time()?, parts.offset());
    }
    let (nanos, _) = since_1970(Date::constant(1970, 1, 1), parts.to_time()?, parts.offset())?;
    Ok((nanos, Kind::TimeOfDay))
}

fn since_1970(date: Date, time: Time, offset: Option<Offset>) -> Result<Reading, jiff::Error> {
    let timestamp = offset
        .unwrap_or(Offset::UTC)
        .to_timestamp(date.to_datetime(time))?;
    Ok((
        timestamp.as_nanosecond(),
        offset.map_or(Kind::Local, |_| Kind::WithOffset),
    ))
}

/// A format for each order of day, month and year in which the text can be read.
fn fitting_formats(text: &[u8]) -> Vec<(String, Reading)> {
    if !text.contains(&b':') {
        return Vec::new();
    }
    let fitting = |dates: &[&str]| {
        let formats = [&BETWEEN[..], &TIMES_OF_DAY, &ZONES].iter().fold(
            dates.iter().map(ToString::to_string).collect::<Vec<_>>(),
            |starts, ends| {
                starts
                    .iter()
                    .flat_map(|start| ends.iter().map(move |end| start.clone() + end))
                    .collect()
            },
        );
        formats.into_iter().find_map(|format| {
            formatted(&format, text)
                .ok()
                .map(|reading| (format, reading))
        })
    };
    let orders = [&DAY_FIRST[..], &MONTH_FIRST, &YEAR_FIRST];
    let mut formats: Vec<_> = orders.into_iter().filter_map(fitting).collect();
    if formats.is_empty() {
        formats.extend(fitting(&OTHER_DATES));
    }
    formats
}

fn find_format(text: &[u8]) -> Result<(String, Reading), String> {
    let mut formats = fitting_formats(text);
    if formats.len() > 1 {
        let choices: Vec<_> = formats
            .iter()
            .map(|(format, _)| format!("\"{format}\""))
            .collect();
        return Err(format!(
            "may have its day, month and year in more than one order; pass --time-format {}",
            choices.join(" or ")
        ));
    }
    formats.pop().ok_or_else(|| complaint(text).into())
}

fn complaint(text: &[u8]) -> &'static str {
    if text.windows(2).any(|pair| pair.eq_ignore_ascii_case(b"e+")) {
        "has lost its last digits in a spreadsheet; export the column as whole numbers"
    } else {
        "is not a date with a time to the second; write it as 2026-03-14T09:26:53.589Z or as an epoch time, \
         or pass --time-format"
    }
}
