//! How long a call took.

use super::number::{Number, Numbers, Unit};
use crate::simulate::traffic::{MAX_TIME, MAX_YEARS};

pub(super) const MISSING: [&str; 9] = ["", "-", "na", "n/a", "nan", "null", "none", "nil", "<nil>"];

pub(super) struct Latencies {
    /// The unit of bare numbers, from an option or the column's name.
    stated: Option<Unit>,
    numbers: Numbers,
    saw_bare_number: bool,
}

impl Latencies {
    pub(super) fn new(stated: Option<Unit>, numbers: Numbers) -> Self {
        Self {
            stated,
            numbers,
            saw_bare_number: false,
        }
    }

    pub(super) fn unit(&self) -> Option<Unit> {
        self.saw_bare_number
            .then(|| self.stated.unwrap_or(Unit::Ms))
    }

    /// A latency that is missing is none at all.
    pub(super) fn read(&mut self, text: &[u8]) -> Result<u64, String> {
        let (digits, suffix) = text.split_at(
            text.iter()
                .rposition(u8::is_ascii_digit)
                .map_or(0, |at| at + 1),
        );
        let is = |word: &str| suffix.trim_ascii().eq_ignore_ascii_case(word.as_bytes());
        if digits.is_empty() && MISSING.into_iter().any(is) {
            return Ok(0);
        }
        let not_a_latency =
            || "is not a latency; write a number such as 12 or 0.5s, or pass --latency-column none";
        let number = self
            .numbers
            .read(digits)?
            .or_else(|| scientific(digits))
            .ok_or_else(not_a_latency)?;
        let unit = match suffix {
            [] => self.unit_of_bare(digits, number)?,
            _ => {
                Unit::SPELLINGS
                    .iter()
                    .find(|(spelling, _)| is(spelling))
                    .ok_or_else(not_a_latency)?
                    .1
            }
        };
        let nanos = u64::try_from(unit.nanos(number))
            .ok()
            .filter(|nanos| *nanos <= MAX_TIME);
        nanos.ok_or_else(|| format!("is over the limit of {MAX_YEARS} years; check --latency-unit"))
    }

    /// Logs write whole milliseconds, but decimals in either seconds or milliseconds.
    fn unit_of_bare(&mut self, text: &[u8], number: Number) -> Result<Unit, String> {
        self.saw_bare_number = true;
        let is_whole = || number.billionths == 0 && !self.numbers.has_decimals(text);
        let unit = self.stated.or_else(|| is_whole().then_some(Unit::Ms));
        unit.ok_or_else(|| {
            "may be seconds or milliseconds; say which with --latency-unit s or ms".into()
        })
    }
}

/// Programs print small floats as `5e-05`.
fn scientific(text: &[u8]) -> Option<Number> {
    let text = str::from_utf8(text)
        .ok()
        .filter(|text| text.contains(['e', 'E']))?;
    let value = text
        .replace(',', ".")
        .parse::<f64>()
        .ok()
        .filter(|value| *value >= 0.0)?;
    Some(Number {
        whole: value as u64,
        billionths: (value.fract() * 1e9).round() as u64,
    })
}
