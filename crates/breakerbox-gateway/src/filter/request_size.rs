//! `RequestSize`.

use breakerbox_config::gateway::filter::request_size::RequestSize;

use super::chain::{Context, Edit, Edited};
use crate::exchange::{Failure, Request};

impl Edit for RequestSize {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        if request.body.length().is_some_and(|length| length > self.0) {
            return Err(Failure::too_large());
        }
        context.exchange.upload.limit_size(self.0);
        Ok(None)
    }
}
