//! `PreserveHostHeader` sends the client's `Host` upstream.

use super::prelude::*;

pub(super) const SYNTAX: &[Syntax] = &[Syntax("PreserveHostHeader", &[], |_, _| {
    let edit = |request: &mut Request, _: &Context<'_>| {
        request.keeps_host = true;
        Ok(None)
    };
    Some(Filter::edit(Access::NONE, fields![], edit))
})];
