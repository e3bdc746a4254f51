//! `DedupeResponseHeader` drops repeats of response headers.

use std::fmt;

use http::HeaderName;

use super::{Filter, Reader, Syntax};
use crate::gateway::args::Args;
use crate::gateway::web::{header_name, join};
use crate::source::scalar::choice;

#[derive(Clone, Debug)]
pub struct DedupeResponseHeader {
    pub names: Vec<HeaderName>,
    pub retain: Retain,
}

#[derive(Clone, Copy, Debug)]
pub enum Retain {
    First,
    Last,
    /// One of each value, in order.
    Unique,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax("DedupeResponseHeader", &["name", "strategy"], read)];

fn read(args: &Args<'_, '_>, _: &mut Reader<'_, '_>) -> Option<Filter> {
    let strategies = [
        ("RETAIN_FIRST", Retain::First),
        ("RETAIN_LAST", Retain::Last),
        ("RETAIN_UNIQUE", Retain::Unique),
    ];
    let retain = args.parse("strategy", choice(&strategies));
    let names = args.required("name")?;
    let names = names.parts(names.text().split([' ', '\t', '\n', ',']));
    let names = names.iter().filter_map(|name| name.parse(header_name));
    Some(Filter::DedupeResponseHeader(DedupeResponseHeader {
        names: names.collect(),
        retain: retain.unwrap_or(Retain::First),
    }))
}

impl fmt::Display for DedupeResponseHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DedupeResponseHeader {}", join(&self.names))
    }
}
