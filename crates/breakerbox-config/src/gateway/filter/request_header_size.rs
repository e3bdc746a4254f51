//! `RequestHeaderSize` refuses a request with a header of more than so many bytes.

use std::fmt;

use http::HeaderName;

use super::{Filter, Syntax};
use crate::gateway::web::{settable_header_name, size};

#[derive(Clone, Debug)]
pub struct RequestHeaderSize {
    /// For one header's name and all its values.
    pub max_bytes: u64,
    /// The header in which a refusal gives its reason.
    pub error_header: HeaderName,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("RequestHeaderSize", &["maxSize"], |args, _| {
    let max_bytes = args.parse("maxSize", |text| match size(text)? {
        0 => Err("would refuse every request; write a size such as 8KB".into()),
        bytes => Ok(bytes),
    });
    let error_header = args.parse("errorHeaderName", settable_header_name);
    Some(Filter::RequestHeaderSize(RequestHeaderSize {
        max_bytes: max_bytes.unwrap_or(16_000),
        error_header: error_header.unwrap_or(HeaderName::from_static("errormessage")),
    }))
})];

impl fmt::Display for RequestHeaderSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RequestHeaderSize {} bytes", self.max_bytes)
    }
}
