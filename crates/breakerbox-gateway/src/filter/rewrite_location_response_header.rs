//! `RewriteLocationResponseHeader` takes the upstream's host and version out of a `Location`.

use breakerbox_config::source::scalar::choice;
use http::header::{Entry, HOST, LOCATION};
use http::{HeaderName, HeaderValue};

use super::prelude::*;
use super::request_header::host;
use crate::config::Regex;
use crate::config::web::settable_header_name;

/// This is a wrapping filter because it must remember the request's host and path until the reply.
#[derive(Clone)]
struct RewriteLocationResponseHeader {
    name: HeaderName,
    /// The new host, or `None` for the request's host.
    host: Option<String>,
    /// The schemes of the URLs that are rewritten.
    protocols: Regex,
    /// Whether to remove a first segment such as `/v2`. If `None`, it is removed unless the
    /// request's path has a version.
    strips_version: Option<bool>,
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

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    let modes = [
        ("NEVER_STRIP", Some(false)),
        ("AS_IN_REQUEST", None),
        ("ALWAYS_STRIP", Some(true)),
    ];
    let compile = |java: &str| reader.keys.regexes.compile_whole(java);
    let name = args.parse("locationHeaderName", settable_header_name);
    let protocols = args.parse(args.spelling("protocols", "protocolsRegex"), compile);
    let default = || compile("https?|ftps?").map_err(|it| args.node.error(it));
    let spec = RewriteLocationResponseHeader {
        name: name.unwrap_or(LOCATION),
        host: args.parse("hostValue", host),
        strips_version: args.parse("stripVersion", choice(&modes)).flatten(),
        protocols: protocols.or_else(|| default().ok())?,
    };
    Some(Filter::wrap(Role::Other, spec))
}

impl WrapSpec for RewriteLocationResponseHeader {
    fn describe(&self) -> Fields {
        fields!["header": self.name.as_str(), "host": self.host.as_deref()]
    }

    fn start(&self, _: &mut StartingRoute<'_, '_>) -> Box<dyn Wrap> {
        Box::new(self.clone())
    }
}

impl Wrap for RewriteLocationResponseHeader {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> AnswerFuture<'a> {
        let is_unversioned = || without_version(request.path().as_bytes()).is_none();
        let strips_version = self.strips_version.unwrap_or_else(is_unversioned);
        let requested = request.headers.get(HOST).cloned();
        Box::pin(async move {
            let mut answer = next.run(request).await;
            let host = self.host.as_ref().map(String::as_bytes);
            if let Some(host) = host.or(requested.as_ref().map(HeaderValue::as_bytes))
                && let Entry::Occupied(mut urls) = headers_of(&mut answer).entry(&self.name)
            {
                for url in urls.iter_mut() {
                    if let Some((scheme, path)) = split(url.as_bytes())
                        && self.protocols.is_match(scheme)
                    {
                        let path = without_version(path)
                            .filter(|_| strips_version)
                            .unwrap_or(path);
                        let rewritten = [scheme, b"://", host, path].concat();
                        *url = HeaderValue::from_bytes(&rewritten).expect("each part is valid");
                    }
                }
            }
            answer
        })
    }
}

/// Returns the scheme, and the URL from its path on. As in Spring, a URL without a path is left alone.
fn split(url: &[u8]) -> Option<(&[u8], &[u8])> {
    let (scheme, rest) = url.split_at(url.iter().position(|byte| *byte == b':')?);
    let rest = rest.strip_prefix(b"://")?;
    let path = &rest[rest.iter().position(|byte| b"/?#".contains(byte))?..];
    path.starts_with(b"/").then_some((scheme, path))
}

/// What follows a first segment such as `/v2`, if more segments do.
fn without_version(path: &[u8]) -> Option<&[u8]> {
    let number = path.strip_prefix(b"/v")?;
    let digits = number.iter().take_while(|it| it.is_ascii_digit()).count();
    Some(&number[digits..]).filter(|rest| digits > 0 && rest.starts_with(b"/"))
}
