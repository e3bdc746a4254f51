//! `AddResponseHeader`, `SetResponseHeader` and `RemoveResponseHeader`.

use breakerbox_config::source::scalar::boolean;
use http::HeaderName;

use super::prelude::*;
use super::request_header::{name_and_value, name_to_remove};
use crate::config::ValueTemplate;

struct ResponseHeader(HeaderName, ResponseChange);

enum ResponseChange {
    Add(ValueTemplate),
    AddIfAbsent(ValueTemplate),
    Set(ValueTemplate),
    Remove,
}

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("AddResponseHeader", &["name", "value", "override"], add),
    Syntax("SetResponseHeader", &["name", "value"], |args, reader| {
        let (name, value) = name_and_value(args, reader)?;
        Some(filter(name, ResponseChange::Set(value)))
    }),
    Syntax("RemoveResponseHeader", &["name"], |args, _| {
        Some(filter(name_to_remove(args)?, ResponseChange::Remove))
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
        Some(false) => ResponseChange::AddIfAbsent(value),
        _ => ResponseChange::Add(value),
    };
    Some(filter(name, change))
}

fn filter(name: HeaderName, change: ResponseChange) -> Filter {
    let if_absent = matches!(change, ResponseChange::AddIfAbsent(_));
    let settings = fields!["name": name.as_str(), "if_absent": if_absent];
    Filter::edit(Access::NONE, settings, ResponseHeader(name, change))
}

impl Edit for ResponseHeader {
    /// A value that cannot be sent is refused before the upstream acts on the request.
    fn request(&self, _: &mut Request, context: &Context<'_>) -> Edited {
        if let ResponseChange::Add(value)
        | ResponseChange::AddIfAbsent(value)
        | ResponseChange::Set(value) = &self.1
        {
            context.variables.header_value(value)?;
        }
        Ok(None)
    }

    fn reply(&self, answer: &mut Answer, context: &Context<'_>) {
        let (Self(name, change), headers) = (self, headers_of(answer));
        match change {
            ResponseChange::AddIfAbsent(_) if headers.contains_key(name) => {}
            ResponseChange::Add(value) | ResponseChange::AddIfAbsent(value) => {
                if let Ok(value) = context.variables.header_value(value) {
                    headers.append(name, value);
                }
            }
            ResponseChange::Set(value) => {
                if let Ok(value) = context.variables.header_value(value) {
                    headers.insert(name, value);
                }
            }
            ResponseChange::Remove => drop(headers.remove(name)),
        }
    }
}
