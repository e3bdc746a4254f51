//! `AddRequestParameter` appends to the query.

use std::fmt;

use percent_encoding::utf8_percent_encode;

use super::{Filter, Syntax};
use crate::gateway::template::{RESERVED, ValueTemplate};

#[derive(Clone, Debug)]
pub struct AddRequestParameter {
    /// Percent-encoded.
    pub name: String,
    pub value: ValueTemplate,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "AddRequestParameter",
    &["name", "value"],
    |args, reader| {
        let (name, value) = (args.required("name"), reader.value(args));
        Some(Filter::AddRequestParameter(AddRequestParameter {
            name: utf8_percent_encode(name?.text(), RESERVED).to_string(),
            value: value?,
        }))
    },
)];

impl fmt::Display for AddRequestParameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AddRequestParameter {}", self.name)
    }
}
