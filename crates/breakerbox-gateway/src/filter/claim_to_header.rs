//! `ClaimToHeader` passes one of the token's claims on.

use http::{HeaderName, HeaderValue, StatusCode};

use super::prelude::*;
use super::require_claim::check_tokens;
use crate::config::web::identity_header_name;

struct ClaimToHeader {
    claim: String,
    header: HeaderName,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "ClaimToHeader",
    &["claim", "header"],
    |args, reader| {
        check_tokens(args, reader);
        args.refuse_surplus();
        let claim = args.required("claim")?.text().to_owned();
        let header = args.required("header")?.parse(identity_header_name)?;
        let access = Access::new(Role::Other, vec![header.clone()]);
        let settings = fields!["claim": &*claim, "header": header.as_str()];
        Some(Filter::edit(
            access,
            settings,
            ClaimToHeader { claim, header },
        ))
    },
)];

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
