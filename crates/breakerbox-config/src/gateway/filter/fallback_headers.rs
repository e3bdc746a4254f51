//! `FallbackHeaders` tells a fallback route's upstream what went wrong.

use std::fmt;

use http::HeaderName;

use super::{Filter, Syntax};
use crate::gateway::web::settable_header_name;

#[derive(Clone, Debug)]
pub struct FallbackHeaders {
    /// The headers for the exception's class, and for its root cause's.
    pub types: [HeaderName; 2],
    /// The same for the message.
    pub messages: [HeaderName; 2],
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("FallbackHeaders", &[], |args, _| {
    let name = |(key, default)| {
        let name = args.parse(key, settable_header_name);
        name.unwrap_or(HeaderName::from_static(default))
    };
    let types = [
        (
            "executionExceptionTypeHeaderName",
            "execution-exception-type",
        ),
        (
            "rootCauseExceptionTypeHeaderName",
            "root-cause-exception-type",
        ),
    ];
    let messages = [
        (
            "executionExceptionMessageHeaderName",
            "execution-exception-message",
        ),
        (
            "rootCauseExceptionMessageHeaderName",
            "root-cause-exception-message",
        ),
    ];
    Some(Filter::FallbackHeaders(FallbackHeaders {
        types: types.map(name),
        messages: messages.map(name),
    }))
})];

impl fmt::Display for FallbackHeaders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FallbackHeaders")
    }
}
