//! `AddResponseHeader`, `SetResponseHeader` and `RemoveResponseHeader`.

use std::fmt;

use http::HeaderName;

use super::request_header::{name_and_value, name_to_remove};
use super::{Filter, Reader, Syntax};
use crate::gateway::ValueTemplate;
use crate::gateway::args::Args;
use crate::source::scalar::boolean;

#[derive(Clone, Debug)]
pub struct ResponseHeader(pub HeaderName, pub Change);

#[derive(Clone, Debug)]
pub enum Change {
    Add(ValueTemplate),
    AddIfAbsent(ValueTemplate),
    Set(ValueTemplate),
    Remove,
}

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("AddResponseHeader", &["name", "value", "override"], add),
    Syntax("SetResponseHeader", &["name", "value"], |args, reader| {
        let (name, value) = name_and_value(args, reader)?;
        Some(Filter::ResponseHeader(ResponseHeader(
            name,
            Change::Set(value),
        )))
    }),
    Syntax("RemoveResponseHeader", &["name"], |args, _| {
        let name = name_to_remove(args)?;
        Some(Filter::ResponseHeader(ResponseHeader(name, Change::Remove)))
    }),
];

fn add(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let overrides = args.value("override").and_then(|value| {
        value.secret().parse(|text| {
            boolean(text).map_err(|_| {
                "is taken as `override`, which is true or false; \
                 for a value with commas, use `name:` and `args:`"
                    .into()
            })
        })
    });
    let (name, value) = name_and_value(args, reader)?;
    let change = match overrides {
        Some(false) => Change::AddIfAbsent(value),
        _ => Change::Add(value),
    };
    Some(Filter::ResponseHeader(ResponseHeader(name, change)))
}

impl fmt::Display for ResponseHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(name, change) = self;
        match change {
            Change::Add(_) => write!(f, "AddResponseHeader {name}"),
            Change::AddIfAbsent(_) => write!(f, "AddResponseHeader {name}, if absent"),
            Change::Set(_) => write!(f, "SetResponseHeader {name}"),
            Change::Remove => write!(f, "RemoveResponseHeader {name}"),
        }
    }
}
