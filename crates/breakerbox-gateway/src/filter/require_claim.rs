//! `RequireScope` and `RequireClaim` refuse valid tokens that lack a scope or a claim.

use http::StatusCode;

use super::prelude::*;
use crate::access::{challenge, no_token};
use crate::exchange::Claims;

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("RequireScope", &["scopes"], |args, reader| {
        check_tokens(args, reader);
        let values = args.restricting_list("scopes")?;
        let scopes = values.iter().flat_map(|it| it.text().split_whitespace());
        let scopes = Vec::from_iter(scopes.map(str::to_owned));
        if scopes.is_empty() {
            args.required("scopes");
        }
        let settings = fields!["scopes": Field::list(&scopes)];
        let hint = format!(", scope={:?}", scopes.join(" "));
        let has_all = move |claims: &Claims| scopes.iter().all(|scope| claims.has_scope(scope));
        Some(require(has_all, settings, "the token lacks a scope", &hint))
    }),
    Syntax("RequireClaim", &["claim", "values"], |args, reader| {
        check_tokens(args, reader);
        let values = args.restricting_list("values");
        let claim = args.required("claim")?.text().to_owned();
        let values = Vec::from_iter(values?.iter().map(|it| it.text().to_owned()));
        let settings = fields!["claim": &*claim, "one_of": Field::list(&values)];
        let has_one = move |claims: &Claims| {
            claims.values(&claim).any(|value| match values.is_empty() {
                true => !matches!(&*value, "" | "false" | "null" | "{}" | "[]"),
                false => values.iter().any(|wanted| wanted.as_str() == value),
            })
        };
        Some(require(has_one, settings, "the token lacks a claim", ""))
    }),
];

/// Reports an error if a filter reads tokens but the files do not configure any.
pub(super) fn check_tokens(args: &Definition<'_>, reader: &Reader<'_>) {
    if !reader.keys.wants_tokens {
        args.node.error(
            "reads a token, but the gateway checks no tokens; set breakerbox.jwt.issuer-uri",
        );
    }
}

/// Refuses a token with `message` unless `is_met`. `hint` is appended to `WWW-Authenticate`.
fn require(
    is_met: impl Fn(&Claims) -> bool + Send + Sync + 'static,
    settings: Fields,
    message: &'static str,
    hint: &str,
) -> Filter {
    let parameters = format!(r#"error="insufficient_scope"{hint}"#);
    let edit = move |_: &mut Request, context: &Context<'_>| {
        // On a public path there may be no token.
        match is_met(context.exchange.claims.get().ok_or_else(no_token)?) {
            true => Ok(None),
            false => Err(challenge(StatusCode::FORBIDDEN, message, &parameters)),
        }
    };
    Filter::edit(Role::Authorizes(Vec::new()), settings, edit)
}
