//! When a call was made: a number, or a date with a time of day.

use derive_more::Display;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::number::{Number, NumberReader, TimeUnit, scientific, split_number};

/// How a date that is not ISO 8601 may start. A `/` stands for whichever mark the text has.
#[rustfmt::skip]
const DATES: [&str; 10] = [
    "%d/%m/%y", "%d/%m/%Y", "%m/%d/%y", "%m/%d/%Y", "%y/%m/%d", "%Y/%m/%d", "%d/%b/%y", "%d/%b/%Y",
    "%b %d, %Y", "%a, %d %b %Y",
];

/// The days that a spreadsheet counts from 1900 to the years 1982 to 2119.
const SPREADSHEET_DAYS: std::ops::Range<u64> = 30_000..80_000;

const HALF_A_DAY: u128 = 12 * 3_600 * 1_000_000_000;

/// No time since 1973 is a smaller number of nanoseconds.
const EARLIEST_EPOCH_TIME: i128 = 100_000_000_000_000_000;

#[derive(Clone)]
pub(super) struct TimeReader {
    /// The format of dates that are not ISO 8601: given, or found at the first of them.
    format: Option<String>,
    format_is_given: bool,
    stated_unit: Option<TimeUnit>,
    numbers: NumberReader,
    /// How the first time was written. All later times must be written in the same way.
    kind: Option<TimeKind>,
    previous: Option<i128>,
}

#[derive(Clone, Copy, PartialEq, Display)]
enum TimeKind {
    #[display("a number of {}", _0.name())]
    Number(TimeUnit),
    #[display("a date with an offset from UTC")]
    WithOffset,
    #[display("a date with no offset from UTC")]
    Local,
    #[display("a time of day")]
    TimeOfDay,
}

/// Nanoseconds, and how they were written.
type ParsedTime = (i128, TimeKind);

impl TimeReader {
    pub(super) fn new(
        format: Option<String>,
        stated_unit: Option<TimeUnit>,
        numbers: NumberReader,
    ) -> Self {
        Self {
            format_is_given: format.is_some(),
            format,
            stated_unit,
            numbers,
            kind: None,
            previous: None,
        }
    }

    pub(super) fn unit(&self) -> Option<TimeUnit> {
        match self.kind? {
            TimeKind::Number(unit) => Some(unit),
            _ => None,
        }
    }

    /// Whether `time` was a number too small for its size to reveal its unit.
    pub(super) fn is_unit_guessed(&self, time: i64) -> bool {
        self.unit().is_some()
            && self.stated_unit.is_none()
            && i128::from(time) < EARLIEST_EPOCH_TIME
    }

    /// Nanoseconds since 1970, or since whenever the log counts from.
    pub(super) fn read(&mut self, text: &[u8]) -> Result<i64, String> {
        let (nanos, kind) = self.parse(text)?;
        let is_far = |previous: i128| previous.abs_diff(nanos) > HALF_A_DAY;
        if kind == TimeKind::TimeOfDay && self.previous.replace(nanos).is_some_and(is_far) {
            return Err(
                "may be on another day than the row before it; add the date to each time".into(),
            );
        }
        let first = *self.kind.get_or_insert(kind);
        if first != kind {
            return Err(format!(
                "is {kind}, but the first time was {first}; write all times alike"
            ));
        }
        i64::try_from(nanos).map_err(|_| "is not in the years 1678 to 2261".into())
    }

    fn parse(&mut self, text: &[u8]) -> Result<ParsedTime, String> {
        if let Some(format) = &self.format {
            let unlike = || format!("is not written like the times before it, as {format}");
            return formatted(format, text).or_else(|error| match self.format_is_given {
                true => Err(format!("does not fit --time-format: {error}")),
                false => iso(text).ok_or_else(unlike),
            });
        }
        let is_date = matches!(self.kind, Some(TimeKind::WithOffset | TimeKind::Local));
        // With an exponent, it takes ten digits to tell the second.
        let precise = || scientific(text).filter(|_| text.len() >= "1.773480413e+09".len());
        if !is_date && let Some(number) = self.numbers.read(text)?.or_else(precise) {
            let unit = self.unit_of(number)?;
            return Ok((unit.nanos(number), TimeKind::Number(unit)));
        }
        if let Some(reading) = iso(text) {
            return Ok(reading);
        }
        self.format = Some(only_format(text)?);
        self.parse(text)
    }

    /// Any time from 1973 to 2261 shows its unit by its size.
    fn unit_of(&self, number: Number) -> Result<TimeUnit, String> {
        Ok(match (self.stated_unit, number.whole) {
            (Some(unit), _) => unit,
            (None, days) if self.kind.is_none() && SPREADSHEET_DAYS.contains(&days) => {
                return Err("may be seconds, or a spreadsheet's count of days; \
                            say which with --time-unit s or d"
                    .into());
            }
            (None, ..100_000_000_000) => TimeUnit::S,
            (None, ..100_000_000_000_000) => TimeUnit::Ms,
            (None, ..100_000_000_000_000_000) => TimeUnit::Us,
            (None, _) => TimeUnit::Ns,
        })
    }
}

/// Whether the text is a number that is too small to count from 1970.
pub(super) fn may_be_duration(text: &[u8], unit: Option<TimeUnit>) -> bool {
    split_number(text).is_some_and(|(whole, rest)| {
        let billionths = None;
        rest.iter().all(|byte| b".,0123456789".contains(byte))
            && unit
                .unwrap_or(TimeUnit::S)
                .nanos(Number { whole, billionths })
                < EARLIEST_EPOCH_TIME
    })
}

/// Whether the text is a date with a time of day, in any order of day, month and year.
pub(super) fn is_date(text: &[u8]) -> bool {
    iso(text).is_some() || !formats_of(text).is_empty()
}

fn iso(text: &[u8]) -> Option<ParsedTime> {
    // With hours and minutes alone, a minute's calls would all be made at once.
    if text.get(13) == Some(&b':') && text.get(16) != Some(&b':') {
        return None;
    }
    let pieces = Pieces::parse(text).ok()?;
    since_1970(pieces.date(), pieces.time()?, pieces.to_numeric_offset()).ok()
}

fn formatted(format: &str, text: &[u8]) -> Result<ParsedTime, jiff::Error> {
    let parts = BrokenDownTime::parse(format, text)?;
    if parts.year().is_some() || parts.day().is_some() {
        return since_1970(parts.to_date()?, parts.to_time()?, parts.offset());
    }
    let (nanos, _) = since_1970(Date::constant(1970, 1, 1), parts.to_time()?, parts.offset())?;
    Ok((nanos, TimeKind::TimeOfDay))
}

fn since_1970(date: Date, time: Time, offset: Option<Offset>) -> Result<ParsedTime, jiff::Error> {
    let kind = offset.map_or(TimeKind::Local, |_| TimeKind::WithOffset);
    let timestamp = (offset.unwrap_or(Offset::UTC)).to_timestamp(date.to_datetime(time))?;
    Ok((timestamp.as_nanosecond(), kind))
}

/// A format for each order of day, month and year in which the text can be read. What follows the
/// date is taken from the text itself.
fn formats_of(text: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(text);
    let mark = text.matches(['/', '-', '.', ' ']).next().unwrap_or("/");
    let after = |format: &str| {
        let (parts, length) = BrokenDownTime::parse_prefix(format, &*text).ok()?;
        text.get(length..).filter(|_| parts.year() > Some(999))
    };
    let format = |date: &str| {
        let date = date.replace('/', mark);
        let rest = after(&date).filter(|_| !date.starts_with("%m."))?;
        let between = &rest[..rest.find(char::is_numeric).filter(|at| *at > 0)?];
        let clocks = ["%I:%M:%S%.f %p", "%H:%M:%S%.f"].map(|it| format!("{date}{between}{it}"));
        let format = clocks.iter().find_map(|start| match after(start)? {
            zone @ ("" | " UTC" | " GMT") => Some(format!("{start}{zone}")),
            zone if zone.contains(':') => Some(format!("{start} %:z")),
            _ => Some(format!("{start} %z")),
        });
        format.filter(|format| formatted(format, text.as_bytes()).is_ok())
    };
    DATES.into_iter().filter_map(format).collect()
}

fn only_format(text: &[u8]) -> Result<String, String> {
    match &formats_of(text)[..] {
        [format] => Ok(format.clone()),
        [] if text.windows(2).any(|pair| pair.eq_ignore_ascii_case(b"e+")) => {
            Err("has lost its last digits in a spreadsheet; export the column as whole numbers".into())
        }
        [] => Err("is not a date with a time to the second; write it as 2026-03-14T09:26:53.589Z or as an \
                   epoch time, or pass --time-format".into()),
        formats => Err(format!(
            "may have its day, month and year in more than one order; pass --time-format \"{}\"",
            formats.join("\" or \"")
        )),
    }
}
