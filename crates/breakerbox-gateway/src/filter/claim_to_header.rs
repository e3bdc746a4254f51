//! `ClaimToHeader`.

use breakerbox_config::gateway::filter::claim_to_header::ClaimToHeader;
use http::{HeaderValue, StatusCode};

use super::chain::{Context, Edit, Edited};
use crate::exchange::{Failure, Request};

impl Edit for ClaimToHeader {
    fn request(&self, request: &mut Request, context: &Context<'_>) -> Edited {
        request.headers.remove(&self.header);
        let claims = context.exchange.claims.get();
        let Some((claims, claim)) = claims.zip(claims.and_then(|it| it.get(&self.claim))) else {
            return Ok(None);
        };
        let values = Vec::from_iter(claims.values(&self.claim));
        // The upstream would read `" admin"` as `admin`, and an item `"a,admin"` as two.
        let is_plain =
            |value: &str| value.trim() == value && !(claim.is_array() && value.contains(','));
        let text = match values.iter().all(|it| is_plain(it)) {
            true => values.join(","),
            false => claim.to_string(),
        };
        let value = HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
            let message = "one of the token's claims cannot be sent in a header";
            Failure::refused(StatusCode::FORBIDDEN, message)
        })?;
        request.headers.insert(&self.header, value);
        Ok(None)
    }
}
