//! `Forwarded` and `X-Forwarded-*`: who asked, and for what.

use std::net::{IpAddr, SocketAddr};

use http::header::FORWARDED;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::Request;
use super::path::{normalize, without_blank_segments};
use crate::exchange::Exchange;
use crate::hop_by_hop::{items, remove_where};

const FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const PORT: HeaderName = HeaderName::from_static("x-forwarded-port");
const PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");
const PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

pub(super) fn remove(headers: &mut HeaderMap) {
    remove_where(headers, |name| {
        name == FORWARDED || name.as_str().starts_with("x-forwarded-")
    });
}

/// One hop, as the headers tell it. A connection keeps it, since its requests are for one host as a rule.
pub(crate) struct Hop {
    host: HeaderValue,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Hop {
    fn new(peer: SocketAddr, is_tls: bool, host: &[u8]) -> Self {
        let host = String::from_utf8_lossy(host);
        let (proto, default_port) = if is_tls { ("https", 443) } else { ("http", 80) };
        let port = host
            .rsplit_once(':')
            .and_then(|(_, port)| port.parse::<u16>().ok());
        let value =
            |text: String| HeaderValue::try_from(text).expect("hosts and addresses are ASCII");
        let mut headers = vec![
            (FOR, value(peer.ip().to_string())),
            (PROTO, HeaderValue::from_static(proto)),
            (PORT, port.unwrap_or(default_port).into()),
        ];
        if host.is_empty() {
            headers.push((FORWARDED, value(format!("proto={proto};for=\"{peer}\""))));
        } else {
            headers.push((
                FORWARDED,
                value(format!("proto={proto};host=\"{host}\";for=\"{peer}\"")),
            ));
            headers.push((HOST, value(host.to_string())));
        }
        Self {
            host: value(host.into_owned()),
            headers,
        }
    }
}

/// Appends this hop to the `headers` that go upstream.
pub(crate) fn append(headers: &mut HeaderMap, exchange: &Exchange, request: &Request) {
    let (path, decided) = (request.path(), &request.decided);
    let client = &exchange.client;
    let host = exchange
        .host
        .as_ref()
        .map_or(&[][..], HeaderValue::as_bytes);
    let mut hop = client.hop.borrow_mut();
    hop.take_if(|hop| hop.host != *host);
    let hop = hop.get_or_insert_with(|| Hop::new(client.address, client.is_tls, host));
    for (name, value) in hop
        .headers
        .iter()
        .filter(|(name, _)| !decided.contains(name))
    {
        append_item(headers, name.clone(), value.clone());
    }
    if exchange.target.path() == path || decided.contains(&PREFIX) {
        return;
    }
    // Of the path that routes saw, or a client could choose the prefix with dot segments.
    let matched = normalize(exchange.target.path()).unwrap_or_default();
    let matched = without_blank_segments(&matched);
    let prefix = matched
        .trim_end_matches('/')
        .strip_suffix(path.trim_end_matches('/'));
    if let Some(prefix) = prefix.filter(|prefix| !prefix.is_empty() && !prefix.contains(','))
        && let Ok(prefix) = HeaderValue::from_str(prefix)
    {
        append_item(headers, PREFIX, prefix);
    }
}

/// Makes one line of it, because many servers read only the first.
fn append_item(headers: &mut HeaderMap, name: HeaderName, item: HeaderValue) {
    match headers.entry(name) {
        http::header::Entry::Vacant(entry) => drop(entry.insert(item)),
        http::header::Entry::Occupied(mut entry) => {
            let lines: Vec<_> = entry
                .iter()
                .chain([&item])
                .map(HeaderValue::as_bytes)
                .collect();
            let joined = HeaderValue::from_bytes(&lines.join(&b','));
            entry.insert(joined.unwrap_or(item));
        }
    }
}

/// The nearest address that is no trusted proxy's. Whatever lies beyond it, that peer could have made up.
pub(crate) fn client_ip(headers: &HeaderMap, exchange: &Exchange) -> IpAddr {
    let hops: Vec<_> = if headers.contains_key(FOR) {
        items(headers, FOR).map(parse_address).collect()
    } else {
        items(headers, FORWARDED)
            .map(|element| parse_address(for_parameter(element)?))
            .collect()
    };
    let trusted = &exchange.site.plan.trusted_proxies;
    let mut client = exchange.client.address.ip();
    for hop in hops.into_iter().rev() {
        match hop {
            Some(address) if trusted.contains(client) => client = address,
            _ => break,
        }
    }
    client
}

fn for_parameter(element: &[u8]) -> Option<&[u8]> {
    element.split(|byte| *byte == b';').find_map(|pair| {
        let (name, value) = pair.trim_ascii().split_at_checked(4)?;
        name.eq_ignore_ascii_case(b"for=").then_some(value)
    })
}

fn parse_address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?.trim_matches('"');
    let with_port = text.parse::<SocketAddr>().map(|address| address.ip());
    let address = with_port.or_else(|_| text.trim_matches(['[', ']']).parse());
    address.ok().map(|address| address.to_canonical())
}
