//! `StripPrefix`.

use breakerbox_config::gateway::filter::strip_prefix::StripPrefix;

use super::chain::{Context, Edit, Edited};
use crate::exchange::Request;

impl Edit for StripPrefix {
    /// As in Spring, empty segments go too, and a trailing slash stays.
    fn request(&self, request: &mut Request, _: &Context<'_>) -> Edited {
        let path = request.path();
        let mut stripped = String::with_capacity(path.len());
        for segment in path.split('/').filter(|it| !it.is_empty()).skip(self.0) {
            stripped.extend(["/", segment]);
        }
        if stripped.is_empty() || path.ends_with('/') {
            stripped.push('/');
        }
        request.set_path(&stripped)?;
        Ok(None)
    }
}
