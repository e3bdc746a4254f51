//! `RequestSize` and `RequestHeaderSize` refuse a body or a header of more than so many bytes.

use http::{HeaderName, HeaderValue, StatusCode};

use super::prelude::*;
use crate::config::web::{settable_header_name, size};
use crate::exchange::request_id::X_REQUEST_ID;

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("RequestSize", &["maxSize"], body_size),
    Syntax("RequestHeaderSize", &["maxSize"], header_size),
];

fn body_size(args: &Definition<'_>, _: &mut Reader<'_>) -> Option<Filter> {
    let bytes = args.parse("maxSize", size).unwrap_or(5_000_000);
    let settings = fields!["max_bytes": bytes];
    let edit = move |request: &mut Request, context: &Context<'_>| {
        if request.body.length().is_some_and(|length| length > bytes) {
            return Err(Failure::too_large());
        }
        context.exchange.upload.limit_size(bytes);
        Ok(None)
    };
    Some(Filter::edit(Role::Other, settings, edit))
}

fn header_size(args: &Definition<'_>, _: &mut Reader<'_>) -> Option<Filter> {
    let max_bytes = args.parse("maxSize", |text| match size(text)? {
        0 => Err("would refuse every request; write a size such as 8KB".into()),
        bytes => Ok(bytes),
    });
    let error_header = args.parse("errorHeaderName", settable_header_name);
    let error_header = error_header.unwrap_or(HeaderName::from_static("errormessage"));
    // The limit is for one header's name and all its values.
    let limit = max_bytes.unwrap_or(16_000);
    let settings = fields!["max_bytes": limit];
    let edit = move |request: &mut Request, _: &Context<'_>| {
        let headers = &request.headers;
        // Skip the request id, which the gateway has set and which has its own limit.
        for name in headers.keys().filter(|name| **name != X_REQUEST_ID) {
            let values = headers.get_all(name).iter().map(HeaderValue::len);
            let (name, values) = (name.as_str(), values.sum::<usize>());
            let bytes = (name.len() + values) as u64;
            if bytes > limit {
                let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
                let mut failure = Failure::saying(
                    FailureKind::TooLarge,
                    status,
                    "a request header is too large",
                );
                let reason = format!("{name:.100} has {bytes} bytes, over the limit of {limit}");
                let reason = HeaderValue::try_from(reason).expect("a name is visible ASCII");
                failure.headers.insert(&error_header, reason);
                return Err(failure);
            }
        }
        Ok(None)
    };
    Some(Filter::edit(Role::Other, settings, edit))
}
