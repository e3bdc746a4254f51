//! The spellings of statuses, methods, header names, sizes and socket addresses.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;

use http::{HeaderName, Method, StatusCode};

use super::args::Args;
use crate::source::{nearest, same_name};

pub(super) const SERVER_ERRORS: Range<u16> = 500..600;

/// Displays a whole series as `5xx`.
#[derive(Clone, Debug, Default)]
pub struct StatusSet(pub(super) BTreeSet<u16>);

impl StatusSet {
    pub fn contains(&self, status: StatusCode) -> bool {
        self.0.contains(&status.as_u16())
    }

    pub fn iter(&self) -> impl Iterator<Item = StatusCode> {
        (self.0.iter()).filter_map(|code| StatusCode::from_u16(*code).ok())
    }
}

impl fmt::Display for StatusSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |code: &u16| match code / 100 * 100 {
            first if self.0.range(first..first + 100).count() == 100 => format!("{}xx", code / 100),
            _ => code.to_string(),
        };
        let mut names: Vec<_> = self.0.iter().map(name).collect();
        names.dedup();
        match names.is_empty() {
            true => f.write_str("none"),
            false => f.write_str(&names.join(", ")),
        }
    }
}

pub(super) fn join(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// Spring's names that are not the reason phrase of the `http` crate.
const STATUS_ALIASES: [(&str, u16); 13] = [
    ("MOVED_TEMPORARILY", 302),
    ("PAYLOAD_TOO_LARGE", 413),
    ("CONTENT_TOO_LARGE", 413),
    ("REQUEST_ENTITY_TOO_LARGE", 413),
    ("REQUEST_URI_TOO_LONG", 414),
    ("REQUESTED_RANGE_NOT_SATISFIABLE", 416),
    ("I_AM_A_TEAPOT", 418),
    ("INSUFFICIENT_SPACE_ON_RESOURCE", 419),
    ("METHOD_FAILURE", 420),
    ("DESTINATION_LOCKED", 421),
    ("UNPROCESSABLE_ENTITY", 422),
    ("UNPROCESSABLE_CONTENT", 422),
    ("BANDWIDTH_LIMIT_EXCEEDED", 509),
];

/// `502` or `BAD_GATEWAY`.
pub(super) fn status(text: &str) -> Result<StatusCode, String> {
    let is_named = |code: &u16| {
        let reason = StatusCode::from_u16(*code)
            .ok()
            .and_then(|status| status.canonical_reason());
        reason.is_some_and(|reason| same_name(&reason.replace(' ', ""), text))
    };
    let alias = || {
        STATUS_ALIASES
            .iter()
            .find(|(name, _)| same_name(name, text))
            .map(|(_, code)| *code)
    };
    let code = text
        .parse()
        .ok()
        .or_else(alias)
        .or_else(|| (100..600).find(is_named));
    let status = code
        .filter(|code| *code < 600)
        .and_then(|code| StatusCode::from_u16(code).ok());
    status.ok_or_else(|| {
        "is not a status; write a number from 100 to 599, or a name such as BAD_GATEWAY".into()
    })
}

/// A status that the gateway can answer with.
pub(super) fn final_status(text: &str) -> Result<StatusCode, String> {
    match status(text)? {
        status if status.is_informational() => Err("cannot end a reply; write 200 or above".into()),
        status => Ok(status),
    }
}

pub(super) fn method(text: &str) -> Result<Method, String> {
    const KNOWN: [&str; 9] = [
        "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT",
    ];
    Method::from_bytes(text.to_ascii_uppercase().as_bytes()).map_err(|_| {
        let near = nearest(text, KNOWN).unwrap_or_default();
        format!("is not a method; write one such as {near}, with commas between several")
    })
}

/// The argument `methods`.
pub(super) fn methods(args: &Args<'_, '_>, default: &[Method]) -> Vec<Method> {
    let methods = args.parse_each("methods", method);
    (methods.filter(|methods| !methods.is_empty())).unwrap_or_else(|| default.to_vec())
}

pub(super) fn header_name(text: &str) -> Result<HeaderName, String> {
    HeaderName::from_bytes(text.as_bytes())
        .map_err(|_| "is not a header name; use letters, digits and -, as in X-Request-Id".into())
}

/// A header whose value a file may choose.
pub(super) fn settable_header_name(text: &str) -> Result<HeaderName, String> {
    match header_name(text)? {
        name if name == http::header::CONTENT_LENGTH || name == http::header::TRANSFER_ENCODING => {
            Err("tells where a body ends, so only the gateway sets it; remove this".into())
        }
        name => Ok(name),
    }
}

/// A header in which the upstream is told who the client is.
pub(super) fn identity_header_name(text: &str) -> Result<HeaderName, String> {
    use http::header::{CONNECTION, HOST, TE, UPGRADE};
    match settable_header_name(text)? {
        name if name.as_str().contains('*') => Err("is no pattern; name each header".into()),
        name if [CONNECTION, HOST, TE, UPGRADE].contains(&name) => {
            Err("is a header that HTTP itself needs; use one such as X-User-Id".into())
        }
        name => Ok(name),
    }
}

/// `5MB`, `64KB` or a number of bytes. As in Spring, a kilobyte is 1,024 bytes.
pub(super) fn size(text: &str) -> Result<u64, String> {
    let (digits, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let shift = match unit.trim().to_ascii_uppercase().as_str() {
        "" | "B" => Some(0),
        "KB" | "KIB" => Some(10),
        "MB" | "MIB" => Some(20),
        "GB" | "GIB" => Some(30),
        "TB" | "TIB" => Some(40),
        _ => None,
    };
    let bytes = digits
        .parse::<u64>()
        .ok()
        .zip(shift)
        .and_then(|(n, shift)| n.checked_mul(1 << shift));
    bytes.ok_or_else(|| {
        "is not a size; write a whole number with B, KB, MB or GB, such as 512KB".into()
    })
}

/// `127.0.0.1:8080`, `[::]:8080`, `localhost:8080`, `:8080` for all interfaces, or `8080` for loopback.
pub(super) fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let on = |ip: Ipv4Addr, port: &str| port.parse().ok().map(|port: u16| (ip, port).into());
    let address = match text.split_once(':') {
        None => on(Ipv4Addr::LOCALHOST, text),
        Some(("localhost", port)) => on(Ipv4Addr::LOCALHOST, port),
        Some(("", port)) => on(Ipv4Addr::UNSPECIFIED, port),
        Some(_) => text.parse().ok(),
    };
    address.ok_or_else(|| {
        "is not an address to listen on; write an IP address and a port, such as 127.0.0.1:8080"
            .into()
    })
}
