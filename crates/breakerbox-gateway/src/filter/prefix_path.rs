//! `PrefixPath`.

use breakerbox_config::gateway::filter::prefix_path::PrefixPath;

use super::chain::{Context, Edit, Edited};
use crate::exchange::Request;

impl Edit for PrefixPath {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        if self.is_once && std::mem::replace(&mut request.is_prefixed, true) {
            return Ok(None);
        }
        let prefix = context.variables.path(&self.prefix)?;
        request.set_path(&[prefix.trim_end_matches('/'), request.path()].concat())?;
        Ok(None)
    }
}
