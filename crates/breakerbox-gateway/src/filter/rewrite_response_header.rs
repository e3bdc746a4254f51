//! `RewriteResponseHeader`.

use breakerbox_config::gateway::filter::rewrite_path::Piece;
use breakerbox_config::gateway::filter::rewrite_response_header::RewriteResponseHeader;
use http::HeaderValue;
use http::header::LOCATION;

use super::chain::{Context, Edit};
use crate::exchange::{Answer, headers_of};

/// As much as an upstream may send in all its headers.
const MAX_BYTES: usize = 128 << 10;

impl Edit for RewriteResponseHeader {
    /// A value that grows too long is dropped, since the old one may hold what is to be hidden.
    fn reply(&self, answer: &mut Answer, _: &Context<'_>) {
        let headers = headers_of(answer);
        let values = headers.get_all(&self.name).iter();
        let values = Vec::from_iter(values.filter_map(|old| rewrite(self, old.as_bytes())));
        headers.remove(&self.name);
        for value in values {
            headers.append(&self.name, value);
        }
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
                Piece::Group(number, _) => {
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
    // Upstreams repeat clients' paths, and `/app//evil.example` less `/app` leads to another host.
    let names_host =
        matches!(&spec.replacement[..], [Piece::Text(text), ..] if text.starts_with("//"));
    let slashes = new.iter().take_while(|byte| is_slash(byte)).count();
    if spec.name == LOCATION && slashes > 1 && !names_host && host(new) != host(old) {
        return HeaderValue::from_bytes(&[b"/", &new[slashes..]].concat()).ok();
    }
    HeaderValue::from_bytes(new).ok()
}

/// Browsers take a backslash for one, and pass over a tab between two.
fn is_slash(byte: &u8) -> bool {
    matches!(byte, b'/' | b'\\' | b'\t')
}

fn host(url: &[u8]) -> Option<&[u8]> {
    let (scheme, rest) = url.split_at(url.iter().position(is_slash)?);
    let has_host = (scheme.is_empty() || scheme.ends_with(b":")) && is_slash(rest.get(1)?);
    rest.split(is_slash)
        .find(|part| has_host && !part.is_empty())
}
