//! Who may read, and who may control.

use std::net::IpAddr;

use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderValue, StatusCode};
use subtle::ConstantTimeEq;

use crate::error::Error;
use crate::reply::ErrorReply;

const MAX_TOKEN_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Permission {
    Read,
    Control,
}

pub(crate) struct Tokens {
    token: Option<String>,
    read_only_token: Option<String>,
}

impl Tokens {
    pub(crate) fn new(token: Option<&str>, read_only_token: Option<&str>) -> Result<Self, Error> {
        let token = parse_token(token, "token")?;
        let read_only_token = parse_token(read_only_token, "read-only token")?;
        if token.is_some() && token == read_only_token {
            let message = "the admin read-only token must differ from the token, or its holders could control breakers";
            return Err(Error(message.to_owned()));
        }
        Ok(Self {
            token,
            read_only_token,
        })
    }

    pub(crate) fn has_token(&self) -> bool {
        self.token.is_some() || self.read_only_token.is_some()
    }

    /// Decides what a request may do. When a token is set, the Host and Origin are not checked: a browser never adds a
    /// bearer token by itself, so no other web page can act for the operator.
    pub(crate) fn permission_of(&self, request: &Parts) -> Result<Permission, ErrorReply> {
        if !self.has_token() {
            // A gateway in front of the service makes every request look local. Gateways add `CDN-Loop`, so a request
            // with that header may only read.
            require_own_page(request)?;
            return Ok(match request.headers.contains_key("cdn-loop") {
                true => Permission::Read,
                false => Permission::Control,
            });
        }
        let unauthorized = |message| ErrorReply::new(StatusCode::UNAUTHORIZED, message);
        let offered = bearer_token(request)
            .ok_or_else(|| unauthorized("send a token, as `Authorization: Bearer TOKEN`"))?;
        let matches = |token: &Option<String>| {
            token
                .as_ref()
                .is_some_and(|token| token.as_bytes().ct_eq(offered.as_bytes()).into())
        };
        if matches(&self.token) {
            Ok(Permission::Control)
        } else if matches(&self.read_only_token) {
            Ok(Permission::Read)
        } else {
            Err(unauthorized("the token is not valid"))
        }
    }
}

/// Tokens come from files and variables, which often end in a newline.
fn parse_token(text: Option<&str>, which: &str) -> Result<Option<String>, Error> {
    let Some(token) = text.map(str::trim) else {
        return Ok(None);
    };
    if token.is_empty() {
        return Err(Error(format!(
            "the admin {which} is blank, and would protect nothing: \
             check the file or variable that it comes from, or set none"
        )));
    }
    if token.len() > MAX_TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error(format!(
            "the admin {which} must be at most {MAX_TOKEN_BYTES} visible ASCII characters, without spaces"
        )));
    }
    Ok(Some(token.to_owned()))
}

fn bearer_token(request: &Parts) -> Option<&str> {
    let header = request.headers.get(AUTHORIZATION)?.to_str().ok()?;
    let (scheme, token) = header.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Refuses requests that other web pages make a browser send. The Host check stops a page whose own name has been
/// pointed at 127.0.0.1, and the Origin check stops every other page.
fn require_own_page(request: &Parts) -> Result<(), ErrorReply> {
    let forbidden = |message| ErrorReply::new(StatusCode::FORBIDDEN, message);
    let host = match request.headers.get(HOST) {
        Some(header) => Authority::try_from(header.as_bytes()).ok(),
        None => request.uri.authority().cloned(),
    };
    let host = host.filter(is_loopback).ok_or_else(|| {
        forbidden("without an admin token, the Host must be localhost or a loopback address")
    })?;
    let mut origins = request.headers.get_all(ORIGIN).iter();
    // A plain GET from another page, such as an image's, carries no Origin.
    let site = request.headers.get("sec-fetch-site");
    if origins.all(|origin| is_origin_of(origin, &host))
        && site.is_none_or(|site| site == "same-origin" || site == "none")
    {
        Ok(())
    } else {
        Err(forbidden("requests from another web page are refused"))
    }
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host();
    // Nobody can own a name under `localhost` (RFC 6761).
    let top_level = host.strip_suffix('.').unwrap_or(host).rsplit('.').next();
    top_level.is_some_and(|label| label.eq_ignore_ascii_case("localhost"))
        || host
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|address| address.to_canonical().is_loopback())
}

fn is_origin_of(origin: &HeaderValue, host: &Authority) -> bool {
    let parts = origin.to_str().ok().and_then(|text| text.split_once("://"));
    parts.is_some_and(|(scheme, authority)| matches!(scheme, "http" | "https") && host == authority)
}
