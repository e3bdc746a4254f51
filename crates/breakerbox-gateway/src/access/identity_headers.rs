//! The headers in which filters tell an upstream who the client is.

use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderMap, HeaderName};

use crate::exchange::forwarded::plain_spelling;
use crate::exchange::hop_by_hop::remove_where;
use crate::exchange::request_id::X_REQUEST_ID;

/// These headers are removed from every request, since a route that does not set them may lead to
/// the same upstream.
#[derive(Default)]
pub(crate) struct IdentityHeaders(Vec<HeaderName>);

fn compare(a: &HeaderName, b: &HeaderName) -> std::cmp::Ordering {
    plain_spelling(a).cmp(plain_spelling(b))
}

impl IdentityHeaders {
    pub(crate) fn new<'a>(names: impl Iterator<Item = &'a HeaderName>) -> Self {
        // Clients must be able to send these headers. A filter replaces them only on its own route.
        let is_clients = |name: &HeaderName| [AUTHORIZATION, COOKIE, X_REQUEST_ID].contains(name);
        let mut names = Vec::from_iter(names.filter(|name| !is_clients(name)).cloned());
        names.sort_by(compare);
        names.dedup();
        Self(names)
    }

    pub(crate) fn remove_from(&self, headers: &mut HeaderMap) {
        if !self.0.is_empty() {
            let find = |name: &HeaderName| self.0.binary_search_by(|it| compare(it, name));
            remove_where(headers, |name| find(name).is_ok());
        }
    }
}
