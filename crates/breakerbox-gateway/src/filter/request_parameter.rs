//! `RemoveRequestParameter` and `RewriteRequestParameter`.

use std::borrow::Cow;

use breakerbox_config::gateway::filter::request_parameter::RequestParameter;

use super::chain::{Context, Edit, Edited};
use crate::exchange::Request;
use crate::exchange::path::parameter_value;

impl Edit for RequestParameter {
    /// The other parameters stay as the client spelled them.
    fn request(&self, request: &mut Request, _: &Context<'_>) -> Edited {
        let is_named = |pair: &str| parameter_value(pair, &self.name).is_some();
        if !request.query().split(['&', ';']).any(is_named) {
            return Ok(None);
        }
        let (mut kept, mut is_found) = (Vec::new(), false);
        for pair in request.query().split('&') {
            if is_named(pair) {
                is_found = true;
            } else if pair.split(';').any(is_named) {
                // Some servers split a query there too, and would find the parameter.
                kept.push(Cow::from(pair.replace(';', "%3B")));
            } else if !pair.is_empty() {
                kept.push(pair.into());
            }
        }
        let replacement = self.replacement.as_ref().filter(|_| is_found);
        kept.extend(replacement.map(|pair| pair.expose().into()));
        let separator = if kept.is_empty() { "" } else { "?" };
        request.set_target([request.path(), separator, &kept.join("&")].concat())?;
        Ok(None)
    }
}
