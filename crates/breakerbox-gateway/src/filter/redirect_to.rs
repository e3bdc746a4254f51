//! `RedirectTo` answers with a redirect.

use breakerbox_config::source::scalar::boolean;
use http::HeaderValue;
use http::header::LOCATION;
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::prelude::*;
use crate::config::web::status;

const MAX_URL_BYTES: usize = 8 << 10;

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "RedirectTo",
    &["status", "url", "includeRequestParams"],
    read,
)];

fn read(args: &Definition<'_>, _: &mut Reader<'_>) -> Option<Filter> {
    let keeps_query = args.parse("includeRequestParams", |text| {
        boolean(text).map_err(|_| {
            "is taken as `includeRequestParams`, which is true or false; \
             for a URL with commas, use `name:` and `args:`"
                .into()
        })
    });
    let url = args.required(args.spelling("url", "uri"));
    let status = args.required("status")?.parse(|text| match status(text)? {
        status if status.is_redirection() => Ok(status),
        _ => Err("is not a redirect; write a status from 300 to 399, such as 302".into()),
    });
    let (url, status) = (url?.parse(location)?, status?);
    let keeps_query = keeps_query.unwrap_or(false);
    let settings = fields![
        "status": status.as_u16(),
        "url": without_credentials(&url),
        "with_the_query": keeps_query,
    ];
    let edit = move |request: &mut Request, _: &Context<'_>| {
        let (url, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
        let mut location = url.to_owned();
        // After a `?`, the client's text cannot change where the URL leads.
        if keeps_query && !request.query().is_empty() {
            match url.contains('?') {
                true if url.ends_with(['?', '&']) => {}
                true => location.push('&'),
                false => location.push('?'),
            }
            location.extend(utf8_percent_encode(request.query(), CONTROLS));
        }
        let location = HeaderValue::try_from(location + fragment).expect("controls are encoded");
        let mut reply = Reply::default();
        *reply.status_mut() = status;
        reply.headers_mut().insert(LOCATION, location);
        Ok(Some(reply))
    };
    Some(Filter::edit(Role::Other, settings, edit))
}

/// Parses the URL, which must be visible ASCII.
fn location(text: &str) -> Result<String, String> {
    if text.len() > MAX_URL_BYTES {
        Err(format!(
            "is over the limit of {MAX_URL_BYTES} bytes; shorten it"
        ))
    } else if text.contains(['{', '}']) {
        Err("has a variable, which a redirect does not fill in; write the URL out".into())
    } else if text.contains(|c: char| c.is_whitespace() || c.is_control() || "\"<>\\".contains(c)) {
        Err("is not a URL; write one such as https://example.org/new, with %20 for a space".into())
    } else {
        Ok(utf8_percent_encode(text, CONTROLS).to_string())
    }
}

/// Leaves out the user, the password and the query.
fn without_credentials(url: &str) -> String {
    let mut parts = Vec::from_iter(url.split('?').next().unwrap_or_default().split('/'));
    if let [_, "", authority, ..] = &mut parts[..] {
        *authority = authority.rsplit('@').next().unwrap_or_default();
    }
    parts.join("/")
}
