//! `MapRequestHeader` adds one header's values to another.

use http::StatusCode;

use super::prelude::*;
use super::request_header::add;
use crate::config::web::{header_name, settable_header_name};

/// Filters that map headers to each other would multiply the values without this limit.
const MAX_HEADERS: usize = 1_000;

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "MapRequestHeader",
    &["fromHeader", "toHeader"],
    read,
)];

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    let (from, to) = (args.required("fromHeader"), args.required("toHeader"));
    let (from, to) = (from?.parse(header_name)?, to?.parse(settable_header_name)?);
    reader.check_arrives(&from, &args.node);
    let settings = fields!["from": from.as_str(), "to": to.as_str()];
    let edit = move |request: &mut Request, _: &Context<'_>| {
        let values = Vec::from_iter(request.headers.get_all(&from).iter().cloned());
        if request.headers.len() + values.len() > MAX_HEADERS {
            let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
            return Err(Failure::saying(
                FailureKind::TooLarge,
                status,
                "the request has too many headers",
            ));
        }
        for value in values {
            add(request, &to, value)?;
        }
        Ok(None)
    };
    Some(Filter::edit(Role::Other, settings, edit))
}
