//! `ClaimToHeader` passes one of the token's claims on.

use http::{HeaderValue, StatusCode};

use super::prelude::*;
use super::require_claim::check_tokens;
use crate::config::web::identity_header_name;

pub(super) const SYNTAX: &[Syntax] = &[Syntax("ClaimToHeader", &["claim", "header"], read)];

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    check_tokens(args, reader);
    args.forbid_extra_arguments();
    let name = args.required("claim")?.text().to_owned();
    let header = args.required("header")?.parse(identity_header_name)?;
    let role = Role::Identifies(header.clone());
    let settings = fields!["claim": &*name, "header": header.as_str()];
    let edit = move |request: &mut Request, context: &Context<'_>| {
        request.headers.remove(&header);
        let claims = context.exchange.claims.get();
        let Some((claims, claim)) = claims.zip(claims.and_then(|it| it.get(&name))) else {
            return Ok(None);
        };
        let values = Vec::from_iter(claims.values(&name));
        // The upstream would read `" admin"` as `admin`, and an item `"a,admin"` as two.
        let is_plain =
            |value: &str| value.trim() == value && !(claim.is_array() && value.contains(','));
        let text = match values.iter().all(|it| is_plain(it)) {
            true => values.join(","),
            false => claim.to_string(),
        };
        let value = HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
            let message = "one of the token's claims cannot be sent in a header";
            Failure::saying(FailureKind::Unauthorized, StatusCode::FORBIDDEN, message)
        })?;
        request.headers.insert(&header, value);
        Ok(None)
    };
    Some(Filter::edit(role, settings, edit))
}
