//! Matches requests against predicates, and captures the patterns' variables.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::config::web::split_port;
use crate::config::{Glob, HostPattern, PathEnd, PathPattern, Predicate, Segment};
use crate::exchange::Request;
use crate::exchange::client_info::listed_ip;
use crate::exchange::path::{segment_value, without_blank_segments, without_parameters};
use crate::filter::Variables;

/// Whether `request` would meet `predicate` if it were for `path`.
pub(super) fn holds(
    predicate: &Predicate,
    request: &Request,
    path: &str,
    variables: &mut Variables,
) -> bool {
    let peer = || request.exchange.client.address.ip().to_canonical();
    match predicate {
        Predicate::Path(patterns) => {
            (patterns.iter()).any(|pattern| variables.keep_if(|it| path_matches(pattern, path, it)))
        }
        Predicate::Host(patterns) => {
            (patterns.iter()).any(|pattern| host_matches(pattern, request.host(), variables))
        }
        Predicate::Method(methods) => methods.contains(&request.method),
        Predicate::Header(name, None) => request.headers.contains_key(name),
        Predicate::Header(name, Some(regex)) => request.headers.get_all(name).iter().any(|line| {
            let line = String::from_utf8_lossy(line.as_bytes());
            regex.is_match(&*line) || line.split(',').any(|value| regex.is_match(value.trim()))
        }),
        Predicate::Query(name, regex) => (request.query_values(name))
            .any(|value| regex.as_ref().is_none_or(|regex| regex.is_match(&value))),
        Predicate::Cookie(name, regex) => request.cookie_values(name).any(|value| {
            (regex.as_ref()).is_none_or(|regex| regex.is_match(&*String::from_utf8_lossy(value)))
        }),
        Predicate::Time(span) => span.contains(&request.time()),
        Predicate::RemoteAddr(networks) => networks.iter().any(|it| it.contains(&peer())),
        Predicate::ClientAddr(networks) => {
            let client = request.exchange.client_info.address;
            networks.iter().any(|it| it.contains(&client))
        }
        Predicate::XForwardedRemoteAddr(networks, place) => {
            // The header has already been removed unless a trusted proxy sent it.
            let client = listed_ip(&request.headers, peer(), *place);
            client.is_some_and(|client| networks.iter().any(|it| it.contains(&client)))
        }
        Predicate::Weight {
            group,
            share,
            total,
        } => (draw(request, group).checked_rem(*total)).is_some_and(|it| share.contains(&it)),
    }
}

/// A random number that is fixed for a request and a group, so that exactly one route of the group matches.
fn draw(request: &Request, group: &str) -> u64 {
    static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    // The request's id is not hashed, because a client may choose it.
    KEYS.hash_one((
        request.exchange.started,
        request.exchange.client.address,
        group,
    ))
}

/// Like [`path_matches`], for a caller that needs no variables.
pub(crate) fn is_for_path(pattern: &PathPattern, path: &str) -> bool {
    let path = without_blank_segments(path);
    path_matches(pattern, &path, &mut Variables::default())
}

pub(super) fn path_matches(
    pattern: &PathPattern,
    mut rest: &str,
    variables: &mut Variables,
) -> bool {
    for (index, segment) in pattern.segments.iter().enumerate() {
        let Some(after_slash) = rest.strip_prefix('/') else {
            return false;
        };
        let end = after_slash.bytes().position(|byte| byte == b'/');
        let text;
        (text, rest) = after_slash.split_at(end.unwrap_or(after_slash.len()));
        // As in Spring, `/a/*` matches `/a/`.
        let is_final_star = matches!(segment, Segment::Any)
            && rest.is_empty()
            && index + 1 == pattern.segments.len();
        if !is_final_star && !segment_matches(segment, text, variables) {
            return false;
        }
    }
    match &pattern.ending {
        PathEnd::Exact => rest.is_empty(),
        PathEnd::OptionalSlash => rest.is_empty() || rest == "/",
        PathEnd::Rest(name) => {
            if let Some(name) = name {
                variables.push_encoded(name, rest);
            }
            rest.is_empty() || rest.starts_with('/')
        }
    }
}

pub(super) fn segment_matches(segment: &Segment, text: &str, variables: &mut Variables) -> bool {
    match segment {
        Segment::Literal(literal) => segment_value(text) == literal.as_str(),
        Segment::Any => !text.is_empty(),
        Segment::Variable(name) => {
            let value = without_parameters(text);
            variables.push_encoded(name, value);
            !value.is_empty()
        }
        Segment::Glob(glob) => {
            !text.is_empty() && glob_matches(glob, &segment_value(text), variables)
        }
    }
}

fn host_matches(pattern: &HostPattern, mut host: &str, variables: &mut Variables) -> bool {
    if !pattern.include_port {
        host = split_port(host).0;
    }
    match &pattern.glob {
        Some(glob) => glob_matches(glob, host, variables),
        None => host.eq_ignore_ascii_case(&pattern.source),
    }
}

fn glob_matches(glob: &Glob, text: &str, variables: &mut Variables) -> bool {
    if glob.variables.is_empty() {
        return glob.regex.is_match(text);
    }
    let mut groups = glob.regex.create_captures();
    glob.regex.captures(text, &mut groups);
    for (name, group) in glob.variables.iter().filter(|_| groups.is_match()) {
        variables.push_decoded(name, groups.get_group(*group).map_or("", |it| &text[it]));
    }
    groups.is_match()
}
