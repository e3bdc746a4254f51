//! `RequestHeaderSize`.

use breakerbox_config::gateway::filter::request_header_size::RequestHeaderSize;
use http::{HeaderValue, StatusCode};

use super::chain::{Context, Edit, Edited};
use crate::exchange::request_id::X_REQUEST_ID;
use crate::exchange::{Failure, Request};

impl Edit for RequestHeaderSize {
    fn request(&self, request: &mut Request, _: &Context<'_>) -> Edited {
        let (headers, limit) = (&request.headers, self.max_bytes);
        // The id is the gateway's by now, and has a limit of its own.
        for name in headers.keys().filter(|name| **name != X_REQUEST_ID) {
            let values = headers.get_all(name).iter().map(HeaderValue::len);
            let (name, values) = (name.as_str(), values.sum::<usize>());
            let bytes = (name.len() + values) as u64;
            if bytes > limit {
                let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
                let mut failure = Failure::refused(status, "a request header is too large");
                let reason = format!("{name:.100} has {bytes} bytes, over the limit of {limit}");
                let reason = HeaderValue::try_from(reason).expect("a name is visible ASCII");
                failure.headers.insert(&self.error_header, reason);
                return Err(failure);
            }
        }
        Ok(None)
    }
}
