//! The `Retry-After` header.

use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};

/// The wait that a response asks for, in seconds or as a date, if it is readable.
///
/// A date is measured from the response's own `Date`, so that the two clocks need not agree.
/// Without that header, the local clock is used. A date in the past gives a wait of zero.
pub(crate) fn parse_retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let date = |text| httpdate::parse_http_date(text).ok();
    let value = text(RETRY_AFTER).filter(|value| !value.is_empty())?;
    if value.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(value.parse().map_or(Duration::MAX, Duration::from_secs));
    }
    let now = text(DATE).and_then(date).unwrap_or_else(SystemTime::now);
    Some(date(value)?.duration_since(now).unwrap_or_default())
}

/// The header's value for a refusal's `retry_after()`: whole seconds, rounded up so that nobody
/// comes back too early, and 1 if the wait is unknown.
pub fn format_retry_after(wait: Option<Duration>) -> HeaderValue {
    let wait = wait.unwrap_or_default();
    let part = u64::from(wait.subsec_nanos() > 0);
    wait.as_secs().saturating_add(part).max(1).into()
}
