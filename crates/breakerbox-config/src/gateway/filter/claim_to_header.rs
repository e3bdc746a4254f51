//! `ClaimToHeader` passes one of the token's claims on.

use std::fmt;

use http::HeaderName;

use super::require_claim::check_tokens;
use super::{Filter, Syntax};
use crate::gateway::web::identity_header_name;

#[derive(Clone, Debug)]
pub struct ClaimToHeader {
    pub claim: String,
    pub header: HeaderName,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "ClaimToHeader",
    &["claim", "header"],
    |args, reader| {
        check_tokens(args, reader);
        args.refuse_surplus();
        let claim = args.required("claim")?.text().to_owned();
        let header = args.required("header")?.parse(identity_header_name)?;
        Some(Filter::ClaimToHeader(ClaimToHeader { claim, header }))
    },
)];

impl fmt::Display for ClaimToHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ClaimToHeader {} as {}", self.claim, self.header)
    }
}
