//! `AddRequestParameter` appends to the query.

use percent_encoding::{percent_decode_str, percent_encode};

use super::prelude::*;
use crate::config::template::{Part, RESERVED, ValueTemplate};

struct AddRequestParameter {
    /// Percent-encoded.
    name: String,
    /// Its text is percent-encoded.
    value: ValueTemplate,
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
        let settings = fields!["name": &*name];
        Some(Filter::edit(
            Access::NONE,
            settings,
            AddRequestParameter { name, value },
        ))
    },
)];

/// An escape stays one, and a `%` that starts none is encoded.
fn encode_once(text: &str) -> String {
    percent_encode(&Vec::from_iter(percent_decode_str(text)), RESERVED).to_string()
}

impl Edit for AddRequestParameter {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        let (path, query) = (request.path(), request.query());
        let is_separated = query.is_empty() || query.ends_with('&');
        let separator = if is_separated { "" } else { "&" };
        let (name, value) = (&self.name, context.variables.query_value(&self.value));
        request.set_target(format!("{path}?{query}{separator}{name}={value}"))?;
        Ok(None)
    }
}
