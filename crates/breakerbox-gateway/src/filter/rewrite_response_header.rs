//! `RewriteResponseHeader` replaces the matches of a regular expression in a header's values.

use http::header::LOCATION;
use http::{HeaderName, HeaderValue};

use super::prelude::*;
use super::rewrite_path::{Piece, pieces};
use crate::config::regex::{Regex, translate};
use crate::config::template::header_text;
use crate::config::web::settable_header_name;
use crate::exchange::hop_by_hop::set_all;

struct RewriteResponseHeader {
    name: HeaderName,
    regex: Regex,
    replacement: Vec<Piece>,
}

pub(super) const SYNTAX: &[Syntax] = &[Syntax(
    "RewriteResponseHeader",
    &["name", "regexp", "replacement"],
    read,
)];

fn read(args: &Args<'_, '_>, reader: &mut Reader<'_, '_>) -> Option<Filter> {
    // An expression that was cut at a comma could leave a secret in the header.
    args.forbid_extra_arguments();
    let name = args.required("name");
    let regex = args.verbatim("regexp", |java| match java {
        "" => Err("is empty; write what is to be replaced".into()),
        _ => reader.regexes.compile(&translate(java)),
    });
    let replacement = args.verbatim("replacement", |java| {
        header_text(java)?;
        regex.as_ref().map(|regex| pieces(java, regex)).transpose()
    });
    let filter = RewriteResponseHeader {
        name: name?.parse(settable_header_name)?,
        regex: regex?,
        replacement: replacement??,
    };
    // The expression and its replacement may be credentials.
    let settings = fields!["name": filter.name.as_str()];
    Some(Filter::edit(Access::NONE, settings, filter))
}

/// A rewritten value may be as long as all of an upstream's headers together.
const MAX_BYTES: usize = 128 << 10;

impl Edit for RewriteResponseHeader {
    /// A value that grows too long is dropped, since the original may hold a secret.
    fn reply(&self, answer: &mut Answer, _: &Context<'_>) {
        let headers = headers_of(answer);
        let values = headers.get_all(&self.name).iter();
        let values = Vec::from_iter(values.filter_map(|old| rewrite(self, old.as_bytes())));
        set_all(headers, &self.name, values);
    }
}

fn rewrite(spec: &RewriteResponseHeader, old: &[u8]) -> Option<HeaderValue> {
    let (mut new, mut done) = (Vec::with_capacity(old.len()), 0);
    for groups in spec.regex.captures_iter(old) {
        let found = groups.get_match().expect("only matches are listed");
        new.extend(&old[done..found.start()]);
        for piece in &spec.replacement {
            new.extend(match piece {
                Piece::Text(text) => text.as_bytes(),
                Piece::Group(number) => {
                    (groups.get_group(*number)).map_or(&[][..], |at| &old[at.range()])
                }
            });
            if new.len() > MAX_BYTES {
                return None;
            }
        }
        done = found.end();
    }
    new.extend(&old[done..]);
    let new = new.trim_ascii();
    // Upstreams echo clients' paths, and `/app//evil.example` without `/app` leads to another host.
    let names_host =
        matches!(&spec.replacement[..], [Piece::Text(text), ..] if text.starts_with("//"));
    let slashes = new.iter().take_while(|byte| is_slash(byte)).count();
    if spec.name == LOCATION && slashes > 1 && !names_host && host(new) != host(old) {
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
