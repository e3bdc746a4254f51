//! `RewriteLocationResponseHeader`. It wraps, to keep the host and the path that it saw for the reply.

use breakerbox_config::gateway::filter::rewrite_location_response_header::RewriteLocationResponseHeader;
use http::HeaderValue;
use http::header::{Entry, HOST};

use super::chain::{Next, Running, Wrap};
use crate::exchange::{Request, headers_of};

impl Wrap for RewriteLocationResponseHeader {
    fn call<'a>(&'a self, request: Box<Request>, next: Next<'a>) -> Running<'a> {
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

/// The scheme, and all from the path on. As in Spring, a URL without a path is left alone.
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
