//! `RequestHeaderSize` refuses a request with a header of more than so many bytes.

use http::{HeaderName, HeaderValue, StatusCode};

use super::prelude::*;
use crate::config::web::{settable_header_name, size};
use crate::exchange::request_id::X_REQUEST_ID;

struct RequestHeaderSize {
    /// For one header's name and all its values.
    max_bytes: u64,
    /// The header in which a refusal gives its reason.
    error_header: HeaderName,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("RequestHeaderSize", &["maxSize"], |args, _| {
    let max_bytes = args.parse("maxSize", |text| match size(text)? {
        0 => Err("would refuse every request; write a size such as 8KB".into()),
        bytes => Ok(bytes),
    });
    let error_header = args.parse("errorHeaderName", settable_header_name);
    let filter = RequestHeaderSize {
        max_bytes: max_bytes.unwrap_or(16_000),
        error_header: error_header.unwrap_or(HeaderName::from_static("errormessage")),
    };
    let settings = fields!["max_bytes": filter.max_bytes];
    Some(Filter::edit(Access::NONE, settings, filter))
})];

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
