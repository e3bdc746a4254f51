//! `RewriteResponseHeader` replaces the matches of a regular expression in a header's values.

use http::header::LOCATION;
use http::{HeaderName, HeaderValue};

use super::prelude::*;
use super::replacement::{ReplacementPart, pieces, replace_all};
use crate::config::regex::{Regex, translate};
use crate::config::template::header_text;
use crate::config::web::settable_header_name;
use crate::exchange::hop_by_hop::set_all;

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "RewriteResponseHeader",
    &["name", "regexp", "replacement"],
    read,
)];

fn read(args: &Definition<'_>, reader: &mut Reader<'_>) -> Option<Filter> {
    // An expression that was cut at a comma could leave a secret in the header.
    args.forbid_extra_arguments();
    let name = args.required("name");
    let regex = args.verbatim("regexp", |java| match java {
        "" => Err("is empty; write what is to be replaced".into()),
        _ => reader.keys.regexes.compile(&translate(java)),
    });
    let replacement = args.verbatim("replacement", |java| {
        header_text(java)?;
        regex.as_ref().map(|regex| pieces(java, regex)).transpose()
    });
    let (name, regex, replacement) = (name?.parse(settable_header_name)?, regex?, replacement??);
    // The expression and its replacement may be credentials.
    let settings = fields!["name": name.as_str()];
    let edit = move |answer: &mut Answer| {
        let headers = headers_of(answer);
        let new = |old: &HeaderValue| rewrite(&name, old.as_bytes(), &regex, &replacement);
        let values = Vec::from_iter(headers.get_all(&name).iter().filter_map(new));
        set_all(headers, &name, values);
    };
    Some(Filter::edit(Role::Other, settings, OnReply(edit)))
}

/// A rewritten value may be as long as all of an upstream's headers together.
const MAX_BYTES: usize = 128 << 10;

/// A value that grows too long is dropped, since the original may hold a secret.
fn rewrite(
    name: &HeaderName,
    old: &[u8],
    regex: &Regex,
    pieces: &[ReplacementPart],
) -> Option<HeaderValue> {
    let mut new = Vec::with_capacity(old.len());
    replace_all(regex, pieces, old, |part: &[u8]| {
        new.extend_from_slice(part);
        (new.len() <= MAX_BYTES).then_some(())
    })?;
    let new = new.trim_ascii();
    // Upstreams echo clients' paths, and `/app//evil.example` without `/app` leads to another host.
    let names_host = matches!(pieces, [ReplacementPart::Text(text), ..] if text.starts_with("//"));
    let slashes = new.iter().take_while(|byte| is_slash(byte)).count();
    if name == LOCATION && slashes > 1 && !names_host && host(new) != host(old) {
        return HeaderValue::from_bytes(&[b"/", &new[slashes..]].concat()).ok();
    }
    HeaderValue::from_bytes(new).ok()
}

/// Browsers read a backslash as a slash, and ignore a tab between two slashes.
fn is_slash(byte: &u8) -> bool {
    matches!(byte, b'/' | b'\\' | b'\t')
}

fn host(url: &[u8]) -> Option<&[u8]> {
    let (scheme, rest) = url.split_at(url.iter().position(is_slash)?);
    let has_host = (scheme.is_empty() || scheme.ends_with(b":")) && is_slash(rest.get(1)?);
    rest.split(is_slash)
        .find(|part| has_host && !part.is_empty())
}
