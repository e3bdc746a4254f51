//! Parsers for statuses, methods, header names, sizes, timeouts, hosts and addresses.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use breakerbox::internals::describe::Field;
use breakerbox_config::source::scalar::{choice, duration, positive_duration};
use breakerbox_config::source::{Node, Value, nearest, same_name};
use http::{HeaderName, Method, StatusCode};
use ipnet::IpNet;

use super::definition::Definition;

pub(crate) const SERVER_ERRORS: Range<u16> = 500..600;

#[derive(Clone, Debug, Default)]
pub(crate) struct StatusSet(pub(crate) BTreeSet<u16>);

impl StatusSet {
    pub(crate) fn contains(&self, status: StatusCode) -> bool {
        self.0.contains(&status.as_u16())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = StatusCode> {
        (self.0.iter()).filter_map(|code| StatusCode::from_u16(*code).ok())
    }
}

impl From<&StatusSet> for Field {
    /// A class of statuses that is nearly complete is shown as `5xx but 501 and 505`.
    fn from(StatusSet(codes): &StatusSet) -> Self {
        Self::list((1..6).flat_map(|series| {
            let all = series * 100..series * 100 + 100;
            let (listed, missing): (Vec<_>, Vec<_>) = all.partition(|it| codes.contains(it));
            let texts = |codes: Vec<u16>| Vec::from_iter(codes.iter().map(u16::to_string));
            match missing.len() {
                0 => vec![format!("{series}xx")],
                1..50 => vec![format!("{series}xx but {}", texts(missing).join(" and "))],
                _ => texts(listed),
            }
        }))
    }
}

pub(crate) fn join(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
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
pub(crate) fn status(text: &str) -> Result<StatusCode, String> {
    let is_named = |status: &StatusCode| {
        (status.canonical_reason()).is_some_and(|it| same_name(&it.replace(' ', ""), text))
    };
    let alias = || choice(&STATUS_ALIASES)(text).ok();
    let mut all = (100..600).filter_map(|code| StatusCode::from_u16(code).ok());
    let status = match text.parse::<u16>().ok().or_else(alias) {
        Some(code) => all.find(|status| *status == code),
        None => all.find(is_named),
    };
    status.ok_or_else(|| {
        "is not a status; write a number from 100 to 599, or a name such as BAD_GATEWAY".into()
    })
}

/// A status that the gateway can answer with.
pub(crate) fn final_status(text: &str) -> Result<StatusCode, String> {
    match status(text)? {
        status if status.is_informational() => {
            Err("is an informational status; write 200 or above".into())
        }
        status => Ok(status),
    }
}

pub(crate) fn method(text: &str) -> Result<Method, String> {
    const KNOWN: [&str; 9] = [
        "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "CONNECT",
    ];
    Method::from_bytes(text.to_ascii_uppercase().as_bytes()).map_err(|_| {
        let near = nearest(text, KNOWN).unwrap_or_default();
        format!("is not a method; write one such as {near}, with commas between several")
    })
}

/// Reads the argument `methods`.
pub(crate) fn methods(args: &Definition<'_>, default: &[Method]) -> Vec<Method> {
    let methods = args.parse_each("methods", method);
    (methods.filter(|methods| !methods.is_empty())).unwrap_or_else(|| default.to_vec())
}

pub(crate) fn header_name(text: &str) -> Result<HeaderName, String> {
    HeaderName::from_bytes(text.as_bytes())
        .map_err(|_| "is not a header name; use letters, digits and -, as in X-Request-Id".into())
}

/// The name of a header that a config file may set.
pub(crate) fn settable_header_name(text: &str) -> Result<HeaderName, String> {
    match header_name(text)? {
        name if name == http::header::CONTENT_LENGTH || name == http::header::TRANSFER_ENCODING => {
            Err("tells where a body ends, so only the gateway sets it; remove this".into())
        }
        name => Ok(name),
    }
}

/// A header in which the upstream is told who the client is.
pub(crate) fn identity_header_name(text: &str) -> Result<HeaderName, String> {
    use http::header::{CONNECTION, HOST, TE, UPGRADE};
    match settable_header_name(text)? {
        name if name.as_str().contains('*') => {
            Err("has a wildcard, which is not supported; name each header".into())
        }
        name if [CONNECTION, HOST, TE, UPGRADE].contains(&name) => {
            Err("is a header that HTTP itself needs; use one such as X-User-Id".into())
        }
        name => Ok(name),
    }
}

/// `5MB`, `64KB` or a number of bytes. As in Spring, a kilobyte is 1,024 bytes.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = &text[..text.len() - unit.len()];
    let shift = match unit.trim().to_ascii_uppercase().as_str() {
        "" | "B" => Some(0),
        "KB" | "KIB" => Some(10),
        "MB" | "MIB" => Some(20),
        "GB" | "GIB" => Some(30),
        "TB" | "TIB" => Some(40),
        _ => None,
    };
    let bytes = shift.and_then(|shift| digits.parse::<u64>().ok()?.checked_mul(1 << shift));
    bytes.ok_or_else(|| {
        "is not a size; write a whole number with B, KB, MB or GB, such as 512KB".into()
    })
}

/// `127.0.0.1:8080`, `[::]:8080`, `localhost:8080`, `:8080` for all interfaces, or `8080` for loopback.
pub(crate) fn socket_address(text: &str) -> Result<SocketAddr, String> {
    let on = |ip: IpAddr, port: &str| port.parse().ok().map(|port: u16| (ip, port).into());
    let address = match text.split_once(':') {
        None => on(Ipv4Addr::LOCALHOST.into(), text),
        Some(("localhost", port)) => on(Ipv4Addr::LOCALHOST.into(), port),
        Some(("", port)) => on(Ipv6Addr::UNSPECIFIED.into(), port),
        Some(_) => text.parse().ok(),
    };
    address.ok_or_else(|| {
        "is not an address to listen on; write an IP address and a port, such as 127.0.0.1:8080"
            .into()
    })
}

pub(crate) fn pem_path(value: Value<'_>) -> Option<PathBuf> {
    if value.text().contains("-----BEGIN") {
        value
            .secret()
            .error("is PEM text; save it to a file, and give that file's path");
        return None;
    }
    if value.text().starts_with("classpath:") {
        value.error("is inside a Java archive; give the path of a PEM file");
        return None;
    }
    Some(value.path())
}

pub(crate) fn pem_paths(list: &Node<'_>) -> Vec<PathBuf> {
    list.list().into_iter().filter_map(pem_path).collect()
}

/// A time above zero that is short enough to add to an `Instant` without overflow.
pub(crate) fn timeout(text: &str) -> Result<Duration, String> {
    positive_duration(text).and(timeout_or_zero(text))
}

pub(crate) fn timeout_or_zero(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    match duration(text)? {
        time if time <= YEAR => Ok(time),
        _ => Err("is more than the limit of 365 days; shorten it".into()),
    }
}

/// Splits a host into its name and its port.
pub(crate) fn split_port(host: &str) -> (&str, Option<u16>) {
    let split = host
        .rsplit_once(':')
        .filter(|(_, port)| !port.ends_with(']'));
    split.map_or((host, None), |(name, port)| (name, port.parse().ok()))
}

/// Removes the port from `host`. Text after a colon stays if it is not a valid port.
pub(crate) fn without_port(host: &str) -> &str {
    match split_port(host) {
        (name, Some(_)) => name,
        (_, None) => host,
    }
}

/// Whether `text` is a name or an address, perhaps with a port, and no other part of a URL.
pub(crate) fn is_host(text: &str) -> bool {
    let name = without_port(text);
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._~".contains(c);
    match name.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => !name.is_empty() && name.chars().all(is_plain),
    }
}

/// An IPv4-mapped IPv6 network becomes plain IPv4, because clients' addresses are converted too.
pub(crate) fn network(text: &str) -> Result<IpNet, String> {
    let network = (text.parse().ok()).or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    let network =
        network.ok_or("is not an address or a network; write 10.0.0.1, 10.0.0.0/8 or ::1")?;
    let length = network.prefix_len().checked_sub(96);
    let unmapped = length.filter(|_| network.addr().to_canonical().is_ipv4());
    let unmapped = unmapped.and_then(|it| IpNet::new(network.addr().to_canonical(), it).ok());
    Ok(unmapped.unwrap_or(network))
}
