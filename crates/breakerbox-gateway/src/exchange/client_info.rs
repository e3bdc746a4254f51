//! A client's address, and the scheme and host that it asked for, as far as trusted proxies vouch for them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use http::header::FORWARDED;
use http::{HeaderMap, HeaderValue};

use super::forwarded::{FOR, HOST, PORT, PROTO, REAL_IP};
use super::hop_by_hop::items;
use crate::config::TrustedProxies;
use crate::config::web::{is_host, split_port};

/// The IPv6 network in which translators put IPv4 clients (RFC 6052).
const TRANSLATED_IPV4: Ipv6Addr = Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0);

/// Browsers leave these ports out of `Host`, and proxies often report 80 for 443 or the reverse.
const USUAL_PORTS: [u16; 2] = [80, 443];

#[derive(Clone)]
pub(crate) struct ClientInfo {
    /// The nearest address that is not a trusted proxy. Addresses listed before this address may be forged.
    pub(crate) address: IpAddr,
    pub(crate) is_https: bool,
    /// The host with its port, if a proxy has given either.
    pub(super) forwarded_host: Option<HeaderValue>,
}

impl ClientInfo {
    pub(super) fn of_peer(address: IpAddr, is_https: bool) -> Self {
        Self {
            address,
            is_https,
            forwarded_host: None,
        }
    }

    /// Finds the client behind a trusted peer. `X-Forwarded-*` wins over `Forwarded`, because most proxies set
    /// `X-Forwarded-*` and pass on whatever a client has put in `Forwarded`.
    pub(super) fn behind_proxies(
        self,
        headers: &HeaderMap,
        host: Option<&HeaderValue>,
        trusted: &TrustedProxies,
    ) -> Self {
        let lines = headers.get_all(FORWARDED).iter().rev();
        let elements = lines.flat_map(|line| rsplit_unquoted(line.as_bytes(), b','));
        let elements = Vec::from_iter(elements);
        let named = elements.iter().map_while(|it| parameter(it, "for"));
        let by_forwarded = follow_proxies(self.address, named, trusted);
        let by_list = |name| follow_proxies(self.address, items(headers, name).rev(), trusted);
        let (address, proxies) = match (headers.contains_key(FOR), elements.is_empty()) {
            (true, _) => by_list(FOR),
            (false, false) => by_forwarded,
            (false, true) => (by_list(REAL_IP).0, usize::MAX),
        };

        // Each proxy appends an item. Items before the trusted proxies' items were written by the client.
        let listed = |name| items(headers, name).rev().take(proxies).last();
        let in_forwarded = |name| {
            let vouched_for = elements.iter().take(by_forwarded.1);
            vouched_for.rev().find_map(|it| parameter(it, name))
        };
        let (scheme, given_host) = match (listed(PROTO), listed(HOST)) {
            (None, None) => (in_forwarded("proto"), in_forwarded("host")),
            given => given,
        };
        let given_host = given_host.and_then(text).filter(|it| is_host(it));
        let port = listed(PORT).and_then(|it| text(it)?.parse::<u16>().ok());
        // A port in the host wins, since the client used that port. The proxy's own port may be mapped.
        let asked_host = given_host.or_else(|| host?.to_str().ok());
        let forwarded_host = match (asked_host.map(split_port), port) {
            (Some((name, None)), Some(port)) if !USUAL_PORTS.contains(&port) => {
                Some(format!("{name}:{port}"))
            }
            _ => given_host.map(str::to_owned),
        };
        let is_secure =
            |it: &[u8]| it.eq_ignore_ascii_case(b"https") || it.eq_ignore_ascii_case(b"wss");
        Self {
            address,
            is_https: scheme.map_or(self.is_https, is_secure),
            forwarded_host: forwarded_host.and_then(|it| it.try_into().ok()),
        }
    }
}

/// The address that identifies a client. An IPv6 host may use any address of its /64, so the /64 is used.
pub(crate) fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(v6) if v6.to_bits() >> 32 == TRANSLATED_IPV4.to_bits() >> 32 => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}

/// Returns the client's address, and how many trusted proxies the request has passed. `hops` are nearest first.
fn follow_proxies<'a>(
    peer: IpAddr,
    hops: impl Iterator<Item = &'a [u8]>,
    trusted: &TrustedProxies,
) -> (IpAddr, usize) {
    let (mut client, mut proxies) = (peer, 1);
    for hop in hops.map_while(parse_address) {
        client = hop;
        if !is_trusted(trusted, hop) {
            break;
        }
        proxies += 1;
    }
    (client, proxies)
}

fn text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok()
}

/// A parameter's value in one element of `Forwarded`, without its quotes.
fn parameter<'a>(element: &'a [u8], name: &str) -> Option<&'a [u8]> {
    rsplit_unquoted(element, b';').find_map(|pair| {
        let (key, value) = text(pair)?.split_once('=')?;
        (key.eq_ignore_ascii_case(name)).then(|| value.trim_matches('"').as_bytes())
    })
}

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

/// The address at `place` from the end of `X-Forwarded-For`. A shorter list gives its first address, and an empty
/// list gives `peer`. Returns `None` if the item is not an address.
pub(crate) fn listed_ip(headers: &HeaderMap, peer: IpAddr, place: usize) -> Option<IpAddr> {
    let listed = items(headers, FOR).rev().filter(|item| !item.is_empty());
    listed.take(place).last().map_or(Some(peer), parse_address)
}

/// Splits `text` at separators outside quotes, and skips blank pieces. It starts from the end, so that a quote
/// which a client left open cannot swallow what proxies have appended.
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

/// Parses an address and ignores its port, which may be an obfuscated name (RFC 7239, section 6.3).
pub(crate) fn parse_address(bytes: &[u8]) -> Option<IpAddr> {
    let text = text(bytes)?.trim_matches('"');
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

    use super::*;
    use crate::GatewayConfig;

    fn proxies(keys: &str) -> TrustedProxies {
        let config: GatewayConfig = Loader::new().text("app.yml", keys).load_gateway();
        config.trusted_proxies
    }

    #[test]
    fn the_client_is_read_from_every_spelling_of_forwarded() {
        let trusted = proxies("breakerbox.trusted-proxies: [10.0.0.0/8]");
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
            let headers = HeaderMap::from_iter([(FORWARDED, line.parse().unwrap())]);
            let peer = ClientInfo::of_peer([10, 0, 0, 1].into(), false);
            let found = peer.behind_proxies(&headers, None, &trusted).address;
            assert_eq!(found.to_string(), client, "{line}");
        }
    }

    #[test]
    fn proxies_are_trusted_by_network_or_by_springs_pattern() {
        let trusts = |keys, peer: &str| is_trusted(&proxies(keys), peer.parse().unwrap());
        let networks = "breakerbox.trusted-proxies: [10.0.0.0/8]";
        let pattern = r"spring.cloud.gateway.trusted-proxies: 10\.0\.0\.\d|(0:){7}1";
        assert!(trusts(networks, "::ffff:10.1.2.3") && !trusts(networks, "11.0.0.1"));
        assert!(trusts(pattern, "10.0.0.1") && trusts(pattern, "::1"));
        assert!(!trusts(pattern, "10.0.0.11") && !trusts("", "127.0.0.1"));
    }
}
