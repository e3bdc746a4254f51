//! `RequestSize` refuses a body of more than so many bytes.

use super::prelude::*;
use crate::config::web::size;

pub(super) const SYNTAX: &[Syntax] = &[Syntax("RequestSize", &["maxSize"], |args, _| {
    let bytes = args.parse("maxSize", size).unwrap_or(5_000_000);
    let settings = fields!["max_bytes": bytes];
    let edit = move |request: &mut Request, context: &Context<'_>| {
        if request.body.length().is_some_and(|length| length > bytes) {
            return Err(Failure::too_large());
        }
        context.exchange.upload.limit_size(bytes);
        Ok(None)
    };
    Some(Filter::edit(Access::NONE, settings, edit))
})];
