//! `RewriteResponseHeader` replaces the matches of a regular expression in a header's values.

use std::fmt;

use http::HeaderName;

use super::rewrite_path::{Piece, pieces};
use super::{Filter, Reader, Syntax};
use crate::gateway::args::Args;
use crate::gateway::regex::{Regex, translate};
use crate::gateway::template::header_text;
use crate::gateway::web::settable_header_name;

#[derive(Clone)]
pub struct RewriteResponseHeader {
    pub name: HeaderName,
    pub regex: Regex,
    pub replacement: Vec<Piece>,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "RewriteResponseHeader",
    &["name", "regexp", "replacement"],
    read,
)];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    // An expression that is cut at a comma would leave what it is meant to hide.
    args.refuse_surplus();
    let name = args.required("name");
    let regex = args.verbatim("regexp", |java| match java {
        "" => Err("is empty; write what is to be replaced".into()),
        _ => reader.regexes.compile(&translate(java)),
    });
    let replacement = args.verbatim("replacement", |java| {
        header_text(java)?;
        regex.as_ref().map(|regex| pieces(java, regex)).transpose()
    });
    Some(Filter::RewriteResponseHeader(RewriteResponseHeader {
        name: name?.parse(settable_header_name)?,
        regex: regex?,
        replacement: replacement??,
    }))
}

impl fmt::Display for RewriteResponseHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RewriteResponseHeader {}", self.name)
    }
}

/// The replacement may be a credential.
impl fmt::Debug for RewriteResponseHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
