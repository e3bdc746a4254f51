//! `AddRequestHeader`, `SetRequestHeader`, `SetRequestHostHeader` and `RemoveRequestHeader`.

use breakerbox_config::gateway::filter::request_header::{Change, RequestHeader, is_host};
use http::header::HOST;
use http::{HeaderName, HeaderValue};

use super::chain::{Context, Edit, Edited};
use crate::exchange::forwarded::is_forwarding;
use crate::exchange::request_id::X_REQUEST_ID;
use crate::exchange::{Failure, Request};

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
                return Ok(None);
            }
            Change::Set(value) => {
                drop(request.headers.insert(name, variables.header_value(value)?))
            }
            Change::Remove => drop(request.headers.remove(name)),
        }
        if is_forwarding(name) {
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
