//! `RequestSize` refuses a body of more than so many bytes.

use super::prelude::*;
use crate::config::web::size;

struct RequestSize(u64);

pub(super) const SYNTAX: &[Syntax] = &[Syntax("RequestSize", &["maxSize"], |args, _| {
    let bytes = args.parse("maxSize", size).unwrap_or(5_000_000);
    let settings = fields!["max_bytes": bytes];
    Some(Filter::edit(Access::NONE, settings, RequestSize(bytes)))
})];

impl Edit for RequestSize {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        if request.body.length().is_some_and(|length| length > self.0) {
            return Err(Failure::too_large());
        }
        context.exchange.upload.limit_size(self.0);
        Ok(None)
    }
}
