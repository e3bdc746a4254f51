//! `MapRequestHeader` adds one header's values to another.

use std::fmt;

use http::HeaderName;

use super::{Filter, Reader, Syntax};
use crate::gateway::args::Args;
use crate::gateway::web::{header_name, settable_header_name};

#[derive(Clone, Debug)]
pub struct MapRequestHeader {
    pub from: HeaderName,
    pub to: HeaderName,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "MapRequestHeader",
    &["fromHeader", "toHeader"],
    read,
)];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let (from, to) = (args.required("fromHeader"), args.required("toHeader"));
    let (from, to) = (from?.parse(header_name)?, to?.parse(settable_header_name)?);
    reader.check_arrives(from.as_str(), args.node());
    Some(Filter::MapRequestHeader(MapRequestHeader { from, to }))
}

impl fmt::Display for MapRequestHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MapRequestHeader {} -> {}", self.from, self.to)
    }
}
