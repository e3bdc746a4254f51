//! `RequireScope` and `RequireClaim`.

use breakerbox_config::gateway::filter::require_claim::RequireClaim;
use http::StatusCode;

use super::chain::{Context, Edit, Edited};
use crate::access::{challenge, no_token};
use crate::exchange::Request;

impl Edit for RequireClaim {
    fn request(&self, _: &mut Request, context: &Context<'_>) -> Edited {
        // On a public path there may be none.
        let claims = context.exchange.claims.get().ok_or_else(no_token)?;
        let is_met = match self {
            Self::Scopes(scopes) => scopes.iter().all(|scope| claims.has_scope(scope)),
            Self::Claim(name, wanted) if wanted.is_empty() => (claims.values(name))
                .any(|value| !matches!(&*value, "" | "false" | "null" | "{}" | "[]")),
            Self::Claim(name, wanted) => {
                (claims.values(name)).any(|value| wanted.iter().any(|it| *it == value))
            }
        };
        if is_met {
            return Ok(None);
        }
        let (message, scope) = match self {
            Self::Scopes(scopes) => (
                "the token lacks a scope",
                format!(", scope={:?}", scopes.join(" ")),
            ),
            Self::Claim(..) => ("the token lacks a claim", String::new()),
        };
        let parameters = format!(r#"error="insufficient_scope"{scope}"#);
        Err(challenge(StatusCode::FORBIDDEN, message, &parameters))
    }
}
