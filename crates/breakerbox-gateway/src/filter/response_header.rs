//! `AddResponseHeader`, `SetResponseHeader` and `RemoveResponseHeader`.

use breakerbox_config::source::scalar::boolean;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::prelude::*;
use super::request_header::{name_and_value, name_to_remove};
use crate::config::template::ValueTemplate;

/// Appends a header, adds the header if it is absent, or replaces it.
type Write = fn(&mut HeaderMap, &HeaderName, HeaderValue);

const ADD: Write = |headers, name, value| _ = headers.append(name, value);
const ADD_IF_ABSENT: Write = |headers, name, value| _ = headers.entry(name).or_insert(value);
const SET: Write = |headers, name, value| _ = headers.insert(name, value);

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("AddResponseHeader", &["name", "value", "override"], add),
    Syntax("SetResponseHeader", &["name", "value"], |args, reader| {
        let (name, value) = name_and_value(args, reader)?;
        Some(filter(&name, false, WriteHeader(name.clone(), value, SET)))
    }),
    Syntax("RemoveResponseHeader", &["name"], |args, _| {
        let name = name_to_remove(args)?;
        let removed = name.clone();
        let edit = move |answer: &mut Answer| _ = headers_of(answer).remove(&removed);
        Some(filter(&name, false, OnReply(edit)))
    }),
];

fn add(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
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
    let if_absent = overrides == Some(false);
    let write = if if_absent { ADD_IF_ABSENT } else { ADD };
    let edit = WriteHeader(name.clone(), value, write);
    Some(filter(&name, if_absent, edit))
}

fn filter(name: &HeaderName, if_absent: bool, edit: impl Edit + 'static) -> Filter {
    let settings = fields!["name": name.as_str(), "if_absent": if_absent];
    Filter::edit(Role::Other, settings, edit)
}

struct WriteHeader(HeaderName, ValueTemplate, Write);

impl Edit for WriteHeader {
    /// A value that cannot be sent is refused before the upstream acts on the request.
    fn request(&self, _: &mut Request, context: &Context<'_>) -> Edited {
        context.variables.header_value(&self.1).map(|_| None)
    }

    fn reply(&self, answer: &mut Answer, context: &Context<'_>) {
        let Self(name, value, write) = self;
        if let Ok(value) = context.variables.header_value(value) {
            write(headers_of(answer), name, value);
        }
    }
}
