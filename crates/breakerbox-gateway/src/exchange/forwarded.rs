//! The forwarding headers, in which proxies tell a server the client's address and original URL.

use std::net::{IpAddr, SocketAddr};
use std::sync::Once;

use http::header::FORWARDED;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::hop_by_hop::{remove_where, write_line};
use super::path::{normalize, without_blank_segments};
use crate::config::web::split_port;

pub(crate) const FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub(crate) const HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub(crate) const PORT: HeaderName = HeaderName::from_static("x-forwarded-port");
const PREFIX: HeaderName = HeaderName::from_static("x-forwarded-prefix");
pub(crate) const PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub(crate) const REAL_IP: HeaderName = HeaderName::from_static("x-real-ip");

/// Whether the header is a list to which each proxy appends.
pub(crate) fn lists_hops(name: &HeaderName) -> bool {
    name == FORWARDED || name.as_str().starts_with("x-forwarded-")
}

/// Whether some common server takes a client's address, scheme, host or original URL from the header.
pub(crate) fn is_forwarding(name: &HeaderName) -> bool {
    // Every request's headers come through here, so the name is normalized on the stack.
    let mut plain = [0; 32];
    (plain.iter_mut().zip(plain_spelling(name))).for_each(|(place, byte)| *place = byte);
    let name = &plain[..name.as_str().len().min(plain.len())];
    // WebSphere's headers begin with `$WS`.
    #[rustfmt::skip]
    return name.starts_with(b"x-forwarded") || name.starts_with(b"-ws") || matches!(name,
        // The address.
        b"forwarded" | b"forwarded-for" | b"x-real-ip" | b"x-client-ip" | b"client-ip" | b"true-client-ip"
        | b"x-true-client-ip" | b"x-cluster-client-ip" | b"x-originating-ip" | b"x-remote-ip" | b"x-remote-addr"
        | b"remote-addr" | b"x-proxyuser-ip" | b"proxy-client-ip" | b"wl-proxy-client-ip" | b"http-client-ip"
        | b"http-x-forwarded-for" | b"x-original-for" | b"x-original-forwarded-for" | b"x-original-remote-addr"
        | b"cf-connecting-ip" | b"cf-connecting-ipv6" | b"cf-pseudo-ipv4" | b"fastly-client-ip" | b"fly-client-ip"
        | b"do-connecting-ip" | b"cloudfront-viewer-address" | b"x-azure-clientip" | b"x-azure-socketip"
        | b"x-appengine-user-ip" | b"x-appengine-remote-addr" | b"x-envoy-external-address" | b"x-envoy-internal"
        | b"remote-host" | b"x-true-ip" | b"x-vercel-forwarded-for" | b"x-nf-client-connection-ip" | b"incap-client-ip"
        | b"x-sucuri-clientip" | b"ali-cdn-real-ip" | b"akamai-client-ip" | b"x-ms-forwarded-client-ip"
        // The scheme.
        | b"x-scheme" | b"x-url-scheme" | b"x-original-proto" | b"front-end-https" | b"x-arr-ssl" | b"cf-visitor"
        | b"cloudfront-forwarded-proto" | b"fastly-ssl" | b"wl-proxy-ssl" | b"x-proxied-https" | b"https"
        | b"x-appengine-https" | b"x-appservice-proto" | b"fly-forwarded-proto" | b"fly-forwarded-port" | b"fly-forwarded-ssl"
        // The certificate.
        | b"client-cert" | b"client-cert-chain" | b"x-ssl-client-cert" | b"ssl-client-cert" | b"x-arr-clientcert"
        // The host, the path and the method.
        | b"x-host" | b"x-original-host" | b"x-original-forwarded-host" | b"x-http-host-override" | b"x-real-port"
        | b"x-original-url" | b"x-original-uri" | b"x-original-prefix" | b"x-original-method" | b"x-rewrite-url"
        | b"x-envoy-original-path" | b"x-replaced-path" | b"x-script-name" | b"script-name"
        | b"x-auth-request-redirect" | b"disguised-host" | b"x-envoy-original-host" | b"path-info" | b"x-request-uri"
        | b"unencoded-url" | b"x-waws-unencoded-url" | b"iis-wasurlrewritten"
    );
}

/// The name with all punctuation as `-`, because CGI, WSGI, Rack and PHP read `X_User` and `X.User` as `X-User`.
pub(crate) fn plain_spelling(name: &HeaderName) -> impl Iterator<Item = u8> {
    let bytes = name.as_str().bytes();
    bytes.map(|byte| {
        if byte.is_ascii_alphanumeric() {
            byte
        } else {
            b'-'
        }
    })
}

/// Removes all forwarding headers from the request of a `peer` that is not trusted.
pub(super) fn remove(headers: &mut HeaderMap, peer: IpAddr) {
    const MESSAGE: &str = "a peer that is not trusted sends forwarding headers, so breakers and rate limits \
        treat all its clients as one client; if the peer is your proxy, list it under breakerbox.trusted-proxies";
    static WARNING: Once = Once::new();
    let before = headers.len();
    remove_where(headers, is_forwarding);
    if headers.len() < before {
        WARNING.call_once(|| tracing::warn!(target: "breakerbox_gateway", %peer, "{MESSAGE}"));
    }
}

/// The forwarding headers that describe the hop from a client to the gateway.
pub(crate) struct Hop {
    /// The host is empty if the client named none. It is a copy, so that it does not keep the request's buffer
    /// alive.
    pub(crate) host: HeaderValue,
    pub(crate) headers: HeaderMap,
    /// The same headers, written out for HTTP/1.1.
    pub(crate) lines: Vec<u8>,
}

impl Hop {
    pub(crate) fn new(peer: SocketAddr, is_tls: bool, host: &str) -> Self {
        let mut headers = HeaderMap::new();
        headers.insert(FOR, value(&peer.ip().to_string()));
        headers.extend(scheme_host_and_port(is_tls, host));
        let host_pair = match host {
            "" => String::new(),
            host => format!("host=\"{host}\";"),
        };
        let element = format!("proto={};{host_pair}for=\"{peer}\"", scheme(is_tls));
        headers.insert(FORWARDED, value(&element));
        let mut lines = Vec::new();
        (headers.iter()).for_each(|(name, value)| write_line(&mut lines, name, value));
        Self {
            host: value(host),
            headers,
            lines,
        }
    }
}

/// `X-Forwarded-Proto`, `X-Forwarded-Port` and `X-Forwarded-Host`, each with a single value.
pub(crate) fn scheme_host_and_port(
    is_https: bool,
    host: &str,
) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
    let port = split_port(host)
        .1
        .unwrap_or(if is_https { 443 } else { 80 });
    let host = (!host.is_empty()).then(|| (HOST, value(host)));
    let scheme = HeaderValue::from_static(scheme(is_https));
    [(PROTO, scheme), (PORT, port.into())]
        .into_iter()
        .chain(host)
}

fn scheme(is_https: bool) -> &'static str {
    if is_https { "https" } else { "http" }
}

pub(crate) fn value(text: &str) -> HeaderValue {
    text.parse().expect("hosts and addresses are ASCII")
}

/// The `X-Forwarded-Prefix` header, which holds what filters have removed from the front of the client's path.
pub(crate) fn prefix(original: &str, path: &str) -> Option<(HeaderName, HeaderValue)> {
    if original == path {
        return None;
    }
    // The prefix comes from the normalized path. Otherwise a client could choose the prefix with dot segments.
    let matched = normalize(original)?;
    let matched = without_blank_segments(&matched);
    let prefix = (matched.trim_end_matches('/')).strip_suffix(path.trim_end_matches('/'));
    let prefix = prefix.filter(|prefix| !prefix.is_empty() && !prefix.contains(','))?;
    Some((PREFIX, HeaderValue::from_str(prefix).ok()?))
}
