//! The URL of a service that the gateway itself asks.

use std::fmt;

use http::uri::PathAndQuery;

use super::Address;
use super::read::targets::{parse_address, split_url};

/// `Debug` and `Display` leave out the query, which may hold a secret.
#[derive(Clone, PartialEq, Eq)]
pub struct Url {
    pub address: Address,
    pub target: PathAndQuery,
}

impl Url {
    /// An error finishes a sentence that starts with the text.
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
