//! Numbers with a point or a comma, and units of time.

use clap::ValueEnum;

/// What each decimal is worth, in billionths.
const PLACE_VALUES: [u64; 9] = [
    100_000_000,
    10_000_000,
    1_000_000,
    100_000,
    10_000,
    1_000,
    100,
    10,
    1,
];

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Unit {
    D,
    S,
    Ms,
    Us,
    Ns,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Mark {
    Point,
    Comma,
}

/// A number that is not negative, exact to nine decimals. A float would blur an epoch time.
#[derive(Clone, Copy)]
pub(super) struct Number {
    pub(super) whole: u64,
    pub(super) billionths: u64,
}

/// Reads the numbers of one column, and learns its decimal mark from the first that shows it.
#[derive(Clone, Copy)]
pub(super) struct Numbers {
    mark: Option<u8>,
    /// Semicolons between cells suggest a country where 1.234 is over a thousand.
    points_may_group: bool,
}

impl Unit {
    /// In lower case.
    pub(super) const SPELLINGS: [(&str, Self); 17] = [
        ("milliseconds", Self::Ms),
        ("millis", Self::Ms),
        ("msec", Self::Ms),
        ("ms", Self::Ms),
        ("microseconds", Self::Us),
        ("micros", Self::Us),
        ("usec", Self::Us),
        ("us", Self::Us),
        ("µs", Self::Us),
        ("μs", Self::Us),
        ("nanoseconds", Self::Ns),
        ("nanos", Self::Ns),
        ("ns", Self::Ns),
        ("seconds", Self::S),
        ("secs", Self::S),
        ("sec", Self::S),
        ("s", Self::S),
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::D => "days",
            Self::S => "seconds",
            Self::Ms => "milliseconds",
            Self::Us => "microseconds",
            Self::Ns => "nanoseconds",
        }
    }

    #[inline]
    pub(super) fn nanos(self, number: Number) -> i128 {
        let of = |size: u64| {
            i128::from(number.whole) * i128::from(size)
                + i128::from(number.billionths * size / 1_000_000_000)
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

impl Numbers {
    pub(super) fn new(mark: Option<Mark>, delimiter: u8) -> Self {
        let mark = mark.map(|mark| if mark == Mark::Point { b'.' } else { b',' });
        Self {
            mark,
            points_may_group: delimiter == b';',
        }
    }

    /// `Ok(None)` if the text is no number at all.
    #[inline]
    pub(super) fn read(&mut self, text: &[u8]) -> Result<Option<Number>, String> {
        match self.read_plain(text) {
            Some(number) => Ok(Some(number)),
            None => self.read_with_care(text),
        }
    }

    #[inline]
    fn read_plain(&self, text: &[u8]) -> Option<Number> {
        let (whole, rest) = split_number(text)?;
        let (billionths, rest) = match rest {
            [mark, decimals @ ..] if self.mark == Some(*mark) => split_decimals(decimals)?,
            _ => (0, rest),
        };
        rest.is_empty().then_some(Number { whole, billionths })
    }

    /// Whether a number that was just read is written with decimals, even if they are all zeros.
    pub(super) fn has_decimals(&self, text: &[u8]) -> bool {
        let mut marks = text.iter().filter(|byte| matches!(byte, b'.' | b','));
        marks.next_back().is_some_and(|last| {
            self.mark.is_none_or(|mark| mark == *last) && marks.all(|mark| mark != last)
        })
    }

    /// For groups of thousands, odd numbers of decimals, and marks that are not known yet.
    #[cold]
    fn read_with_care(&mut self, text: &[u8]) -> Result<Option<Number>, String> {
        let Some(at) = text.iter().rposition(|byte| !byte.is_ascii_digit()) else {
            return Ok(None);
        };
        let (before, last, after) = (&text[..at], text[at], &text[at + 1..]);
        if !matches!(last, b'.' | b',')
            || self.mark.is_some_and(|mark| mark != last)
            || before.contains(&last)
        {
            return Ok(self.grouped(text).map(|whole| Number {
                whole,
                billionths: 0,
            }));
        }
        let whole = if before.is_empty() && !after.is_empty() {
            Some(0)
        } else {
            digits(before)
        };
        if self.mark.is_none() && whole.is_some() && self.grouped(text).is_some() {
            if last == b',' || self.points_may_group {
                return Err(
                    "may have decimals or thousands; say which with --decimal-mark point or comma"
                        .into(),
                );
            }
        } else if whole.is_some() {
            self.mark = Some(last);
        }
        let billionths = split_decimals(&after[..after.len().min(9)]).map_or(0, |(value, _)| value);
        Ok(whole
            .or_else(|| self.grouped(before))
            .map(|whole| Number { whole, billionths }))
    }

    /// A whole number in groups of three digits.
    fn grouped(&self, text: &[u8]) -> Option<u64> {
        let separates =
            |c: char| ".,'’ \u{a0}\u{202f}".contains(c) && self.mark.map(char::from) != Some(c);
        let mut groups = str::from_utf8(text)
            .ok()?
            .split(separates)
            .map(str::as_bytes);
        let first = groups
            .next()
            .filter(|first| first.len() <= 3 && !first.starts_with(b"0"))?;
        groups.try_fold(digits(first)?, |sum, group| {
            sum.checked_mul(1_000)?
                .checked_add(digits(group).filter(|_| group.len() == 3)?)
        })
    }
}

/// The one to nineteen digits that `text` starts with, and the rest.
#[inline]
pub(super) fn split_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (mut number, mut rest) = (0u64, text);
    while let [digit @ b'0'..=b'9', others @ ..] = rest {
        number = number.wrapping_mul(10).wrapping_add((digit - b'0').into());
        rest = others;
    }
    matches!(text.len() - rest.len(), 1..=19).then_some((number, rest))
}

/// The one to nine decimals that `text` starts with, in billionths, and the rest.
#[inline]
pub(super) fn split_decimals(text: &[u8]) -> Option<(u64, &[u8])> {
    let (decimals, rest) = split_number(text)?;
    let place = PLACE_VALUES.get(text.len() - rest.len() - 1)?;
    Some((decimals * place, rest))
}

/// One to nineteen digits and nothing else.
fn digits(text: &[u8]) -> Option<u64> {
    split_number(text).and_then(|(number, rest)| rest.is_empty().then_some(number))
}
