//! `AddRequestHeader`, `SetRequestHeader` and `RemoveRequestHeader`.

use breakerbox_config::gateway::filter::request_header::{Change, RequestHeader};
use http::header::HOST;

use super::chain::{Context, Edit, Edited};
use crate::exchange::Request;
use crate::exchange::forwarded::is_forwarding;

impl Edit for RequestHeader {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        let (Self(name, change), variables) = (self, &context.variables);
        match change {
            Change::Add(value) if name != HOST => {
                request.headers.append(name, variables.header_value(value)?);
                return Ok(None);
            }
            Change::Add(value) | Change::Set(value) => {
                request.headers.insert(name, variables.header_value(value)?);
                request.keeps_host |= name == HOST;
            }
            Change::Remove => drop(request.headers.remove(name)),
        }
        if is_forwarding(name) {
            request.decided.push(name.clone());
        }
        Ok(None)
    }
}
