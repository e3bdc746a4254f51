//! `RemoveRequestParameter` and `RewriteRequestParameter`.

use std::fmt;

use percent_encoding::utf8_percent_encode;

use super::{Filter, Reader, Syntax};
use crate::gateway::args::Args;
use crate::gateway::{RESERVED, Secret};

#[derive(Clone, Debug)]
pub struct RequestParameter {
    /// Decoded.
    pub name: String,
    /// The percent-encoded `name=value` that stands in for all that were removed.
    pub replacement: Option<Secret>,
}

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("RemoveRequestParameter", &["name"], |args, _| {
        args.refuse_surplus();
        Some(Filter::RequestParameter(RequestParameter {
            name: args.required("name")?.text().to_owned(),
            replacement: None,
        }))
    }),
    Syntax("RewriteRequestParameter", &["name", "replacement"], rewrite),
];

fn rewrite(args: &Args<'_, '_>, _: &mut Reader<'_, '_>) -> Option<Filter> {
    let value = args.verbatim("replacement", |text| Ok(text.to_owned()));
    let name = args.required("name")?.text().to_owned();
    let pair = [&name, &value?].map(|text| utf8_percent_encode(text, RESERVED).to_string());
    Some(Filter::RequestParameter(RequestParameter {
        name,
        replacement: Some(Secret(pair.join("="))),
    }))
}

impl fmt::Display for RequestParameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = self.replacement.as_ref().map_or("Remove", |_| "Rewrite");
        write!(f, "{verb}RequestParameter {}", self.name)
    }
}
