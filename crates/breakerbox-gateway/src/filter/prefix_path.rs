//! `PrefixPath`.

use breakerbox_config::gateway::filter::prefix_path::PrefixPath;

use super::chain::{Context, Edit, Edited};
use crate::exchange::Request;

impl Edit for PrefixPath {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        let prefix = context.variables.path(&self.0)?;
        request.set_path(&[prefix.trim_end_matches('/'), request.path()].concat())?;
        Ok(None)
    }
}
