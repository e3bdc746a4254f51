//! `AddResponseHeader`, `SetResponseHeader` and `RemoveResponseHeader`.

use breakerbox_config::gateway::filter::response_header::{Change, ResponseHeader};

use super::chain::{Context, Edit, Edited};
use crate::exchange::{Answer, Request, headers_of};

impl Edit for ResponseHeader {
    /// A value that cannot be sent is refused before the upstream acts on the request.
    fn request(&self, _: &mut Request, context: &Context<'_>) -> Edited {
        if let Change::Add(value) | Change::AddIfAbsent(value) | Change::Set(value) = &self.1 {
            context.variables.header_value(value)?;
        }
        Ok(None)
    }

    fn reply(&self, answer: &mut Answer, context: &Context<'_>) {
        let (Self(name, change), headers) = (self, headers_of(answer));
        match change {
            Change::AddIfAbsent(_) if headers.contains_key(name) => {}
            Change::Add(value) | Change::AddIfAbsent(value) => {
                if let Ok(value) = context.variables.header_value(value) {
                    headers.append(name, value);
                }
            }
            Change::Set(value) => {
                if let Ok(value) = context.variables.header_value(value) {
                    headers.insert(name, value);
                }
            }
            Change::Remove => drop(headers.remove(name)),
        }
    }
}
