//! The filters that add, set or remove one header of a request, or keep the client's `Host`.

use http::header::HOST;
use http::{HeaderName, HeaderValue};

use super::prelude::*;
use crate::config::template::ValueTemplate;
use crate::config::web::{header_name, is_host, settable_header_name};
use crate::exchange::forwarded;
use crate::exchange::request_id::X_REQUEST_ID;

enum RequestChange {
    Add(ValueTemplate),
    Set(ValueTemplate),
    Remove,
}

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("AddRequestHeader", &["name", "value"], |args, reader| {
        let (name, value) = name_and_value(args, reader)?;
        Some(filter(name, RequestChange::Add(value)))
    }),
    Syntax("SetRequestHeader", &["name", "value"], |args, reader| {
        let (name, value) = name_and_value(args, reader)?;
        Some(filter(name, RequestChange::Set(value)))
    }),
    Syntax("SetRequestHostHeader", &["host"], |args, reader| {
        let value = args.required("host")?;
        let template = reader.template(value.clone(), &args.node)?;
        if template.constant.is_some() {
            value.parse(host)?;
        }
        Some(filter(HOST, RequestChange::Set(template)))
    }),
    Syntax("RemoveRequestHeader", &["name"], |args, _| {
        Some(filter(name_to_remove(args)?, RequestChange::Remove))
    }),
    Syntax("PreserveHostHeader", &[], |_, _| {
        let edit = |request: &mut Request, _: &Context<'_>| {
            request.keeps_host = true;
            Ok(None)
        };
        Some(Filter::edit(Role::Other, fields![], edit))
    }),
];

fn filter(name: HeaderName, change: RequestChange) -> Filter {
    let settings = fields!["name": name.as_str()];
    let edit = move |request: &mut Request, context: &Context<'_>| {
        let (name, variables) = (&name, &context.variables);
        match &change {
            RequestChange::Add(value) | RequestChange::Set(value) if name == HOST => {
                match &value.constant {
                    Some(host) => set_host(request, host.clone()),
                    None => add(request, name, variables.header_value(value)?)?,
                }
            }
            RequestChange::Add(value) => {
                add(request, name, variables.header_value(value)?)?;
                // The gateway still appends to a list of addresses, but a request has only one
                // scheme, host and port.
                if ![forwarded::PROTO, forwarded::HOST, forwarded::PORT].contains(name) {
                    return Ok(None);
                }
            }
            RequestChange::Set(value) => {
                drop(request.headers.insert(name, variables.header_value(value)?))
            }
            RequestChange::Remove => drop(request.headers.remove(name)),
        }
        if forwarded::is_forwarding(name) {
            request.decided.push(name.clone());
        }
        Ok(None)
    };
    Filter::edit(Role::Other, settings, edit)
}

pub(super) fn name_and_value(
    args: &Definition<'_>,
    reader: &mut Reader<'_>,
) -> Option<(HeaderName, ValueTemplate)> {
    let name = args.required("name")?.secret_if_joined();
    name.parse(settable_header_name).zip(reader.value(args))
}

pub(super) fn name_to_remove(args: &Definition<'_>) -> Option<HeaderName> {
    args.forbid_extra_arguments();
    args.required("name")?.parse(header_name)
}

pub(super) fn host(text: &str) -> Result<String, String> {
    match is_host(text) {
        true => Ok(text.to_owned()),
        false => Err("is not a host; write one such as example.org or example.org:8443".into()),
    }
}

/// Appends a value that may contain the client's text. `Host` is replaced instead, and only by a
/// valid host: upstreams build links from it, and `evil.example/.example.org` leads elsewhere.
pub(super) fn add(
    request: &mut Request,
    name: &HeaderName,
    value: HeaderValue,
) -> Result<(), Box<Failure>> {
    if name == X_REQUEST_ID {
        // A request has only one id, so replace the id that the gateway has set.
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
