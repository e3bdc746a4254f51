//! `Forwarded` and `X-Forwarded-*`: who asked, and for what.

use std::net::{IpAddr, SocketAddr};

use http::header::FORWARDED;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::hop_by_hop::{items, remove_where};
use super::path::{normalize, without_blank_segments};
use super::state::Exchange;
use crate::config::TrustedProxies;

const FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const PORT: HeaderName = HeaderName::from_static("x-forwarded-port");
const PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");
const PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// An IPv4 address mapped into IPv6 counts as the IPv4 address.
pub(super) fn is_trusted(proxies: &TrustedProxies, peer: IpAddr) -> bool {
    let peer = peer.to_canonical();
    // Patterns written for Spring expect `0:0:0:0:0:0:0:1` where Rust prints `::1`.
    let as_in_java = |groups: [u16; 8]| groups.map(|group| format!("{group:x}")).join(":");
    (proxies.networks.iter()).any(|network| network.contains(&peer))
        || proxies.pattern.as_ref().is_some_and(|pattern| {
            pattern.is_match(&peer.to_string())
                || matches!(peer, IpAddr::V6(v6) if pattern.is_match(&as_in_java(v6.segments())))
        })
}

pub(crate) fn is_forwarding(name: &HeaderName) -> bool {
    name == FORWARDED || name.as_str().starts_with("x-forwarded-")
}

/// Removes them all, and says whether one named a client.
pub(super) fn remove(headers: &mut HeaderMap) -> bool {
    let named_client = headers.contains_key(FOR) || headers.contains_key(FORWARDED);
    remove_where(headers, is_forwarding);
    named_client
}

/// Adds the headers that tell of this hop. `host` is empty if the client named none.
pub(crate) fn add_hop(headers: &mut HeaderMap, peer: SocketAddr, is_tls: bool, host: &[u8]) {
    let host = String::from_utf8_lossy(host);
    let (proto, default_port) = if is_tls { ("https", 443) } else { ("http", 80) };
    let port = host
        .rsplit_once(':')
        .and_then(|(_, port)| port.parse::<u16>().ok());
    let value = |text: String| HeaderValue::try_from(text).expect("hosts and addresses are ASCII");
    headers.insert(FOR, value(peer.ip().to_string()));
    headers.insert(PROTO, HeaderValue::from_static(proto));
    headers.insert(PORT, port.unwrap_or(default_port).into());
    if host.is_empty() {
        headers.insert(FORWARDED, value(format!("proto={proto};for=\"{peer}\"")));
    } else {
        headers.insert(
            FORWARDED,
            value(format!("proto={proto};host=\"{host}\";for=\"{peer}\"")),
        );
        headers.insert(HOST, value(host.into_owned()));
    }
}

/// Whether the client used TLS, to this gateway or to the first of the trusted proxies.
pub(crate) fn is_https(headers: &HeaderMap, exchange: &Exchange) -> bool {
    let first = items(headers, PROTO).next();
    first.map_or(exchange.client.is_tls, |it| {
        it.eq_ignore_ascii_case(b"https")
    })
}

/// The host that the first of the trusted proxies was asked for.
pub(crate) fn first_host(headers: &HeaderMap) -> Option<&str> {
    str::from_utf8(items(headers, HOST).next()?).ok()
}

/// Replaces the lists of hops with one address, host and scheme, on which a service can decide.
pub(crate) fn tell_of_client_alone(
    headers: &mut HeaderMap,
    decided: &mut Vec<HeaderName>,
    exchange: &Exchange,
) {
    let peer = exchange.client.address.ip();
    let client = client_ip(headers, peer, &exchange.rules.trusted_proxies).to_string();
    let proto = if is_https(headers, exchange) {
        "https"
    } else {
        "http"
    };
    remove_where(headers, |name| {
        name == FORWARDED || name.as_str().replace('_', "-").starts_with("x-forwarded-")
    });
    headers.insert(FOR, client.try_into().expect("an address is ASCII"));
    headers.insert(PROTO, HeaderValue::from_static(proto));
    // The one that routes were matched with.
    headers.extend(exchange.host.clone().map(|host| (HOST, host)));
    decided.extend([FORWARDED, FOR, HOST, PORT, PREFIX, PROTO]);
}

/// What filters have taken off the front of the client's path.
pub(crate) fn prefix(original: &str, path: &str) -> Option<(HeaderName, HeaderValue)> {
    if original == path {
        return None;
    }
    // Of the path that routes saw, or a client could choose the prefix with dot segments.
    let matched = normalize(original)?;
    let matched = without_blank_segments(&matched);
    let prefix = (matched.trim_end_matches('/')).strip_suffix(path.trim_end_matches('/'));
    let prefix = prefix.filter(|prefix| !prefix.is_empty() && !prefix.contains(','))?;
    Some((PREFIX, HeaderValue::from_str(prefix).ok()?))
}

/// The nearest address that is no trusted proxy's. Whatever lies beyond it, that peer could have made up.
pub(crate) fn client_ip(headers: &HeaderMap, peer: IpAddr, trusted: &TrustedProxies) -> IpAddr {
    let nearest_first: Vec<_> = if headers.contains_key(FOR) {
        items(headers, FOR).rev().map(parse_address).collect()
    } else {
        (headers.get_all(FORWARDED).iter().rev())
            .flat_map(|line| rsplit_unquoted(line.as_bytes(), b','))
            .map(|element| parse_address(for_parameter(element)?))
            .collect()
    };
    let mut client = peer;
    for hop in nearest_first {
        match hop {
            Some(address) if is_trusted(trusted, client) => client = address,
            _ => break,
        }
    }
    client
}

/// The address at `place` from the end of `X-Forwarded-For`, or the first of fewer, or else the peer's.
/// `None` if what stands there is no address.
pub(crate) fn listed_ip(headers: &HeaderMap, peer: IpAddr, place: usize) -> Option<IpAddr> {
    let listed = items(headers, FOR).rev().filter(|item| !item.is_empty());
    listed.take(place).last().map_or(Some(peer), parse_address)
}

/// The pieces that are not blank, last first, so that a quote which a client left open cannot take
/// in what proxies have appended.
fn rsplit_unquoted(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let (mut is_quoted, mut unread) = (false, text);
    let ends_piece = move |byte: &u8| {
        unread = unread.split_last().map_or(unread, |(_, before)| before);
        if *byte == b'"' && !(is_quoted && unread.ends_with(b"\\")) {
            is_quoted = !is_quoted;
        }
        *byte == separator && !is_quoted
    };
    (text.rsplit(ends_piece).map(<[u8]>::trim_ascii)).filter(|piece| !piece.is_empty())
}

fn for_parameter(element: &[u8]) -> Option<&[u8]> {
    rsplit_unquoted(element, b';').find_map(|pair| {
        let (name, value) = pair.split_at_checked(4)?;
        name.eq_ignore_ascii_case(b"for=").then_some(value)
    })
}

/// Any port is passed over, since it may be a made-up name (RFC 7239, section 6.3).
fn parse_address(text: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(text).ok()?.trim_matches('"');
    let host = match text.strip_prefix('[') {
        Some(bracketed) => bracketed.split([']', '%']).next()?,
        None if text.matches(':').count() == 1 => text.split(':').next()?,
        None => text,
    };
    Some(host.parse::<IpAddr>().ok()?.to_canonical())
}

#[cfg(test)]
mod tests {
    use breakerbox_config::Loader;

    use crate::GatewayConfig;

    #[test]
    fn the_client_is_read_from_every_spelling_of_forwarded() {
        let keys = "breakerbox.trusted-proxies: [10.0.0.0/8]";
        let config = Loader::new()
            .text("app.yml", keys)
            .load_gateway::<GatewayConfig>();
        for (line, client) in [
            (r#"for="192.0.2.5:_p1""#, "192.0.2.5"),
            (r#"For="[2001:db8::1]:_p1""#, "2001:db8::1"),
            (
                r#"for="[2001:db8::1]:80", for="10.0.0.2:_a""#,
                "2001:db8::1",
            ),
            (r#"for=192.0.2.5;ext="a,b;for=192.0.2.6\",\\""#, "192.0.2.5"),
            (r#"for="192.0.2.6, for=192.0.2.5"#, "192.0.2.5"),
            ("for=192.0.2.5, ,", "192.0.2.5"),
            ("for=192.0.2.6, for=_hidden", "10.0.0.1"),
        ] {
            let headers = [(super::FORWARDED, line.parse().unwrap())]
                .into_iter()
                .collect();
            let found = super::client_ip(&headers, [10, 0, 0, 1].into(), &config.trusted_proxies);
            assert_eq!(found.to_string(), client, "{line}");
        }
    }

    #[test]
    fn proxies_are_trusted_by_network_or_by_springs_pattern() {
        let trusts = |keys: &str, peer: &str| {
            let config = Loader::new()
                .text("app.yml", keys)
                .load_gateway::<GatewayConfig>();
            super::is_trusted(&config.trusted_proxies, peer.parse().unwrap())
        };
        let networks = "breakerbox.trusted-proxies: [10.0.0.0/8]";
        let pattern = r"spring.cloud.gateway.trusted-proxies: 10\.0\.0\.\d|(0:){7}1";
        assert!(trusts(networks, "::ffff:10.1.2.3") && !trusts(networks, "11.0.0.1"));
        assert!(trusts(pattern, "10.0.0.1") && trusts(pattern, "::1"));
        assert!(!trusts(pattern, "10.0.0.11") && !trusts("", "127.0.0.1"));
    }
}
