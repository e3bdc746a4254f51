//! `RequireScope` and `RequireClaim` admit only some of the valid tokens.

use std::fmt;

use super::{Filter, Reader, Syntax};
use crate::gateway::args::Args;
use crate::gateway::web::join;

#[derive(Clone, Debug)]
pub enum RequireClaim {
    /// All of these.
    Scopes(Vec<String>),
    /// The claim is there, and has one of the values if there are any.
    Claim(String, Vec<String>),
}

pub(super) const SYNTAX: &[Syntax] = &[
    Syntax("RequireScope", &["scopes"], |args, reader| {
        check_tokens(args, reader);
        let values = args.restricting_list("scopes")?;
        let scopes = values.iter().flat_map(|it| it.text().split_whitespace());
        let scopes = Vec::from_iter(scopes.map(str::to_owned));
        if scopes.is_empty() {
            args.required("scopes");
        }
        Some(Filter::RequireClaim(RequireClaim::Scopes(scopes)))
    }),
    Syntax("RequireClaim", &["claim", "values"], |args, reader| {
        check_tokens(args, reader);
        let values = args.restricting_list("values");
        let claim = args.required("claim")?.text().to_owned();
        let values = values?.iter().map(|it| it.text().to_owned()).collect();
        Some(Filter::RequireClaim(RequireClaim::Claim(claim, values)))
    }),
];

/// Reports a filter that reads tokens in files that ask for none.
pub(super) fn check_tokens(args: &Args<'_, '_>, reader: &Reader<'_, '_>) {
    if !reader.spring.wants_tokens {
        (args.node()).error("reads a token, but none is checked; set breakerbox.jwt.issuer-uri");
    }
}

impl fmt::Display for RequireClaim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scopes(scopes) => write!(f, "RequireScope {}", join(scopes)),
            Self::Claim(claim, values) if values.is_empty() => write!(f, "RequireClaim {claim}"),
            Self::Claim(claim, values) => {
                write!(f, "RequireClaim {claim}: one of {}", join(values))
            }
        }
    }
}
