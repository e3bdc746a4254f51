//! `AddRequestParameter` appends to the query.

use std::fmt;

use percent_encoding::{percent_decode_str, percent_encode};

use super::{Filter, Syntax};
use crate::gateway::template::{Part, RESERVED, ValueTemplate};

#[derive(Clone, Debug)]
pub struct AddRequestParameter {
    /// Percent-encoded.
    pub name: String,
    /// Its text is percent-encoded.
    pub value: ValueTemplate,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "AddRequestParameter",
    &["name", "value"],
    |args, reader| {
        let (name, value) = (args.required("name"), reader.value(args));
        let (name, mut value) = (encode_once(name?.text()), value?);
        for part in &mut value.parts {
            if let Part::Text(text) = part {
                *text = encode_once(text);
            }
        }
        Some(Filter::AddRequestParameter(AddRequestParameter {
            name,
            value,
        }))
    },
)];

/// An escape stays one, and a `%` that starts none is encoded.
fn encode_once(text: &str) -> String {
    percent_encode(&Vec::from_iter(percent_decode_str(text)), RESERVED).to_string()
}

impl fmt::Display for AddRequestParameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AddRequestParameter {}", self.name)
    }
}
