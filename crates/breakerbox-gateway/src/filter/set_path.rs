//! `SetPath`.

use breakerbox_config::gateway::filter::set_path::SetPath;

use super::chain::{Context, Edit, Edited};
use crate::exchange::Request;

impl Edit for SetPath {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        request.set_path(&context.variables.path(&self.0)?)?;
        Ok(None)
    }
}
