//! Parses numbers, switches and durations.
//!
//! Each error finishes a sentence that starts with the value, and then says what to write instead.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

use super::key::same_name;

pub fn boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("is not a switch; write true or false".into()),
    }
}

/// A finite number.
pub fn number(text: &str) -> Result<f64, String> {
    let number = text.replace('_', "").parse().ok();
    let number = number.filter(|number: &f64| number.is_finite());
    number.ok_or_else(|| "is not a number; write digits, with a point before any decimals".into())
}

/// A whole number from `min` to `max`.
pub fn whole<T>(min: T, max: T) -> impl Fn(&str) -> Result<T, String>
where
    T: Copy + PartialOrd + TryFrom<i64> + std::fmt::Display,
{
    move |text| {
        // `10.0` is a whole number, but `1.000` may be a thousand.
        let digits = text.strip_suffix(".0").unwrap_or(text).replace('_', "");
        let number = digits.parse::<i64>().ok();
        number
            .and_then(|number| T::try_from(number).ok())
            .filter(|number| (min..=max).contains(number))
            .ok_or_else(|| format!("is not allowed; write a whole number from {min} to {max}"))
    }
}

/// A whole number of at least 1.
pub fn count(text: &str) -> Result<u32, String> {
    whole(1, u32::MAX)(text)
}

/// A percentage from 1 to 100, as a rate.
pub fn percentage(text: &str) -> Result<f64, String> {
    let percent = number(text.trim_end_matches('%').trim_end()).ok();
    percent
        .filter(|percent| (1.0..=100.0).contains(percent))
        .map(rate_of)
        .ok_or_else(|| {
            "is not allowed; write a percentage from 1 to 100, such as 50 or 12.5".into()
        })
}

/// Moves the decimal point in the text, because 33.3 divided by 100 is not exactly 0.333.
fn rate_of(percent: f64) -> f64 {
    format!("{percent}e-2").parse().unwrap_or(percent / 100.0)
}

/// A share from 0 to 1, or a percentage with its sign.
pub fn share(text: &str) -> Result<f64, String> {
    let share = match text.strip_suffix('%') {
        Some(percent) => number(percent.trim_end()).map(rate_of),
        None => number(text),
    };
    share
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| {
            "is not a share; write a number from 0 to 1, such as 0.5, or a percentage such as 50%"
                .into()
        })
}

/// A [`share`] above zero.
pub fn rate(text: &str) -> Result<f64, String> {
    share(text).ok().filter(|rate| *rate > 0.0).ok_or_else(|| {
        "is not a rate; write a number above 0 and up to 1, such as 0.5, \
         or a percentage such as 50%"
            .into()
    })
}

/// How much a wait grows each time.
pub fn growth_factor(text: &str) -> Result<f64, String> {
    match number(text)? {
        factor if factor >= 1.0 => Ok(factor),
        _ => Err("would not make the wait grow; write a number of at least 1".into()),
    }
}

/// `500ms`, `10s`, `1m30s`, `PT0.5S`, or a bare number of milliseconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    if let Ok(millis) = whole(0, i64::MAX.unsigned_abs())(text) {
        return Ok(Duration::from_millis(millis));
    }
    let spelled = || {
        let span: Span = text.to_lowercase().parse().ok()?;
        let signed = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        // `1,500ms` would be read as a millisecond and a half.
        signed.try_into().ok().filter(|_| !text.contains(','))
    };
    spelled().ok_or_else(|| {
        "is not a duration; write 500ms, 10s, 5m, 1h, PT10S or a whole number of milliseconds"
            .into()
    })
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    match duration(text)? {
        Duration::ZERO => Err("is zero; write a duration above zero".into()),
        duration => Ok(duration),
    }
}

/// Reads `off` as `None`, and any other text with `parse`.
pub fn or_off<T>(
    parse: impl Fn(&str) -> Result<T, String>,
) -> impl Fn(&str) -> Result<Option<T>, String> {
    move |text| match text.to_ascii_lowercase().as_str() {
        "off" | "false" | "none" => Ok(None),
        _ => parse(text).map(Some).map_err(|reason| reason + ", or off"),
    }
}

/// One of the named `choices`, in any case and with or without `-` and `_`.
pub fn choice<T: Clone>(choices: &[(&str, T)]) -> impl Fn(&str) -> Result<T, String> {
    move |text| {
        let found = choices.iter().find(|(name, _)| same_name(name, text));
        found.map(|(_, value)| value.clone()).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            format!("is not known; write one of {}", names.join(", "))
        })
    }
}

/// Writes a duration so that [`duration`] can read it back. `Duration::MAX` is written as `off`.
pub fn spell(duration: Duration) -> String {
    match duration {
        Duration::MAX => "off".to_owned(),
        _ => format!("{duration:?}").replace('µ', "u"),
    }
}
