//! Numbers with a point or a comma, and units of time.

use atoi::FromRadix10;
use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum TimeUnit {
    D,
    S,
    Ms,
    Us,
    Ns,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[repr(u8)]
pub(super) enum DecimalMark {
    Point = b'.',
    Comma = b',',
}

/// A number that is not negative, exact to nine decimals. A float would blur an epoch time.
#[derive(Clone, Copy)]
pub(super) struct Number {
    pub(super) whole: u64,
    /// `None` if it is written without decimals.
    pub(super) billionths: Option<u64>,
}

/// Reads the numbers of one column, and learns the decimal mark from the first unambiguous number.
#[derive(Clone, Copy)]
pub(super) struct NumberReader {
    mark: Option<u8>,
    points_may_group: bool,
}

/// Each unit's spellings in lower case. Messages use the first spelling.
const UNITS: [(TimeUnit, &[&str]); 4] = [
    (TimeUnit::Ms, &["milliseconds", "millis", "msec", "ms"]),
    (
        TimeUnit::Us,
        &["microseconds", "micros", "usec", "us", "µs", "μs"],
    ),
    (TimeUnit::Ns, &["nanoseconds", "nanos", "ns"]),
    (TimeUnit::S, &["seconds", "secs", "sec", "s"]),
];

impl TimeUnit {
    pub(super) fn spellings() -> impl Iterator<Item = (&'static str, Self)> {
        (UNITS.iter()).flat_map(|(unit, names)| names.iter().map(|name| (*name, *unit)))
    }

    pub(super) fn name(self) -> &'static str {
        (Self::spellings().find(|it| it.1 == self)).map_or("days", |it| it.0)
    }

    #[inline]
    pub(super) fn nanos(self, number: Number) -> i128 {
        let of = |size: u64| {
            i128::from(number.whole) * i128::from(size)
                + i128::from(number.billionths.unwrap_or(0) * size / 1_000_000_000)
        };
        match self {
            // Nine decimals of a day hold a time to the millisecond, and no better.
            Self::D => (of(1_000_000_000) * 86_400 + 500_000) / 1_000_000 * 1_000_000,
            Self::S => of(1_000_000_000),
            Self::Ms => of(1_000_000),
            Self::Us => of(1_000),
            Self::Ns => of(1),
        }
    }
}

impl NumberReader {
    pub(super) fn new(mark: Option<DecimalMark>, points_may_group: bool) -> Self {
        Self {
            mark: mark.map(|mark| mark as u8),
            points_may_group,
        }
    }

    /// `Ok(None)` if the text is no number at all.
    #[inline(always)]
    pub(super) fn read(&mut self, text: &[u8]) -> Result<Option<Number>, String> {
        let plain = split_number(text).and_then(|(whole, rest)| number(whole, rest, self.mark));
        plain.map_or_else(|| self.read_spelled(text), |it| Ok(Some(it)))
    }

    /// Reads a number that has thousands separators, or whose decimal mark is not known yet.
    #[cold]
    fn read_spelled(&mut self, text: &[u8]) -> Result<Option<Number>, String> {
        let last = text.iter().rposition(|byte| matches!(byte, b'.' | b','));
        let is_mark = |at: &usize| {
            self.mark.is_none_or(|it| it == text[*at]) && !text[..*at].contains(&text[*at])
        };
        let (digits, rest) = text.split_at(last.filter(is_mark).unwrap_or(text.len()));
        let mark = rest.first().copied();
        let whole = match (digits, split_number(digits)) {
            ([], _) if rest.len() > 1 => Some(0),
            (_, Some((whole, []))) => Some(whole),
            _ => self.grouped(digits),
        };
        let number = whole.and_then(|whole| number(whole, rest, mark));
        if number.is_some() && mark.is_some() && self.mark.is_none() {
            if digits.len() > 3 || self.grouped(text).is_none() {
                self.mark = mark;
            } else if mark == Some(b',') || self.points_may_group {
                return Err(
                    "may have decimals or thousands; say which with --decimal-mark point or comma"
                        .into(),
                );
            }
        }
        Ok(number)
    }

    /// A whole number in groups of three digits.
    fn grouped(&self, text: &[u8]) -> Option<u64> {
        let separates =
            |c| ".,'’ \u{a0}\u{202f}".contains(c) && self.mark.map(char::from) != Some(c);
        let mut groups = str::from_utf8(text).ok()?.split(separates);
        let first = (groups.next()).filter(|it| it.len() <= 3 && !it.starts_with('0'))?;
        groups.try_fold(first.parse::<u64>().ok()?, |sum, group| {
            let group = group.parse().ok().filter(|_| group.len() == 3)?;
            sum.checked_mul(1_000)?.checked_add(group)
        })
    }
}

#[inline(always)]
fn number(whole: u64, rest: &[u8], mark: Option<u8>) -> Option<Number> {
    let billionths = match rest {
        [] => None,
        [first, decimals @ ..] if Some(*first) == mark => {
            let (value, places) = u64::from_radix_10(&decimals[..decimals.len().min(9)]);
            let is_all = decimals[places..].iter().all(u8::is_ascii_digit);
            Some(is_all.then(|| value * 10_u64.pow(9 - places as u32))?)
        }
        _ => return None,
    };
    Some(Number { whole, billionths })
}

/// The digits that `text` starts with, up to the nineteen that cannot overflow, and the rest.
#[inline(always)]
pub(super) fn split_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (number, digits) = u64::from_radix_10(&text[..text.len().min(19)]);
    (digits > 0).then(|| (number, &text[digits..]))
}

/// Programs print some floats as `5e-05`.
pub(super) fn scientific(text: &[u8]) -> Option<Number> {
    let text = String::from_utf8_lossy(text).replace(',', ".");
    let value: f64 = text.parse().ok().filter(|it| *it >= 0.0)?;
    let (whole, billionths) = (value as u64, Some((value.fract() * 1e9).round() as u64));
    text.contains(['e', 'E'])
        .then_some(Number { whole, billionths })
}

pub(super) fn is_missing(text: &[u8]) -> bool {
    let words = ["", "-", "na", "n/a", "nan", "null", "none", "nil", "<nil>"];
    (words.iter()).any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}
