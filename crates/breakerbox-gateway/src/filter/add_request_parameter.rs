//! `AddRequestParameter`.

use breakerbox_config::gateway::filter::add_request_parameter::AddRequestParameter;

use super::chain::{Context, Edit, Edited};
use crate::exchange::Request;

impl Edit for AddRequestParameter {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        let (path, query) = (request.path(), request.query());
        let is_separated = query.is_empty() || query.ends_with('&');
        let separator = if is_separated { "" } else { "&" };
        let (name, value) = (&self.name, context.variables.query_value(&self.value));
        request.set_target(format!("{path}?{query}{separator}{name}={value}"))?;
        Ok(None)
    }
}
