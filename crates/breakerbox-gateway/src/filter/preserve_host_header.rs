//! `PreserveHostHeader`.

use breakerbox_config::gateway::filter::preserve_host_header::PreserveHostHeader;

use super::chain::{Context, Edit, Edited};
use crate::exchange::Request;

impl Edit for PreserveHostHeader {
    fn request(&self, request: &mut Request, _: &Context<'_>) -> Edited {
        request.keeps_host = true;
        Ok(None)
    }
}
