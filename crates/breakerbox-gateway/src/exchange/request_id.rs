//! The id that names a request in the gateway's log, to the upstream and to the client.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

use http::{HeaderMap, HeaderName, HeaderValue};

use super::hop_by_hop::first;

pub(crate) const X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

const MAX_BYTES: usize = 128;

/// The step between ids is odd, so that a worker's ids do not repeat, and large, so that they do not look alike.
const STEP: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;

pub(crate) struct RequestId {
    pub(crate) value: HeaderValue,
    traceparent: Option<HeaderValue>,
}

impl RequestId {
    /// Keeps the client's id if that is safe in any log or header, and otherwise makes a new id.
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:=+/@".contains(byte);
        let is_sane = |id: &&HeaderValue| {
            (1..=MAX_BYTES).contains(&id.len()) && id.as_bytes().iter().all(is_plain)
        };
        Self {
            value: (first(headers, "x-request-id").filter(is_sane)).map_or_else(make, Clone::clone),
            traceparent: first(headers, "traceparent").cloned(),
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        self.value.to_str().expect("it is ASCII")
    }

    /// The trace id of a valid `traceparent` header (W3C Trace Context).
    pub(crate) fn trace_id(&self) -> Option<&str> {
        let mut fields = self.traceparent.as_ref()?.to_str().ok()?.split('-');
        let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
        let mut hex =
            |digits| (fields.next()).filter(|it| it.len() == digits && it.bytes().all(is_digit));
        let (version, trace, parent, _flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        let is_zero = |id: &str| id.bytes().all(|byte| byte == b'0');
        // Later versions may have more fields.
        let is_whole = version != "ff" && (version != "00" || fields.next().is_none());
        (is_whole && !is_zero(trace) && !is_zero(parent)).then_some(trace)
    }
}

/// Makes an id of 32 hexadecimal digits by counting from a random start. Ids are unique, but can be guessed.
fn make() -> HeaderValue {
    thread_local! {
        static LAST: Cell<u128> = {
            let [high, low] = [0, 1].map(|it| u128::from(RandomState::new().hash_one(it)));
            Cell::new(high << 64 | low)
        };
    }
    let id = LAST.get().wrapping_add(STEP);
    LAST.set(id);
    let digit = |bits: u8| bits + if bits < 10 { b'0' } else { b'a' - 10 };
    let bytes = id.to_ne_bytes();
    let digits = [
        bytes.map(|it| digit(it >> 4)),
        bytes.map(|it| digit(it & 15)),
    ];
    HeaderValue::from_bytes(digits.as_flattened()).expect("digits are valid")
}
