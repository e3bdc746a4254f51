//! `RedirectTo`.

use breakerbox_config::gateway::filter::redirect_to::RedirectTo;
use http::HeaderValue;
use http::header::LOCATION;
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::chain::{Context, Edit, Edited};
use crate::exchange::{Reply, Request};

impl Edit for RedirectTo {
    fn request(&self, request: &mut Request, _: &Context<'_>) -> Edited {
        let (url, fragment) = (self.url).split_at(self.url.find('#').unwrap_or(self.url.len()));
        let mut location = url.to_owned();
        // After a `?`, the client's text cannot change where the URL leads.
        if self.keeps_query && !request.query().is_empty() {
            match url.contains('?') {
                true if url.ends_with(['?', '&']) => {}
                true => location.push('&'),
                false => location.push('?'),
            }
            location.extend(utf8_percent_encode(request.query(), CONTROLS));
        }
        let location = HeaderValue::try_from(location + fragment).expect("controls are encoded");
        let mut reply = Reply::default();
        *reply.status_mut() = self.status;
        reply.headers_mut().insert(LOCATION, location);
        Ok(Some(reply))
    }
}
