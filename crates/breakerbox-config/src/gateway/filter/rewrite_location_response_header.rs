//! `RewriteLocationResponseHeader` takes the upstream's host and version out of a `Location`.

use std::fmt;

use http::HeaderName;
use http::header::LOCATION;

use super::request_header::host;
use super::{Filter, Reader, Syntax};
use crate::gateway::Regex;
use crate::gateway::args::Args;
use crate::gateway::web::settable_header_name;
use crate::source::scalar::choice;

#[derive(Clone, Debug)]
pub struct RewriteLocationResponseHeader {
    pub name: HeaderName,
    /// `None` for the request's.
    pub host: Option<String>,
    /// The schemes of the URLs that are rewritten.
    pub protocols: Regex,
    /// Whether a first segment such as `/v2` goes; `None` if it does unless the request has one.
    pub strips_version: Option<bool>,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "RewriteLocationResponseHeader",
    &[
        "stripVersion",
        "locationHeaderName",
        "hostValue",
        "protocols",
    ],
    read,
)];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let modes = [
        ("NEVER_STRIP", Some(false)),
        ("AS_IN_REQUEST", None),
        ("ALWAYS_STRIP", Some(true)),
    ];
    let compile = |java: &str| reader.regexes.compile_whole(java);
    let name = args.parse("locationHeaderName", settable_header_name);
    let protocols = args.parse(args.spelling("protocols", "protocolsRegex"), compile);
    let default = || compile("https?|ftps?").map_err(|it| args.node().error(it));
    let spec = RewriteLocationResponseHeader {
        name: name.unwrap_or(LOCATION),
        host: args.parse("hostValue", host),
        strips_version: args.parse("stripVersion", choice(&modes)).flatten(),
        protocols: protocols.or_else(|| default().ok())?,
    };
    Some(Filter::RewriteLocationResponseHeader(spec))
}

impl fmt::Display for RewriteLocationResponseHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.host.as_deref().unwrap_or("the request's host");
        write!(f, "RewriteLocationResponseHeader {} -> {host}", self.name)
    }
}
