//! How long a call took.

use super::number::{NumberReader, TimeUnit, is_missing, scientific};
use crate::simulate::traffic::{MAX_TIME, MAX_YEARS};

pub(super) struct LatencyReader {
    /// The unit of bare numbers, from an option, the column's name or the log's format.
    stated: Option<TimeUnit>,
    numbers: NumberReader,
    saw_bare_number: bool,
}

impl LatencyReader {
    pub(super) fn new(stated: Option<TimeUnit>, numbers: NumberReader) -> Self {
        Self {
            stated,
            numbers,
            saw_bare_number: false,
        }
    }

    pub(super) fn unit(&self) -> Option<TimeUnit> {
        self.saw_bare_number
            .then(|| self.stated.unwrap_or(TimeUnit::Ms))
    }

    pub(super) fn is_unit_guessed(&self) -> bool {
        self.saw_bare_number && self.stated.is_none()
    }

    pub(super) fn read(&mut self, text: &[u8]) -> Result<Option<u64>, String> {
        const WRONG: &str =
            "is not a latency; write a number such as 12 or 0.5s, or pass --latency-column none";
        let Some(last_digit) = text.iter().rposition(u8::is_ascii_digit) else {
            return is_missing(text).then_some(None).ok_or_else(|| WRONG.into());
        };
        let (digits, suffix) = text.split_at(last_digit + 1);
        let number = self.numbers.read(digits)?.or_else(|| scientific(digits));
        let number = number.ok_or(WRONG)?;
        let unit = if suffix.is_empty() {
            self.saw_bare_number = true;
            // Logs write whole milliseconds, but decimals in either seconds or milliseconds.
            let unit = self
                .stated
                .or(number.billionths.is_none().then_some(TimeUnit::Ms));
            unit.ok_or("may be seconds or milliseconds; say which with --latency-unit s or ms")?
        } else {
            let is = |word: &str| suffix.trim_ascii().eq_ignore_ascii_case(word.as_bytes());
            TimeUnit::spellings().find(|it| is(it.0)).ok_or(WRONG)?.1
        };
        match u64::try_from(unit.nanos(number)) {
            Ok(nanos @ ..=MAX_TIME) => Ok(Some(nanos)),
            _ => Err(format!(
                "is over the limit of {MAX_YEARS} years; check --latency-unit"
            )),
        }
    }
}
