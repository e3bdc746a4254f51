//! `RedirectTo` answers with a redirect.

use std::fmt;

use http::StatusCode;
use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::{Filter, Reader, Syntax};
use crate::gateway::args::Args;
use crate::gateway::web::status;
use crate::source::scalar::boolean;

const MAX_URL_BYTES: usize = 8 << 10;

#[derive(Clone)]
pub struct RedirectTo {
    pub status: StatusCode,
    /// Visible ASCII.
    pub url: String,
    /// Whether the request's query is added to the URL's.
    pub keeps_query: bool,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "RedirectTo",
    &["status", "url", "includeRequestParams"],
    read,
)];

fn read(args: &Args<'_, '_>, _: &mut Reader<'_, '_>) -> Option<Filter> {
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
        _ => Err("is no redirect; write a status from 300 to 399, such as 302".into()),
    });
    Some(Filter::RedirectTo(RedirectTo {
        url: url?.parse(location)?,
        status: status?,
        keeps_query: keeps_query.unwrap_or(false),
    }))
}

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

impl fmt::Display for RedirectTo {
    /// Without the parts of a URL that may be credentials.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = self.url.split('?').next().unwrap_or_default();
        let mut parts = Vec::from_iter(url.split('/'));
        if let [_, "", authority, ..] = &mut parts[..] {
            *authority = authority.rsplit('@').next().unwrap_or_default();
        }
        let url = parts.join("/");
        let query = if self.keeps_query {
            ", with the query"
        } else {
            ""
        };
        write!(f, "RedirectTo {} {url}{query}", self.status.as_u16())
    }
}

impl fmt::Debug for RedirectTo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
