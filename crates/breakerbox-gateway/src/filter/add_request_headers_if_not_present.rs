//! `AddRequestHeadersIfNotPresent`.

use breakerbox_config::gateway::filter::add_request_headers_if_not_present::AddRequestHeadersIfNotPresent;
use http::HeaderValue;

use super::chain::{Context, Edit, Edited};
use super::request_header::add;
use crate::exchange::Request;

impl Edit for AddRequestHeadersIfNotPresent {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        let is_blank = |line: &HeaderValue| line.as_bytes().trim_ascii().is_empty();
        for (name, values) in &self.0 {
            if request.headers.get_all(name).iter().all(is_blank) {
                // Many servers read only the first line.
                request.headers.remove(name);
                for value in values {
                    add(request, name, context.variables.header_value(value)?)?;
                }
            }
        }
        Ok(None)
    }
}
