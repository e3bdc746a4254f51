//! `MapRequestHeader`.

use breakerbox_config::gateway::filter::map_request_header::MapRequestHeader;
use http::StatusCode;

use super::chain::{Context, Edit, Edited};
use super::request_header::add;
use crate::exchange::{Failure, Request};

/// Filters that map each other's headers multiply them.
const MAX_HEADERS: usize = 1_000;

impl Edit for MapRequestHeader {
    fn request(&self, request: &mut Request, _: &Context<'_>) -> Edited {
        let values = Vec::from_iter(request.headers.get_all(&self.from).iter().cloned());
        if request.headers.len() + values.len() > MAX_HEADERS {
            let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
            return Err(Failure::refused(status, "the request has too many headers"));
        }
        for value in values {
            add(request, &self.to, value)?;
        }
        Ok(None)
    }
}
