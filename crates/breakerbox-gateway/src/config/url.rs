//! The addresses of upstreams, and the URLs of auth services and key servers.

use std::fmt;

use http::uri::{Authority, PathAndQuery};

/// `Debug` and `Display` leave out the query, which may hold a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    pub address: Address,
    pub target: PathAndQuery,
}

impl Url {
    /// An error is worded to follow the quoted text, as in `"x" is not a URL`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let malformed = || "is not a URL; write it as https://HOST/PATH".to_owned();
        let (_, authority, rest) = split_url(text).ok_or_else(malformed)?;
        if authority.contains('@') {
            return Err("has a user name or password, which is not sent; remove it".into());
        }
        let target = format!("/{}", rest.strip_prefix('/').unwrap_or(rest));
        Ok(Self {
            address: parse_address(text)?,
            target: target.parse().map_err(|_| malformed())?,
        })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.address, self.target.path())
    }
}

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The protocol that the gateway uses with an upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scheme {
    /// HTTP/1.1 in the clear: `http://` or `ws://`.
    Http,
    /// HTTP/2 in the clear, by prior knowledge: `h2c://`.
    H2c,
    /// TLS, with the HTTP version negotiated: `https://` or `wss://`.
    Https,
}

/// An upstream's scheme, host and port. Displays as a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub scheme: Scheme,
    /// Host and port as written, for the `Host` header.
    pub authority: Authority,
    /// The name or IP address to connect to, without brackets.
    pub host: String,
    /// The port, or the scheme's default.
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = match self.scheme {
            Scheme::Http => "http",
            Scheme::H2c => "h2c",
            Scheme::Https => "https",
        };
        write!(f, "{scheme}://{}", self.authority)
    }
}

/// Splits `scheme://authority/rest`.
pub(crate) fn split_url(text: &str) -> Option<(String, &str, &str)> {
    let (scheme, rest) = text.split_once("://")?;
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    Some((scheme.to_ascii_lowercase(), authority, rest))
}

pub(crate) fn parse_address(text: &str) -> Result<Address, String> {
    let malformed = || "is not an upstream's address; write it as http://HOST:PORT".to_owned();
    let (scheme, authority, _) = split_url(text).ok_or_else(malformed)?;
    let (scheme, default_port) = match scheme.as_str() {
        "http" | "ws" => (Scheme::Http, 80),
        "h2c" => (Scheme::H2c, 80),
        "https" | "wss" => (Scheme::Https, 443),
        _ => {
            return Err(
                "has a scheme that is not supported; use http, https, h2c, ws or wss".into(),
            );
        }
    };
    if authority.contains('@') {
        return Err("has a user name or password, which is not sent; \
                    remove it, and set Authorization with SetRequestHeader"
            .into());
    }
    let authority: Authority = authority.parse().map_err(|_| malformed())?;
    let host = authority.host();
    let port = match authority.as_str().strip_prefix(host) {
        Some("") => Some(default_port),
        _ => authority.port_u16().filter(|port| *port != 0),
    };
    let port = port.ok_or("has no usable port; write a number from 1 to 65535")?;
    let host = host.trim_start_matches('[').trim_end_matches(']');
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._:".contains(c);
    if host.is_empty() || !host.chars().all(is_plain) {
        return Err(malformed());
    }
    Ok(Address {
        scheme,
        host: host.to_owned(),
        authority,
        port,
    })
}
