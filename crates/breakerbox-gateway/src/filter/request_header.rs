//! `AddRequestHeader`, `SetRequestHeader`, `SetRequestHostHeader` and `RemoveRequestHeader`.

use http::header::HOST;
use http::{HeaderName, HeaderValue};

use super::prelude::*;
use crate::config::ValueTemplate;
use crate::config::web::{header_name, is_host, settable_header_name};
use crate::exchange::forwarded;
use crate::exchange::request_id::X_REQUEST_ID;

struct RequestHeader(HeaderName, Change);

/// What happens to a header.
enum Change {
    Add(ValueTemplate),
    Set(ValueTemplate),
    Remove,
}

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("AddRequestHeader", &["name", "value"], |args, reader| {
        let (name, value) = name_and_value(args, reader)?;
        Some(filter(name, Change::Add(value)))
    }),
    Syntax("SetRequestHeader", &["name", "value"], |args, reader| {
        let (name, value) = name_and_value(args, reader)?;
        Some(filter(name, Change::Set(value)))
    }),
    Syntax("SetRequestHostHeader", &["host"], |args, reader| {
        let value = args.required("host")?;
        let template = reader.template(value.clone(), args.node())?;
        if template.constant.is_some() {
            value.parse(host)?;
        }
        Some(filter(HOST, Change::Set(template)))
    }),
    Syntax("RemoveRequestHeader", &["name"], |args, _| {
        Some(filter(name_to_remove(args)?, Change::Remove))
    }),
];

fn filter(name: HeaderName, change: Change) -> Filter {
    let settings = fields!["name": name.as_str()];
    Filter::edit(Access::NONE, settings, RequestHeader(name, change))
}

pub(super) fn name_and_value(
    args: &Args<'_, '_>,
    reader: &mut Reader<'_, '_>,
) -> Option<(HeaderName, ValueTemplate)> {
    let name = args.required("name")?.secret_if_joined();
    name.parse(settable_header_name).zip(reader.value(args))
}

pub(super) fn name_to_remove(args: &Args<'_, '_>) -> Option<HeaderName> {
    args.forbid_extra_arguments();
    args.required("name")?.parse(header_name)
}

pub(super) fn host(text: &str) -> Result<String, String> {
    match is_host(text) {
        true => Ok(text.to_owned()),
        false => Err("is not a host; write one such as example.org or example.org:8443".into()),
    }
}

impl Edit for RequestHeader {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        let (Self(name, change), variables) = (self, &context.variables);
        match change {
            Change::Add(value) | Change::Set(value) if name == HOST => match &value.constant {
                Some(host) => set_host(request, host.clone()),
                None => add(request, name, variables.header_value(value)?)?,
            },
            Change::Add(value) => {
                add(request, name, variables.header_value(value)?)?;
                // A list of addresses still gets the gateway's hop, but a request has only one scheme and host.
                if ![forwarded::PROTO, forwarded::HOST, forwarded::PORT].contains(name) {
                    return Ok(None);
                }
            }
            Change::Set(value) => {
                drop(request.headers.insert(name, variables.header_value(value)?))
            }
            Change::Remove => drop(request.headers.remove(name)),
        }
        if forwarded::is_forwarding(name) {
            request.decided.push(name.clone());
        }
        Ok(None)
    }
}

/// Appends a value that a client may have had a hand in. `Host` is replaced, and only by a host:
/// upstreams build links from it, and `evil.example/.example.org` leads elsewhere.
pub(super) fn add(
    request: &mut Request,
    name: &HeaderName,
    value: HeaderValue,
) -> Result<(), Box<Failure>> {
    if name == X_REQUEST_ID {
        // A request has one, and by now it has the gateway's.
        request.headers.insert(name, value);
    } else if name != HOST {
        request.headers.append(name, value);
    } else if value.to_str().is_ok_and(is_host) {
        set_host(request, value);
    } else {
        return Err(Failure::bad_request("the host is malformed"));
    }
    Ok(())
}

fn set_host(request: &mut Request, host: HeaderValue) {
    request.headers.insert(HOST, host);
    request.keeps_host = true;
}
