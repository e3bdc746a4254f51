//! `RequireScope` and `RequireClaim` admit only some of the valid tokens.

use http::StatusCode;

use super::prelude::*;
use crate::access::{challenge, no_token};

enum RequireClaim {
    /// All of these.
    Scopes(Vec<String>),
    /// The claim is there, and has one of the values if there are any.
    Claim(String, Vec<String>),
}

const ADMITS: Access = Access::new(Role::Admits, Vec::new());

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
        Some(Filter::edit(ADMITS, settings, RequireClaim::Scopes(scopes)))
    }),
    Syntax("RequireClaim", &["claim", "values"], |args, reader| {
        check_tokens(args, reader);
        let values = args.restricting_list("values");
        let claim = args.required("claim")?.text().to_owned();
        let values = Vec::from_iter(values?.iter().map(|it| it.text().to_owned()));
        let settings = fields!["claim": &*claim, "one_of": Field::list(&values)];
        Some(Filter::edit(
            ADMITS,
            settings,
            RequireClaim::Claim(claim, values),
        ))
    }),
];

/// Reports a filter that reads tokens in files that ask for none.
pub(super) fn check_tokens(args: &Args<'_, '_>, reader: &Reader<'_, '_>) {
    if !reader.spring.wants_tokens {
        (args.node()).error("reads a token, but none is checked; set breakerbox.jwt.issuer-uri");
    }
}

impl Edit for RequireClaim {
    fn request(&self, _: &mut Request, context: &Context<'_>) -> Edited {
        // On a public path there may be none.
        let claims = context.exchange.claims.get().ok_or_else(no_token)?;
        let is_met = match self {
            Self::Scopes(scopes) => scopes.iter().all(|scope| claims.has_scope(scope)),
            Self::Claim(name, wanted) if wanted.is_empty() => (claims.values(name))
                .any(|value| !matches!(&*value, "" | "false" | "null" | "{}" | "[]")),
            Self::Claim(name, wanted) => (claims.values(name)).any(|value| wanted.contains(&value)),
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
