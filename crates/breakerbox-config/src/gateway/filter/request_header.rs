//! `AddRequestHeader`, `SetRequestHeader` and `RemoveRequestHeader`.

use std::fmt;

use http::HeaderName;

use super::{Filter, Reader, Syntax};
use crate::gateway::ValueTemplate;
use crate::gateway::args::Args;
use crate::gateway::web::{header_name, settable_header_name};

#[derive(Clone, Debug)]
pub struct RequestHeader(pub HeaderName, pub Change);

/// What happens to a header.
#[derive(Clone, Debug)]
pub enum Change {
    Add(ValueTemplate),
    Set(ValueTemplate),
    Remove,
}

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("AddRequestHeader", &["name", "value"], |args, reader| {
        let (name, value) = name_and_value(args, reader)?;
        Some(Filter::RequestHeader(RequestHeader(
            name,
            Change::Add(value),
        )))
    }),
    Syntax("SetRequestHeader", &["name", "value"], |args, reader| {
        let (name, value) = name_and_value(args, reader)?;
        Some(Filter::RequestHeader(RequestHeader(
            name,
            Change::Set(value),
        )))
    }),
    Syntax("RemoveRequestHeader", &["name"], |args, _| {
        let name = name_to_remove(args)?;
        Some(Filter::RequestHeader(RequestHeader(name, Change::Remove)))
    }),
];

pub(super) fn name_and_value(
    args: &Args<'_, '_>,
    reader: &mut Reader<'_, '_>,
) -> Option<(HeaderName, ValueTemplate)> {
    let name = args.required("name")?.secret_if_joined();
    name.parse(settable_header_name).zip(reader.value(args))
}

pub(super) fn name_to_remove(args: &Args<'_, '_>) -> Option<HeaderName> {
    args.refuse_surplus();
    args.required("name")?.parse(header_name)
}

impl fmt::Display for RequestHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.1 {
            Change::Add(_) => "Add",
            Change::Set(_) => "Set",
            Change::Remove => "Remove",
        };
        write!(f, "{verb}RequestHeader {}", self.0)
    }
}
