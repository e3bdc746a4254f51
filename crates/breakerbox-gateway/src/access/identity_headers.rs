//! The headers in which filters tell an upstream who the client is.

use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderName};

use crate::exchange::forwarded::plain_spelling;
use crate::exchange::hop_by_hop::remove_where;
use crate::exchange::request_id::X_REQUEST_ID;

/// They are taken out of every request, since a route that sets none may lead to the same upstream.
#[derive(Default)]
pub(crate) struct IdentityHeaders(Vec<HeaderName>);

impl IdentityHeaders {
    pub(crate) fn new<'a>(names: impl Iterator<Item = &'a HeaderName>) -> Self {
        // These are the client's to send. The filter replaces them on its own route.
        let is_clients = |name: &HeaderName| [AUTHORIZATION, COOKIE, X_REQUEST_ID].contains(name);
        let mut names = Vec::from_iter(names.filter(|name| !is_clients(name)).cloned());
        names.sort_by(|a, b| plain_spelling(a).cmp(plain_spelling(b)));
        names.dedup();
        Self(names)
    }

    pub(crate) fn remove_from(&self, headers: &mut HeaderMap) {
        if !self.0.is_empty() {
            remove_where(headers, |name| {
                (self
                    .0
                    .binary_search_by(|it| plain_spelling(it).cmp(plain_spelling(name))))
                .is_ok()
            });
        }
    }
}
