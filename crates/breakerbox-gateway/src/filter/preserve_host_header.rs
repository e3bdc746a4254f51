//! `PreserveHostHeader` sends the client's `Host` upstream.

use super::prelude::*;

struct PreserveHostHeader;

pub(super) const SYNTAX: &[Syntax] = &[Syntax("PreserveHostHeader", &[], |_, _| {
    Some(Filter::edit(Access::NONE, fields![], PreserveHostHeader))
})];

impl Edit for PreserveHostHeader {
    fn request(&self, request: &mut Request, _: &Context<'_>) -> Edited {
        request.keeps_host = true;
        Ok(None)
    }
}
