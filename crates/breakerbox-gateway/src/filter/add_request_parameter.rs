//! `AddRequestParameter` appends to the query.

use percent_encoding::{percent_decode_str, percent_encode};

use super::prelude::*;
use crate::config::template::{RESERVED, TemplatePart};

pub(super) const SYNTAX: &[Syntax] = &[Syntax("AddRequestParameter", &["name", "value"], read)];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    let (name, value) = (args.required("name"), reader.value(args));
    let (name, mut value) = (encode_once(name?.text()), value?);
    for part in &mut value.parts {
        if let TemplatePart::Text(text) = part {
            *text = encode_once(text);
        }
    }
    let settings = fields!["name": &*name];
    let edit = move |request: &mut Request, context: &Context<'_>| {
        let (path, query) = (request.path(), request.query());
        let is_separated = query.is_empty() || query.ends_with('&');
        let separator = if is_separated { "" } else { "&" };
        let value = context.variables.query_value(&value);
        request.set_target(format!("{path}?{query}{separator}{name}={value}"))?;
        Ok(None)
    };
    Some(Filter::edit(Access::NONE, settings, edit))
}

/// Percent-encodes `text`. An escape such as `%20` is kept, and any other `%` is encoded.
fn encode_once(text: &str) -> String {
    percent_encode(&Vec::from_iter(percent_decode_str(text)), RESERVED).to_string()
}
